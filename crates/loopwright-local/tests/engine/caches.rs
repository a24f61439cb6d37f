//! The KV cache, in memory and on disk, saves work and changes no result.

use std::fs;
use std::ops::ControlFlow::Continue;

use loopwright_local::{Chat, Constraint, Message, Precision, Update};
use serde_json::json;

use crate::tiny::{Tiny, ask, flip_a_bit, reply, tool};

const PREFIX: &str = ".kv-prefix";

fn with_system(system: &str, question: &str) -> Chat {
    Chat { system: system.repeat(100), max_tokens: Some(8), ..ask(question) }
}

#[test]
fn logits_do_not_depend_on_what_was_cached() {
    for precision in [Precision::Four, Precision::Eight] {
        let mut tiny = Tiny::random();
        tiny.options.precision = precision;
        let tokens: Vec<u32> = (0..300).map(|index| index * 7 % 256).collect();
        let cold = tiny.load().logits(&tokens).unwrap();

        let mut engine = tiny.load();
        engine.logits(&[&tokens[..70], &[1; 90]].concat()).unwrap();
        for len in [71, 72, 203, 299] {
            assert_ne!(engine.logits(&tokens[..len]).unwrap(), cold);
        }
        assert_eq!(engine.logits(&tokens).unwrap(), cold);
    }
}

#[test]
fn the_models_own_reply_is_not_read_again() {
    // The tokenizer would spell these words byte by byte.
    let tiny = Tiny::scripted(&[b"Let me ", b"look.\n\n", b"<tool_call>", b"</tool_call>"]);
    let mut engine = tiny.load();
    let schema = json!({"properties": {"at": {"const": ["a", {"b": "é"}]}}, "required": ["at"]});
    let mut chat = Chat { tools: vec![tool("look", schema)], constraint: Constraint::Auto, ..ask("Go") };
    let first = reply(&mut engine, &chat);
    assert_eq!((first.calls.len(), first.usage.cached), (1, 0));

    chat.messages.push(Message::Assistant { text: first.text, calls: first.calls });
    chat.messages.push(Message::ToolResult("Nothing".into()));
    let second = reply(&mut engine, &chat);
    // All but the token that ended the turn.
    assert!(second.usage.cached >= first.usage.prompt + first.usage.output - 1);
}

#[test]
fn conversations_by_turns_are_not_read_again() {
    let mut tiny = Tiny::random();
    tiny.options.prefix_cache.max_bytes = 0;
    let mut engine = tiny.load();
    // The last two part in the middle of a page that they share.
    let mut chats = [("a", "x"), ("b", "y"), ("b", "z")].map(|(system, text)| with_system(system, &text.repeat(200)));
    for round in 0..3 {
        for chat in &mut chats {
            let warm = reply(&mut engine, chat);
            assert_eq!(warm.text, reply(&mut tiny.load(), chat).text);
            assert!(round == 0 || warm.usage.prompt - warm.usage.cached < 40, "{:?}", warm.usage);
            chat.messages
                .extend([Message::Assistant { text: "So".into(), calls: vec![] }, Message::User("And?".into())]);
        }
    }
}

#[test]
fn guessing_ahead_changes_no_reply() {
    let tiny = Tiny::random();
    let (mut engine, mut plain) = (tiny.load(), tiny.load());
    // With so few letters, many guesses are right and many are wrong. The dashes are forced.
    let grammar = Constraint::Lark("start: (/[abc]{9}/ \"--\"){12}".into());
    let chat = Chat { constraint: grammar, ..ask("abcabc--aabbcc--cbacba--") };
    let mut tokens = plain.prompt_tokens(&chat).unwrap();
    let mut expected = String::new();
    for place in 0..12 * 11 {
        let logits = plain.logits(&tokens).unwrap();
        let best = b"abc".iter().copied().max_by(|&a, &b| logits[usize::from(a)].total_cmp(&logits[usize::from(b)]));
        let byte = if place % 11 < 9 { best.unwrap() } else { b'-' };
        tokens.push(byte.into());
        expected.push(byte.into());
    }
    assert_eq!(reply(&mut engine, &chat).text, expected);
}

