//! One conversation with an editor.

use std::path::PathBuf;
use std::sync::Arc;

use agent_client_protocol::v1::schema as acp;
use loopwright::model::{Effort, Model};
use loopwright::tools::{Buffers, Jobs};
use loopwright::{Approval, CancellationToken, Cause, Conversation, Ending, Journal, Limit, Mode, ModeSwitch};
use loopwright::{Outcome, Record, Task};
use loopwright_config::{Error, Resources, Result, SavedSettings, Setting, Settings, Source, models};
use parking_lot::Mutex;

use super::channel::{Channel, EDITOR, Editor};
use super::commands::{self, Command};
use super::updates::Updates;
use super::{content, pickers};
use crate::question::switched_mode;
use crate::{setup, telemetry, terminal};

pub struct Session {
    channel: Channel,
    saved: SavedSettings,
    resources: Resources,
    journal: Journal,
    state: Mutex<State>,
    /// Locked while a task runs. The updates last as long as the session, because its cost is cumulative.
    turn: tokio::sync::Mutex<(Option<Conversation>, Updates)>,
    /// Fires when the session is closed or dropped.
    closing: CancellationToken,
}

struct State {
    /// The first of a name counts.
    flags: Vec<Setting>,
    mode: Mode,
    model: Arc<dyn Model>,
    models_on_offer: Vec<String>,
    effort: Option<Effort>,
    /// That of the task under way.
    mode_switch: Option<ModeSwitch>,
    cancelled: CancellationToken,
    /// The question of the model's own that the next prompt answers.
    awaits_a_reply: Option<String>,
}

/// What an editor gives to open a session.
pub struct Opening {
    pub id: acp::SessionId,
    pub folder: PathBuf,
    pub servers: Vec<acp::McpServer>,
    pub files: acp::FileSystemCapabilities,
}

impl State {
    /// A task that has had its plan accepted has switched by itself.
    fn mode(&self) -> Mode {
        self.mode_switch.as_ref().and_then(ModeSwitch::get).unwrap_or(self.mode)
    }

    fn flags(&self) -> Vec<Setting> {
        [Setting::new("mode", self.mode().to_string(), Source::Flag)].into_iter().chain(self.flags.clone()).collect()
    }
}

impl Session {
    /// Sends the editor the `records` of a stored run.
    pub async fn open(opening: Opening, records: &[Record], flags: Vec<Setting>, editor: Editor) -> Result<Self> {
        let Opening { id, folder, servers, files } = opening;
        let saved = SavedSettings { workspace: folder.clone(), folder: Some(folder), ..SavedSettings::of(records) };
        let settings = Settings::load(flags.clone(), None, Some(&saved))?;
        settings.warnings().iter().for_each(|warning| terminal::warning(warning));
        let (journal, model) = (settings.home.journal()?, models::connect_chosen(&settings, &terminal::warning).await?);
        let servers = servers.into_iter().filter_map(content::server).collect();
        let (resources, models_on_offer) =
            tokio::join!(setup::resources(&settings, servers), models::on_offer(model.name(), &settings));
        let mut resources = resources?;
        resources.is_attended = true;

        let channel = Channel { editor, id, always: settings.allowed_rules(), files };
        let mut updates = Updates::new(journal.clone(), settings.workspace);
        records.iter().for_each(|record| channel.send(updates.of_stored(record)));
        let state = State {
            flags,
            mode: settings.options.mode.unwrap_or_default(),
            model,
            models_on_offer,
            effort: settings.options.effort,
            mode_switch: None,
            cancelled: Default::default(),
            awaits_a_reply: Outcome::of_records(records).as_ref().and_then(open_question),
        };
        let (state, turn, closing) = (state.into(), (None, updates).into(), CancellationToken::new());
        Ok(Self { channel, saved, resources, journal, state, turn, closing })
    }

    pub async fn announce_commands(&self) {
        self.channel.send(vec![acp::SessionUpdate::AvailableCommandsUpdate(commands::all(&self.resources).await)]);
    }

