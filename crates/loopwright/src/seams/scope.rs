//! What a running tool, check or guardrail can ask of its run.

use std::any::Any;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use loopwright_core::{Access, Call, Charge, Image, Limits, Memo, Millis, Parent, Question, Verdict};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::inbox::{Inbox, Message};
use super::mode_switch::ModeSwitch;
use super::permissions::Permissions;
use super::policy::{Mode, Policy};
use crate::base::context::AnyContext;
use crate::base::error::Error;
use crate::base::extensions::Extensions;
use crate::base::secrets::Secrets;
use crate::base::text::fingerprint;
use crate::base::workspace::Workspace;
use crate::model::{Delta, Deltas, Price};
use crate::records::calls::HANDOFF;
use crate::records::changes::CallRecorder;
use crate::records::journal::{BRANCH_BARRIER, Journal};
use crate::records::spill::SpillStore;
use crate::records::transcript::PINNED;

/// The most bytes that are added to one prompt or result.
const LONGEST_CONTEXT: usize = 10_000;
/// How long a guardrail or a rule may still take once the task is stopped.
const GRACE: Duration = Duration::from_secs(2);

/// The surroundings of one call, one prompt or one round of checks.
#[derive(Clone)]
pub struct Scope(Arc<(Arc<RunContext>, StepContext, Mutex<CallOutputs>)>);

/// What a conversation holds in memory from one task to the next.
#[derive(Clone)]
pub(crate) struct Session {
    /// The program's typed context.
    pub context: AnyContext,
    pub inbox: Inbox,
    pub state: Extensions,
    /// The next call may run on another machine, so no process can be kept for it.
    pub is_remote: bool,
}

impl Session {
    pub fn new(context: AnyContext, inbox: Inbox) -> Self {
        Self { context, inbox, state: Extensions::default(), is_remote: false }
    }
}

/// What all the scopes of a task have in common.
pub(crate) struct RunContext {
    pub run: String,
    pub parent: Option<Parent>,
    pub session: Session,
    pub task_state: Extensions,
    pub permissions: Arc<Permissions>,
    pub mode_switch: ModeSwitch,
    /// The program has rules or guardrails beside its policy.
    pub has_own_rules: bool,
    pub journal: Journal,
    /// By model.
    pub prices: Vec<(String, Option<Price>)>,
    pub stop: CancellationToken,
    pub deltas: Deltas,
    /// What runs the task. Only a higher floor knows its type, and starts sub-agents with it.
    pub invocation: Arc<dyn Any + Send + Sync>,
}

/// What differs from one scope to the next.
pub(crate) struct StepContext {
    /// The call's id, and the time of the reply that made it. Together they are unique, even after a rewind.
    pub call: (String, Millis),
    pub access: Access,
    pub output_limit: usize,
    pub budget: Limits,
    pub memo: Arc<Memo>,
    /// Set while a call runs whose changes to files are recorded.
    pub recorder: Option<Arc<CallRecorder>>,
}

/// What a call leaves beside its result, to be committed with it.
#[derive(Default)]
pub(crate) struct CallOutputs {
    pub memo: Memo,
    pub charges: Vec<Charge>,
    pub images: Vec<Image>,
    pub context: Vec<String>,
    pub suspension: Option<Suspension>,
}

/// Why a call gets no result yet. It is run again when the task is resumed.
pub(crate) enum Suspension {
    Question(Question),
    Store(Error),
}

impl std::fmt::Debug for Scope {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Scope").field(&self.run_id()).field(&self.call_id()).finish()
    }
}

impl Scope {
    pub(crate) fn new(run: Arc<RunContext>, step: StepContext) -> Self {
        Self(Arc::new((run, step, Mutex::default())))
    }

    pub(crate) fn run(&self) -> &RunContext {
        &self.0.0
    }

    pub(crate) fn step(&self) -> &StepContext {
        &self.0.1
    }

