//! The runs of a run's sub-agents.

use loopwright_core::{Event, Millis, Part, Record};

use super::{EventId, Journal, rows};
use crate::base::error::Result;
use crate::base::text::{fingerprint, head};
use crate::records::journal::RunInfo;

/// The run that a call starts. It can be worked out again after a crash, so the call finds its child.
pub(crate) fn child_id(run: &str, (call, replied_at): (&str, Millis)) -> String {
    format!("{}.{}", head(run, 100), &fingerprint(format!("{run} {call} {replied_at}").as_bytes())[..8])
}

impl Journal {
    /// The runs that `run` has started, on all of its branches.
    pub fn children(&self, run: &str) -> Result<Vec<RunInfo>> {
        self.with(|connection| rows::runs_where(connection, "parent = ? ORDER BY id", [run]))
    }

    /// The other runs that share steps with `run`, or did.
    pub fn forks(&self, run: &str) -> Result<Vec<RunInfo>> {
        let family = self.row(run)?.family;
        self.with(|connection| {
            rows::runs_where(connection, "family = ? AND parent IS NULL AND id != ?", [&family, run])
        })
    }

    /// The events of the sub-agents that the calls in `chain` started, and of theirs: one list for each.
    pub(crate) fn descendants<'a>(
        &self,
        chain: impl IntoIterator<Item = &'a Record>,
    ) -> Result<Vec<Vec<(EventId, Record)>>> {
        let (mut found, mut run, mut children) = (Vec::new(), "", Vec::new());
        for record in chain {
            match &record.event {
                Event::RunStarted { run: id, .. } => (run, children) = (id, self.children(id)?),
                Event::ModelReplied { parts, .. } if !children.is_empty() => {
                    let ids = parts.iter().filter_map(Part::as_call).map(|call| child_id(run, (&call.id, record.at)));
                    let ids: Vec<String> = ids.collect();
                    // A call that starts several runs gives each its own suffix.
                    for child in children.iter().filter(|child| ids.iter().any(|id| child.id.starts_with(id))) {
                        let events = self.numbered(&child.id)?;
                        found.extend(self.descendants(events.iter().map(record_of))?);
                        found.push(events);
                    }
                }
                _ => {}
            }
        }
        Ok(found)
    }
}

fn record_of((_, record): &(EventId, Record)) -> &Record {
    record
}
