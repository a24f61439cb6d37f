//! `schedule`: tasks on a timetable, one JSON file each.

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use croner::Cron;
use futures::stream::{FuturesUnordered, StreamExt};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use loopwright::{Agent, CancellationToken, Journal};
use loopwright_config::{Error, Home, Resources, Result, SavedSettings, Settings, files};
use serde::{Deserialize, Serialize};

use crate::args::Schedule;
use crate::input::UserInput;
use crate::signals::on_interrupt;
use crate::trace::figures;
use crate::{setup, terminal};

#[derive(Serialize, Deserialize)]
struct Entry {
    cron: String,
    timezone: String,
    prompt: String,
    settings: SavedSettings,
    /// When it was added or last fired, in seconds. All firings that were missed since then count as one.
    since: i64,
}

impl Entry {
    fn next(&self) -> Result<ZonedDateTime> {
        let zone = TimeZone::get(&self.timezone);
        let zone = zone
            .map_err(|_| Error::usage(format!("{:?} is no time zone; write it as in Europe/Berlin", self.timezone)))?;
        let since = ZonedDateTime::new(Timestamp::from_second(self.since).unwrap_or_default(), zone);
        self.cron.parse::<Cron>().and_then(|cron| cron.find_next_occurrence(&since, false)).map_err(|error| {
            let form = "write minute, hour, day, month and weekday, as in '0 9 * * MON-FRI'";
            Error::usage(format!("{:?} is no time that will come ({error}); {form}", self.cron))
        })
    }
}

struct Schedules(PathBuf);

impl Schedules {
    fn path(&self, name: &str) -> Result<PathBuf> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
        if !(1..=64).contains(&name.len()) || name.starts_with('-') || !name.chars().all(is_plain) {
            return Err(Error::usage(format!("{name:?} cannot be a name; use up to 64 letters, digits, - and _")));
        }
        Ok(self.0.join(format!("{name}.json")))
    }

    fn names(&self) -> Vec<String> {
        let files = self.0.read_dir().into_iter().flatten().flatten();
        let mut names: Vec<String> =
            files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".json")?.to_owned())).collect();
        names.sort();
        names
    }

    fn read(&self, name: &str) -> Result<(Entry, ZonedDateTime)> {
        let path = self.path(name)?;
        let entry = serde_json::from_str::<Entry>(&files::read_text(&path)?)
            .map_err(|error| Error::usage(format!("{error}; remove it")));
        entry.and_then(|entry| entry.next().map(|next| (entry, next))).map_err(|error| error.at(path.display()))
    }

    fn write(&self, name: &str, entry: &Entry) -> Result<()> {
        let text = serde_json::to_string_pretty(entry).map_err(|error| Error::failed(error.to_string()))?;
        files::write_private(&self.path(name)?, &text)
    }
}

pub async fn schedule(command: Schedule) -> Result<()> {
    let schedules = Schedules(Home::find()?.data.join("schedules"));
    match command {
        Schedule::Add { cron, prompt, timezone, name, agent } => {
            let (settings, prompt) = (setup::settings(&agent, None)?, prompt.join(" "));
            UserInput::new(prompt.clone(), Vec::new(), &settings.options)?;
            let timezone = timezone.unwrap_or_else(|| TimeZone::system().iana_name().unwrap_or("UTC").to_owned());
            let since = Timestamp::now().as_second();
            let entry = Entry { cron, timezone, prompt, settings: settings.flags_to_save(), since };
            let (next, name) = (entry.next()?, name.unwrap_or_else(Journal::new_id));
            if schedules.path(&name)?.exists() {
                return Err(Error::usage(format!("there is already a schedule named {name}; remove it first")));
            }
            schedules.write(&name, &entry)?;
            terminal::note(&format!("It is first due at {}, if `loopwright schedule serve` is running.", shown(&next)));
            terminal::print(&name)
        }
        Schedule::List => schedules.names().iter().try_for_each(|name| match schedules.read(name) {
            Ok((entry, next)) => {
                let line =
                    format!("{name}  {}  next {}  {}", entry.cron, shown(&next), terminal::one_line(&entry.prompt, 80));
                terminal::print_escaped(&line)
            }
            Err(error) => {
                terminal::warning(&error.message);
                Ok(())
            }
        }),
        Schedule::Remove { name } => std::fs::remove_file(schedules.path(&name)?).map_err(|error| {
            Error::usage(format!("cannot remove the schedule {name} ({error}); see `loopwright schedule list`"))
        }),
        Schedule::Serve { once } => serve(&schedules, once).await,
    }
}

fn shown(time: &ZonedDateTime) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S %Q").to_string()
}

async fn serve(schedules: &Schedules, once: bool) -> Result<()> {
    let (lock, interrupted) = (schedules.0.join("serving"), on_interrupt()?);
    if !lock.exists() {
        files::write_private(&lock, "")?;
    }
    let lock = File::open(&lock).map_err(|error| Error::failed(error.to_string()).at(lock.display()))?;
    lock.try_lock().map_err(|_| Error::usage("the schedules are being served already; stop that process first"))?;

    let (mut firings, mut busy, mut warned) = (FuturesUnordered::new(), HashSet::new(), HashSet::new());
    while !interrupted.is_cancelled() {
        for name in schedules.names().into_iter().filter(|name| !busy.contains(name)).collect::<Vec<_>>() {
            match schedules.read(&name) {
                Ok((entry, next)) if next.timestamp() <= Timestamp::now() => {
                    // Noted first: after a crash, a firing that is lost does less harm than one that is doubled.
                    let entry = Entry { since: Timestamp::now().as_second(), ..entry };
                    schedules.write(&name, &entry)?;
                    busy.insert(name.clone());
                    firings.push(fire(name, entry, &interrupted));
                }
                Err(error) if warned.insert(error.message.clone()) => terminal::warning(&error.message),
                _ => {}
            }
        }
        if once {
            break;
        }
        tokio::select! {
            Some(name) = firings.next() => drop(busy.remove(&name)),
            () = tokio::time::sleep(Duration::from_millis(250)) => {}
        }
    }
    while firings.next().await.is_some() {}
    Ok(())
}

async fn fire(name: String, entry: Entry, interrupted: &CancellationToken) -> String {
    let id = format!("{name}-{}", Timestamp::from_second(entry.since).unwrap_or_default().strftime("%Y%m%d-%H%M%S"));
    let run = async {
        let settings = Settings::load(Vec::new(), None, Some(&entry.settings))?;
        let prompt = UserInput::new(entry.prompt, Vec::new(), &settings.options)?;
        let prompt = prompt.into_prompt(&Resources::load(&settings, &|_| {})?).await?;
        let start = |agent: &Agent| agent.conversation(&id).start(prompt).stopped_by(interrupted.clone());
        setup::run_unattended(&settings, start).await
    };
    match run.await {
        Ok(outcome) => {
            let (status, text) = (figures::status(outcome.status()), outcome.problem().unwrap_or(outcome.text));
            let _ = terminal::print(&format!("{id}  {status}  {}", terminal::one_line(&text, 200)));
        }
        Err(error) => terminal::error(&format!("{name}: {error}")),
    }
    name
}
