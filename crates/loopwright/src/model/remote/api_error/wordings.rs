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
    "contextwindowexceeded",
    "total length of all messages is too long",
    "prompt token count of",
    "maximum allowed input length",
    "maximum context limit",
    "input tokens exceed the configured limit",
    "`inputs` tokens + `max_new_tokens` must be",
    "while limit is",
    "maximum input length is",
    "input too long",
    "too many input tokens",
    "but the model only supports up to",
    "model_context_window_exceeded",
    "model_max_prompt_tokens_exceeded",
];

/// No list has every host's words, but nearly all put one of these beside one of [`TOO_MUCH`].
pub const THE_WINDOW: &[&str] =
    &["context length", "context window", "context size", "context limit", "input token count", "prompt length"];

pub const TOO_MUCH: &[&str] = &["exceed", "too long", "too large", "overflow", "longer than", "larger than"];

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
    "`max_new_tokens` must be <= ",
    "maximum input length is ",
    "max input tokens: ",
    "only supports up to ",
    "limit is ",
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

/// In a refusal of images, the most that one request may hold follows one of these.
pub const BEFORE_MOST_IMAGES: &[&str] = &[
    "supports up to ",
    "images exceeds the maximum allowed of ",
    "maximum number of images (",
    "images in request. max is ",
    "at most ",
    " + 0 > ",
    " images > ",
];

pub const SLIP_OF_THE_MODEL: &[&str] = &[
    "tool_use_failed",
    "malformed_function_call",
    "malformed_tool_use",
    "malformed_model_output",
    "invalid sequence as part of tooluse",
];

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
    "billing_hard_limit_reached",
    "usage_limit_exceeded",
    "usage_limit_reached",
    "usage limit reached",
    // The end of the name of one of Google's daily quotas.
    "perdayperproject",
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
    ("validationException", 400),
    ("throttlingException", 429),
    ("subscription_sharing_unsupported", 400),
    ("subscription_sharing_user_not_eligible", 403),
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
    "thought_signature",
    "`redacted_thinking` block",
    "blocks in the latest assistant message cannot be modified",
    "of type 'reasoning' was provided without",
    "without its required 'reasoning' item",
    "item with id 'rs_",
];

/// The paths of the fields that a request can do without, each with the words by which a refusal names it, beside
/// its own name. A part comes before its whole.
pub const OPTIONAL_FIELDS: &[(&str, &[&str])] = &[
    ("include", &["encrypted content is not supported"]),
    ("prompt_cache_key", &[]),
    ("session_id", &[]),
    ("stream_options", &[]),
    ("cache_control", &[]),
    ("cachePoint", &["prompt caching"]),
    ("temperature", &[]),
    ("generationConfig.temperature", &[]),
    ("inferenceConfig.temperature", &[]),
    ("response_format", ABOUT_THE_ANSWERS_SCHEMA),
    ("text.format", ABOUT_THE_ANSWERS_SCHEMA),
    ("output_config.format", ABOUT_THE_ANSWERS_SCHEMA),
    ("outputConfig", ABOUT_THE_ANSWERS_SCHEMA),
    ("generationConfig.responseJsonSchema", ABOUT_THE_ANSWERS_SCHEMA),
    ("generationConfig.thinkingConfig", &["thinking", "include_thoughts"]),
    ("additionalModelRequestFields", &["thinking", "reasoning", "effort", "output_config"]),
    ("reasoning_effort", &["reasoningeffort", "reasoning effort"]),
    ("output_config", &["effort"]),
    ("enable_thinking", &[]),
    ("thinking", &[]),
    ("think", &["does not support thinking"]),
    ("reasoning", &["reasoning effort", "reasoning summar"]),
    // A cap is refused if it is over the model's own, which then holds.
    ("max_tokens", &[]),
    ("max_completion_tokens", &["max_tokens"]),
    ("max_output_tokens", &[]),
    ("generationConfig.maxOutputTokens", &["max_output_tokens"]),
    ("inferenceConfig.maxTokens", &["maximum tokens you requested", "max_tokens"]),
];

/// With one of [`UNKNOWN_FIELD`], a host that sends reasoning says that it does not take it back.
pub const REASONING_IN_A_MESSAGE: &[&str] =
    &["reasoning_content", "reasoning_details", "assistant.reasoning", "].reasoning", "property 'reasoning'"];

pub const UNKNOWN_FIELD: &[&str] =
    &["unsupported", "not supported", "extra", "unknown", "unrecognized", "not allowed", "not permitted", "unexpected"];

pub const ABOUT_A_TOOLS_SCHEMA: &[&str] = &[
    "schema for function",
    "schema for tool",
    "tool schema",
    "input_schema",
    "inputschema",
    "function_declarations",
    "functiondeclaration",
    "function.parameters",
    "].parameters",
    "invalid_function_parameters",
];

const ABOUT_THE_ANSWERS_SCHEMA: &[&str] = &[
    "response_format",
    "text.format",
    "output_config.format",
    "output format",
    "structured output",
    "json_schema",
    "response mime type",
    "schema is too complex",
    "compiled grammar",
    "too many states",
];

/// The wait that a server asks for follows one of these.
pub const BEFORE_WAIT: &[&str] = &["\"retrydelay\":\"", "retry in ", "try again in ", "retry after "];
