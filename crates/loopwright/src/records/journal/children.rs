//! The runs of a run's sub-agents.

use loopwright_core::{Event, Millis, Part, Record};

use super::store::{Filter, StoredRun};
use super::{Chain, Journal};
use crate::base::blocking::wait;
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
        wait(self.list(Filter::Parent(run.to_owned())))
    }

    /// The other runs that share steps with `run`, or did.
    pub fn forks(&self, run: &str) -> Result<Vec<RunInfo>> {
        let relatives = wait(self.list(Filter::Family(wait(self.row(run))?.family)))?;
        Ok(relatives.into_iter().filter(|other| other.parent.is_none() && other.id != run).collect())
    }

    /// The events of the sub-agents that the calls in `chain` started, and of theirs: one list for each.
    pub(crate) async fn descendants(&self, chain: Vec<&Record>) -> Result<Vec<Chain>> {
        let (mut found, mut children) = (Vec::new(), self.children_in(chain).await?);
        while let Some(child) = children.pop() {
            let events = self.load_numbered(&child).await?;
            children.extend(self.children_in(events.iter().map(|(_, record)| record).collect()).await?);
            found.push(events);
        }
        found.reverse();
        Ok(found)
    }

    async fn children_in(&self, chain: Vec<&Record>) -> Result<Vec<String>> {
        let mut rows = Vec::new();
        for record in &chain {
            if let Event::RunStarted { run, .. } = &record.event {
                rows.extend(self.store().runs(Filter::Parent(run.clone())).await?);
            }
        }
        Ok(started_by(chain, &rows).into_iter().map(|(row, ..)| row.info.id.clone()).collect())
    }
}

/// Those of `rows` that the calls in `chain` started, each with the step and the id of its call.
pub(super) fn started_by<'a, 'b>(
    chain: impl IntoIterator<Item = &'b Record>,
    rows: &'a [StoredRun],
) -> Vec<(&'a StoredRun, u64, String)> {
    let (mut found, mut run, mut children, mut step) = (Vec::new(), "", Vec::new(), 0);
    for record in chain {
        match &record.event {
            Event::RunStarted { run: id, .. } => {
                (run, children) = (id, rows.iter().filter(|row| row.info.parent.as_ref() == Some(id)).collect());
            }
            Event::ModelReplied { parts, .. } => {
                step += 1;
                for call in parts.iter().filter_map(Part::as_call) {
                    if children.is_empty() {
                        break;
                    }
                    // A call that starts several runs gives each its own suffix.
                    let id = child_id(run, (&call.id, record.at));
                    let its_own = children.extract_if(.., |child: &mut &StoredRun| child.info.id.starts_with(&id));
                    found.extend(its_own.map(|child| (child, step, call.id.clone())));
                }
            }
            _ => {}
        }
    }
    found
}
