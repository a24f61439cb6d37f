use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;
use crate::terminal::Terminal;

#[derive(Debug, PartialEq, Clone, Copy)]
enum Fate {
    Runs,
    Asked,
    Denied,
}
use Fate::*;

fn desk(set_up: &str) -> Desk {
    let desk = Desk::at(Server::obedient());
    desk.shell(set_up);
    desk
}

fn attempt(desk: &Desk, options: &[&str], tool: &str, arguments: Value) -> (Fate, String) {
    let done = desk.command(&["run", "--json", &json!([tool, arguments]).to_string()]).args(options).done();
    let fate = match done.code {
        4 => Asked,
        0 if done.result()["denied"] != json!([]) => Denied,
        0 => Runs,
        _ => panic!("{done:?}"),
    };
    (fate, done.result()["text"].as_str().unwrap().to_owned() + done.result()["problem"].as_str().unwrap_or_default())
}

#[track_caller]
fn assert_fates(desk: &Desk, options: &[&str], fate: Fate, commands: &[&str]) {
    for command in commands {
        let (found, text) = attempt(desk, options, "bash", json!({"command": command}));
        assert_eq!(found, fate, "{command} with {options:?}: {text}");
    }
}

#[test]
fn an_allow_rule_must_fit_every_part_of_a_command() {
    let (desk, options) = (desk("git init -q"), ["--mode", "ask", "--allow", "bash(git *)", "--allow", "Bash(make:*)"]);
    assert_fates(
        &desk,
        &options,
        Runs,
        &[
            "git commit -m \"a; b\"",
            "git add . && git  status | head; make",
            "git gc 2>&1 > /dev/null",
            "git add $(ls)",
        ],
    );
    assert_fates(
        &desk,
        &options,
        Asked,
        &[
            "git status && touch x",
            "git status; touch x",
            "git status\ntouch x",
            "git status | touch x",
            "git status & touch x",
            "git status $(touch x)",
            "git status \"`touch x`\"",
            "git diff <(touch x)",
            "git status ${a:-$(touch x)}",
            "git status ${a#`touch x`}",
            "git status <<E\n$(touch x)\nE",
            "git status <<E\n`touch x`\nE",
            "git status <<E && touch x\nE",
            "git status $((`touch x`))",
            "git status > x",
            "git status >> x",
            "git status &> x",
            "git status >& x",
            "git status <> x",
            "{ git status; } > x",
            "> x",
            "PATH=. git add",
            "PATH=.; git add",
            "export PATH=.; git add",
            "gitk",
            "./git add",
            "$g add",
            "git() { touch x; }; git",
            "git status (",
        ],
    );
    assert!(!desk.path("x").exists());
}

#[test]
fn a_deny_rule_wins_in_every_mode_wherever_the_command_hides() {
    let desk = desk("touch x");
    let hidden = [
        "rm x",
        "(rm x)",
        "A=1 rm x",
        "true && rm x",
        "echo $(rm x)",
        "/bin/rm x",
        "'r'\\m x",
        "env -u A rm x",
        "echo x | xargs rm",
        "bash -ec 'rm x'",
        "eval 'rm x'",
        "find . -exec rm {} +",
        "for f in x; do rm $f; done",
        "> /dev/null rm x",
        "git -C . push",
        "git > /dev/null push",
        "r\\\nm x",
        "cat <<E | cat; rm x\nE",
        "cat <<A <<-B\nA\n\t$(rm x)\n\tB",
        "cat <<E\nit's `rm x`\nE",
        "cat <<E\nE\\\n\nrm x\nE",
        "echo \"$(cat <<'E'\n1) don't\nE\n)\" && rm x",
        "echo `echo \\`rm x\\``",
        "for a do rm x; done",
    ];
    let doubtful = ["$cmd x", "echo 'rm x' | sh", "{rm,x}", "$'\\x72m' x", "git $verb", "rm x ("];
    for mode in ["auto", "full"] {
        let options = ["--mode", mode, "--allow", "bash", "--deny", "bash(rm *)", "--deny", "bash(git push *)"];
        assert_fates(&desk, &options, Denied, &hidden);
        assert_fates(&desk, &options, if mode == "full" { Denied } else { Asked }, &doubtful);
        assert_fates(
            &desk,
            &options,
            Runs,
            &[
                "echo rm x",
                "rmdir y",
                "echo 'a; rm x'",
                "git log $a",
                "cat <<'E' 2>&1 | cat\n$(rm x)\nE",
                "cat <<E > y; cat y\nrm x \\`rm x\\`\nE",
            ],
        );
    }
    assert_fates(&desk, &["--deny", "bash"], Denied, &["ls"]);
    assert!(desk.path("x").exists() && !desk.server.last().tools().contains(&"bash"));
}

