//! The tasks on the board, and which of them are free.

use std::collections::{HashMap, HashSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use loopwright::text::one_line;

const MOST_TASKS: usize = 1_000;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(super) struct Assignment {
    pub id: String,
    /// All that its teammate needs to know
    pub text: String,
    /// Ids of tasks that must be done first
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// Only this teammate may take it
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Progress {
    Open,
    Claimed(String),
    Done { by: String, result: String },
    Failed(String),
}

#[derive(Debug, Clone, Default)]
pub(super) struct Tasks {
    list: Vec<(Assignment, Progress)>,
    places: HashMap<String, usize>,
}

impl Tasks {
    /// One with a known id takes the old one's place.
    pub fn add(&mut self, tasks: Vec<Assignment>) {
        for task in tasks {
            let place = *self.places.entry(task.id.clone()).or_insert(self.list.len());
            self.list.splice(place..self.list.len().min(place + 1), [(task, Progress::Open)]);
        }
    }

    /// Why these tasks cannot be added, if so.
    pub fn objection_to(&self, new: &[Assignment]) -> Option<String> {
        if self.list.len() + new.len() > MOST_TASKS {
            return Some(format!("The board holds at most {MOST_TASKS} tasks. Make them bigger."));
        }
        let (mut seen, mut all) = (HashSet::new(), self.clone());
        let is_taken = |id: &str| matches!(self.progress(id), Some(Progress::Claimed(_) | Progress::Done { .. }));
        if let Some(task) = new.iter().find(|task| !seen.insert(&task.id) || is_taken(&task.id)) {
            return Some(format!("The id {:?} is taken. Choose another.", task.id));
        }
        all.add(new.to_vec());
        if let Some(unknown) = new.iter().flat_map(|task| &task.after).find(|id| all.progress(id).is_none()) {
            return Some(format!("`after` names {unknown:?}, which is no task. Add it too, or leave it out."));
        }
        let mut unordered: HashMap<&str, &[String]> =
            all.list.iter().map(|(task, _)| (&*task.id, &*task.after)).collect();
        loop {
            let is_ready = |after: &[String]| after.iter().all(|id| !unordered.contains_key(id.as_str()));
            let ready: Vec<&str> = unordered.iter().filter(|(_, after)| is_ready(after)).map(|(id, _)| *id).collect();
            if ready.is_empty() {
                break;
            }
            ready.iter().for_each(|id| _ = unordered.remove(id));
        }
        let mut stuck: Vec<&str> = unordered.into_keys().collect();
        stuck.sort_unstable();
        let stuck = one_line(&stuck.join(", "), 300);
        (!stuck.is_empty()).then(|| format!("A cycle of dependencies holds up {stuck}. Take one out of `after`."))
    }

    fn progress(&self, id: &str) -> Option<&Progress> {
        self.places.get(id).map(|place| &self.list[*place].1)
    }

    pub fn set(&mut self, id: &str, progress: Progress) {
        if let Some(place) = self.places.get(id) {
            self.list[*place].1 = progress;
        }
    }

    /// Frees the tasks of a teammate that has ended.
    pub fn release(&mut self, name: &str) {
        for (task, progress) in &mut self.list {
            task.owner.take_if(|owner| owner == name);
            if matches!(progress, Progress::Claimed(by) if by == name) {
                *progress = Progress::Open;
            }
        }
    }

    pub fn held_by(&self, name: &str) -> Option<&Assignment> {
        let is_held = |progress: &Progress| matches!(progress, Progress::Claimed(by) if by == name);
        self.list.iter().find(|(_, progress)| is_held(progress)).map(|(task, _)| task)
    }

    pub fn free_for(&self, name: &str) -> Option<&Assignment> {
        let is_done = |id: &String| matches!(self.progress(id), Some(Progress::Done { .. }));
        let open = self.list.iter().filter(|(_, progress)| *progress == Progress::Open).map(|(task, _)| task);
        open.into_iter()
            .find(|task| task.owner.as_ref().is_none_or(|owner| owner == name) && task.after.iter().all(is_done))
    }

    pub fn unfinished(&self) -> usize {
        self.list.iter().filter(|(_, progress)| matches!(progress, Progress::Open | Progress::Claimed(_))).count()
    }

    /// A task as its teammate reads it, with the results of those before it.
    pub fn brief(&self, task: &Assignment) -> String {
        let results = task.after.iter().take(20).filter_map(|id| match self.progress(id)? {
            Progress::Done { result, .. } => Some(format!("\nResult of task {id}: {result}")),
            _ => None,
        });
        format!("Your task ({}): {}{}", task.id, task.text, results.collect::<String>())
    }
}

impl fmt::Display for Tasks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Tasks: {}, of which {} are unfinished", self.list.len(), self.unfinished())?;
        self.list.iter().try_for_each(|(Assignment { id, text, after, .. }, progress)| match progress {
            Progress::Open if after.is_empty() => write!(formatter, "\n- {id}: open: {}", one_line(text, 80)),
            Progress::Open => write!(formatter, "\n- {id}: open, after {}: {}", after.join(", "), one_line(text, 80)),
            Progress::Claimed(by) => write!(formatter, "\n- {id}: claimed by {by}"),
            Progress::Done { by, result } => write!(formatter, "\n- {id}: done by {by}: {result}"),
            Progress::Failed(why) => write!(formatter, "\n- {id}: failed: {why}"),
        })
    }
}
