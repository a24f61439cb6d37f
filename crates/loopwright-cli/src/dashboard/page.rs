//! The one page, with its style and script inside it, and for an export its run too.

use std::collections::BTreeSet;

use loopwright::Journal;
use loopwright_config::Result;
use serde_json::{Map, Value, json};

use super::open::OpenRun;
use super::resource::{CONTEXT, Part, Resource};
use super::steps::STEPS_ON_A_PAGE;
use super::{changes, requests, summary};
use crate::loopback::new_token;
use crate::terminal;

macro_rules! web {
    ($($name:literal),*) => { concat!($(include_str!(concat!("web/", $name))),*) };
}

const PAGE: &str = web!("page.html");
const STYLE: &str = web!("base.css", "run.css", "diff.css");
/// In this order: each uses only those before it.
const SCRIPT: &str = web!(
    "dom.js",
    "format.js",
    "address.js",
    "source.js",
    "scroll.js",
    "widgets.js",
    "syntax.js",
    "ansi.js",
    "markdown.js",
    "diff.js",
    "notes.js",
    "agents.js",
    "rewind.js",
    "file.js",
    "changes.js",
    "request.js",
    "call.js",
    "step.js",
    "steps.js",
    "timeline.js",
    "charts.js",
    "search.js",
    "question.js",
    "jump.js",
    "compare.js",
    "list.js",
    "run.js",
    "keys.js",
    "main.js"
);

pub fn live() -> Result<String> {
    page(&Value::Null)
}

/// One run and its sub-agents, in a page that needs no server.
pub fn export(journal: &Journal, id: &str) -> Result<String> {
    let run = OpenRun::new(journal, journal.tree(id)?);
    let mut export = Export { run: &run, answers: Vec::new() };
    for resource in [Resource::Tasks, Resource::Check, Resource::Bill, Resource::Outline] {
        export.add(resource, Part::default())?;
    }
    let mut requests = Map::new();
    for (place, agent) in run.tree.agents().iter().enumerate() {
        for page in 0..run.steps(place).len().div_ceil(STEPS_ON_A_PAGE) {
            export.add(Resource::Steps, Part { page: Some(page), ..export.of_agent(place) })?;
        }
        requests.insert(agent.info.id.clone(), requests::all(agent));
    }

    export.add_changes(Part::default())?;
    let files = run.files(Part::default().scope(&run)?)?;
    let touches = files.iter().flat_map(changes::touches);
    let steps: BTreeSet<_> = touches.flat_map(|touch| [(0, touch.main_step), (touch.agent, touch.step)]).collect();
    for (agent, step) in steps {
        export.add_changes(Part { from: Some(step), to: Some(step), ..export.of_agent(agent) })?;
    }
    page(&json!({"run": summary::summary(&run)?, "answers": export.answers, "requests": requests}))
}

struct Export<'a> {
    run: &'a OpenRun,
    /// Each question that the page can have, with its answer.
    answers: Vec<Value>,
}

impl Export<'_> {
    fn of_agent(&self, place: usize) -> Part {
        Part { agent: Some(self.run.tree.agents()[place].info.id.clone()), ..Part::default() }
    }

    fn add(&mut self, resource: Resource, part: Part) -> Result<Value> {
        let answer = match (resource, &part.path, part.from) {
            (Resource::Diff, Some(path), Some(_)) => changes::diff(self.run, part.scope(self.run)?, path, CONTEXT)?,
            _ => resource.of(self.run, &part)?,
        };
        self.answers.push(json!([resource, part, answer]));
        Ok(answer)
    }

    fn add_changes(&mut self, steps: Part) -> Result<()> {
        let listed = self.add(Resource::Changes, steps.clone())?;
        for file in listed["files"].as_array().into_iter().flatten().take(changes::FILES_READ) {
            let part = Part { path: file["path"].as_str().map(str::to_owned), ..steps.clone() };
            if steps.from.is_none() {
                self.add(Resource::History, part.clone())?;
            }
            self.add(Resource::Diff, part)?;
        }
        Ok(())
    }
}

fn page(exported: &Value) -> Result<String> {
    // With no `<` in it, nothing in the data can end its element.
    let data = terminal::escape_json(&exported.to_string()).replace('<', "\\u003c");
    // The imports are dropped, which makes the files one module that fits in the page.
    let mut pieces = SCRIPT.split("\nimport ");
    let start = pieces.next().unwrap_or_default().to_owned();
    let script = pieces.fold(start, |script, piece| script + piece.split_once(';').map_or("", |(_, rest)| rest));
    let page = PAGE.replace("{nonce}", &new_token()?).replace("{style}", STYLE).replace("{script}", &script);
    Ok(page.replacen("{exported}", &data, 1))
}
