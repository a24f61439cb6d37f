//! Rewinding what real commands did, and the questions that are left.

use rustix::process::Signal;
use serde_json::json;

use crate::desk::*;
use crate::server::*;
use crate::terminal::Terminal;

const PROJECT: &str = r#"
    git config --global user.name t; git config --global user.email t@example.com; git init -qb main
    printf 'data/\n*.db\nnode_modules/\n' > .gitignore
    mkdir -p src/deep data; echo a > src/a; echo b > src/deep/b; printf 'c\nb\na\n' > list; ln -s list link
    git add -A; git commit -qm first
    echo only > data/only; echo customers > dev.db; seq 400000 > big; ln src/a twin; cp -r data twins"#;

/// Each name with its kind, mode and content, and what git makes of it all.
const STATE: &str = r#"
    find . -name .git -prune -o -printf '%p %y %m %l\n' | sort
    find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum
    git status --short --branch; git for-each-ref; git stash list; git config --local --list; git fsck --no-dangling"#;

/// Its model runs each task's text as a command.
pub fn obedient() -> Desk {
    Desk::at(Server::answering(|request| match request.messages().last().unwrap()["role"].as_str() {
        Some("tool") => say("Done."),
        _ => bash(request.said_by("user").pop().unwrap().rsplit("\n\n").next().unwrap()),
    }))
}

fn project() -> Desk {
    project_lacking("")
}

fn project_lacking(what: &'static str) -> Desk {
    let desk = obedient().lacking(what);
    desk.shell(PROJECT);
    desk
}

#[test]
fn destructive_commands_run_unasked_and_are_undone_exactly() {
    undo_destructive_commands("", ["auto", "full"]);
}

#[test]
fn so_they_are_without_namespaces() {
    undo_destructive_commands("namespaces", ["auto"; 2]);
}

fn undo_destructive_commands(lacking: &'static str, modes: [&str; 2]) {
    let desk = project_lacking(lacking);
    let before = desk.shell(STATE);
    for (number, command) in [
        "git clean -fdx",
        "sort -o list list; : > dev.db; truncate -s 10 big",
        "echo changed > twin; ln dev.db other; echo lost > other",
        "mv data fixtures; echo more >> fixtures/only; mv big src/",
        "rm -r twins; mv data twins",
        "mv src t; mv data src; mv t data",
        "mkdir t; mv list t/; mv t list; rm link; ln -s big link",
        "mv data big $TMPDIR/ || mv data big ../user; rm -r src",
        "mkdir node_modules; mv data big node_modules; rm -r node_modules",
        "chmod -R go= src data; chmod +x big; sed -i 1d big",
        "python3 -c \"import mmap; f = open('big', 'r+b'); mmap.mmap(f.fileno(), 0)[:2] = b'xx'\"",
        "echo through > link; cd src/deep; exec 3< b; echo reopened > /dev/fd/3",
        "git checkout -qb side; echo 2 > list; git commit -qam second; git tag v1; git remote add o ../o",
        "echo 2 > list; git stash -q; git rm -rq src/deep; git reset -q --hard; git gc -q",
        "touch -r big time; echo x | dd of=big conv=notrunc status=none; touch -r time big",
        "git clone -q . copy; git init -q other; rm -rf other",
    ]
    .into_iter()
    .enumerate()
    {
        let (id, mode) = (number.to_string(), modes[number % 2]);
        desk.run(&["run", "--id", &id, "--mode", mode, command]).exits(0);
        let after = desk.shell(STATE);
        assert!(
            after != before && !desk.server.results()[0].contains("Rewind"),
            "{command}: {:?}",
            desk.server.results()
        );
        desk.run(&["rewind", &id, "--to", "0", "--dry-run"]).exits(0);
        assert_eq!(desk.shell(STATE), after, "{command}");
        for (arguments, wanted) in [("--to=0", &before), ("--undo", &after), ("--to=0", &before)] {
            let done = desk.run(&["rewind", &id, arguments]).exits(0);
            assert!(!done.err.contains("warning"), "{command}, {arguments}: {}", done.err);
            assert_eq!(desk.shell(STATE), *wanted, "{command}, {arguments}");
        }
    }
}

#[test]
fn a_command_that_would_lose_something_for_good_is_stopped_undone_and_asked_about() {
    let desk = project();
    desk.put("keys.txt", KEY);
    let before = desk.shell(STATE);
    let ask = |options: &[&str], command| desk.command(&["run", command]).args(options).done().exits(4);
    ask(&[], "echo once >> list; python3 -c 'import shutil; shutil.rmtree(\".git\", True)'").says("git history");
    ask(&["--workspace", "src"], "cd ..; $(echo rm) -rf .git").says("git history");
    ask(&["--id", "r"], "echo once >> list; rm keys.txt").says("could not restore keys.txt");
    assert_eq!(desk.shell(STATE), before);

    desk.run(&["approve", "r"]).exits(0).says("Rewind cannot restore keys.txt");
    assert!(desk.server.results()[0].contains("Rewind cannot restore keys.txt") && !desk.stores(KEY));
    assert_eq!(desk.get("list"), "c\nb\na\nonce\n");
    desk.run(&["rewind", "r", "--to", "0"]).exits(0).says("keys.txt");
    assert_eq!(desk.get("list"), "c\nb\na\n");
}