#[test]
fn text_that_is_copied_takes_few_passes() {
    let tiny = Tiny::scripted(&b"BCDEFGHIJKLMNOPQRSTUVWXYZ".chunks(1).collect::<Vec<_>>());
    // Each pass over the weights tells of itself once.
    let passes = |question| {
        let mut passes = 0;
        let reply = tiny.load().reply(&ask(question), &mut |update| {
            passes += usize::from(update == Update::Working);
            Continue(())
        });
        assert_eq!(reply.unwrap().text, "BCDEFGHIJKLMNOPQRSTUVWXYZ");
        passes
    };
    assert!(passes("Go on") >= 25);
    assert!(passes("Copy BCDEFGHIJKLMNOPQRSTUVWXYZ") < 10);
}

#[test]
fn a_new_process_finds_the_fixed_prefix_on_disk() {
    let mut tiny = Tiny::random();
    let chat = |question: &str| {
        let mut chat = Chat { fixed_messages: 1, ..with_system("s", &"e".repeat(50)) };
        chat.messages.push(Message::User(question.into()));
        chat
    };
    assert_eq!(reply(&mut tiny.load(), &chat("First")).usage.cached, 0);
    let warm = reply(&mut tiny.load(), &chat("Second"));
    assert_eq!(warm.usage.prompt - warm.usage.cached, "Second##assistant:".len());

    assert_eq!(tiny.files(PREFIX).len(), 1);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&tiny.files(PREFIX)[0].metadata().unwrap()) & 0o077, 0);

    tiny.options.prefix_cache.max_bytes = 0;
    let cold = reply(&mut tiny.load(), &chat("Second"));
    assert_eq!((cold.usage.cached, cold.text), (0, warm.text));
}

#[test]
fn a_prefix_that_changed_at_its_end_is_reused_up_to_there() {
    let tiny = Tiny::random();
    let mut chat = with_system("s", "Hi");
    reply(&mut tiny.load(), &chat);
    chat.system += "more";
    assert_eq!(reply(&mut tiny.load(), &chat).usage.cached, "#system:".len() + 100);
}

#[test]
fn a_damaged_prefix_is_read_anew_and_replaced() {
    let tiny = Tiny::random();
    let chat = with_system("s", "Hi");
    let expected = reply(&mut tiny.load(), &chat);
    let file = &tiny.files(PREFIX)[0];
    let intact = fs::read(file).unwrap();
    for len in [0, 34, 100, intact.len() - 1, intact.len()] {
        if len == intact.len() {
            flip_a_bit(file);
        } else {
            fs::write(file, &intact[..len]).unwrap();
        }
        assert_eq!(reply(&mut tiny.load(), &chat), expected);
        assert!(fs::read(file).unwrap() == intact);
    }
}

#[test]
fn a_shared_folder_stays_bounded_and_keeps_models_and_other_files_apart() {
    let mut tiny = Tiny::random();
    tiny.options.prefix_cache.folder = Some(tiny.folder());
    reply(&mut tiny.load(), &with_system("a", "Hi"));
    tiny.options.prefix_cache.max_bytes = tiny.files(PREFIX)[0].metadata().unwrap().len() * 2;
    for system in ["b", "c", "d"] {
        reply(&mut tiny.load(), &with_system(system, "Hi"));
    }
    assert_eq!(tiny.files(PREFIX).len(), 2);
    assert!(reply(&mut tiny.load(), &with_system("d", "Hi")).usage.cached > 100);

    tiny.options.precision = Precision::Four;
    assert_eq!(reply(&mut tiny.load(), &with_system("d", "Hi")).usage.cached, 0);
}

#[test]
fn a_folder_that_cannot_be_written_costs_only_time() {
    let mut tiny = Tiny::scripted(&[b"Fine"]);
    tiny.options.prefix_cache.folder = Some(tiny.folder().join("config.json"));
    assert_eq!(reply(&mut tiny.load(), &with_system("s", "Hi")).text, "Fine");
}
