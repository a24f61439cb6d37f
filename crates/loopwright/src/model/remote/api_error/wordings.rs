//! The words in which servers say what is wrong, in lower case.

pub const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "prompt is too long",
    "input is too long",
    "maximum context length",
    "maximum prompt length",
    "maximum model length",
    "reduce the length of the messages",
    "exceeds the maximum number of tokens allowed",
    "exceeds the available context size",
    "context size has been exceeded",
    "exceeded max context length",
    "exceeds the context length",
    "exceeds the context window",
    "exceed context limit",
    "longer than the context length",
    "greater than the context length",
    "context length of only",
    "exceeded model token limit",
    "range of input length should be",
    "prompt too long",
    "prompt exceeds max length",
    "context window exceed",
    "contextwindowexceeded",
    "longer than the model's context length",
    "total length of all messages is too long",
    "prompt token count of",
    "maximum allowed input length",
];

/// In an overflow error, the size of the window follows one of these.
pub const BEFORE_WINDOW: &[&str] = &[
    "\"n_ctx\":",
    "maximum context length is ",
    "maximum context length of ",
    "maximum context length (",
    "maximum prompt length is ",
    "maximum model length of ",
    "context size (",
    "tokens allowed (",
    "context length of only ",
    "token limit: ",
    "should be [1, ",
    "too large for model with ",
    "model's context length (",
    "maximum allowed input length of ",
    "(tpm): limit ",
    "limit of ",
    "> ",
];

pub const NO_TOOLS: &[&str] = &[
    "does not support tool",
    "doesn't support tool",
    "does not support function",
    "tools are not supported",
    "tools is not supported",
    "tool use is not supported",
    "tool calling is not supported",
    "`tool calling` is not supported",
    "function calling is not supported",
    "function calling is not enabled",
    "no endpoints found that support tool use",
    "requires --jinja",
    "requires --enable-auto-tool-choice",
];

/// Whole words, one of which a server uses when it refuses an image.
pub const ABOUT_IMAGES: &[&str] = &["image", "images", "vision", "multimodal", "modal"];

pub const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "billing_error",
    "_spend_limit_exceeded",
    "_spend_limit_reached",
    "exceeded_current_quota_error",
    "credit balance is too low",
    "insufficient balance",
];

/// A chat template that refuses the conversation comes as a 500, but will refuse it again.
pub const TEMPLATE_REFUSAL: &[&str] = &["jinja", "roles must alternate", "system message must be"];

/// An error inside a stream has no status, but its type implies one.
pub const IMPLIED_STATUS: &[(&str, u16)] = &[
    ("rate_limit", 429),
    ("authentication_error", 401),
    ("invalid_api_key", 401),
    ("permission_error", 403),
    ("not_found", 404),
    ("invalid_request", 400),
    ("invalid_prompt", 400),
    ("policy_violation", 400),
];

/// Stored reasoning that another account, region or conversation made.
pub const STALE_REASONING: &[&str] = &[
    "invalid_encrypted_content",
    "could not be verified",
    "could not be decrypted",
    "invalid `signature`",
    "invalid signature",
    "bound to a different conversation",
    "thought signature",
    "`redacted_thinking` block",
    "blocks in the latest assistant message cannot be modified",
    "of type 'reasoning' was provided without",
    "without its required 'reasoning' item",
    "item with id 'rs_",
];

/// The fields that a request can do without, each with the words by which a refusal names it, beside its own name.
pub const OPTIONAL_FIELDS: &[(&str, &[&str])] = &[
    ("include", &["encrypted content is not supported"]),
    ("prompt_cache_key", &[]),
    ("stream_options", &[]),
    ("cache_control", &[]),
    ("temperature", &[]),
    ("reasoning_effort", &["reasoningeffort", "reasoning effort"]),
    ("output_config", &["effort"]),
    ("enable_thinking", &[]),
    ("thinking", &[]),
    ("think", &["does not support thinking"]),
    ("reasoning", &["reasoning effort", "reasoning summar"]),
];

/// The wait that a server asks for follows one of these.
pub const BEFORE_WAIT: &[&str] = &["\"retrydelay\":\"", "retry in ", "try again in ", "retry after "];
