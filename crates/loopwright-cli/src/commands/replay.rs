//! `replay`.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use loopwright::core::Epoch;
use loopwright::{Record, Replay, Tool, Update};
use loopwright_config::{
    Error, Exit, Home, Options, Profile, Result, SavedSettings, Setting, built_in, files, recorded_options,
};

use crate::report;
use crate::terminal::{self, Screen};
use crate::trace::{Detail, Trace};
use crate::work::Work;

const MAX_EXPORT_MB: u64 = 2_048;

pub fn replay(source: &str, json: bool, flags: &[Setting]) -> Result<Exit> {
    let records = read(source)?;
    let mut problem = None;
    let replay = Replay::with(&records, |saved, epoch| {
        // A run that another program made has that program's prompt and tools.
        if let Some(saved) = saved.and_then(SavedSettings::read) {
            let updated = recorded_options(flags, &saved).map(|options| bring_up_to_date(epoch, &options));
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
        (None, Some(outcome)) => return report::conclude(&outcome, trace.is_typed(), &Work::default(), json),
        (Some(divergence), _) => divergence.to_string(),
        (None, None) => "the recording ends before its task does; resume the run to finish it".to_owned(),
    };
    report::to_stdout(&trace.failure(source.to_owned(), problem.clone()), false, &Work::default(), json)?;
    Err(Error::failed(problem))
}

fn read(source: &str) -> Result<Vec<Record>> {
    let path = Path::new(source);
    let text = || files::decode(source, &files::read_bytes(source, File::open(path), MAX_EXPORT_MB)?);
    let from_file = || Replay::read(&text()?).map_err(|error| Error::from(error).at(source));
    if source.contains('/') {
        return from_file();
    }
    match Home::find()?.journal()?.records(source) {
        Err(loopwright::Error::NoSuchRun(_)) if path.exists() => from_file(),
        Err(loopwright::Error::NoSuchRun(_)) => {
            Err(Error::usage(format!("there is no run or file named {source:?}; `loopwright list` shows the runs")))
        }
        records => Ok(records?),
    }
}

/// Puts today's system prompt and today's words for the built-in tools in place of the recorded ones.
fn bring_up_to_date(epoch: &mut Epoch, options: &Options) {
    let Some(profile) = epoch.models.first().map(|model| Profile::known(&model.name, model.window, options)) else {
        return;
    };
    let is_named = |name: &str| options.tools.iter().any(|named| named.trim().eq_ignore_ascii_case(name));
    for today in built_in::with_fixed_specs(profile.class).iter().map(Tool::spec) {
        match epoch.tools.iter().position(|recorded| recorded.name == today.name) {
            Some(place) if options.tools.is_empty() || is_named(&today.name) => epoch.tools[place] = today.clone(),
            Some(place) => drop(epoch.tools.remove(place)),
            None => epoch.tools.extend(is_named(&today.name).then(|| today.clone())),
        }
    }
    epoch.tools.retain(|tool| !options.deny.iter().any(|rule| rule.covers_all_of(&tool.name)));
    epoch.system = profile.system_prompt(options);
}
