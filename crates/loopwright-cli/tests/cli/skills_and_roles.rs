//! Skills, commands and roles, as people write them for any agent.

use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

fn description_of(desk: &Desk, tool: &str) -> String {
    let first = desk.server.requests().remove(0);
    let found = first.body["tools"].as_array().unwrap().iter().find(|one| one["function"]["name"] == tool);
    found.map(|one| one["function"]["description"].as_str().unwrap().to_owned()).unwrap_or_default()
}

/// The last request of a sub-agent that has this file for its role, and makes these calls.
fn in_role(file: &str, text: &str, replies: Vec<Reply>) -> (Desk, Request) {
    let start = call("delegate", json!({"task": "Look.", "agent": "critic"}));
    let desk = Desk::new([start].into_iter().chain(replies).chain([say("Seen."), say("Done.")]));
    desk.put(file, text);
    desk.run(&["run", "Go"]).exits(0);
    let request = desk.server.requests().into_iter().rev().nth(1).unwrap();
    assert!(request.said_by("user")[0].starts_with("Look."), "{text}");
    (desk, request)
}

#[test]
fn a_role_gets_the_tools_that_it_names_in_any_agents_words() {
    for (file, fields, tools) in [
        (
            ".claude/agents/a/b/critic.md",
            "description: Use it. Examples:\n\n<example>\nContext: x\nuser: \"Hi\"\n</example>\ntools: Read, LS",
            "read_file list_files",
        ),
        (
            ".claude/agents/critic.md",
            "Description: >\n  Finds: flaws\nTools:\n  - Read # only\n  - 'MultiEdit'",
            "read_file edit_file",
        ),
        (".claude/agents/critic.md", "description: 'It's good'\ntools: Read Grep", "read_file search_files"),
        (".claude/agents/critic.md", "description: x\ntools: []", ""),
        (
            ".gemini/agents/critic.md",
            "description: x\ntools: [run_shell_command, grep_search]",
            "bash job search_files",
        ),
        (
            ".github/agents/critic.agent.md",
            "description: x\ntools:\n  [\n    'edit/editFiles',\n    'github/*',\n  ]",
            "write_file edit_file",
        ),
        (
            "../user/.claude/agents/critic.md",
            "description: x\ntools: Read, Write\ndisallowedTools: [Write]",
            "read_file",
        ),
    ] {
        let (_, request) = in_role(file, &format!("---\n{fields}\n---\nReview."), Vec::new());
        let mut offered = if request.body["tools"].is_array() { request.tools() } else { Vec::new() };
        let mut wanted: Vec<&str> = tools.split_whitespace().collect();
        offered.sort();
        wanted.sort();
        assert_eq!(offered, wanted, "{fields}");
    }
}

#[test]
fn a_roles_patterns_bind_each_part_of_a_command_and_each_path() {
    let write = |path: &str| call("write_file", json!({"path": path, "content": "x"}));
    let commands = ["echo one 2>/dev/null | head -n 1", "touch a", "echo; touch a", "echo $(touch a)", "echo > a"];
    let replies =
        commands.map(bash).into_iter().chain([write("a"), write("docs/deep/a.md"), write("docs/a.md")]).collect();
    let role = "---\ndescription: x\ntools: Bash(echo:*), Bash(git log --format=%h,%s), Write(docs/*.md)\n---";
    let (desk, request) = in_role(".claude/agents/critic.md", role, replies);
    let is_refused: Vec<bool> =
        request.said_by("tool").iter().map(|result| result.contains("you may only use")).collect();
    assert_eq!(
        (is_refused, desk.shell("ls")),
        (vec![false, true, true, true, true, true, true, false], "docs\n".to_owned())
    );

    for (file, text) in [
        (".cursor/agents/critic.md", "---\ndescription: x\nreadonly: true\n---"),
        (
            ".codex/agents/critic.toml",
            "description = 'x'\nsandbox_mode = 'read-only'\ndeveloper_instructions = 'Review.'",
        ),
        (".claude/agents/critic.md", "---\ndescription: x\ntools:\n  write: false\n  bash: true\n---"),
    ] {
        assert!(!in_role(file, text, vec![write("a")]).0.path("a").exists(), "{text}");
    }
}

#[test]
fn a_role_needs_no_front_matter_if_it_says_what_it_is() {
    let (desk, _) = in_role(".claude/agents/all/critic.md", "# Critic\n\n## Description\n\nFinds flaws.", Vec::new());
    assert!(description_of(&desk, "delegate").ends_with("- critic: Finds flaws."));
    desk.put(".claude/agents/all/notes.md", "# Notes\n\nOf the last meeting.");
    assert!(desk.run(&["doctor", "--offline"]).out.contains("it has no front matter, so it is no role"));
}