#[test]
fn a_cache_goes_with_a_folder_that_the_run_made_but_not_with_one_that_it_moved() {
    let desk = obedient();
    desk.shell("mkdir -p web/node_modules; touch web/a web/node_modules/patched; sleep 0.05");
    desk.run(&["run", "--id", "r", "mkdir -p new/__pycache__; touch new/a new/__pycache__/a; mv web site"]).exits(0);
    desk.run(&["rewind", "r", "--to", "0"]).exits(0).says("site: it still holds node_modules");
    assert_eq!(desk.shell("ls; find . -type f | sort"), "site\nweb\n./site/node_modules/patched\n./web/a\n");
}

#[test]
fn on_a_small_disk_what_does_not_fit_is_asked_about_and_runs_can_be_deleted_when_it_is_full() {
    let desk = obedient();
    let script = r#"
        mkdir ../data; mount -t tmpfs -o size=8m small ../data; truncate -s 9M big
        fill() { cat /dev/zero >> ../data/fill 2> /dev/null; }
        "$0" run 'rm big'; echo "asked $? $(ls)"
        "$0" run --id r 'seq 20000; seq 300000 > new'; "$0" run --id chat 'seq 9000'; fill
        "$0" rewind r --to 0; echo "short $? $(ls new)"
        fill; "$0" delete chat; echo "deleted $?"
        rm ../data/fill; "$0" rewind r --to 0 > /dev/null; echo "finished $? $(ls)""#;
    let done = through(&["unshare", "-Urm", "bash", "-c", script], &desk.command(&[])).done();
    assert_eq!(done.out, "asked 4 big\nDone.\nDone.\nshort 1 new\ndeleted 0\nfinished 0 big\n", "{}", done.err);
}

#[test]
fn git_stays_whole_once_the_user_has_built_on_the_runs_commit() {
    let desk = project();
    desk.run(&["run", "--id", "r", "git checkout -qb side; echo 2 > list; git commit -qam run"]).exits(0);
    desk.shell("echo 2 > src/a; git commit -qam user");
    desk.run(&["rewind", "r", "--to", "0"]).exits(0).says("git stays as it is").says("branch side");
    assert_eq!(desk.shell("git fsck --no-dangling; git log --format=%s; cat list"), "user\nrun\nfirst\nc\nb\na\n");
}

#[test]
fn a_save_during_a_command_is_the_users_even_in_a_file_that_the_command_wrote() {
    let desk = project();
    let command = "echo run > list; echo run > dev.db; sleep 0.5; touch started; until [ -e go ]; do sleep 0.02; done";
    let run = desk.command(&["run", "--id", "r", command]).spawn().unwrap();
    eventually("it starts", || desk.path("started").exists());
    desk.shell("echo user > list; touch go");
    finish(run).exits(0);
    assert!(!desk.run(&["diff", "r"]).out.contains("user"));
    desk.run(&["rewind", "r", "--to", "0"]).exits(0).says("list: someone else");
    assert_eq!(desk.shell("cat list dev.db go"), "user\ncustomers\n");
}

#[test]
fn a_jobs_changes_go_back_to_the_step_at_which_they_happened() {
    let job = "echo early > a; until [ -e go ]; do sleep 0.02; done; echo late > a; touch done";
    let desk = Desk::new([
        call("bash", json!({"command": job, "background": true})),
        bash("until grep -q early a; do sleep 0.02; done; sleep 0.3"),
        bash("touch go; until [ -e done ]; do sleep 0.02; done"),
        say("Done."),
    ]);
    desk.put("a", "first\n");
    desk.run(&["run", "--id", "r", "Go"]).exits(0);
    desk.run(&["rewind", "r", "--to", "2"]).exits(0);
    assert_eq!(desk.shell("ls; cat a"), "a\nearly\n");
    desk.run(&["rewind", "r", "--to", "0"]).exits(0);
    assert_eq!(desk.get("a"), "first\n");
}

#[test]
fn a_service_that_is_no_longer_watched_is_a_gap_that_is_told() {
    let desk = obedient();
    let service = "setsid sh -c 'until [ -e go ]; do sleep 0.02; done; touch late' > /dev/null 2>&1 &";
    let run = desk.run(&["run", "--id", "r", "--mode", "full", service]);
    desk.put("go", "");
    run.exits(0).says("no longer watched");
    eventually("the service writes", || desk.path("late").exists());
    desk.run(&["rewind", "r", "--to", "0"]).exits(0).says("no longer watched");
}

