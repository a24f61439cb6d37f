//! What a strong and a small model are told.

use serde_json::json;

use crate::desk::*;
use crate::server::*;

const TALK: &str = "Let me read the file.";

fn system(desk: &Desk) -> String {
    desk.server.last().said_by("system").join("\n")
}

#[test]
fn the_class_goes_by_the_name_and_the_window_unless_it_is_chosen() {
    let desk = Desk::new([say("Done.")]);
    for (options, is_strong) in [
        ("--model openai-chat:gpt-5", true),
        ("--model openai-chat:gpt-oss-120b", true),
        ("--model openai-chat:Qwen/Qwen3-235B-A22B", true),
        ("--model openai-chat:llama-4-scout-17b-16e", true),
        ("--model openai-chat:qwen3:0.6b", false),
        ("--model openai-chat:Llama-3.1-8B-Instruct", false),
        ("--model openai-chat:gemma3n:e4b", false),
        ("--model openai-chat:phi4-mini", false),
        ("--context-window 8192", false),
        ("--context-window 8192 --profile STRONG", true),
        ("--profile small", false),
    ] {
        desk.command(&["run", "Go"]).args(options.split(' ')).done().exits(0);
        assert_eq!(system(&desk).contains("Workspace: "), is_strong, "{options}");
        assert_eq!(desk.server.last().tools().contains(&"delegate"), is_strong, "{options}");
    }
    desk.run(&["run", "Go", "--profile", "huge"]).exits(2).says("strong");
}

#[cfg(unix)]
#[test]
fn a_strong_model_knows_where_it_is() {
    let desk = Desk::new([say("Done.")]);
    desk.put("package.json", r#"{"scripts": {"test": "vitest"}}"#);
    desk.put("pnpm-lock.yaml", "");
    desk.shell("git init -qb quince");
    desk.run(&["run", "Go", "--mode", "ask"]).exits(0);
    let (workspace, today) = (desk.path("").canonicalize().unwrap(), desk.shell("date +%F"));
    for fact in [workspace.to_str().unwrap(), today.trim(), "quince", "pnpm test", "Mode: ask", std::env::consts::OS] {
        assert!(system(&desk).contains(fact), "no {fact:?} in {}", system(&desk));
    }
}

#[test]
fn only_a_small_model_is_reminded_to_act_and_in_our_own_voice() {
    let desk = Desk::new([say(TALK)]);
    desk.run(&["run", "Go"]).exits(0);
    assert_eq!(desk.server.last().said_by("user"), ["Go"]);
    desk.run(&["run", "Go", "--profile", "small"]).exits(0);
    assert!(desk.server.last().said_by("user").last().unwrap().starts_with("<loopwright>"));

    let desk = Desk::new([error(401, "expired"), say(TALK)]);
    desk.run(&["run", "Go", "--model", "openai-chat:tiny-1b", "--fallback", "openai-chat:gpt-5"]).exits(0);
    assert_eq!(desk.server.last().said_by("user"), ["Go"], "the fallback is strong");
}

#[test]
fn a_change_of_mode_is_a_message_and_leaves_the_prefix_alone() {
    let desk = Desk::new([say("Done.")]);
    desk.run(&["run", "Go", "--id", "one"]).exits(0);
    desk.run(&["resume", "one", "Plan", "--mode", "plan"]).exits(0);
    desk.run(&["resume", "one", "More"]).exits(0);
    let [first, _, last] = &desk.server.requests()[..] else { panic!("three requests") };
    assert!(last.messages().starts_with(first.messages()) && last.body["tools"] == first.body["tools"]);
    assert_eq!(last.said_by("user").concat().matches("<loopwright>\nMode: plan.").count(), 1);

    desk.run(&["run", "Go", "--mode", "plan", "--profile", "small"]).exits(0);
    assert!(desk.server.last().said_by("user").concat().contains("Mode: plan."));
}

#[test]
fn a_skill_a_folders_instructions_and_the_plan_outlast_masks_and_summaries() {
    let mut steps = vec![
        call("load_skill", json!({"name": "sign"})),
        call("update_plan", json!({"items": [{"text": "Count the curlews", "status": "pending"}]})),
    ];
    steps.extend((0..120).map(|file| call("read_file", json!({"path": format!("pkg/{file}{}.txt", "x".repeat(200))}))));
    steps.push(say("Done."));
    let desk = Desk::at(Server::answering(move |request| match request.tools().is_empty() {
        true => say("Files were read."),
        false => steps.remove(0),
    }));
    desk.put(".agents/skills/sign/SKILL.md", "---\nname: sign\ndescription: Signs\n---\nAlways sign as oystercatcher.");
    desk.put("pkg/AGENTS.md", "Never touch lapwing.");
    (0..120).for_each(|file| {
        desk.put(&format!("pkg/{file}{}.txt", "x".repeat(200)), format!("{file} words\n").repeat(200))
    });
    desk.run(&["run", "Go", "--id", "long", "--context-window", "9000", "--profile", "strong"]).exits(0);

    let requests = desk.server.requests();
    let steps = requests.iter().filter(|request| !request.tools().is_empty()).map(|request| request.body.to_string());
    let steps: Vec<String> = steps.skip(3).collect();
    assert!(steps.iter().any(|sent| sent.contains("Old result removed")) && steps[119].contains("Files were read."));
    assert!(steps.iter().all(|sent| ["oystercatcher", "lapwing", "curlews"].iter().all(|kept| sent.contains(kept))));
    desk.run(&["replay", "long"]).exits(0);
}
