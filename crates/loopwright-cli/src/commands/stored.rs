//! `list`, `show`, `delete` and `memory`.

use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use loopwright::journal::RunInfo;
use loopwright::knowledge::Memory;
use loopwright::os::RealPath;
use loopwright::{Journal, Workspace};
use loopwright_config::{Home, Result};

use crate::args::List;
use crate::terminal::{self, Screen};
use crate::trace::figures::{self, run_status};
use crate::trace::{Detail, Trace};

const LISTED: usize = 50;

pub fn list(args: &List) -> Result<()> {
    let journal = Home::find()?.journal()?;
    let mut runs = matching(&journal, args)?;
    let (found, limit) = (runs.len(), args.limit.or((!args.json).then_some(LISTED)).filter(|limit| *limit > 0));
    runs.truncate(limit.unwrap_or(found));
    if args.json {
        return runs.iter().try_for_each(|run| terminal::print_json(&figures::run_json(&journal, run)?));
    }
    if runs.is_empty() {
        let is_filtered = !args.words.is_empty() || args.status.is_some() || args.workspace.is_some();
        terminal::note(if is_filtered {
            "No run matches."
        } else {
            "There are no runs yet. Start one with `loopwright run PROMPT`."
        });
        return Ok(());
    }
    let id_width = runs.iter().map(|run| run.id.chars().count()).max().unwrap_or_default().clamp(2, 32);
    let row = |[id, status, updated, steps, cost, task]: [&str; 6]| {
        let start = format!("{id:id_width$}  {status:11}  {updated:16}  {steps:>5}  {cost:>8}  ");
        let room = terminal::columns().saturating_sub(start.chars().count()).max(20);
        terminal::print(&format!("{}{}", terminal::escape(&start), terminal::one_line(task, room)))
    };
    row(["ID", "STATUS", "UPDATED", "STEPS", "COST", "TASK"])?;
    let zone = TimeZone::system();
    for run in &runs {
        let updated = Timestamp::from_millisecond(run.updated.cast_signed()).unwrap_or_default();
        let updated = jiff::ZonedDateTime::new(updated, zone.clone()).strftime("%Y-%m-%d %H:%M").to_string();
        let cost = figures::cost(run.cost_usd).replace("cost ", "");
        row([&run.id, &run_status(&journal, run)?, &updated, &run.steps.to_string(), &cost, &run.title])?;
    }
    if runs.len() < found {
        terminal::note(&format!("These are the latest {} of {found}; --limit 0 lists them all.", runs.len()));
    }
    Ok(())
}

fn matching(journal: &Journal, List { words, status, workspace, .. }: &List) -> Result<Vec<RunInfo>> {
    // The folder of an old run may be gone.
    let folder =
        workspace.as_ref().map(|folder| folder.real_path().or(std::path::absolute(folder)).unwrap_or_default());
    let mut runs = Vec::new();
    for run in journal.runs()? {
        let text = format!("{} {} {}", run.id, run.title, run.workspace.display()).to_lowercase();
        if words.iter().all(|word| text.contains(&word.to_lowercase()))
            && folder.as_ref().is_none_or(|folder| *folder == run.workspace)
            && (status.is_none()
                || (run.is_waiting && status.as_deref() == Some("waiting"))
                || *status == Some(run_status(journal, &run)?))
        {
            // Until its task ends, a run's row lacks what its sub-agents have spent.
            let is_whole = run.status.is_some() || journal.children(&run.id)?.is_empty();
            runs.push(if is_whole { run } else { journal.tree(&run.id)?.agents()[0].info.clone() });
        }
    }
    Ok(runs)
}

pub fn show(id: &str, json: bool, html: bool) -> Result<()> {
    let journal = Home::find()?.journal()?;
    if html {
        return terminal::print(&crate::dashboard::export(&journal, id)?);
    }
    let records = journal.records(id)?;
    if json {
        return records.iter().try_for_each(terminal::print_json);
    }
    let run = journal.run(id)?;
    let heading = format!("run {id} · {} · {}\n", run_status(&journal, &run)?, run.workspace.display());
    let mut text = terminal::escape(&heading).into_owned();
    let mut trace = Trace::new(Screen::of(&io::stdout()), Detail::Stored);
    text.extend(records.iter().map(|record| trace.lines(record)));
    for child in journal.children(id)? {
        let (status, task) = (run_status(&journal, &child)?, terminal::one_line(&child.title, 80));
        text += &format!("sub-agent {} · {status} · {task}\n", child.id);
    }
    terminal::print(text.trim_end())
}

pub fn show_trajectory(id: &str) -> Result<()> {
    terminal::print_json(&loopwright::atif::trajectory(&Home::find()?.journal()?, id)?)
}

pub fn delete(ids: &[String]) -> Result<()> {
    let journal = Home::find()?.journal()?;
    for id in ids {
        journal.delete(id)?;
        terminal::note(&format!("Deleted run {id}."));
    }
    Ok(())
}

pub fn memory(workspace: Option<PathBuf>) -> Result<()> {
    terminal::print(&remembered(&Home::find()?.memory(&Workspace::open(workspace.unwrap_or(".".into()))?)))
}

pub fn remembered(memory: &Memory) -> String {
    let facts: String = memory.facts().iter().map(|(topic, text)| format!("{topic}.md: {text}\n")).collect();
    let heading =
        if facts.is_empty() { "Nothing is remembered yet. It would be in" } else { "Edit or delete these files in" };
    terminal::escape(&format!("{facts}{heading} {}", memory.folder().display())).into_owned()
}
