//! No refusal wedges a run: what a server will not take is not sent, or is left out from then on.

use loopwright::core::ToolSpec;
use loopwright::model::{Connection, Effort, Request};
use loopwright::{Agent, CallStatus, FailureKind, Limits, Message, Part, Status, image};
use serde_json::{Value, json};

use crate::support::*;

const DOT: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

fn message(text: &str, phase: &str) -> Value {
    json!({"type": "message", "id": "msg_1", "phase": phase, "content": [{"type": "output_text", "text": text}]})
}

fn response(items: Value) -> Answer {
    Answer::json(200, json!({"status": "completed", "output": items}))
}

#[tokio::test]
async fn each_refused_field_is_left_out_for_the_rest_of_the_run_whatever_the_retries() {
    let refusals = [
        ("include", "Encrypted content is not supported with this model."),
        ("temperature", "Unsupported parameter: 'temperature' is not supported with this model."),
        ("reasoning", "Unsupported value: 'xhigh' is not supported with the 'm' model."),
        ("prompt_cache_key", "Unrecognized request argument supplied: prompt_cache_key"),
    ];
    let hello = || Wire::Responses.stream(&Say::text("Hello."));
    let server =
        Server::start(refusals.map(|(_, words)| Answer::error(400, words)).into_iter().chain([hello(), hello()])).await;
    let model = connect("azure", "m", Connection { temperature: Some(0.2), ..connection(&server) });
    let agent =
        Agent::builder(model).effort(Effort::XHigh).limits(Limits { retries: 0, ..Limits::default() }).build().unwrap();
    for _ in 0..2 {
        assert_eq!(agent.conversation("run").send("Hi").await.unwrap().text, "Hello.");
    }
    for (sent, request) in server.received().iter().enumerate() {
        for (place, (field, _)) in refusals.iter().enumerate() {
            assert_eq!(request.json().get(field).is_some(), sent <= place, "{field} in request {sent}");
        }
    }
}

#[tokio::test]
async fn a_refusal_of_what_was_not_sent_is_final() {
    for words in ["temperature is out of range", "Invalid `signature` in `thinking` block", "Your reasoning is flawed"]
    {
        assert_eq!(
            outcome("openai", Answer::error(400, words)).await.unwrap_err().kind,
            FailureKind::Permanent,
            "{words}"
        );
    }
}

#[tokio::test]
async fn refused_reasoning_leaves_the_conversation_and_the_words_stay() {
    let thought = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "OLD"});
    let server = Server::start([
        response(json!([thought, message("One.", "final_answer")])),
        Answer::error(400, "The encrypted content for item rs_1 could not be verified."),
        response(json!([message("I will see.", "commentary"), message("Two.", "final_answer")])),
    ])
    .await;
    let agent = Agent::builder(model("openai", &server)).build().unwrap();
    assert_eq!(agent.conversation("run").send("First").await.unwrap().text, "One.");
    let outcome = agent.conversation("run").send("Second").await.unwrap();
    assert_eq!((outcome.status(), &*outcome.text), (Status::Answered, "Two."));
    let last = server.received().pop().unwrap().body;
    assert!(last.contains("One.") && !last.contains("OLD") && !last.contains("msg_1"), "{last}");
    assert_eq!(agent.replay(&agent.journal().records("run").unwrap()).divergence, None);
}

#[tokio::test]
async fn only_claudes_signatures_are_left_behind_by_a_compaction_on_a_router() {
    for (model, is_sent) in [("anthropic/claude-sonnet-5.6", false), ("google/gemini-4-carbon", true)] {
        let signed = Part::Opaque { vendor: json!({"reasoning_details": [{"signature": "SIGNED"}]}) };
        let request = Request { epoch_start: 3, ..after(&format!("openrouter:{model}"), vec![signed, read("a", "x")]) };
        assert_eq!(sent("openrouter", model, &request).await.to_string().contains("SIGNED"), is_sent);
    }
}

