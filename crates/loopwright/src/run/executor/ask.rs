//! One attempt on one model.

use std::sync::Arc;

use loopwright_core::{Charge, Event, Finish, Part, Purpose, Tokens};
use parking_lot::Mutex;

use super::Executor;
use crate::base::text::one_line;
use crate::model::repair::well_formed;
use crate::model::{Delta, Deltas, Exchange, Reply};
use crate::records::transcript::{Transcript, estimate};

/// What a model tells beside its reply.
#[derive(Default)]
struct Noted {
    repairs: Vec<String>,
    exchange: Option<Box<Exchange>>,
}

impl Executor {
    pub(super) async fn ask(&self, place: usize, purpose: Purpose, transcript: &Transcript) -> Event {
        let ((model, profile), config) = (&self.models[place], self.invocation.config());
        let mut request = config.request_for(&self.invocation.spec.id, place, purpose, transcript);
        if purpose == Purpose::Step {
            (request.scratch, request.unlisted_tools) =
                (self.scratch.clone(), self.gate.catalogue().unlisted[..].into());
        }
        let weight = || {
            if purpose == Purpose::Step { transcript.history().weight() } else { estimate::request_weight(&request) }
        };
        let spend = |tokens: Tokens, stated: Option<f64>| {
            let cost_usd = stated.or(profile.price.map(|price| price.cost(tokens))).filter(|cost| cost.is_finite());
            let charge = Charge { model: model.name().to_owned(), agent: None, tokens, cost_usd };
            self.budget.spend(self.invocation.subagent(), std::slice::from_ref(&charge));
            charge
        };
        let (noted, shown) = (Arc::new(Mutex::new(Noted::default())), self.context.deltas.clone());
        let (notes, is_held) = (noted.clone(), config.holds_answers());
        let deltas = Deltas::new(move |delta| match delta {
            Delta::Repair { note } => notes.lock().repairs.push(note),
            Delta::Exchange(exchange) => notes.lock().exchange = Some(exchange),
            Delta::Text { .. } | Delta::Thought { .. } if is_held => {}
            delta if purpose == Purpose::Step => shown.send(delta),
            _ => {}
        });

        let began = self.clock.now();
        let reply = model.reply(&request, &deltas).await;
        let Noted { mut repairs, exchange } = std::mem::take(&mut *noted.lock());
        let mut exchange = exchange.unwrap_or_default();
        (exchange.max_tokens, exchange.effort) = (request.max_output_tokens, request.effort);
        exchange.epoch = transcript.shared_epoch();
        self.context.deltas.send(Delta::Exchange(exchange));
        let reply = match reply {
            Ok(reply) => reply,
            Err(mut failure) => {
                failure.message = one_line(&self.permissions.secrets.redact(failure.message), 2_000);
                tracing::warn!(cause = ?failure.likely_cause(), error = failure.message, "the model gave no reply");
                let billed = failure.billed.take().map(|tokens| match tokens.input {
                    0 => Tokens { input: estimate::tokens(weight(), estimate::LOWEST_RATE), ..*tokens },
                    _ => *tokens,
                });
                // With no price, this would make the bill unknown even where a router states the cost of each whole reply.
                let charges =
                    Vec::from_iter(billed.filter(|_| profile.price.is_some()).map(|tokens| spend(tokens, None)));
                return Event::ModelFailed {
                    model: model.name().to_owned(),
                    failure,
                    charges,
                    jitter: fastrand::u8(..),
                };
            }
        };
        let millis = self.clock.now() - began;

        // Counts of zero are missing ones, unless the reply is said to be free: a wrapper may make it without the model.
        let is_counted = |tokens: &Tokens| tokens.total() > 0 || reply.cost_usd == Some(0.0);
        let tokens = reply.tokens.filter(is_counted).unwrap_or_else(|| estimated(weight(), &reply));
        let charge = spend(tokens, reply.cost_usd);
        tracing::debug!(
            input_tokens = tokens.input,
            output_tokens = tokens.output,
            cost_usd = charge.cost_usd,
            "replied"
        );
        if let Some(mut reservation) = self.reservation.lock().take() {
            reservation.is_used = purpose == Purpose::Step;
        }

        let finish = reply.finish;
        let (parts, more) = well_formed(reply, transcript.steps() + 1, |id| transcript.has_call_id(id));
        match purpose {
            Purpose::Step => {
                repairs.extend(more);
                let (request, window) = (transcript.fingerprint(), transcript.window().size());
                Event::ModelReplied { parts, finish, repairs, charge, millis, window, request }
            }
            Purpose::Summary => {
                let text = Part::answer_in(&parts).trim().to_owned();
                Event::Summarized {
                    summary: (finish == Finish::Complete && !text.is_empty()).then_some(text),
                    is_marked: true,
                    charge,
                }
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
