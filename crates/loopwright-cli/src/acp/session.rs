//! One conversation with an editor.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_client_protocol::v1::schema::{RequestPermissionRequest, SessionNotification};
use loopwright::mcp::{Entry, OAuthClient, Transport};
use loopwright::model::Model;
use loopwright::{Approval, Approver, Call, CancellationToken, Conversation, Ending, Journal, Limit, Mode, Question};
use loopwright::{async_trait, image};
use serde_json::{Value, json};

use super::Editor;
use super::updates::{self, Updates};
use crate::assemble::{self, Kit, models};
use crate::input::{Attachment, Draft};
use crate::question::allow_always;
use crate::settings::{Always, Home, Saved, Setting, Settings, Source};
use crate::stop::{Result, Stop};
use crate::terminal;

pub struct Session {
    channel: Channel,
    saved: Saved,
    kit: Kit,
    model: Arc<dyn Model>,
    journal: Journal,
    state: Mutex<State>,
    /// Locked while a task runs.
    conversation: tokio::sync::Mutex<Option<Conversation>>,
}

struct State {
    flags: Vec<Setting>,
    mode: Mode,
    cancelled: CancellationToken,
}

/// The editor, as one session speaks to it.
#[derive(Clone)]
struct Channel {
    editor: Editor,
    id: String,
    always: Always,
}

impl Channel {
    fn send(&self, updates: Vec<Value>) {
        for update in updates {
            let notification =
                serde_json::from_value::<SessionNotification>(json!({"sessionId": self.id, "update": update}));
            // If the editor has gone, the connection ends by itself.
            let _ = notification.map(|notification| self.editor.send_notification(notification));
        }
    }
}

#[async_trait]
impl Approver for Channel {
    async fn approve(&self, call: &Call, question: &Question) -> Approval {
        let option = |kind: &str, name: String| json!({"optionId": kind, "kind": kind, "name": name});
        let always = (!question.rules.is_empty())
            .then(|| option("allow_always", format!("Always allow {}", question.rules.join(" and "))));
        let options: Vec<Value> = [option("allow_once", "Allow".into())]
            .into_iter()
            .chain(always)
            .chain([option("reject_once", "Reject".into())])
            .collect();
        let request =
            json!({"sessionId": self.id, "toolCall": updates::in_question(call, question), "options": options});
        let Ok(request) = serde_json::from_value::<RequestPermissionRequest>(request) else { return Approval::Later };
        let answer =
            self.editor.send_request(request).block_task().await.map(|answer| json!(answer)).unwrap_or_default();
        match answer["outcome"]["optionId"].as_str() {
            Some("allow_once") => Approval::Yes,
            Some("allow_always") => allow_always(question, &self.always),
            Some(_) => Approval::No(None),
            None => Approval::Later,
        }
    }
}

