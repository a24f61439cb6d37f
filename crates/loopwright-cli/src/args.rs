//! The commands and their arguments.

use std::convert::Infallible;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, CommandFactory, Parser, Subcommand};
use loopwright_config::Flags;

const EXAMPLES: &str = "\
Examples:
  loopwright
  loopwright 'Why does the build fail?'
  loopwright -c
  loopwright run --model local 'List the Python files here'
  git diff | loopwright run 'Write a commit message for this'
  loopwright run --model ollama:qwen3 --expert anthropic 'Explain this build error'
  loopwright run --until 'cargo test' 'Fix the failing test'
  loopwright resume
  loopwright mcp add files -- npx -y @modelcontextprotocol/server-filesystem .

Exit codes: 0 answered, 1 failed, 2 wrong usage or settings, 3 limit, 4 waiting for the user, 130 interrupted";

/// An agent loop that you can read and trust. With no command, it starts a chat.
#[derive(Parser)]
#[command(name = "loopwright", version, after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub chat: ChatArgs,
}

impl Cli {
    /// Words with no command are a chat's first message, unless they look like a slip of the hand.
    pub fn into_command(self) -> loopwright_config::Result<Command> {
        let chat = match self.command {
            Some(command) => return Ok(command),
            None => self.chat,
        };
        let (all, first) = (Self::command(), chat.prompt.first().map_or("", String::as_str));
        let is_near = |name: &&str| strsim::damerau_levenshtein(name, first) <= usize::from(first.len() > 2);
        if let Some(name) = all.get_subcommands().map(|command| command.get_name()).find(is_near) {
            return Err(loopwright_config::Error::usage(format!(
                "did you mean `loopwright {name}`? Its options come after it. To chat about {first:?}, write `loopwright chat {first}`"
            )));
        }
        // With no terminal, what is piped in is data for the prompt.
        if !chat.prompt.is_empty() && !chat.continues && !crate::terminal::is_interactive() {
            let args = RunArgs { attach: Vec::new(), json: false, agent: chat.agent };
            return Ok(Command::Run { prompt: chat.prompt, id: None, args });
        }
        Ok(Command::Chat(chat))
    }
}

