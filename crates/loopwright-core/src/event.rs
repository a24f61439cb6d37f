//! What the journal holds. Time, randomness and every outside verdict reach the core in these.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Access, Charge, Failure, Finish, Image, Limit, Limits, Message, Millis, Part, ToolResult, ToolSpec, is_default,
};

/// An event and when it happened.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
    /// When.
    pub at: Millis,
}

/// One thing that happened in a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// A run began: a new one, or a fork of the events before this one.
    RunStarted {
        /// Its id.
        run: String,
        /// The version of the format of its events.
        format: u32,
        /// Where its tools work.
        workspace: PathBuf,
        /// The call that started it, if it is a sub-agent's run.
        #[serde(default, skip_serializing_if = "is_default")]
        parent: Option<Parent>,
    },
    /// The program that drives the run stored its own settings, to find them again on resuming.
    SettingsSaved {
        /// Whatever that program likes, without secrets.
        settings: Value,
    },
    /// The models, the system text or the tools were set or changed.
    EpochStarted(Epoch),
    /// The program gave the messages that came before the run.
    HistoryGiven {
        /// Turns that alternate, starting with the user's.
        messages: Vec<Message>,
    },
    /// The user gave a task.
    TaskStarted {
        /// The user's words.
        text: String,
        /// What it may spend.
        limits: Limits,
        /// The JSON Schema that the answer must fit.
        #[serde(default, skip_serializing_if = "is_default")]
        answer_schema: Option<Value>,
        /// The images that came with the words.
        #[serde(default, skip_serializing_if = "is_default")]
        images: Vec<Image>,
        /// What was noted with it.
        #[serde(default, skip_serializing_if = "is_default")]
        memo: Memo,
    },
    /// The task was taken up again after a stop or a crash.
    TaskResumed {
        /// What it may spend in all.
        limits: Limits,
    },
    /// The checks between two steps gave their verdict.
    Checked {
        /// The verdict.
        #[serde(flatten)]
        verdict: Verdict,
        /// It came from a check that the program added, which replay does not run again.
        #[serde(default, skip_serializing_if = "is_default")]
        by_program: bool,
        /// What is left of the budget that the task shares with other agents, if it has company.
        #[serde(default, skip_serializing_if = "is_default")]
        shared_budget: Option<Limits>,
        /// What the checks noted.
        #[serde(default, skip_serializing_if = "is_default")]
        memo: Memo,
    },
    /// A model replied, which begins a step.
    ModelReplied {
        /// The reply, after repairs.
        parts: Vec<Part>,
        /// Why it ended.
        #[serde(default, skip_serializing_if = "is_default")]
        finish: Finish,
        /// What was repaired in it.
        #[serde(default, skip_serializing_if = "is_default")]
        repairs: Vec<String>,
        /// The model, and what it cost.
        #[serde(flatten)]
        charge: Charge,
        /// How long it took.
        millis: Millis,
        /// The model's window at the time, in tokens.
        window: u64,
        /// A fingerprint of the request, for replay to compare.
        request: String,
    },
    /// A model wrote the summary that a compaction asked for.
    Summarized {
        /// The summary, or `None` if what came back was of no use.
        summary: Option<String>,
        /// The model gets it marked as loopwright's words, with what is pinned. Format 1 did neither.
        #[serde(default)]
        is_marked: bool,
        /// The model, and what it cost.
        #[serde(flatten)]
        charge: Charge,
    },
    /// An attempt on a model failed. Nothing of its reply is kept.
    ModelFailed {
        /// The model.
        model: String,
        /// What went wrong.
        #[serde(flatten)]
        failure: Failure,
        /// What the part of a reply that came has cost.
        #[serde(default, skip_serializing_if = "is_default")]
        charges: Vec<Charge>,
        /// A random number that spreads out the retries of many runs.
        jitter: u8,
    },
    /// The gate let a call through, or has a question about it. A call that runs can come back with one, too.
    CallJudged {
        /// The call's id.
        call: String,
        /// What it touches.
        #[serde(default, skip_serializing_if = "is_default")]
        access: Access,
        /// What the user must agree to first.
        #[serde(default, skip_serializing_if = "is_default")]
        question: Option<Question>,
        /// The arguments that were judged and will be used, where a guardrail changed them.
        #[serde(default, skip_serializing_if = "is_default")]
        arguments: Option<Value>,
        /// What guardrails add to its result.
        #[serde(default, skip_serializing_if = "is_default")]
        context: Option<String>,
    },
    /// The user agreed to a call. The gate looks at it once more, because days may have passed.
    CallApproved {
        /// The call's id.
        call: String,
        /// Which question was answered, and by whom. Before format 3 there is none, and no second look.
        #[serde(default, skip_serializing_if = "is_default")]
        receipt: Option<Receipt>,
        /// The arguments to use instead, if the user changed them.
        #[serde(default, skip_serializing_if = "is_default")]
        arguments: Option<Value>,
    },
    /// The user said no to a call, or answered its question with words.
    CallDeclined {
        /// The call's id.
        call: String,
        /// Which question was answered, and by whom.
        receipt: Receipt,
        /// The reason or the reply.
        #[serde(default, skip_serializing_if = "is_default")]
        words: Option<String>,
        /// The words are a reply.
        #[serde(default, skip_serializing_if = "is_default")]
        is_reply: bool,
    },
    /// The conversation goes on without a call that waits. It can still be answered.
    CallDeferred {
        /// The call's id.
        call: String,
    },
    /// A deferred call is taken up again, as a task of its own.
    CallReopened {
        /// The call's id.
        call: String,
    },
    /// A call is about to run.
    CallStarted {
        /// The call's id.
        call: String,
        /// Where its changes to files will be, if it could make some.
        #[serde(default, skip_serializing_if = "is_default")]
        snapshot: Option<Snapshot>,
    },
    /// A call got its result.
    CallFinished {
        /// The result.
        #[serde(flatten)]
        result: ToolResult,
        /// What the tool noted.
        #[serde(default, skip_serializing_if = "is_default")]
        memo: Memo,
        /// What the tool spent on models.
        #[serde(default, skip_serializing_if = "is_default")]
        charges: Vec<Charge>,
        /// Where its changes to files are, if it made any.
        #[serde(default, skip_serializing_if = "is_default")]
        snapshot: Option<Snapshot>,
        /// What a rewind cannot undo of it, for the user. The result tells the model.
        #[serde(default, skip_serializing_if = "is_default")]
        warnings: Vec<String>,
    },
    /// The task must stop as soon as its open calls have their results.
    Halted {
        /// How it will end.
        ending: Ending,
    },
    /// The task is over, or paused.
    TaskEnded {
        /// How.
        ending: Ending,
        /// The answer or, short of one, an account of what was done.
        text: String,
        /// What its sub-agents spent.
        #[serde(default, skip_serializing_if = "is_default")]
        charges: Vec<Charge>,
    },
    /// The user put the run back to here. Its later events are on another branch.
    Rewound {
        /// The last step that was kept.
        step: u64,
        /// In the first format only: files that those events changed, and that the rewind did not.
        #[serde(default, skip_serializing_if = "is_default")]
        untouched: Vec<PathBuf>,
        /// What the rewind itself did to the files.
        #[serde(default, skip_serializing_if = "is_default")]
        snapshot: Option<Snapshot>,
    },
}

