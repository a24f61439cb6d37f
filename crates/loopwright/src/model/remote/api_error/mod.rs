//! From a server's error, in any vendor's shape and words, to a [`Failure`] that names its cure.

mod wordings;

use jiff::SignedDuration;
use loopwright_core::{Cause, Failure, FailureKind, Millis};
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::credentials::Credentials;
use super::endpoint::Endpoint;
use super::format::{ECHOED_REASONING, Head, SCHEMA_KEYWORDS};
use super::images;
use super::provider::{Api, Server};
use crate::model::Request;
use wordings::*;

/// Whether an event of a 200 response reports an error.
pub(super) fn is_error(event: &Value) -> bool {
    let event = event.get(0).unwrap_or(event);
    let error = &event["error"];
    error.as_object().is_some_and(|fields| !fields.is_empty())
        || error.as_str().is_some_and(|words| !words.is_empty())
        || event["type"] == "error"
        || event["object"] == "error"
}

/// The request that an error answers. Only what it had can be the cause.
#[derive(Clone, Copy)]
pub(super) struct Sent<'a> {
    pub request: &'a Request,
    /// It is made again when needed. As JSON values, an agent's tools would take much memory during each wait.
    pub head: &'a (dyn Fn() -> Head + Sync),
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
        let codes =
            [&error["type"], &error["code"], &error["details"], &error["param"]].map(Value::to_string).join(" ");
        let evidence = format!("{message} {codes} \"n_ctx\":{}", error["n_ctx"]).to_lowercase();
        let stated = error["code"].to_string().trim_matches('"').parse().ok().filter(|code| (400..600).contains(code));
        let implied = || IMPLIED_STATUS.iter().find(|(code, _)| codes.contains(code)).map(|&(_, status)| status);
        let retry_after = named_wait(&evidence);
        Self { status: stated.or_else(implied), message, evidence, should_retry: None, retry_after }
    }

    pub fn in_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let body = serde_json::from_slice(body).unwrap_or_else(|_| plain_words(&String::from_utf8_lossy(body)).into());
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let retry_after = header("retry-after-ms").and_then(|wait| millis(wait, 1.0)).or_else(|| {
            let wait = header("retry-after")?;
            millis(wait, 1000.0).or_else(|| millis_until(wait))
        });
        let should_retry = header("x-should-retry").and_then(|verdict| verdict.parse().ok());
        let error = Self::in_stream(&body);
        Self { status: Some(status), should_retry, retry_after: retry_after.or(error.retry_after), ..error }
    }

    pub fn failure(&self, endpoint: &Endpoint, sent: Option<Sent>) -> Failure {
        let sent_with_images = sent.filter(|sent| sent.request.has_images());
        let kind = self.kind(sent_with_images.is_some() && self.is_about_images(&endpoint.model));
        // Bedrock denies access to a cache that the model lacks.
        let is_about_the_request = matches!(self.status, Some(400 | 404 | 422)) || self.says(&["prompt caching"]);
        // Waiting will not help, but leaving one thing out may.
        let is_refusal = kind == FailureKind::Permanent && is_about_the_request && !self.is_out_of_credit();
        let sent = sent.filter(|_| is_refusal);
        let is_stale = sent.is_some_and(|sent| self.says(STALE_REASONING) && sent.request.has_reasoning());
        let field =
            sent.filter(|_| !self.says(STALE_REASONING)).and_then(|sent| self.refused_field(sent, &endpoint.model));
        let kind = match field {
            Some(_) => FailureKind::RefusedField,
            None if is_stale => FailureKind::StaleReasoning,
            None => kind,
        };
        let images_kept = sent_with_images
            .zip(self.number_after(BEFORE_MOST_IMAGES))
            .filter(|_| kind == FailureKind::NoImages)
            .filter(|(sent, most)| *most < images::count(sent.request).into())
            .map_or(0, |(sent, most)| images::kept(sent.request, most as u32));
        let status = self.status.map(|status| format!(" ({status})")).unwrap_or_default();
        let words = endpoint.quote(&self.message);
        let words = if words.is_empty() { "no reason given" } else { words.trim_end_matches('.') };
        let advice = self.advice(kind, endpoint).map(|advice| format!("; {advice}")).unwrap_or_default();
        Failure {
            retry_after: if self.is_slip_of_the_model() || field.is_some() || is_stale || images_kept > 0 {
                Some(0)
            } else {
                self.retry_after
            },
            window: self
                .number_after(BEFORE_WINDOW)
                .filter(|_| kind == FailureKind::Overflow && !self.is_about_bytes()),
            is_about_bytes: self.is_about_bytes(),
            field,
            images_kept,
            cause: self.cause(),
            ..Failure::new(kind, format!("{} reported an error{status}: {words}{advice}", endpoint.label.name))
        }
    }

    fn cause(&self) -> Option<Cause> {
        match self.status {
            _ if self.is_out_of_credit() => Some(Cause::Quota),
            Some(429) => Some(Cause::RateLimit),
            Some(401 | 403) => Some(Cause::Key),
            _ => self.says(&["api key"]).then_some(Cause::Key),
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
        } else if self.status == Some(413)
            || self.exceeds_a_minutes_tokens()
            || (self.status != Some(429) && self.says(OVERFLOW))
            || (may_be_the_request && self.says(THE_WINDOW) && self.says(TOO_MUCH))
        {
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

    /// No wait makes room for a request that is by itself over the rate limit.
    fn exceeds_a_minutes_tokens(&self) -> bool {
        self.says(&["request too large for"]) && self.says(&["tokens per min"])
    }

    fn is_about_bytes(&self) -> bool {
        self.status == Some(413) && !self.says(OVERFLOW) && !self.says(THE_WINDOW) && !self.says(&["token"])
    }

    /// The optional field that the error names, or whose level of effort it quotes.
    fn refused_field(&self, Sent { request, head }: Sent, model: &str) -> Option<String> {
        if self.says(REASONING_IN_A_MESSAGE) && self.says(UNKNOWN_FIELD) && !request.has_refused(ECHOED_REASONING) {
            return Some(ECHOED_REASONING.to_owned());
        }
        if self.says(ABOUT_A_TOOLS_SCHEMA) && !request.tools.is_empty() && !request.has_refused(SCHEMA_KEYWORDS) {
            return Some(SCHEMA_KEYWORDS.to_owned());
        }
        let (evidence, head) = (self.without_the_name(model), head());
        let names = |name: &str| {
            let mut words = evidence.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
            name != "format" && words.any(|word| word.eq_ignore_ascii_case(name))
        };
        let is_refused = |(path, wordings): &&(&str, &[&str])| {
            let at = |object: &'_ Value| object.pointer(&format!("/{}", path.replace('.', "/"))).cloned();
            let Some(value) = at(&head.fields).or_else(|| at(head.last_block.as_ref()?)) else { return false };
            let level = value.as_str().or(value["effort"].as_str()).filter(|_| path.starts_with("reasoning"));
            path.rsplit('.').next().is_some_and(names)
                || self.says(wordings)
                || level.is_some_and(|level| evidence.contains(&format!("'{level}'")))
        };
        OPTIONAL_FIELDS
            .iter()
            .filter(|(path, _)| !head.required.contains(path))
            .find(is_refused)
            .map(|(path, _)| (*path).to_owned())
    }

    /// A model's own name, as in `llama3.2-vision`, says nothing of the cause.
    fn without_the_name(&self, model: &str) -> String {
        let is_the_name =
            |word: &str| word.trim_matches(|mark: char| !mark.is_alphanumeric()).eq_ignore_ascii_case(model);
        self.evidence.split_inclusive(' ').filter(|word| !is_the_name(word)).collect()
    }

    fn is_about_images(&self, model: &str) -> bool {
        let words = self.without_the_name(model);
        words.split(|letter: char| !letter.is_alphabetic()).any(|word| ABOUT_IMAGES.contains(&word))
    }

    /// Some hosts turn a malformed call into an error. The service is well, and the next sample may be too.
    fn is_slip_of_the_model(&self) -> bool {
        self.says(SLIP_OF_THE_MODEL)
    }

    fn may_heal(&self) -> bool {
        let permanent = self.is_out_of_credit() || self.is_out_of_memory() || self.says(TEMPLATE_REFUSAL);
        !permanent && matches!(self.status, None | Some(408 | 409 | 424 | 429 | 500..))
    }

    fn is_out_of_credit(&self) -> bool {
        // Gemini words its limit per minute as a quota too, but then says when to come back.
        let names_a_wait = self.retry_after.is_some() || self.says(BEFORE_WAIT);
        self.status == Some(402)
            || self.says(NO_CREDIT)
            || (self.says(&["exceeded your current quota"]) && !names_a_wait)
    }

    fn is_out_of_memory(&self) -> bool {
        self.says(&["requires more system memory"])
    }

    fn number_after(&self, markers: &[&str]) -> Option<u64> {
        markers.iter().find_map(|marker| {
            let (_, rest) = self.evidence.split_once(marker)?;
            let number = rest.chars().take_while(|&c| c.is_ascii_digit() || c == ',').filter(char::is_ascii_digit);
            number.collect::<String>().parse().ok().filter(|&number| number > 0)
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
            _ if self.says(&["subscription_sharing_usage_limit"]) => "see https://chatgpt.com/settings/usage".into(),
            _ if self.is_out_of_credit() => "check the account's credit and spending limit".into(),
            _ if self.is_out_of_memory() => "set a smaller context window, or take a smaller model".into(),
            status if matches!(status, Some(401 | 403)) || self.says(&["api key"]) => match endpoint.credentials {
                _ if provider.name == "chatgpt" => "check the plan, or run `loopwright login chatgpt`".into(),
                Credentials::Cloud(_) => "check the cloud's credentials, and their right to this model".into(),
                _ => format!("check {}", endpoint.label.key_setting),
            },
            _ if self.says(&["use /v1/responses"]) => format!("use openai:{model}"),
            _ if unknown_model && provider.server == Some(Server::Ollama) => format!("run `ollama pull {model}`"),
            _ if unknown_model => format!("check the model's name, {model:?}"),
            Some(404 | 405) => {
                let ends = if matches!(provider.api, Api::Chat(_) | Api::Responses | Api::ChatGptPlan) {
                    "with"
                } else {
                    "without"
                };
                let (variable, address) = (&endpoint.label.address_setting, endpoint.address());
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

/// Reads `3s`, `1m12.5s`, `20ms` and `6 seconds`.
fn named_wait(evidence: &str) -> Option<Millis> {
    BEFORE_WAIT.iter().find_map(|marker| {
        let (_, rest) = evidence.split_once(marker)?;
        let words: Vec<&str> =
            rest.split([' ', '"', ',', '\n']).take(2).map(|word| word.trim_end_matches('.')).collect();
        let wait: SignedDuration = words[0].parse().or_else(|_| words.concat().parse()).ok()?;
        Some((wait.as_secs_f64() * 1000.0).ceil() as Millis)
    })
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
