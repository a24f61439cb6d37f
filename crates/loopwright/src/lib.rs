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
//! | a tool | [`Tool`], [`Toolbox`]; in one, [`Scope`] and [`Spawner`] |
//! | a prompt section | [`AgentBuilder::system`], [`AgentBuilder::surroundings`] |
//! | a wrapper round the model | [`model::Model`], [`AgentBuilder::wrap_models`] |
//! | a rule at the gate | [`Rule`], [`Guardrail`] |
//! | a check between steps | [`Check`], [`Inbox`] |

// What only the left-out features use is still compiled.
#![cfg_attr(not(feature = "shell"), allow(unused))]

// Features name this crate as a user's crate would.
extern crate self as loopwright;

mod agent;
mod base;
mod features;
pub mod model;
mod outlets;
mod records;
mod run;
mod seams;
mod system;

pub use agent::spawner::Spawner;
pub use agent::{Agent, AgentBuilder, Conversation, Prompt, Task};
pub use async_trait::async_trait;
pub use base::context::AnyContext;
pub use base::error::{Error, Result};
pub use base::os::xattr;
pub use base::outcome::Outcome;
pub use base::schema::Schema;
pub use base::tool_error::ToolError;
pub use base::workspace::Workspace;
pub use base::{dotenv, image, net, os, report, secrets, storage, text};
#[cfg(feature = "shell")]
pub use features::goal::Until;
#[cfg(feature = "shell")]
pub use features::guided::Guided;
#[cfg(feature = "files")]
pub use features::knowledge;
#[cfg(feature = "files")]
pub use features::role::Role;
#[cfg(feature = "files")]
pub use features::subagent::Staff;
pub use features::{checks, client, hook, prompt, tools};
pub use loopwright_core as core;
pub use loopwright_core::{
    Access, Call, CallStatus, Cause, Ending, Event, Failure, FailureKind, Limit, Limits, Message, Part, Question,
    Record, RunLimits, Status, ToolResult, Verdict,
};
#[cfg(feature = "mcp")]
pub use outlets::mcp;
pub use outlets::replay::Replay;
#[cfg(feature = "otel")]
pub use outlets::telemetry;
pub use outlets::{atif, replay, replica, testing};
pub use records::journal::Journal;
pub use records::questions::Pending;
pub use records::transcript::Transcript;
pub use run::options::Options;
pub use run::update::Update;
pub use seams::check::{Check, Stage};
pub use seams::gate::{Answer, Approval, Approver, Decision, Guardrail, Rule};
pub use seams::inbox::Inbox;
pub use seams::mode_switch::ModeSwitch;
pub use seams::policy::{CallPattern, Mode, Policy};
pub use seams::scope::Scope;
pub use seams::tool::{ContextTool, Tool, Toolbox};
#[cfg(feature = "files")]
pub use system::process;
pub use tokio_util::sync::CancellationToken;

/// The context window and what fills it, for a compaction of your own.
///
/// There is no tokenizer here. A *weight* is about the bytes that something takes in a request, and a
/// [`Window`](context::Window) turns it into tokens at a rate that the server's own counts correct.
pub mod context {
    pub use crate::model::estimate::{LOWEST_RATE, message_weight, result_weight, text_weight, tokens};
    pub use crate::records::spill::SpillStore;
    pub use crate::records::transcript::{History, MASK, Pin, Window, is_worth_masking};
}

/// Where a repository lies, what it tracks, and how to ask git safely.
#[cfg(feature = "files")]
pub mod git {
    pub use crate::system::git::{command, main_work_tree, shared_folder, top_of, tracked_files};
}

/// Reading stored runs.
pub mod journal {
    #[cfg(feature = "files")]
    pub use crate::features::evidence::{Evidence, LastCheck};
    pub use crate::records::calls::{CallRecord, Calls};
    #[cfg(feature = "files")]
    pub use crate::records::changes::{ChangeKind, ChangedFile, Changes, FileChange, Review, Rewound, Stretch, Touch};
    #[cfg(feature = "files")]
    pub use crate::records::journal::RewindPlan;
    pub use crate::records::journal::{AgentRun, FORMAT, Journal, Origin, RunInfo, RunTree, check_id};
    pub use crate::records::questions::Questions;
    #[cfg(feature = "files")]
    pub use crate::records::snapshot::is_expendable;
    #[cfg(feature = "files")]
    pub use crate::system::watch::problem as recording_problem;
}

/// The databases that a [`Journal`] can be kept in, and what one of your own must do.
pub mod store {
    #[cfg(feature = "postgres")]
    pub use crate::records::journal::Postgres;
    pub use crate::records::journal::store::*;
}

/// What goes with [`Scope::shell`], which runs a command in the sandbox.
#[cfg(feature = "files")]
pub mod sandbox {
    pub use crate::seams::shell::{Console, Output, Running};
    pub use crate::system::hosts::INTERNET;
    pub use crate::system::sandbox::{BRIEF, Tier, problem, tier};
    pub use crate::system::shell::{commands_in, editor_in, only_reads};
}

/// What goes with a [`Spawner`], which starts sub-agents.
pub mod subagent {
    pub use crate::agent::spawner::{Child, DEEPEST};
    pub use crate::run::update::ChildUpdate;
}

/// Has `cargo test` compile the code in the manual.
#[cfg(all(doctest, feature = "postgres"))]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;
