//! A task under way. It is followed from here to its end, so it goes on whatever Python does with its handle.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use loopwright::client::{ClientStream, Fed};
use loopwright::{Conversation, Outcome, Pending, Result, Status};
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::watch;

use crate::bridge::{Bridge, Callee, describe};
use crate::host::{Canceller, Host};
use crate::json::{parse, usage};

/// What has piled up goes to Python together, up to this many items.
const MOST_AT_ONCE: usize = 256;

#[pyclass(frozen)]
pub struct Task {
    canceller: Canceller,
    has_started: watch::Receiver<bool>,
    /// In boxes, since a channel starts with room for 32.
    feed: Mutex<Option<UnboundedReceiver<Box<Fed>>>>,
}

/// The form in which a task is read.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Form {
    Updates,
    Client { protocol: Protocol, show_tools: Vec<String>, is_typed: bool },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Protocol {
    Events,
    Sse,
    Vercel,
    AgUi { thread: String, run: String },
}

impl Task {
    /// Unless it `is_streamed`, no update is kept.
    pub fn follow(
        bridge: &'static Bridge,
        started: impl Future<Output = Result<(loopwright::Task, Conversation)>> + Send + 'static,
        host: Host,
        is_streamed: bool,
        done: Callee,
    ) -> Self {
        let ((feeder, feed), (announce, has_started)) = (unbounded_channel(), watch::channel(false));
        let (canceller, started) = (host.canceller(), Box::pin(started));
        bridge.spawn_described(done, async move {
            let followed = async {
                let (mut task, conversation) = started.await?;
                host.adopt(&task);
                while is_streamed && let Some(update) = task.update().await {
                    announce.send_if_modified(|has_started| !std::mem::replace(has_started, true));
                    let _ = feeder.send(Box::new(Fed::Continue(update)));
                }
                let outcome = task.await?;
                let waits = outcome.status() == Status::Waiting;
                Ok((outcome, if waits { conversation.waiting().await? } else { Vec::new() }))
            };
            let (message, ended) = match followed.await {
                Ok((outcome, waiting)) => (describe(&Ok(report(&outcome, &waiting))), Ok(outcome)),
                Err(error) => {
                    let ended = Err(error);
                    (describe(&ended), ended)
                }
            };
            let _ = feeder.send(Box::new(Fed::Break(ended)));
            message
        });
        Self { canceller, has_started, feed: Mutex::new(is_streamed.then_some(feed)) }
    }
}

#[pymethods]
impl Task {
    fn cancel(&self) {
        self.canceller.cancel();
    }

    /// Comes to true at the first update, or to false if the task ends without one.
    fn started(&self, done: Callee) -> PyResult<()> {
        let mut has_started = self.has_started.clone();
        Bridge::current()?.spawn(done, async move { Ok(has_started.wait_for(|has| *has).await.is_ok()) });
        Ok(())
    }

    fn read(&self, form: &[u8]) -> PyResult<Reader> {
        let form = parse(form)?;
        let feed = self.feed.lock().take();
        let mut feed = feed.ok_or_else(|| usage("a task is streamed only once; join its conversation for another"))?;
        let feed = stream::poll_fn(move |context| feed.poll_recv(context)).map(|fed| *fed);
        let items = match form {
            Form::Updates => feed.filter_map(async |fed| Some(json!(fed.continue_value()?))).boxed(),
            Form::Client { protocol, show_tools, is_typed } => {
                let client = show_tools.into_iter().fold(ClientStream::of(feed), ClientStream::show_tool);
                protocol.encode(if is_typed { client.typed() } else { client })
            }
        };
        Ok(Reader(Arc::new(items.ready_chunks(MOST_AT_ONCE).boxed().into())))
    }
}

impl Protocol {
    fn encode(self, client: ClientStream) -> BoxStream<'static, Value> {
        let frames = match self {
            Self::Events => return client.events().map(|event| json!(event)).boxed(),
            Self::Sse => client.sse(),
            Self::Vercel => client.vercel(),
            Self::AgUi { thread, run } => client.ag_ui(&thread, &run),
        };
        frames.map(Value::String).boxed()
    }
}

fn report(outcome: &Outcome, waiting: &[Pending]) -> Value {
    json!({
        "outcome": outcome, "status": outcome.status(), "problem": outcome.problem(), "waiting": waiting,
        "tokens": outcome.bill.tokens(), "cost_usd": outcome.bill.cost_usd(),
    })
}

#[pyclass(frozen)]
pub struct Reader(Arc<tokio::sync::Mutex<BoxStream<'static, Vec<Value>>>>);

#[pymethods]
impl Reader {
    /// Comes to the next items, or to null after the last.
    fn next(&self, done: Callee) -> PyResult<()> {
        let items = self.0.clone();
        Bridge::current()?.spawn(done, async move { Ok(items.lock().await.next().await) });
        Ok(())
    }
}
