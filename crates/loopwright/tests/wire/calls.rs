//! Tool calls, however a server cuts them into pieces.

use loopwright::core::Finish;
use loopwright::{Call, Part};
use serde_json::{Value, json};

use crate::support::*;

const X: &str = r#"{"path":"x"}"#;
const Y: &str = r#"{"path":"y"}"#;

fn piece(index: Option<u64>, id: &str, name: &str, arguments: impl Into<Value>) -> Value {
    json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments.into()}}]})
}

async fn joined(pieces: impl IntoIterator<Item = Value>) -> Vec<Part> {
    outcome("openai-chat", chat_stream(pieces, "stop")).await.unwrap().parts
}

#[tokio::test]
async fn two_calls_stay_two_whatever_their_indexes_and_ids() {
    for (first, second) in [(Some(0), Some(1)), (Some(0), Some(0)), (None, None)] {
        for (a, b) in [("a", "b"), ("call_0", "call_0"), ("", "")] {
            let expected = [read(a, "x"), read(b, "y")];
            assert_eq!(joined([piece(first, a, "read", X), piece(second, b, "read", Y)]).await, expected);
            let in_pieces = [(first, a, X), (second, b, Y)].into_iter().flat_map(|(index, id, arguments)| {
                [
                    piece(index, id, "read", ""),
                    piece(index, "", "", &arguments[..5]),
                    piece(index, "", "", &arguments[5..]),
                ]
            });
            assert_eq!(joined(in_pieces).await, expected, "{second:?} {b:?}");
        }
    }
}

#[tokio::test]
async fn interleaved_pieces_find_their_calls() {
    let (start, x, y) = (&X[..9], &X[9..], &Y[9..]);
    let by_index = [
        piece(Some(0), "a", "read", start),
        piece(Some(1), "b", "read", start),
        piece(Some(0), "", "", x),
        piece(Some(1), "", "", y),
    ];
    let by_id = [
        piece(None, "a", "read", start),
        piece(None, "b", "read", start),
        piece(None, "a", "", x),
        piece(None, "b", "", y),
    ];
    for pieces in [by_index, by_id] {
        assert_eq!(joined(pieces).await, [read("a", "x"), read("b", "y")]);
    }
}

#[tokio::test]
async fn one_call_stays_one_when_its_name_is_repeated_or_split() {
    let piece = |id, name, arguments| piece(Some(0), id, name, arguments);
    for pieces in [
        [piece("a", "read", &X[..5]), piece("a", "read", &X[5..]), piece("a", "read", "")],
        [piece("a", "re", ""), piece("", "ad", ""), piece("", "", X)],
        [piece("a", "read", ""), piece("b", "", &X[..5]), piece("c", "", &X[5..])],
    ] {
        assert_eq!(joined(pieces).await, [read("a", "x")]);
    }
}

#[tokio::test]
async fn arguments_are_an_object_only_where_that_is_plain() {
    let twice = json!(X).to_string();
    for (arguments, expected) in [
        (json!({"path": "x"}), json!({"path": "x"})),
        (json!(""), json!({})),
        (json!(null), json!({})),
        (json!(twice), json!(twice)),
        (json!(r#"{"path":"ha"#), json!(r#"{"path":"ha"#)),
    ] {
        assert_eq!(
            joined([piece(Some(0), "a", "read", arguments)]).await,
            [Part::Call(Call::new("a", "read", expected))]
        );
    }
}

#[tokio::test]
async fn a_call_cut_before_its_arguments_does_not_get_empty_ones() {
    let anthropic = [
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "a", "name": "read", "input": {}}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}}),
        json!({"type": "message_stop"}),
    ];
    let responses = [
        json!({"type": "response.output_item.added", "item": {"type": "function_call", "call_id": "a", "name": "read"}}),
        json!({"type": "response.incomplete", "response": {}}),
    ];
    for (provider, answer) in [
        ("anthropic", Answer::ok(anthropic.iter().map(sse))),
        ("openai", Answer::ok(responses.iter().map(sse))),
        ("openai-chat", chat_stream([piece(Some(0), "a", "read", "")], "length")),
    ] {
        let reply = outcome(provider, answer).await.unwrap();
        assert_eq!((reply.finish, reply.parts), (Finish::CutOff, vec![Part::Call(Call::new("a", "read", json!("")))]));
    }
}

#[tokio::test]
async fn another_vendors_ids_are_mapped_alike_in_call_and_result() {
    let odd = "functions.read:0";
    for (provider, call, result) in [
        ("anthropic", "/messages/1/content/0/id", "/messages/2/content/0/tool_use_id"),
        ("openai", "/input/2/call_id", "/input/3/call_id"),
        ("openai-chat", "/messages/2/tool_calls/0/id", "/messages/3/tool_call_id"),
        ("mistral", "/messages/2/tool_calls/0/id", "/messages/3/tool_call_id"),
    ] {
        for id in [odd, "call_7f3a-b2", &"x".repeat(100)] {
            let body = sent(provider, "m", &after("other:m", vec![read(id, "x")])).await;
            assert_eq!(body, sent(provider, "m", &after("other:m", vec![read(id, "x")])).await);
            assert_eq!(body.pointer(call), body.pointer(result));
            let mapped = body.pointer(call).unwrap().as_str().unwrap();
            let (lengths, signs) = if provider == "mistral" { (9..=9, "") } else { (1..=40, "_-") };
            assert!(
                lengths.contains(&mapped.len())
                    && mapped.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c)),
                "{mapped}"
            );
        }
    }
    let own = sent("moonshot", "m", &after("moonshot:m", vec![read(odd, "x")])).await;
    assert_eq!([&own["messages"][2]["tool_calls"][0]["id"], &own["messages"][3]["tool_call_id"]], [odd, odd]);
}
