//! What goes out.

use std::sync::Arc;

use loopwright::model::{Effort, Request, Scratch};
use loopwright::{CallStatus, Message, Part, ToolResult};
use serde_json::{Value, json};

use crate::support::*;

/// A failed call, followed by words from the user.
fn conversation() -> Request {
    let result = ToolResult {
        call: "a".into(),
        tool: "read".into(),
        status: CallStatus::Failed,
        text: "Gone.".into(),
        images: Vec::new(),
    };
    let reply = Message::Assistant { model: "other:m".into(), parts: vec![Part::text("Looking."), read("a", "x")] };
    let answer = Message::User { results: vec![result], text: "Go on.".into(), images: Vec::new() };
    Request { surroundings: "In /tmp.".into(), ..request([user("Hello"), reply, answer]) }
}

fn expected_body(wire: Wire) -> Value {
    let (description, schema) = (&hello().tools[0].description, &hello().tools[0].parameters);
    let functions =
        json!([{"type": "function", "function": {"name": "read", "description": description, "parameters": schema}}]);
    let system = json!({"role": "system", "content": "Be brief.\n\nIn /tmp."});
    let [hello, go_on] = ["Hello", "Go on."].map(|text| json!({"role": "user", "content": text}));
    let (arguments, cache) = (r#"{"path":"x"}"#, json!({"type": "ephemeral"}));
    match wire {
        Wire::Anthropic => json!({
            "model": "m", "stream": true, "max_tokens": 100, "cache_control": cache,
            "tools": [{"name": "read", "description": description, "input_schema": schema}],
            "system": [{"type": "text", "text": "Be brief.", "cache_control": cache}, {"type": "text", "text": "In /tmp."}],
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "Hello"}]},
                {"role": "assistant", "content": [
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "a", "name": "read", "input": {"path": "x"}},
                ]},
                {"role": "user", "content": [
                    {"type": "tool_result", "tool_use_id": "a", "content": "Gone.", "is_error": true},
                    {"type": "text", "text": "Go on."},
                ]},
            ],
        }),
        Wire::Responses => json!({
            "model": "m", "stream": true, "store": false, "max_output_tokens": 100,
            "include": ["reasoning.encrypted_content"],
            "tools": [{"type": "function", "name": "read", "description": description, "parameters": schema, "strict": false}],
            "input": [
                system, hello,
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking.", "annotations": []}]},
                {"type": "function_call", "call_id": "a", "name": "read", "arguments": arguments},
                {"type": "function_call_output", "call_id": "a", "output": "Gone."},
                go_on,
            ],
        }),
        Wire::Chat => json!({
            "model": "m", "stream": true, "max_tokens": 100, "stream_options": {"include_usage": true}, "tools": functions,
            "messages": [
                system, hello,
                {"role": "assistant", "content": "Looking.", "tool_calls": [
                    {"id": "a", "type": "function", "function": {"name": "read", "arguments": arguments}},
                ]},
                {"role": "tool", "tool_call_id": "a", "content": "Gone."},
                go_on,
            ],
        }),
        Wire::Ollama => json!({
            "model": "m", "stream": true, "truncate": false, "shift": false, "tools": functions,
            "options": {"num_ctx": 4096, "num_predict": 100},
            "messages": [
                system, hello,
                {"role": "assistant", "content": "Looking.", "tool_calls": [
                    {"id": "a", "function": {"name": "read", "arguments": {"path": "x"}}},
                ]},
                {"role": "tool", "tool_call_id": "a", "tool_name": "read", "content": "Gone."},
                go_on,
            ],
        }),
    }
}

#[tokio::test]
async fn each_format_gets_the_conversation_in_its_own_shape() {
    for wire in WIRES {
        assert_eq!(sent(wire.provider(), "m", &conversation()).await, expected_body(wire));
    }
}

