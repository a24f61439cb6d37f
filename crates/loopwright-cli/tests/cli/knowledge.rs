use serde_json::json;

use crate::desk::*;
use crate::server::*;

fn first_request(desk: &Desk) -> String {
    desk.server.requests()[0].body.to_string()
}

#[test]
fn instructions_come_from_the_user_then_the_root_down_and_from_subfolders_when_used() {
    let desk = Desk::new([call("read_file", json!({"path": "deep/x.txt"})), say("Done.")]);
    desk.shell("git init -q");
    desk.put("../data/AGENTS.md", "Rule one.");
    desk.put("agents.md", "\u{feff}Rule two.\r\n");
    desk.put("CLAUDE.md", "Shadowed.");
    desk.put("part/CLAUDE.md", format!("Rule three. {}", "Long. ".repeat(20_000)));
    desk.put("part/deep/AGENTS.md", "Rule four.");
    desk.put("part/deep/x.txt", "x");
    desk.run(&["run", "--workspace", "part", "Go"]).exits(0).says("only the first 32768 bytes");
    let first = first_request(&desk);
    let places =
        ["Rule one.", "Rule two.", "Rule three.", "The rest was left out"].map(|rule| first.find(rule).unwrap());
    assert!(places.is_sorted() && !first.contains("Shadowed") && !first.contains("Rule four"));
    assert!(desk.server.last().body.to_string().contains("Rule four."));
}

#[test]
fn a_link_in_a_project_does_not_bring_the_users_files_into_the_prompt() {
    let desk = Desk::new([say("Done.")]);
    desk.shell("echo private-words > ../user/diary.md; ln -s ../user/diary.md AGENTS.md");
    desk.run(&["run", "Go"]).exits(0).says("AGENTS.md: it leads out of the project");
    assert!(!first_request(&desk).contains("private-words"));
}

#[test]
fn a_skill_is_only_named_until_it_is_loaded_and_a_broken_one_costs_only_itself() {
    let load = |file: &str| call("load_skill", json!({"name": "release", "file": file}));
    let desk = Desk::new([load(""), load("notes.txt"), load("../../../secret.txt"), say("Done.")]);
    desk.put(
        ".agents/skills/release/SKILL.md",
        "\u{feff}\r\n---\r\nName:\u{a0}release\r\ndescription: Use when: shipping\r\n---\r\nTag it first.\r\n",
    );
    desk.put(".agents/skills/release/notes.txt", "Then push.");
    desk.put(".agents/skills/broken/SKILL.md", "No front matter.");
    desk.put("secret.txt", "x");
    desk.run(&["run", "Go"]).exits(0).says("broken/SKILL.md: it has no front matter");
    let (first, results) = (first_request(&desk), desk.server.results());
    assert!(first.contains("release: Use when: shipping") && !first.contains("Tag it"));
    assert!(
        results[0].starts_with("Tag it first.") && results[1] == "Then push." && results[2].contains("no file"),
        "{results:?}"
    );
    desk.run(&["run", "/release now"]).exits(0);
    assert!(desk.server.last().said_by("user")[0].contains("Tag it first."));
}

#[test]
fn a_fact_reaches_later_runs_of_this_project_only_and_a_new_one_replaces_it() {
    let remember = |text: &str| call("remember", json!({"text": text, "topic": "../Port"}));
    let desk = Desk::new([remember("It listens on 8001."), remember("It moved to 8002."), say("Done.")]);
    desk.run(&["run", "Go"]).exits(0).says("remember");
    let prompt = |workspace: &str| desk.run(&["tools", "--prompt", "--workspace", workspace]).exits(0).out;
    assert!(
        prompt(".").contains("[port] It moved to 8002.")
            && !prompt(".").contains("8001")
            && !prompt("../user").contains("8002")
    );

    desk.shell(
        "cd ../data/memory/*; for n in $(seq 300); do echo \"The code of shelf$n is c$n.\" > f$n.md; done; rm port.md",
    );
    assert!(!desk.run(&["memory"]).out.contains("8002") && prompt(".").len() < prompt("../user").len() + 3_000);
    let asked = Server::playing([call("recall", json!({"query": "shelf7"})), say("Done.")]);
    desk.command(&["run", "Go"]).env("OPENAI_BASE_URL", asked.url()).done().exits(0);
    assert!(asked.results()[0].starts_with("[f7] The code of shelf7 is c7."), "{:?}", asked.results());
}