    pub(crate) fn outputs(&self) -> MutexGuard<'_, CallOutputs> {
        self.0.2.lock()
    }

    /// All that was given to [`add_context`](Self::add_context).
    pub(crate) fn take_context(&self) -> Option<String> {
        let added = std::mem::take(&mut self.outputs().context);
        (!added.is_empty()).then(|| self.bound(added.join("\n"), LONGEST_CONTEXT))
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.run().run
    }

    /// The call's id. It is empty outside a call.
    pub fn call_id(&self) -> &str {
        &self.step().call.0
    }

    /// A key that is this call's alone, and the same on any machine and after any crash. Give it to a payment
    /// service, or store it with the row that the call writes.
    pub fn idempotency_key(&self) -> String {
        let (call, made_at) = &self.step().call;
        let half = |salt| fingerprint(format!("{salt} {} {call} {made_at}", self.run_id()).as_bytes());
        half(0) + &half(1)
    }

    /// Hands the conversation to the agent of this name from the next step on. See
    /// [`AgentBuilder::handoff`](crate::AgentBuilder::handoff).
    pub fn hand_off(&self, agent: &str) {
        self.note(HANDOFF, agent);
    }

    /// The outcome of `work`, unless the task is stopped and it does not end soon after.
    pub(crate) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = async { self.stop().cancelled().await; tokio::time::sleep(GRACE).await } => None,
        }
    }

    /// The call that started this run, if it is a sub-agent's.
    pub fn parent(&self) -> Option<&Parent> {
        self.run().parent.as_ref()
    }

    /// Where the run is stored.
    pub fn journal(&self) -> &Journal {
        &self.run().journal
    }

    /// The folder where tools work.
    pub fn workspace(&self) -> &Workspace {
        &self.run().permissions.workspace
    }

    /// The conversation's context, if it is a `C`.
    pub fn context<C: Send + Sync + 'static>(&self) -> Option<Arc<C>> {
        self.run().session.context.get()
    }

    /// The conversation's one `T`, made at first use. It lives in memory until the conversation is dropped.
    pub fn conversation_state<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.run().session.state.get()
    }

    /// The one `T` that an agent and all of its sub-agents share, until its task ends or pauses.
    pub fn task_state<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.run().task_state.get()
    }

    /// What this or an earlier call of the run noted under `key`.
    pub fn recall(&self, key: &str) -> Option<Value> {
        self.outputs().memo.get(key).or(self.step().memo.get(key)).cloned()
    }

    /// Notes a value for later calls of the run. It is stored with the result, so it survives a restart.
    pub fn note(&self, key: impl Into<String>, value: impl Into<Value>) {
        self.outputs().memo.insert(key.into(), value.into());
    }

    /// Keeps a text before the model for the rest of the run: this call's result is not masked, and `text` is repeated
    /// after each summary. It replaces the one with the same `name`, which reads as in `the skill release`.
    pub fn pin(&self, name: &str, text: &str) {
        self.note(format!("{PINNED}{name}"), text);
    }

    /// Changes the mode until the task ends or pauses, and notes that under [`Mode::SWITCH`] so that a
    /// program can keep it. Call it only with the user's consent. A sub-agent's mode stays as it is.
    pub fn switch_mode(&self, mode: Mode) {
        if self.parent().is_none() {
            self.run().mode_switch.set(mode);
            // Even in an agent that the conversation was handed to.
            self.run().permissions.set_mode(mode);
        }
    }

    /// Has a fork or rewind to this step or a later one refused, for this reason.
    pub fn forbid_branching(&self, why: &str) {
        self.note(BRANCH_BARRIER, why);
    }

    /// Where news for the model goes that comes after this call has returned.
    pub fn inbox(&self) -> &Inbox {
        &self.run().session.inbox
    }

    /// The verdict that delivers the inbox's first message, for a check that has waited for one.
    pub fn deliver_message(&self) -> Option<Verdict> {
        let Message { about, text, receipt } = self.inbox().take()?;
        self.outputs().memo.extend(receipt);
        Some(Verdict::Say { about, text })
    }

    /// Adds text for the model after the result, or after the prompt that a guardrail is looking at.
    pub fn add_context(&self, text: impl Into<String>) {
        self.outputs().context.push(text.into());
    }

    /// Adds an image to the result. [`image::from_bytes`](crate::image::from_bytes) makes one.
    pub fn show(&self, image: Image) {
        self.outputs().images.push(image);
    }

    /// Has a [companion](crate::Tool::companion), or a toolbox's tool, listed from the next step on.
    pub fn load_tool(&self, name: &str) {
        self.note(loaded_key(name), true);
    }

    /// Tells the user how far slow work has come. A `total` of 0 is unknown.
    pub fn progress(&self, label: &str, done: u64, total: u64) {
        self.run().deltas.send(Delta::Progress { label: self.secrets().redact(label.to_owned()), done, total });
    }

    /// Fires when the task is stopped. The tool then has a second to tidy up before it is dropped, or five minutes
    /// if it is [irreversible](crate::Tool::irreversible).
    pub fn stop(&self) -> &CancellationToken {
        &self.run().stop
    }

    /// The most bytes that a result may hold: 50 KB, or less in a small window. The gate cuts a longer one.
    pub fn output_limit(&self) -> usize {
        self.step().output_limit
    }

    /// Cuts `text` to its head and tail, about `limit` bytes in all, and says where the rest can be read.
    pub fn bound(&self, text: String, limit: usize) -> String {
        self.run().permissions.bound(text, limit)
    }

    /// Where the results go that a compaction moves out of the conversation.
    pub fn spill_store(&self) -> &SpillStore {
        &self.run().permissions.spill
    }

    /// The agent's keys. The gate redacts each result, but would not know half of a key, so redact before cutting.
    pub fn secrets(&self) -> &Secrets {
        &self.run().permissions.secrets
    }

    /// The variables for a child process, without those that hold a secret.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        self.run().permissions.environment()
    }

    /// The policy in force, with what the user has allowed since the task began.
    pub fn policy(&self) -> Policy {
        self.run().permissions.policy()
    }

    /// Whether a file that was found under a declared folder may be read or named.
    #[cfg(feature = "files")]
    pub fn may_read(&self, path: &Path) -> bool {
        self.run().permissions.may_read(path, &self.step().access.reads)
    }

    /// The text of a file of settings with a marker for each secret, if that is what commands get of it. A tool that
    /// shows a file's content must show this instead.
    #[cfg(feature = "files")]
    pub fn masked(&self, path: &Path) -> Option<String> {
        self.run().permissions.masked(path)
    }

    /// Whether `redirect` may be followed as part of this call. `approved` are the hosts that this call covers.
    pub fn may_follow(&self, redirect: &Call, access: &Access, approved: &[String]) -> bool {
        let is_approved = access.network.as_ref().is_some_and(|host| approved.contains(host));
        (is_approved || !self.run().has_own_rules)
            && self.run().permissions.ruling(redirect, access, approved).is_ok_and(|concerns| concerns.is_empty())
    }

    /// The price of one of the agent's models, if that is known.
    pub fn price_of(&self, model: &str) -> Option<Price> {
        self.run().prices.iter().find(|(name, _)| name == model)?.1
    }

    /// The steps, tokens, money and time that the task has left.
    pub fn budget(&self) -> Limits {
        self.step().budget
    }

    /// Puts what the tool spent on a model on the task's bill.
    pub fn charge(&self, charge: Charge) {
        self.outputs().charges.push(charge);
    }
}

/// The key of the note that says that a tool was loaded.
pub(super) fn loaded_key(tool: &str) -> String {
    format!("loaded {tool}")
}
