//! From a server's error, in any vendor's shape and words, to a [`Failure`] that names its cure.

use loopwright_core::{Failure, FailureKind, Millis};
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::provider::{Api, Server};
use super::transport::Endpoint;

const OVERFLOW: &[&str] = &[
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
];

/// In an overflow error, the size of the window follows one of these.
const BEFORE_WINDOW: &[&str] = &[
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
    "limit of ",
    "> ",
];

const NO_TOOLS: &[&str] = &[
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
const ABOUT_IMAGES: &[&str] = &["image", "images", "vision", "multimodal", "modal"];

const NO_CREDIT: &[&str] = &[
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
const TEMPLATE_REFUSAL: &[&str] = &["jinja", "roles must alternate", "system message must be"];

/// An error inside a stream has no status, but its type implies one.
const IMPLIED_STATUS: &[(&str, u16)] = &[
    ("rate_limit", 429),
    ("authentication_error", 401),
    ("invalid_api_key", 401),
    ("permission_error", 403),
    ("not_found", 404),
    ("invalid_request", 400),
    ("invalid_prompt", 400),
    ("policy_violation", 400),
];

/// Whether an event of a 200 response reports an error.
pub(super) fn is_error(event: &Value) -> bool {
    let event = event.get(0).unwrap_or(event);
    let error = &event["error"];
    error.as_object().is_some_and(|fields| !fields.is_empty())
        || error.as_str().is_some_and(|words| !words.is_empty())
        || event["type"] == "error"
        || event["object"] == "error"
}

/// What a server said was wrong.
pub(super) struct ApiError {
    status: Option<u16>,
    /// Its own words.
    message: String,
    /// The words and every code beside them, in lower case.
    evidence: String,
    should_retry: Option<bool>,
    retry_after: Option<Millis>,
}

impl ApiError {
    pub fn in_stream(event: &Value) -> Self {
        let body = event.get(0).unwrap_or(event);
        let error = ["error", "detail"].iter().map(|key| &body[key]).find(|error| !error.is_null()).unwrap_or(body);
        let mut message = [error, &error["message"], &body["message"]]
            .into_iter()
            .find_map(Value::as_str)
            .map_or_else(|| error.to_string(), str::to_owned);
        // A router keeps the words of the service behind it here.
        if let Some(raw) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {raw}");
        }
        // Only named fields count: others quote the model's output, which may hold any words.
        let codes = [&error["type"], &error["code"], &error["details"]].map(Value::to_string).join(" ");
        let evidence = format!("{message} {codes} \"n_ctx\":{}", error["n_ctx"]).to_lowercase();
        let stated = error["code"].to_string().trim_matches('"').parse().ok().filter(|code| (400..600).contains(code));
        let implied = || IMPLIED_STATUS.iter().find(|(code, _)| codes.contains(code)).map(|&(_, status)| status);
        Self { status: stated.or_else(implied), message, evidence, should_retry: None, retry_after: None }
    }

    pub fn in_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let body = serde_json::from_slice(body).unwrap_or_else(|_| plain_words(&String::from_utf8_lossy(body)).into());
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let retry_after = header("retry-after-ms").and_then(|wait| millis(wait, 1.0)).or_else(|| {
            let wait = header("retry-after")?;
            millis(wait, 1000.0).or_else(|| millis_until(wait))
        });
        let should_retry = header("x-should-retry").and_then(|verdict| verdict.parse().ok());
        Self { status: Some(status), should_retry, retry_after, ..Self::in_stream(&body) }
    }

    /// `has_images` is whether the request had any.
    pub fn failure(&self, endpoint: &Endpoint, has_images: bool) -> Failure {
        let kind = self.kind(has_images && self.is_about_images(&endpoint.model));
        let status = self.status.map(|status| format!(" ({status})")).unwrap_or_default();
        let words = endpoint.quote(&self.message);
        let words = if words.is_empty() { "no reason given" } else { words.trim_end_matches('.') };
        let advice = self.advice(kind, endpoint).map(|advice| format!("; {advice}")).unwrap_or_default();
        Failure {
            retry_after: if self.is_slip_of_the_model() { Some(0) } else { self.retry_after },
            window: self.window().filter(|_| kind == FailureKind::Overflow),
            ..Failure::new(kind, format!("{} reported an error{status}: {words}{advice}", endpoint.provider.name))
        }
    }

    fn says(&self, wordings: &[&str]) -> bool {
        wordings.iter().any(|wording| self.evidence.contains(wording))
    }

    /// The status and the code decide first. The words count only where the status leaves room for them.
    fn kind(&self, is_about_images: bool) -> FailureKind {
        // Some servers report what is wrong with a request as a fault of their own, with a 500.
        let may_be_the_request = !matches!(self.status, Some(401..=403 | 408 | 409 | 429 | 502..));
        if self.is_slip_of_the_model() {
            FailureKind::Transient
        } else if self.status == Some(413) || (self.status != Some(429) && self.says(OVERFLOW)) {
            FailureKind::Overflow
        } else if may_be_the_request && self.says(NO_TOOLS) {
            FailureKind::NoTools
        } else if may_be_the_request && is_about_images && !self.is_out_of_credit() {
            FailureKind::NoImages
        } else if self.should_retry.unwrap_or_else(|| self.may_heal()) {
            FailureKind::Transient
        } else {
            FailureKind::Permanent
        }
    }

    /// A model's own name, as in `llama3.2-vision`, says nothing of the cause.
    fn is_about_images(&self, model: &str) -> bool {
        let words = self.evidence.replace(&model.to_lowercase(), " ");
        words.split(|letter: char| !letter.is_alphabetic()).any(|word| ABOUT_IMAGES.contains(&word))
    }

    /// Groq turns a malformed call into a 400. The service is well, and the next sample may be too.
    fn is_slip_of_the_model(&self) -> bool {
        self.says(&["tool_use_failed"])
    }

    fn may_heal(&self) -> bool {
        let permanent = self.is_out_of_credit() || self.is_out_of_memory() || self.says(TEMPLATE_REFUSAL);
        !permanent && matches!(self.status, None | Some(408 | 409 | 429 | 500..))
    }

    fn is_out_of_credit(&self) -> bool {
        // Gemini words its limit per minute as a quota too, but then says when to come back.
        let names_a_wait = self.retry_after.is_some() || self.says(&["retry in", "retrydelay", "try again in"]);
        self.status == Some(402)
            || self.says(NO_CREDIT)
            || (self.says(&["exceeded your current quota"]) && !names_a_wait)
    }

    fn is_out_of_memory(&self) -> bool {
        self.says(&["requires more system memory"])
    }

    fn window(&self) -> Option<u64> {
        BEFORE_WINDOW.iter().find_map(|marker| {
            let (_, rest) = self.evidence.split_once(marker)?;
            let number = rest.chars().take_while(|&c| c.is_ascii_digit() || c == ',').filter(char::is_ascii_digit);
            number.collect::<String>().parse().ok().filter(|&window| window > 0)
        })
    }

    fn advice(&self, kind: FailureKind, endpoint: &Endpoint) -> Option<String> {
        let (provider, model) = (endpoint.provider, &endpoint.model);
        let unknown_model = self.says(&["model"])
            && (self.status == Some(404)
                || self.says(&["not exist", "not found", "invalid model", "not a valid model"]));
        Some(match self.status {
            _ if kind == FailureKind::Transient => {
                format!("it asks for a wait of {} s", self.retry_after.filter(|&wait| wait > 0)?.div_ceil(1000))
            }
            _ if kind != FailureKind::Permanent => return None,
            _ if self.is_out_of_credit() => "check the account's credit and spending limit".into(),
            _ if self.is_out_of_memory() => "set a smaller context window, or take a smaller model".into(),
            status if matches!(status, Some(401 | 403)) || self.says(&["api key"]) => {
                format!("check {}", provider.key_variables.join(" or "))
            }
            _ if self.says(&["use /v1/responses"]) => format!("use openai:{model}"),
            _ if unknown_model && provider.server == Some(Server::Ollama) => format!("run `ollama pull {model}`"),
            _ if unknown_model => format!("check the model's name, {model:?}"),
            Some(404 | 405) => {
                let ends = if matches!(provider.api, Api::Anthropic | Api::Ollama) { "without" } else { "with" };
                let (variable, address) = (provider.base_url_variable, endpoint.address());
                format!("check the model's name, and {variable}, which is {address} and usually ends {ends} /v1")
            }
            _ if self.says(&["max_tokens", "max_completion_tokens", "max_output_tokens"]) => {
                "set a lower cap on output tokens".into()
            }
            _ => return None,
        })
    }
}

/// A gateway's error page says all that it has to say in its title.
fn plain_words(body: &str) -> String {
    let title = body.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    title.map_or(body, |(title, _)| title).to_owned()
}

fn millis(number: &str, unit: f64) -> Option<Millis> {
    number
        .parse::<f64>()
        .ok()
        .filter(|wait| wait.is_finite() && *wait >= 0.0)
        .map(|wait| (wait * unit).ceil() as Millis)
}

fn millis_until(date: &str) -> Option<Millis> {
    let moment = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?;
    Some((moment.as_millisecond() - jiff::Timestamp::now().as_millisecond()).max(0).unsigned_abs())
}
