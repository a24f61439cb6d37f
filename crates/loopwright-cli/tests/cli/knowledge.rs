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
    desk.put("CLAUDE.md", "Rule two.");
    desk.put("part/CLAUDE.md", format!("Rule three. {}", "Long. ".repeat(20_000)));
    desk.put("part/deep/AGENTS.md", "Rule four.");
    desk.put("part/deep/x.txt", "x");
    desk.run(&["run", "--workspace", "part", "Go"]).exits(0).says("only the first 32768 bytes");
    let first = first_request(&desk);
    let places =
        ["Rule one.", "Rule two.", "Rule three.", "The rest was left out"].map(|rule| first.find(rule).unwrap());
    assert!(places.is_sorted() && first.matches("Rule two").count() == 1 && !first.contains("Rule four"));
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
    desk.put(".agents/skills/broken/SKILL.md", "---\nname: broken\nNo end.");
    desk.put("secret.txt", "x");
    desk.run(&["run", "Go"]).exits(0).says("broken/SKILL.md: its front matter has no end");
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
    desk.put("AGENTS.md", "Be careful.\n".repeat(2_000) + "The last rule.");
    // The local model is never asked here, so it is never loaded.
    let chat = |model: &str, lines: &str| {
        desk.command(&["--model", model]).env("HF_HUB_OFFLINE", "1").fed(lines.as_bytes()).exits(0).out
    };
    chat("local", "/model openai-chat:scripted\nGo\n");
    let request = desk.server.last();
    assert!(request.said_by("system")[0].contains("The last rule.") && request.tools().contains(&"delegate"));

    let shown = chat("openai-chat:scripted", "/model local\n/tools\n");
    assert!(
        shown.contains("only the first 16384 bytes") && shown.contains("bash(") && !shown.contains("delegate("),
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

/// The words of `all` that the first request has.
fn sent<'a>(desk: &Desk, all: &'a str) -> Vec<&'a str> {
    let first = first_request(desk);
    all.split(' ').filter(|word| first.contains(word)).collect()
}

#[test]
fn every_agents_instructions_are_read_and_an_override_replaces_only_agents_md() {
    let desk = Desk::new([say("Done.")]);
    let files = "AGENTS.override.md CLAUDE.md .claude/CLAUDE.md CLAUDE.local.md .claude/rules/deep/a.md GEMINI.md .cursorrules \
                 .github/copilot-instructions.md .clinerules/a.md ../user/.claude/CLAUDE.md ../user/.claude/rules/a.md \
                 ../user/.codex/AGENTS.md ../user/.gemini/GEMINI.md";
    files.split_whitespace().for_each(|file| desk.put(file, format!("Text of <{file}>.\n<!-- unsent -->")));
    desk.put("AGENTS.md", "replaced");
    desk.put(".clinerules/workflows/a.md", "unsent");
    desk.run(&["run", "Go"]).exits(0);
    let first = first_request(&desk);
    assert_eq!(files.split_whitespace().find(|file| !first.contains(&format!("<{file}>"))), None);
    assert!(!first.contains("\\nreplaced") && !first.contains("unsent"));

    desk.put("AGENTS.override.md", " \n");
    desk.run(&["run", "--other-agents=false", "Go"]).exits(0);
    let system = desk.server.last().said_by("system").concat();
    assert!(system.contains("\nreplaced") && !system.contains("Text of"));
}

#[test]
fn imports_are_followed_within_the_project_and_the_users_settings() {
    let desk = Desk::new([say("Done.")]);
    desk.put(
        "CLAUDE.md",
        "See (@docs/a.md), **@~/.claude/mine.md** and mail me@b.md. Not `@b.md`.\n```\n@b.md\n```\n\
         @.env @../user/diary.md @closed/c.md @~/.claude/.credentials.json @link.md @types/node",
    );
    desk.put("docs/a.md", "alder @../CLAUDE.md @sub/d.md.");
    for (file, word) in
        [("docs/sub/d.md", "birch"), ("../user/.claude/mine.md", "cedar"), ("b.md", "elder"), (".env", "A=hazel")]
    {
        desk.put(file, word);
    }
    ["../user/diary.md", "closed/c.md", "../user/.claude/.credentials.json"]
        .iter()
        .for_each(|file| desk.put(file, "larch"));
    desk.shell("ln -s ../user/diary.md link.md");
    desk.run(&["run", "--deny", "read_file(closed/)", "Go"]).exits(0).says("@closed/c.md is not brought in");
    assert_eq!(sent(&desk, "alder birch cedar elder hazel larch"), ["alder", "birch", "cedar"]);
}

