//! One function for each command.

mod doctor;
mod replay;
mod rewind;
mod run;
mod stored;
mod tools;
mod trust;

use clap::CommandFactory;
use loopwright::Approval;

use crate::args::{Cli, Command};
use crate::settings::Setting;
use crate::stop::{Exit, Result};
use crate::terminal;

pub async fn perform(command: Command, flags: Vec<Setting>) -> Result<Exit> {
    match command {
        Command::Run { prompt, id, sitting } => return run::run(&prompt, id, &sitting, flags).await,
        Command::Resume { id, prompt, sitting } => return run::resume(id, prompt, &sitting, flags).await,
        Command::Approve { id, always, sitting } => {
            return run::answer(&id, if always { Approval::Always } else { Approval::Yes }, &sitting, flags).await;
        }
        Command::Deny { id, reason, sitting } => return run::answer(&id, Approval::No(reason), &sitting, flags).await,
        Command::Fork { source, at, prompt, id, sitting } => {
            return run::fork(&source, at, &prompt, id, &sitting, flags).await;
        }
        Command::Replay { source, json, .. } => return replay::replay(&source, json, &flags),
        Command::Rewind { id, to, .. } => return rewind::rewind(&id, to),
        Command::Doctor { offline, place } => return doctor::doctor(offline, &place, flags).await,
        Command::List { json } => stored::list(json)?,
        Command::Show { id, json } => stored::show(&id, json)?,
        Command::Delete { ids } => stored::delete(&ids)?,
        Command::Tools { json, place } => tools::tools(json, &place, flags)?,
        Command::Trust { workspace, revoke } => trust::trust(workspace, !revoke)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "loopwright", &mut script);
            terminal::print(&String::from_utf8_lossy(&script))?;
        }
    }
    Ok(Exit::Done)
}
