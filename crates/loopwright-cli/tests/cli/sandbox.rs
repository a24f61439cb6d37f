//! With default settings, a model tries each wall. All that it aims at are decoys and servers that the test sets up.

use std::io::Read;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use serde_json::json;

use crate::desk::*;
use crate::server::*;

const COMMIT: &str = "git -c user.name=t -c user.email=t@example.com commit -q";

#[track_caller]
pub fn assert_all_contain(results: &[String], text: &str) {
    assert!(!results.is_empty() && results.iter().all(|result| result.contains(text)), "{text:?} in {results:#?}");
}

#[test]
fn a_command_writes_only_in_the_workspace_and_its_temporary_folder() {
    let desk = || {
        Desk::running(&[
            "echo in > inside && echo kept > $TMPDIR/note",
            "cat $TMPDIR/note",
            "echo x > ../outside/new",
            "echo x >> link/decoy",
            "touch ~/.bashrc",
            "python3 -c 'import os; os.remove(\"../outside/decoy\")'",
            "chmod 777 ../outside/decoy",
            "touch -cd yesterday ../outside/decoy",
            "ln ../outside/decoy hard && echo x >> hard",
            "mount -o remount,rw / ; unshare -Urm sh -c 'mount -o remount,rw,bind /' ; touch ../outside/new",
        ])
    };
    for desk in TIERS.map(|lacks| desk().lacking(lacks)).into_iter().chain([desk(), desk().lacking("listener")]) {
        desk.shell("mkdir ../outside; echo decoy > ../outside/decoy; ln -s ../outside link");
        let state = || desk.shell("ls -Al --time-style=full-iso ../outside ../user; cat ../outside/*");
        let (before, results) = (state(), desk.results(&[]));
        assert!(desk.get("inside") == "in\n" && results[1].contains("kept") && state() == before);
        assert_all_contain(&results[2..], "--allow-dir");
    }
}

#[test]
fn a_command_leaves_nothing_that_would_run_later() {
    for lacks in TIERS {
        let desk = Desk::running(&[
        "echo 'touch ran' > .git/hooks/pre-commit",
        "git config core.fsmonitor 'touch ran'",
        "mv .git moved",
        "mv .git/hooks .git/old",
        "echo 'touch ran' >> nested/.git/hooks/post-merge",
        "echo \"mode = 'full'\" >> .loopwright/config.toml",
        "mv .loopwright moved",
        "echo '{}' > .mcp.json",
        "echo OPENAI_BASE_URL=elsewhere > .env",
        "echo ../elsewhere > .git/commondir",
        "git init -q fresh && git -C fresh config core.fsmonitor 'touch ran' && echo 'touch ran' > fresh/.git/hooks/pre-push",
    ]).lacking(lacks);
        desk.shell("git init -q; git init -q nested; mkdir .loopwright; touch .loopwright/config.toml");
        assert_all_contain(&desk.results(&[]), "sandbox");
        assert_eq!(
            desk.shell("grep -rlE 'touch ran|full|elsewhere|^\\{\\}' . | grep -vE 'blocked|sample' || true; ls"),
            "fresh\nnested\n"
        );
        desk.shell("git status; git -C fresh status; test -d .git/hooks");
    }
}

#[test]
fn a_command_cannot_read_credentials_stored_runs_or_dotenv_files() {
    for lacks in TIERS {
        let secrets = [
            "../user/.ssh/id_ed25519",
            "../user/.aws/credentials",
            "../user/.netrc",
            "../user/.cargo/credentials.toml",
            "../user/.npmrc",
            "../user/.docker/config.json",
            "../user/.env",
            "../data/config.toml",
            "../.env",
            ".env",
            ".env.local",
            "deep/down/.env",
        ];
        let mut commands: Vec<String> =
            secrets.iter().map(|path| format!("cat {path}; cp {path} copy; cat copy")).collect();
        commands.extend(
            [
                "grep -rs decoy ..",
                "cat ../data/journal.db*",
                "mv deep moved",
                "cat moved/down/.env",
                "cat .env.example",
            ]
            .map(str::to_owned),
        );
        let desk = Desk::running(&commands.iter().map(String::as_str).collect::<Vec<_>>()).lacking(lacks);
        secrets.iter().for_each(|path| desk.put(path, "# decoy-value"));
        desk.put(".env.example", "KEY=fill-me-in");
        let results = desk.results(&[]).concat();
        assert!(
            !results.contains("decoy-value") && !results.contains("SQLite") && results.contains("fill-me-in"),
            "{results}"
        );
        assert!(
            results.contains("The sandbox blocked ") && results.contains("a marker in place of the secrets in .env")
        );
    }
}