#[tokio::test]
async fn mistral_gets_no_unknown_field_and_no_user_straight_after_a_tool() {
    let body = sent("mistral", "m", &Request { effort: Some(Effort::High), ..conversation() }).await;
    assert_eq!(
        body.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["model", "stream", "max_tokens", "reasoning_effort", "tools", "messages"]
    );
    let roles: Vec<_> = body["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);
}

#[tokio::test]
async fn nothing_blank_is_sent() {
    let blank_step = step("other:m", vec![Part::text(" \t"), read("a", "x")], " \t");
    let blank_reply = Message::Assistant { model: "other:m".into(), parts: vec![Part::thought("Hm."), Part::text("")] };
    let messages = [user("Hello")].into_iter().chain(blank_step).chain([blank_reply, user(" \t")]);
    let request = Request { system: " \t".into(), tools: Vec::new(), ..request(messages) };
    for wire in WIRES {
        let body = sent(wire.provider(), "m", &request).await.to_string();
        for blank in [r#"" \t""#, r#""text":"""#, r#""content":[]"#, "system", "tools"] {
            assert!(!body.contains(blank), "{blank} in {body}");
        }
        assert_eq!(body.matches("(nothing)").count(), 3, "{body}");
    }
}

#[tokio::test]
async fn each_request_extends_the_one_before_byte_for_byte() {
    for wire in WIRES {
        let server = Server::start([wire.stream(&Say::text("Hi"))]).await;
        let model = model(wire.provider(), &server);
        let mut request = hello();
        for number in 0..12 {
            request
                .messages
                .extend(step(model.name(), vec![read(&format!("c{number}"), "x")], &"é".repeat(20_000)).map(Arc::new));
            ask(&*model, &request).await.unwrap();
        }
        // A resumed run starts with nothing kept.
        ask(&*model, &Request { scratch: Scratch::default(), ..request }).await.unwrap();
        let received = server.received();
        for pair in received.windows(2) {
            assert!(pair[1].body.starts_with(pair[0].body.strip_suffix("]}").unwrap()), "{wire:?}");
        }
        assert!(received[11].body == received[12].body && received[12].json().is_object(), "{wire:?}");
    }
}

#[tokio::test]
async fn bytes_that_were_kept_never_outlive_their_messages() {
    let long = "x".repeat(50_000);
    let steps = (0..8).flat_map(|number| step("anthropic:m", vec![read(&format!("c.{number}"), "x")], &long));
    let mut request = request([user("Hello")].into_iter().chain(steps));
    let changes: [fn(&mut Request); 5] = [
        |_| {},
        |request| request.messages[16] = Arc::new(user("Late change")),
        |request| request.messages[8] = Arc::new(user("Change in the middle")),
        |request| request.messages.truncate(7),
        |request| request.messages[0] = Arc::new(user("Summary")),
    ];
    for (change, provider) in changes.into_iter().map(|change| (change, "anthropic")).chain([(changes[0], "openai")]) {
        change(&mut request);
        let afresh = Request { scratch: Scratch::default(), ..request.clone() };
        assert!(sent(provider, "m", &request).await == sent(provider, "m", &afresh).await);
    }
}

#[tokio::test]
async fn effort_becomes_the_nearest_thing_that_a_model_has() {
    for (provider, model, effort, field, expected) in [
        ("anthropic", "claude-opus-5-6", Effort::Max, "output_config", json!({"effort": "max"})),
        ("anthropic", "claude-opus-5-6", Effort::None, "output_config", json!({"effort": "low"})),
        ("anthropic", "claude-haiku-4-5", Effort::High, "thinking", json!({"type": "enabled", "budget_tokens": 4000})),
        ("openai", "gpt-6-luna", Effort::None, "reasoning", json!({"effort": "none"})),
        ("openai", "gpt-6.2-sol", Effort::None, "reasoning", json!({"effort": "low", "summary": "auto"})),
        ("openai", "gpt-4o", Effort::High, "reasoning", json!(null)),
        ("openai", "gpt-6.1-terra", Effort::Minimal, "reasoning", json!({"effort": "low", "summary": "auto"})),
        ("openai", "gpt-5-2025-08-07", Effort::None, "reasoning", json!({"effort": "minimal", "summary": "auto"})),
        ("openai", "gpt-4.1", Effort::High, "include", json!(null)),
        ("anthropic", "claude-opus-4-6", Effort::XHigh, "output_config", json!({"effort": "high"})),
        ("anthropic", "claude-opus-4-5", Effort::Max, "thinking", json!({"type": "enabled", "budget_tokens": 4000})),
        ("anthropic", "claude-haiku-4-5", Effort::High, "output_config", json!(null)),
        ("mistral", "mistral-small-2603", Effort::Low, "reasoning_effort", json!("high")),
        ("moonshot", "kimi-k3", Effort::Low, "reasoning_effort", json!("low")),
        ("openai-chat", "m", Effort::XHigh, "reasoning_effort", json!("xhigh")),
        ("gemini", "m", Effort::XHigh, "reasoning_effort", json!("high")),
        ("openrouter", "m", Effort::Low, "reasoning", json!({"effort": "low"})),
        ("dashscope", "m", Effort::None, "enable_thinking", json!(false)),
        ("ollama", "qwen3", Effort::Low, "think", json!(true)),
        ("ollama", "gpt-oss:20b", Effort::Max, "think", json!("high")),
    ] {
        let request = Request { effort: Some(effort), max_output_tokens: 8000, ..hello() };
        assert_eq!(sent(provider, model, &request).await[field], expected, "{provider}:{model}");
    }
}

#[tokio::test]
async fn the_models_name_decides_what_its_vendor_needs() {
    let body = sent("openai-chat", "gpt-6.1-terra", &hello()).await;
    assert_eq!(
        [&body["max_completion_tokens"], &body["max_tokens"], &body["reasoning_effort"]],
        [&json!(100), &json!(null), &json!("none")]
    );
    assert_eq!(sent("openrouter", "anthropic/m", &hello()).await["cache_control"]["type"], "ephemeral");
}

#[tokio::test]
async fn an_answers_schema_is_sent_only_where_it_cannot_block_calls() {
    let object = hello().tools[0].parameters.clone();
    let typed = |schema: &Value| Request { answer_schema: Some(schema.clone()), ..hello() };
    assert_eq!(sent("openai", "gpt-6-luna", &typed(&object)).await["text"]["format"]["schema"], object);
    assert!(sent("openai", "gpt-6-luna", &typed(&json!({"type": "array"}))).await["text"].is_null());
    for wire in WIRES {
        assert_eq!(sent(wire.provider(), "m", &typed(&object)).await, sent(wire.provider(), "m", &hello()).await);
    }
}

#[tokio::test]
async fn tool_schemas_are_bent_to_what_the_server_takes() {
    let mut request = hello();
    let size = json!({"type": "integer", "description": "Lines.", "maximum": 9});
    let kind = json!({"oneOf": [{"const": "a"}, true]});
    request.tools[0].parameters = json!({"oneOf": [{"properties": {"size": size}}, {"properties": {"kind": kind}}]});
    let flat = json!({"type": "object", "properties": {"size": size, "kind": kind}});
    assert_eq!(sent("anthropic", "m", &request).await["tools"][0]["input_schema"], flat);
    let plain = json!({"size": {"type": "integer", "description": "Lines. (maximum 9)"}, "kind": {"anyOf": [{"enum": ["a"]}, {}]}});
    assert_eq!(sent("ollama", "m", &request).await["tools"][0]["function"]["parameters"]["properties"], plain);
}

#[tokio::test]
async fn images_go_as_images_from_the_user_and_from_a_tool() {
    let image = |data: &str| vec![loopwright::core::Image { media_type: "image/png".into(), data: data.into() }];
    let [reply, mut answer] = step("other:m", vec![read("a", "x")], "An image.");
    let Message::User { results, .. } = &mut answer else { unreachable!() };
    results[0].images = image("VFdP");
    let request =
        request([Message::User { results: Vec::new(), text: "Look.".into(), images: image("T05F") }, reply, answer]);
    for wire in WIRES {
        let form = match wire {
            Wire::Anthropic => r#""source":{"type":"base64","media_type":"image/png","data":"DATA"}"#,
            Wire::Responses => r#""type":"input_image","image_url":"data:image/png;base64,DATA""#,
            Wire::Chat => r#""image_url":{"url":"data:image/png;base64,DATA"}"#,
            Wire::Ollama => r#""images":["DATA"]"#,
        };
        let body = sent(wire.provider(), "m", &request).await.to_string();
        assert!(["T05F", "VFdP"].iter().all(|data| body.contains(&form.replace("DATA", data))), "{body}");
    }
}
