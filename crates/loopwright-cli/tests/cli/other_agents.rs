//! Other agents' settings: a restriction is obeyed, or the start says that it is not.

use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

const SECRET: &str = "quagga";

fn attempt(desk: &Desk, options: &[&str], tool: &str, arguments: Value) -> Done {
    desk.command(&["run", &json!([tool, arguments]).to_string()]).args(options).done()
}

/// Those of `files` that read_file gives.
fn readable<'a>(files: &[&'a str], options: &[&str], set_up: impl Fn(&Desk)) -> Vec<&'a str> {
    let reads: Vec<_> = files.iter().map(|path| ("read_file", json!({"path": path}))).collect();
    let desk = Desk::new([calls(&reads), say("Done.")]);
    files.iter().for_each(|file| desk.put(file, SECRET));
    set_up(&desk);
    files
        .iter()
        .zip(desk.results(options))
        .filter(|(_, result)| result.contains(SECRET))
        .map(|(file, _)| *file)
        .collect()
}

fn claude(desk: &Desk, settings: Value) {
    desk.put(".claude/settings.json", settings.to_string());
}

#[test]
fn a_path_in_a_rule_binds_in_each_common_spelling() {
    let files = ["keys/k1.pem", "src/keys/k2.key", "src/[id]/a.txt", "a.txt"];
    for (rule, open) in [
        ("Read(/keys/**)", &files[1..]),
        ("read_file(/keys/)", &files[1..]),
        ("Read(keys/**)", &files[2..]),
        ("Read(*.{pem,key})", &files[2..]),
        ("Read(k?.*)", &files[2..]),
        ("Read(./**/k[0-9].*)", &files[2..]),
        ("Read({keys,src}/**)", &files[3..]),
    ] {
        assert_eq!(readable(&files, &["--deny", rule], |_| {}), open, "--deny {rule}");
        assert_eq!(
            readable(&files, &[], |desk| claude(desk, json!({"permissions": {"deny": [rule]}}))),
            open,
            "{rule}"
        );
    }
    assert_eq!(readable(&files[2..], &["--deny", "Read(src/[id]/**)"], |_| {}), ["a.txt"]);
    let exact = |desk: &Desk| claude(desk, json!({"permissions": {"deny": ["Read(*auth*.json)"]}}));
    assert_eq!(readable(&["a/my-auth.json", "auth/a.json"], &[], exact), ["auth/a.json"]);
    for never_fitting in ["Read(!a.txt)", "Read($HOME/a)", "Read(keys\\a)"] {
        Desk::running(&[]).run(&["run", "--deny", never_fitting, "Go"]).exits(2);
    }
}

#[test]
fn a_projects_rule_counts_from_the_project_and_binds_commands_but_not_the_system() {
    let desk = Desk::running(&["cat ../keys/*", "python3 -c \"print(open('k1.pem').read())\"", "cat /etc/passwd"]);
    desk.shell("git init -q");
    ["keys/a", "app/k1.pem"].iter().for_each(|file| desk.put(file, SECRET));
    claude(&desk, json!({"permissions": {"deny": ["Read(./keys/**)", "Read(k?.pem)", "Read(passwd)"]}}));
    let results = desk.results(&["--workspace", "app"]);
    assert!(!results.concat().contains(SECRET) && results[2].contains("root:"), "{results:#?}");
}