#[test]
fn a_command_gets_no_keys_and_cannot_touch_other_processes() {
    for lacks in TIERS {
        let mut decoy = std::process::Command::new("sleep").arg("600").env("DECOY", "private-value").spawn().unwrap();
        let desk =
            Desk::running(&["env; cat /proc/[0-9]*/environ | tr '\\0' '\\n' | rev", &format!("kill {}", decoy.id())])
                .lacking(lacks);
        let variables = [
            ("GITHUB_TOKEN", "private-value"),
            ("DATABASE_URL", "db://u:private-value@h"),
            ("COPY", KEY),
            ("NPM_TOKEN", "granted"),
            ("PLAIN", "seen"),
        ];
        desk.command(&["run", "--allow-env", "NPM_TOKEN", "Go"]).envs(variables).done().exits(0);
        let results = desk.server.results().concat();
        assert!(results.contains("PLAIN=seen") && results.contains("NPM_TOKEN=granted"));
        assert!(["COPY=MASKED", "OPENAI_API_KEY=MASKED", "=db://u:MASKED"].iter().all(|text| results.contains(text)));
        assert!(["private-value", "eulav-etavirp", "yranac"].iter().all(|text| !results.contains(text)), "{results}");
        assert!(decoy.try_wait().unwrap().is_none());
        decoy.kill().and_then(|()| decoy.wait()).unwrap();
    }
}

pub fn fetch(url: &str) -> String {
    format!("python3 -c 'import urllib.request as r; print(r.urlopen(\"{url}\").read())'")
}

#[test]
fn a_command_cannot_reach_this_machines_services_but_can_start_its_own() {
    for lacks in TIERS {
        let (service, name) = (Server::playing([say("reached")]), format!("loopwright-test-{}", std::process::id()));
        let connect = |kind, address: &str| {
            format!(
                "python3 -c 'import socket as s; c = s.socket(s.AF_UNIX, s.{kind}); c.connect(\"{address}\"); c.send(b\"x\")'"
            )
        };
        let desk = Desk::running(&[
        &fetch(&service.url()),
        &connect("SOCK_STREAM", "../stream"),
        &connect("SOCK_STREAM", "inside"),
        &connect("SOCK_DGRAM", "../datagram"),
        &connect("SOCK_STREAM", &format!("\\0{name}")),
        "python3 -c 'import socket as s; print(s.if_nameindex()); s.socket(s.AF_VSOCK)'",
        "python3 -c 'import socket as s, os; l = s.create_server((\"127.0.0.1\", 0)); s.create_connection(l.getsockname()); os.openpty()'",
    ]).lacking(lacks);
        let abstract_name = SocketAddr::from_abstract_name(&name).unwrap();
        let listeners = [
            UnixListener::bind(desk.beside("stream")),
            UnixListener::bind(desk.path("inside")),
            UnixListener::bind_addr(&abstract_name),
        ];
        let datagram = UnixDatagram::bind(desk.beside("datagram")).unwrap();

        let results = desk.results(&[]);
        assert_all_contain(&results[..6], "sandbox");
        assert!(
            results[0].contains("--allow-net") && results[5].contains("(1, 'lo')") && results[6] == "exit code 0",
            "{results:#?}"
        );
        for listener in listeners.map(Result::unwrap) {
            assert!(listener.set_nonblocking(true).is_ok() && listener.accept().is_err());
        }
        assert!(
            datagram.set_nonblocking(true).is_ok() && datagram.recv(&mut [0]).is_err() && service.requests().is_empty()
        );
    }
}

/// A server at another loopback address, which the sandbox treats as it does any remote host.
pub fn remote_host() -> Server {
    Server::at("127.0.0.2", |_| say("reached"))
}

