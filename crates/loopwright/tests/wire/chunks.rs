//! Properties that hold for any bytes, split anywhere.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::*;

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

fn split(mut bytes: &[u8], sizes: &[usize]) -> Answer {
    Answer::ok(
        sizes
            .iter()
            .cycle()
            .map_while(|&size| bytes.split_off(..size.min(bytes.len())).filter(|chunk| !chunk.is_empty())),
    )
}

/// The path to every value inside `value`.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, child)| (name.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        _ => Vec::new(),
    };
    let below =
        children.iter().flat_map(|(name, child)| pointers(child).into_iter().map(move |rest| format!("/{name}{rest}")));
    below.chain([String::new()]).collect()
}

/// Whatever came, the result is a reply or a failure of one line.
fn assert_sound(wire: Wire, answer: Answer) {
    if let Err(failure) = block_on(outcome(wire.provider(), answer)) {
        assert_says(&failure.message, wire.provider());
    }
}

#[tokio::test]
async fn a_body_can_come_one_byte_at_a_time() {
    for wire in WIRES {
        let say = Say::everything();
        let bytes = ["\u{feff}".as_bytes(), &wire.stream(&say).chunks.concat()].concat();
        assert_eq!(outcome(wire.provider(), split(&bytes, &[1])).await, Ok(say.reply()), "{wire:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn chunk_boundaries_and_line_ends_never_matter(
        wire in select(&WIRES),
        text in "\\PC{1,30}",
        line_end in select(&["\n", "\r\n"]),
        sizes in prop::collection::vec(1..60usize, 1..10),
    ) {
        let say = Say { text, ..Say::everything() };
        let body = String::from_utf8(wire.stream(&say).chunks.concat()).unwrap().replace('\n', line_end);
        prop_assert_eq!(block_on(outcome(wire.provider(), split(body.as_bytes(), &sizes))), Ok(say.reply()));
    }

    #[test]
    fn arbitrary_bytes_never_panic(
        wire in select(&WIRES),
        status in select(&[200, 200, 200, 400, 500]),
        at in any::<Index>(),
        noise in prop::collection::vec(any::<u8>(), 0..200),
    ) {
        let mut bytes = wire.stream(&Say::everything()).chunks.concat();
        let at = at.index(bytes.len());
        bytes.splice(at..at, noise.clone());
        assert_sound(wire, Answer { status, ..Answer::ok([bytes]) });
        assert_sound(wire, Answer { status, ..Answer::ok([noise]) });
    }

    #[test]
    fn fields_of_the_wrong_type_never_panic(
        wire in select(&WIRES),
        changes in prop::collection::vec((any::<Index>(), select(vec![json!(null), json!(u64::MAX), json!(-1), json!("x"), json!([[]]), json!({})])), 1..8),
    ) {
        let parse = |chunk: &Vec<u8>| serde_json::from_slice(&chunk[chunk.iter().position(|&byte| byte == b'{')?..]).ok();
        let mut events: Value = wire.stream(&Say::everything()).chunks.iter().filter_map(parse).collect::<Vec<Value>>().into();
        for (at, value) in changes {
            let mut inner = pointers(&events);
            inner.pop();
            *events.pointer_mut(at.get::<String>(&inner)).unwrap() = value;
        }
        assert_sound(wire, Answer::ok(events.as_array().unwrap().iter().map(|event| wire.event(event))));
    }
}
