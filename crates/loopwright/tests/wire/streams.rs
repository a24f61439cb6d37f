//! How a reply arrives, and every way in which it can fail to.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use loopwright::core::Finish;
use loopwright::model::{Connection, Delta, Deltas};
use loopwright::{FailureKind, Part};
use serde_json::json;

use crate::support::*;

const BRIEF: Option<Duration> = Some(Duration::from_millis(50));

#[tokio::test]
async fn every_format_gives_the_same_reply_streamed_or_whole() {
    for wire in WIRES {
        for say in [Say::everything(), Say::text("Hi"), Say { cut_off: true, ..Say::text("It be") }] {
            let whole = wire.whole(&say);
            for answer in
                [wire.stream(&say), Answer::ok([whole.to_string()]), Answer::ok([format!("\u{feff}\n {whole:#}")])]
            {
                assert_eq!(outcome(wire.provider(), answer).await, Ok(say.reply()), "{wire:?}");
            }
        }
    }
}

#[tokio::test]
async fn words_and_reasoning_are_shown_as_they_come() {
    for wire in WIRES {
        let server = Server::start([wire.stream(&Say { thought: "abcd", ..Say::text("wxyz") })]).await;
        let shown = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&shown);
        let deltas = Deltas::new(move |delta| sink.lock().unwrap().push(delta));
        model(wire.provider(), &server).reply(&hello(), &deltas).await.unwrap();
        let thoughts = ["ab", "cd"].map(|text| Delta::Thought { text: text.into() });
        let words = ["wx", "yz"].map(|text| Delta::Text { text: text.into() });
        assert!(matches!(shown.lock().unwrap().pop(), Some(Delta::Exchange(_))), "{wire:?}");
        assert_eq!(*shown.lock().unwrap(), [thoughts, words].concat(), "{wire:?}");
    }
}

#[tokio::test]
async fn a_reply_that_stops_early_is_a_failure_and_not_a_short_answer() {
    for wire in WIRES {
        let mut mid_event = wire.unfinished("Next I will");
        mid_event.chunks.last_mut().unwrap().splice(40.., []);
        let early = [End::Clean, End::Cut, End::Hangup].map(|end| wire.unfinished("Next I will").then(end));
        for answer in early.into_iter().chain([mid_event, Answer::ok([""]), Answer::ok(["data: [DONE]\n\n"])]) {
            assert_eq!(outcome(wire.provider(), answer).await.unwrap_err().kind, FailureKind::Transient, "{wire:?}");
        }
    }
}

#[tokio::test]
async fn an_error_inside_a_200_is_a_failure_in_the_servers_words() {
    use FailureKind::{Overflow, Permanent, Transient};
    for (wire, event, kind) in [
        (Wire::Chat, json!({"error": {"code": 502, "message": "busy"}}), Transient),
        (Wire::Chat, json!({"error": {"code": 402, "message": "busy"}}), Permanent),
        (Wire::Chat, json!({"choices": [{"finish_reason": "error", "error": {"message": "busy"}}]}), Transient),
        (
            Wire::Anthropic,
            json!({"type": "error", "error": {"type": "overloaded_error", "message": "busy"}}),
            Transient,
        ),
        (
            Wire::Anthropic,
            json!({"type": "error", "error": {"type": "invalid_request_error", "message": "busy"}}),
            Permanent,
        ),
        (Wire::Responses, json!({"type": "error", "code": "context_length_exceeded", "message": "busy"}), Overflow),
        (
            Wire::Responses,
            json!({"type": "response.failed", "response": {"error": {"code": "server_error", "message": "busy"}}}),
            Transient,
        ),
        (Wire::Ollama, json!({"error": "busy"}), Transient),
    ] {
        let mut answer = wire.unfinished("Next I will");
        answer.chunks.push(wire.event(&event).into());
        let failure = outcome(wire.provider(), answer).await.unwrap_err();
        assert_eq!(failure.kind, kind, "{event}");
        assert_says(&failure.message, "busy");
    }
}

#[tokio::test]
async fn the_reason_for_stopping_is_read() {
    let anthropic = |reason| {
        let ending =
            [json!({"type": "message_delta", "delta": {"stop_reason": reason}}), json!({"type": "message_stop"})];
        ("anthropic", Answer::ok(ending.iter().map(sse)))
    };
    let chat = |reason| ("openai-chat", chat_stream([json!({"content": "Hi"})], reason));
    let filtered =
        json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "content_filter"}}});
    for ((provider, answer), expected) in [
        (anthropic("pause_turn"), Ok(Finish::CutOff)),
        (anthropic("model_context_window_exceeded"), Ok(Finish::CutOff)),
        (anthropic("refusal"), Ok(Finish::Refused)),
        (anthropic("some_new_reason"), Ok(Finish::Complete)),
        (anthropic("schema_enforcement_failed"), Err(FailureKind::Transient)),
        (chat("content_filter"), Ok(Finish::Refused)),
        (chat("tool_calls"), Ok(Finish::Complete)),
        (chat(""), Ok(Finish::Complete)),
        (chat("error"), Err(FailureKind::Transient)),
        (("openai-chat", chat_stream([json!({"refusal": "No."})], "stop")), Ok(Finish::Refused)),
        (("openai", Answer::ok([sse(&filtered)])), Ok(Finish::Refused)),
    ] {
        assert_eq!(outcome(provider, answer).await.map(|reply| reply.finish).map_err(|failure| failure.kind), expected);
    }
}