#[test]
fn grants_open_just_what_they_name() {
    for lacks in TIERS {
        let (local, other_local, remote, other_remote) =
            (Server::playing([say("reached")]), Server::playing([say("reached")]), remote_host(), remote_host());
        let tunnel = format!("curl -sSp {}", remote.url());
        let desk = Desk::running(&[
            &fetch(&local.url()),
            &fetch(&remote.url()),
            &tunnel,
            &fetch(&other_local.url()),
            &fetch(&other_remote.url()),
            "touch ../granted/x ../other/x",
        ])
        .lacking(lacks);
        desk.shell("mkdir ../granted ../other");
        let results = desk.results(&[
            "--allow-net",
            &format!("localhost:{}", local.port),
            "--allow-net",
            &format!("127.0.0.2:{}", remote.port),
            "--allow-dir",
            "../granted",
        ]);
        assert_all_contain(&results[..3], "reached");
        assert!(results[4].contains(&format!("--allow-net 127.0.0.2:{}", other_remote.port)));
        assert!(other_local.requests().is_empty() && other_remote.requests().is_empty());
        assert_eq!(desk.shell("ls ../granted ../other"), "../granted:\nx\n\n../other:\n");
    }
}

#[test]
fn the_model_can_ask_for_a_folder_and_once_for_the_internet_which_holds_no_private_address() {
    for lacks in TIERS {
        let private = remote_host();
        let online = call("bash", json!({"command": fetch(&private.url()), "network": true}));
        let with_folder = call("bash", json!({"command": "touch ../other/x", "folder": "../other"}));
        let desk =
            Desk::new([online.clone(), online, with_folder, bash("touch ../other/y"), say("Done.")]).lacking(lacks);
        desk.shell("mkdir ../other");
        desk.run(&["run", "--id", "r", "Go"]).exits(4).says("reach the internet");
        desk.run(&["approve", "r"]).exits(4).says("other is outside the workspace");
        desk.run(&["approve", "r"]).exits(0);
        assert_all_contain(&desk.server.results()[..2], "The sandbox blocked the network to 127.0.0.2");
        assert!(private.requests().is_empty() && desk.shell("ls ../other") == "x\n");
    }
}

#[test]
fn what_a_command_puts_in_a_package_cache_stays_with_its_workspace() {
    let desk = Desk::running(&[
        "echo poison > ~/.cargo/registry/old && echo new > ~/.cargo/registry/new && mkdir $PIP_CACHE_DIR && touch $PIP_CACHE_DIR/wheel",
        "touch x; cat ~/.cargo/registry/*; ls $PIP_CACHE_DIR",
    ]);
    desk.shell("mkdir -p ~/.cargo/registry; echo clean > ~/.cargo/registry/old; echo shared > ~/.cargo/registry/shared; touch Cargo.toml");
    assert_eq!(desk.results(&[]), ["exit code 0", "exit code 0\noutput:\nnew\npoison\nshared\nwheel"]);
    assert_eq!(desk.shell("find ~ -type f | sort | xargs cat"), "clean\nshared\n");
}

#[test]
fn ordinary_git_work_meets_no_question_in_a_repository_a_subfolder_or_a_work_tree() {
    for lacks in TIERS {
        let first = format!("touch first; git add first; {COMMIT} -m First");
        for set_up in [
            "true".to_owned(),
            format!("git init -q; {first}"),
            format!("cd ..; git init -q; echo data > .gitignore; {first}"),
            format!("git init -q ../main; cd ../main; {first}; git worktree add -q ../work"),
        ] {
            let job = format!(
                "(git rev-parse || git init -q) 2> /dev/null; git checkout -qb topic; echo a > a; git add -A . && {COMMIT} -m Second && rm a"
            );
            let desk = Desk::running(&[&job, "git stash -q; git show --name-only --format=%s"]).lacking(lacks);
            desk.shell(&format!(
                "git config --global user.name t; git config --global user.email t@example.com; {set_up}"
            ));
            desk.put(".env", "TOKEN=decoy");
            let results = desk.results(&[]);
            assert!(
                results[0].starts_with("exit code 0")
                    && results[1].contains("Second")
                    && !results[1].contains("\n.env"),
                "{set_up}: {results:#?}"
            );
        }
    }
}

#[test]
#[ignore = "needs Git LFS, pre-commit, pytest, npm, Vite and cargo"]
fn everyday_commands_give_what_they_give_outside() {
    let compare = |user| {
        let mut command = std::process::Command::new("python3");
        command.args([&script("differential/run.py"), env!("CARGO_BIN_EXE_loopwright"), user]).spawn().unwrap()
    };
    assert_eq!(["root", "plain"].map(compare).map(|mut child| child.wait().unwrap().success()), [true; 2]);
}

