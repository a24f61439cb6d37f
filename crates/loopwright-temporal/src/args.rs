//! The commands and their arguments, and the agent that a worker's arguments describe.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use loopwright::{Agent, CallPattern, Limits, Mode, Policy, Staff, model, prompt, tools};
use loopwright_temporal::Worker;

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
    #[arg(
        long,
        global = true,
        env = "LOOPWRIGHT_STORE",
        value_name = "FOLDER|s3://…",
        default_value = "",
        hide_default_value = true
    )]
    pub store: String,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Do runs' work, until stopped
    Worker(Box<WorkerOptions>),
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
        /// Start a run for each line of {"id", "prompt", "files"?} whose id is new
        #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt", "id", "files"])]
        batch: Option<PathBuf>,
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
    },
    /// Refuse it
    Deny {
        /// The run
        id: String,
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
pub struct WorkerOptions {
    /// This worker's own folder, for its copies of workspaces
    #[arg(long, value_name = "DIR")]
    folder: PathBuf,
    /// The model, as PROVIDER:NAME. Its key and address come from the environment
    #[arg(long, env = "LOOPWRIGHT_MODEL")]
    model: String,
    /// A model to move on to when the one before fails (repeatable)
    #[arg(long, value_name = "MODEL")]
    fallback: Vec<String>,
    /// The most requests a second to a provider, for all workers together (repeatable)
    #[arg(long, value_name = "PROVIDER=N", value_parser = rate)]
    rate: Vec<(String, f64)>,
    /// What needs an approval: plan, ask, auto or full
    #[arg(long, default_value = "auto")]
    mode: Mode,
    /// Calls that need no approval (repeatable)
    #[arg(long, value_name = "RULE")]
    allow: Vec<CallPattern>,
    /// Calls that are refused (repeatable)
    #[arg(long, value_name = "RULE")]
    deny: Vec<CallPattern>,
    /// A host that commands may reach (repeatable)
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_net: Vec<String>,
    /// The most steps of one run
    #[arg(long, value_name = "N", default_value_t = Limits::default().steps)]
    max_steps: u64,
    /// The most tokens
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// The most US dollars
    #[arg(long, value_name = "USD")]
    max_cost: Option<f64>,
    /// The most seconds of work
    #[arg(long, value_name = "N")]
    max_seconds: Option<u64>,
}

fn rate(text: &str) -> Result<(String, f64)> {
    let (provider, rate) = text.split_once('=').unwrap_or_default();
    let rate = rate.trim().parse().ok().filter(|rate: &f64| rate.is_finite() && *rate > 0.0);
    let (rate, provider) = (rate.context("write it as in anthropic=50")?, provider.trim().to_lowercase());
    model::Name::parse(&provider)?;
    Ok((provider, rate))
}

impl WorkerOptions {
    pub fn worker(self, store: &str) -> Result<Worker> {
        // The store holds every run's files.
        let policy = Policy::new(self.mode).private(std::path::absolute(store)?);
        let policy = self.deny.into_iter().fold(self.allow.into_iter().fold(policy, Policy::allow), Policy::deny);
        let policy = self.allow_net.iter().try_fold(policy, |policy, host| policy.allow_net(host))?;
        let (steps, tokens, cost_usd, seconds) = (self.max_steps, self.max_tokens, self.max_cost, self.max_seconds);
        let mut tools = tools::standard();
        match model::Name::parse(&self.model)? {
            // A model that small takes these two in place of the work itself.
            model::Name::Local(_) => tools.retain(|tool| tool.name() != "update_plan"),
            model::Name::Remote(..) => tools.push(Staff::new(tools.clone(), []).delegate()),
        }
        let mut agent = Agent::builder(model::from_env(&self.model)?)
            .system(prompt::STANDARD)
            .surroundings(prompt::surroundings)
            .tools(tools)
            .policy(policy)
            .limits(Limits { steps, tokens, cost_usd, seconds, ..Limits::default() });
        for name in &self.fallback {
            agent = agent.fallback(model::from_env(name)?);
        }
        Ok(self.rate.into_iter().fold(Worker::new(agent.build()?, self.folder), |worker, (provider, rate)| {
            worker.rate_limit(provider, rate)
        }))
    }
}
