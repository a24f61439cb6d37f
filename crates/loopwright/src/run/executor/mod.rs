//! The executor: it performs one effect, and says what happened as one event.

mod ask;
mod calls;
mod checks;
mod recording;

use std::sync::Arc;

use loopwright_core::{Access, Effect, Ending, Event, Limit, State};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::budget::{Budget, Reservation};
use super::invocation::Invocation;
use super::update::Update;
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::model::{Deltas, Model, Profile, Scratch};
use crate::records::changes::{CallRecorder, Recorder};
use crate::records::journal::RunLog;
use crate::records::spill::SpillStore;
use crate::records::transcript::Transcript;
use crate::seams::gate::Gate;
use crate::seams::permissions::Permissions;
use crate::seams::scope::{RunContext, Scope, StepContext};
use crate::system::sandbox::Sandbox;

/// All that a task needs of the outside world.
pub(crate) struct Executor {
    pub invocation: Arc<Invocation>,
    pub models: Vec<(Arc<dyn Model>, Profile)>,
    pub gate: Gate,
    pub permissions: Arc<Permissions>,
    pub scratch: Scratch,
    /// Set when the invocation is only for a summary: how the task had ended, and ends again.
    pub ends_as: Option<Ending>,
    context: Arc<RunContext>,
    budget: Arc<Budget>,
    /// Held from the check before a request until its reply.
    reservation: Mutex<Option<Reservation>>,
    recorder: Option<Arc<Recorder>>,
    clock: Clock,
}

impl Executor {
    /// `stop` asks running tools to finish early.
    pub async fn new(invocation: Arc<Invocation>, log: &RunLog, clock: Clock, stop: CancellationToken) -> Result<Self> {
        let (spec, config) = (&invocation.spec, invocation.config());
        let (gate, workspace, journal) = (config.gate.clone(), &spec.agent.workspace, &spec.agent.journal);
        let can_read_files = gate.offered().any(|tool| tool.name() == "read_file");
        let spill = SpillStore(can_read_files.then(|| log.files()).transpose()?);
        let rules = (gate.policy.clone(), gate.secrets.clone());
        let permissions =
            Permissions::new(rules, workspace.clone(), spill, journal.folder()?, log.family(), config.takes_snapshots);
        let permissions = Arc::new(if gate.runs_commands() { permissions.with_own_tmp() } else { permissions });
        // The conversation's next task has the same namespaces, and knows the same secrets.
        *spec.session.state.get::<Mutex<Option<Arc<Sandbox>>>>().lock() = Some(permissions.sandbox.clone());
        let models = config.wrapped_models().await;
        // Weak, so that a model's thread that lingers keeps nothing alive.
        let listener = Arc::downgrade(&invocation);
        let context = RunContext {
            run: spec.id.clone(),
            parent: spec.lineage.as_ref().map(|lineage| lineage.parent.clone()),
            session: spec.session.clone(),
            task_state: invocation.tree.state.clone(),
            permissions: permissions.clone(),
            has_own_rules: !gate.rules.is_empty() || !gate.guardrails.is_empty(),
            journal: journal.clone(),
            prices: models.iter().map(|(model, profile)| (model.name().to_owned(), profile.price)).collect(),
            stop,
            deltas: Deltas::new(move |delta| listener.upgrade().map_or((), |live| live.announce(Update::Delta(delta)))),
            invocation: invocation.clone(),
        };
        Ok(Self {
            models,
            recorder: config.takes_snapshots.then(|| log.recorder()).transpose()?,
            gate: Gate::new(gate, permissions.clone()),
            // A call that no model asked for takes none of the task's steps.
            budget: if config.is_direct() { Budget::new(config.limits, None) } else { invocation.tree.budget.clone() },
            permissions,
            scratch: Scratch::default(),
            ends_as: None,
            context: Arc::new(context),
            reservation: Mutex::default(),
            clock,
            invocation,
        })
    }

    /// Fails only when the store does: a model's or a tool's failure is an event like any other.
    pub async fn perform(&self, effect: Effect, state: State, transcript: Arc<Transcript>) -> Result<Event> {
        let mut event = match effect {
            Effect::Check => self.check(&state, &transcript).await?,
            Effect::Ask { model, purpose, not_before } => {
                self.clock.wait_until(not_before).await;
                self.ask(model, purpose, &transcript).await
            }
            Effect::Judge(id) => self.judge(transcript.call(&id), &transcript).await,
            Effect::Approve(id) => self.approve(transcript.call(&id), &transcript).await,
            Effect::Start(id) => self.start(transcript.call(&id)),
            Effect::Run(id) => self.run(transcript.call(&id), &transcript).await?,
            Effect::Skip(id, why) => transcript.call(&id).skipped(why),
            Effect::HaltAt(moment) => {
                self.clock.wait_until(moment).await;
                Event::Halted { ending: Ending::Limit { limit: Limit::Seconds } }
            }
            Effect::End(ending) => ended(ending, &transcript),
        };
        if let (Event::TaskEnded { charges, .. }, None) = (&mut event, self.invocation.subagent()) {
            self.invocation.tree.shut_down().await;
            *charges = self.budget.take_unbilled();
        }
        Ok(self.redacted(event))
    }

    /// Asks the running tools to finish early.
    pub fn stop_calls(&self) {
        self.context.stop.cancel();
        if self.invocation.subagent().is_none() {
            self.invocation.tree.ending.cancel();
        }
    }

    pub fn scope(&self, call: &str, access: Access, transcript: &Transcript) -> Scope {
        self.recorded_scope(call, access, None, transcript)
    }

    fn recorded_scope(
        &self,
        call: &str,
        access: Access,
        recorder: Option<Arc<CallRecorder>>,
        transcript: &Transcript,
    ) -> Scope {
        let mut budget = self.budget.left();
        budget.seconds = budget.seconds.map(|seconds| seconds.saturating_sub(transcript.worked() / 1000));
        let (call, memo) = ((call.to_owned(), transcript.replied_at()), transcript.memo());
        let step = StepContext { call, access, output_limit: transcript.output_limit(), budget, memo, recorder };
        Scope::new(self.context.clone(), step)
    }

    /// A program's own code can put a key into any field of these events. Results are redacted before they are cut.
    fn redacted(&self, mut event: Event) -> Event {
        let secrets = &self.permissions.secrets;
        match &mut event {
            Event::Checked { .. } | Event::CallJudged { .. } => return secrets.redact_data(event),
            Event::CallFinished { memo, .. } => memo.values_mut().for_each(|value| secrets.redact_json(value)),
            _ => {}
        }
        event
    }
}

fn ended(ending: Ending, transcript: &Transcript) -> Event {
    let text = match ending {
        Ending::Answered => transcript.answer().unwrap_or_default().trim().to_owned(),
        _ => transcript.account(),
    };
    Event::TaskEnded { ending, text, charges: Vec::new() }
}