#[test]
fn what_follows_a_commands_name_fills_its_placeholders() {
    for (file, text, typed, sent) in [
        (".claude/commands/git/fix.md", "Close $ARGUMENTS.", "/git:fix 7 now", "Close 7 now."),
        (
            ".claude/commands/git/fix.md",
            "---\nargument-hint: [a] [b]\n---\n$2 <- $1, \\$1, $100, $3",
            "/fix #7 'b c'",
            "b c <- #7, $1, $100, $3",
        ),
        (".claude/skills/fix/SKILL.md", "$0 $ARGUMENTS[1] $HOME", "/fix $1 b", "$1 b $HOME"),
        (".claude/skills/fix/SKILL.md", "---\nname: Fixer\narguments: [issue]\n---\nSee $issue.", "/fix 7", "See 7."),
        (".claude/skills/fix/SKILL.md", "Run ${CLAUDE_SKILL_DIR}/go.", "/fix", "/.claude/skills/fix/go."),
        (".claude/commands/fix.md", "State: !`touch ran`", "/fix", "have not been run"),
        (".gemini/commands/fix.toml", "prompt = 'Close {{args}}.'", "/fix 7", "Close 7."),
        ("../user/.codex/prompts/fix.md", "Close $TICKET.", "/fix TICKET=7", "Close 7."),
        (".github/prompts/fix.prompt.md", "Close it.", "/fix 7", "Close it."),
    ] {
        let desk = Desk::running(&[]);
        desk.put(file, text);
        desk.run(&["run", typed]).exits(0);
        assert!(desk.server.last().said_by("user")[0].contains(sent), "{:?}", desk.server.last().said_by("user"));
        assert!(!desk.path("ran").exists());
    }
}

#[test]
fn a_skill_that_is_kept_from_the_model_can_only_be_typed() {
    let off: [(&str, &str, Value); 4] = [
        ("disable-model-invocation: Yes", "other", json!({})),
        ("", ".claude/skills/ship/agents/openai.yaml", json!({"policy": {"allow_implicit_invocation": false}})),
        ("", ".claude/settings.json", json!({"skillOverrides": {"ship": "user-invocable-only"}})),
        ("", ".claude/settings.json", json!({"permissions": {"deny": ["Skill(ship *)"]}})),
    ];
    for (field, file, settings) in off {
        let load = |file: &str| call("load_skill", json!({"name": "Ship", "file": file}));
        let desk = Desk::new([load(""), load("SKILL.md"), say("Done.")]);
        desk.put(".claude/skills/ship/SKILL.md", format!("---\ndescription: Ships\n{field}\n---\nalder"));
        desk.put(".claude/skills/tidy/SKILL.md", "Tidies.");
        desk.put(file, settings.to_string());
        assert!(
            !desk.results(&[]).concat().contains("alder") && !description_of(&desk, "load_skill").contains("ship"),
            "{file}"
        );
        desk.run(&["run", "/ship"]).exits(0);
        assert!(desk.server.last().said_by("user")[0].contains("alder"));
    }
}

#[test]
fn what_a_skill_forbids_holds_until_the_next_task() {
    let load = call("load_skill", json!({"name": "audit"}));
    let desk = Desk::new([
        bash("touch a"),
        load,
        bash("touch b"),
        say("Done."),
        bash("touch c"),
        say("Done."),
        bash("touch d"),
        say("Done."),
    ]);
    desk.put(".claude/skills/audit/SKILL.md", "---\ndisallowed-tools: Write Bash(touch *)\n---\nLook.");
    desk.run(&["run", "--id", "r", "Go"]).exits(0);
    desk.run(&["resume", "r", "More"]).exits(0);
    desk.run(&["resume", "r", "/audit"]).exits(0);
    assert_eq!(desk.shell("ls"), "a\nc\n");
}

#[test]
fn the_script_of_a_skill_at_home_runs_and_the_keys_beside_it_stay_closed() {
    let desk = Desk::running(&[
        "sh ~/.claude/skills/go/run.sh; sh ~/.claude/skills/far/run.sh; cat ~/.claude/.credentials.json",
    ]);
    for (folder, word) in [("../user/.claude/skills/go", "alder"), ("../user/dotfiles/far", "birch")] {
        desk.put(&format!("{folder}/SKILL.md"), "Run it.");
        desk.put(&format!("{folder}/run.sh"), format!("echo {word}"));
    }
    desk.put("../user/.claude/.credentials.json", "cedar");
    desk.shell("ln -s ~/dotfiles/far ~/.claude/skills/far");
    let result = desk.results(&[]).remove(0);
    assert!(result.contains("alder") && result.contains("birch") && !result.contains("cedar"), "{result}");
}

#[test]
fn each_of_a_thousand_skills_and_roles_is_found_by_its_words() {
    let wanted = [0, 7, 77, 499];
    let skills = wanted.map(|n| ("load_skill", json!({"name": format!("care of gadget{n}")})));
    let roles = wanted.map(|n| ("delegate", json!({"task": "?", "agent": format!("care of gadget{n}")})));
    let desk = Desk::new([calls(&[skills, roles].concat()), say("Done.")]);
    for n in 0..500 {
        let text = format!("---\ndescription: Takes care of gadget{n}. {}\n---\nWork.", "And of more. ".repeat(20));
        desk.put(&format!(".claude/skills/keeper-number-{n}/SKILL.md"), &text);
        desk.put(&format!(".claude/agents/{}/keeper-number-{n}.md", n / 50), &text);
    }
    for (result, n) in desk.results(&[]).iter().zip(wanted.repeat(2)) {
        assert!(result.lines().nth(1).unwrap().starts_with(&format!("- keeper-number-{n}:")), "{result}");
    }
    for tool in ["load_skill", "delegate"].map(|tool| description_of(&desk, tool)) {
        assert!(tool.len() < 9_000 && tool.contains("give keywords"));
    }
}
