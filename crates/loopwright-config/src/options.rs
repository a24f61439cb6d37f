//! Every option, declared once. Flags, variables and settings files all go through this parser.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use loopwright::model::{Effort, Price};
use loopwright::prompt::ModelClass;
use loopwright::{CallPattern, Limits, Mode};
use serde_json::{Map, Value};

/// What one task may cost unless the user says otherwise.
const USUAL_DOLLARS: f64 = 20.0;
/// Enough for hours of work. A small model that needs more than the library's default is lost.
const STEPS_OF_A_STRONG_MODEL: u64 = 1_000;

/// The options of an agent.
#[derive(Debug, Default, Parser)]
#[command(args_override_self = true, about = None, long_about = None)]
pub struct Options {
    /// The model, such as local, anthropic:claude-sonnet-5-6, openai-chat:NAME or ollama:qwen3
    #[arg(long, value_name = "PROVIDER:NAME", help_heading = "Model")]
    pub model: Option<String>,
    /// A model to go on with when those before it are down (repeatable)
    #[arg(long, value_name = "MODEL", value_delimiter = ',', help_heading = "Model")]
    pub fallback: Vec<String>,
    /// The model behind ask_cloud_expert, which is sent only the question
    #[arg(long, value_name = "MODEL", help_heading = "Model")]
    pub expert: Option<String>,
    /// How much the model reasons: none, minimal, low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL", help_heading = "Model")]
    pub effort: Option<Effort>,
    /// The cap on one reply
    #[arg(long, value_name = "N", value_parser = at_least_one, help_heading = "Model")]
    pub max_output_tokens: Option<u64>,
    /// The model's window in tokens, in place of what is known of it
    #[arg(long, value_name = "N", value_parser = at_least_one, help_heading = "Model")]
    pub context_window: Option<u64>,
    /// A model's dollars for a million tokens (repeatable)
    #[arg(long, value_name = "MODEL=IN,OUT[,CACHED]", value_parser = price, help_heading = "Model")]
    pub price: Vec<(String, Price)>,
    /// One more header for each request to the model's provider (repeatable)
    #[arg(long, value_name = "NAME:VALUE", value_parser = header, help_heading = "Model")]
    pub header: Vec<(String, String)>,
    /// The sampling temperature, where the model takes one
    #[arg(long, value_name = "X", value_parser = temperature, help_heading = "Model")]
    pub temperature: Option<f64>,
    /// A JSON object to merge into each request to the model's provider
    #[arg(long, value_name = "JSON", value_parser = extra_body, help_heading = "Model")]
    pub extra_body: Option<Map<String, Value>>,

    /// The prompt, tools and reminders for a strong or a small model [default: by the model's name and window]
    #[arg(long, value_name = "strong|small", help_heading = "Prompt")]
    pub profile: Option<ModelClass>,
    /// Replace the system prompt; @FILE reads it from a file
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Prompt")]
    pub system: Option<String>,
    /// Add to the system prompt; @FILE reads it from a file
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Prompt")]
    pub append_system: Option<String>,
    /// Offer only these tools, or none
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Prompt")]
    pub tools: Vec<String>,
    /// Use the MCP servers in this JSON file too (repeatable)
    #[arg(long, value_name = "FILE", help_heading = "Prompt")]
    pub mcp_config: Vec<PathBuf>,
    /// Let the agent lead a team
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(hide_possible_values = true, help_heading = "Prompt")]
    pub team: Option<bool>,
    /// The fifty-line loop, as a baseline for eval: no repair, reminder or constraint
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(hide_possible_values = true, help_heading = "Prompt")]
    pub plain: Option<bool>,
    /// The task is done only when this command exits with 0; its failures go back to the model
    #[arg(long, value_name = "COMMAND", help_heading = "Prompt")]
    pub until: Option<String>,
    /// How long that command may take [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = at_least_one, help_heading = "Prompt")]
    pub until_timeout: Option<u64>,
    /// Have the answer be JSON that fits the JSON Schema in this file
    #[arg(long, value_name = "FILE", help_heading = "Prompt")]
    pub output_schema: Option<String>,

    /// plan: read only. ask: ask before each change. auto: ask for what is risky. full: never ask [default: auto]
    #[arg(long, value_name = "MODE", help_heading = "Permissions")]
    pub mode: Option<Mode>,
    /// Let calls through with no question: TOOL or TOOL(PATTERN), as in 'bash(cargo *)' (repeatable)
    #[arg(long, value_name = "RULE", value_parser = rule, help_heading = "Permissions")]
    pub allow: Vec<CallPattern>,
    /// Refuse calls, in every mode, as in 'bash(git push *)' or 'read_file(*.pem)' (repeatable)
    #[arg(long, value_name = "RULE", value_parser = rule, help_heading = "Permissions")]
    pub deny: Vec<CallPattern>,
    /// Ask about calls, in every mode and whatever is allowed (repeatable)
    #[arg(long, value_name = "RULE", value_parser = rule, help_heading = "Permissions")]
    pub ask: Vec<CallPattern>,
    /// Read the settings, instructions, skills and roles of Claude Code, Codex, Cursor and others [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(hide_possible_values = true, help_heading = "Permissions")]
    pub other_agents: Option<bool>,
    /// Run the hooks in this JSON file (repeatable)
    #[arg(long, value_name = "FILE", help_heading = "Permissions")]
    pub hooks: Vec<String>,
    /// Let tools reach a host, even at a private address (repeatable)
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',', help_heading = "Permissions")]
    pub allow_net: Vec<String>,
    /// Let tools read and write in one more folder (repeatable)
    #[arg(long, value_name = "DIR", help_heading = "Permissions")]
    pub allow_dir: Vec<PathBuf>,
    /// Hand a variable to commands although it holds a secret (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "Permissions")]
    pub allow_env: Vec<String>,
    /// With no terminal to ask on: stop with exit 4, or tell the model no [default: pause]
    #[arg(long, value_name = "WHAT", ignore_case = true, help_heading = "Permissions")]
    pub on_ask: Option<OnAsk>,

    /// Model replies for one task, sub-agents included [default: 1000, or 100 for a small model]
    #[arg(long, value_name = "N", value_parser = at_least_one, help_heading = "Limits")]
    pub max_steps: Option<u64>,
    /// Input and output tokens for one task
    #[arg(long, value_name = "N", value_parser = at_least_one, help_heading = "Limits")]
    pub max_tokens: Option<u64>,
    /// US dollars for one task [default: 20, where the price is known]
    #[arg(long, value_name = "USD", value_parser = dollars, help_heading = "Limits")]
    pub max_cost: Option<f64>,
    /// Seconds for one task, leaving out pauses
    #[arg(long, value_name = "N", value_parser = at_least_one, help_heading = "Limits")]
    pub max_seconds: Option<u64>,
    /// How often a request is tried again after a transient failure [default: 5]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub max_retries: Option<u32>,
    /// The longest wait for the first byte of a reply
    #[arg(long, value_name = "SECONDS", value_parser = at_least_one, help_heading = "Limits")]
    pub first_byte_timeout: Option<u64>,
    /// The longest silence within a reply
    #[arg(long, value_name = "SECONDS", value_parser = at_least_one, help_heading = "Limits")]
    pub idle_timeout: Option<u64>,
}

