//! One step's requests to the model: what they show while under way, and what they cost together.

use std::sync::Arc;

use futures::FutureExt;
use loopwright::context::{LOWEST_RATE, message_weight, text_weight, tokens};
use loopwright::core::{Finish, Tokens};
use loopwright::model::{Deltas, Model, Reply, Request};
use loopwright::{Call, Failure, Part};

use super::moves::{ANSWER, Move};
use super::stream::Stream;

/// One reply of the model.
pub(super) struct Written {
    /// Up to the end of its first move.
    pub text: String,
    pub found: Option<Move>,
    /// Calls that the server has parsed for itself.
    pub calls: Vec<Call>,
    pub is_cut_off: bool,
    thinking: Vec<Part>,
    was_streamed: bool,
}

impl Written {
    /// The reply is kept as a thought, so that the next prompt can repeat it exactly and the model's cache holds.
    pub fn thoughts(&self) -> Vec<Part> {
        let own = match &self.found {
            Some(Move::Answer(_)) => self.text.split(ANSWER).next().unwrap_or_default(),
            _ => &self.text,
        };
        self.thinking.iter().cloned().chain((!own.trim().is_empty()).then(|| Part::thought(own))).collect()
    }
}

pub(super) struct Turn<'a, M> {
    model: &'a M,
    deltas: &'a Deltas,
    /// The counts and the finish so far.
    total: Reply,
}

impl<'a, M: Model> Turn<'a, M> {
    pub fn new(model: &'a M, deltas: &'a Deltas) -> Self {
        Self { model, deltas, total: Reply::default() }
    }

    /// Asks the model. Its words are shown as reasoning until, if it `may_answer`, an answer begins.
    pub async fn write(&mut self, request: &Request, may_answer: bool) -> Result<Written, Failure> {
        let stream = Arc::new(Stream::new(self.deltas.clone(), may_answer && request.answer_schema.is_none()));
        let seen = stream.clone();
        let deltas = Deltas::new(move |delta| seen.add(delta));
        let reply = tokio::select! {
            biased;
            reply = self.model.reply(request, &deltas) => match (reply?, stream.enough().now_or_never()) {
                // It came all at once, and is of no more use for that.
                (Reply { parts, tokens, cost_usd, .. }, Some(text)) if parts.iter().all(|part| part.as_call().is_none()) => {
                    Reply { tokens, cost_usd, ..stopped(request, text) }
                }
                (reply, _) => reply,
            },
            text = stream.enough() => stopped(request, text),
        };
        self.count(&reply);

        let (mut thinking, mut text) = (Vec::new(), Part::text_of(&reply.parts));
        thinking.extend(reply.parts.iter().filter(|part| matches!(part, Part::Thought { .. })).cloned());
        if let Some((thought, rest)) = text.split_once("</think>") {
            thinking.push(Part::thought(thought.trim_start().trim_start_matches("<think>").trim()));
            text = rest.trim_start().to_owned();
        }
        let (found, end) = Move::find(&text).unzip();
        text.truncate(end.unwrap_or(text.len()));
        let calls = reply.parts.iter().filter_map(Part::as_call).cloned().collect();
        let was_streamed = stream.is_answering();
        Ok(Written { text, found, calls, is_cut_off: reply.finish == Finish::CutOff, thinking, was_streamed })
    }

    fn count(&mut self, reply: &Reply) {
        let total = &mut self.total;
        // A sum over drafts is no measure of how full the window is.
        let add = |sum: Tokens, more| Tokens { estimated: true, ..sum.plus(more) };
        total.tokens = total.tokens.into_iter().chain(reply.tokens).reduce(add);
        total.cost_usd = total.cost_usd.into_iter().chain(reply.cost_usd).reduce(|sum, cost| sum + cost);
        total.finish = reply.finish;
    }

    pub fn end(self, thoughts: Vec<Part>, rest: impl IntoIterator<Item = Part>) -> Reply {
        let parts: Vec<Part> = thoughts.into_iter().chain(rest).collect();
        // A move is whole, even if the model rambled on after it.
        let is_whole = self.total.finish == Finish::CutOff && parts.iter().any(|part| part.as_call().is_some());
        Reply { parts, finish: if is_whole { Finish::Complete } else { self.total.finish }, ..self.total }
    }

    pub fn answer(self, written: Written, words: String) -> Reply {
        if !written.was_streamed {
            self.deltas.text(&words);
        }
        let thoughts = if written.text.trim() == words { written.thinking } else { written.thoughts() };
        self.end(thoughts, [Part::text(words)])
    }
}

/// A reply that was not waited for. The server has given no counts.
fn stopped(request: &Request, text: String) -> Reply {
    let read =
        text_weight(&request.system) + request.messages.iter().map(|message| message_weight(message)).sum::<usize>();
    let [input, output] = [read, text_weight(&text)].map(|weight| tokens(weight, LOWEST_RATE));
    let tokens = Some(Tokens { input, output, estimated: true, ..Tokens::default() });
    Reply { parts: vec![Part::text(text)], finish: Finish::CutOff, tokens, cost_usd: None }
}