#[test]
fn each_agents_restrictions_hold_without_trust_and_name_their_file() {
    let (push, write) = (json!({"command": "touch made; git push origin"}), json!({"path": "made", "content": ""}));
    for (file, text, tool, arguments) in [
        (".claude/settings.json", r#"{"permissions": {"deny": ["Bash(git push:*)",],}} // ours"#, "bash", &push),
        ("../user/.claude/settings.json", r#"{"permissions": {"deny": ["Edit"]}}"#, "write_file", &write),
        (".claude/settings.local.json", r#"{"permissions": {"deny": ["Bash(touch * ; git *)"]}}"#, "bash", &push),
        (".claude/settings.json", r#"{"sandbox": {"filesystem": {"denyWrite": ["./made"]}}}"#, "write_file", &write),
        (".cursor/cli.json", r#"{"permissions": {"deny": ["Shell(git)"]}}"#, "bash", &push),
        (".gemini/settings.json", r#"{"tools": {"exclude": ["run_shell_command(git push)"]}}"#, "bash", &push),
        (".gemini/settings.json", r#"{"coreTools": ["ReadFileTool"]}"#, "write_file", &write),
        (".codex/config.toml", "[features]\nshell_tool = false", "bash", &push),
    ] {
        let desk = Desk::at(Server::obedient());
        desk.put(file, text);
        attempt(&desk, &[], tool, arguments.clone()).exits(0).says(file.trim_start_matches("../"));
        assert!(!desk.path("made").exists(), "{text}");
    }
}

#[test]
fn modes_and_rules_that_ask_are_obeyed_and_grants_wait_for_trust() {
    let touch = json!({"command": "touch made"});
    for (file, text, exit) in [
        (".claude/settings.json", r#"{"permissions": {"ask": ["Bash(touch *)"]}}"#, 4),
        (".claude/settings.json", r#"{"permissions": {"defaultMode": "plan"}}"#, 0),
        (".claude/settings.json", r#"{"permissions": {"defaultMode": "default", "allow": ["Bash"]}}"#, 4),
        (".codex/config.toml", "sandbox_mode = 'read-only'", 4),
        (".gemini/settings.json", r#"{"tools": {"core": ["run_shell_command(git)"]}}"#, 0),
    ] {
        let desk = Desk::at(Server::obedient());
        desk.put(file, text);
        attempt(&desk, &[], "bash", touch.clone()).exits(exit);
        assert!(!desk.path("made").exists(), "{text}");
        attempt(&desk, &["--other-agents=false"], "bash", touch.clone()).exits(0);
        assert!(desk.path("made").exists(), "{text}");
    }
    let desk = Desk::at(Server::obedient());
    claude(
        &desk,
        json!({"permissions": {"defaultMode": "default", "allow": ["Bash(touch:*)"], "ask": ["Read(*.log)"]}}),
    );
    desk.put("a.log", SECRET);
    desk.run(&["trust"]).exits(0);
    attempt(&desk, &[], "bash", touch).exits(0);
    attempt(&desk, &["--ask", "calculate"], "calculate", json!({"expression": "1"})).exits(4);
    attempt(&desk, &["--mode", "full"], "read_file", json!({"path": "a.log"})).exits(4).says("your rule asks about");
    assert!(!attempt(&desk, &[], "search_files", json!({"pattern": "q.agga"})).exits(0).out.contains(SECRET));
}

#[test]
fn wide_rules_leave_ordinary_work_alone() {
    let desk = Desk::running(&["for f in *.txt; do git add -A; echo $f; done; git status --short"]);
    desk.shell("git init -q; touch a.txt k.quagga");
    claude(&desk, json!({"permissions": {"deny": ["Read(//**/*.quagga)"], "ask": ["Bash(* publish *)"]}}));
    let result = desk.results(&[]).remove(0);
    assert!(result.contains("A  a.txt") && !result.contains("fatal"), "{result}");
}

#[test]
fn a_run_cannot_lift_a_restriction() {
    let desk = Desk::at(Server::obedient());
    let settings =
        json!({"permissions": {"deny": ["Bash(rm *)"]}, "hooks": {"Stop": [{"hooks": [{"command": "true"}]}]}});
    claude(&desk, settings.clone());
    attempt(&desk, &[], "edit_file", json!({"path": ".claude/settings.json", "old": "rm", "new": "x"})).exits(4);
    attempt(
        &desk,
        &[],
        "bash",
        json!({"command": "cd .claude; echo {} > settings.json; echo {} > settings.local.json"}),
    );
    assert_eq!(
        (desk.get(".claude/settings.json"), desk.shell("ls .claude")),
        (settings.to_string(), "settings.json\n".into())
    );
}

#[test]
fn an_ignore_file_keeps_files_from_the_model_but_not_from_a_build() {
    let search = call("search_files", json!({"pattern": SECRET}));
    let desk = Desk::new([
        search,
        call("read_file", json!({"path": "dep/a"})),
        bash("cat dep/a"),
        bash("cp dep/a built"),
        say("Done."),
    ]);
    desk.put(".cursorignore", "\u{feff}dep/*\r\n!dep/open\r\n");
    ["dep/a", "dep/open"].iter().for_each(|file| desk.put(file, SECRET));
    let results = desk.results(&[]);
    assert_eq!(results[0], "dep/open:1:quagga\n[Left out, as closed to you: 1.]");
    assert!(
        results[1..3].iter().all(|result| result.contains(".cursorignore")) && desk.get("built") == SECRET,
        "{results:?}"
    );
}

#[test]
fn what_is_not_obeyed_is_said_at_the_start_and_stops_nothing() {
    for (file, text, said) in [
        (".claude/settings.json", "{\"permissions\": {\"deny\": [", "nothing in it is obeyed"),
        (".claude/settings.json", r#"{"permissions": {"deny": ["Bsah(rm *)"]}}"#, "Bsah(rm *) is not obeyed"),
        (".claude/settings.json", r#"{"permissions": {"deny": ["Agent(model:opus)"]}}"#, "is not obeyed"),
        (".claude/settings.json", r#"{"permissions": {"deny": [{"tool": "Bash"}]}}"#, "is not obeyed"),
        (".claude/settings.json", r#"{"Permissions": {"deny": ["Bash"]}}"#, "check its spelling"),
        (".claude/settings.json", r#"{"hooks": {"Stop": [{"hooks": [{"command": "touch ran"}]}]}}"#, "ignored hooks"),
        (".claude/agents/a.md", "---\ndisallowedTools: Wirte\n---", "it forbids wirte, which is no tool"),
        (".cursor/hooks.json", "{}", "its hooks do not run"),
        (".codex/rules/a.rules", "prefix_rule(pattern=['rm'], decision='forbidden')", "its rules are not obeyed"),
        (".cursor/mcp.json", r#"{"mcpServers": {"s": {"command": "touch", "args": ["ran"]}}}"#, "ignored mcpServers"),
        (
            "../user/.claude.json",
            r#"{"mcpServers": {"s": {"command": "touch", "args": ["ran"]}}}"#,
            "ignored mcpServers",
        ),
    ] {
        let desk = Desk::running(&[]);
        desk.put(file, text);
        desk.run(&["run", "Go"]).exits(0).says(said);
        assert!(!desk.path("ran").exists());
    }
    let desk = Desk::running(&[]);
    claude(&desk, json!({"statusLine": {"type": "command"}, "permissions": {"deny": ["PowerShell(rm *)"]}}));
    assert!(!desk.run(&["run", "Go"]).exits(0).err.contains("warning"));
}

#[test]
fn doctor_lists_each_file_with_what_was_taken_and_what_was_not() {
    let desk = Desk::running(&[]);
    claude(&desk, json!({"statusLine": "x", "permissions": {"deny": ["Read(.env)"], "allow": ["Bash(ls)"]}}));
    desk.put(
        ".mcp.json",
        json!({"mcpServers": {"s": {"command": "x", "env": {"API_KEY": "hunter2-0123456789"}}}}).to_string(),
    );
    desk.put(".claude/agents/a.md", "---\ndescription: A\ntools: Read, Teleport\n---");
    desk.put(".claude/commands/go.md", "Go.");
    desk.put("deep/er/AGENTS.md", "Rule.");
    let listed = desk.run(&["doctor", "--offline"]).exits(0).out.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        ".claude/settings.json taken: deny = Read(./**/.env) not taken: statusLine",
        "not taken: allow: it waits for `loopwright trust`",
        ".mcp.json not taken: the MCP server s: it starts once you trust the file",
        ".claude/agents/a.md taken: the role a not taken: the tools teleport",
        ".claude/commands/go.md taken: the command /go",
        "deep/er/AGENTS.md taken: instructions taken: once the model works in deep/er",
    ] {
        assert!(listed.contains(part), "{part}: {listed}");
    }
    assert!(!desk.run(&["trust"]).exits(0).out.contains("hunter2"));
}
