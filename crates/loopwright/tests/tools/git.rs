//! The git that runs outside the sandbox.

use std::process::Command;

#[test]
fn it_starts_no_hook_monitor_or_remote_helper_of_the_repository() {
    let folder = tempfile::tempdir().unwrap();
    let set_up = "git init -q . && git config user.name a && git config user.email a@example.com
        git config core.fsmonitor 'touch monitor' && git config core.sshCommand 'touch helper; false'
        git config ssh.variant simple && git config remote.origin.url unused:path && git config remote.origin.promisor true
        printf '#!/bin/sh\\ntouch hook' > .git/hooks/post-commit && chmod +x .git/hooks/post-commit";
    let isolated = |mut command: Command, words: &[&str]| {
        command.args(words).current_dir(&folder).env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap().status
    };
    assert!(isolated(Command::new("sh"), &["-ec", set_up]).success());

    let started_by = |git: &dyn Fn() -> Command| {
        assert!(isolated(git(), &["commit", "--allow-empty", "--message", "Nothing"]).success());
        assert!(isolated(git(), &["status"]).success());
        assert!(!isolated(git(), &["cat-file", "-e", &"1".repeat(40)]).success());
        ["hook", "monitor", "helper"].map(|mark| folder.path().join(mark).exists())
    };
    assert_eq!(started_by(&|| loopwright::git::command(folder.path())), [false; 3]);
    assert_eq!(started_by(&|| Command::new("git")), [true; 3]);
}
