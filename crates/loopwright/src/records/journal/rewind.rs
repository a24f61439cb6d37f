//! Moving a run's head back, with its files, and forward again. The branch that is left stays in the store.

use std::marker::PhantomData;

use loopwright_core::{Event, Record, Snapshot, State};
use tokio_util::sync::CancellationToken;

use super::branch::end_of_step;
use super::changes::nanos_of;
use super::store::StoredRun;
use super::{Chain, Journal, RunLog};
use crate::base::blocking::wait;
use crate::base::clock::Clock;
use crate::base::error::{Error, Result};
use crate::base::text::fingerprint;
use crate::records::changes::{History, Plan, Rewound};

/// A rewind that has been worked out, and has touched nothing yet. Nobody else can drive the run meanwhile.
pub struct RewindPlan<'a> {
    log: RunLog,
    /// The events that the run will have.
    chain: Chain,
    /// The step to go back to, unless this undoes a rewind.
    step: Option<u64>,
    /// The name for its own changes.
    name: String,
    history: History,
    files: Plan,
    journal: PhantomData<&'a Journal>,
}

impl Journal {
    /// Puts a run's conversation back to the end of `step`, and the files too if the agent took
    /// [`snapshots`](crate::AgentBuilder::snapshots). Only the run's own changes are undone, and all that is replaced
    /// is saved first.
    pub fn rewind(&self, run: &str, step: u64) -> Result<Rewound> {
        self.plan_rewind(run, step)?.apply(&CancellationToken::new())
    }

    /// Takes back the latest rewind, and whatever the run has done since.
    pub fn undo_rewind(&self, run: &str) -> Result<Rewound> {
        self.plan_undo(run)?.apply(&CancellationToken::new())
    }

    /// What [`rewind`](Self::rewind) would do.
    pub fn plan_rewind(&self, run: &str, step: u64) -> Result<RewindPlan<'_>> {
        let (log, mut chain) = (wait(RunLog::take(self, run, None))?, self.numbered(run)?);
        let kept = end_of_step(run, chain.iter().map(|(_, record)| record), step)?;
        let history = self.history(run, &chain, kept)?;
        chain.truncate(kept);
        self.plan(log, chain, Some(step), history)
    }

    /// What [`undo_rewind`](Self::undo_rewind) would do.
    pub fn plan_undo(&self, run: &str) -> Result<RewindPlan<'_>> {
        let (log, present) = (wait(RunLog::take(self, run, None))?, self.numbered(run)?);
        let (mut history, unfinished) =
            (self.history(run, &present, present.len())?, self.rewind_name(&log.row, "rewind")?);
        if self.in_changes(history.add_rewind(&unfinished))? {
            return self.plan(log, present, None, history);
        }

        let latest = present.iter().enumerate().rev().find_map(|(place, (id, record))| match &record.event {
            Event::Rewound { untouched, snapshot, .. } => Some((place, *id, record, untouched, snapshot)),
            _ => None,
        });
        let (id, branches) = (latest.map(|(_, id, ..)| id), wait(self.store().branches(run))?);
        let left = branches.iter().rfind(|branch| branch.left_for == id).map(|branch| branch.head);
        let Some((left, (place, _, rewind, untouched, snapshot))) = left.zip(latest) else {
            return Err(Error::usage(format!("run {run} has no rewind to undo; rewind it to a step")));
        };
        let chain = wait(self.chain(Some(left)))?;
        if let Some(Snapshot::Recorded(name)) = snapshot {
            self.in_changes(history.add_rewind(name))?;
        } else {
            // The first format has no record of a rewind. It took back the other branch's changes.
            history = self.history(run, &chain, place)?;
            history.reverse(untouched, nanos_of(rewind));
        }
        self.add_changes(&mut history, &present, place + 1)?;
        if present[place..].iter().any(|(_, record)| matches!(record.event, Event::ModelReplied { .. })) {
            history
                .gaps
                .insert("the steps since that rewind are taken back too; only an export has their files".to_owned());
        }
        self.plan(log, chain, None, history)
    }

    fn plan(&self, log: RunLog, chain: Chain, step: Option<u64>, mut history: History) -> Result<RewindPlan<'_>> {
        let name = self.rewind_name(&log.row, if step.is_some() { "rewind" } else { "undo" })?;
        self.in_changes(history.add_earlier_tries(&name))?;
        let files = history.plan();
        Ok(RewindPlan { log, chain, step, name, history, files, journal: PhantomData })
    }

    /// It stays the same until the run's head moves, so that all the tries of one rewind are found under it.
    fn rewind_name(&self, row: &StoredRun, kind: &str) -> Result<String> {
        let moves = wait(self.store().branches(&row.info.id))?.len();
        Ok(format!("{}{kind}-{moves}-{}", prefix_of_rewinds(row), row.head.unwrap_or_default()))
    }
}

/// How the names of a run's rewinds start.
pub(super) fn prefix_of_rewinds(run: &StoredRun) -> String {
    format!("{}/{}-", run.family, fingerprint(run.info.id.as_bytes()))
}

impl RewindPlan<'_> {
    /// What it would do.
    pub fn summary(&self) -> Rewound {
        summary(&self.files, &self.chain)
    }

    /// Does it. If that fails or `stop` fires, the run stays where it was, and the same rewind can be planned again.
    pub fn apply(self, stop: &CancellationToken) -> Result<Rewound> {
        let Self { mut log, chain, step, name, history, mut files, .. } = self;
        history.apply(&mut files, &name, stop).map_err(|cause| {
            Error::Unfinished(format!("the rewind is not finished ({cause}); nothing is lost, so ask for it again"))
        })?;
        let snapshot = Some(Snapshot::Recorded(name));
        let event = step.map(|step| Event::Rewound { step, untouched: Vec::new(), snapshot });
        let rewound = event.map(|event| Record { event, at: Clock::start().now() });
        log.start_from(chain.iter().map(|(_, record)| record));
        wait(log.write(chain.last().map(|(id, _)| *id), &rewound, true, true))?;
        wait(log.release());
        Ok(summary(&files, &chain))
    }
}

fn summary(files: &Plan, chain: &Chain) -> Rewound {
    Rewound { steps: State::fold(chain.iter().map(|(_, record)| record)).steps(), ..files.summary() }
}