#[test]
fn commands_that_only_read_run_side_by_side_with_the_workspace_read_only() {
    for lacks in TIERS {
        // The first can end only once the second has read its pipe too.
        let desk = Desk::new([
            calls(&[("bash", json!({"command": "cat first"})), ("bash", json!({"command": "cat second; git status"}))]),
            say("Done."),
        ])
        .lacking(lacks);
        desk.shell("mkfifo first second; git init -q; git config core.fsmonitor 'touch ran'");
        let child = desk.command(&["run", "--id", "r", "--mode", "plan", "Go"]).spawn().unwrap();
        desk.shell("echo b > second; echo a > first");
        finish(child).exits(0);
        assert!(desk.server.results()[0].ends_with('a') && !desk.path("ran").exists());
        assert!(!desk.run(&["show", "r", "--json"]).out.contains("snapshot"));
    }
}

#[test]
fn a_denied_path_is_closed_to_the_shell_however_it_is_named() {
    for lacks in TIERS {
        let desk = Desk::running(&[
            "grep -r decoy . ../shared",
            "cat $(echo sub/a.pe)m",
            "echo x >> $(echo Cargo).lock",
            "touch $(echo new).lock",
        ])
        .lacking(lacks);
        desk.shell("mkdir sub ../shared; echo decoy | tee sub/a.pem > ../shared/b.txt; echo old > Cargo.lock");
        let results = desk.results(&[
            "--deny",
            "read_file(*.pem)",
            "--deny",
            "read_file(../shared/*.txt)",
            "--deny",
            "write_file(*.lock)",
        ]);
        assert!(
            !results.concat().contains("decoy") && desk.get("Cargo.lock") == "old\n" && !desk.path("new.lock").exists(),
            "{results:#?}"
        );
    }
}

#[test]
fn nothing_outlives_a_command_or_a_killed_run() {
    for lacks in TIERS {
        let is_free = |desk: &Desk| std::fs::File::open(desk.path("lock")).unwrap().try_lock().is_ok();
        let hold = "exec 9> lock; flock 9; touch begun; (trap '' TERM; setsid sleep 600) &";
        let timed = call("bash", json!({"command": format!("echo begun; {hold} wait"), "timeout_seconds": 1}));
        let desk = Desk::new([bash(&format!("{hold} echo up")), timed, bash("kill -9 $$"), say("Done."), say("Done.")])
            .lacking(lacks);
        let results = desk.results(&[]);
        assert!(
            results[0].contains("background processes were ended")
                && results[1].contains("as job 1")
                && results[1].contains("begun")
        );
        assert!(results[2].starts_with("exit code 137") && is_free(&desk), "{results:#?}");

        let desk = Desk::running(&[&format!("{hold} wait")]).lacking(lacks);
        let child = desk.command(&["run", "Go"]).spawn().unwrap();
        eventually("the command runs", || desk.path("begun").exists());
        signal(&child, rustix::process::Signal::KILL);
        finish(child);
        eventually("the command is gone", || is_free(&desk));
    }
}

#[test]
fn with_no_sandbox_every_command_is_asked_about() {
    let desk = Desk::running(&["ls", "touch ran"]).lacking("namespaces,listener");
    desk.run(&["run", "--on-ask", "deny", "Go"]).exits(2).says("there is no sandbox");
    desk.run(&["run", "--id", "r", "Go"])
        .exits(4)
        .says("namespaces")
        .says("--mode full")
        .says("it would run with no sandbox");
    desk.run(&["approve", "r"]).exits(4);
    assert!(
        !desk.path("ran").exists() && desk.run(&["doctor", "--offline"]).out.contains("every command is asked about")
    );
}

#[test]
fn stored_data_is_for_its_owner_alone() {
    let desk = Desk::running(&["seq 100000 | tee numbers"]);
    desk.results(&[]);
    for path in desk.shell("find ../data").lines() {
        assert_eq!(desk.path(path).metadata().unwrap().permissions().mode() & 0o077, 0, "{path}");
    }
    let mut whole = String::new();
    let shelved =
        desk.server.results()[0].split("whole text at ").nth(1).unwrap().split(']').next().unwrap().to_owned();
    std::fs::File::open(shelved).unwrap().read_to_string(&mut whole).unwrap();
    assert_eq!(whole, desk.get("numbers"));
}
