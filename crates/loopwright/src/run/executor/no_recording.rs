//! What stands in for `recording.rs` without the cargo feature `files`.

use std::sync::Arc;

use loopwright_core::{Event, Snapshot};

use super::Executor;
use crate::base::error::Result;
use crate::records::calls::CallRecord;
use crate::records::changes::{CallRecorder, Recorder};
use crate::records::journal::RunLog;
use crate::records::transcript::Transcript;

pub(super) fn recorder(_: &RunLog, _: bool) -> Result<Option<Arc<Recorder>>> {
    Ok(None)
}

impl Executor {
    pub(super) fn start(&self, call: &CallRecord) -> Event {
        Event::CallStarted { call: call.requested.id.clone(), snapshot: None }
    }

    pub(super) async fn begin_recording(
        &self,
        _: &CallRecord,
        _: bool,
        _: &Transcript,
    ) -> Result<Option<Arc<CallRecorder>>, String> {
        Ok(None)
    }
}

pub(super) async fn end_recording(_: Option<Arc<CallRecorder>>) -> (Option<Snapshot>, Vec<String>) {
    Default::default()
}