/// Values that are kept for later tools and checks of a run. The model does not see them.
pub type Memo = BTreeMap<String, Value>;

/// Where a sub-agent's run comes from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    /// The run that started it.
    pub run: String,
    /// The call that did.
    pub call: String,
    /// The sub-agent's name.
    pub agent: String,
}

/// The sub-agent that a question comes from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asker {
    /// Its name.
    pub agent: String,
    /// Its run.
    pub run: String,
}

/// What is kept of an answer to a [`Question`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    /// The question's id.
    pub question: String,
    /// Who answered.
    #[serde(skip_serializing_if = "is_default")]
    pub by: Option<String>,
    /// The answer did not say which question it was for.
    #[serde(skip_serializing_if = "is_default")]
    pub is_unnamed: bool,
}

/// What the user is asked about a call.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    /// What an answer names. The loop sets it to the call's id, with a suffix wherever that could mean two questions.
    #[serde(skip_serializing_if = "is_default")]
    pub id: String,
    /// What the call would do, whole: `run: COMMAND`, or `change PATH:` and a diff.
    pub action: String,
    /// Why it is asked about, beyond the mode.
    #[serde(skip_serializing_if = "is_default")]
    pub reasons: Vec<String>,
    /// The narrow allow rules that would let it through from now on. Empty if no rule can.
    #[serde(skip_serializing_if = "is_default")]
    pub rules: Vec<String>,
    /// It asks for words, not for a yes or no. `action` is then the question itself.
    #[serde(skip_serializing_if = "is_default")]
    pub is_open: bool,
    /// Answers to choose from. The user may give another.
    #[serde(skip_serializing_if = "is_default")]
    pub options: Vec<String>,
    /// Whose call it is, if not the main agent's.
    #[serde(skip_serializing_if = "is_default")]
    pub asker: Option<Asker>,
    /// A guardrail asked for it, which replay does not run again.
    #[serde(skip_serializing_if = "is_default")]
    pub by_guardrail: bool,
}

