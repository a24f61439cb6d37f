//! `list`, `show`, `delete` and `memory`.

use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use loopwright::journal::RunInfo;
use loopwright::knowledge::Memory;
use loopwright::{Journal, Workspace};

use crate::settings::Home;
use crate::stop::Result;
use crate::terminal::{self, Screen};
use crate::trace::{Detail, Trace, figures};

pub fn list(json: bool) -> Result<()> {
    let journal = Home::find()?.journal()?;
    let runs = journal.runs()?;
    if json {
        return runs.iter().try_for_each(|run| {
            let mut line = serde_json::json!(run);
            line["status"] = status(&journal, run)?.into();
            terminal::print_json(&line)
        });
    }
    if runs.is_empty() {
        terminal::note("There are no runs yet. Start one with `loopwright run PROMPT`.");
        return Ok(());
    }
    let id_width = runs.iter().map(|run| run.id.chars().count()).max().unwrap_or_default().clamp(2, 32);
    let row = |[id, status, updated, steps, cost, task]: [&str; 6]| {
        let start = format!("{id:id_width$}  {status:11}  {updated:16}  {steps:>5}  {cost:>8}  ");
        let room = terminal::columns().saturating_sub(start.chars().count()).max(20);
        terminal::print(&format!("{}{}", terminal::harmless(&start), terminal::line_of(task, room)))
    };
    row(["ID", "STATUS", "UPDATED", "STEPS", "COST", "TASK"])?;
    let zone = TimeZone::system();
    for run in &runs {
        let updated = Timestamp::from_millisecond(run.updated.cast_signed()).unwrap_or_default();
        let updated = jiff::ZonedDateTime::new(updated, zone.clone()).strftime("%Y-%m-%d %H:%M").to_string();
        let cost = figures::cost(run.cost_usd).replace("cost ", "");
        row([&run.id, &status(&journal, run)?, &updated, &run.steps.to_string(), &cost, &run.title])?;
    }
    Ok(())
}

pub fn status(journal: &Journal, run: &RunInfo) -> Result<String> {
    Ok(match run.status {
        Some(status) => figures::status(status),
        None if journal.is_live(&run.id)? => "running".to_owned(),
        None => "unfinished".to_owned(),
    })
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
    let mut text =
        terminal::harmless(&format!("run {id} · {} · {}\n", status(&journal, &run)?, run.workspace.display()))
            .into_owned();
    let mut trace = Trace::new(Screen::of(&io::stdout()), Detail::Stored);
    text.extend(records.iter().map(|record| trace.lines(record)));
    for child in journal.children(id)? {
        text += &format!(
            "sub-agent {} · {} · {}\n",
            child.id,
            status(&journal, &child)?,
            terminal::line_of(&child.title, 80)
        );
    }
    terminal::print(text.trim_end())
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
    terminal::harmless(&format!("{facts}{heading} {}", memory.folder().display())).into_owned()
}
