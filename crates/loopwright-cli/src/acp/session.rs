//! One conversation with an editor.

use std::path::PathBuf;
use std::sync::Arc;

use agent_client_protocol::Client;
use agent_client_protocol::v1::{ConnectionTo, schema as acp};
use loopwright::mcp::{Entry, OAuthClient, Transport};
use loopwright::model::Model;
use loopwright::{Answer, AnyContext, Journal, Outcome, async_trait, image};
use loopwright::{Approval, Approver, Call, CancellationToken, Conversation, Ending, Limit, Mode, Question, Record};
use loopwright_config::{AllowedRules, Error, Resources, Result, SavedSettings, Setting, Settings, Source, models};
use parking_lot::Mutex;

use super::updates::{self, Updates};
use crate::input::{Attachment, UserInput};
use crate::question::{allow_always, switched_mode};
use crate::{setup, terminal};

pub type Editor = ConnectionTo<Client>;

const MODES: [(&str, &str); 4] = [
    ("plan", "Read only"),
    ("ask", "Ask before each change"),
    ("auto", "Ask for what is risky"),
    ("full", "No sandbox and no questions"),
];

/// Starts the id of a choice that answers a question of the model's own.
const OPTION: &str = "answer:";

/// Who answers, for the journal. The protocol does not name the user.
const EDITOR: &str = "the editor";

pub struct Session {
    channel: Channel,
    saved: SavedSettings,
    resources: Resources,
    model: Arc<dyn Model>,
    journal: Journal,
    state: Mutex<State>,
    /// Locked while a task runs. The updates last as long as the session, because its cost is cumulative.
    turn: tokio::sync::Mutex<(Option<Conversation>, Updates)>,
}

struct State {
    flags: Vec<Setting>,
    mode: Mode,
    cancelled: CancellationToken,
    /// The question of the model's own that the next prompt answers.
    awaits_a_reply: Option<String>,
}

/// One session's connection to the editor.
#[derive(Clone)]
struct Channel {
    editor: Editor,
    id: acp::SessionId,
    always: AllowedRules,
}

impl Channel {
    fn send(&self, updates: Vec<acp::SessionUpdate>) {
        for update in updates {
            // If the editor has gone, the connection ends by itself.
            let _ = self.editor.send_notification(acp::SessionNotification::new(self.id.clone(), update));
        }
    }
}

#[async_trait]
impl Approver for Channel {
    async fn approve_for(&self, call: &Call, question: &Question, _: &AnyContext) -> Answer {
        Answer::from(self.approve(call, question).await).by(EDITOR)
    }

    async fn approve(&self, call: &Call, question: &Question) -> Approval {
        use acp::PermissionOptionKind::{AllowAlways, AllowOnce, RejectOnce};
        // The protocol has no field for free text, so the turn ends and the next prompt is the answer.
        if question.is_open && question.options.is_empty() {
            return Approval::Later;
        }
        let mut options = match question.is_open {
            true => Vec::from_iter(
                question
                    .options
                    .iter()
                    .map(|option| acp::PermissionOption::new(format!("{OPTION}{option}"), option, AllowOnce)),
            ),
            false => vec![acp::PermissionOption::new("allow_once", "Allow", AllowOnce)],
        };
        if !question.rules.is_empty() {
            let name = format!("Always allow {}", question.rules.join(" and "));
            options.push(acp::PermissionOption::new("allow_always", name, AllowAlways));
        }
        let no = if question.is_open { "Answer in my own words" } else { "Reject" };
        options.push(acp::PermissionOption::new("reject_once", no, RejectOnce));
        let request =
            acp::RequestPermissionRequest::new(self.id.clone(), updates::in_question(call, question), options);
        match self.editor.send_request(request).block_task().await.map(|response| response.outcome) {
            Ok(acp::RequestPermissionOutcome::Selected(selected)) => match &*selected.option_id.0 {
                "allow_once" => Approval::Yes,
                "allow_always" => allow_always(question, &self.always),
                chosen => match chosen.strip_prefix(OPTION) {
                    Some(option) => Approval::Reply(option.to_owned()),
                    None if question.is_open => Approval::Later,
                    None => Approval::No(None),
                },
            },
            _ => Approval::Later,
        }
    }
}

impl Session {
    /// Sends the editor the `records` of a stored run.
    pub async fn open(
        id: &acp::SessionId,
        records: &[Record],
        folder: PathBuf,
        servers: Vec<acp::McpServer>,
        flags: Vec<Setting>,
        editor: Editor,
    ) -> Result<Self> {
        let saved = SavedSettings { workspace: folder.clone(), folder: Some(folder), ..SavedSettings::of(records) };
        let settings = Settings::load(flags.clone(), None, Some(&saved))?;
        settings.warnings().iter().for_each(|warning| terminal::warning(warning));
        let (journal, model) = (settings.home.journal()?, models::connect_chosen(&settings, &terminal::warning).await?);
        let mut resources = setup::resources(&settings, servers.into_iter().filter_map(server).collect()).await?;
        resources.is_attended = true;

        let channel = Channel { editor, id: id.clone(), always: settings.allowed_rules() };
        let mut updates = Updates::new(journal.clone(), settings.workspace);
        records.iter().for_each(|record| channel.send(updates.of_stored(record)));
        let state = State {
            flags,
            mode: settings.options.mode.unwrap_or_default(),
            cancelled: Default::default(),
            awaits_a_reply: Outcome::of_records(records).as_ref().and_then(open_question),
        };
        Ok(Self { channel, saved, resources, model, journal, state: state.into(), turn: (None, updates).into() })
    }