impl std::fmt::Display for Question {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.action)?;
        self.options.iter().zip(1..).try_for_each(|(option, number)| write!(formatter, "\n{number}. {option}"))?;
        self.asker.iter().try_for_each(|asker| write!(formatter, "\n(for the sub-agent {})", asker.agent))?;
        self.reasons.iter().try_for_each(|reason| write!(formatter, "\n(asked because {reason})"))
    }
}

/// Where to find what a call or a rewind did to the files.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Snapshot {
    /// Each change is recorded under this name.
    Recorded(String),
    /// In the first format only: the files of that moment are stored under this name.
    Taken(String),
    /// They were not saved, for this reason.
    Skipped(String),
}

impl Event {
    /// What this event adds to the bill.
    pub fn charges(&self) -> &[Charge] {
        match self {
            Self::ModelReplied { charge, .. } | Self::Summarized { charge, .. } => std::slice::from_ref(charge),
            Self::CallFinished { charges, .. }
            | Self::TaskEnded { charges, .. }
            | Self::ModelFailed { charges, .. } => charges,
            _ => &[],
        }
    }

    /// What was noted with this event, and so is committed with it or not at all.
    pub fn memo(&self) -> Option<&Memo> {
        match self {
            Self::TaskStarted { memo, .. } | Self::Checked { memo, .. } | Self::CallFinished { memo, .. } => Some(memo),
            _ => None,
        }
    }
}

/// What stands at the head of every request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// The model to use, then those to fall back to.
    pub models: Vec<ModelInfo>,
    /// The system prompt.
    pub system: String,
    /// What the model was told of its surroundings when the run began.
    pub surroundings: String,
    /// The tools on offer.
    pub tools: Vec<ToolSpec>,
    /// What the conversation's context and the task's options add to the system prompt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub instructions: String,
    /// The name of the agent that has the conversation, if it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: String,
}

/// What the loop knows of a model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelInfo {
    /// `provider:name`.
    pub name: String,
    /// The tokens that a request and its reply may hold together.
    pub window: u64,
    /// The cap on the tokens of one reply.
    pub max_output: u64,
}

/// What a check between steps can decide.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Nothing to add: ask the model, or accept its answer.
    GoOn,
    /// Tell the model something, and ask it again even if it has answered.
    Say {
        /// A short label for the trace, by which the check can also count its messages.
        about: String,
        /// The message.
        text: String,
    },
    /// Make room in the window.
    Compact(Compaction),
    /// Accept the answer, in other words.
    Rewrite {
        /// The answer that counts.
        text: String,
    },
    /// End the task.
    Stop {
        /// How.
        ending: Ending,
    },
}

/// How to shrink the conversation, mildest means first. Positions count its messages from 0.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Compaction {
    /// Results that move out of the conversation: the call's id, and the text left in their place.
    #[serde(rename = "shelve", skip_serializing_if = "is_default")]
    pub offload: BTreeMap<String, String>,
    /// The folder where those results can still be read.
    #[serde(rename = "shelf", skip_serializing_if = "is_default")]
    pub spill_folder: Option<PathBuf>,
    /// Results before this position are replaced by a short mark.
    #[serde(skip_serializing_if = "is_default")]
    pub mask_before: usize,
    /// The calls whose results are not masked, wherever they stand.
    #[serde(skip_serializing_if = "is_default")]
    pub keep: Vec<String>,
    /// Messages before this position are replaced by a summary.
    #[serde(skip_serializing_if = "is_default")]
    pub summarize_before: Option<usize>,
}

/// How a task ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// The model answered.
    Answered,
    /// A model or a service failed.
    Failed {
        /// The cause and the next step.
        reason: String,
    },
    /// A guardrail refused the answer.
    Refused {
        /// Why.
        reason: String,
    },
    /// A limit was reached.
    Limit {
        /// Which.
        limit: Limit,
    },
    /// The model made no progress.
    Stuck {
        /// What it kept doing.
        reason: String,
    },
    /// A call needs an approval, and nobody is there to give it.
    Waiting {
        /// What the answer must name: the question's [id](Question::id).
        call: String,
        /// What the user is asked.
        question: Question,
    },
    /// The task was cancelled.
    Interrupted,
}

/// An [`Ending`] in one word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// There is an answer.
    Answered,
    /// A model or a service failed.
    Failed,
    /// A limit was reached, or the model made no progress.
    Limit,
    /// A call waits for approval.
    Waiting,
    /// The task was cancelled.
    Interrupted,
}

impl Ending {
    /// This ending in one word.
    pub fn status(&self) -> Status {
        match self {
            Self::Answered => Status::Answered,
            Self::Failed { .. } | Self::Refused { .. } => Status::Failed,
            Self::Limit { .. } | Self::Stuck { .. } => Status::Limit,
            Self::Waiting { .. } => Status::Waiting,
            Self::Interrupted => Status::Interrupted,
        }
    }
}