#[cfg(target_os = "linux")]
#[test]
fn plan_mode_runs_any_command_and_lets_none_change_anything() {
    let service = Server::playing([say("reached")]);
    let options = ["--mode", "plan", "--allow-net", &format!("localhost:{}", service.port)];
    let reading =
        ["ls -la | wc -l", "git log --oneline -3", "python3 -c 'print(open(\"f\").read())'", "sort f > $TMPDIR/sorted"];
    let changing = [
        "find . -delete",
        "sort -o f f",
        "git branch -D b",
        "git branch c",
        "git diff --output=f",
        "git stash",
        "cat f > g",
        "sed -i s/a/b/ f",
        "chmod +x f",
        "echo $(touch g) | grep .",
        &format!("curl -sd x {}", service.url()),
    ];
    for lacks in TIERS {
        let asking = ["network", "folder"].map(|name| call("bash", json!({"command": "ls", name: "x"})));
        let write = call("write_file", json!({"path": "g", "content": ""}));
        let commands = reading.iter().chain(&changing).map(|command| bash(command));
        let desk = Desk::new(commands.chain(asking).chain([write, say("Done.")])).lacking(lacks);
        desk.shell("git init -q; git config user.name t; git config user.email t@example.com; echo a > f; git add f; git commit -qm a");
        desk.shell("git branch b; echo b >> f");
        let state = || desk.shell("ls -AlR --time-style=full-iso");
        let (before, results) = (state(), desk.results(&options));
        let (read, others) = results.split_at(reading.len());
        assert!(read.iter().all(|result| result.starts_with("exit code 0")), "{read:#?}");
        assert!(others.iter().all(|result| result.contains("sandbox") || result.contains("plan mode")), "{others:#?}");
        assert!(state() == before && service.requests().is_empty());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn auto_asks_for_what_a_rewind_could_not_undo() {
    let desk = desk("git init -q; touch plain; truncate -s 11M big; truncate -s 5G huge");
    assert_fates(
        &desk,
        &[],
        Asked,
        &[
            "rm -rf .git",
            "git reset --hard HEAD~1",
            "git reset --hard origin/main",
            "git push --force",
            "git push -f origin $((a) )",
            "git branch -D b",
            "git stash clear",
            "git commit --amend",
            "git rebase main",
        ],
    );
    let harmless = ["rm -rf __pycache__ $TMPDIR/x", "git reset plain", "git checkout -b b", "git clean -n -x"];
    assert_fates(&desk, &[], Runs, &harmless);
    assert_eq!(attempt(&desk, &[], "write_file", json!({"path": "big", "content": ""})).0, Runs);
    assert_eq!(attempt(&desk, &[], "write_file", json!({"path": "huge", "content": ""})).0, Asked);
    if cfg!(target_os = "linux") {
        assert_fates(
            &desk,
            &[],
            Runs,
            &["f=big; rm $f", "$(echo rm) plain", "echo $((echo) )", "git reset --hard", "mv huge vast"],
        );
    }
    assert_fates(&desk, &["--allow", "bash(rm -rf .git)"], Runs, &["rm -rf .git"]);
}

#[test]
fn file_tools_are_judged_by_where_a_path_really_leads() {
    let desk = desk(
        "mkdir ../outside; echo decoy > ../outside/a; ln -s ../outside out; ln -s ../outside/gone dangling; ln -s work ../linked; echo in > f",
    );
    let outside = desk.beside("outside").display().to_string();
    for (tool, arguments, target) in [
        ("read_file", json!({"path": "out/a"}), "a"),
        ("search_files", json!({"pattern": "decoy", "path": "out"}), ""),
        ("write_file", json!({"path": "out/new", "content": ""}), "new"),
        ("write_file", json!({"path": "dangling", "content": ""}), "gone"),
        ("edit_file", json!({"path": "missing/../../outside/a", "old": "decoy", "new": "x"}), "a"),
    ] {
        let (fate, text) = attempt(&desk, &["--allow", tool], tool, arguments);
        assert!(fate == Asked && text.contains(format!("{outside}/{target}").trim_end_matches('/')), "{text}");
    }
    assert!(!attempt(&desk, &[], "search_files", json!({"pattern": "deco."})).1.contains("decoy"));
    assert_eq!(desk.shell("ls ../outside; cat ../outside/a"), "a\ndecoy\n");

    assert!(attempt(&desk, &["--allow-dir", "../outside"], "read_file", json!({"path": "out/a"})).1.contains("decoy"));
    assert!(
        attempt(&desk, &["--workspace", "../linked"], "read_file", json!({"path": desk.beside("linked/f")}))
            .1
            .starts_with("1\tin")
    );
}

#[cfg(target_os = "linux")]
#[test]
fn private_and_denied_paths_are_closed_to_every_file_tool() {
    let desk = desk("mkdir ~/.ssh sub; echo TOKEN=a | tee .env ~/.ssh/id sub/k.pem > open.txt; ln -s .env alias");
    let options = ["--deny", "read_file(*.pem)", "--allow-dir", ".."];
    for path in [".env", "alias", "~/.ssh/id", "sub/k.pem", "../data/journal.db", "/proc/self/environ"] {
        let (fate, text) = attempt(&desk, &options, "read_file", json!({"path": path}));
        let is_masked = [".env", "alias"].contains(&path);
        assert!(if is_masked { text.contains("TOKEN=MASKED") } else { fate == Denied }, "{path}: {text}");
        assert_eq!(
            attempt(&desk, &options, "edit_file", json!({"path": path, "old": "a", "new": "b"})).0,
            Denied,
            "{path}"
        );
    }
    assert_eq!(
        attempt(&desk, &options, "search_files", json!({"pattern": "TOKEN=a$", "path": ".."})).1,
        "open.txt:1:TOKEN=a\n[Links not followed: alias.]\n[Left out, as closed to you: 3.]\n(end)"
    );
    assert!(
        attempt(&desk, &["--allow", "read_file(.env)"], "read_file", json!({"path": ".env"})).1.contains("TOKEN=a")
    );

    let full = ["--mode", "full", "--deny", "read_file(.env)"];
    assert_fates(&desk, &full, Denied, &["grep TOKEN .env", "cd sub; cat < ../alias"]);
    desk.command(&["run", r#"["calculate", {}]"#])
        .args(full)
        .done()
        .says("deny rules on paths stop only commands that name");
}

#[test]
fn a_run_cannot_widen_its_own_rights() {
    let desk = desk("git init -q; git config core.hooksPath scripts/hooks");
    let broad = ["--allow", "write_file", "--allow", "write_file(*)", "--allow-dir", ".."];
    for path in [
        ".loopwright/config.toml",
        "sub/.mcp.json",
        ".git/hooks/pre-commit",
        ".GIT/config",
        "scripts/hooks/pre-push",
        "~/.bashrc",
    ] {
        assert_eq!(attempt(&desk, &broad, "write_file", json!({"path": path, "content": ""})).0, Asked, "{path}");
    }
    for path in ["../data/config.toml", "../data/trust/x", "../data/allowed/x.txt"] {
        assert_eq!(attempt(&desk, &broad, "write_file", json!({"path": path, "content": ""})).0, Denied, "{path}");
    }
}

#[test]
fn a_first_fetch_is_asked_about_and_a_private_address_needs_a_grant() {
    let site = Server::playing([Reply::Json(200, json!("the page"))]);
    let fetch = |path| call("web_fetch", json!({"url": format!("{}/{path}", site.url())}));
    let desk = Desk::new([fetch("a"), fetch("b"), say("Done.")]);
    desk.run(&["run", "--id", "r", "Go"]).exits(4).says("first fetch from 127.0.0.1");
    desk.run(&["approve", "r"]).exits(0);
    assert!(desk.server.results().iter().all(|result| result.contains("--allow-net")) && site.requests().is_empty());

    let (desk, grant) = (Desk::at(Server::obedient()), format!("127.0.0.1:{}", site.port));
    let url = json!({"url": format!("{}/private/x", site.url())});
    assert!(attempt(&desk, &["--mode", "full"], "web_fetch", url.clone()).1.contains("private address"));
    assert!(attempt(&desk, &["--allow-net", &grant], "web_fetch", url.clone()).1.contains("the page"));
    for rule in ["web_fetch(127.0.0.1)", "WebFetch(domain:127.*)", "web_fetch(*/private/*)"] {
        assert_eq!(
            attempt(&desk, &["--allow-net", &grant, "--deny", rule], "web_fetch", url.clone()).0,
            Denied,
            "{rule}"
        );
    }
}

#[test]
fn a_question_shows_the_diff_and_always_saves_a_narrow_rule() {
    let edit = call("edit_file", json!({"path": "f", "old": "two", "new": "2"}));
    let desk = Desk::new([
        edit,
        bash("touch a"),
        bash("touch a"),
        bash("touch b"),
        say("Done."),
        bash("touch a"),
        bash("touch b"),
        bash("touch b"),
        say("Done."),
    ]);
    desk.put("f", "one\ntwo\n");
    let mut terminal = Terminal::start(desk.command(&["run", "--mode", "ask", "Go"]));
    let shown = terminal.answer("Allow?", "y\n");
    assert!([" one", "-two", "+2"].iter().all(|line| shown.contains(line)), "{shown}");
    terminal.answer("always bash(touch a)", "a\n");
    terminal.answer("always bash(touch b)", "n\n");
    terminal.finish().exits(0);

    desk.run(&["run", "--id", "r", "--mode", "ask", "Go"]).exits(4).says("run: touch b");
    desk.run(&["approve", "r", "--always"]).exits(0).says("Saved bash(touch b)");
    assert_eq!(desk.shell("ls -A"), "a\nb\nf\n");
}

#[test]
fn a_rule_added_while_a_run_waits_outranks_its_approval() {
    let desk = Desk::running(&["touch x"]);
    desk.run(&["run", "--id", "r", "--mode", "ask", "Go"]).exits(4);
    desk.put("../data/config.toml", "deny = ['bash(touch *)']");
    desk.run(&["approve", "r"]).exits(0).says("denied: bash");
    assert!(!desk.path("x").exists());
}

#[test]
fn a_malformed_rule_is_an_error_with_its_place() {
    let desk = Desk::running(&[]);
    for rule in ["bash(rm *", "bash()", "(x)", "bsh(rm *)", "rm -rf", "bash(a && b)", ""] {
        desk.run(&["run", "--deny", rule, "Go"]).exits(2).says("--deny");
        desk.put(".loopwright/config.toml", format!("\ndeny = ['bash(ls)', '{rule}']"));
        desk.run(&["run", "Go"]).exits(2).says("config.toml line 2");
        desk.shell("rm -r .loopwright");
    }
    assert!(desk.server.requests().is_empty());
}

#[test]
fn a_key_that_a_tool_prints_is_nowhere_to_be_found() {
    let desk = Desk::new([
        bash("cat notes; seq 50000; cat notes; seq 50000; env"),
        call("read_file", json!({"path": "notes"})),
        error(401, KEY),
    ]);
    desk.put("notes", format!("{KEY} and other-key-123"));
    let mut command =
        desk.command(&["run", "--id", "r", "--json", "--mode", "full", "--append-system", KEY, &format!("Use {KEY}")]);
    let done = command.env("STRIPE_KEY", "other-key-123").done().exits(1);
    let everywhere =
        [done.out, done.err, desk.run(&["show", "r", "--json"]).out, desk.server.last().body.to_string()].concat();
    assert!(everywhere.contains("[redacted key] and [redacted key]"));
    assert!([KEY, "other-key-123"].iter().all(|key| !everywhere.contains(key) && !desk.stores(key)));
}
