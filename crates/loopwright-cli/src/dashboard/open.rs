//! The runs that were looked at last, in memory, so that a look at a long one costs only its new events.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use loopwright::Journal;
use loopwright::journal::{AgentRun, ChangedFile, Changes, RunTree};
use loopwright_config::{Error, Result};
use parking_lot::{Mutex, RwLock};

use super::fold::Step;

const MOST_OPEN: usize = 12;

/// By id, the least recently used first.
#[derive(Default)]
pub struct OpenRuns(Mutex<Vec<(String, Arc<RwLock<OpenRun>>)>>);

/// A run with its sub-agents, and what has been worked out from their events.
pub struct OpenRun {
    pub journal: Journal,
    pub tree: RunTree,
    derived: Derived,
    /// The lines that were added and removed, by the version of a changed file.
    pub line_counts: Mutex<HashMap<String, Option<(usize, usize)>>>,
}

#[derive(Default)]
struct Derived {
    steps: OnceLock<Vec<Vec<Step>>>,
    changes: Mutex<Option<Arc<Changes>>>,
    /// The files of the latest scope are kept, because the page asks for each one's diff next.
    files: Mutex<Option<(Scope, Arc<[ChangedFile]>)>>,
}

/// Some steps of the run, with what sub-agents did meanwhile, or some steps of one sub-agent.
#[derive(Clone, Copy, PartialEq)]
pub struct Scope {
    pub agent: usize,
    pub from: u64,
    pub to: u64,
}

impl OpenRuns {
    pub fn read<T>(&self, journal: &Journal, id: &str, read: impl FnOnce(&OpenRun) -> Result<T>) -> Result<T> {
        let run = self.entry(journal, id);
        let is_unread = run.read().tree.agents().is_empty();
        // While another request reads the run, this one takes it as it is. The next poll brings it up to date.
        if let Some(mut run) = if is_unread { Some(run.write()) } else { run.try_write() } {
            run.update(id).inspect_err(|_| self.0.lock().retain(|(open, _)| open != id))?;
        }
        let run = run.read();
        if run.tree.agents().is_empty() { Err(Error::failed(format!("cannot read run {id}"))) } else { read(&run) }
    }

    fn entry(&self, journal: &Journal, id: &str) -> Arc<RwLock<OpenRun>> {
        let mut open = self.0.lock();
        let known = open.iter().position(|(open, _)| open == id).map(|place| open.remove(place).1);
        let run = known.unwrap_or_else(|| Arc::new(RwLock::new(OpenRun::new(journal, RunTree::default()))));
        if open.len() == MOST_OPEN {
            open.remove(0);
        }
        open.push((id.to_owned(), run.clone()));
        run
    }
}

impl OpenRun {
    pub fn new(journal: &Journal, tree: RunTree) -> Self {
        Self { journal: journal.clone(), tree, derived: Derived::default(), line_counts: Mutex::default() }
    }

    fn update(&mut self, id: &str) -> Result<()> {
        if self.journal.update_tree(id, &mut self.tree)? {
            self.derived = Derived::default();
        }
        Ok(())
    }

    pub fn main(&self) -> &AgentRun {
        &self.tree.agents()[0]
    }

    /// The place among the tree's agents of the one with this id, which is by default the run itself.
    pub fn place_of(&self, agent: Option<&str>) -> Result<usize> {
        let place = self.tree.agents().iter().position(|known| agent.is_none_or(|id| known.info.id == id));
        let missing = || format!("run {} has no sub-agent {:?}", self.main().info.id, agent.unwrap_or_default());
        place.ok_or_else(|| Error::usage(missing()))
    }

    pub fn steps(&self, agent: usize) -> &[Step] {
        &self
            .derived
            .steps
            .get_or_init(|| (0..self.tree.agents().len()).map(|agent| Step::all(&self.tree, agent)).collect())[agent]
    }

    pub fn changes(&self) -> Result<Arc<Changes>> {
        let mut known = self.derived.changes.lock();
        let changes = known.clone().map_or_else(|| self.journal.changes(&self.tree).map(Arc::new), Ok)?;
        Ok(known.insert(changes).clone())
    }

    pub fn files(&self, scope: Scope) -> Result<Arc<[ChangedFile]>> {
        let mut last = self.derived.files.lock();
        if let Some((_, files)) = last.as_ref().filter(|(known, _)| *known == scope) {
            return Ok(files.clone());
        }
        let steps = scope.from..=scope.to;
        let files = self.journal.review(&*self.changes()?, |review| match scope.agent {
            0 => review.files(|touch| steps.contains(&touch.main_step)),
            agent => review.files(|touch| touch.agent == agent && steps.contains(&touch.step)),
        })?;
        Ok(last.insert((scope, files.into())).1.clone())
    }
}