#[tokio::test]
async fn mistrals_thinking_goes_back_in_the_content() {
    let body = sent("mistral", "m", &after("mistral:m", vec![Part::thought("Hmm."), read("a", "x")])).await;
    assert_eq!(
        body["messages"][2]["content"],
        json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}])
    );
}

#[tokio::test]
async fn the_image_of_a_failed_call_follows_its_result() {
    let [reply, mut answer] = step("anthropic:m", vec![read("a", "x")], "No such button.");
    if let Message::User { results, .. } = &mut answer {
        (results[0].status, results[0].images) = (CallStatus::Failed, vec![image::from_base64(DOT).unwrap()]);
    }
    let body = sent("anthropic", "m", &request([user("Click"), reply, answer])).await;
    let blocks = &body["messages"][2]["content"];
    assert_eq!(
        [&blocks[0]["content"], &blocks[0]["is_error"], &blocks[1]["type"]],
        [&json!("No such button."), &json!(true), &json!("image")]
    );
}

#[tokio::test]
async fn schemas_get_items_everywhere_and_no_references_on_ollama() {
    let node =
        json!({"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/node"}}}});
    let properties = json!({"rows": {"anyOf": [{"type": ["array", "null"]}]}, "tree": {"$ref": "#/$defs/node", "description": "A tree"}});
    let parameters = json!({"type": "object", "properties": properties, "$defs": {"node": node}});
    let request =
        Request { tools: vec![ToolSpec { name: "plant".into(), description: String::new(), parameters }], ..hello() };
    let body = sent("openai", "m", &request).await;
    assert_eq!(body["tools"][0]["parameters"]["properties"]["rows"]["anyOf"][0]["items"], json!({}));
    let body = sent("ollama", "m", &request).await;
    let tree = &body["tools"][0]["function"]["parameters"]["properties"]["tree"];
    assert_eq!((&tree["description"], &tree["properties"]["children"]["type"]), (&json!("A tree"), &json!("array")));
    assert!(!body.to_string().contains('$'), "{body}");
}

#[tokio::test]
async fn a_wait_is_read_from_the_words() {
    for (words, wait) in [
        ("Rate limit reached. Please try again in 1m12.5s.", 72_500),
        ("Please try again in 20ms. Visit the page", 20),
        ("Please retry after 6 seconds.", 6_000),
        ("You exceeded your current quota.\nPlease retry in 3.25s.", 3_250),
    ] {
        let failure = outcome("openai-chat", Answer::error(429, words)).await.unwrap_err();
        assert_eq!((failure.kind, failure.retry_after), (FailureKind::Transient, Some(wait)), "{words}");
    }
}

#[tokio::test]
async fn a_request_that_is_too_large_shrinks_and_only_tokens_tell_of_the_window() {
    for (status, words, window, is_about_bytes) in [
        (
            429,
            "Request too large for gpt-4o on tokens per min (TPM): Limit 10000, Requested 12000.",
            Some(10_000),
            false,
        ),
        (
            413,
            "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 9000",
            Some(6_000),
            false,
        ),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens).", Some(8_192), false),
        (400, "Prompt exceeds max length", None, false),
        (413, "Request exceeds the limit of 32 MB", None, true),
    ] {
        let failure = outcome("openai-chat", Answer::error(status, words)).await.unwrap_err();
        assert_eq!(
            (failure.kind, failure.window, failure.is_about_bytes),
            (FailureKind::Overflow, window, is_about_bytes),
            "{words}"
        );
    }
}

#[tokio::test]
async fn other_hosts_words_for_a_full_window_are_known() {
    for (words, window) in [
        ("Please reduce the length of the messages or completion. Current length is 9000 while limit is 8192", 8192),
        (
            "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8192. Given: 9000 `inputs` tokens",
            8192,
        ),
        (
            "Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 300000 tokens.",
            272_000,
        ),
        (
            "Unable to submit request because the input token count is 9000 but the model only supports up to 8192.",
            8192,
        ),
        ("400 Bad Request: Too many input tokens. Max input tokens: 8192, request input token count: 9000", 8192),
        ("Input too long: 9000 input tokens, limit is 8192 for this model", 8192),
    ] {
        let failure = outcome("openai-chat", Answer::error(400, words)).await.unwrap_err();
        assert_eq!((failure.kind, failure.window), (FailureKind::Overflow, Some(window)), "{words}");
    }
}

