//! `replay`.

use std::io;
use std::path::Path;
use std::sync::Arc;

use loopwright::{Epoch, Error, Record, Replay, Update};

use crate::follow::conclude;
use crate::settings::{self, Home, Options, Saved, Setting};
use crate::stop::{Exit, Result, Stop};
use crate::terminal::{self, Screen};
use crate::trace::{Detail, Trace};
use crate::{assemble, input, report};

pub fn replay(source: &str, json: bool, flags: &[Setting]) -> Result<Exit> {
    let records = read(source)?;
    let mut problem = None;
    let replay = Replay::with(&records, |saved, epoch| {
        // A run that another program made has that program's prompt and tools.
        if let Some(saved) = saved.and_then(Saved::read) {
            let updated = settings::as_recorded(flags, &saved).and_then(|options| bring_up_to_date(epoch, &options));
            problem = problem.take().or(updated.err());
        }
    });
    problem.map_or(Ok(()), Err)?;

    let mut trace = Trace::new(Screen::of(&io::stderr()), Detail::Live);
    for record in &records[..replay.events] {
        terminal::to_stderr(&trace.lines(record));
        if json {
            terminal::print_json(&Update::Event(Arc::new(record.clone())))?;
        }
    }
    let problem = match (replay.divergence, replay.outcome) {
        (None, Some(outcome)) => return conclude(&outcome, &trace, json),
        (Some(divergence), _) => divergence.to_string(),
        (None, None) => "the recording ends before its task does; resume the run to finish it".to_owned(),
    };
    report::to_stdout(&trace.failure(source.to_owned(), problem.clone()), false, json)?;
    Err(Stop::failed(problem))
}

fn read(source: &str) -> Result<Vec<Record>> {
    let path = Path::new(source);
    let from_file = || Replay::read(&input::read_export(path)?).map_err(|error| Stop::from(error).at(source));
    if source.contains('/') {
        return from_file();
    }
    match Home::find()?.journal()?.records(source) {
        Err(Error::NoSuchRun(_)) if path.exists() => from_file(),
        Err(Error::NoSuchRun(_)) => {
            Err(Stop::usage(format!("there is no run or file named {source:?}; `loopwright list` shows the runs")))
        }
        records => Ok(records?),
    }
}

/// Puts today's system prompt and today's words for the built-in tools in place of the recorded ones.
fn bring_up_to_date(epoch: &mut Epoch, options: &Options) -> Result<()> {
    let mut today = assemble::tools::every_built_in().to_vec();
    let is_built_in = |name: &str| today.iter().any(|tool| tool.spec().name == name);
    let others: Vec<_> = epoch.tools.iter().filter(|tool| !is_built_in(&tool.name)).cloned().collect();
    let named: Vec<String> =
        options.tools.iter().filter(|name| others.iter().all(|tool| tool.name != **name)).cloned().collect();
    if options.tools.is_empty() || named.is_empty() {
        today.retain(|tool| epoch.tools.iter().any(|recorded| recorded.name == tool.spec().name));
    }
    epoch.tools = assemble::tools::only(today, &named)?.iter().map(|tool| tool.spec().clone()).chain(others).collect();
    epoch.tools.retain(|tool| !options.deny.iter().any(|rule| rule.covers_all_of(&tool.name)));
    epoch.system = assemble::system_prompt(options, !epoch.tools.is_empty());
    Ok(())
}
