//! The executor: it performs one effect, and says what happened as one event.

mod answers;
mod ask;
mod calls;
mod checks;
mod questions;
#[cfg_attr(not(feature = "files"), path = "no_recording.rs")]
mod recording;

use std::sync::Arc;

use loopwright_core::{Access, Effect, Ending, Epoch, Event, Limit, State};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span};

use super::budget::{Budget, Reservation};
use super::held::Run;
use super::invocation::Invocation;
use super::update::Update;
use crate::base::clock::Clock;
use crate::base::error::{Error, Result};
use crate::model::{Deltas, Model, Profile, Scratch};
use crate::records::changes::{CallRecorder, Recorder};
use crate::records::spill::SpillStore;
use crate::records::transcript::Transcript;
use crate::seams::gate::Gate;
use crate::seams::permissions::Permissions;
use crate::seams::policy::Mode;
use crate::seams::scope::{RunContext, Scope, StepContext};
#[cfg(feature = "files")]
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
    /// The agent to which the run had been handed when this was made.
    agent: String,
    context: Arc<RunContext>,
    budget: Arc<Budget>,
    /// Held from the check before a request until its reply.
    reservation: Mutex<Option<Reservation>>,
    recorder: Option<Arc<Recorder>>,
    clock: Clock,
}

impl Executor {
    /// `stop` asks running tools to finish early.
    pub async fn new(invocation: Arc<Invocation>, run: &Run, stop: CancellationToken) -> Result<Self> {
        let Run { log, transcript, clock, .. } = run;
        let (spec, config) = (&invocation.spec, invocation.config());
        let (gate, workspace, journal) = (config.gate.clone(), &spec.agent.workspace, &spec.agent.journal);
        let can_read_files = gate.offered().any(|tool| tool.name() == "read_file");
        let spill = SpillStore(can_read_files.then(|| log.files()).transpose()?);
        let rules = (gate.policy.clone(), gate.secrets.clone());
        let permissions =
            Permissions::new(rules, workspace.clone(), spill, journal.folder()?, log.family(), config.takes_snapshots);
        let permissions = Arc::new(if gate.runs_commands() { permissions.with_own_tmp() } else { permissions });
        let is_main_agent = spec.lineage.is_none() && transcript.calls().agent().is_empty();
        invocation.tree.mode_switch.govern(&permissions, is_main_agent);
        // The conversation's next task has the same namespaces, and knows the same secrets.
        #[cfg(feature = "files")]
        spec.session.state.get::<Mutex<Option<Arc<Sandbox>>>>().lock().replace(permissions.sandbox.clone());
        let models = config.wrapped_models().await;
        // Weak, so that a model's thread that lingers keeps nothing alive.
        let listener = Arc::downgrade(&invocation);
        let context = RunContext {
            run: spec.id.clone(),
            parent: spec.lineage.as_ref().map(|lineage| lineage.parent.clone()),
            session: spec.session.clone(),
            task_state: invocation.tree.state.clone(),
            permissions: permissions.clone(),
            mode_switch: invocation.tree.mode_switch.clone(),
            has_own_rules: !gate.rules.is_empty() || !gate.guardrails.is_empty(),
            journal: journal.clone(),
            prices: models.iter().map(|(model, profile)| (model.name().to_owned(), profile.price)).collect(),
            stop,
            deltas: Deltas::new(move |delta| listener.upgrade().map_or((), |live| live.announce(Update::Delta(delta)))),
            invocation: invocation.clone(),
        };
        let executor = Self {
            agent: transcript.calls().agent().to_owned(),
            models,
            recorder: recording::recorder(log, config.takes_snapshots)?,
            gate: Gate::new(gate, permissions.clone(), spec.session.context.clone()),
            // A call that no model asked for takes none of the task's steps.
            budget: if config.is_direct() { Budget::new(config.limits, None) } else { invocation.tree.budget.clone() },
            permissions,
            scratch: Scratch::default(),
            ends_as: None,
            context: Arc::new(context),
            reservation: Mutex::default(),
            clock: *clock,
            invocation,
        };
        executor
            .gate
            .refresh_tools(&transcript.memo(), executor.invocation.config().model_info(&executor.models[0]).window)
            .await;
        Ok(executor)
    }

