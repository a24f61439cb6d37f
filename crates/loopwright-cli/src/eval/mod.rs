//! `eval`: every task of a suite, some times over, under one setting or several.

mod report;
mod suite;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, stream};
use loopwright::knowledge::Memory;
use loopwright::mcp::Entry;
use loopwright::model::Model;
use loopwright::os::RealPath;
use loopwright::{CallStatus, CancellationToken, Ending, Journal, Mode, Outcome};
use loopwright_config::{Error, Exit, Flags, Home, OnAsk, Result, Setting, Settings, files, models};

use crate::args::Eval;
use crate::input::UserInput;
use crate::setup;
use crate::signals::on_interrupt;
use crate::terminal::{self, Screen};
use crate::trace::figures;
use report::{Report, Trial};
use suite::Task;

/// One of the settings that are compared.
struct Variant {
    label: String,
    flags: Vec<Setting>,
    model: Arc<dyn Model>,
    mode: Mode,
}

/// One evaluation, which a later call with the same arguments takes up.
struct Evaluation {
    name: String,
    folder: PathBuf,
    suite: PathBuf,
    journal: Journal,
    interrupted: CancellationToken,
}

pub async fn eval(args: &Eval) -> Result<Exit> {
    let (home, mut variants) = (Home::find()?, Vec::new());
    for words in [""].into_iter().chain(args.compare.iter().map(String::as_str)) {
        variants.push(variant(words, &args.flags.0).await?);
    }
    let (mut tasks, mut broken) = (Vec::new(), Vec::new());
    for (name, task) in suite::read(&args.suite)? {
        let is_named = |only: &String| *only == name || task.as_ref().is_ok_and(|task| task.tags.contains(only));
        if args.only.is_empty() || args.only.iter().any(is_named) {
            let valid = async {
                let task = task?;
                task.validate(variants[0].mode).await.map(|()| task)
            };
            valid.await.map_or_else(|error| broken.push((name, error.message)), |task| tasks.push(task));
        }
    }
    if tasks.is_empty() && broken.is_empty() {
        return Err(Error::usage("--only names no task or tag of this suite"));
    }

    let arguments = format!(
        "{:?}",
        (args.suite.real_path().ok(), variants.iter().map(|variant| &variant.flags).collect::<Vec<_>>())
    );
    let marker =
        home.data.join("evals").join(format!("unfinished-{}", &blake3::hash(arguments.as_bytes()).to_hex()[..16]));
    let name = files::read_if_exists(&marker)?.filter(|_| !args.fresh).unwrap_or_else(Journal::new_id);
    let journal = home.journal()?;
    files::write_private(&marker, &name)?;
    let suite = args.suite.real_path().unwrap_or_default();
    let evaluation =
        Evaluation { folder: home.data.join("evals").join(&name), name, suite, journal, interrupted: on_interrupt()? };

    let is_local = variants.iter().any(|variant| variant.model.name().starts_with("local:"));
    let jobs = args.jobs.map_or(if is_local { 1 } else { 4 }, usize::from);
    let trials = evaluation.all(&variants, &tasks, args.trials, jobs).await?;
    if evaluation.interrupted.is_cancelled() {
        terminal::note("Interrupted. The same command goes on from here.");
        return Ok(Exit::Interrupted);
    }
    let has_errors = trials.iter().any(|trial| trial.passed.is_none());
    if !has_errors {
        let _ = std::fs::remove_file(marker);
    }
    let report = Report::new(variants.into_iter().map(|variant| variant.label), &tasks, trials, broken);
    match args.json {
        true => terminal::print_json(&report)?,
        false => terminal::print_escaped(&report.to_string())?,
    }
    Ok(if has_errors || !report.broken.is_empty() { Exit::Failed } else { Exit::Done })
}

async fn variant(words: &str, flags: &[Setting]) -> Result<Variant> {
    let own = shlex::split(words).ok_or(Error::usage("a quote is not closed")).and_then(|words| Flags::parse(&words));
    let flags = [own.map_err(|error| error.at("--compare"))?.0, flags.to_vec()].concat();
    let settings = Settings::load(flags.clone(), None, None)?;
    let model = models::connect_chosen(&settings, &terminal::warning).await?;
    let mode = settings.options.mode.unwrap_or_default();
    if let Some(problem) = settings.options.sandbox_problem() {
        return Err(Error::usage(format!(
            "there is no sandbox ({problem}); in a throwaway container, use --mode full"
        )));
    }
    Ok(Variant { label: if words.is_empty() { model.name() } else { words }.to_owned(), flags, model, mode })
}

