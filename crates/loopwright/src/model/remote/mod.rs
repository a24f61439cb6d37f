//! Models behind an HTTP API.
//!
//! A [`Provider`] joins one wire [`format`] to one [`transport`] endpoint. [`Remote::reply`] is the
//! whole of an attempt: encode, send, and feed events to the format's decoder until the reply ends.

mod api_error;
mod catalog;
mod connection;
mod discovery;
mod format;
mod history;
mod provider;
mod transport;

use std::time::Duration;

use async_trait::async_trait;
use loopwright_core::Failure;

pub use connection::Connection;
pub use discovery::ollama_models;
pub use provider::Provider;

use super::{Deltas, Model, Price, Profile, Reply, Request};
use api_error::ApiError;
use format::{Flow, Format};
use transport::{Broken, Endpoint, Event, Events};

/// How long token counts may lag behind a reply that is otherwise whole.
const WAIT_FOR_USAGE: Duration = Duration::from_secs(2);

/// One model of one provider.
struct Remote {
    /// `provider:name`.
    name: String,
    /// The user's own figure, which outranks the catalog's.
    price: Option<Price>,
    endpoint: Endpoint,
    format: Box<dyn Format>,
}

#[async_trait]
impl Model for Remote {
    fn name(&self) -> &str {
        &self.name
    }

    async fn profile(&self) -> Profile {
        let profile = self.format.profile(&self.endpoint).await;
        let calls_in_fences = self.name.to_lowercase().contains("qwen2.5-coder");
        Profile { price: self.price.or(profile.price), calls_in_fences, ..profile }
    }

    async fn reply(&self, request: &Request, deltas: &Deltas) -> Result<Reply, Failure> {
        let body = history::encode(request, &self.name, &*self.format);
        let body_bytes = body.len();
        let events = self.endpoint.stream(self.format.path(), body, byte_cap(request), request.has_images()).await?;
        let reply = self.read(events, request, deltas).await?;
        self.format.check(request, body_bytes, &reply)?;
        Ok(reply)
    }

    fn secrets(&self) -> Vec<String> {
        self.endpoint.secrets.clone()
    }
}

impl Remote {
    async fn read(&self, mut events: Events, request: &Request, deltas: &Deltas) -> Result<Reply, Failure> {
        let mut decoder = self.format.decoder();
        let mut flow = Flow::More;
        while flow != Flow::Done {
            let event = match flow {
                Flow::UsageMayFollow => match tokio::time::timeout(WAIT_FOR_USAGE, events.next()).await {
                    Ok(Ok(event)) => Ok(event),
                    _ => break,
                },
                _ => events.next().await,
            };
            flow = match event {
                Ok(Event::Data(data)) if api_error::is_error(&data) => Err(data),
                Ok(Event::Data(data)) => decoder.read(&data, deltas),
                Ok(Event::Done) if flow == Flow::UsageMayFollow || decoder.may_end_unannounced() => Ok(Flow::Done),
                Ok(Event::Done) => return Err(self.endpoint.broken(&Broken::Unfinished)),
                Err(Broken::Endless) => return Ok(format::cut_off(decoder.finish(), request)),
                Err(broken) => return Err(self.endpoint.broken(&broken)),
            }
            .map_err(|error| ApiError::in_stream(&error).failure(&self.endpoint, request.has_images()))?;
        }
        events.release().await;
        Ok(format::tidy(decoder.finish()))
    }
}

/// The bytes after which a stream counts as endless. One token comes in an envelope of some hundred bytes.
fn byte_cap(request: &Request) -> usize {
    (4 << 20) + format::max_output(request).min(500_000) as usize * 512
}
