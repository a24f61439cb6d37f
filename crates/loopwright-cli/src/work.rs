//! What a task did, by the journal and not by the model's word.

use std::path::PathBuf;

use loopwright::journal::{Evidence, LastCheck};
use loopwright::{Ending, Event, Journal, Outcome, Update};

use crate::terminal::one_line;

/// A folder with more changed files is named with their count, so that an install does not bury an edit.
const FILES_NAMED: usize = 12;

#[derive(Default)]
pub struct Work {
    /// `None` if that is not known.
    pub changed: Option<Vec<String>>,
    pub last_check: Option<LastCheck>,
    has_unchecked_code: bool,
}

impl Work {
    /// Whether `update` is of a call that could change or check something. Until one comes, the journal need not be read.
    pub fn is_begun_by(update: &Update) -> bool {
        match update {
            Update::Child(child) => Self::is_begun_by(&child.update),
            Update::Event(record) => {
                matches!(&record.event, Event::CallJudged { access, .. } if access.runs.is_some() || access.changes_things())
            }
            _ => false,
        }
    }

    /// That of a task that only read.
    pub fn none() -> Self {
        Self { changed: Some(Vec::new()), ..Self::default() }
    }

    /// `until` is the command that had to pass before the task could end with an answer.
    pub fn of(journal: &Journal, outcome: &Outcome, until: Option<&String>) -> Self {
        let workspace = journal.run(&outcome.run).map(|run| run.workspace).unwrap_or_default();
        let shown = |path: PathBuf| path.strip_prefix(&workspace).unwrap_or(&path).display().to_string();
        let Ok(events) = journal.numbered(&outcome.run) else { return Self::default() };
        let changed =
            journal.changed_files_among(&outcome.run, &events).ok().map(|paths| paths.into_iter().map(shown).collect());
        if let Some(command) = until.filter(|_| outcome.ending == Ending::Answered).cloned() {
            let passed = LastCheck { command, ending: "exit code 0".to_owned(), passed: Some(true), outdated: false };
            return Self { changed, last_check: Some(passed), has_unchecked_code: false };
        }
        let evidence = Evidence::among(journal, &outcome.run, &events).unwrap_or_default();
        Self { changed, last_check: evidence.last_check, has_unchecked_code: !evidence.unchecked.is_empty() }
    }

    /// Nothing, if no file changed.
    pub fn lines(&self) -> Vec<String> {
        let Some(files) = self.changed.as_ref().filter(|files| !files.is_empty()) else { return Vec::new() };
        let check = match &self.last_check {
            Some(LastCheck { command, ending, outdated, passed }) => {
                let since = if *outdated { ", but code has changed since" } else { "" };
                let doubt = if passed.is_none() && ending.starts_with("exit") {
                    ", which may be another command's"
                } else {
                    ""
                };
                Some(format!("last check: {} ({}{doubt}){since}", one_line(command, 200), one_line(ending, 100)))
            }
            None => self.has_unchecked_code.then(|| "last check: none".to_owned()),
        };
        [format!("changed: {}", one_line(&folded(files).join(", "), 2_000))].into_iter().chain(check).collect()
    }
}

/// `files` are sorted.
fn folded(files: &[String]) -> Vec<String> {
    let top = |file: &String| file.split_once('/').map(|(top, _)| top.to_owned()).filter(|top| !top.is_empty());
    let fold = |group: &[String]| match top(&group[0]) {
        Some(folder) if group.len() > FILES_NAMED => vec![format!("{folder}/ ({} files)", group.len())],
        _ => group.to_vec(),
    };
    files.chunk_by(|one, other| top(one) == top(other)).flat_map(fold).collect()
}
