//! The `loopwright` command. It uses only the library's public API.

mod acp;
mod args;
mod assemble;
mod chat;
mod commands;
mod dashboard;
mod eval;
mod follow;
mod input;
mod question;
mod report;
mod settings;
mod stop;
mod telemetry;
mod terminal;
mod trace;

use std::process::ExitCode;

use stop::Stop;

fn main() -> ExitCode {
    let (command, flags) = args::parse();
    // The loop runs on the worker, so a slow reader of this thread's output cannot keep Ctrl-C from it.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let done = runtime.map_err(|error| Stop::failed(format!("cannot start a thread: {error}"))).and_then(|runtime| {
        let done = runtime.block_on(commands::perform(command, flags));
        // A thread that still waits for input must not hold up the exit.
        runtime.shutdown_timeout(std::time::Duration::from_millis(200));
        done
    });
    telemetry::shut_down();
    let exit = done.unwrap_or_else(|stop| {
        terminal::error(&stop.message);
        stop.exit
    });
    ExitCode::from(exit as u8)
}