    pub fn modes(&self) -> acp::SessionModeState {
        let modes = MODES.map(|(id, description)| acp::SessionMode::new(id, id).description(description));
        acp::SessionModeState::new(self.state.lock().mode.to_string(), modes.into())
    }

    /// It holds from the next prompt on.
    pub fn set_mode(&self, name: &str) -> Result<()> {
        let mut state = self.state.lock();
        state.mode = name.parse().map_err(|error| Error::usage(format!("{error}")))?;
        state.flags.insert(0, Setting::new("mode", name, Source::Flag));
        Ok(())
    }

    pub fn begin_turn(&self) -> CancellationToken {
        self.state.lock().cancelled.child_token()
    }

    pub fn cancel(&self) {
        std::mem::take(&mut self.state.lock().cancelled).cancel();
    }

    pub async fn prompt(
        &self,
        blocks: Vec<acp::ContentBlock>,
        cancelled: CancellationToken,
    ) -> Result<acp::StopReason> {
        let (latest, updates) = &mut *self.turn.lock().await;
        let settings = Settings::load(self.state.lock().flags.clone(), None, Some(&self.saved))?;
        let input = input(blocks, &settings)?;
        let reply = input.bare_words().zip(self.state.lock().awaits_a_reply.clone());
        let prompt = input.into_prompt(&self.resources).await?;
        let builder = setup::agent(&settings, &self.resources, self.model.clone()).await?;
        let agent = builder.approver(self.channel.clone()).build()?;
        let conversation =
            latest.take().map_or_else(|| agent.conversation(&*self.channel.id.0), |earlier| earlier.with_agent(&agent));
        loopwright::tools::Jobs::of(&conversation).keep_between_tasks();

        let conversation = latest.insert(conversation);
        let task = reply.map_or_else(
            || conversation.send(prompt),
            |(words, call)| conversation.answer(Approval::Reply(words).to(call).by(EDITOR)),
        );
        let mut task = task.stopped_by(cancelled.clone());
        while let Some(update) = task.update().await {
            self.channel.send(updates.of(&update));
            if let Some(mode) = switched_mode(&update).map(|mode| mode.to_string()) {
                self.set_mode(&mode)?;
                self.channel.send(vec![acp::SessionUpdate::CurrentModeUpdate(acp::CurrentModeUpdate::new(mode))]);
            }
        }
        let outcome = task.await?;
        self.state.lock().awaits_a_reply = open_question(&outcome);
        Ok(match outcome.ending {
            _ if cancelled.is_cancelled() => acp::StopReason::Cancelled,
            Ending::Waiting { question, .. } if question.is_open => {
                self.channel.send(updates::chunk(acp::SessionUpdate::AgentMessageChunk, &question.to_string()));
                acp::StopReason::EndTurn
            }
            Ending::Answered => acp::StopReason::EndTurn,
            Ending::Limit { limit: Limit::Tokens | Limit::Cost } => acp::StopReason::MaxTokens,
            Ending::Limit { .. } | Ending::Stuck { .. } => acp::StopReason::MaxTurnRequests,
            Ending::Failed { reason } => return Err(Error::failed(reason)),
            _ => acp::StopReason::Cancelled,
        })
    }

    pub async fn close(&self) {
        self.cancel();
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

fn open_question(outcome: &Outcome) -> Option<String> {
    match &outcome.ending {
        Ending::Waiting { call, question } if question.is_open => Some(call.clone()),
        _ => None,
    }
}

fn server(given: acp::McpServer) -> Option<Entry> {
    match given {
        acp::McpServer::Http(acp::McpServerHttp { name, url, headers, .. }) => {
            let headers = headers.into_iter().map(|header| (header.name, header.value)).collect();
            Some(Entry::new(name, Transport::Http { url, headers, oauth: OAuthClient::default() }))
        }
        acp::McpServer::Stdio(acp::McpServerStdio { name, command, args, env, .. }) => {
            let env = env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            Some(Entry::new(name, Transport::Stdio { command: command.display().to_string(), args, env, cwd: None }))
        }
        _ => None,
    }
}

fn input(blocks: Vec<acp::ContentBlock>, settings: &Settings) -> Result<UserInput> {
    use acp::{ContentBlock, EmbeddedResource, EmbeddedResourceResource::TextResourceContents};
    let (mut words, mut attachments) = (Vec::new(), Vec::new());
    for block in blocks {
        match block {
            ContentBlock::Text(content) => words.push(content.text),
            ContentBlock::ResourceLink(link) => words.push(link.uri),
            ContentBlock::Image(content) => attachments.push(Attachment::Image(image::from_base64(&content.data)?)),
            ContentBlock::Resource(EmbeddedResource { resource: TextResourceContents(file), .. }) => {
                attachments.push(Attachment::Text { name: file.uri, text: file.text });
            }
            _ => return Err(Error::usage("only text and images can be sent; take out the other attachment")),
        }
    }
    let words =
        if words.is_empty() && !attachments.is_empty() { "See the attachment.".to_owned() } else { words.join(" ") };
    UserInput::new(words, attachments, &settings.options)
}