    pub fn modes(&self) -> acp::SessionModeState {
        pickers::modes(self.state.lock().mode())
    }

    pub fn pickers(&self) -> Vec<acp::SessionConfigOption> {
        let state = self.state.lock();
        let model = state.model.name();
        let always = [pickers::mode(state.mode()), pickers::model(model, &state.models_on_offer)];
        always.into_iter().chain(pickers::effort(model, state.effort)).collect()
    }

    /// The mode holds at once, and the others from the next prompt on.
    pub fn pick(&self, picker: &str, value: &str) -> Result<()> {
        let mut state = self.state.lock();
        let flags = Vec::from_iter([Setting::new(picker, value, Source::Flag)].into_iter().chain(state.flags.clone()));
        let unknown = |error| Error::usage(format!("{error}"));
        match picker {
            pickers::MODE => {
                state.mode = value.parse().map_err(unknown)?;
                state.mode_switch.iter().for_each(|switch| switch.set(state.mode));
            }
            pickers::EFFORT if value == pickers::DEFAULT => {
                state.effort = None;
                state.flags.retain(|flag| flag.name != picker);
                return Ok(());
            }
            pickers::EFFORT => state.effort = Some(value.parse().map_err(unknown)?),
            pickers::MODEL => {
                let settings = Settings::load(flags.clone(), None, Some(&self.saved))?;
                state.model = models::connect(value, &settings, &terminal::warning)?;
                let name = state.model.name().to_owned();
                if !state.models_on_offer.contains(&name) {
                    state.models_on_offer.insert(0, name);
                }
            }
            _ => return Err(Error::usage(format!("there is no option {picker:?}; use mode, model or effort"))),
        }
        state.flags = flags;
        Ok(())
    }

    /// The protocol shows the mode in two places, and an editor may use either.
    pub fn announce_mode(&self) {
        let mode = acp::CurrentModeUpdate::new(self.state.lock().mode().to_string());
        let pickers = acp::ConfigOptionUpdate::new(self.pickers());
        self.channel
            .send(vec![acp::SessionUpdate::CurrentModeUpdate(mode), acp::SessionUpdate::ConfigOptionUpdate(pickers)]);
    }

    pub fn begin_turn(&self) -> CancellationToken {
        self.state.lock().cancelled.child_token()
    }

    pub fn cancel(&self) {
        std::mem::take(&mut self.state.lock().cancelled).cancel();
    }

    pub async fn prompt(&self, request: acp::PromptRequest, cancelled: CancellationToken) -> Result<acp::StopReason> {
        let (latest, updates) = &mut *self.turn.lock().await;
        let steps_before = self.journal.run(&self.channel.id.0).map_or(0, |run| run.steps);
        let mut task = self.begin_task(request, latest).await?.stopped_by(cancelled.clone());
        while let Some(update) = task.update().await {
            self.channel.send(updates.of(&update));
            if switched_mode(&update).is_some() {
                self.announce_mode();
            }
        }
        let outcome = match task.await {
            Err(loopwright::Error::Refused(why)) => {
                self.channel.say(&why);
                return Ok(acp::StopReason::Refusal);
            }
            outcome => outcome?,
        };
        self.state.lock().awaits_a_reply = open_question(&outcome);
        Ok(match &outcome.ending {
            _ if cancelled.is_cancelled() => acp::StopReason::Cancelled,
            _ if matches!(outcome.cause, Some(Cause::Refusal | Cause::Guardrail)) => {
                self.drop_refused_prompt(&outcome, steps_before).await?;
                acp::StopReason::Refusal
            }
            Ending::Waiting { question, .. } if question.is_open => {
                self.channel.say(&question.to_string());
                acp::StopReason::EndTurn
            }
            Ending::Answered => acp::StopReason::EndTurn,
            Ending::Limit { .. } | Ending::Stuck { .. } => {
                self.channel.say(&format!("\n\nStopped: {}. /retry goes on.", outcome.problem().unwrap_or_default()));
                let is_out_of_tokens = matches!(outcome.ending, Ending::Limit { limit: Limit::Tokens | Limit::Cost });
                if is_out_of_tokens { acp::StopReason::MaxTokens } else { acp::StopReason::MaxTurnRequests }
            }
            Ending::Failed { reason } => return Err(Error::failed(reason)),
            _ => acp::StopReason::Cancelled,
        })
    }

