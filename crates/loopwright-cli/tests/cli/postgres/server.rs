//! A Postgres server of a test's own, in a scratch folder.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::desk::{eventually, signal};

const NOBODY: u32 = 65534;

pub struct Database {
    folder: TempDir,
    process: Option<Child>,
    options: Vec<String>,
}

impl Database {
    /// It listens only on a socket in its folder.
    pub fn start() -> Self {
        let mut database = Self::stopped();
        database.resume(&[]);
        database
    }

    pub fn stopped() -> Self {
        let database = Self { folder: TempDir::new().unwrap(), process: None, options: Vec::new() };
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(database.folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        database.run(
            "initdb",
            &["--pgdata=data", "--username=shop", "--auth=trust", "--no-sync", "--encoding=UTF8", "--no-locale"],
        );
        database
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn url(&self) -> String {
        format!("postgres://shop@/postgres?host={}", self.folder.path().display())
    }

    /// Debian keeps the server's programs off the `PATH`, and the server refuses to run as root.
    fn program(&self, name: &str) -> Command {
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let found = versions.map(|version| version.path().join("bin").join(name)).find(|path| path.exists());
        let mut command = Command::new(found.unwrap_or(name.into()));
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(self.folder.path());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    #[track_caller]
    pub fn run(&self, program: &str, arguments: &[&str]) -> String {
        let output = self.program(program).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    #[track_caller]
    pub fn sql(&self, query: &str) -> String {
        self.run("psql", &["--no-align", "--tuples-only", "--dbname", &self.url(), "--command", query])
    }

    /// Starts it, with these settings from now on.
    pub fn resume(&mut self, settings: &[&str]) {
        self.options.extend(settings.iter().map(|setting| format!("--{setting}")));
        let mut server = self.program("postgres");
        // Only processes are killed here, so it need not wait for the disk.
        server
            .args(["-D", "data", "--listen_addresses=", "--fsync=off", "-k"])
            .arg(self.folder.path())
            .args(&self.options);
        self.process = Some(server.stderr(Stdio::null()).spawn().unwrap());
        let is_ready =
            || std::fs::read_to_string(self.path("data/postmaster.pid")).is_ok_and(|state| state.contains("ready"));
        eventually("Postgres is ready", is_ready);
    }

    /// Stops it as a crash does, so that it has to recover from its log.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.process.take() {
            signal(&server, Signal::QUIT);
            server.wait().unwrap();
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.crash();
    }
}
