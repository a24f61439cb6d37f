//! What a customer sees.

use futures::StreamExt;
use loopwright::client::{ClientEvent, ClientStream, partial_json};
use loopwright::model::{Deltas, Model, Reply, Request};
use loopwright::testing::{Scripted, says};
use loopwright::{Agent, Cause, Failure, FailureKind, Part, Prompt, Status};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

async fn events(stream: ClientStream) -> Vec<ClientEvent> {
    stream.events().collect().await
}

fn text(text: &str) -> ClientEvent {
    ClientEvent::Text { text: text.into() }
}

fn finished(status: Status, cause: Option<Cause>) -> ClientEvent {
    ClientEvent::Finished { status, cause, error: None }
}

/// Streams each reply in pieces, which `|` parts. One that ends in `!` then breaks.
struct Pieces(std::sync::Mutex<std::vec::IntoIter<&'static str>>);

fn pieces(replies: Vec<&'static str>) -> Pieces {
    Pieces(replies.into_iter().into())
}

#[loopwright::async_trait]
impl Model for Pieces {
    fn name(&self) -> &str {
        "pieces"
    }

    async fn reply(&self, _: &Request, deltas: &Deltas) -> Result<Reply, Failure> {
        let reply = self.0.lock().unwrap().next().unwrap();
        deltas.thought("PRIVATE");
        reply.split('|').for_each(|piece| deltas.text(piece));
        if reply.ends_with('!') {
            Err(Failure::new(FailureKind::Transient, "PRIVATE"))
        } else {
            Ok(says(reply.replace('|', "")))
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_stream_holds_the_prompt_a_hidden_call_or_an_error() {
    for protocol in 0..3 {
        let thinks = Reply { parts: vec![Part::thought("PRIVATE"), Part::text("Hello.")], ..Reply::default() };
        let model = Scripted::new().call("read_notes", json!({"path": "PRIVATE"})).then(Ok(thinks));
        let model = model.call("refund", dollars(31337)).fail(FailureKind::Permanent, "PRIVATE");
        let log = Log::default();
        let conversation =
            builder(&model, &log).system("PRIVATE").tool(refund(&log)).build().unwrap().conversation("c");
        let mut all = String::new();
        for _ in 0..3 {
            let stream = conversation.send("Go.").for_client();
            let frames = match protocol {
                0 => stream.sse(),
                1 => stream.ag_ui("thread", "run"),
                _ => stream.vercel(),
            };
            all += &frames.collect::<String>().await;
        }
        assert!(all.contains("Hello.") && all.contains("waiting"), "{all}");
        assert!(["PRIVATE", "read_notes", "refund", "31337"].iter().all(|secret| !all.contains(secret)), "{all}");
    }
}

#[tokio::test(start_paused = true)]
async fn words_of_a_broken_attempt_are_taken_back() {
    let agent = Agent::builder(pieces(vec!["Your |refund!", "It is |paid."])).build().unwrap();
    let whole = [ClientEvent::TextEnded, finished(Status::Answered, None)];
    let streamed = [text("Your "), text("refund!"), ClientEvent::Retracted, text("It is "), text("paid.")];
    assert_eq!(events(agent.conversation("c").send("Go.").for_client()).await, [&streamed[..], &whole].concat());
    assert_eq!(
        events(agent.conversation("c").join().for_client()).await,
        [&[text("It is paid.")][..], &whole].concat()
    );
}

#[tokio::test(start_paused = true)]
async fn a_shown_tool_has_its_call_and_question_and_a_client_that_leaves_stops_nothing() {
    let (model, log) = (Slow(Scripted::new().call("refund", dollars(5)).say("Paid.")), Log::default());
    let conversation = Agent::builder(model).tool(refund(&log)).build().unwrap().conversation("c");
    let seen = events(conversation.send("Go.").for_client().show_tool("refund")).await;
    let [ClientEvent::ToolCalled { arguments, .. }, ClientEvent::Waiting { call, question: Some(_), .. }, _] =
        &seen[..]
    else {
        panic!("{seen:?}")
    };
    assert_eq!(*arguments, dollars(5));
    drop(conversation.answer(loopwright::Approval::Yes.to(call)).for_client());
    assert_eq!(conversation.join().await.unwrap().text, "Paid.");
}

#[tokio::test]
async fn a_typed_answer_comes_in_parts() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    #[expect(dead_code)]
    struct Reply {
        title: String,
        count: u8,
    }
    let agent =
        Agent::builder(pieces(vec![r#"{"title": 7}"#, r#"{"title": "Re|fund", "count": 1|2}"#])).build().unwrap();
    let partial = |value| ClientEvent::Partial { value };
    assert_eq!(
        events(agent.run(Prompt::new("Go.").answer_type::<Reply>()).for_client().typed()).await,
        [
            partial(json!({"title": 7})),
            ClientEvent::Retracted,
            partial(json!({"title": "Re"})),
            partial(json!({"title": "Refund"})),
            partial(json!({"title": "Refund", "count": 12})),
            finished(Status::Answered, None)
        ]
    );
}

fn is_start_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::String(part), Value::String(whole)) => whole.starts_with(part),
        (Value::Array(part), Value::Array(whole)) => {
            part.len() <= whole.len() && part.iter().zip(whole).all(|(a, b)| is_start_of(a, b))
        }
        (Value::Object(part), Value::Object(whole)) => {
            part.iter().all(|(name, value)| whole.get(name).is_some_and(|it| is_start_of(value, it)))
        }
        _ => part == whole,
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let words = "[a\"\\\\{}\\[\\],:é😀\n]{0,6}";
    let leaf = prop_oneof![
        words.prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        any::<Option<bool>>().prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 20, 4, move |inner| {
        let fields = prop::collection::vec((words, inner.clone()), 0..4);
        prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), fields.prop_map(Value::from_iter)]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_start_of_a_json_text_reads_as_a_start_of_its_value(value in any_json()) {
        let whole = json!([value]);
        let text = format!("{whole:#}").replace('😀', r"\ud83d\ude00");
        for (end, _) in text.char_indices().skip(1) {
            let part = partial_json(&text[..end]);
            prop_assert!(part.as_ref().is_some_and(|part| is_start_of(part, &whole)), "{part:?} from {}", &text[..end]);
        }
        prop_assert_eq!(partial_json(&format!("```json\n{text}\n```")), Some(whole));
    }
}
