//! The commands and their arguments.

use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::settings::{Options, Setting};

const EXAMPLES: &str = "\
Examples:
  loopwright run --model local 'List the Python files here'
  git diff | loopwright run 'Write a commit message for this'
  loopwright run --model ollama:qwen3 --expert anthropic 'Explain this build error'
  loopwright resume

Exit codes: 0 answered, 1 failed, 2 wrong usage or settings, 3 limit, 4 waiting for approval, 130 interrupted";

/// An agent loop that you can read and trust.
#[derive(Parser)]
#[command(name = "loopwright", version, after_help = EXAMPLES, arg_required_else_help = true)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Do one task: the answer goes to stdout, the trace to stderr
    Run {
        /// The task, or - to read it from stdin. Data that is piped in beside it is attached
        #[arg(required = true)]
        prompt: Vec<String>,
        /// Name the new run
        #[arg(long, value_name = "NAME")]
        id: Option<String>,
        #[command(flatten)]
        sitting: Sitting,
    },
    /// Go on with a run, with the settings that it had
    Resume {
        /// The run [default: this folder's latest]
        id: Option<String>,
        /// The next task
        prompt: Vec<String>,
        #[command(flatten)]
        sitting: Sitting,
    },
    /// Agree to the call that a run waits for, and go on
    Approve {
        /// The run
        id: String,
        /// Save the narrow rule that allows such a call from now on
        #[arg(long)]
        always: bool,
        #[command(flatten)]
        sitting: Sitting,
    },
    /// Refuse the call that a run waits for, and go on
    Deny {
        /// The run
        id: String,
        /// What to tell the model
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        sitting: Sitting,
    },
    /// List the stored runs, the latest first
    List {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Show a stored run
    Show {
        /// The run
        id: String,
        /// Print its journal as JSON Lines, which `replay` reads
        #[arg(long)]
        json: bool,
    },
    /// Delete stored runs, with their snapshots
    Delete {
        /// The runs
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Run today's loop over a recorded run, with no network and no side effect
    Replay {
        /// A run, or a file from `show --json`
        #[arg(value_name = "ID|FILE")]
        source: String,
        /// Print one event a line on stdout
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Make a new run that shares the first steps of another
    Fork {
        /// The run to branch from
        #[arg(value_name = "ID")]
        source: String,
        /// How many steps to share
        #[arg(long, value_name = "STEP")]
        at: u64,
        /// A task for the new run. Without one, its id is printed and nothing runs
        prompt: Vec<String>,
        /// Name the new run
        #[arg(long, value_name = "NAME")]
        id: Option<String>,
        #[command(flatten)]
        sitting: Sitting,
    },
    /// Put a run's conversation and files back as they were after a step
    Rewind {
        /// The run
        id: String,
        /// The step; 0 is before the run
        #[arg(long, value_name = "STEP", required_unless_present = "undo")]
        to: Option<u64>,
        /// Take back the latest rewind
        #[arg(long, conflicts_with = "to")]
        undo: bool,
    },
    /// List the tools that the model is offered
    Tools {
        /// One JSON object a line, with each tool's schema
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Show what is set up and what is wrong
    Doctor {
        /// Do not try the model with a short request
        #[arg(long)]
        offline: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Let this project's settings widen permissions and choose addresses
    Trust {
        /// The project's folder [default: the current one]
        #[arg(long, value_name = "DIR")]
        workspace: Option<PathBuf>,
        /// Take the trust back
        #[arg(long)]
        revoke: bool,
    },
    /// Print a completion script
    Completions {
        /// The shell that it is for
        shell: clap_complete::Shell,
    },
}

/// What holds for one call of a command that runs an agent, and is not stored with the run.
#[derive(Args)]
pub struct Sitting {
    /// Add a text file to the prompt; - is stdin
    #[arg(long, value_name = "FILE|-")]
    pub attach: Vec<PathBuf>,
    /// Print one event a line on stdout, and the result last
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Place {
    /// Where tools work [default: the current folder]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Only declared here. They are read as [`Setting`]s, to be merged with those of other sources.
    #[command(flatten)]
    _options: Options,
}

/// The command, and the settings among its flags. Wrong usage ends the process with exit code 2.
pub fn parse() -> (Command, Vec<Setting>) {
    let matches = Cli::command().get_matches();
    let flags = matches.subcommand().map(|(_, matches)| Setting::from_flags(matches)).unwrap_or_default();
    (Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command, flags)
}
