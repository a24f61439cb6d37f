//! The `loopwright` command. It uses only the library's public API.

mod acp;
mod args;
mod chat;
mod commands;
mod dashboard;
mod eval;
mod follow;
mod input;
mod loopback;
mod pipe;
mod prompts;
mod question;
mod report;
mod setup;
mod signals;
mod system;
mod telemetry;
mod terminal;
mod trace;
mod work;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use loopwright::Approval;
use loopwright_config::{Error, Exit, Result};

use args::{Cli, Command};
use commands::{doctor, login, mcp, models, replay, rewind, run, schedule, stored, tools, trust};

/// musl's own allocator is slow, and threads queue at its one lock.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // The older console shows escape sequences as text until it is told otherwise.
    #[cfg(windows)]
    crossterm::ansi_support::supports_ansi();
    let cli = Cli::parse_from(std::env::args_os().map(args::shield_words));
    // The loop runs on the worker, so a slow reader of this thread's output cannot keep Ctrl-C from it.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let done = runtime.map_err(|error| Error::failed(format!("cannot start a thread: {error}"))).and_then(|runtime| {
        let done = runtime.block_on(perform(cli.into_command()?));
        // A thread that still waits for input must not hold up the exit.
        runtime.shutdown_timeout(std::time::Duration::from_millis(200));
        done
    });
    telemetry::shut_down();
    let exit = done.unwrap_or_else(|error| {
        terminal::error(&error.message);
        error.exit
    });
    ExitCode::from(exit as u8)
}

async fn perform(command: Command) -> Result<Exit> {
    match command {
        Command::Chat(args) => return chat::chat(args).await,
        Command::Run { prompt, id, args } => return run::run(&prompt, id, &args).await,
        Command::Resume { id, prompt, args } => return run::resume(id, prompt, &args).await,
        Command::Approve { id, call, by, arguments, always, args } => {
            let mut answer = question::signed(if always { Approval::Always } else { Approval::Yes }, call, by);
            answer.arguments = arguments;
            return run::answer(&id, answer, &args).await;
        }
        Command::Deny { id, call, by, reason, args } => {
            return run::answer(&id, question::signed(Approval::No(reason), call, by), &args).await;
        }
        Command::Fork { source, at, prompt, id, args } => return run::fork(&source, at, &prompt, id, &args).await,
        Command::Replay { source, json, flags } => return replay::replay(&source, json, &flags.0),
        Command::Rewind(args) => return rewind::rewind(&args),
        Command::Doctor { offline, agent } => return doctor::doctor(offline, agent).await,
        Command::Mcp(command) => return mcp::mcp(command).await,
        Command::Eval(args) => return eval::eval(&args).await,
        Command::List(args) => stored::list(&args)?,
        Command::Diff { id, export } => rewind::diff(&id, export.as_deref())?,
        Command::Prune(args) => commands::prune::prune(&args)?,
        Command::Show { id, atif: true, .. } => stored::show_trajectory(&id)?,
        Command::Show { id, json, html, .. } => stored::show(&id, json, html)?,
        Command::Delete { ids } => stored::delete(&ids)?,
        Command::Memory { workspace } => stored::memory(workspace)?,
        Command::Models { words, served, json } => models::models(&words, served, json).await?,
        Command::Login { provider, key } => login::login(provider, key).await?,
        Command::Logout { provider } => login::logout(&provider).await?,
        Command::Acp { login: true, .. } => login::login(None, false).await?,
        Command::Acp { flags, .. } => acp::serve(flags.0).await?,
        Command::Dashboard { port } => dashboard::serve(port).await?,
        Command::Schedule(command) => schedule::schedule(command).await?,
        Command::Tools { json, prompt, agent } => tools::tools(json, prompt, &agent).await?,
        Command::Trust { workspace, revoke } => trust::trust(workspace, !revoke)?,
        Command::Man => {
            let mut page = Vec::new();
            clap_mangen::Man::new(Cli::command())
                .render(&mut page)
                .map_err(|error| Error::failed(error.to_string()))?;
            terminal::print(&String::from_utf8_lossy(&page))?;
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "loopwright", &mut script);
            terminal::print(&String::from_utf8_lossy(&script))?;
        }
    }
    Ok(Exit::Done)
}
