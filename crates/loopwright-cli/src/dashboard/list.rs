//! The list of runs, and searching it.

use std::collections::HashMap;
use std::sync::Arc;

use loopwright::core::State;
use loopwright::journal::{AgentRun, Journal, RunInfo};
use loopwright::text::{composed, head, one_line};
use loopwright::{Event, Inbox, Verdict};
use loopwright_config::Result;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::Dashboard;
use super::fold::problem;
use crate::trace::figures::{run_json, run_status};

/// A prompt can hold whole files, and every run's are kept in memory.
const LONGEST_TEXT: usize = 32 << 10;

#[derive(Deserialize)]
pub struct Wanted {
    #[serde(default)]
    search: String,
    count: usize,
}

/// The prompts, errors and models of each run and its sub-agents. They are read again once the run has moved on.
#[derive(Default)]
pub struct Texts(Mutex<HashMap<String, (RunInfo, Lines)>>);

type Lines = Arc<[Line]>;

struct Line {
    text: String,
    caseless: String,
}

pub fn runs(dashboard: &Dashboard, wanted: &Wanted) -> Result<Value> {
    let (journal, terms, mut found) = (&dashboard.journal, terms(&wanted.search), Vec::new());
    for run in journal.search("", 0..if terms.is_empty() { wanted.count } else { usize::MAX })? {
        if found.len() == wanted.count {
            break;
        }
        let live = with_subagents(dashboard, &run)?;
        if let Some(excerpt) = search(dashboard, &run, live.is_waiting, &terms)? {
            let mut json = run_json(journal, &live)?;
            json["excerpt"] = excerpt.into();
            found.push(json);
        }
    }
    Ok(found.into())
}

/// Until its task ends, a run's row knows nothing of what its sub-agents spend or ask.
fn with_subagents(Dashboard { journal, runs, .. }: &Dashboard, run: &RunInfo) -> Result<RunInfo> {
    if run.status.is_some() || journal.children(&run.id)?.is_empty() {
        return Ok(run.clone());
    }
    let live = runs.read(journal, &run.id, |open| {
        let is_waiting = open.tree.agents().iter().any(|agent| agent.info.is_waiting);
        Ok(RunInfo { is_waiting, ..open.main().info.clone() })
    });
    // One run that cannot be read must not take the list away.
    Ok(live.unwrap_or_else(|_| run.clone()))
}

/// `None` unless the run has all the terms. Then an excerpt, which is empty if the list shows them all anyway.
fn search(dashboard: &Dashboard, run: &RunInfo, is_waiting: bool, terms: &[String]) -> Result<Option<String>> {
    let status = run_status(&dashboard.journal, run)?;
    let has_status = |word: &str| status.starts_with(word) || (is_waiting && "waiting".starts_with(word));
    let (shown, mut excerpt) =
        (caseless(&format!("{} {} {}", run.id, run.title, run.workspace.display())), String::new());
    for term in terms {
        match term.strip_prefix("status:") {
            Some(word) if has_status(word) => {}
            Some(_) => return Ok(None),
            None if has_status(term) || shown.contains(term) => {}
            None => {
                match dashboard.texts.of(&dashboard.journal, run).iter().find(|line| line.caseless.contains(term)) {
                    Some(line) => excerpt = line.around(term),
                    None => return Ok(None),
                }
            }
        }
    }
    Ok(Some(excerpt))
}

/// Words, and phrases in quotes.
fn terms(search: &str) -> Vec<String> {
    let search = caseless(search);
    let pieces = search.split('"').zip([false, true].into_iter().cycle());
    let terms =
        pieces.flat_map(|(piece, is_quoted)| if is_quoted { vec![piece] } else { piece.split_whitespace().collect() });
    terms.filter(|term| !term.is_empty()).map(str::to_owned).collect()
}

/// By way of the capitals, so that ß is ss, ς is σ, and the Turkish İ and ı are i.
fn caseless(text: &str) -> String {
    let capitals = composed(text).to_lowercase().to_uppercase();
    capitals.chars().flat_map(char::to_lowercase).filter(|letter| *letter != '\u{307}').collect()
}

impl Line {
    fn around(&self, term: &str) -> String {
        let found = self.caseless.find(term).unwrap_or(0);
        let start = self.text.floor_char_boundary(found.saturating_sub(60));
        format!("{}{}", if start > 0 { "…" } else { "" }, one_line(&self.text[start..], 240))
    }
}

impl Texts {
    fn of(&self, journal: &Journal, run: &RunInfo) -> Lines {
        let mut known = self.0.lock();
        if let Some((_, lines)) = known.get(&run.id).filter(|(then, _)| then == run) {
            return lines.clone();
        }
        // One run that is damaged, or was deleted a moment ago, must not stop the search.
        let tree = journal.tree(&run.id).unwrap_or_default();
        let texts = tree.agents().iter().flat_map(searched_texts);
        let lines: Lines = texts.map(|text| Line { caseless: caseless(&text), text }).collect();
        known.insert(run.id.clone(), (run.clone(), lines.clone()));
        lines
    }
}

fn searched_texts(agent: &AgentRun) -> Vec<String> {
    let (mut texts, mut state) = (Vec::new(), State::default());
    let mut add = |text: &str| texts.push(head(text, LONGEST_TEXT).to_owned());
    for record in agent.records() {
        state.apply(record);
        match &record.event {
            Event::TaskStarted { text, .. } => add(text),
            Event::Checked { verdict: Verdict::Say { about, text }, .. } if about == Inbox::FROM_THE_USER => add(text),
            Event::EpochStarted(epoch) => epoch.models.iter().for_each(|model| add(&model.name)),
            Event::ModelFailed { failure, .. } => add(&failure.message),
            Event::TaskEnded { ending, .. } => problem(ending, &state).iter().for_each(|problem| add(problem)),
            _ => {}
        }
    }
    texts.dedup();
    texts
}
