//! A task's options on the wire, and the causes of failures.

use loopwright::Cause;
use loopwright::model::{Request, RequestOptions, ToolChoice};
use serde_json::json;

use crate::support::*;

fn with(options: RequestOptions) -> Request {
    Request { options, ..hello() }
}

#[tokio::test]
async fn each_format_has_the_tool_choice_and_the_temperature_in_its_own_place() {
    let request = with(RequestOptions {
        temperature: Some(0.25),
        tool_choice: Some(ToolChoice::Tool("read".into())),
        ..Default::default()
    });
    for (provider, temperature, place, choice) in [
        ("anthropic", "/temperature", "/tool_choice", Some(json!({"type": "tool", "name": "read"}))),
        ("openai", "/temperature", "/tool_choice", Some(json!({"type": "function", "name": "read"}))),
        (
            "openai-chat",
            "/temperature",
            "/tool_choice",
            Some(json!({"type": "function", "function": {"name": "read"}})),
        ),
        ("ollama", "/options/temperature", "/tool_choice", None),
        (
            "google",
            "/generationConfig/temperature",
            "/toolConfig/functionCallingConfig/allowedFunctionNames",
            Some(json!(["read"])),
        ),
        ("bedrock", "/inferenceConfig/temperature", "/toolConfig/toolChoice", Some(json!({"tool": {"name": "read"}}))),
    ] {
        let body = sent(provider, "claude-test", &request).await;
        assert_eq!(
            (body.pointer(temperature), body.pointer(place)),
            (Some(&json!(0.25)), choice.as_ref()),
            "{provider}"
        );
        let toolless = sent(provider, "claude-test", &Request { tools: Vec::new(), ..request.clone() }).await;
        assert_eq!(toolless.pointer(place), None, "{provider}");
    }
}

#[tokio::test]
async fn headers_and_fields_outrank_the_models_own_for_one_request() {
    let server = Server::start([(); 2].map(|()| Wire::Chat.stream(&Say::text("Hi.")))).await;
    let (model, extra_body) = (model("openai-chat", &server), [("user".to_owned(), json!("u1"))].into_iter().collect());
    let headers = |value: &str| vec![("Authorization".to_owned(), value.to_owned())];
    ask(&*model, &with(RequestOptions { headers: headers("Bearer own"), extra_body, ..Default::default() }))
        .await
        .unwrap();
    ask(&*model, &hello()).await.unwrap();
    let seen = Vec::from_iter(
        server.received().iter().map(|it| (it.headers["authorization"].clone(), it.json()["user"].clone())),
    );
    assert_eq!(seen, [("Bearer own".into(), json!("u1")), (format!("Bearer {KEY}"), json!(null))]);

    let broken = ask(&*model, &with(RequestOptions { headers: headers("two\nlines"), ..Default::default() })).await;
    assert_says(&broken.unwrap_err().message, "cannot be sent");
}

#[tokio::test]
async fn a_failure_names_its_cause() {
    for (status, words, cause) in [
        (429, "Rate limit reached.", Cause::RateLimit),
        (429, "You exceeded your current quota.", Cause::Quota),
        (401, "No.", Cause::Key),
        (529, "Overloaded.", Cause::Unavailable),
        (400, "This model's maximum context length is 8192 tokens.", Cause::TooLong),
        (400, "No.", Cause::BadRequest),
    ] {
        assert_eq!(
            outcome("openai-chat", Answer::error(status, words)).await.unwrap_err().likely_cause(),
            cause,
            "{words}"
        );
    }
}
