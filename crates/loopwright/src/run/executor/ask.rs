//! One attempt on one model.

use loopwright_core::{Charge, Event, Finish, Part, Purpose, Tokens};

use super::Executor;
use crate::base::text::{fingerprint, one_line};
use crate::model::repair::well_formed;
use crate::model::{Delta, Deltas, Reply, Request};
use crate::records::transcript::{Transcript, estimate};

impl Executor {
    pub(super) async fn ask(&self, place: usize, purpose: Purpose, transcript: &Transcript) -> Event {
        let (model, profile) = &self.models[place];
        let request = match purpose {
            Purpose::Step => {
                let (scratch, unlisted_tools) = (self.scratch.clone(), self.gate.catalogue().unlisted[..].into());
                Request { scratch, unlisted_tools, ..transcript.request() }
            }
            Purpose::Summary => transcript.summary_request(),
        };
        let cache_key = Some(fingerprint(self.invocation.spec.id.as_bytes()));
        let request = Request { effort: self.invocation.config().effort, cache_key, ..request };
        let weight = || {
            if purpose == Purpose::Step { transcript.history().weight() } else { estimate::request_weight(&request) }
        };
        let spend = |tokens: Tokens, stated: Option<f64>| {
            let cost_usd = stated.or(profile.price.map(|price| price.cost(tokens))).filter(|cost| cost.is_finite());
            let charge = Charge { model: model.name().to_owned(), agent: None, tokens, cost_usd };
            self.budget.spend(self.invocation.subagent(), std::slice::from_ref(&charge));
            charge
        };
        let ((noted, repairs), shown) = (std::sync::mpsc::channel(), self.context.deltas.clone());
        let deltas = Deltas::new(move |delta| match delta {
            Delta::Repair { note } => drop(noted.send(note)),
            delta if purpose == Purpose::Step => shown.send(delta),
            _ => {}
        });

        let began = self.clock.now();
        let reply = match model.reply(&request, &deltas).await {
            Ok(reply) => reply,
            Err(mut failure) => {
                failure.message = one_line(&self.permissions.secrets.redact(failure.message), 2_000);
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

        let tokens = reply.tokens.filter(|tokens| tokens.total() > 0).unwrap_or_else(|| estimated(weight(), &reply));
        let charge = spend(tokens, reply.cost_usd);
        if let Some(mut reservation) = self.reservation.lock().take() {
            reservation.is_used = purpose == Purpose::Step;
        }

        let finish = reply.finish;
        let (parts, more) = well_formed(reply, transcript.steps() + 1, |id| transcript.has_call_id(id));
        match purpose {
            Purpose::Step => {
                let repairs = repairs.try_iter().chain(more).collect();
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
