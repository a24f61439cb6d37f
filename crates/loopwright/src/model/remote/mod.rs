//! Models behind an HTTP API.
//!
//! A [`Provider`] joins one wire [`format`] to one [`endpoint`]. [`Remote::attempt`] is the
//! whole of an attempt: encode, send, and feed events to the format's decoder until the reply ends.

mod api_error;
mod catalog;
mod cloud;
mod connection;
mod credentials;
mod discovery;
mod endpoint;
mod exchange;
mod format;
mod history;
mod images;
mod listing;
mod options;
mod provider;
mod route;
#[cfg(feature = "sign-in")]
pub mod sign_in;
mod transport;
mod wire;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use loopwright_core::{Failure, Tokens};
use parking_lot::Mutex;
use serde_json::Value;

pub use catalog::KnownModel;
pub use connection::{Alias, Connection};
pub use credentials::KeySource;
pub use listing::{ServedModel, ollama_models};
pub use provider::Provider;

use super::{Delta, Deltas, Exchange, Model, Price, Profile, Reply, Request, WireRequest, estimate};
use api_error::{ApiError, Sent};
use endpoint::Endpoint;
use format::{Decoder, Flow, Format};
use transport::{Broken, Event, Events};

/// How long token counts may lag behind a reply that is otherwise whole.
const WAIT_FOR_USAGE: Duration = Duration::from_secs(2);
/// Setting up an agent and starting its task both want the profile, and the server is asked only once for that.
const PROFILE_LIFE: Duration = Duration::from_secs(1);

/// One model of one provider.
struct Remote {
    /// `provider:name`.
    name: String,
    /// The user's own figure, which outranks the catalog's.
    price: Option<Price>,
    /// What the host and the user change in each request.
    patches: Vec<Value>,
    endpoint: Endpoint,
    path: String,
    format: Box<dyn Format>,
    profile: Mutex<Option<(Instant, Profile)>>,
}

#[async_trait]
impl Model for Remote {
    fn name(&self) -> &str {
        &self.name
    }

    async fn profile(&self) -> Profile {
        if let Some((_, profile)) = self.profile.lock().filter(|(learnt, _)| learnt.elapsed() < PROFILE_LIFE) {
            return profile;
        }
        let profile = self.format.profile(&self.endpoint).await;
        let calls_in_fences = self.name.to_lowercase().contains("qwen2.5-coder");
        let profile = Profile { price: self.price.or(profile.price), calls_in_fences, ..profile };
        *self.profile.lock() = Some((Instant::now(), profile));
        profile
    }

    fn encode(&self, request: &Request) -> Option<WireRequest> {
        Some(self.wire_request(request))
    }

    async fn reply(&self, request: &Request, deltas: &Deltas) -> Result<Reply, Failure> {
        let mut exchange = Box::default();
        let reply = self.attempt(request, deltas, &mut exchange).await;
        deltas.send(Delta::Exchange(exchange));
        reply
    }

    fn secrets(&self) -> Vec<String> {
        self.endpoint.secrets()
    }
}

impl Remote {
    async fn attempt(&self, request: &Request, deltas: &Deltas, exchange: &mut Exchange) -> Result<Reply, Failure> {
        images::check_count(request, &self.name, &self.endpoint.known)?;
        let body = {
            let head = self.head(request);
            *exchange = exchange::begin(&self.endpoint, &head.fields);
            self.body(request, &head)
        };
        let (sent, body_bytes) = (Sent { request, head: &|| self.head(request) }, body.len());
        let began = Instant::now();
        let events = self.endpoint.stream(&self.path, body, byte_cap(request), sent).await?;
        exchange.time_to_first_chunk = Some(began.elapsed());
        let mut decoder = self.format.decoder();
        let mut reply = match self.read(events, &mut *decoder, sent, deltas, exchange).await {
            Ok(Flow::Done) => format::tidy(decoder.finish()),
            Ok(_) => format::cut_off(decoder.finish(), request),
            Err(failure) => return Err(Failure { billed: billed(format::tidy(decoder.finish())), ..failure }),
        };
        format::restore_tool_names(&mut reply.parts, request);
        self.format.check(request, body_bytes, &reply)?;
        Ok(reply)
    }

    /// Ends with [`Flow::More`] if the stream had no end.
    async fn read(
        &self,
        mut events: Events,
        decoder: &mut dyn Decoder,
        sent: Sent<'_>,
        deltas: &Deltas,
        exchange: &mut Exchange,
    ) -> Result<Flow, Failure> {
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
                Ok(Event::Data(data)) => {
                    exchange::learn(exchange, &data, &self.endpoint);
                    decoder.read(&data, deltas)
                }
                Ok(Event::Done) if flow == Flow::UsageMayFollow || decoder.may_end_unannounced() => Ok(Flow::Done),
                Ok(Event::Done) => return Err(self.endpoint.broken(&Broken::Unfinished)),
                Err(Broken::Endless) => return Ok(Flow::More),
                Err(broken) => return Err(self.endpoint.broken(&broken)),
            }
            .map_err(|error| ApiError::in_stream(&error).failure(&self.endpoint, Some(sent)))?;
        }
        events.release().await;
        Ok(Flow::Done)
    }
}

/// A vendor bills a reply that it has begun, even if the stream is then cut. Counts that never came are estimated.
fn billed(begun: Reply) -> Option<Box<Tokens>> {
    let estimated = (!begun.parts.is_empty()).then(|| Tokens { estimated: true, ..Tokens::default() });
    let tokens = begun.tokens.or(estimated)?;
    Some(Box::new(Tokens { output: tokens.output.max(estimate::reply_tokens(&begun.parts)), ..tokens }))
}

/// The bytes after which a stream counts as endless. One token comes in an envelope of some hundred bytes.
fn byte_cap(request: &Request) -> usize {
    (4 << 20) + format::max_output(request).min(500_000) as usize * 512
}
