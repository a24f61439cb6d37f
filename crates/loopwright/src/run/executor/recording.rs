//! The record of changes round a call that can make some.

use std::sync::Arc;

use loopwright_core::{Access, Event, Snapshot};
use tokio::task::spawn_blocking;

use super::Executor;
use crate::records::calls::CallRecord;
use crate::records::changes::{CallRecorder, Consent, Recorder};
use crate::records::journal::RunLog;
use crate::records::transcript::Transcript;
use crate::seams::recording::CANNOT_RESTORE;

pub(super) fn recorder(log: &RunLog, is_wanted: bool) -> crate::base::error::Result<Option<Arc<Recorder>>> {
    is_wanted.then(|| log.recorder()).transpose()
}

impl Executor {
    /// The event names the record before there is one, so that it is found after a crash.
    pub(super) fn start(&self, call: &CallRecord) -> Event {
        let recorder = self.recorder.as_ref().filter(|_| call.access.changes_things());
        Event::CallStarted {
            call: call.requested.id.clone(),
            snapshot: recorder.map(|recorder| Snapshot::Recorded(recorder.new_name())),
        }
    }

    /// Saves what the call is about to change. A tool that `uses_shell` leaves that to its commands.
    pub(super) async fn begin_recording(
        &self,
        call: &CallRecord,
        uses_shell: bool,
        transcript: &Transcript,
    ) -> Result<Option<Arc<CallRecorder>>, String> {
        let (Some(recorder), Some(Snapshot::Recorded(name))) = (&self.recorder, &call.before) else { return Ok(None) };
        let is_trusted = self.permissions.trusts_command(call.call(), &call.access);
        let consent = Consent {
            to_lose_content: is_trusted
                || call
                    .approved
                    .iter()
                    .flat_map(|(asked, _)| &asked.reasons)
                    .any(|why| why.starts_with(CANNOT_RESTORE)),
            guards_history_before: (!is_trusted && call.approved.is_empty()).then(|| transcript.started_at()),
        };
        let recorder = Arc::new(recorder.call(name.clone(), self.permissions.coverage(&call.access), consent));
        // What is typed into a job is in the job's own record.
        if (uses_shell && call.access.runs.is_some()) || call.access.typed.is_some() {
            return Ok(Some(recorder));
        }
        let access: Access = call.access.clone();
        let prepared = spawn_blocking(move || recorder.prepare(&access).map(|()| Some(recorder))).await;
        prepared.unwrap_or_else(|crash| Err(crash.into())).map_err(|error| {
            format!("Not run, because what it would change could not be saved first: {error}. Tell the user.")
        })
    }
}

/// What the call's result names, and what rewind cannot undo of it.
pub(super) async fn end_recording(recorder: Option<Arc<CallRecorder>>) -> (Option<Snapshot>, Vec<String>) {
    let Some(recorder) = recorder else { return Default::default() };
    let finished = spawn_blocking(move || recorder.finish()).await;
    finished.unwrap_or_else(|crash| (Some(Snapshot::Skipped(crash.to_string())), Vec::new()))
}