    async fn begin_task(&self, request: acp::PromptRequest, latest: &mut Option<Conversation>) -> Result<Task> {
        let (flags, model, effort) = {
            let state = self.state.lock();
            (state.flags(), state.model.clone(), state.effort)
        };
        let mut settings = Settings::load(flags, None, Some(&self.saved))?;
        settings.options.effort = effort;
        let input = content::input(request.prompt, &settings)?;
        let words = input.bare_words();
        let prompt = input.into_prompt(&self.resources).await?;
        let builder = setup::agent(&settings, &self.resources, model).await?;
        let agent = builder.approver(self.channel.clone()).context::<Buffers>().build()?;
        let conversation = match latest {
            Some(earlier) => earlier.with_agent(&agent),
            None => {
                self.with_news_of_jobs(agent.conversation_with(&*self.channel.id.0, Buffers::of(self.channel.clone())))
            }
        };
        let conversation = latest.insert(conversation);
        let header = |name| request.meta.as_ref().and_then(|meta| meta.get(name)?.as_str()).unwrap_or_default();
        telemetry::join(conversation.id(), header("traceparent"), header("tracestate"));

        // Under one lock, so that no change of mode falls between the agent's and the task's.
        let mut state = self.state.lock();
        let command = words.as_deref().and_then(|words| Command::parse(words, &self.resources));
        let task = match (command, words.zip(state.awaits_a_reply.clone())) {
            (Some(_), _) if self.journal.run(conversation.id()).is_err() => {
                return Err(Error::usage("nothing has been said yet"));
            }
            (Some(Command::Compact(wishes)), _) => conversation.compact_with(&wishes),
            (Some(Command::Retry), _) => conversation.resume(),
            (None, Some((words, call))) => conversation.answer(Approval::Reply(words).to(call).by(EDITOR)),
            (None, None) => conversation.send(prompt),
        };
        state.mode = state.mode();
        if settings.options.mode != Some(state.mode) {
            task.mode_switch().set(state.mode);
        }
        state.mode_switch = Some(task.mode_switch());
        Ok(task)
    }

    fn with_news_of_jobs(&self, conversation: Conversation) -> Conversation {
        let (jobs, channel) = (Jobs::of(&conversation), self.channel.clone());
        jobs.keep_between_tasks();
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(async move {
            loop {
                channel.say(&format!("\n\n({})\n\n", jobs.next_end().await));
            }
        }));
        conversation
    }

    /// An editor takes a refused prompt off its screen, so the model must not have it either. One that has led to
    /// calls stays, since what they did stays too.
    async fn drop_refused_prompt(&self, outcome: &Outcome, steps_before: u64) -> Result<()> {
        let (journal, run) = (self.journal.clone(), outcome.run.clone());
        if outcome.steps <= 1 && journal.run(&run)?.steps == steps_before + outcome.steps {
            let rewound = tokio::task::spawn_blocking(move || journal.rewind(&run, steps_before)).await;
            rewound.map_err(|error| Error::failed(error.to_string()))??;
        }
        Ok(())
    }

    pub async fn close(&self) {
        self.cancel();
        self.closing.cancel();
        // A task whose editor has gone still records its end.
        for _ in 0..200 {
            if !self.journal.is_live(&self.channel.id.0).unwrap_or(false) {
                break;
            }
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        self.resources.servers.close().await;
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

fn open_question(outcome: &Outcome) -> Option<String> {
    match &outcome.ending {
        Ending::Waiting { call, question } if question.is_open => Some(call.clone()),
        _ => None,
    }
}
