//! A task's own options, as each API takes them.

use loopwright_core::{Failure, FailureKind};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use super::format::{Format, merge};
use crate::model::{Request, RequestOptions};

/// Puts the options into the fields of a request's body.
pub(super) fn apply(request: &Request, format: &dyn Format, fields: &mut Value) {
    let RequestOptions { temperature, tool_choice, extra_body, .. } = &request.options;
    temperature.iter().for_each(|temperature| merge(fields, &format.temperature(*temperature)));
    // Services refuse a choice among no tools.
    let choice = tool_choice.as_ref().filter(|_| !request.tools.is_empty());
    choice.and_then(|choice| format.tool_choice(choice, fields)).iter().for_each(|choice| merge(fields, choice));
    merge(fields, &Value::Object(extra_body.clone()));
}

pub(super) fn headers(options: &RequestOptions) -> Result<HeaderMap, Failure> {
    let parse = |(name, value): &(String, String)| {
        let problem = || format!("the header {name:?} cannot be sent; use plain ASCII on one line");
        let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        parsed.ok_or_else(|| Failure::new(FailureKind::Permanent, problem()))
    };
    options.headers.iter().map(parse).collect()
}