#[tokio::test]
async fn a_spent_plan_or_daily_quota_is_not_waited_for() {
    let daily = json!([{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}, {"retryDelay": "3s"}]);
    for error in [
        json!({"code": 429, "message": "You exceeded your current quota.", "details": daily}),
        json!({"code": "subscription_sharing_usage_limit_exceeded", "message": "Limit reached."}),
        json!({"code": "1308", "message": "Usage limit reached for 5 hour."}),
    ] {
        let failure = outcome("openai-chat", Answer::json(429, json!({"error": error}))).await.unwrap_err();
        assert_eq!(failure.kind, FailureKind::Permanent, "{error}");
    }
}

#[tokio::test]
async fn a_nested_field_is_taken_out_alone() {
    let typed =
        Request { answer_schema: Some(hello().tools[0].parameters.clone()), effort: Some(Effort::High), ..hello() };
    for (provider, name, words, gone, kept) in [
        ("anthropic", "claude-sonnet-5-6", "The compiled grammar is too large.", "json_schema", "effort"),
        ("openai", "gpt-6-luna", "Invalid schema for response_format 'answer'.", "\"text\":{", "effort"),
        (
            "google",
            "gemini-3.8-flash",
            "Function calling with a response mime type: 'application/json' is unsupported",
            "\"response",
            "thinkingLevel",
        ),
        (
            "google",
            "gemini-3.8-flash",
            "Thinking level HIGH is not supported for this model.",
            "thinking",
            "responseJsonSchema",
        ),
        (
            "bedrock",
            "us.anthropic.claude-sonnet-5-6",
            "output_config.format: Extra inputs are not permitted",
            "outputConfig",
            "effort",
        ),
        (
            "bedrock",
            "m",
            "The maximum tokens you requested exceeds the model limit of 64.",
            "inferenceConfig",
            "reasoning_effort",
        ),
        (
            "openai-chat",
            "m",
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            "\"max_tokens",
            "max_completion_tokens",
        ),
    ] {
        let server = Server::start([Answer::error(400, words)]).await;
        let field = ask(&*connect(provider, name, connection(&server)), &typed).await.unwrap_err().field;
        assert!(server.received()[0].body.contains(gone), "{words}");
        let body =
            sent(provider, name, &Request { refused_fields: Vec::from_iter(field), ..typed.clone() }).await.to_string();
        assert!(!body.contains(gone) && body.contains(kept), "{words}: {body}");
    }
    let required = outcome("anthropic", Answer::error(400, "max_tokens: 100 > 64")).await.unwrap_err();
    assert_says(&required.message, "set a lower cap");
}

#[tokio::test]
async fn reasoning_that_a_host_will_not_take_back_is_refused_only_once() {
    let say = |text| Wire::Chat.stream(&Say { thought: "Hm.", ..Say::text(text) });
    let refusal = Answer::error(400, "messages.1.assistant.reasoning_content: property is unsupported");
    let server = Server::start([say("One."), refusal, say("Two."), say("Three.")]).await;
    let agent = Agent::builder(model("cerebras", &server)).build().unwrap();
    for answer in ["One.", "Two.", "Three."] {
        assert_eq!(agent.conversation("run").send("Next").await.unwrap().text, answer);
    }
    let echoes: Vec<bool> = server.received().iter().map(|request| request.body.contains("Hm.")).collect();
    assert_eq!(echoes, [false, true, false, false]);
}

