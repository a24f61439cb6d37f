//! The `loopwright-temporal` command.

mod args;
mod batch;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use loopwright::{Event, Journal, Record, Status};
use loopwright_temporal::{Runs, Store, Submission};
use tokio::signal::unix::{SignalKind, signal};

use crate::args::{Cli, Command};

#[tokio::main]
async fn main() -> ExitCode {
    run(Cli::parse()).await.unwrap_or_else(|error| {
        eprintln!("error: {}", without_escapes(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

async fn run(Cli { address, queue, store, command }: Cli) -> Result<ExitCode> {
    ensure!(
        !store.is_empty(),
        "name the shared storage with --store or LOOPWRIGHT_STORE: a folder, or s3://BUCKET/PREFIX"
    );
    let connect = async || Runs::connect(address.as_deref(), &queue, Store::open(&store)?).await;
    match command {
        Command::Worker(options) => {
            let (worker, mut terminate) = (options.worker(&store)?, signal(SignalKind::terminate())?);
            let stop = async {
                tokio::select! { _ = terminate.recv() => {}, _ = tokio::signal::ctrl_c() => {} }
            };
            let runs = connect().await?;
            eprintln!("Working on the queue {queue}.");
            worker.serve(&runs, stop).await?;
        }
        Command::Submit { batch: Some(file), .. } => {
            let (tasks, runs) = (batch::read(&file)?, connect().await?);
            for task in tasks {
                print(&format!("{} {}", task.id, if runs.submit(&task, warn).await? { "started" } else { "exists" }))?;
            }
        }
        Command::Submit { prompt, id, files, batch: None } => {
            let task = Submission { id: id.unwrap_or_else(Journal::new_id), prompt: prompt.join(" "), files };
            task.check()?;
            ensure!(
                connect().await?.submit(&task, warn).await?,
                "there is already a run named {:?}; choose another id",
                task.id
            );
            print(&task.id)?;
        }
        Command::Status { id, wait } => {
            let runs = connect().await?;
            let progress = if wait { runs.wait(&id).await? } else { runs.progress(&id).await? };
            print(&serde_json::to_string(&progress)?)?;
            return Ok(ExitCode::from(match progress.status {
                None | Some(Status::Answered) => 0,
                Some(Status::Failed) => 1,
                Some(Status::Limit) => 3,
                Some(Status::Waiting) => 4,
                Some(Status::Interrupted) => 130,
            }));
        }
        Command::Approve { id } => connect().await?.approve(&id).await?,
        Command::Deny { id, reason } => connect().await?.deny(&id, reason).await?,
        Command::Steer { id, message } => connect().await?.steer(&id, message.join(" ")).await?,
        Command::Cancel { id } => connect().await?.cancel(&id).await?,
        Command::Export { id, files: Some(folder), .. } => connect().await?.copy_files(&id, &folder).await?,
        Command::Export { id, journal: Some(folder), .. } => {
            import(&connect().await?, id, &Journal::open(folder)?).await?
        }
        Command::Export { id, .. } => {
            connect()
                .await?
                .records(&id)
                .await?
                .iter()
                .try_for_each(|record| print(&serde_json::to_string(record)?))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// With its sub-agents.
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

fn warn(text: String) {
    eprintln!("warning: {}", without_escapes(&text));
}

fn print(line: &str) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", without_escapes(line))?)
}

/// Spells out what a terminal would obey, in a way that keeps JSON valid.
fn without_escapes(text: &str) -> String {
    text.chars()
        .map(|letter| if letter.is_control() { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() })
        .collect()
}
