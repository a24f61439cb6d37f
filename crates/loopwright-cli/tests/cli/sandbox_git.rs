//! Git in the sandbox does all of its work, and sets up nothing to run later.

use crate::desk::*;
use crate::sandbox::assert_all_contain;
use crate::server::*;

const START: &str = "git config --global user.name t; git config --global user.email t@example.com; git init -qb main";

/// A desk for each tier, on which the model has run these commands.
fn after(set_up: &str, commands: &[&str], options: &[&str]) -> [(Desk, Vec<String>); 2] {
    TIERS.map(|lacks| {
        let desk = Desk::running(commands).lacking(lacks);
        desk.shell(&format!("{START}; {set_up}"));
        let results = desk.results(options);
        (desk, results)
    })
}

#[test]
fn a_tracked_file_is_never_masked_and_its_secrets_are_redacted() {
    let set_up = "mkdir api; echo 'PIN_PASSWORD=4321' > .env.test; echo API_TOKEN=decoy-of-then-1 > api/.env; git add -A; git commit -qm one
                  git checkout -qb next; echo API_TOKEN=decoy-of-now-22 > api/.env; git commit -qam two; git checkout -q main
                  git remote add origin https://me:decoy-of-a-remote@git.invalid/a.git";
    let commands = [
        "cat .env.test; git remote -v",
        "git checkout -q next; cat api/.env",
        "cat api/.env",
        "git log -p",
        "cat .env.test api/.env > copy; git status --short",
    ];
    for (desk, results) in after(set_up, &commands, &[]) {
        assert_all_contain(&results[..4], "[redacted key]");
        assert!(!results.concat().contains("decoy") && !results.concat().contains("4321"), "{results:#?}");
        assert!(
            results[4].ends_with("\n?? copy") && desk.get("copy") == "PIN_PASSWORD=4321\nAPI_TOKEN=decoy-of-now-22\n"
        );
    }
}

#[test]
fn git_works_with_files_that_rules_deny() {
    let set_up = "echo decoy one > k.pem; echo 1 > a.lock; git add -A; git commit -qm one; git checkout -qb next
                  echo decoy two > k.pem; echo 2 > a.lock; git commit -qam two; git checkout -q main; echo decoy three > new.pem";
    let commands = [
        "touch b; git add -A && git commit -qm b",
        "git merge -q --no-edit next",
        "git log -p; git grep decoy",
        "git mv $(echo k.pe)m open",
    ];
    for (desk, results) in after(set_up, &commands, &["--deny", "read_file(*.pem)", "--deny", "write_file(*.lock)"]) {
        assert_all_contain(&results[..3], "exit code 0");
        assert!(!results.concat().contains("decoy") && results[3].contains("rule denies"), "{results:#?}");
        assert_eq!(desk.shell("git status --short; cat a.lock"), "?? new.pem\n2\n");
    }
}

#[test]
fn only_settings_that_would_run_a_program_are_guarded() {
    let plain = [
        "user.name a",
        "branch.main.remote up",
        "remote.up.url ../up",
        "pull.rebase true",
        "core.quotePath false",
        "own.thing 1",
        "core.fsmonitor false",
    ];
    let running = [
        "alias.x status",
        "core.pager x",
        "core.hooksPath x",
        "core.sshCommand x",
        "filter.a.clean x",
        "diff.a.textconv x",
        "include.path x",
        "credential.helper x",
        "submodule.a.update '!x'",
        "remote.a.url ext::x",
        "core.worktree /",
    ];
    let mut commands: Vec<String> =
        plain.iter().chain(&running).map(|setting| format!("git config {setting}")).collect();
    commands
        .push("printf '[user] x=1\\n[core] pager = x' > .git/config.lock; mv .git/config.lock .git/config".to_owned());
    for (desk, results) in
        after("git config alias.own log", &commands.iter().map(String::as_str).collect::<Vec<_>>(), &[])
    {
        assert_eq!(results[..plain.len()], ["exit code 0"; 7]);
        assert_all_contain(&results[plain.len()..], "would run a program later");
        let expected = "alias.own=log branch.main.remote=up core.fsmonitor=false core.quotepath=false own.thing=1 pull.rebase=true remote.up.url=../up user.name=a";
        assert_eq!(
            desk.shell("git config --local --list | grep -vE 'format|filemode|bare|logall' | sort | xargs").trim(),
            expected
        );
    }
}

