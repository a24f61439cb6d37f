//! A past request, built again as it went on the wire. Storing each would double the journal.

use std::sync::Arc;

use async_trait::async_trait;
use loopwright_core::{Event, Failure, FailureKind, Record};
use parking_lot::Mutex;

use super::Agent;
use crate::base::error::{Error, Result};
use crate::model::{Deltas, Model, Reply, Request, WireRequest};
use crate::records::transcript::Transcript;
use crate::run::config::Config;
use crate::run::options::Options;

impl<C> Agent<C> {
    /// The request that follows a run's `earlier` events, as this agent's wrappers and adapter send it. Nothing is sent.
    ///
    /// The agent must have the model that the run asked then. If a wrapper asks several times, this is the first.
    pub async fn wire_request<'a>(&self, earlier: impl IntoIterator<Item = &'a Record>) -> Result<WireRequest> {
        let mut run = "";
        let (state, transcript) = Transcript::fold(earlier.into_iter().inspect(|record| {
            if let Event::RunStarted { run: id, .. } = &record.event {
                run = id;
            }
        }));
        let purpose = state.purpose().ok_or_else(|| Error::usage("no request follows these events"))?;
        let mut config = Config::clone(&self.0.config);
        Options::new().or_stored(&transcript).apply(&mut config)?;

        let name = transcript.window().model();
        let model = config.models.iter().find(|model| model.name() == name);
        let model = model.ok_or_else(|| Error::usage(format!("the run asked {name}; use an agent with that model")))?;
        let catcher = Arc::new(Catcher { model: model.clone(), caught: Mutex::default() });
        let wrapped = config.wrappers.iter().fold(catcher.clone() as Arc<dyn Model>, |inner, wrap| wrap(inner));
        let _ = wrapped.reply(&config.request_for(run, state.model(), purpose, &transcript), &Deltas::ignore()).await;

        let caught = catcher.caught.lock().take();
        let request = caught.ok_or_else(|| Error::usage("nothing was sent: a wrapper replied without the model"))?;
        let wire = model.encode(&request).ok_or_else(|| Error::usage(format!("{name} is not behind a wire")))?;
        Ok(WireRequest { body: config.gate.secrets.redact(wire.body), ..wire })
    }
}

/// Stands where the model would, inside its wrappers.
struct Catcher {
    model: Arc<dyn Model>,
    caught: Mutex<Option<Request>>,
}

#[async_trait]
impl Model for Catcher {
    fn name(&self) -> &str {
        self.model.name()
    }

    async fn reply(&self, request: &Request, _: &Deltas) -> Result<Reply, Failure> {
        self.caught.lock().get_or_insert_with(|| request.clone());
        Err(Failure::new(FailureKind::Permanent, "the request is only looked at"))
    }
}
