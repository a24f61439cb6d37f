//! One function for each command.

mod doctor;
mod mcp;
mod replay;
pub mod rewind;
mod run;
mod schedule;
pub mod stored;
pub mod tools;
mod trust;

use clap::CommandFactory;
use loopwright::Approval;

use crate::args::{Cli, Command};
use crate::settings::Setting;
use crate::stop::{Exit, Result, Stop};
use crate::{acp, chat, dashboard, eval, terminal};

pub async fn perform(command: Command, flags: Vec<Setting>) -> Result<Exit> {
    match command {
        Command::Chat { prompt, place } => return chat::chat(prompt.join(" "), place.workspace, flags).await,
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
        Command::Show { id, json, html } => stored::show(&id, json, html)?,
        Command::Memory { workspace } => stored::memory(workspace)?,
        Command::Mcp(command) => return mcp::mcp(command, flags).await,
        Command::Eval(wanted) => return eval::eval(&wanted, flags).await,
        Command::Acp { .. } => acp::serve(flags).await?,
        Command::Dashboard { port } => dashboard::serve(port).await?,
        Command::Schedule(command) => schedule::schedule(command, flags).await?,
        Command::Man => {
            let mut page = Vec::new();
            clap_mangen::Man::new(Cli::command()).render(&mut page).map_err(|error| Stop::failed(error.to_string()))?;
            terminal::print(&String::from_utf8_lossy(&page))?;
        }
        Command::Delete { ids } => stored::delete(&ids)?,
        Command::Tools { json, prompt, place } => tools::tools(json, prompt, &place, flags).await?,
        Command::Trust { workspace, revoke } => trust::trust(workspace, !revoke)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "loopwright", &mut script);
            terminal::print(&String::from_utf8_lossy(&script))?;
        }
    }
    Ok(Exit::Done)
}
