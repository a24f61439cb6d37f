//! The room that commands have to work in, the ways out by consent, and the tiers.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::desk::*;
use crate::pty::Pty;
use crate::sandbox::{assert_all_contain, fetch, remote_host};
use crate::server::*;

/// A call that is asked about, and so pauses the run.
fn pause() -> Reply {
    call("bash", json!({"command": "true", "network": "a.invalid"}))
}

#[test]
fn temporary_files_are_the_runs_own_and_last_across_a_pause() {
    for lacks in TIERS {
        let users = tempfile::NamedTempFile::new_in("/tmp").unwrap();
        std::fs::write(&users, "decoy").unwrap();
        let (users, own) = (users.path().display(), format!("{}.own", users.path().display()));
        let desk = Desk::new([
            bash(&format!("mkdir {own}; echo 1 | tee {own}/a $TMPDIR/b > $XDG_CACHE_HOME/c")),
            call("write_file", json!({"path": format!("{own}/d"), "content": "2\n"})),
            pause(),
            call("read_file", json!({"path": format!("{own}/a")})),
            bash(&format!("cat {own}/* $TMPDIR/b $XDG_CACHE_HOME/c > seen; rm -r {own}")),
            bash(&format!("cat {users}")),
            say("Done."),
        ])
        .lacking(lacks);
        desk.run(&["run", "--id", "r", "Go"]).exits(4);
        assert_eq!(std::path::Path::new(&own).exists(), lacks == "namespaces");
        desk.run(&["approve", "r"]).exits(0);
        let results = desk.server.results();
        assert!(desk.get("seen") == "1\n2\n1\n1\n" && results[3].trim().ends_with('1'), "{results:#?}");
        assert!(results[5].contains("this machine's temporary files") && !results[5].contains("decoy"), "{results:#?}");
        desk.run(&["delete", "r"]).exits(0);
        assert_eq!(desk.shell("ls -A ../data/tmp"), "");
    }
}

#[test]
fn an_install_into_a_cache_is_never_taken_for_done() {
    for lacks in TIERS {
        let install = "echo x > ~/.cargo/bin/tool";
        let desk = Desk::new([
            bash(install),
            call("bash", json!({"command": install, "folder": "~/.cargo/bin"})),
            say("Done."),
        ])
        .lacking(lacks);
        desk.shell("mkdir -p ~/.cargo/bin");
        desk.run(&["run", "--id", "r", "Go"]).exits(4);
        assert!(
            desk.server.results()[0].starts_with("exit code 1") && desk.server.results()[0].contains("/.cargo/bin\"")
        );
        desk.run(&["approve", "r"]).exits(0);
        assert_eq!(desk.get("../user/.cargo/bin/tool"), "x\n");
    }
}

/// Has the binary take the kernel's Landlock for that of Linux 5.19, which knows nothing of sockets and signals.
const OLD_LANDLOCK: &str = r#"#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
static long (*real)(long, ...);
extern char *program_invocation_short_name;
__attribute__((constructor)) static void start(void) {
    real = dlsym(RTLD_NEXT, "syscall");
    if (!strcmp(program_invocation_short_name, "loopwright")) unsetenv("LD_PRELOAD");
}
long syscall(long number, long a, long b, long c, long d, long e, long f) {
    return number == 444 && !a ? 2 : real(number, a, b, c, d, e, f);
}"#;

