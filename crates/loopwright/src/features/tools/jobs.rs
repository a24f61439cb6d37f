//! Commands in the background. The model reads and stops them with `job`, and hears in its inbox when one ends.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use loopwright::text::{one_line, tail};
use loopwright::{CancellationToken, Scope, Tool, ToolError};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::command::{MOST_OUTPUT, MOST_SECONDS, describe_ending, with_notes};

const MOST_RUNNING: usize = 16;
const MOST_UNREAD: usize = 1 << 20;
const TAIL_IN_THE_NEWS: usize = 2_000;
const LONGEST: Duration = Duration::from_secs(24 * 3600);

/// The jobs of one conversation. Dropping this kills them.
#[derive(Default)]
struct Jobs(Mutex<(BTreeMap<u64, Job>, JoinSet<()>)>);

#[derive(Clone)]
struct Job {
    log: watch::Sender<Log>,
    stop: CancellationToken,
}

#[derive(Default)]
struct Log {
    unread: VecDeque<u8>,
    dropped: usize,
    ending: Option<String>,
    /// Calls that wait for its end, and so will tell of it themselves.
    watchers: usize,
}

impl Log {
    fn append(&mut self, output: &[u8]) {
        self.unread.extend(output);
        let excess = self.unread.len().saturating_sub(MOST_UNREAD);
        self.unread.drain(..excess);
        self.dropped += excess;
    }
}

pub(super) fn start(script: &str, limit: Option<Duration>, scope: &Scope) -> Result<String, ToolError> {
    let jobs = scope.conversation_state::<Jobs>();
    let (table, tasks) = &mut *jobs.0.lock();
    if table.values().filter(|job| job.log.borrow().ending.is_none()).count() >= MOST_RUNNING {
        return Err(ToolError::new(format!("{MOST_RUNNING} jobs are running already. Stop one first.")));
    }
    let running = scope.spawn_shell(script)?;

    // Numbers go on after a restart, so that an old one never means a new job.
    let noted = scope.recall("jobs").and_then(|count| count.as_u64());
    let id = noted.max(table.keys().next_back().copied()).unwrap_or(0) + 1;
    let job = Job { log: watch::Sender::default(), stop: CancellationToken::new() };
    table.insert(id, job.clone());
    scope.note("jobs", id);
    scope.load_tool("job");

    // The task holds no scope, which would keep the conversation, and so the job itself, alive.
    let (inbox, secrets, label) =
        (scope.inbox().clone(), scope.secrets().clone(), one_line(&scope.secrets().redact(script.to_owned()), 100));
    let limit = limit.unwrap_or(LONGEST).min(LONGEST);
    tasks.spawn(async move {
        let ending = match running.wait(limit, &job.stop, |output| job.log.send_modify(|log| log.append(output))).await
        {
            Ok(output) => with_notes(describe_ending(output.ending, limit), &output.notes),
            Err(error) => error.to_string(),
        };
        let unread = secrets.redact(String::from_utf8_lossy(&Vec::from(job.log.borrow().unread.clone())).into_owned());
        let end = tail(&unread, TAIL_IN_THE_NEWS);
        job.log.send_modify(|log| {
            if log.watchers == 0 {
                inbox
                    .send(format!("job {id} ended"), format!("Job {id} (`{label}`) ended: {ending}\n{end}").trim_end());
            }
            log.ending = Some(ending);
        });
    });
    Ok(format!(
        "Started job {id}. You will be told when it ends. Use the tool `job` to read its output, wait or stop it. \
         If it serves a port, you will be told the address at which the user can open that."
    ))
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    id: u64,
    /// First wait this long for it to end
    wait_seconds: Option<u64>,
    stop: Option<bool>,
}

pub(super) fn job() -> Tool {
    Tool::scoped("job", "Read the new output of a background job, or stop it.", read).read_only()
}

async fn read(Arguments { id, wait_seconds, stop }: Arguments, scope: Scope) -> Result<String, ToolError> {
    let found = scope.conversation_state::<Jobs>().0.lock().0.get(&id).cloned();
    let gone = || ToolError::new(format!("There is no job {id}. Jobs end when the run is stopped; start it again."));
    let job = found.ok_or_else(gone)?;
    job.log.send_modify(|log| log.watchers += 1);
    if stop == Some(true) {
        job.stop.cancel();
    }
    let patience = if stop == Some(true) { 5 } else { wait_seconds.unwrap_or(0).min(MOST_SECONDS) };
    let mut changes = job.log.subscribe();
    let ended = async { changes.wait_for(|log| log.ending.is_some()).await.is_ok() };
    scope.stop().run_until_cancelled(tokio::time::timeout(Duration::from_secs(patience), ended)).await;

    let mut report = String::new();
    job.log.send_modify(|log| {
        log.watchers -= 1;
        report = format!("Job {id}: {}", log.ending.as_deref().unwrap_or("still running"));
        if let dropped @ 1.. = std::mem::take(&mut log.dropped) {
            report += &format!("\n[{dropped} earlier bytes were not kept]");
        }
        report += &match Vec::from(std::mem::take(&mut log.unread)) {
            nothing if nothing.is_empty() => "\nNo new output.".to_owned(),
            bytes => format!("\n{}", String::from_utf8_lossy(&bytes).trim_end()),
        };
    });
    Ok(scope.bound(report, scope.output_limit().min(MOST_OUTPUT)))
}
