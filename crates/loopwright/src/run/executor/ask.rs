//! One attempt on one model.

use loopwright_core::{Charge, Event, Failure, FailureKind, Finish, Part, Purpose, Tokens};

use super::Executor;
use crate::base::text::one_line;
use crate::model::repair::{self, Repairs};
use crate::model::{Deltas, Reply, Request};
use crate::records::transcript::{Transcript, estimate};

impl Executor {
    pub(super) async fn ask(&self, place: usize, purpose: Purpose, transcript: &Transcript) -> Event {
        let (model, profile) = (&self.setup.models[place], &self.profiles[place]);
        let (request, deltas) = match purpose {
            Purpose::Step => (Request { scratch: self.scratch.clone(), ..transcript.request() }, &self.deltas),
            Purpose::Summary => (transcript.summary_request(), &Deltas::ignore()),
        };
        let request = Request { effort: self.setup.effort, ..request };

        let began = self.clock.now();
        let reply = match model.reply(&request, deltas).await {
            Ok(reply) => reply,
            Err(mut failure) => {
                failure.message = one_line(&self.gate.redact(failure.message), 2_000);
                if is_about_images(&failure) && request.has_images() {
                    failure.kind = FailureKind::NoImages;
                }
                return Event::ModelFailed { model: model.name().to_owned(), failure, jitter: fastrand::u8(..) };
            }
        };
        let millis = self.clock.now() - began;

        let tokens = reply.tokens.filter(|tokens| tokens.total() > 0).unwrap_or_else(|| match purpose {
            Purpose::Step => estimated(transcript.history().weight(), &reply),
            Purpose::Summary => estimated(estimate::request_weight(&request), &reply),
        });
        let cost_usd = reply.cost_usd.or(profile.price.map(|price| price.cost(tokens)));
        let charge = Charge {
            model: model.name().to_owned(),
            agent: None,
            tokens,
            cost_usd: cost_usd.filter(|cost| cost.is_finite()),
        };
        let finish = reply.finish;
        match purpose {
            Purpose::Step => {
                let mut repairs = Repairs::default();
                let catalogue = self.gate.catalogue();
                let repairs_for = if self.setup.is_plain { &[] } else { &catalogue.all[..] };
                let parts = repair::reply(reply, repairs_for, profile, transcript, &mut repairs);
                let (request, window) = (transcript.fingerprint(), transcript.window().size());
                Event::ModelReplied { parts, finish, repairs: repairs.into_notes(), charge, millis, window, request }
            }
            Purpose::Summary => {
                let text = Part::text_of(&repair::split_thoughts(reply.parts)).trim().to_owned();
                Event::Summarized { summary: (finish == Finish::Complete && !text.is_empty()).then_some(text), charge }
            }
        }
    }
}

/// Counting an unreported request as free would switch off the limits.
fn estimated(request_weight: usize, reply: &Reply) -> Tokens {
    let (input, output) =
        (estimate::tokens(request_weight, estimate::LOWEST_RATE), estimate::reply_tokens(&reply.parts));
    Tokens { input, output, estimated: true, ..Tokens::default() }
}

/// Services have no code for this, and some report it as their own fault.
fn is_about_images(failure: &Failure) -> bool {
    let message = failure.message.to_lowercase();
    matches!(failure.kind, FailureKind::Permanent | FailureKind::Transient)
        && ["image", "vision", "multimodal", "multi-modal"].iter().any(|word| message.contains(word))
}