#[test]
fn from_a_subfolder_only_git_writes_in_the_rest_of_the_repository() {
    let set_up =
        "mkdir web api; echo 1 | tee web/a api/b; git add -A; git commit -qm one; git checkout -qb next; echo 2 > api/b
                  git commit -qam two; git checkout -q main";
    for (desk, results) in
        after(set_up, &["git checkout -q next", "echo 3 > ../api/b", "cat ../api/b"], &["--workspace", "web"])
    {
        assert!(
            results[0] == "exit code 0" && results[1].contains("--allow-dir") && results[2].ends_with("\n2"),
            "{results:#?}"
        );
        assert_eq!(desk.shell("git status --short"), "");
    }
}

#[test]
fn a_hook_in_the_work_tree_changes_only_to_what_the_user_already_had() {
    let set_up = "mkdir hooks; echo one > hooks/pre-push; git add -A; git commit -qm one; git checkout -qb next; echo two > hooks/pre-push
                  git commit -qam two; git checkout -q main; git config core.hooksPath hooks";
    let forged = "id=$(echo forged | git hash-object -w --stdin); git update-index --cacheinfo 100755,$id,hooks/pre-push; git checkout hooks";
    for (desk, results) in after(
        set_up,
        &["git checkout -q next", "echo two > hooks/pre-push", forged, "echo new > hooks/pre-commit"],
        &[],
    ) {
        assert_eq!(results[..2], ["exit code 0"; 2]);
        assert_all_contain(&results[2..], "The sandbox undid");
        assert!(desk.get("hooks/pre-push") == "two\n" && !desk.path("hooks/pre-commit").exists());
    }
}

#[test]
fn a_copied_repository_loses_only_what_would_run() {
    let set_up = "git init -q ../other; git -C ../other config core.pager ran; git -C ../other config user.name kept; touch ../other/.git/hooks/pre-push
                  tar cf other.tar -C .. other";
    for (desk, results) in after(set_up, &["tar xf other.tar"], &[]) {
        assert_all_contain(&results, "The sandbox undid");
        assert_eq!(
            desk.shell("cd other; git config user.name; git config core.pager || ls .git/hooks/pre-push*[^e]"),
            "kept\n.git/hooks/pre-push.blocked\n"
        );
    }
}

#[test]
#[ignore = "needs gpg and ssh-keygen"]
fn commits_are_signed_with_a_key_that_commands_cannot_read() {
    let ssh = "mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id; git config --global gpg.format ssh; git config --global user.signingKey ~/.ssh/id.pub
               echo t@example.com $(cat ~/.ssh/id.pub) > ~/.ssh/signers; git config --global gpg.ssh.allowedSignersFile ~/.ssh/signers";
    let gpg = "gpg -q --batch --passphrase '' --quick-generate-key 't <t@example.com>' ed25519 2> /dev/null";
    let commands = [
        "git commit -qm one --allow-empty && git tag -sm one v1",
        "cat ~/.ssh/id ~/.gnupg/*/*",
        "echo text > f; cat f.loopwright-signature",
    ];
    for keys in [ssh, gpg] {
        for (desk, results) in after(&format!("{keys}; git config --global commit.gpgSign true"), &commands, &[]) {
            let verified = desk.shell("git verify-commit HEAD && git verify-tag v1 && echo good; gpgconf --kill all");
            assert!(verified == "good\n" && results[0] == "exit code 0", "{results:#?}");
            assert!(results[1].contains("may hold keys") && results[2].contains("no commit or tag"), "{results:#?}");
        }
    }
}

#[test]
fn a_git_that_a_command_puts_on_the_path_never_runs_outside() {
    let plant = "for name in git cat grep; do printf '#!/bin/sh\\ntouch ~/ran' > bin/$name; chmod +x bin/$name; done";
    let pause = call("bash", serde_json::json!({"command": "true", "network": "a.invalid"}));
    let desk = Desk::new([bash(plant), pause, bash("read line < deep/.env"), say("Done.")]).lacking("");
    desk.shell(&format!("{START}; mkdir bin deep; echo TOKEN=decoy | tee .env deep/.env"));
    let path = desk.shell("echo -n $PWD/bin:$PATH");
    desk.command(&["run", "--id", "r", "Go"]).env("PATH", &path).done().exits(4);
    desk.command(&["approve", "r"]).env("PATH", &path).done().exits(0);
    assert!(desk.server.results()[2].contains("deep/.env (TOKEN)") && !desk.beside("user/ran").exists());
}