#[tokio::test]
async fn a_full_window_is_known_by_the_sense_of_the_words_and_by_a_finish_reason() {
    for (answer, kind) in [
        (Answer::error(400, "Context length exceeded."), FailureKind::Overflow),
        (Answer::error(422, "The conversation is too large for this context window"), FailureKind::Overflow),
        (Answer::error(500, "Context size overflow"), FailureKind::Overflow),
        (chat_stream([], "model_context_window_exceeded"), FailureKind::Overflow),
        (Answer::error(429, "You exceeded the rate limit for this context length."), FailureKind::Transient),
        (Answer::error(400, "The context length must be a number."), FailureKind::Permanent),
    ] {
        assert_eq!(outcome("openai-chat", answer).await.unwrap_err().kind, kind);
    }
}

#[tokio::test]
async fn reasoning_is_switched_off_where_no_level_does_that_and_else_turned_down() {
    let off = Request { effort: Some(Effort::None), ..hello() };
    for (provider, name) in [("zai", "glm-5.2"), ("deepseek", "deepseek-v4-pro"), ("moonshot", "kimi-k2.6")] {
        let body = sent(provider, name, &off).await;
        assert_eq!((&body["thinking"], body.get("reasoning_effort")), (&json!({"type": "disabled"}), None));
    }
    let body = sent("moonshot", "kimi-k3", &Request { refused_fields: vec!["thinking".into()], ..off }).await;
    assert_eq!((body.get("thinking"), &body["reasoning_effort"]), (None, &json!("low")));
}

#[tokio::test]
async fn the_cache_key_goes_where_each_host_reads_it() {
    let request = Request { cache_key: Some("run".into()), ..hello() };
    for (provider, field) in
        [("openrouter", "session_id"), ("cerebras", "prompt_cache_key"), ("fireworks", "prompt_cache_key")]
    {
        assert_eq!(sent(provider, "m", &request).await[field], "run");
    }
    let server = Server::start([Answer::error(400, "Enough.")]).await;
    ask(&*model("xai", &server), &request).await.unwrap_err();
    assert_eq!(server.received()[0].headers["x-grok-conv-id"], "run");
    assert!(!sent("groq", "m", &request).await.to_string().contains("\"run\""));
}

#[tokio::test]
async fn a_tools_schema_that_is_refused_goes_again_in_the_plainest_form() {
    let properties = json!({
        "size": {"type": ["null", "integer"], "exclusiveMinimum": 0, "maximum": 9},
        "kind": {"description": "Which.", "anyOf": [{"type": "null"}, {"$ref": "#/$defs/kind"}]},
        "pair": {"type": "array", "items": [{"type": "number"}]},
    });
    let definitions = json!({"kind": {"enum": ["a", null], "x-order": 1}});
    let parameters =
        json!({"$schema": "x", "properties": properties, "required": ["size", "gone"], "$defs": definitions});
    let request =
        Request { tools: vec![ToolSpec { name: "t".into(), description: "T.".into(), parameters }], ..hello() };
    let plain = json!({"type": "object", "properties": {
        "size": {"type": "integer", "description": "(maximum 9)"},
        "kind": {"type": "string", "enum": ["a"], "description": "Which."},
        "pair": {"type": "array", "items": {"type": "string"}},
    }, "required": ["size"]});
    for (provider, words, field) in [
        ("openai", "Invalid schema for function 't': [{}] is not of type 'object'.", "/tools/0/parameters"),
        ("anthropic", "tools.0.custom.input_schema: JSON schema is invalid.", "/tools/0/input_schema"),
        (
            "gemini",
            "Unknown name \"$schema\" at 'tools[0].function_declarations[0].parameters'",
            "/tools/0/function/parameters",
        ),
        (
            "moonshot",
            "tools.function.parameters is not a valid moonshot flavored json schema",
            "/tools/0/function/parameters",
        ),
    ] {
        let server = Server::start([Answer::error(400, words)]).await;
        let refused_fields = Vec::from_iter(ask(&*model(provider, &server), &request).await.unwrap_err().field);
        let again = ask(&*model(provider, &server), &Request { refused_fields, ..request.clone() }).await.unwrap_err();
        assert_eq!((server.received()[1].json().pointer(field), again.kind), (Some(&plain), FailureKind::Permanent));
    }
}
