//! Bedrock's Converse API and its binary stream.

use loopwright::core::{Finish, Tokens};
use loopwright::model::{Effort, Request};
use loopwright::{Agent, FailureKind, Message, Part};
use serde_json::{Value, json};

use crate::support::*;

const CLAUDE: &str = "us.anthropic.claude-sonnet-5-6";

fn frame(message_type: &str, kind: &str, payload: Value) -> Vec<u8> {
    let header = |name: &str, value: &str| {
        [&[name.len() as u8], name.as_bytes(), &[7], &(value.len() as u16).to_be_bytes(), value.as_bytes()].concat()
    };
    let checked = |bytes: Vec<u8>| [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat();
    let not_a_text = b"\x01n\x04\0\0\0\x09".to_vec();
    let headers =
        [not_a_text, header(":message-type", message_type), header(&format!(":{message_type}-type"), kind)].concat();
    let payload = payload.to_string().into_bytes();
    let lengths = [headers.len() + payload.len() + 16, headers.len()].map(|length| (length as u32).to_be_bytes());
    checked([checked(lengths.concat()), headers, payload].concat())
}

fn ending(reason: &str) -> Vec<u8> {
    let usage = json!({"inputTokens": 15, "cacheReadInputTokens": 10, "cacheWriteInputTokens": 5, "outputTokens": 7});
    [frame("event", "messageStop", json!({"stopReason": reason})), frame("event", "metadata", json!({"usage": usage}))]
        .concat()
}

fn content() -> Vec<u8> {
    let delta =
        |index: u64, delta| frame("event", "contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta}));
    let start = json!({"contentBlockIndex": 3, "start": {"toolUse": {"toolUseId": "a", "name": "read"}}});
    [
        delta(0, json!({"reasoningContent": {"text": "Hm, é中🦀."}})),
        delta(0, json!({"reasoningContent": {"signature": "SIGNED"}})),
        delta(1, json!({"reasoningContent": {"redactedContent": "QQ=="}})),
        delta(1, json!({"reasoningContent": {"redactedContent": "Qg=="}})),
        delta(2, json!({"text": "Looking."})),
        frame("event", "contentBlockStart", start),
        delta(3, json!({"toolUse": {"input": "{\"path\":"}})),
        delta(3, json!({"toolUse": {"input": "\"x\"}"}})),
    ]
    .concat()
}

#[tokio::test]
async fn a_reply_is_the_same_however_it_is_split_and_goes_back_as_it_came() {
    let blocks = json!([
        {"reasoningContent": {"reasoningText": {"text": "Hm, é中🦀.", "signature": "SIGNED"}}},
        {"reasoningContent": {"redactedContent": "QUI="}},
        {"text": "Looking."},
        {"toolUse": {"toolUseId": "a", "name": "read", "input": {"path": "x"}}},
    ]);
    let bytes = [content(), ending("tool_use")].concat();
    let whole = outcome(
        "bedrock",
        Answer::json(200, json!({"output": {"message": {"content": blocks}}, "stopReason": "tool_use"})),
    );
    let whole = whole.await.unwrap().parts;
    for size in [1, 7, 100, bytes.len()] {
        let reply = outcome("bedrock", Answer::ok(bytes.chunks(size))).await.unwrap();
        assert_eq!(
            reply.tokens,
            Some(Tokens { input: 30, output: 7, cache_read: 10, cache_write: 5, estimated: false })
        );
        assert_eq!(reply.parts, whole);
    }
    let history = after("bedrock:m", whole);
    assert_eq!(sent("bedrock", "m", &history).await["messages"][1]["content"], blocks);
    let compacted = sent("bedrock", "m", &Request { epoch_start: 3, ..history }).await;
    assert_eq!(compacted["messages"][1]["content"], json!([blocks[2], blocks[3]]));
}

#[tokio::test]
async fn a_stream_that_is_cut_or_damaged_is_never_a_reply() {
    let bytes = content();
    for place in (1..bytes.len()).step_by(13) {
        let mut damaged = [bytes.clone(), ending("end_turn")].concat();
        damaged[place] ^= 0x10;
        for body in [&bytes[..place], &damaged] {
            assert_eq!(
                outcome("bedrock", Answer::ok([body])).await.unwrap_err().kind,
                FailureKind::Transient,
                "{place}"
            );
        }
    }
}

#[tokio::test]
async fn endings_and_exceptions_are_told_apart() {
    for (reason, finish) in [("max_tokens", Finish::CutOff), ("guardrail_intervened", Finish::Refused)] {
        assert_eq!(outcome("bedrock", Answer::ok([content(), ending(reason)])).await.unwrap().finish, finish);
    }
    for (exception, words, kind) in [
        ("throttlingException", "Too many tokens, please wait before trying again.", FailureKind::Transient),
        ("modelStreamErrorException", "Model produced invalid sequence as part of ToolUse.", FailureKind::Transient),
        ("validationException", "Input is too long for requested model.", FailureKind::Overflow),
        ("validationException", "This model doesn't support tool use in streaming mode.", FailureKind::NoTools),
        ("validationException", "Malformed input request.", FailureKind::Permanent),
    ] {
        let failure = outcome("bedrock", Answer::ok([frame("exception", exception, json!({"message": words}))]))
            .await
            .unwrap_err();
        assert_eq!(failure.kind, kind, "{words}");
        assert_says(&failure.message, words.trim_end_matches('.'));
    }
}

#[tokio::test]
async fn the_cache_point_moves_along_until_it_is_refused() {
    let body = sent("bedrock", CLAUDE, &after("other:m", vec![read("a", "x")])).await;
    let point = json!({"cachePoint": {"type": "default"}});
    assert_eq!([&body["system"][1], &body["messages"][2]["content"][1]], [&point, &point]);
    assert_eq!(body.to_string().matches("cachePoint").count(), 2);

    let refusal = json!({"message": "You invoked an unsupported model or your request did not allow prompt caching."});
    let answer = frame("event", "contentBlockDelta", json!({"contentBlockIndex": 0, "delta": {"text": "Hi."}}));
    let server = Server::start([Answer::json(403, refusal), Answer::ok([answer, ending("end_turn")])]).await;
    let agent = Agent::builder(connect("bedrock", CLAUDE, connection(&server))).system("Be brief.").build().unwrap();
    assert_eq!(agent.run("Hello").await.unwrap().text, "Hi.");
    assert!(!server.received()[1].body.contains("cachePoint"));
}

#[tokio::test]
async fn each_maker_gets_the_shape_that_it_takes() {
    let [reply, mut answer] = step("other:m", vec![read("a", "x")], "done");
    if let Message::User { text, .. } = &mut answer {
        *text = "Go on.".into();
    }
    let request = Request { effort: Some(Effort::Max), tools: Vec::new(), ..request([user("Hello"), reply, answer]) };
    for (model, messages, reasoning) in [
        (
            CLAUDE,
            3,
            json!({"output_config": {"effort": "max"}, "thinking": {"type": "adaptive", "display": "summarized"}}),
        ),
        ("amazon.nova-2-lite-v1:0", 3, json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "high"}})),
        ("openai.gpt-oss-120b-1:0", 3, json!({"reasoning_effort": "high"})),
        ("meta.llama3-3-70b-instruct-v1:0", 5, Value::Null),
    ] {
        let body = sent("bedrock", model, &request).await;
        assert_eq!(
            (body["messages"].as_array().unwrap().len(), &body["additionalModelRequestFields"]),
            (messages, &reasoning)
        );
        assert!(body["toolConfig"]["tools"][0].is_object(), "calls in the history need a tool on offer");
    }
    let foreign = sent("bedrock", "m", &after("other:m", vec![Part::thought("Hm."), read("a|b", "x")])).await;
    assert!(!foreign.to_string().contains(['|']) && !foreign.to_string().contains("Hm."));
}
