//! Gemini's own format, on the Gemini API and on Vertex AI.

use std::collections::HashMap;

use loopwright::core::{Finish, Tokens};
use loopwright::model::{Connection, Effort, Request};
use loopwright::{Call, FailureKind, Part};
use serde_json::{Value, json};

use crate::support::*;

fn stream(parts: Value, reason: &str) -> Answer {
    let events = parts.as_array().unwrap().iter().map(|part| json!({"candidates": [{"content": {"parts": [part]}}]}));
    let usage = json!({"promptTokenCount": 30, "cachedContentTokenCount": 10, "candidatesTokenCount": 5, "thoughtsTokenCount": 70});
    let last = json!({"candidates": [{"finishReason": reason}], "usageMetadata": usage});
    Answer::ok(events.chain([last]).map(|event| sse(&event)))
}

#[tokio::test]
async fn each_signature_goes_back_on_its_part_and_only_to_its_model() {
    let read = |path: &str| json!({"name": "read", "args": {"path": path}, "id": path});
    let parts = json!([
        {"text": "Hm.", "thought": true}, {"text": "I will "}, {"text": "look."}, {"text": "", "thoughtSignature": "ONE"},
        {"functionCall": read("a"), "thoughtSignature": "TWO"}, {"functionCall": read("b")},
    ]);
    let reply = outcome("google", stream(parts, "STOP")).await.unwrap();
    assert_eq!(reply.tokens, Some(Tokens { input: 30, output: 75, cache_read: 10, ..Tokens::default() }));
    assert_eq!(reply.parts[0], Part::thought("Hm."));
    let history = after("google:m", reply.parts);
    let own = json!([
        {"text": "I will look.", "thoughtSignature": "ONE"},
        {"functionCall": read("a"), "thoughtSignature": "TWO"}, {"functionCall": read("b")},
    ]);
    let body = sent("google", "m", &history).await;
    assert_eq!(body["contents"][1]["parts"], own);
    assert_eq!(
        body["contents"][2]["parts"][1],
        json!({"functionResponse": {"id": "b", "name": "read", "response": {"output": "done"}}})
    );
    let other = &sent("google", "other", &history).await["contents"][1]["parts"];
    assert_eq!(
        (&other[0], &other[1]["thoughtSignature"]),
        (&json!({"text": "I will look."}), &json!("skip_thought_signature_validator"))
    );
}

#[tokio::test]
async fn each_ending_is_told_apart() {
    let ended = async |reason| outcome("google", stream(json!([]), reason)).await;
    for (reason, finish) in
        [("STOP", Finish::Complete), ("MAX_TOKENS", Finish::CutOff), ("RECITATION", Finish::Refused)]
    {
        assert_eq!(ended(reason).await.unwrap().finish, finish);
    }
    let slip = ended("MALFORMED_FUNCTION_CALL").await.unwrap_err();
    assert_eq!((slip.kind, slip.retry_after, slip.billed.unwrap().output), (FailureKind::Transient, Some(0), 75));
    let blocked =
        outcome("google", Answer::json(200, json!([{"promptFeedback": {"blockReason": "SAFETY"}}]))).await.unwrap();
    assert_eq!(
        (blocked.finish, blocked.parts),
        (Finish::Refused, vec![Part::text("The prompt was blocked (SAFETY).")])
    );
    let mut cut = stream(json!([{"text": "Half"}]), "STOP");
    cut.chunks.pop();
    assert_eq!(outcome("google", cut).await.unwrap_err().kind, FailureKind::Transient);
}

#[tokio::test]
async fn the_effort_is_a_level_or_a_budget() {
    for (model, effort, expected) in [
        ("gemini-3-pro-preview", Effort::Max, json!({"includeThoughts": true, "thinkingLevel": "HIGH"})),
        ("gemini-4-carbon", Effort::None, json!({"includeThoughts": true, "thinkingLevel": "LOW"})),
        ("gemini-2.5-flash", Effort::None, json!({"includeThoughts": false, "thinkingBudget": 0})),
        ("gemini-2.5-pro", Effort::None, json!({"includeThoughts": true, "thinkingBudget": 128})),
        ("gemini-2.0-flash", Effort::High, Value::Null),
    ] {
        let body = sent("google", model, &Request { effort: Some(effort), ..hello() }).await;
        assert_eq!(body["generationConfig"]["thinkingConfig"], expected, "{model}");
    }
}

#[tokio::test]
async fn the_path_and_the_header_follow_from_the_model_and_the_key() {
    let (project, generate) = ("/v1/projects/p/locations/global", "streamGenerateContent?alt=sse");
    for (provider, model, has_a_project, key, path, header) in [
        ("google", "models/g", false, KEY, format!("/v1beta/models/g:{generate}"), "x-goog-api-key"),
        ("google", "../g?x", false, KEY, format!("/v1beta/models/..%2Fg%3Fx:{generate}"), "x-goog-api-key"),
        ("vertex", "g", false, KEY, format!("/v1/publishers/google/models/g:{generate}"), "x-goog-api-key"),
        (
            "vertex",
            "g",
            true,
            "ya29.token",
            format!("{project}/publishers/google/models/g:{generate}"),
            "authorization",
        ),
        (
            "vertex",
            "claude-x@1",
            true,
            "ya29.token",
            format!("{project}/publishers/anthropic/models/claude-x@1:streamRawPredict"),
            "authorization",
        ),
        (
            "vertex",
            "meta/llama",
            true,
            "ya29.token",
            format!("{project}/endpoints/openapi/chat/completions"),
            "authorization",
        ),
    ] {
        let server = Server::start([Answer::error(400, "Enough.")]).await;
        let environment = has_a_project.then(|| HashMap::from([("GOOGLE_CLOUD_PROJECT".into(), "p".into())]));
        let connection = Connection { environment, key: Some(key.into()), ..connection(&server) };
        ask(&*connect(provider, model, connection), &hello()).await.unwrap_err();
        let request = server.received().remove(0);
        let with_the_key: Vec<_> =
            request.headers.iter().filter(|(_, value)| value.contains(key)).map(|(name, _)| name).collect();
        assert_eq!((&request.path, with_the_key), (&path, vec![&header.to_owned()]));
    }
}

#[tokio::test]
async fn a_tools_name_never_starts_with_a_digit() {
    let mut request = after("other:m", vec![Part::Call(Call::new("a", "21st__logo", json!({})))]);
    request.tools[0].name = "21st__logo".into();
    let function = json!({"name": "_21st__logo", "arguments": "{}"});
    for (provider, answer) in [
        ("google", stream(json!([{"functionCall": function}]), "STOP")),
        ("gemini", chat_stream([json!({"tool_calls": [{"function": function}]})], "stop")),
    ] {
        let server = Server::start([answer]).await;
        let reply = ask(&*model(provider, &server), &request).await.unwrap();
        assert_eq!(reply.parts[0].as_call().unwrap().name, "21st__logo");
        assert!(!server.received()[0].body.contains("\"21st"));
    }
}
