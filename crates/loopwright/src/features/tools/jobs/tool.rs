//! `job`: reads a job's output, types into it, waits for it or stops it.

use std::time::Duration;

use loopwright::process::Input;
use loopwright::text::tail;
use loopwright::{Access, Schema, Scope, Tool, ToolError};
use regex::RegexBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use super::wait::Awaited;
use super::{Job, Jobs, keys};
use crate::features::tools::command::{MOST_SECONDS, with_output};

const DEFAULT_SECONDS: u64 = 5;
const DEFAULT_SECONDS_FOR_A_PATTERN: u64 = 120;
const SECONDS_TO_STOP: u64 = 5;
/// How much of an unchanged screen is shown again.
const END_OF_SCREEN: usize = 600;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
struct Arguments {
    id: u64,
    /// Text and keys to type; end a line with \n. Keys: <esc> <tab> <up> <ctrl-c> <ctrl-d> and so on
    input: Option<String>,
    /// Longest wait for new output
    wait_seconds: Option<u64>,
    /// Wait for this regex instead, or for "exit"
    wait_for: Option<String>,
    stop: Option<bool>,
}

/// Those of the arguments that a small model is shown.
#[derive(JsonSchema)]
#[expect(dead_code)]
struct PlainArguments {
    id: u64,
    /// First wait this long for it to end
    wait_seconds: Option<u64>,
    stop: Option<bool>,
}

pub fn job() -> Tool {
    let description = "Read a job's new output or screen, type into it, wait for it, or stop it.";
    Tool::scoped("job", description, run).scoped_access(declare)
}

pub fn plain() -> Tool {
    let run = |arguments: Arguments, scope| {
        let wait_seconds = arguments.wait_seconds.or(Some(0));
        run(Arguments { wait_seconds, wait_for: Some("exit".to_owned()), ..arguments }, scope)
    };
    let description = "Read the new output of a background job, or stop it.";
    Tool::with_schema("job", description, Schema::of_arguments::<PlainArguments>(), run).scoped_access(declare)
}

impl Arguments {
    fn keys(&self) -> String {
        keys::expand(self.input.as_deref().unwrap_or_default())
    }

    fn awaited(&self) -> Result<(Awaited, Duration), ToolError> {
        let (awaited, seconds) = match self.wait_for.as_deref().unwrap_or_default() {
            "" => (Awaited::Output, DEFAULT_SECONDS),
            "exit" => (Awaited::End, DEFAULT_SECONDS_FOR_A_PATTERN),
            pattern => {
                let bad =
                    |_| ToolError::new("`wait_for` is not a valid regex. Put \\ before a literal ( [ { * + or ?.");
                let pattern = RegexBuilder::new(pattern).multi_line(true).crlf(true).build().map_err(bad)?;
                (Awaited::Pattern(pattern), DEFAULT_SECONDS_FOR_A_PATTERN)
            }
        };
        Ok((awaited, Duration::from_secs(self.wait_seconds.unwrap_or(seconds).min(MOST_SECONDS))))
    }
}

fn find(id: u64, scope: &Scope) -> Result<Job, ToolError> {
    let jobs = scope.conversation_state::<Jobs>();
    let found = jobs.table.lock().0.get(&id).cloned();
    found.ok_or_else(|| {
        let running: String = jobs.running().values().map(|job| format!(" Running: {}.", job.name)).collect();
        ToolError::new(format!("There is no job {id}. Jobs end when the run is stopped; start it again.{running}"))
    })
}

fn declare(arguments: Arguments, scope: &Scope) -> Result<Access, ToolError> {
    arguments.awaited()?;
    match arguments.keys() {
        // It keeps its place after a call that starts the job, and beside others on the same job.
        none if none.is_empty() => Ok(Access { in_order: true, ..Access::default() }),
        keys => Ok(find(arguments.id, scope)?.console.access_to_send(&keys)),
    }
}

async fn run(arguments: Arguments, scope: Scope) -> Result<String, ToolError> {
    let (id, keys, (awaited, patience)) = (arguments.id, arguments.keys(), arguments.awaited()?);
    let (job, began) = (find(id, &scope)?, Instant::now());
    let mut notes = String::new();
    let is_dropped = !keys.is_empty() && job.is_over();
    if is_dropped {
        notes += "\n[The input was not sent: the job had ended.]";
    } else if !keys.is_empty() {
        job.console.send(&keys).await?;
    }

    job.status.send_modify(|status| status.watchers += 1);
    let echo = if job.console.input() == Input::Terminal { &keys } else { "" };
    let waiting = async {
        if arguments.stop == Some(true) {
            job.console.stop();
            return tokio::time::sleep(Duration::from_secs(SECONDS_TO_STOP)).await;
        }
        if tokio::time::timeout(patience, awaited.arrival(&job.console, echo, &scope)).await.is_err()
            && matches!(awaited, Awaited::Pattern(_))
        {
            notes += "\n[The pattern has not come.]";
        }
    };
    tokio::select! {
        biased;
        () = job.end() => {}
        () = scope.stop().cancelled() => {}
        () = waiting => {}
        never = job.console.show(&scope) => match never {},
    }
    let mut ending = None;
    job.status.send_modify(|status| {
        status.watchers -= 1;
        ending.clone_from(&status.ending);
    });

    let (output, is_over) = (job.console.read(), ending.is_some());
    let (mut status, last_notes) = ending.unwrap_or_else(|| match began.elapsed().as_secs() {
        0 => ("still running".to_owned(), String::new()),
        // The time also tells one wait from the next, so that waiting is never taken for repetition.
        _ => (format!("still running after {} s", job.started.elapsed().as_secs()), String::new()),
    });
    if output.is_empty() {
        status += "\nNo new output.";
        if let Some(screen) = job.console.screen().filter(|screen| !is_over && !screen.is_empty()) {
            status += &format!(" The screen ends in:\n{}", tail(&scope.secrets().redact(screen), END_OF_SCREEN));
        }
    }
    let is_open_line = keys.len() > 1 && !keys.contains(char::is_control) && !job.console.is_full_screen();
    if is_open_line && !is_over {
        notes += "\n[The input has no \\n at its end, so its line has not been entered.]";
    }
    let report = with_output(format!("Job {id}: {status}"), &output, &(last_notes + &notes), &scope);
    if is_dropped { Err(ToolError::new(report)) } else { Ok(report) }
}
