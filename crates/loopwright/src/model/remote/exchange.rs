//! The facts of an [`Exchange`], from wherever each wire format keeps them.

use serde_json::Value;

use super::endpoint::Endpoint;
use crate::model::Exchange;

/// Each setting's usual name, and the one that Gemini and Converse have for it.
const SAMPLING: [(&str, &str); 6] = [
    ("temperature", "temperature"),
    ("top_p", "topP"),
    ("top_k", "topK"),
    ("seed", "seed"),
    ("frequency_penalty", "frequencyPenalty"),
    ("presence_penalty", "presencePenalty"),
];

/// What is known before a request with these fields goes out.
pub(super) fn begin(endpoint: &Endpoint, fields: &Value) -> Exchange {
    let nested = ["generationConfig", "inferenceConfig", "options"].iter().find_map(|name| fields.get(name));
    let settings = nested.unwrap_or(fields);
    let sent = |(name, other)| Some((name, settings.get(name).or(settings.get(other))?.as_f64()?));
    Exchange {
        server: endpoint
            .base
            .port_or_known_default()
            .map(|port| (endpoint.host().trim_matches(['[', ']']).into(), port)),
        sampling: SAMPLING.into_iter().filter_map(sent).collect(),
        ..Exchange::default()
    }
}

/// Takes what an event of the reply tells.
pub(super) fn learn(exchange: &mut Exchange, event: &Value, endpoint: &Endpoint) {
    let wrapped = |name| event.get(name).filter(|inner| inner.get("model").is_some());
    let reply = wrapped("response").or_else(|| wrapped("message")).unwrap_or(event);
    for (known, names) in
        [(&mut exchange.response_id, ["id", "responseId"]), (&mut exchange.response_model, ["model", "modelVersion"])]
    {
        if known.is_none() {
            let told = names.iter().find_map(|name| reply[name].as_str()).filter(|told| !told.is_empty());
            *known = told.map(|told| endpoint.quote(told));
        }
    }
    let usage = reply.get("usage").or_else(|| reply.get("usageMetadata"));
    let reasoning = usage.and_then(|usage| {
        let details = usage.get("completion_tokens_details").or(usage.get("output_tokens_details"));
        details.map_or(&usage["thoughtsTokenCount"], |details| &details["reasoning_tokens"]).as_u64()
    });
    exchange.reasoning_tokens = reasoning.or(exchange.reasoning_tokens);
}
