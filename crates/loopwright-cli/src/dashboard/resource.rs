//! The parts of a run that the page asks for. An export holds the answers to the same questions.

use loopwright_config::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::open::{OpenRun, Scope};
use super::{changes, requests, steps, summary};

/// A step's diffs have this many lines round each change, or each would repeat its whole file.
pub const CONTEXT: usize = 3;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    /// Each task with its answer.
    Tasks,
    /// The last test or build that ran.
    Check,
    /// What each agent has spent on each model.
    Bill,
    /// A line for each step of each agent.
    Outline,
    /// One `page` of the steps of an `agent`, whole.
    Steps,
    /// The request that led to the event at `place`.
    Request,
    /// The files that were changed in the steps `from` and `to`.
    Changes,
    /// The diff of the one at `path`.
    Diff,
    /// Every call that touched it, and which wrote each line.
    History,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Part {
    pub agent: Option<String>,
    pub page: Option<usize>,
    pub place: Option<usize>,
    pub from: Option<u64>,
    pub to: Option<u64>,
    pub path: Option<String>,
}

impl Part {
    pub fn scope(&self, run: &OpenRun) -> Result<Scope> {
        let agent = run.place_of(self.agent.as_deref())?;
        Ok(Scope { agent, from: self.from.unwrap_or(0), to: self.to.unwrap_or(u64::MAX) })
    }
}

impl Resource {
    pub fn of(self, run: &OpenRun, part: &Part) -> Result<Value> {
        let (scope, path) = (part.scope(run)?, part.path.as_deref().unwrap_or_default());
        match self {
            Self::Tasks => Ok(summary::tasks(run.main())),
            Self::Check => summary::last_check(run),
            Self::Bill => Ok(summary::bill(run)),
            Self::Outline => Ok(steps::outline(run)),
            Self::Steps => Ok(steps::page(run, scope.agent, part.page.unwrap_or(0))),
            Self::Request => requests::one(&run.tree.agents()[scope.agent], part.place.unwrap_or(0)),
            Self::Changes => changes::files(run, scope),
            Self::Diff => changes::diff(run, scope, path, usize::MAX),
            Self::History => changes::history(run, scope, path),
        }
    }
}

/// For a script: one step in one answer, with the diff of each file that it changed.
pub fn step_with_diffs(run: &OpenRun, step: u64) -> Result<Value> {
    let missing = || Error::usage(format!("run {} has no step {step}", run.main().info.id));
    let place = usize::try_from(step).ok().and_then(|step| step.checked_sub(1)).ok_or_else(missing)?;
    let page = steps::page(run, 0, place / steps::STEPS_ON_A_PAGE);
    let whole = page.get(place % steps::STEPS_ON_A_PAGE).ok_or_else(missing)?;
    let (scope, mut diffs) = (Scope { agent: 0, from: step, to: step }, Map::new());
    for file in run.files(scope)?.iter().take(changes::FILES_READ) {
        let path = changes::name_in(&run.main().info.workspace, &file.path);
        diffs.insert(path.clone(), changes::diff(run, scope, &path, CONTEXT)?);
    }
    Ok(json!({"step": whole, "diffs": diffs}))
}