impl Evaluation {
    async fn all(&self, variants: &[Variant], tasks: &[Task], repeats: u32, jobs: usize) -> Result<Vec<Trial>> {
        let mut planned = Vec::new();
        for (place, variant) in variants.iter().enumerate() {
            planned
                .extend((1..=repeats).flat_map(|number| tasks.iter().map(move |task| (place, variant, task, number))));
        }
        let (total, screen, mut trials) = (planned.len() as u64, Screen::of(&std::io::stderr()), Vec::new());
        let mut running = stream::iter(planned)
            .map(|(place, variant, task, number)| self.trial(place, variant, task, number))
            .buffer_unordered(jobs);
        while let Some(trial) = running.next().await {
            let Some(trial) = trial? else { continue };
            let line = format!("{} {} (run {})", trial.verdict(), trial.task, trial.run);
            trials.push(trial);
            let bar = figures::progress(&format!("{} of {total} trials", trials.len()), trials.len() as u64, total);
            terminal::to_stderr(&match screen.is_live {
                true => format!("\r\x1b[K{}\n{bar}", terminal::escape(&line)),
                false => format!("{}/{total} {}\n", trials.len(), terminal::escape(&line)),
            });
        }
        Ok(trials)
    }

    /// `None` if it was interrupted.
    async fn trial(&self, place: usize, variant: &Variant, task: &Task, number: u32) -> Result<Option<Trial>> {
        let plain = |letter: char| if letter.is_alphanumeric() || letter == '-' { letter } else { '_' };
        let short: String = task.name.chars().take(30).map(plain).collect();
        let mark = if short == task.name {
            String::new()
        } else {
            blake3::hash(task.name.as_bytes()).to_hex()[..4].to_owned()
        };
        let run = format!("{}-{place}-{short}{mark}-{number}", self.name);
        let (workspace, record) = (self.folder.join(&run), self.folder.join(format!("{run}.json")));
        if let Some(done) = files::read_if_exists(&record)?.and_then(|text| serde_json::from_str(&text).ok()) {
            return Ok(Some(done));
        } else if self.interrupted.is_cancelled() {
            return Ok(None);
        }

        let trial = Trial::new(place, &task.name, number, &run);
        let outcome = match self.attempt(&run, variant, task, number, &workspace).await {
            Ok(Outcome { ending: Ending::Interrupted, .. }) => return Ok(None),
            // A service that is down says nothing of the model, and the next call tries again.
            Ok(Outcome { ending: Ending::Failed { reason }, .. }) | Err(Error { message: reason, .. }) => {
                return Ok(Some(Trial { note: reason, ..trial }));
            }
            Ok(outcome) => outcome,
        };
        let checked = task.check(&workspace, (number, &outcome.text), variant.mode).await?;
        let passed = outcome.problem().is_none() && checked.status == CallStatus::Ok;
        let note = if passed { String::new() } else { outcome.problem().unwrap_or(checked.text) };
        let trial = Trial { passed: Some(passed), note, ..trial.with_figures(&outcome) };
        files::write_private(&record, &serde_json::json!(trial).to_string()).map(|()| Some(trial))
    }

    async fn attempt(
        &self,
        run: &str,
        variant: &Variant,
        task: &Task,
        number: u32,
        workspace: &Path,
    ) -> Result<Outcome> {
        let has_begun = self.journal.run(run).is_ok_and(|run| !run.title.is_empty());
        if !has_begun {
            task.set_up(workspace, number, variant.mode).await?;
        }
        let mut settings = Settings::load([variant.flags.clone(), task.flags()?].concat(), Some(workspace), None)?;
        settings.options.on_ask = Some(OnAsk::Deny);
        let mut resources = setup::resources(&settings, servers_of(task)?).await?;
        resources.private_paths.push(self.suite.clone());
        resources.memory = Some(Memory::at(self.folder.join(format!("{run}.memory"))));
        let prompt = UserInput::new(task.prompt.trim().to_owned(), Vec::new(), &settings.options)?
            .into_prompt(&resources)
            .await?;

        let agent = setup::agent(&settings, &resources, variant.model.clone()).await?.build()?;
        let started = if has_begun { agent.conversation(run).resume() } else { agent.conversation(run).send(prompt) };
        let outcome = started.stopped_by(self.interrupted.clone()).await;
        resources.servers.close().await;
        Ok(outcome?)
    }
}

fn servers_of(task: &Task) -> Result<Vec<Entry>> {
    let path = task.folder.join("mcp.json");
    let Some(text) = files::read_if_exists(&path)? else { return Ok(Vec::new()) };
    let variable =
        |name: &str| if name == "TASK" { task.folder.to_str().map(str::to_owned) } else { std::env::var(name).ok() };
    let mut problems = Vec::new();
    let entries = Entry::parse_all(&files::parse_json(path.display(), &text)?, &variable, &mut problems)?;
    let entries = entries.into_iter().map(|entry| Entry { is_required: true, ..entry }).collect();
    problems.pop().map_or(Ok(entries), |problem| Err(Error::usage(problem)))
}
