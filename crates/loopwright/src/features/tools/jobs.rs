//! Commands in the background. The model reads and stops them with `job`, and hears in its inbox when one ends.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::command::{MOST_OUTPUT, MOST_SECONDS, Started, cannot_start, describe_ending};
use crate::seams::tool::toolbox;
use crate::system::sandbox::Network;
use loopwright::text::{one_line, tail};
use loopwright::{Scope, Tool, ToolError, process};

const MOST_RUNNING: usize = 16;
const MOST_UNREAD: usize = 1 << 20;
const TAIL_IN_THE_NEWS: usize = 2_000;
const LONGEST: Duration = Duration::from_secs(24 * 3600);

/// The jobs of one conversation. Dropping this kills them.
#[derive(Default)]
pub(crate) struct Jobs {
    table: Mutex<(BTreeMap<u64, Job>, JoinSet<()>)>,
    /// From the first job on, commands share one loopback, so that they can reach a server that it runs.
    network: OnceLock<Arc<Network>>,
}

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

impl Jobs {
    pub fn network(&self) -> Option<Arc<Network>> {
        self.network.get().cloned()
    }

    fn table(&self) -> MutexGuard<'_, (BTreeMap<u64, Job>, JoinSet<()>)> {
        self.table.lock()
    }
}

pub(super) fn start(script: &str, limit: Option<Duration>, scope: &Scope) -> Result<String, ToolError> {
    if scope.seat().conversation.handover.is_some() {
        return Err(ToolError::new("Nothing can stay running here between calls. Run it without `background`."));
    }
    let jobs = &scope.seat().conversation.jobs;
    let (table, tasks) = &mut *jobs.table();
    if table.values().filter(|job| job.log.borrow().ending.is_none()).count() >= MOST_RUNNING {
        return Err(ToolError::new(format!("{MOST_RUNNING} jobs are running already. Stop one first.")));
    }
    if scope.access().sandboxed && jobs.network.get().is_none() {
        let _ = jobs.network.set(Arc::new(Network::new().map_err(cannot_start)?));
    }
    let Started { mut command, confine, mut sweeper } = Started::new(script, scope.access(), scope)?;
    let (output, written) = io::pipe()?;
    command.stdout(written.try_clone()?).stderr(written);
    let running = process::Job::spawn(command, confine).map_err(cannot_start)?;
    let output = Receiver::from_owned_fd(output.into())?;

    // Numbers go on after a restart, so that an old one never means a new job.
    let noted = scope.recall("jobs").and_then(|count| count.as_u64());
    let id = noted.max(table.keys().next_back().copied()).unwrap_or(0) + 1;
    let job = Job { log: watch::Sender::default(), stop: CancellationToken::new() };
    table.insert(id, job.clone());
    scope.note("jobs", id);
    toolbox::load(scope, "job");

    let (inbox, gate, label) = (scope.inbox().clone(), scope.setting().gate.clone(), one_line(script, 100));
    let limit = limit.unwrap_or(LONGEST).min(LONGEST);
    tasks.spawn(async move {
        let ending = process::alongside(running, limit, &job.stop, collect(output, &job.log)).await;
        let ending = ending.map_or_else(|error| error.to_string(), |ending| describe_ending(ending, limit));
        let unread = String::from_utf8_lossy(&Vec::from(job.log.borrow().unread.clone())).into_owned();
        let unread = gate.redact(unread);
        let end = tail(&unread, TAIL_IN_THE_NEWS);
        let (undone, hints) = sweeper.sweep(end);
        let ending = undone.iter().chain(&hints).fold(ending, |ending, note| format!("{ending}\n[{note}]"));
        job.log.send_modify(|log| {
            if log.watchers == 0 {
                inbox
                    .send(format!("job {id} ended"), format!("Job {id} (`{label}`) ended: {ending}\n{end}").trim_end());
            }
            log.ending = Some(ending);
        });
    });
    Ok(format!(
        "Started job {id}. You will be told when it ends. Use the tool `job` to read its output, wait or stop it."
    ))
}

async fn collect(mut output: Receiver, log: &watch::Sender<Log>) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(count @ 1..) = output.read(&mut buffer).await {
        log.send_modify(|log| {
            log.unread.extend(&buffer[..count]);
            let excess = log.unread.len().saturating_sub(MOST_UNREAD);
            log.unread.drain(..excess);
            log.dropped += excess;
        });
    }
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
    let found = scope.seat().conversation.jobs.table().0.get(&id).cloned();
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
