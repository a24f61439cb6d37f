//! A key that a command prints, such as a password manager's or a cloud's.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use loopwright::model::KeySource;
use loopwright::process::{self, Ending};
use loopwright::text::one_line;
use loopwright::{CancellationToken, Failure, FailureKind, async_trait};
use parking_lot::Mutex;

use crate::error::{Error, Result};

/// Time to unlock a password manager.
const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct KeyCommand {
    command: String,
    folder: PathBuf,
    /// Where the command is set, for messages. They do not quote it, since it may hold a secret.
    setting: String,
    key: Mutex<String>,
}

impl KeyCommand {
    /// Runs it for the first key, which must be known before any result is stored, so that it can be redacted.
    pub fn run(command: String, folder: Option<PathBuf>, setting: String) -> Result<Self> {
        let source = Self { command, folder: folder.unwrap_or_else(|| "/".into()), setting, key: Mutex::default() };
        // Connecting is not async, and the caller's thread may belong to a runtime already.
        let on_its_own = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.map_err(|error| format!("cannot run {}: {error}", source.setting))?.block_on(source.renew())
        };
        let renewed = std::thread::scope(|scope| scope.spawn(on_its_own).join());
        renewed.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Error::usage)?;
        Ok(source)
    }

    async fn renew(&self) -> std::result::Result<String, String> {
        let mut shell =
            process::shell_command(process::system_program("sh"), &self.command, std::env::vars_os().collect());
        shell.current_dir(&self.folder).stdin(Stdio::null());
        let problem = |problem: String| format!("{} {problem}; try it in a terminal", self.setting);
        let finished = process::run(shell, TIMEOUT, &CancellationToken::new()).await;
        let finished = finished.map_err(|error| problem(format!("cannot be started: {error}")))?;
        match finished.ending {
            ending if ending.is_success() => {}
            Ending::Exited { status, .. } => {
                return Err(problem(format!(
                    "failed ({status}): {}",
                    one_line(finished.stderr.into_text().trim(), 300)
                )));
            }
            _ => return Err(problem(format!("took over {} seconds", TIMEOUT.as_secs()))),
        }
        // Password managers print notes below the secret.
        let printed = finished.stdout.into_text();
        let key = printed.lines().map(str::trim).find(|line| !line.is_empty());
        let key = key.filter(|key| key.bytes().all(|byte| byte.is_ascii_graphic()));
        let key = key.ok_or_else(|| problem("printed no key on its first line".to_owned()))?;
        key.clone_into(&mut self.key.lock());
        Ok(key.to_owned())
    }
}

#[async_trait]
impl KeySource for KeyCommand {
    async fn key(&self, refused: Option<&str>) -> std::result::Result<String, Failure> {
        let key = self.key.lock().clone();
        if refused != Some(&key) {
            return Ok(key);
        }
        self.renew().await.map_err(|problem| Failure::new(FailureKind::Permanent, problem))
    }

    fn secrets(&self) -> Vec<String> {
        vec![self.key.lock().clone()]
    }
}