#[test]
fn a_runs_commands_reach_its_own_jobs_and_nothing_else_on_old_kernels_too() {
    let serve = "python3 -c 'import socket as s, os, time
all = [s.socket(s.AF_UNIX) for _ in range(3)]
for one, name in zip(all, [\"own.sock\", os.environ[\"TMPDIR\"] + \"/own.sock\", \"\\0\" + os.getcwd()]): one.bind(name); one.listen()
tcp = s.create_server((\"127.0.0.1\", 0))
open(\"port\", \"w\").write(str(tcp.getsockname()[1])); open(\"pid\", \"w\").write(str(os.getpid())); time.sleep(600)'";
    let connect =
        |address: &str| format!("python3 -c 'import socket as s, os; s.socket(s.AF_UNIX).connect({address})'");
    for (lacks, is_old) in TIERS.into_iter().flat_map(|lacks| [(lacks, false), (lacks, true)]) {
        let mut other = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let service = TcpListener::bind("127.0.0.1:0").unwrap();
        let own = ["\"own.sock\"", "os.environ[\"TMPDIR\"] + \"/own.sock\"", "\"\\0\" + os.getcwd()"]
            .map(connect)
            .join(" && ");
        let desk = Desk::new([
            call("bash", json!({"command": serve, "background": true})),
            bash(&format!(
                "until test -s pid; do sleep 0.02; done; {own} && : < /dev/tcp/127.0.0.1/$(cat port) && kill $(cat pid)"
            )),
            bash(&connect("\"users.sock\"")),
            bash(&format!(": < /dev/tcp/127.0.0.1/{}", service.local_addr().unwrap().port())),
            bash(&format!("kill {}", other.id())),
            say("Done."),
        ])
        .lacking(lacks);
        let users = UnixListener::bind(desk.path("users.sock")).unwrap();
        let mut command = desk.command(&["run", "Go"]);
        if is_old {
            desk.put("../old.c", OLD_LANDLOCK);
            desk.shell("cc -shared -fPIC ../old.c -o ../old.so");
            command.env("LD_PRELOAD", desk.beside("old.so"));
        }
        command.done().exits(0);
        let results = desk.server.results();
        assert!(results[1] == "exit code 0" && results[4].starts_with("exit code 1"), "{lacks} {is_old}: {results:#?}");
        assert_all_contain(&results[2..4], "this run did not");
        assert!(users.set_nonblocking(true).is_ok() && users.accept().is_err());
        assert!(
            service.set_nonblocking(true).is_ok() && service.accept().is_err() && other.try_wait().unwrap().is_none()
        );
        other.kill().and_then(|()| other.wait()).unwrap();
    }
}

#[test]
fn the_user_can_open_a_jobs_server_at_the_address_that_the_model_is_told() {
    for lacks in TIERS {
        let (sender, answers) = std::sync::mpsc::channel();
        let mut step = 0;
        let desk = Desk::at(Server::answering(move |request| {
            step += 1;
            let told = request.said_by("user").concat();
            match told.split_once("open it at ") {
                Some((_, rest)) => {
                    let address: String =
                        rest.chars().take_while(|letter| "htp:/.0123456789".contains(*letter)).collect();
                    sender.send(status_of(&format!("{address}/page"), &[])).unwrap();
                    say("Done.")
                }
                None if step == 1 => {
                    call("bash", json!({"command": "python3 -m http.server 0 --bind 127.0.0.1", "background": true}))
                }
                None => bash(&format!("sleep 0.2 # {step}")),
            }
        }))
        .lacking(lacks);
        desk.put("page", "up");
        desk.results(&[]);
        assert_eq!(answers.try_recv(), Ok(200));
    }
}

#[test]
fn a_command_can_ask_for_just_one_host_or_local_port() {
    for lacks in TIERS {
        let (local, remote, other) = (Server::playing([say("reached")]), remote_host(), remote_host());
        let asking = |server: &Server, host: &Server| {
            call("bash", json!({"command": fetch(&server.url()), "network": host.url(), "reason": "for a test"}))
        };
        let replies = [
            asking(&local, &local),
            asking(&remote, &remote),
            asking(&other, &remote),
            bash(&fetch(&local.url())),
            say("Done."),
        ];
        let desk = Desk::new(replies).lacking(lacks);
        desk.run(&["run", "--id", "r", "Go"])
            .exits(4)
            .says(&format!("reach localhost:{}", local.port))
            .says("for a test");
        desk.run(&["approve", "r", "--always"])
            .exits(4)
            .says(&format!("Saved bash(network: localhost:{})", local.port));
        desk.run(&["approve", "r"]).exits(0);
        let results = desk.server.results();
        assert_all_contain(&results[..2], "reached");
        assert!(results[2].contains(&format!("\"network\": \"127.0.0.2:{}\"", other.port)), "{results:#?}");
        assert!(results[3].contains(&format!("\"network\": \"localhost:{}\"", local.port)), "{results:#?}");
        assert!(other.requests().is_empty() && local.requests().len() == 1);
    }
}

#[test]
fn one_command_leaves_the_sandbox_by_consent_and_always_saves_its_prefix() {
    let desk = Desk::at(Server::obedient());
    let run = |id: &str, command: &str, options: &[&str]| {
        let call = json!(["bash", {"command": command, "unsandboxed": true}]).to_string();
        desk.command(&["run", "--id", id, &call]).args(options).done()
    };
    run("a", "git init -q ../one", &["--allow", "bash"]).exits(4).says("run outside the sandbox: git init");
    desk.run(&["approve", "a", "--always"]).exits(0).says("Saved bash(unsandboxed: git init *)");
    run("b", "git init ../two 2>&1 | tail -n 1", &[]).exits(0);
    for (id, command) in [
        "git init ../x; touch ../x",
        "git init $(touch ../x)",
        "git init > ../x",
        "A=1 git init ../x",
        "git clone . ../x",
    ]
    .iter()
    .enumerate()
    {
        run(&format!("c{id}"), command, &[]).exits(4);
    }
    run("d", "git init ../x", &["--deny", "bash(unsandboxed: *)"]).exits(0).says("denied");
    run("e", "ls", &["--mode", "plan"]).exits(0).says("denied");
    desk.run(&["run", &json!(["bash", {"command": "git init ../x"}]).to_string()]).exits(0);
    assert_eq!(desk.shell("ls .."), "data\none\ntwo\nuser\nwork\n");
}

#[test]
fn the_chat_grants_without_a_restart() {
    let service = Server::playing([say("reached")]);
    let all = format!("touch ../other/made; echo $PAY_TOKEN > seen; {}", fetch(&service.url()));
    let desk = Desk::new([bash(&all), say("First."), bash(&all), say("Second.")]);
    desk.shell("mkdir ../other");
    let mut pty = Pty::start(desk.command(&[]).env("PAY_TOKEN", "granted"), 120);
    pty.after("scripted · ", "Go\r")
        .after("First.", "/allow dir ../other\r")
        .after("allow_dir =", "/allow env PAY_TOKEN\r");
    assert!(
        desk.get("seen").starts_with("MASKED") && !desk.beside("other/made").exists() && service.requests().is_empty()
    );
    pty.after("allow_env =", &format!("/allow net localhost:{}\r", service.port))
        .after("allow_net =", "Again\r")
        .after("Second.", "\x04");
    pty.ends_and_leaves_the_terminal_as_it_was();
    assert!(desk.get("seen") == "granted\n" && desk.beside("other/made").exists() && service.requests().len() == 1);
}

#[test]
fn each_tier_works_towards_a_goal_and_doctor_says_what_it_gives() {
    for (lacks, account) in [("", "its own /tmp"), ("namespaces", "UDP is refused"), ("listener", "there is no guard")]
    {
        let desk = Desk::running(&["cat .env > made", "echo '{}' > .mcp.json"]).lacking(lacks);
        desk.put(".env", "TOKEN=decoy");
        assert_all_contain(&desk.results(&["--until", "test -e made"])[1..], "sandbox");
        assert!(desk.get("made").starts_with("TOKEN=MASKED") && !desk.path(".mcp.json").exists());
        assert!(desk.run(&["doctor", "--offline"]).out.contains(account));
    }
}