#[test]
fn a_rule_for_certain_files_arrives_with_them_and_a_subfolders_with_a_command() {
    let read = |path: &str| call("read_file", json!({"path": path}));
    let desk = Desk::new([read("web/a.tsx"), read("lib/b.py"), bash("cd api && cat 'v 1/c.txt'"), say("Done.")]);
    desk.put(".cursor/rules/ts.mdc", "---\ndescription:\nglobs: *.ts,*.{tsx,jsx}\nalwaysApply: false\n---\nalder");
    desk.put(".claude/rules/py.md", "---\npaths:\n  - \"lib/**/*.py\"\n---\nbirch");
    desk.put(".github/instructions/go.instructions.md", "---\napplyTo: '**/*.go'\n---\nelder");
    desk.put(".cursor/rules/always.mdc", "---\nglobs: *.c\nalwaysApply: true\n---\nhazel");
    desk.put(".cursor/rules/asked.mdc", "---\ndescription: For larch\n---\nmaple");
    desk.put(".cursor/rules/manual.mdc", "---\nalwaysApply: false\n---\nrowan");
    desk.put("api/v 1/CLAUDE.md", "cedar");
    ["web/a.tsx", "lib/b.py", "api/v 1/c.txt"].iter().for_each(|file| desk.put(file, "x"));
    desk.run(&["run", "Go"]).exits(0);
    let known = |request: &Request| {
        let (body, all) = (request.body.to_string(), "alder birch cedar elder hazel larch maple rowan");
        all.split(' ').filter(|word| body.contains(word)).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        desk.server.requests().iter().map(known).collect::<Vec<_>>(),
        ["hazel larch", "alder hazel larch", "alder birch hazel larch", "alder birch cedar hazel larch"]
    );
}

#[test]
fn text_in_an_unknown_encoding_is_reported_and_never_passed_off_as_right() {
    let desk = Desk::new([say("Done.")]);
    desk.put("AGENTS.md", b"alder \xd3\xc3\xbb\xa7\xc3\xfb");
    desk.run(&["run", "Go"]).exits(0).says("AGENTS.md: it is not UTF-8");
    assert!(sent(&desk, "alder").is_empty());
    desk.run(&["run", "--attach", "AGENTS.md", "Go"]).exits(0);
    assert!(desk.server.last().said_by("user")[0].contains("AGENTS.md is not UTF-8"));
}

#[test]
fn work_trees_share_memory_and_one_that_had_its_own_brings_it_along() {
    let desk = Desk::at(Server::obedient());
    let remember = |folder: &str, text: &str| {
        desk.run(&["run", "--workspace", folder, &json!(["remember", {"text": text, "topic": "host"}]).to_string()])
            .exits(0)
    };
    desk.shell(
        "git init -q; git -c user.name=t -c user.email=t@example.com commit -qm one --allow-empty; mkdir ../second",
    );
    remember(".", "alder");
    remember("../second", "birch");
    desk.shell("git worktree add -q ../second");
    for folder in ["../second", "."] {
        let prompt = desk.run(&["tools", "--prompt", "--workspace", folder]).exits(0).out;
        assert!(prompt.contains("alder") && prompt.contains("birch"), "{prompt}");
    }
}

#[test]
fn claude_md_is_read_above_a_project_but_only_at_home() {
    let desk = Desk::new([say("Done.")]);
    desk.put("../CLAUDE.md", "alder");
    desk.put("../user/code/CLAUDE.md", "birch");
    desk.shell("git init -q ../user/code/app");
    desk.run(&["run", "--workspace", "../user/code/app", "Go"]).exits(0);
    assert_eq!(sent(&desk, "alder birch"), ["birch"]);
}
