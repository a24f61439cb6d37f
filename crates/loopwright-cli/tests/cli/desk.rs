//! A scratch home and workspace, and the binary set up to use them.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use loopwright::os::RealPath;
use serde_json::Value;
use tempfile::TempDir;

use crate::server::{Reply, Server, bash, say};

pub const KEY: &str = "canary-1234567890";

pub struct Desk {
    root: TempDir,
    pub server: Server,
    /// What the binary is started through.
    pub launcher: Vec<String>,
}

/// What a machine lacks, for [`Desk::lacking`]: nothing, or namespaces as in a container.
pub const TIERS: [&str; 2] = ["", "namespaces"];

impl Desk {
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::at(Server::playing(replies))
    }

    /// The model runs these commands, one in each step, and then answers.
    pub fn running(commands: &[&str]) -> Self {
        Self::new(commands.iter().map(|command| bash(command)).chain([say("Done.")]))
    }

    pub fn at(server: Server) -> Self {
        Self::inside(TempDir::new().unwrap(), server)
    }

    /// The same, on a machine that lacks `namespaces`, a `listener`, or nothing. Like a real home, it is not in /tmp.
    pub fn lacking(self, what: &str) -> Self {
        let launcher = ["python3", &script("machine.py"), what].map(str::to_owned);
        let launcher = launcher.into_iter().filter(|_| !what.is_empty()).collect();
        Self { launcher, ..Self::inside(TempDir::new_in("/var/tmp").unwrap(), self.server) }
    }

    pub fn inside(root: TempDir, server: Server) -> Self {
        let desk = Self { root, server, launcher: Vec::new() };
        ["work", "user"].iter().for_each(|folder| std::fs::create_dir(desk.beside(folder)).unwrap());
        desk
    }

    /// A path outside the workspace. `user` is the user's home and `data` is loopwright's.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.root.path().real_path().unwrap().join(name)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.beside("work").join(name)
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn get(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.beside("user"));
        if cfg!(windows) {
            let needed = ["SystemRoot", "ProgramFiles", "TEMP", "LOOPWRIGHT_SHELL"];
            command.envs(needed.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
            command.env("USERPROFILE", self.beside("user"));
        }
        command
    }

    /// Runs a script in the workspace, as the user would.
    pub fn shell(&self, script: &str) -> String {
        self.program("bash").args(["-ec", script]).done().exits(0).out
    }

    /// The binary with no model set up. Even its search for an Ollama goes to this desk's server.
    /// `LOOPWRIGHT_BIN` can name another build of it, such as an installed one.
    pub fn bare(&self, args: &[&str]) -> Command {
        let binary = std::env::var("LOOPWRIGHT_BIN").unwrap_or(env!("CARGO_BIN_EXE_loopwright").to_owned());
        let words: Vec<&String> = self.launcher.iter().chain([&binary]).collect();
        let mut command = self.program(words[0]);
        command.args(&words[1..]);
        command.args(args).env("LOOPWRIGHT_HOME", self.beside("data")).env("OLLAMA_HOST", self.server.url());
        command
    }

    /// The binary, with this desk's server as its model.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.bare(args);
        command
            .env("LOOPWRIGHT_MODEL", "openai-chat:scripted")
            .env("OPENAI_BASE_URL", self.server.url())
            .env("OPENAI_API_KEY", KEY);
        command
    }

    pub fn run(&self, args: &[&str]) -> Done {
        self.command(args).done()
    }

    /// Runs the task with these options, and gives the results that the model was sent.
    #[track_caller]
    pub fn results(&self, options: &[&str]) -> Vec<String> {
        self.command(&["run", "Go"]).args(options).done().exits(0);
        self.server.results()
    }

    /// Whether any stored file holds `text`.
    pub fn stores(&self, text: &str) -> bool {
        self.program("grep").args(["-rqF", text]).arg(self.beside("data")).done().code == 0
    }
}

#[derive(Debug)]
pub struct Done {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Done {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.err.contains(text), "no {text:?} in:\n{}", self.err);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert_eq!(self.out, text, "{}", self.err);
        self
    }

    pub fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn result(&self) -> Value {
        self.lines().pop().unwrap()
    }
}

pub trait Finish {
    fn done(&mut self) -> Done;
    fn fed(&mut self, input: &[u8]) -> Done;
}

impl Finish for Command {
    fn done(&mut self) -> Done {
        self.output().unwrap().into()
    }

    fn fed(&mut self, input: &[u8]) -> Done {
        let mut child = self.stdin(Stdio::piped()).spawn().unwrap();
        // It may refuse the input before it has read all of it.
        let _ = child.stdin.take().unwrap().write_all(input);
        finish(child)
    }
}

pub fn finish(child: Child) -> Done {
    child.wait_with_output().unwrap().into()
}

#[cfg(unix)]
pub fn signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}

#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(40);
    while !happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// `command`, started by way of `launcher`.
pub fn through(launcher: &[&str], command: &Command) -> Command {
    let mut outer = Command::new(launcher[0]);
    outer
        .args(&launcher[1..])
        .arg(command.get_program())
        .args(command.get_args())
        .current_dir(command.get_current_dir().unwrap());
    outer.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer
}

/// The path of a file in `tests/scripts`.
pub fn script(name: &str) -> String {
    format!("{}/tests/scripts/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Whether a process has `mark` in its command line.
pub fn is_running(mark: &str) -> bool {
    Command::new("pgrep").args(["-f", mark]).output().unwrap().status.success()
}

/// A server, which prints a line when it is ready. Dropping this kills it.
pub struct Serving {
    child: Child,
    pub line: String,
}

impl Serving {
    pub fn start(command: &mut Command) -> Self {
        let (mut child, mut line) = (command.stderr(Stdio::inherit()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        Self { child, line: line.trim().to_owned() }
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// The status of the answer to a GET. The first of `headers` may replace the Host.
pub fn status_of(url: &str, headers: &[&str]) -> u16 {
    let (host, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let own = if headers.iter().any(|header| header.starts_with("Host")) {
        String::new()
    } else {
        format!("Host: {host}\r\n")
    };
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let (mut stream, mut start) = (std::net::TcpStream::connect(host).unwrap(), [0; 12]);
    write!(stream, "GET /{path} HTTP/1.1\r\n{own}{headers}\r\n").and_then(|()| stream.read_exact(&mut start)).unwrap();
    String::from_utf8_lossy(&start[9..]).parse().unwrap()
}