#[derive(Args)]
pub struct ChatArgs {
    /// The chat's first message, or a command such as '/resume'
    #[arg(value_parser = unshielded)]
    pub prompt: Vec<String>,
    /// Go on with this folder's latest conversation
    #[arg(short = 'c', long = "continue")]
    pub continues: bool,
    #[command(flatten)]
    pub agent: AgentArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a chat
    Chat(ChatArgs),
    /// Do one task: the answer goes to stdout, the trace to stderr
    Run {
        /// The task, or - to read it from stdin. Data that is piped in beside it is attached
        #[arg(required = true, value_parser = unshielded)]
        prompt: Vec<String>,
        /// Name the new run
        #[arg(long, value_name = "NAME")]
        id: Option<String>,
        #[command(flatten)]
        args: RunArgs,
    },
    /// Go on with a run, with the settings that it had
    Resume {
        /// The run [default: this folder's latest]
        #[arg(value_parser = unshielded)]
        id: Option<String>,
        /// The next task, or the answer to the model's question
        #[arg(value_parser = unshielded)]
        prompt: Vec<String>,
        #[command(flatten)]
        args: RunArgs,
    },
    /// Agree to the call that a run waits for, and go on
    Approve {
        /// The run
        id: String,
        /// The call that this answers, as the paused run printed it. The same answer twice does nothing
        #[arg(long, value_name = "CALL", allow_hyphen_values = true)]
        call: Option<String>,
        /// Who answers, for the journal [default: the user's login name]
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
        /// Run the call with these arguments instead
        #[arg(long, value_name = "JSON", conflicts_with = "always", value_parser = |text: &str| serde_json::from_str::<serde_json::Value>(text))]
        arguments: Option<serde_json::Value>,
        /// Save the narrow rule that allows such a call from now on
        #[arg(long)]
        always: bool,
        #[command(flatten)]
        args: RunArgs,
    },
    /// Refuse the call that a run waits for, and go on
    Deny {
        /// The run
        id: String,
        /// The call that this answers, as the paused run printed it. The same answer twice does nothing
        #[arg(long, value_name = "CALL", allow_hyphen_values = true)]
        call: Option<String>,
        /// Who answers, for the journal [default: the user's login name]
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
        /// What to tell the model
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        args: RunArgs,
    },
    /// List the stored runs, the latest first
    List(List),
    /// Show a stored run
    Show {
        /// The run
        id: String,
        /// Print its journal as JSON Lines, which `replay` reads
        #[arg(long)]
        json: bool,
        /// Print it as one web page, to share
        #[arg(long, conflicts_with = "json")]
        html: bool,
        /// Print it as an ATIF trajectory, which Harbor reads
        #[arg(long, conflicts_with_all = ["json", "html"])]
        atif: bool,
    },
    /// Delete stored runs, with all that they hold
    Delete {
        /// The runs
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Delete the oldest runs, and files that no run needs
    Prune(Prune),
    /// Run today's loop over a recorded run, with no network and no side effect
    Replay {
        /// A run, or a file from `show --json`
        #[arg(value_name = "ID|FILE")]
        source: String,
        /// Print one event a line on stdout
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        flags: Flags,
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
        #[arg(value_parser = unshielded)]
        prompt: Vec<String>,
        /// Name the new run
        #[arg(long, value_name = "NAME")]
        id: Option<String>,
        #[command(flatten)]
        args: RunArgs,
    },
    /// Put a run's conversation and files back as they were after a step
    Rewind(Rewind),
    /// Print all that a run changed in the files, as a patch
    Diff {
        /// The run
        id: String,
        /// Instead, copy every version of those files that is kept to DIR/NUMBER/PATH
        #[arg(long, value_name = "DIR")]
        export: Option<PathBuf>,
    },
    /// List the tools that the model is offered
    Tools {
        /// One JSON object a line, with each tool's schema
        #[arg(long)]
        json: bool,
        /// Show all that the model is sent before the task, with the size of each part
        #[arg(long, conflicts_with = "json")]
        prompt: bool,
        #[command(flatten)]
        agent: AgentArgs,
    },
    /// Show what is set up and what is wrong
    Doctor {
        /// Do not try the model with a short request
        #[arg(long)]
        offline: bool,
        #[command(flatten)]
        agent: AgentArgs,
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
    /// Show what is remembered of this project, and where
    Memory {
        /// The project's folder [default: the current one]
        #[arg(long, value_name = "DIR")]
        workspace: Option<PathBuf>,
    },
    /// Set up MCP servers, or be one
    #[command(subcommand)]
    Mcp(Mcp),
    /// Serve an editor over the Agent Client Protocol, on stdin and stdout
    Acp {
        /// Only sign in or store a key, as `login` does. An editor adds this to sign you in
        #[arg(long)]
        login: bool,
        #[command(flatten)]
        flags: Flags,
    },
    /// List the known models, with their windows and prices
    Models {
        /// Only those whose PROVIDER:NAME has these words
        words: Vec<String>,
        /// Ask the server of the provider that the first word names [default: where the catalogue lacks that provider]
        #[arg(long)]
        served: bool,
        /// Print JSON Lines
        #[arg(long)]
        json: bool,
    },
    /// Store a provider's key, typed or piped in, or sign in to chatgpt or openrouter in the browser
    Login {
        /// Such as anthropic, openai or chatgpt
        provider: Option<String>,
        /// Take a key, even where there is a sign-in
        #[arg(long)]
        key: bool,
    },
    /// Forget a provider's stored key or sign-in
    Logout {
        /// Such as anthropic or openai
        provider: String,
    },
    /// Serve a web page that shows the runs, and print its address
    Dashboard {
        /// The port on loopback; 0 takes a free one
        #[arg(long, value_name = "N", default_value_t = 0)]
        port: u16,
    },
    /// Try a suite of tasks, and report how many were solved and at what cost
    Eval(Eval),
    /// Run tasks on a timetable
    #[command(subcommand)]
    Schedule(Schedule),
    /// Print the man page
    Man,
    /// Print a completion script
    Completions {
        /// The shell that it is for
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct List {
    /// Only runs whose id, task or folder holds these words
    pub words: Vec<String>,
    /// Only runs with this status
    #[arg(long, value_parser = ["answered", "failed", "limit", "waiting", "interrupted", "running", "unfinished"])]
    pub status: Option<String>,
    /// Only the runs of this folder
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// At most this many; 0 is all [default: 50, or all with --json]
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<usize>,
    /// One JSON object a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Rewind {
    /// The run
    pub id: String,
    /// The step; 0 is before the run
    #[arg(long, value_name = "STEP", required_unless_present = "undo")]
    pub to: Option<u64>,
    /// Take back the latest rewind, even if the run has gone on since
    #[arg(long, conflicts_with = "to")]
    pub undo: bool,
    /// Only list what would be done
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask, even if something is uncertain
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub struct Prune {
    /// Those that were last used longer ago than this, as in 12h or 8weeks [default: 30d, or none with --max-size]
    #[arg(long, value_name = "AGE", value_parser = age)]
    pub older_than: Option<Duration>,
    /// The oldest, until the others take no more than this, as in 2GB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub max_size: Option<ByteSize>,
    /// Only list what would be deleted
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Eval {
    /// A folder with one subfolder for each task
    pub suite: PathBuf,
    /// How often each task is tried
    #[arg(long, alias = "repeat", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub trials: u32,
    /// How many trials run side by side [default: 4, or 1 with the local model]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub jobs: Option<u16>,
    /// Also try each task with these options on top, as in '--model local --plain' (repeatable)
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    pub compare: Vec<String>,
    /// Only the tasks with these names or tags
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub only: Vec<String>,
    /// Start again, although an earlier call with the same arguments did not finish
    #[arg(long)]
    pub fresh: bool,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Subcommand)]
pub enum Mcp {
    /// Add a server: `add NAME URL` or `add NAME -- COMMAND ARGS…`
    Add {
        /// The start of its tools' names
        name: String,
        /// Its address, or its command and arguments
        #[arg(required = true, value_name = "URL|COMMAND")]
        target: Vec<String>,
        /// A variable for the command; '${NAME}' in it is filled in when it starts (repeatable)
        #[arg(long, value_name = "NAME=VALUE")]
        env: Vec<String>,
        /// A header for the address (repeatable)
        #[arg(long, value_name = "NAME: VALUE")]
        header: Vec<String>,
        /// Put it in the project's .mcp.json, not in your own settings
        #[arg(long)]
        project: bool,
    },
    /// Remove a server
    Remove {
        /// The server
        name: String,
        /// From the project's .mcp.json
        #[arg(long)]
        project: bool,
    },
    /// Connect to each server, and list its tools and prompts
    List {
        #[command(flatten)]
        agent: AgentArgs,
    },
    /// Sign in to a server through the browser
    Login {
        /// The server
        name: String,
        #[command(flatten)]
        agent: AgentArgs,
    },
    /// Offer the built-in tools, and the whole agent as `run_task`, on stdin and stdout
    Serve {
        /// Serve HTTP on this loopback port instead; 0 takes a free one. The token is LOOPWRIGHT_MCP_TOKEN or a new one
        #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "0")]
        http: Option<u16>,
        #[command(flatten)]
        agent: AgentArgs,
    },
}

#[derive(Subcommand)]
pub enum Schedule {
    /// Add a task. It keeps this folder and these options
    Add {
        /// When: minute, hour, day, month and weekday, as in '0 9 * * MON-FRI'
        cron: String,
        /// The task
        #[arg(required = true, value_parser = unshielded)]
        prompt: Vec<String>,
        /// The time zone, as in Europe/Berlin [default: this machine's]
        #[arg(long, alias = "tz", value_name = "ZONE")]
        timezone: Option<String>,
        /// Name it
        #[arg(long, alias = "id", value_name = "NAME")]
        name: Option<String>,
        #[command(flatten)]
        agent: Box<AgentArgs>,
    },
    /// List the tasks, each with its next time
    List,
    /// Remove a task. Its runs stay
    Remove {
        /// The task
        name: String,
    },
    /// Run each task when it is due, until stopped
    Serve {
        /// Run only what is due now, and exit
        #[arg(long)]
        once: bool,
    },
}

// The arguments of the commands that run a task.
#[derive(Args)]
pub struct RunArgs {
    /// Add a text file or an image to the prompt; - is stdin
    #[arg(long, value_name = "FILE|-")]
    pub attach: Vec<PathBuf>,
    /// Print one event a line on stdout, and the result last
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub agent: AgentArgs,
}

#[derive(Args)]
pub struct AgentArgs {
    /// Where tools work [default: the current folder]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    #[command(flatten)]
    pub flags: Flags,
}

/// A bare number would be bytes, which nobody means, and would delete every run.
fn size(text: &str) -> Result<ByteSize, String> {
    let has_unit = text == "0" || text.ends_with(|letter: char| letter.is_ascii_alphabetic());
    text.parse().ok().filter(|_| has_unit).ok_or_else(|| "write a size such as 500MB or 2GB".to_owned())
}

fn age(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|_| "write an age such as 12h, 30d or 8weeks".to_owned())
}

/// A task such as "- fix the test" is no option, because an option's name has no space. This keeps the parser off it.
pub fn shield_words(argument: OsString) -> OsString {
    let is_words = |text: &&str| {
        text.starts_with('-') && text.split('=').next().is_some_and(|name| name.contains(char::is_whitespace))
    };
    argument.to_str().filter(is_words).map(|words| format!(" {words}").into()).unwrap_or(argument)
}

fn unshielded(words: &str) -> Result<String, Infallible> {
    Ok(words.strip_prefix(' ').filter(|rest| rest.starts_with('-')).unwrap_or(words).to_owned())
}
