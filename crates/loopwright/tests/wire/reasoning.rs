//! Reasoning and signatures go back unchanged to the model that made them, and to no other.

use loopwright::Part;
use loopwright::model::Request;
use serde_json::{Value, json};

use crate::support::*;

/// A reply with a call and some `SECRET` data, and how the next request must repeat it.
pub struct Signed {
    pub provider: &'static str,
    pub answer: Answer,
    /// The items of the next request that stand for the reply.
    pub echo: Value,
}

impl Signed {
    pub fn assert_echoed_in(&self, body: &Value) {
        let items = body.get("messages").unwrap_or(&body["input"]).as_array().unwrap();
        let start = items.iter().position(|item| item["role"] == "user").unwrap() + 1;
        let echo = self.echo.as_array().unwrap();
        assert_eq!(&items[start..start + echo.len()], echo, "{}", self.provider);
    }
}

pub fn signed_replies() -> Vec<Signed> {
    let call = json!({"id": "a", "type": "function", "function": {"name": "read", "arguments": r#"{"path":"x"}"#}});
    let chat = |provider, deltas: Vec<Value>, fields: Value| {
        let mut message = json!({"role": "assistant", "content": null, "tool_calls": [call]});
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let calls = json!({"tool_calls": message["tool_calls"]});
        Signed {
            provider,
            answer: chat_stream(deltas.into_iter().chain([calls]), "tool_calls"),
            echo: json!([message]),
        }
    };
    let mut gemini_call = call.clone();
    gemini_call["extra_content"] = json!({"google": {"thought_signature": "SECRET"}});
    let detail = |text, signature| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let encrypted = json!({"type": "reasoning.encrypted", "data": "SECRET"});
    let fragments = [detail("Hm", None), detail("m.", None), detail("", Some("SECRET")), encrypted.clone()];
    let ollama = json!({"role": "assistant", "content": "", "thinking": "SECRET", "tool_calls": [{"id": "a", "function": {"name": "read", "arguments": {"path": "x"}}}]});
    vec![
        anthropic(),
        responses(),
        chat("openai-chat", vec![json!({"reasoning_content": "SECRET"})], json!({"reasoning_content": "SECRET"})),
        chat("openai-chat", vec![json!({"reasoning": "SECRET"})], json!({"reasoning": "SECRET"})),
        chat("gemini", Vec::new(), json!({"tool_calls": [gemini_call]})),
        chat(
            "openrouter",
            fragments.iter().map(|fragment| json!({"reasoning_details": [fragment]})).collect(),
            json!({"reasoning_details": [detail("Hmm.", Some("SECRET")), encrypted]}),
        ),
        Signed {
            provider: "ollama",
            answer: Answer::json(200, json!({"message": ollama, "done": true})),
            echo: json!([ollama]),
        },
    ]
}

fn anthropic() -> Signed {
    let start = |index, block: &Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let sign = |piece| json!({"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": piece}});
    let blocks = json!([
        {"type": "thinking", "thinking": "", "signature": "SECRET"},
        {"type": "redacted_thinking", "data": "SECRET"},
        {"type": "not_invented_yet", "data": 1},
        {"type": "tool_use", "id": "a", "name": "read", "input": {"path": "x"}},
    ]);
    let mut events = vec![start(0, &json!({"type": "thinking", "thinking": ""})), sign("SEC"), sign("RET")];
    events.extend((1..4).map(|index| start(index, &blocks[index])).chain([json!({"type": "message_stop"})]));
    Signed {
        provider: "anthropic",
        answer: Answer::ok(events.iter().map(sse)),
        echo: json!([{"role": "assistant", "content": blocks}]),
    }
}

fn responses() -> Signed {
    let content = json!([{"type": "output_text", "text": "Looking.", "annotations": []}]);
    let items = [
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SECRET"}),
        json!({"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary", "content": content}),
        json!({"type": "function_call", "id": "fc_1", "call_id": "a", "name": "read", "arguments": r#"{"path":"x"}"#}),
    ];
    let partial =
        json!({"type": "response.output_item.added", "item": {"type": "reasoning", "encrypted_content": "SEC"}});
    let done = items.iter().map(|item| json!({"type": "response.output_item.done", "item": item}));
    let events = [partial].into_iter().chain(done).chain([json!({"type": "response.completed", "response": {}})]);
    Signed { provider: "openai", answer: Answer::ok(events.map(|event| sse(&event))), echo: json!(items) }
}

async fn next_request(signed: &Signed) -> Request {
    after(&format!("{}:m", signed.provider), outcome(signed.provider, signed.answer.clone()).await.unwrap().parts)
}

#[tokio::test]
async fn it_returns_unchanged_and_in_its_place() {
    for signed in signed_replies() {
        signed.assert_echoed_in(&sent(signed.provider, "m", &next_request(&signed).await).await);
    }
}

#[tokio::test]
async fn no_other_model_gets_it() {
    for signed in signed_replies() {
        let request = next_request(&signed).await;
        for provider in WIRES.map(Wire::provider).into_iter().chain([signed.provider]) {
            let body = sent(provider, "other", &request).await.to_string();
            assert!(!body.contains("SECRET") && !body.contains("fc_1") && body.contains("done"), "{body}");
        }
    }
}

#[tokio::test]
async fn anthropic_gets_no_thinking_from_an_earlier_epoch() {
    let mut request = next_request(&anthropic()).await;
    assert!(sent("anthropic", "m", &request).await.to_string().contains("SECRET"));
    request.epoch_start = 2;
    let body = sent("anthropic", "m", &request).await.to_string();
    assert!(!body.contains("thinking") && body.contains("not_invented_yet"), "{body}");
}

#[tokio::test]
async fn reasoning_stays_out_where_it_would_be_refused() {
    for provider in ["anthropic", "openai", "groq"] {
        let request = after(&format!("{provider}:m"), vec![Part::thought("UNSIGNED"), read("a", "x")]);
        assert!(!sent(provider, "m", &request).await.to_string().contains("UNSIGNED"), "{provider}");
    }
}

#[tokio::test]
async fn another_models_call_gets_the_stand_in_that_a_vendor_demands() {
    let request = after("other:m", vec![Part::thought("Hm."), read("a", "x")]);
    assert_eq!(sent("deepseek", "m", &request).await["messages"][2]["reasoning_content"], "");
    let call = &sent("gemini", "m", &request).await["messages"][2]["tool_calls"][0];
    assert_eq!(call["extra_content"]["google"]["thought_signature"], "skip_thought_signature_validator");
}