impl Session {
    pub async fn open(
        id: String,
        is_stored: bool,
        request: &Value,
        flags: Vec<Setting>,
        editor: Editor,
    ) -> Result<Self> {
        let (journal, folder) = (Home::find()?.journal()?, PathBuf::from(request["cwd"].as_str().unwrap_or_default()));
        let records = if is_stored { journal.records(&id)? } else { Vec::new() };
        let saved = Saved { workspace: folder.clone(), folder: Some(folder), ..Saved::of(&records) };
        let settings = Settings::load(flags.clone(), None, Some(&saved))?;
        let model = models::connect(&models::choose(&settings).await.ok_or_else(models::none_set_up)?.name, &settings)?;
        let kit = Kit::gather(&settings, items(&request["mcpServers"]).iter().filter_map(server).collect()).await?;
        settings.warnings().iter().chain(&kit.problems).for_each(|warning| terminal::warning(warning));

        let channel = Channel { editor, id, always: Always::of(&settings.home, &settings.workspace) };
        let mut updates = Updates::new(journal.clone(), settings.workspace.clone());
        records.iter().for_each(|record| channel.send(updates.of_stored(record)));
        let state =
            State { flags, mode: settings.options.mode.unwrap_or_default(), cancelled: CancellationToken::new() };
        Ok(Self {
            channel,
            saved,
            kit,
            model,
            journal,
            state: Mutex::new(state),
            conversation: tokio::sync::Mutex::default(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn modes(&self) -> Value {
        let modes = [
            ("plan", "Read only"),
            ("ask", "Ask before each change"),
            ("auto", "Ask for what is risky"),
            ("full", "No sandbox and no questions"),
        ];
        let modes = modes.map(|(id, description)| json!({"id": id, "name": id, "description": description}));
        json!({"currentModeId": self.state().mode, "availableModes": modes})
    }

    /// It holds from the next prompt on.
    pub fn set_mode(&self, name: &str) -> Result<()> {
        let mut state = self.state();
        state.mode = name.parse().map_err(|error| Stop::usage(format!("{error}")))?;
        state.flags.insert(0, Setting::new("mode", name, Source::Flag));
        Ok(())
    }

    pub fn begin_turn(&self) -> CancellationToken {
        self.state().cancelled.child_token()
    }

    pub fn cancel(&self) {
        std::mem::take(&mut self.state().cancelled).cancel();
    }

    pub async fn prompt(&self, blocks: Value, cancelled: CancellationToken) -> Result<Value> {
        let mut held = self.conversation.lock().await;
        let settings = Settings::load(self.state().flags.clone(), None, Some(&self.saved))?;
        let prompt = draft(items(&blocks), &settings)?.finish(&self.kit).await?;
        let builder = assemble::agent(&settings, &self.kit, self.model.clone()).await?;
        let agent = builder.approver(self.channel.clone()).journal(self.journal.clone()).build()?;
        let conversation =
            held.take().map_or_else(|| agent.conversation(&self.channel.id), |earlier| earlier.with_agent(&agent));

        let mut task = held.insert(conversation).send(prompt).stopped_by(cancelled.clone());
        let mut updates = Updates::new(self.journal.clone(), settings.workspace.clone());
        while let Some(update) = task.update().await {
            self.channel.send(updates.of(&update));
        }
        let outcome = task.await?;
        let reason = match &outcome.ending {
            _ if cancelled.is_cancelled() => "cancelled",
            Ending::Answered => "end_turn",
            Ending::Limit { limit: Limit::Tokens | Limit::Cost } => "max_tokens",
            Ending::Limit { .. } | Ending::Stuck { .. } => "max_turn_requests",
            Ending::Failed { reason } => return Err(Stop::failed(reason.clone())),
            _ => "cancelled",
        };
        Ok(json!({"stopReason": reason}))
    }

    pub async fn close(&self) {
        self.cancel();
        // A task whose editor has gone still records its end.
        for _ in 0..200 {
            if !self.journal.is_live(&self.channel.id).unwrap_or(false) {
                break;
            }
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        self.kit.servers.close().await;
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn server(given: &Value) -> Option<Entry> {
    let pairs = |list: &Value| items(list).iter().map(|pair| (text(&pair["name"]), text(&pair["value"]))).collect();
    let transport = match given["type"].as_str() {
        Some("http") => Transport::Http {
            url: text(&given["url"]),
            headers: pairs(&given["headers"]),
            oauth: OAuthClient::default(),
        },
        None | Some("stdio") => {
            let args = items(&given["args"]).iter().map(text).collect();
            Transport::Stdio { command: text(&given["command"]), args, env: pairs(&given["env"]), cwd: None }
        }
        Some(_) => return None,
    };
    Some(Entry::new(text(&given["name"]), transport))
}

fn draft(blocks: &[Value], settings: &Settings) -> Result<Draft> {
    let (mut words, mut attachments) = (Vec::new(), Vec::new());
    for block in blocks {
        let resource = &block["resource"];
        match block["type"].as_str() {
            Some("text") => words.push(text(&block["text"])),
            Some("resource_link") => words.push(text(&block["uri"])),
            Some("image") => attachments.push(Attachment::Image(image::from_base64(&text(&block["data"]))?)),
            Some("resource") if resource["text"].is_string() => {
                attachments.push(Attachment::Text { name: text(&resource["uri"]), text: text(&resource["text"]) });
            }
            _ => return Err(Stop::usage("only text and images can be sent; take out the other attachment")),
        }
    }
    let words =
        if words.is_empty() && !attachments.is_empty() { "See the attachment.".to_owned() } else { words.join(" ") };
    Draft::new(words, attachments, &settings.options)
}