#[test]
fn the_diff_is_a_patch_that_git_applies() {
    let desk = project();
    desk.shell("printf 'caf\\351\\r\\n' > latin; cp -a . ../copy");
    let command = r#"printf 'c\nx' > list; printf 'th\351\r\n' >> latin; chmod +x src/a; mv src/deep moved; rm dev.db link
        echo 1 > link; echo > 'a b'; echo > 'tab	"é'; : > empty; ln -s a src/l; seq 3 >> big"#;
    desk.run(&["run", "--id", "r", command]).exits(0);
    desk.put("../patch", desk.command(&["diff", "r"]).output().unwrap().stdout);
    desk.shell("cd ../copy; git apply ../patch; test -x src/a; diff -r --no-dereference -x .git . ../work");
}

#[test]
fn an_interrupted_rewind_fails_and_is_finished_by_the_next() {
    let desk = obedient();
    desk.shell("for n in $(seq 1000 1999); do mkdir -m 700 $n; echo old > $n/f; done");
    let state = || desk.shell("find . -printf '%p %m %s\\n' | sort");
    let before = state();
    desk.run(&["run", "--id", "r", "--mode", "full", "rm -r *"]).exits(0);
    for interruption in [Signal::INT, Signal::KILL] {
        let rewind = desk.command(&["rewind", "r", "--to", "0"]).spawn().unwrap();
        while !desk.path("1005").exists() {}
        signal(&rewind, interruption);
        assert_ne!(finish(rewind).code, 0);
        assert!(!desk.run(&["rewind", "r", "--to", "0"]).exits(0).err.contains("warning"));
        assert_eq!(state(), before);
        desk.run(&["rewind", "r", "--undo"]).exits(0);
        assert_eq!(desk.shell("ls -A"), "");
    }
}

#[test]
fn where_commands_cannot_be_watched_a_scan_stands_in_and_says_so() {
    let desk = project_lacking("listener");
    desk.shell("truncate -s 11M big");
    let before = desk.shell(STATE);
    assert!(desk.run(&["doctor", "--offline"]).out.contains("scans for changes"));
    for command in ["rm -r data", "rm big", "cd src; rm -rf ../.git", "git clean -fdx", "rm $f", "ls | xargs rm"] {
        desk.run(&["run", "--id", "r", command]).exits(4);
        desk.run(&["delete", "r"]).exits(0);
    }
    let command = "rm dev.db; echo 2 > list; git commit -qam second; python3 -c \"open('big', 'w')\"";
    desk.run(&["run", "--id", "r", command]).exits(0).says("Rewind cannot restore big");
    let mut terminal = Terminal::start(desk.command(&["rewind", "r", "--to", "0"]));
    terminal.answer("Go ahead?", "n\n");
    terminal.finish().exits(1);
    assert!(!desk.path("dev.db").exists());
    assert!(desk.run(&["rewind", "r", "--to", "0"]).exits(0).says("big").out.contains("dev.db (uncertain)"));
    desk.shell("seq 400000 > big; truncate -s 11M big");
    assert_eq!(desk.shell(STATE), before);
}

#[test]
fn the_store_keeps_little_and_gives_all_back() {
    let desk = project();
    let kilobytes = || desk.shell("du -sk ../data").split('\t').next().unwrap().parse::<u64>().unwrap();
    let inode = desk.shell("stat -c %i big");
    desk.shell("mkdir cache; echo 'Signature: 8a477f597d28d172789f06886806bc55' > cache/CACHEDIR.TAG; cp big cache/; cp big log");
    desk.run(&["run", "--id", "empty", "true"]).exits(0);
    let empty = kilobytes();
    desk.run(&["run", "--id", "r", "rm -r cache; mv log moved; cp big $TMPDIR; rm big"]).exits(0);
    assert_eq!(desk.shell("stat -c %i ../data/changes/*/aside/*"), inode);
    for _ in 0..4 {
        desk.run(&["resume", "r", "echo line >> moved; rm -f $TMPDIR/big"]).exits(0);
    }
    assert!(kilobytes() - empty < 2 * 2_700 + 800, "{} KB", kilobytes() - empty);
    assert!(desk.run(&["doctor", "--offline"]).out.contains("MB old contents"));

    desk.run(&["run", "--id", "new", "true"]).exits(0);
    let listed = |options: &[&str]| desk.command(&["list", "--json"]).args(options).done().exits(0).lines().len();
    assert_eq!([listed(&["-n", "2"]), listed(&["CACHE", "rm"]), listed(&["--status", "failed"])], [2, 1, 0]);
    desk.run(&["prune"]).exits(0).prints("");
    desk.run(&["prune", "--max-size", "1"]).exits(2);
    assert!(desk.run(&["prune", "--max-size", "1MB", "--dry-run"]).out.contains("would delete r") && listed(&[]) == 3);
    desk.run(&["prune", "--max-size", "1MB"]).exits(0);
    assert!(listed(&[]) == 1 && kilobytes() < empty + 100);
    desk.run(&["prune", "--older-than", "1ms"]).exits(0);
    assert_eq!(listed(&[]), 0);
}