    /// Whether it is still its agent's turn.
    pub fn is_in_charge(&self, transcript: &Transcript) -> bool {
        self.agent == transcript.calls().agent()
    }

    /// The head of the requests from now on.
    pub fn epoch(&self, transcript: &Transcript) -> Result<Epoch> {
        let (config, spec) = (self.invocation.config(), &self.invocation.spec);
        let instructions = config.instructions.iter().map(|instruct| instruct(&spec.session.context));
        let mut instructions: Vec<String> = instructions.collect::<Option<_>>().ok_or_else(|| {
            Error::usage("the agent's instructions need a context of another type than this conversation has")
        })?;
        instructions.retain(|text| !text.trim().is_empty());
        let (models, tools) =
            (self.models.iter().map(|model| config.model_info(model)).collect(), &self.gate.catalogue().listed);
        let epoch = config
            .epoch(models, tools, &spec.agent.workspace, transcript.epoch(), || self.permissions.masked_names(false));
        Ok(Epoch { instructions: config.gate.secrets.redact(instructions.join("\n\n")), ..epoch })
    }

    /// Fails only when the store does: a model's or a tool's failure is an event like any other.
    pub async fn perform(&self, effect: Effect, state: State, transcript: Arc<Transcript>) -> Result<Event> {
        // A future is as big as its biggest branch, and thousands of these can wait for a model. So the others are boxed.
        let mut event = match effect {
            Effect::Check => Box::pin(self.check(&state, &transcript)).await?,
            Effect::Ask { model, purpose, not_before } => {
                self.clock.wait_until(not_before).await;
                let span = info_span!("chat", model = self.models[model].0.name(), step = state.steps() + 1);
                self.ask(model, purpose, &transcript).instrument(span).await
            }
            Effect::Judge(id) => Box::pin(self.judge(transcript.call(&id), &transcript)).await,
            Effect::Approve(id) => Box::pin(self.approve(transcript.call(&id), &transcript)).await,
            Effect::Start(id) => self.start(transcript.call(&id)),
            Effect::Run(id) => {
                let call = transcript.call(&id);
                Box::pin(self.run(call, &transcript))
                    .instrument(info_span!("execute_tool", tool = call.requested.name, call = id))
                    .await?
            }
            Effect::Skip(id, why) => transcript.call(&id).skipped(why),
            Effect::HaltAt(moment) => {
                self.clock.wait_until(moment).await;
                Event::Halted { ending: Ending::Limit { limit: Limit::Seconds } }
            }
            Effect::End(ending) => self.ended(ending, &transcript),
        };
        if let (Event::TaskEnded { charges, .. }, None) = (&mut event, self.invocation.subagent()) {
            self.invocation.tree.shut_down().await;
            *charges = self.budget.take_unbilled();
        }
        if let (Event::Checked { memo, .. } | Event::CallFinished { memo, .. }, None) =
            (&mut event, self.invocation.subagent())
            && let Some(mode) = self.context.mode_switch.take_unrecorded()
        {
            memo.insert(Mode::SWITCH.to_owned(), mode.to_string().into());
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
        let made_at = transcript.calls().get(call).map_or(transcript.replied_at(), |call| call.made_at);
        let (call, memo) = ((call.to_owned(), made_at), transcript.memo());
        let step = StepContext { call, access, output_limit: transcript.output_limit(), budget, memo, recorder };
        Scope::new(self.context.clone(), step)
    }

    /// A program's own code can put a key into any field of these events. Results are redacted before they are cut.
    fn redacted(&self, mut event: Event) -> Event {
        let secrets = &self.permissions.secrets;
        match &mut event {
            Event::Checked { .. } | Event::CallJudged { .. } => return secrets.redact_data(event),
            Event::CallApproved { .. } | Event::CallDeclined { .. } => return secrets.redact_data(event),
            Event::CallFinished { memo, .. } => memo.values_mut().for_each(|value| secrets.redact_json(value)),
            _ => {}
        }
        event
    }
}
