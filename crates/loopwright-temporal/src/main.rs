//! The `loopwright-temporal` command.

mod args;
mod batch;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use loopwright::{Approval, Event, Journal, Record, Schema};
use loopwright_config::{Error, Exit, Home, Resources, Settings, files, models};
use loopwright_temporal::{Runs, Store, Submission, Worker};

use crate::args::{Cli, Command, UNSUPPORTED, WorkerOptions};

#[tokio::main]
async fn main() -> ExitCode {
    let exit = run(Cli::parse()).await.unwrap_or_else(|error| {
        eprintln!("error: {}", escape(&format!("{error:#}")));
        error.downcast_ref::<Error>().map_or(Exit::Failed, |error| error.exit)
    });
    ExitCode::from(exit as u8)
}

async fn run(Cli { address, queue, store, command }: Cli) -> Result<Exit> {
    let store = store.filter(|store| !store.is_empty());
    let store =
        store.context("name the shared storage with --store or LOOPWRIGHT_STORE: a folder, or s3://BUCKET/PREFIX")?;
    let connect = async || Runs::connect(address.as_deref(), &queue, Store::open(&store)?).await;
    match command {
        Command::Worker(options) => {
            let (worker, mut signals) = (worker(options, &store).await?, loopwright::os::StopSignals::listen(false)?);
            let runs = connect().await?;
            eprintln!("Working on the queue {queue}.");
            worker.serve(&runs, signals.next()).await?;
        }
        Command::Submit { batch: Some(file), .. } => {
            let (tasks, runs) = (batch::read(&file)?, connect().await?);
            for task in tasks {
                print(&format!(
                    "{} {}",
                    task.id,
                    if runs.submit(&task, |text| warn(&text)).await? { "started" } else { "exists" }
                ))?;
            }
        }
        Command::Submit { prompt, id, files, context, batch: None } => {
            let (id, context) = (id.unwrap_or_else(Journal::new_id), context.unwrap_or_default());
            let task = Submission { id, prompt: prompt.join(" "), files, context, ..Submission::default() };
            task.check()?;
            let is_new = connect().await?.submit(&task, |text| warn(&text)).await?;
            ensure!(is_new, "there is already a run named {:?}; choose another id", task.id);
            print(&task.id)?;
        }
        Command::Status { id, wait } => {
            let runs = connect().await?;
            let progress = if wait { runs.wait(&id).await? } else { runs.progress(&id).await? };
            print(&serde_json::to_string(&progress)?)?;
            return Ok(progress.status.map_or(Exit::Done, Exit::from));
        }
        Command::Send { id, prompt } => {
            connect().await?.send(&Submission { id, prompt: prompt.join(" "), ..Submission::default() }).await?
        }
        Command::Waiting { id } => {
            for pending in connect().await?.waiting(&id).await? {
                print(&serde_json::to_string(&pending)?)?;
            }
        }
        Command::Approve { id, answer, arguments } => {
            connect().await?.answer(&id, answer.with(Approval::Yes, arguments)).await?
        }
        Command::Deny { id, answer, reason } => {
            connect().await?.answer(&id, answer.with(Approval::No(reason), None)).await?
        }
        Command::Delete { id } => connect().await?.delete(&id).await?,
        Command::Prune { older_than } => {
            let deleted = connect().await?.prune(Duration::from_secs(u64::from(older_than) * 24 * 3600)).await?;
            deleted.iter().try_for_each(|id| print(id))?;
        }
        Command::Steer { id, message } => connect().await?.steer(&id, message.join(" ")).await?,
        Command::Cancel { id } => connect().await?.cancel(&id).await?,
        Command::Export { id, files: Some(folder), .. } => connect().await?.copy_files(&id, &folder).await?,
        Command::Export { id, journal: Some(folder), .. } => {
            import(&connect().await?, id, &Journal::open(folder)?).await?
        }
        Command::Export { id, .. } => {
            for record in connect().await?.records(&id).await? {
                print(&serde_json::to_string(&record)?)?;
            }
        }
    }
    Ok(Exit::Done)
}

/// It reads no settings file and no project, so that all workers of a queue have the same agent.
async fn worker(WorkerOptions { folder, rate, store_attempts, flags }: WorkerOptions, store: &str) -> Result<Worker> {
    let settings = Settings::without_files(flags.0, Home::at(std::path::absolute(&folder)?))?;
    for (name, reason) in UNSUPPORTED {
        if let Some(setting) = settings.get(name).filter(|setting| setting.values != ["false"]) {
            let problem =
                format!("--{} cannot work on Temporal, because {reason}; leave it out", name.replace('_', "-"));
            return Err(Error::usage(problem).at(&setting.source).into());
        }
    }
    let name = settings.options.model.as_ref().ok_or(Error::usage("name a model with --model or LOOPWRIGHT_MODEL"))?;
    let mut resources = Resources::default().with_servers(&settings, Vec::new(), None, &warn).await?;
    // The store holds every run's files.
    resources.private_paths.push(std::path::absolute(store)?);
    let agent =
        loopwright_config::agent(&settings, &resources, models::connect(name, &settings, &warn)?, &warn).await?;
    let mut worker = store_attempts.into_iter().fold(Worker::new(agent.build()?, folder), Worker::store_attempts);
    if let Some(text) = &settings.options.output_schema {
        worker = worker.answer_schema(Schema::new(files::parse_json("--output-schema", text)?).map_err(Error::from)?);
    }
    Ok(rate.into_iter().fold(worker, |worker, (provider, rate)| worker.rate_limit(provider, rate)))
}

/// Adds a run and its sub-agents to `journal`.
async fn import(runs: &Runs, id: String, journal: &Journal) -> Result<()> {
    let mut waiting = vec![id];
    while let Some(id) = waiting.pop() {
        let records = runs.records(&id).await?;
        journal.import(&records)?;
        let child = |record: &Record| match &record.event {
            Event::CallFinished { memo, .. } => Some(memo.get(loopwright::replica::CHILD)?.as_str()?.to_owned()),
            _ => None,
        };
        waiting.extend(records.iter().filter_map(child));
    }
    Ok(())
}

fn warn(text: &str) {
    eprintln!("warning: {}", escape(text));
}

fn print(line: &str) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", escape(line))?)
}

/// Escapes control characters, in a way that keeps JSON valid.
fn escape(text: &str) -> String {
    text.chars()
        .map(|letter| if letter.is_control() { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() })
        .collect()
}