/// Options whose values add up over all sources. For the others, the first source that has one wins.
pub const CUMULATIVE: [&str; 10] =
    ["mcp_config", "allow", "deny", "ask", "hooks", "allow_net", "allow_dir", "allow_env", "price", "header"];

/// What happens to a question when nobody can be asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
#[expect(missing_docs, reason = "clap would put them in the help, and then lay all of it out at length")]
pub enum OnAsk {
    Pause,
    Deny,
}

impl Options {
    pub(crate) fn limits(&self, class: ModelClass) -> Limits {
        let usual = Limits::default();
        let usual_steps = if class == ModelClass::Strong { STEPS_OF_A_STRONG_MODEL } else { usual.steps };
        Limits {
            steps: self.max_steps.unwrap_or(usual_steps),
            tokens: self.max_tokens,
            cost_usd: self.max_cost.or(Some(USUAL_DOLLARS)),
            skips_unpriced: self.max_cost.is_none(),
            seconds: self.max_seconds,
            retries: self.max_retries.unwrap_or(usual.retries),
        }
    }

    pub(crate) fn reads_other_agents(&self) -> bool {
        self.other_agents != Some(false)
    }

    /// Why commands cannot be sandboxed, if the mode calls for that.
    pub fn sandbox_problem(&self) -> Option<&'static str> {
        (self.mode != Some(Mode::Full)).then(loopwright::sandbox::problem).flatten()
    }
}

fn at_least_one(text: &str) -> Result<u64, &'static str> {
    // The bound keeps sums of seconds and tokens far from overflow.
    text.parse().ok().filter(|number| (1..=1 << 40).contains(number)).ok_or("write a whole number, 1 or more")
}

/// A deny rule for a misspelt tool would protect nothing, and say nothing.
pub(crate) fn rule(text: &str) -> Result<CallPattern, String> {
    let rule: CallPattern = text.parse().map_err(|error: loopwright::Error| error.to_string())?;
    let names = crate::built_in::names();
    match names.iter().any(|name| rule.names(name)) || rule.is_about_servers() {
        true => Ok(rule),
        false => Err(format!("it names no tool; use one of {}, or SERVER__TOOL", names.join(", "))),
    }
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse::<f64>().ok();
    amount.filter(|amount| amount.is_finite() && *amount >= 0.0).ok_or("write dollars with a point, as in 0.50")
}

fn price(text: &str) -> Result<(String, Price), &'static str> {
    const FORM: &str = "write MODEL=IN,OUT or MODEL=IN,OUT,CACHED, in dollars for a million tokens";
    let (model, figures) = text.rsplit_once('=').ok_or(FORM)?;
    let price = match figures.split(',').map(dollars).collect::<Result<Vec<_>, _>>()?[..] {
        [input, output] => Price::new(input, output),
        [input, output, cache_read] => Price { cache_read, ..Price::new(input, output) },
        _ => return Err(FORM),
    };
    Ok((model.trim().to_owned(), price))
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let header = text.split_once(':').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    header.filter(|(name, _)| !name.is_empty()).ok_or("write NAME:VALUE")
}

fn temperature(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|heat| (0.0..=2.0).contains(heat)).ok_or("write a number from 0 to 2, as in 0.7")
}

fn extra_body(text: &str) -> Result<Map<String, Value>, String> {
    without_the_conversation(serde_json::from_str(text).map_err(|error| format!("{error}; write a JSON object"))?)
}

pub(crate) fn without_the_conversation(fields: Map<String, Value>) -> Result<Map<String, Value>, String> {
    match ["messages", "input", "contents"].into_iter().find(|list| fields.contains_key(*list)) {
        Some(list) => Err(format!("{list} is the conversation; leave it out")),
        None => Ok(fields),
    }
}