#[tokio::test]
async fn silence_meets_the_limit_for_where_it_falls() {
    for wire in WIRES {
        let server = Server::start([Answer::ok([""]).then(End::Stall)]).await;
        let model = connect(wire.provider(), "m", Connection { first_byte_timeout: BRIEF, ..connection(&server) });
        assert_says(&ask(&*model, &hello()).await.unwrap_err().message, "first-byte timeout");

        let server = Server::start([wire.unfinished("Next I will").then(End::Stall)]).await;
        let model = connect(wire.provider(), "m", Connection { idle_timeout: BRIEF, ..connection(&server) });
        let failure = ask(&*model, &hello()).await.unwrap_err();
        assert_eq!(failure.kind, FailureKind::Transient);
        assert_says(&failure.message, "idle timeout");
    }
}

#[tokio::test]
async fn a_slow_start_is_not_a_gap() {
    let say = Say::text("Hi");
    let server = Server::start([Answer {
        delay: Duration::from_secs(2),
        ..Answer::ok([Wire::Chat.stream(&say).chunks.concat()])
    }])
    .await;
    let model =
        connect("openai-chat", "m", Connection { idle_timeout: Some(Duration::from_secs(1)), ..connection(&server) });
    assert_eq!(ask(&*model, &hello()).await, Ok(say.reply()));
}

#[tokio::test]
async fn an_endless_stream_is_cut_off_at_about_the_cap() {
    for wire in WIRES {
        let reply = outcome(wire.provider(), wire.unfinished(&"中".repeat(20_000)).then(End::Repeat)).await.unwrap();
        assert_eq!((reply.finish, reply.parts), (Finish::CutOff, vec![Part::text("中".repeat(133))]), "{wire:?}");
    }
}

#[tokio::test]
async fn an_endless_line_or_error_body_is_not_read_to_its_end() {
    let server = Server::start([Answer::ok(["data: ".into(), "x".repeat(1 << 20)]).then(End::Repeat)]).await;
    let mut request = hello();
    request.max_output_tokens = u64::MAX;
    assert_says(&ask(&*model("openai-chat", &server), &request).await.unwrap_err().message, "a line is longer");

    let endless = Answer { status: 500, ..Answer::ok(["x".repeat(1000)]).then(End::Repeat) };
    assert!(outcome("openai-chat", endless).await.unwrap_err().message.len() < 600);
}

#[tokio::test]
async fn a_whole_reply_counts_however_the_body_ends() {
    let say = Say::text("Hi");
    for wire in WIRES {
        for end in [End::Stall, End::Cut] {
            assert_eq!(
                outcome(wire.provider(), wire.stream(&say).then(end)).await,
                Ok(say.reply()),
                "{wire:?} {end:?}"
            );
        }
        let bare = Answer::ok([wire.stream(&say).chunks.concat().trim_ascii_end()]);
        assert_eq!(outcome(wire.provider(), bare).await, Ok(say.reply()), "{wire:?}");
    }
    for end in [End::Clean, End::Cut, End::Stall] {
        let mut without_done = Wire::Chat.stream(&say).then(end);
        without_done.chunks.pop();
        assert_eq!(outcome("openai-chat", without_done).await, Ok(say.reply()), "{end:?}");
    }
}

#[tokio::test]
async fn comments_and_unknown_events_are_skipped_but_a_broken_event_is_not() {
    let with = |chunk: &str| {
        let mut answer = Wire::Chat.stream(&Say::text("Hi"));
        answer.chunks.insert(1, chunk.into());
        outcome("openai-chat", answer)
    };
    assert_eq!(
        with(": wait\r\n\r\ndata: ping\n\ndata: {\"new\":1,\"error\":null}\n\n").await,
        Ok(Say::text("Hi").reply())
    );
    assert_says(&with("data: {oops}\n\n").await.unwrap_err().message, "cannot be read");
}

#[tokio::test]
async fn missing_counts_are_not_zero_and_a_stated_cost_is_kept() {
    let mut answer = chat_stream([json!({"content": "Hi"})], "stop");
    assert_eq!(outcome("openrouter", answer.clone()).await.unwrap().tokens, None);
    answer.chunks.insert(2, sse(&json!({"usage": {"prompt_tokens": 7, "completion_tokens": 1, "cost": 0.25}})).into());
    let reply = outcome("openrouter", answer).await.unwrap();
    assert_eq!((reply.tokens.unwrap().total(), reply.cost_usd), (8, Some(0.25)));
}

#[tokio::test]
async fn a_connection_serves_many_requests() {
    for wire in WIRES {
        let server = Server::start([wire.stream(&Say::text("Hi"))]).await;
        let model = model(wire.provider(), &server);
        for _ in 0..10 {
            ask(&*model, &hello()).await.unwrap();
        }
        assert!(server.received().iter().all(|request| request.connection < 5), "{wire:?}");
    }
}
