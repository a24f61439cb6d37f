//! No job ends without the model's knowing.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use loopwright::{Check, Scope, Transcript, Verdict, async_trait};
use serde_json::json;

use super::Jobs;
use crate::features::checks::say;

/// The note that holds the running jobs' names, by their numbers.
const RUNNING: &str = "running jobs";

/// A [`Check`] that tells the model, once, that its answer would end its jobs; and after a restart, which ones are gone.
pub struct JobReminder;

#[async_trait]
impl Check for JobReminder {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        let jobs = scope.conversation_state::<Jobs>();
        let running = jobs.running();
        let names: BTreeMap<u64, String> = running.iter().map(|(id, job)| (*id, job.name.clone())).collect();
        let mut noted: BTreeMap<u64, String> =
            scope.recall(RUNNING).and_then(|noted| serde_json::from_value(noted).ok()).unwrap_or_default();
        if noted != names {
            scope.note(RUNNING, json!(names));
        }
        noted.retain(|id, _| !jobs.table.lock().0.contains_key(id));
        if !noted.is_empty() {
            let text = format!("No longer running, since the run was stopped or paused: {}.", listed(noted));
            return say("jobs are gone", text);
        }

        if transcript.answer().is_none() || jobs.outlast_tasks.load(Ordering::Relaxed) {
            return Verdict::GoOn;
        }
        let mut is_news = false;
        for job in running.values() {
            job.status.send_modify(|status| is_news |= !std::mem::replace(&mut status.is_reminded, true));
        }
        if !is_news {
            return Verdict::GoOn;
        }
        let text = format!(
            "Your answer would end this run, and stop {}. If the task needs a job's result, wait for it with `job`. If the \
             user asked for a service that stays up, stop its job and start it with `nohup COMMAND >LOG 2>&1 &` \
             (unsandboxed, if there is a sandbox). Otherwise give your whole answer again.",
            listed(names)
        );
        say("jobs are still running", text)
    }

    fn is_inherited(&self) -> bool {
        true
    }
}

fn listed(names: BTreeMap<u64, String>) -> String {
    names.into_values().collect::<Vec<_>>().join(", ")
}
