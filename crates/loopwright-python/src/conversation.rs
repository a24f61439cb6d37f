//! A handle on one run: starting its tasks, and reading it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use loopwright::client::ChatRequest;
use loopwright::core::Image;
use loopwright::{Answer, CancellationToken, Error, Message, Options, Prompt, Replay, Result, Schema};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::Agent;
use crate::bridge::{Bridge, Callee};
use crate::host::Host;
use crate::json::{parse, usage};
use crate::model::Model;
use crate::per_process::PerProcess;
use crate::task::Task;

#[pyclass(frozen)]
#[derive(Clone)]
pub struct Conversation(Arc<(String, PerProcess<loopwright::Conversation>)>);

#[derive(Deserialize)]
struct TaskSpec {
    opening: Opening,
    options: Options,
    headers: BTreeMap<String, String>,
    wait_for_turn: Option<f64>,
    is_streamed: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Opening {
    Prompt(PromptSpec),
    Answer(Answer),
    Resume(()),
    Join(()),
    Compact(String),
}

#[derive(Deserialize)]
struct PromptSpec {
    text: String,
    chat: Option<ChatRequest>,
    message_id: Option<String>,
    history: Vec<Message>,
    attachments: Vec<(String, String)>,
    images: Vec<Image>,
    answer_schema: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Query {
    Messages,
    Waiting,
    Cancel,
    Steer(String),
    /// A run as JSON Lines.
    Replay(String),
}

type Start = Box<dyn FnOnce(&loopwright::Conversation) -> loopwright::Task + Send>;

#[pymethods]
impl Conversation {
    #[new]
    fn new(id: Option<String>) -> PyResult<Self> {
        let id = id.unwrap_or_else(loopwright::Journal::new_id);
        loopwright::journal::check_id(&id).map_err(usage)?;
        Ok(Self(Arc::new((id, PerProcess::default()))))
    }

    #[getter]
    fn id(&self) -> &str {
        &self.0.0
    }

    fn start(&self, agent: Agent, model: Option<Model>, spec: &[u8], host: Callee, done: Callee) -> PyResult<Task> {
        let (bridge, stop) = (Bridge::current()?, CancellationToken::new());
        let TaskSpec { opening, mut options, headers, wait_for_turn, is_streamed } = parse(spec)?;
        options = headers.into_iter().fold(options, |options, (name, value)| options.header(name, value));
        let patience = wait_for_turn.map(Duration::try_from_secs_f64).transpose();
        let patience = patience.map_err(|_| usage("wait_for_turn must be a number of seconds, 0 or more"))?;
        options = patience.into_iter().fold(options, Options::wait_for_turn);

        let (start, this, turn) = (opening.into_start().map_err(usage)?, self.clone(), agent.turn(bridge));
        let host = Host::new(bridge, host, stop.clone());
        let its_host = host.clone();
        let started = async move {
            let _turn = turn.await;
            let connected = async {
                if let Some(model) = model {
                    options = options.model(model.get(bridge).await?);
                }
                Ok(this.handle(&agent, its_host, bridge).await?.with(options))
            };
            let interrupted = || Error::Usage("the task was cancelled before it began".to_owned());
            let conversation = tokio::select! {
                biased;
                connected = connected => connected,
                () = stop.cancelled() => Err(interrupted()),
            }?;
            Ok((start(&conversation), conversation))
        };
        Ok(Task::follow(bridge, started, host, is_streamed, done))
    }

    fn ask(&self, agent: Agent, query: &[u8], host: Callee, done: Callee) -> PyResult<()> {
        let (query, bridge, this) = (parse(query)?, Bridge::current()?, self.clone());
        let (host, turn) = (Host::new(bridge, host, CancellationToken::new()), agent.turn(bridge));
        bridge.spawn(done, async move {
            drop(turn.await);
            let conversation = this.handle(&agent, host, bridge).await?;
            Ok(match query {
                Query::Messages => json!(conversation.messages().await?),
                Query::Waiting => json!(conversation.waiting().await?),
                Query::Cancel => json!(conversation.cancel().await?),
                Query::Steer(text) => json!(conversation.steer(text).await?),
                Query::Replay(export) => {
                    let Replay { events, divergence, .. } = conversation.replay(&Replay::read(&export)?).await;
                    json!({"events": events, "divergence": divergence.map(|divergence| divergence.to_string())})
                }
            })
        });
        Ok(())
    }
}

impl Conversation {
    /// The agent is given each time, since Python's may have got another tool.
    async fn handle(&self, agent: &Agent, host: Host, bridge: &'static Bridge) -> Result<loopwright::Conversation> {
        let ((id, handle), agent) = (&*self.0, agent.get(bridge).await?);
        let handle = handle.get(bridge, async { Ok(agent.conversation_with(id, Host::default())) }).await?;
        Ok(handle.with_agent(&agent).with_context(host))
    }
}

impl Opening {
    fn into_start(self) -> Result<Start> {
        Ok(match self {
            Self::Prompt(spec) => {
                let prompt = spec.into_prompt()?;
                Box::new(move |conversation| conversation.send(prompt))
            }
            Self::Answer(answer) => Box::new(move |conversation| conversation.answer(answer)),
            Self::Resume(()) => Box::new(loopwright::Conversation::resume),
            Self::Join(()) => Box::new(loopwright::Conversation::join),
            Self::Compact(wishes) => Box::new(move |conversation| conversation.compact_with(&wishes)),
        })
    }
}

impl PromptSpec {
    fn into_prompt(self) -> Result<Prompt> {
        let mut prompt = self.chat.map_or(Ok(Prompt::new(self.text)), |chat| chat.prompt())?.after(self.history);
        prompt = self.message_id.into_iter().fold(prompt, Prompt::id);
        prompt = self.attachments.into_iter().fold(prompt, |prompt, (name, text)| prompt.attach(name, text));
        prompt = self.images.into_iter().fold(prompt, Prompt::image);
        Ok(self.answer_schema.map(Schema::derived).transpose()?.into_iter().fold(prompt, Prompt::answer_schema))
    }
}

/// The thread and the run that a chat client's request names.
#[pyfunction]
pub fn read_chat_request(body: &[u8]) -> PyResult<(String, String)> {
    let request: ChatRequest = parse(body)?;
    request.prompt().map(|_| (request.thread, request.run)).map_err(usage)
}

/// The media type and the Base64 of the image in a file's bytes.
#[pyfunction]
pub fn read_image(python: Python<'_>, bytes: &[u8]) -> PyResult<(String, String)> {
    let Image { media_type, data } = python.detach(|| loopwright::image::from_bytes(bytes)).map_err(usage)?;
    Ok((media_type, data.to_string()))
}
