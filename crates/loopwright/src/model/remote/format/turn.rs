//! One message, as one model may see it.

use std::borrow::Cow;

use loopwright_core::{Image, Message, Part};
use serde_json::{Value, json};

use super::{ECHOED_REASONING, has_words};
use crate::base::text::fingerprint;
use crate::model::Request;

/// Stands in for a turn with nothing in it, which a vendor would refuse now and in every later request.
pub(super) const NOTHING: &str = "(nothing)";
/// The strictest limit, that of Chat Completions.
const LONGEST_ID: usize = 40;

pub struct Turn<'a> {
    pub(super) message: &'a Message,
    /// Whether the model being asked wrote this reply or, for a user's turn, the reply that it answers.
    pub(super) is_own: bool,
    /// Whether it came about under other system text, tools or earlier messages.
    pub(super) is_from_earlier_epoch: bool,
    /// Whether the server has refused a field for reasoning in a message.
    pub(super) refuses_reasoning: bool,
}

impl<'a> Turn<'a> {
    /// `message` stands at `position` in the request.
    pub fn of(message: &'a Message, position: usize, request: &Request, model: &str) -> Self {
        let author = request.messages[..=position].iter().rev().take(2).find_map(|message| match &**message {
            Message::Assistant { model, .. } => Some(model.as_str()),
            Message::User { .. } => None,
        });
        Self {
            message,
            is_own: author == Some(model),
            is_from_earlier_epoch: position < request.epoch_start,
            refuses_reasoning: request.has_refused(ECHOED_REASONING),
        }
    }

    /// Vendor data goes back only to the model that made it.
    pub(super) fn vendor<'v>(&self, data: &'v Option<Value>) -> Option<&'v Value> {
        data.as_ref().filter(|_| self.is_own)
    }

    /// The reply's reasoning, if it is this model's own.
    pub(super) fn own_thoughts(&self, parts: &[Part]) -> String {
        let thoughts = parts.iter().filter_map(|part| match part {
            Part::Thought { text, .. } if self.is_own => Some(text.as_str()),
            _ => None,
        });
        thoughts.collect()
    }

    /// A call's id in a form that every vendor takes. It is the same in the call, in its result, and every time.
    pub(super) fn id<'i>(&self, id: &'i str) -> Cow<'i, str> {
        let is_plain =
            id.len() <= LONGEST_ID && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if self.is_own || is_plain { id.into() } else { format!("call_{}", fingerprint(id.as_bytes())).into() }
    }

    /// The words to send as a text of their own. Blank ones are left out, unless the turn has nothing else.
    pub(super) fn words<'w>(&self, words: &'w str) -> Option<&'w str> {
        if has_words(words) {
            return Some(words);
        }
        self.is_blank().then_some(NOTHING)
    }

    /// The words of a user's turn in a format whose results cannot hold images, so that they go here.
    pub(super) fn words_with_images<'w>(&self, words: &'w str) -> Option<&'w str> {
        self.words(words).or(self.message.images().next().map(|_| "The images of those results:"))
    }

    /// The same in OpenAI's formats: plain text, or a list of parts if there are images.
    pub(super) fn user_item(&self, words: &str, text_type: &str, image: fn(String) -> Value) -> Option<Value> {
        let words = self.words_with_images(words)?;
        let as_url = |one: &Image| image(format!("data:{};base64,{}", one.media_type, one.data));
        let parts: Vec<Value> =
            [json!({"type": text_type, "text": words})].into_iter().chain(self.message.images().map(as_url)).collect();
        Some(json!({"role": "user", "content": if parts.len() == 1 { json!(words) } else { parts.into() }}))
    }

    pub(super) fn is_blank(&self) -> bool {
        match self.message {
            Message::User { results, text, images } => results.is_empty() && images.is_empty() && !has_words(text),
            Message::Assistant { parts, .. } => !parts.iter().any(|part| match part {
                Part::Text { text, .. } => has_words(text),
                part => part.as_call().is_some(),
            }),
        }
    }
}

/// A tool's output, which must not be blank either.
pub(super) fn output(text: &str) -> &str {
    if has_words(text) { text } else { NOTHING }
}