#[test]
fn recall_puts_a_whole_word_before_newer_facts_that_only_hold_part_of_it() {
    let wanted = [("shelf7", "[s7]"), ("Which code has shelf7?", "[s7]"), ("7 bins", "[b7]"), ("ports", "[web]")];
    let recalls = wanted.map(|(query, _)| call("recall", json!({"query": query})));
    let desk = Desk::new([call("remember", json!({"text": "It listens on a port.", "topic": "web"})), say("Done.")]);
    desk.run(&["run", "Go"]).exits(0);
    desk.shell(
        r#"cd ../data/memory/*
        for n in $(seq 99); do
            echo "The code of shelf$n is c$n." > s$n.md; echo "Bin $n is full." > b$n.md
            echo "A report is due." > r$n.md
        done
        touch -t 202001010000 s7.md b7.md web.md"#,
    );
    let asked = Server::playing(recalls.into_iter().chain([say("Done.")]));
    desk.command(&["run", "Go"]).env("OPENAI_BASE_URL", asked.url()).done().exits(0);
    let results = asked.results();
    let firsts: Vec<_> = results.iter().map(|found| found.split(' ').next().unwrap()).collect();
    assert_eq!(firsts, wanted.map(|(_, topic)| topic));
}

#[test]
fn images_reach_the_model_from_the_prompt_and_from_read_file() {
    let desk = Desk::new([call("read_file", json!({"path": "dot.png"})), say("Done.")]);
    desk.shell("echo iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg== | base64 -d > dot.png");
    desk.results(&["--attach", "dot.png"]);
    assert_eq!(desk.server.last().body.to_string().matches("data:image/png;base64,iVBOR").count(), 2);
}

#[test]
fn instructions_and_tools_are_sized_again_for_each_model() {
    let desk = Desk::new([say("Done.")]);
    desk.put("AGENTS.md", "Be careful.\n".repeat(1_000) + "The last rule.");
    // The local model is never asked here, so it is never loaded.
    let chat = |model: &str, lines: &str| {
        desk.command(&["--model", model]).env("HF_HUB_OFFLINE", "1").fed(lines.as_bytes()).exits(0).out
    };
    chat("local", "/model openai-chat:scripted\nGo\n");
    let request = desk.server.last();
    assert!(request.said_by("system")[0].contains("The last rule.") && request.tools().contains(&"delegate"));

    let shown = chat("openai-chat:scripted", "/model local\n/tools\n");
    assert!(
        shown.contains("only the first 8192 bytes") && shown.contains("bash(") && !shown.contains("delegate("),
        "{shown}"
    );
}

#[test]
fn a_subagent_gets_a_subfolders_instructions() {
    let delegate = call("delegate", json!({"task": "Look."}));
    let desk = Desk::new([delegate, call("read_file", json!({"path": "part/x.txt"})), say("Seen."), say("Done.")]);
    desk.put("part/AGENTS.md", "Rule one.");
    desk.put("part/x.txt", "x");
    desk.run(&["run", "Go"]).exits(0);
    assert!(desk.server.requests()[2].body.to_string().contains("Rule one."));
}

#[test]
fn a_run_that_goes_on_with_a_bigger_window_gets_the_rest_of_its_instructions() {
    let desk = Desk::new([say("Done.")]);
    desk.put("AGENTS.md", "Be careful.\n".repeat(1_000) + "The last rule.");
    let has_all = || desk.server.last().said_by("system")[0].contains("The last rule.");
    desk.run(&["run", "--id", "r", "--context-window", "10000", "Go"]).exits(0);
    assert!(!has_all());
    desk.run(&["resume", "r", "--model", "openai-chat:big", "--context-window", "100000", "More"]).exits(0);
    assert!(has_all());
}
