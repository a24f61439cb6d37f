//! The commands and their arguments.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Arg, Args, Parser, Subcommand};
use loopwright::model::Name;
use loopwright::{Answer, Approval};
use loopwright_config::Flags;
use serde_json::Value;

/// The options that a worker refuses, each with the reason.
pub const UNSUPPORTED: [(&str, &str); 1] = [("team", "teammates must share one process")];

/// The loopwright agent loop on Temporal
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    /// The Temporal server [default: TEMPORAL_ADDRESS, temporal.toml, or localhost:7233]
    #[arg(long, global = true, value_name = "HOST:PORT")]
    pub address: Option<String>,
    /// The task queue
    #[arg(long, global = true, env = "LOOPWRIGHT_QUEUE", default_value = "loopwright")]
    pub queue: String,
    /// The storage that all workers share
    #[arg(long, global = true, env = "LOOPWRIGHT_STORE", value_name = "FOLDER|s3://…")]
    pub store: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Do runs' work, until stopped
    Worker(WorkerOptions),
    /// Start a run, and print its id
    Submit {
        /// The task
        #[arg(required_unless_present = "batch")]
        prompt: Vec<String>,
        /// Name the run
        #[arg(long)]
        id: Option<String>,
        /// Its starting files
        #[arg(long, value_name = "DIR")]
        files: Option<PathBuf>,
        /// Its context, for a worker of your own
        #[arg(long, value_name = "JSON", value_parser = json)]
        context: Option<Value>,
        /// Start a run for each line of {"id", "prompt", "files"?, "context"?, "answer_schema"?, "options"?} whose id is new
        #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt", "id", "files", "context"])]
        batch: Option<PathBuf>,
    },
    /// Give a run a further task
    Send {
        /// The run
        id: String,
        /// The task
        #[arg(required = true)]
        prompt: Vec<String>,
    },
    /// Print the questions that a run waits for, as JSON Lines
    Waiting {
        /// The run
        id: String,
    },
    /// Print how a run stands, as JSON
    Status {
        /// The run
        id: String,
        /// First wait until it has ended or needs an approval
        #[arg(long)]
        wait: bool,
    },
    /// Agree to the call that a run waits for
    Approve {
        /// The run
        id: String,
        #[command(flatten)]
        answer: AnswerOptions,
        /// Run the call with these arguments instead
        #[arg(long, value_name = "JSON", value_parser = json)]
        arguments: Option<Value>,
    },
    /// Refuse it
    Deny {
        /// The run
        id: String,
        #[command(flatten)]
        answer: AnswerOptions,
        /// What to tell the model
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Tell the model something at its next step
    Steer {
        /// The run
        id: String,
        /// The message
        #[arg(required = true)]
        message: Vec<String>,
    },
    /// Stop a run
    Cancel {
        /// The run
        id: String,
    },
    /// Delete all that the store holds of a run that has ended
    Delete {
        /// The run
        id: String,
    },
    /// Delete the runs that have ended and have stored nothing for some days, and print their ids
    Prune {
        /// The days
        #[arg(long, value_name = "DAYS")]
        older_than: u32,
    },
    /// Print a run's journal as JSON Lines, which `loopwright replay` reads
    Export {
        /// The run
        id: String,
        /// Instead, add it and its sub-agents to this data folder of loopwright's, for `show` and the dashboard
        #[arg(long, value_name = "DIR")]
        journal: Option<PathBuf>,
        /// Instead, copy its workspace into this new folder
        #[arg(long, value_name = "DIR", conflicts_with = "journal")]
        files: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct AnswerOptions {
    /// The call that this answers, as `status` printed it. The same answer twice does nothing
    #[arg(long, value_name = "CALL", allow_hyphen_values = true)]
    call: Option<String>,
    /// Who answers, for the journal
    #[arg(long, value_name = "NAME", env = "USER", hide_env_values = true)]
    by: Option<String>,
}

impl AnswerOptions {
    pub fn with(self, approval: Approval, arguments: Option<Value>) -> Answer {
        let mut answer = Answer::from(approval);
        (answer.call, answer.by, answer.arguments) = (self.call, self.by, arguments);
        answer
    }
}

fn json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
}

#[derive(Args)]
#[command(mut_args(hide_unsupported))]
pub struct WorkerOptions {
    /// This worker's own folder, for its copies of workspaces
    #[arg(long, value_name = "DIR")]
    pub folder: PathBuf,
    /// The most requests a second to a provider, for all workers together (repeatable)
    #[arg(long, value_name = "PROVIDER=N", value_parser = rate)]
    pub rate: Vec<(String, f64)>,
    /// How often to try while the store fails, before the task does [default: 8, in about two minutes]
    #[arg(long, value_name = "N")]
    pub store_attempts: Option<u32>,
    #[command(flatten)]
    pub flags: Flags,
}

fn hide_unsupported(option: Arg) -> Arg {
    let is_unsupported = UNSUPPORTED.iter().any(|(name, _)| option.get_id() == name);
    option.hide(is_unsupported)
}

fn rate(text: &str) -> Result<(String, f64)> {
    let (provider, rate) = text.split_once('=').unwrap_or_default();
    let rate = rate.trim().parse().ok().filter(|rate: &f64| rate.is_finite() && *rate > 0.0);
    let (rate, provider) = (rate.context("write it as in anthropic=50")?, provider.trim().to_lowercase());
    Name::parse(&provider)?;
    Ok((provider, rate))
}
