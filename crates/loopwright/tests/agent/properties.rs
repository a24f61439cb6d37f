use loopwright::core::Finish;
use loopwright::testing::Scripted;
use loopwright::{Access, Mode, Policy, Replay, Tool, tools};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::support::*;

fn made_of(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    let piece = prop_oneof![4 => proptest::sample::select(pieces).prop_map(str::to_owned), 1 => ".{0,3}"];
    proptest::collection::vec(piece, 0..16).prop_map(|pieces| pieces.concat())
}

const MARKUP: &[&str] = &[
    "<tool_call>",
    "</tool_call>",
    "<function=send>",
    "</function>",
    "<parameter=text>",
    "</parameter>",
    "[TOOL_CALLS]",
    "[ARGS]",
    "<think>",
    "</think>",
    "send",
    "text",
    "\"name\"",
    "\"send\"",
    "\"arguments\"",
    "\"text\"",
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    ":",
    ",",
    "=",
    "\"",
    "'",
    "\\",
    "\\u",
    "\n",
    "中",
    " ",
];
const SUMS: &[&str] =
    &["1", "0.5", "1e9", "(", ")", "+", "-", "*", "/", "//", "%", " of ", ",", "sqrt", "round", "log", "pi", "0x"];

const SHELL: &[&str] = &[
    "echo", " ", ";", "\n", "&&", "|", "(", ")", "$(", "`", "'", "\"", "\\", "#", "{ ", "; }", "a=", "<<E\n", "\nE\n",
    "$", "!",
];

/// Whether the gate lets a command through when `echo` is all that is allowed.
fn passes_as_an_echo(command: &str) -> bool {
    let policy = Policy::new(Mode::Ask).allow("bash(echo *)".parse().unwrap());
    let tool = Tool::new("bash", "Runs nothing.", async |_: Text| Ok(()));
    let tool = tool.access(|Text { text }, _| Ok(Access::runs(text)));
    let model = Scripted::new().call("bash", json!({"text": command})).say("Done.");
    paused_runtime().block_on(run_with(model, |builder| builder.tool(tool).policy(policy))).outcome.problem().is_none()
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_reply_leaves_a_conversation_that_services_accept(text in made_of(MARKUP), name in made_of(MARKUP)) {
        let model = Scripted::new().then(Ok(raw_call("", &name, json!(text), Finish::Complete))).say(text).say("Done.");
        prop_assert_eq!(paused_runtime().block_on(run(model)).outcome.problem(), None);
    }

    #[test]
    fn a_call_in_any_form_arrives_with_its_exact_text(text in prop_oneof![made_of(MARKUP), any::<String>()]) {
        let (arguments, literal) = (json!({"text": text}), json!(text));
        for form in [
            format!("<tool_call>{}</tool_call>", json!({"name": "send", "arguments": arguments})),
            format!("[TOOL_CALLS]send[ARGS]{arguments}"),
            json!({"name": "send", "parameters": arguments}).to_string(),
            format!("send(text={literal})"),
        ] {
            prop_assert_eq!(paused_runtime().block_on(run(Scripted::new().say(&form).say("Done."))).log, [text.clone()], "{}", form);
        }
    }

    #[test]
    fn no_part_of_a_call_runs(text in made_of(MARKUP), cut in any::<proptest::sample::Index>()) {
        let whole = json!({"text": text}).to_string();
        let part = &whole[..whole.floor_char_boundary(cut.index(whole.len()))];
        let model = Scripted::new().then(Ok(raw_call("a", "send", json!(part), Finish::Complete)));
        let model = model.say(format!("<tool_call>{{\"name\":\"send\",\"arguments\":{part}")).say("Done.");
        prop_assert_eq!(paused_runtime().block_on(run(model)).log.len(), 0);
    }

    #[test]
    fn nothing_in_a_code_fence_runs(text in made_of(MARKUP)) {
        let example = format!("For example:\n````\n{text}\n<tool_call>{{\"name\":\"send\",\"arguments\":{{\"text\":\"x\"}}}}</tool_call>\n````");
        prop_assert_eq!(paused_runtime().block_on(run(Scripted::new().say(example).say("Done."))).log.len(), 0);
    }

    #[cfg(unix)]
    #[test]
    fn what_the_gate_takes_for_an_echo_runs_nothing_else_in_bash(
        before in proptest::collection::vec(proptest::sample::select(SHELL), 0..4),
        after in proptest::collection::vec(proptest::sample::select(SHELL), 0..3),
    ) {
        let command = format!("echo {}marker{}", before.concat(), after.concat());
        if passes_as_an_echo(&command) {
            let script = format!("marker() {{ echo RAN >&3; }}; exec 3>&1 >/dev/null\n{command}");
            let ran = std::process::Command::new("bash").args(["-c", &script]).output().unwrap().stdout;
            prop_assert!(ran.is_empty(), "{}", command);
        }
    }

    #[test]
    fn any_expression_gets_a_value_or_advice(expression in made_of(SUMS)) {
        let model = Scripted::new().call("calculate", json!({"expression": expression})).say("Done.");
        let ran = paused_runtime().block_on(run_with(model, |builder| builder.tool(tools::calculate())));
        prop_assert!(!ran.results[0].text.contains("crashed"), "{}", ran.results[0].text);
    }

    #[test]
    fn a_shuffled_export_never_panics_replay(moves in proptest::collection::vec(any::<(proptest::sample::Index, proptest::sample::Index)>(), 1..4)) {
        let model = Scripted::new().calls([("send", json!({"text": "a"})), ("read_notes", json!({"path": "b"}))]).say("").say("Done.");
        let events = paused_runtime().block_on(run(model)).events;
        let mut lines: Vec<String> = events.into_iter().map(|event| json!(loopwright::Record { event, at: 0 }).to_string()).collect();
        for (from, to) in moves {
            let line = from.get(&lines).clone();
            lines.insert(1 + to.index(lines.len()), line);
        }
        let replay = Replay::with(&Replay::read(&lines.join("\n")).unwrap(), |_, _| {});
        prop_assert_eq!(replay.divergence.is_none(), replay.events == lines.len());
    }
}
