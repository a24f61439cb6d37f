use loopwright::checks;
use loopwright::core::Finish;
use loopwright::model::{Profile, Reply};
use loopwright::testing::{self, Scripted};
use loopwright::{Call, CallStatus, Ending, FailureKind, Mode, Part, Policy, Status, Tool};
use serde_json::{Value, json};

use crate::support::*;

const READ_X: &str = r#"{"path":"x"}"#;

async fn after_arguments(arguments: Value, finish: Finish) -> Ran {
    run(Scripted::new().then(Ok(raw_call("a", "read_notes", arguments, finish))).say("Done.")).await
}

#[tokio::test]
async fn arguments_that_were_cut_off_are_never_closed_up_and_run() {
    for finish in [Finish::CutOff, Finish::Complete] {
        for cut in [r#"{"path":"half"#, r#"{"path":"x""#, r#"{"path":"x","others":["a""#, r#"{"path":"x","limit":2"#] {
            let ran = after_arguments(json!(cut), finish).await;
            assert!(ran.log.is_empty() && ran.results[0].text.contains("send less"), "{cut}");
        }
    }
    let stubborn = Scripted::new().afterwards(|_| Ok(raw_call("a", "send", json!(r#"{"text":"half"#), Finish::CutOff)));
    let ran = run(stubborn).await;
    assert!(matches!(ran.outcome.ending, Ending::Stuck { .. }) && ran.requests.len() < 10);
}

#[tokio::test]
async fn arguments_that_can_mean_only_one_thing_are_mended() {
    for (sent, meant) in [
        (json!(json!(READ_X).to_string()), READ_X),
        (json!("{'path': 'x',}"), READ_X),
        (json!("{path: \"x\"}"), READ_X),
        (json!("```json\n{\"path\": \"x\"}\n```"), READ_X),
        (json!("{\"path\": \"a\nb\"}"), r#"{"path":"a\nb"}"#),
        (json!({"path": "x", "limit": "20", "others": "[\"a\"]"}), r#"{"path":"x","limit":20,"others":["a"]}"#),
    ] {
        let ran = after_arguments(sent.clone(), Finish::Complete).await;
        assert!(ran.log == [meant] && !ran.repairs().is_empty(), "{sent}: {:?}", ran.results);
    }
    let ran = after_arguments(json!({"path": "{\"a\":1}"}), Finish::Complete).await;
    assert!(ran.log == [r#"{"path":"{\"a\":1}"}"#] && ran.repairs().is_empty());
}

#[tokio::test]
async fn arguments_that_cannot_be_read_are_an_error_and_never_an_empty_object() {
    for (sent, status) in [
        (json!(""), CallStatus::Ok),
        (json!(null), CallStatus::Ok),
        (json!("do it"), CallStatus::Failed),
        (json!([1]), CallStatus::Failed),
    ] {
        let ping = Tool::new("ping", "Ping.", async |_: Nothing| Ok("pong"));
        let model = Scripted::new().then(Ok(raw_call("a", "ping", sent, Finish::Complete))).say("Done.");
        assert_eq!(run_with(model, |builder| builder.tool(ping)).await.results[0].status, status);
    }
}

#[tokio::test]
async fn missing_and_doubled_ids_get_their_own_and_each_call_runs_once() {
    let reply = |calls: &[(&str, &str, &str)]| {
        let parts = calls.iter().map(|(id, name, text)| Part::Call(Call::new(*id, *name, json!({"text": text}))));
        Ok(Reply { parts: parts.collect(), ..Reply::default() })
    };
    let model = Scripted::new()
        .then(reply(&[("call_0", "send", "a"), ("call_0", "send", "b"), ("", "send", "c"), ("x", "", "nameless")]))
        .then(reply(&[("call_0", "send", "d")]));
    assert_eq!(run(model.say("Done.")).await.log, ["a", "b", "c", "d"]);
}

#[tokio::test]
async fn near_miss_names_are_mended_and_others_are_not_guessed() {
    for (name, runs) in [
        ("Read_Notes", true),
        ("functions.read_notes", true),
        ("readNotes", true),
        ("read_note", true),
        ("read", false),
        ("sand", false),
    ] {
        let ran = run(Scripted::new().call(name, json!({"path": "x", "text": "x"})).say("Done.")).await;
        assert_eq!((!ran.log.is_empty(), !ran.repairs().is_empty()), (runs, runs), "{name}");
    }
}

const HERMES: &str = r#"<tool_call>{"name":"read_notes","arguments":{"path":"x"}}</tool_call>"#;

#[tokio::test]
async fn a_call_written_as_text_becomes_one_call() {
    for text in [
        HERMES,
        &format!("I will look. {HERMES}"),
        "<function=read_notes><parameter=path>x</parameter></function></tool_call>",
        "<tool_call>\n<function=read_notes>\n<parameter=path>\nx\n</parameter>\n</function>\n</tool_call>",
        r#"[TOOL_CALLS]read_notes[ARGS]{"path":"x"}"#,
        r#"read_notes[ARGS]{"path":"x"}"#,
        r#"[TOOL_CALLS][{"name":"read_notes","arguments":{"path":"x"}}]"#,
        r#"{"name":"read_notes","parameters":{"path":"x"}}"#,
        r#"<|python_tag|>{"name":"read_notes","parameters":{"path":"x"}}"#,
        r#"[read_notes(path="x")]"#,
        "read_notes(path='x')",
        &format!("It looks like this:\n```\n{}\n```\nNow for real.\n{HERMES}", HERMES.replace("\"x\"", "\"example\"")),
    ] {
        let ran = run(Scripted::new().say(text).say("Done.")).await;
        assert!(
            ran.log == [READ_X] && ran.outcome.text == "Done." && !ran.repairs().is_empty(),
            "{text}: {:?}",
            ran.log
        );
    }
    let ran = run(Scripted::new().say(format!("I will look. {HERMES}")).say("Done.")).await;
    assert!(text_of(&ran.requests[1]).contains("I will look.") && !text_of(&ran.requests[1]).contains("<tool_call>"));
}

#[tokio::test]
async fn a_call_written_as_text_passes_the_gate_and_does_not_run_if_cut_off() {
    let model = Scripted::new().say(r#"send(text="x")"#).say("Done.");
    let ran = run_with(model, |builder| builder.policy(Policy::new(Mode::Plan))).await;
    assert_eq!((ran.log.len(), ran.results[0].status), (0, CallStatus::Denied));

    let ran = run(Scripted::new().say(r#"<tool_call>{"name":"send","arguments":{"text":"half"#).say("Done.")).await;
    assert!(ran.log.is_empty() && ran.results[0].text.contains("cut off") && ran.outcome.text == "Done.");
}

#[tokio::test]
async fn examples_and_look_alikes_stay_in_the_answer() {
    let fenced = "```json\n{\"name\":\"read_notes\",\"arguments\":{\"path\":\"x\"}}\n```";
    for text in [
        &format!("The format looks like this:\n```\n{HERMES}\n```\nThat is all."),
        &format!("Write `{HERMES}` to call it."),
        &format!("An example:\n```\n{HERMES}"),
        &format!("An example:\n~~~\n{HERMES}\n~~~"),
        r#"{"name":"Widget"}"#,
        r#"read_notes(path=open("x").read())"#,
        r#"You can call read_notes(path="x") yourself."#,
        fenced,
    ] {
        let ran = run(Scripted::new().say(text)).await;
        assert_eq!((ran.outcome.text.as_str(), ran.log.len()), (text, 0));
    }
    let calls_that_way = Scripted::new().with_profile(Profile { calls_in_fences: true, ..Profile::default() });
    assert_eq!(run(calls_that_way.say(fenced).say("Done.")).await.log, [READ_X]);
}

#[tokio::test]
async fn a_reply_with_nothing_in_it_is_no_answer() {
    let thought = Reply { parts: vec![Part::thought("Hmm.")], ..Reply::default() };
    let cut = Reply { finish: Finish::CutOff, ..testing::says("The answer i") };
    for reply in [Reply::default(), testing::says(" \n"), testing::says("<think>Hmm.</think>"), thought, cut] {
        let ran = run(Scripted::new().then(Ok(reply.clone())).say("Done.")).await;
        assert_eq!((ran.outcome.text.as_str(), ran.reminders().len()), ("Done.", 1));
        let ran = run(Scripted::new().afterwards(move |_| Ok(reply.clone()))).await;
        assert!(matches!(ran.outcome.ending, Ending::Stuck { .. }) && ran.requests.len() == 4);
    }
}

#[tokio::test]
async fn talk_of_a_call_is_sent_back_a_bounded_number_of_times() {
    for talk in [
        "Let me read the file.",
        "I'll use the read_notes tool to check.",
        "I don't have access to your files.",
        "我来查看这个文件。",
    ] {
        let talker = || Scripted::new().afterwards(move |_| Ok(testing::says(talk)));
        assert_eq!(run(talker()).await.reminders(), [""; 0], "it did not ask for reminders");
        let ran = run_with(talker(), |builder| builder.check(checks::idle_talk)).await;
        assert_eq!((ran.reminders(), ran.outcome.text.as_str()), (vec!["talk without a call"; 2], talk));
    }
    for answer in [
        "I read the file. It is empty.",
        "Let me know if I should read more.",
        "I will not run that.",
        "This drops the orders table. Say the word and I'll run the migration.",
        "I'll run the script once you confirm.",
        "I will delete the files and run the tests. Shall I go ahead?",
        "With your approval, I'll run the deployment.",
    ] {
        let ran = run_with(Scripted::new().say(answer), |builder| builder.check(checks::idle_talk)).await;
        assert_eq!(ran.outcome.text, answer);
    }
}

#[tokio::test]
async fn repeats_are_warned_of_then_stopped_and_progress_is_left_alone() {
    let cycle = |period: usize, steps: usize| {
        let paths = (0..steps).map(|step| json!({"path": (step % period).to_string()}));
        paths.fold(Scripted::new(), |model, path| model.call("read_notes", path)).say("Done.")
    };
    for period in [1, 2] {
        let ran = run(cycle(period, 30)).await;
        assert!(matches!(ran.outcome.ending, Ending::Stuck { .. }) && ran.reminders().is_empty());
        let ran = run_with(cycle(period, 30), |builder| builder.check(checks::repetition_warning)).await;
        assert!(matches!(ran.outcome.ending, Ending::Stuck { .. }) && ran.reminders().contains(&"no progress"));
    }
    assert_eq!(run(cycle(30, 30)).await.reminders(), [""; 0]);

    let edits = (0..15).fold(Scripted::new(), |model, edit| {
        model.call("send", json!({"text": edit.to_string()})).call("read_notes", json!({"path": "tests"}))
    });
    assert_eq!(run(edits.say("Done.")).await.reminders(), [""; 0]);

    let count = std::sync::Arc::new(std::sync::atomic::AtomicU32::new(0));
    let poll = Tool::new("poll", "Poll.", move |_: Nothing| {
        std::future::ready(Ok(count.fetch_add(1, std::sync::atomic::Ordering::Relaxed)))
    });
    let polls = (0..30).fold(Scripted::new(), |model, _| model.call("poll", json!({})));
    assert_eq!(run_with(polls.say("Done."), |builder| builder.tool(poll)).await.outcome.status(), Status::Answered);
}

#[tokio::test(start_paused = true)]
async fn a_model_without_tool_support_gets_them_in_the_prompt() {
    let ran = run(Scripted::new().fail(FailureKind::NoTools, "no tools").say(HERMES).say("Done.")).await;
    let last = &ran.requests[2];
    assert!(last.tools.is_empty() && last.system.contains("read_notes") && ran.log == [READ_X]);
    assert!(text_of(last).contains(r"<tool_response>\ncontent of x"));
}
