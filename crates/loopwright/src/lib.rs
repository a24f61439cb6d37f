//! An agent loop that you can read and trust: any model, typed tools, and a journal that survives a crash.
//!
//! ```
//! use loopwright::{Agent, Tool, testing::Scripted};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Words {
//!     text: String,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> loopwright::Result<()> {
//! let count = Tool::new("count_words", "Count the words of a text.", async |words: Words| {
//!     Ok(words.text.split_whitespace().count())
//! });
//! // A real program takes its model from `loopwright::model::from_env("anthropic:claude-sonnet-5-6")`.
//! let model = Scripted::new().call("count_words", serde_json::json!({"text": "to be or not"})).say("Four.");
//! let agent = Agent::builder(model).tool(count.read_only()).build()?;
//!
//! let outcome = agent.run("How many words are in 'to be or not'?").await?;
//! assert_eq!(outcome.text, "Four.");
//! # Ok(())
//! # }
//! ```
//!
//! An agent starts with nothing: no tools, no system prompt, no settings, and a journal in memory.
//! A feature has one of five homes, and none of them is in the loop:
//!
//! | Home | Seam |
//! |---|---|
//! | a tool | [`Tool`], [`Toolbox`] |
//! | a prompt section | [`AgentBuilder::system`], [`AgentBuilder::surroundings`] |
//! | a wrapper round the model | [`model::Model`] |
//! | a rule at the gate | [`Rule`], [`hook::Hook`] |
//! | a check between steps | [`Check`], [`Inbox`] |

mod address;
mod agent;
mod check;
mod clock;
mod driver;
mod error;
mod executor;
mod gate;
pub mod hook;
#[cfg(any(feature = "mcp", feature = "web"))]
mod http;
pub mod image;
mod journal;
pub mod knowledge;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod model;
mod process;
pub mod prompt;
mod ranking;
mod repair;
mod replay;
pub mod replica;
mod sandbox;
mod schema;
mod shell;
mod snapshot;
mod subagent;
mod team;
#[cfg(feature = "otel")]
pub mod telemetry;
pub mod testing;
mod text;
mod tool;
pub mod tools;
mod transcript;
mod workspace;

pub use agent::{Agent, AgentBuilder, ChildUpdate, Conversation, Inbox, Outcome, Prompt, Task, Update};
pub use async_trait::async_trait;
pub use check::{Check, Until};
pub use error::{Error, Result};
pub use gate::{Approval, Approver, CallPattern, Decision, Mode, Policy, Rule};
pub use journal::{FORMAT, Journal, RunInfo, check_id};
pub use loopwright_core as core;
pub use loopwright_core::{
    Access, Asker, Bill, Call, CallStatus, Charge, Compaction, Ending, Epoch, Event, Failure, FailureKind, Finish,
    Image, Limit, Limits, Message, Millis, ModelInfo, Parent, Part, Question, Record, Snapshot, Status, Tokens,
    ToolResult, ToolSpec, Verdict,
};
pub use replay::{Divergence, Replay};
pub use sandbox::problem as sandbox_problem;
pub use schema::Schema;
pub use snapshot::{FileChange, Rewound};
pub use subagent::{Role, Staff};
pub use tokio_util::sync::CancellationToken;
pub use tool::{ContextTool, Scope, Tool, ToolError, Toolbox};
pub use transcript::Transcript;
pub use workspace::Workspace;
