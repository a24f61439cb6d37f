//! The snapshots around a call that changes things.

use loopwright_core::{Event, Snapshot};
use tokio::task::spawn_blocking;

use super::Executor;
use crate::base::error::Result;
use crate::records::calls::CallRecord;

impl Executor {
    /// A call does not start while what it could change cannot be saved.
    pub(super) async fn start(&self, call: &CallRecord) -> Result<Event> {
        let (access, call) =
            (Some(call.access.clone()).filter(|access| access.changes_things()), call.requested.id.clone());
        let Some((snapshots, access)) = self.snapshots.clone().zip(access) else {
            return Ok(Event::CallStarted { call, snapshot: None });
        };
        let workspace = self.permissions.workspace.clone();
        let taken = spawn_blocking(move || snapshots.before(&access, workspace.root())).await;
        let snapshot = taken.unwrap_or_else(|crash| Ok(Snapshot::Skipped(crash.to_string())))?;
        Ok(Event::CallStarted { call, snapshot: Some(snapshot) })
    }

    pub(super) async fn snapshot_after(&self, call: &CallRecord) -> Option<Snapshot> {
        let (snapshots, before) = (self.snapshots.clone()?, call.before.clone()?);
        let taken = spawn_blocking(move || snapshots.after(&before)).await;
        taken.unwrap_or_else(|crash| Some(Snapshot::Skipped(crash.to_string())))
    }
}
