//! Commands that go on after their call. The model tends them with `job`, and hears in its inbox when one ends.

mod check;
mod keys;
pub(super) mod tool;
pub(super) mod wait;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use loopwright::process::Ending;
use loopwright::sandbox::{Console, Output, Running};
use loopwright::text::{notice, one_line, tail};
use loopwright::{Conversation, Scope};
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

pub use check::JobReminder;

use super::command::{describe_ending, notes, processes};

const MOST_RUNNING: usize = 16;
const TAIL_IN_THE_NEWS: usize = 2_000;
const LONGEST: Duration = Duration::from_secs(24 * 3600);

/// The jobs of one conversation, for a front end that tells its user of them. Dropping the last handle on both kills them.
pub struct Jobs {
    table: Mutex<(BTreeMap<u64, Job>, JoinSet<()>)>,
    ends: broadcast::Sender<String>,
    /// A sentence for each command that has detached a process.
    services: Arc<Mutex<Vec<String>>>,
    outlast_tasks: AtomicBool,
}

/// What a user can know of a job.
#[derive(Clone)]
#[non_exhaustive]
pub struct JobInfo {
    /// Its number.
    pub id: u64,
    /// Its command and output, and the way to stop it.
    pub console: Console,
    /// When it was started.
    pub started: Instant,
    /// How it ended, if it has.
    pub ending: Option<String>,
}

#[derive(Clone)]
struct Job {
    /// As in ``job 1 (`make`)``.
    name: String,
    console: Console,
    started: Instant,
    status: watch::Sender<Status>,
}

#[derive(Default)]
struct Status {
    /// How it ended, and the notes on that.
    ending: Option<(String, String)>,
    /// Calls that wait on it, and so will tell of its end themselves.
    watchers: usize,
    /// The model has been told that its answer would end the job.
    is_reminded: bool,
}

impl Job {
    fn is_over(&self) -> bool {
        self.status.borrow().ending.is_some()
    }

    async fn end(&self) {
        let _ = self.status.subscribe().wait_for(|status| status.ending.is_some()).await;
    }
}

impl Default for Jobs {
    fn default() -> Self {
        let (table, services, outlast_tasks) = Default::default();
        Self { table, ends: broadcast::Sender::new(MOST_RUNNING), services, outlast_tasks }
    }
}

impl Jobs {
    /// Those of this conversation.
    pub fn of(conversation: &Conversation) -> Arc<Self> {
        conversation.state()
    }

    /// Says that the conversation is kept after an answer, as in a chat, so [`JobReminder`] need not hold one back.
    pub fn keep_between_tasks(&self) {
        self.outlast_tasks.store(true, Ordering::Relaxed);
    }

    /// All of them, the oldest first.
    pub fn list(&self) -> Vec<JobInfo> {
        let info = |(id, job): (&u64, &Job)| {
            let ending = job.status.borrow().ending.as_ref().map(|(how, _)| how.clone());
            JobInfo { id: *id, console: job.console.clone(), started: job.started, ending }
        };
        self.table.lock().0.iter().map(info).collect()
    }

    /// Waits for the next job that ends with no call waiting on it, and says how it did.
    pub async fn next_end(&self) -> String {
        self.ends.subscribe().recv().await.unwrap_or_else(|_| "several jobs have ended".to_owned())
    }

    /// Stops those that still run. Gives a sentence for the user on each, and on each process that was detached.
    pub async fn end_all(&self) -> Vec<String> {
        let running = self.running();
        running.values().for_each(|job| job.console.stop());
        futures::future::join_all(running.values().map(Job::end)).await;
        let ended = running.values().map(|job| format!("{} was still running, and has been stopped", job.name));
        ended.chain(std::mem::take(&mut *self.services.lock())).collect()
    }

    fn running(&self) -> BTreeMap<u64, Job> {
        self.table.lock().0.iter().filter(|(_, job)| !job.is_over()).map(|(id, job)| (*id, job.clone())).collect()
    }
}

/// Why no more jobs can be started, if so.
pub(super) fn obstacle(scope: &Scope) -> Option<String> {
    if !scope.can_keep_processes() {
        return Some("Nothing can stay running here between calls. Run it without `background` and `tty`.".to_owned());
    }
    let is_full = scope.conversation_state::<Jobs>().running().len() >= MOST_RUNNING;
    is_full.then(|| format!("{MOST_RUNNING} jobs are running already. Stop one first."))
}

/// Keeps for the user what a command has left running.
pub(super) fn note_detached(script: &str, output: &Output, scope: &Scope) {
    scope.conversation_state::<Jobs>().services.lock().extend(service(&label(script, scope), output));
}

fn service(label: &str, output: &Output) -> Option<String> {
    (!output.detached.is_empty())
        .then(|| format!("`{label}` detached {}, which this run does not end", processes(output)))
}

fn label(script: &str, scope: &Scope) -> String {
    one_line(&scope.secrets().redact(script.to_owned()), 100)
}

/// Makes a job of a command that was `started` then, and gives its number.
pub(super) fn adopt(running: Running, started: Instant, limit: Option<Duration>, scope: &Scope) -> u64 {
    let jobs = scope.conversation_state::<Jobs>();
    let (table, tasks) = &mut *jobs.table.lock();
    // Numbers go on after a restart, so that an old one never means a new job.
    let noted = scope.recall("jobs").and_then(|count| count.as_u64());
    let id = noted.max(table.keys().next_back().copied()).unwrap_or(0) + 1;
    scope.note("jobs", id);
    scope.load_tool("job");

    let (console, label) = (running.console().clone(), label(running.console().script(), scope));
    let job = Job { name: format!("job {id} (`{label}`)"), console, started, status: watch::Sender::default() };
    table.insert(id, job.clone());
    let limit = limit.unwrap_or(LONGEST).min(LONGEST);
    // The task holds no scope, which would keep the conversation, and so the job itself, alive.
    let (ending, inbox, secrets) = (running.into_job(limit), scope.inbox().clone(), scope.secrets().clone());
    let (ends, services) = (jobs.ends.clone(), jobs.services.clone());
    tasks.spawn(async move {
        let (how, unread, notes) = match ending.await {
            Ok(output) => {
                services.lock().extend(service(&label, &output));
                let is_stopped = matches!(output.ending, Ending::Stopped);
                let how = if is_stopped { "stopped".to_owned() } else { describe_ending(output.ending, limit) };
                (how, secrets.redact(output.text.clone()), secrets.redact(notes(&output)))
            }
            Err(error) => (error.to_string(), String::new(), String::new()),
        };
        job.status.send_modify(|status| {
            if status.watchers == 0 {
                let news = format!("Job {id} (`{label}`) ended: {how}\n{}", tail(&unread, TAIL_IN_THE_NEWS));
                inbox.send(format!("job {id} ended"), notice(&(news.trim_end().to_owned() + &notes)));
                let _ = ends.send(format!("{} ended: {how}", job.name));
            }
            status.ending = Some((how, notes));
        });
    });
    id
}
