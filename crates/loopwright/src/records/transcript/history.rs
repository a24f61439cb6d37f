//! The list of messages. It only grows, except when it is compacted.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use loopwright_core::{Call, CallStatus, Compaction, Epoch, Image, Message, Part, ToolResult};

use super::estimate::{head_weight, message_weight};
use crate::base::text::{fingerprint, notice};
use crate::records::calls::Calls;

/// What stands in the place of a result that a compaction has masked.
pub const MASK: &str = "[Old result removed to save room.]";
const NO_IMAGE: &str = "\n[An image was left out here, because the model could not take it.]";

const DEFERRED: &str = "This call waits for a person's approval, and has not run yet. You will be told its result. \
                        Do not repeat it.";

/// Services refuse a history with a blank reply in it, and then refuse every later request too.
const BLANK_REPLY: &str = "(no reply)";

/// The messages of the next request, with their weights.
#[derive(Debug, Clone, Default)]
pub struct History {
    messages: Vec<Arc<Message>>,
    /// The system text and the tools.
    head: Digest,
    /// The head and every message but the last, which alone can still change. This keeps a step's
    /// work independent of the length of the run.
    settled: Digest,
    /// The same with the last message, from when it is first needed until that changes.
    whole: OnceLock<Digest>,
    epoch_start: usize,
    /// The message that gave the current task, unless a summary has taken its place.
    task_at: usize,
    /// Where the summary that is being written will cut.
    summary_cut: usize,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Digest {
    fingerprint: String,
    weight: usize,
}

impl Digest {
    fn then(&self, message: &Message) -> Self {
        let content = match message {
            Message::User { results, text, images } => serde_json::to_vec(&(&self.fingerprint, results, text, images)),
            Message::Assistant { parts, .. } => serde_json::to_vec(&(&self.fingerprint, parts)),
        };
        Self { fingerprint: fingerprint(&content.unwrap_or_default()), weight: self.weight + message_weight(message) }
    }
}

impl History {
    pub(super) fn set_head(&mut self, epoch: &Epoch) {
        let (system, surroundings, tools) = (&epoch.system, &surroundings(epoch), &epoch.tools);
        let content = serde_json::to_vec(&(system, surroundings, tools)).unwrap_or_default();
        let head = Digest { fingerprint: fingerprint(&content), weight: head_weight(system, surroundings, tools) };
        if head != self.head {
            self.head = head;
            self.start_epoch();
        }
    }

    pub(super) fn start_task(&mut self, text: &str, images: &[Image]) {
        self.say_and_show(text, images);
        self.task_at = self.messages.len() - 1;
    }

    pub(super) fn say_and_show(&mut self, words: &str, images: &[Image]) {
        self.say(words);
        self.user_turn().2.extend_from_slice(images);
    }

    fn say(&mut self, words: &str) {
        let (_, text, _) = self.user_turn();
        if !text.is_empty() {
            text.push_str("\n\n");
        }
        text.push_str(words);
    }

    pub(super) fn push_reply(&mut self, model: &str, parts: &[Part]) {
        let mut parts = parts.to_vec();
        if Part::text_of(&parts).trim().is_empty() && !parts.iter().any(|part| part.as_call().is_some()) {
            parts.push(Part::text(BLANK_REPLY));
        }
        self.push(Message::Assistant { model: model.to_owned(), parts });
    }

    /// Results are recorded as they finish, and shown to the model in the order of its calls.
    pub(super) fn add_result(&mut self, result: &ToolResult, calls: &Calls) {
        let Some(late) = calls.get(&result.call).filter(|call| call.times_deferred > 0) else {
            return self.insert_result(result, calls);
        };
        let Call { name, arguments, .. } = &late.requested;
        self.say(&notice(&format!("The call {name} {arguments} no longer waits. Its result:\n{}", result.text)));
        self.user_turn().2.extend_from_slice(&result.images);
    }

    /// Services take no further message until each call has a result, so one stands in for the real one.
    pub(super) fn defer(&mut self, call: &str, calls: &Calls) {
        if let Some(call) = calls.get(call).filter(|call| call.times_deferred == 1) {
            self.insert_result(&call.result_of(CallStatus::Interrupted, DEFERRED.to_owned()), calls);
        }
    }

    /// Puts other words in the last message, if that is a reply.
    pub(super) fn reword_reply(&mut self, text: &str) {
        if let Some(Message::Assistant { parts, .. }) = self.last_mut() {
            *parts = vec![Part::text(if text.trim().is_empty() { BLANK_REPLY } else { text })];
        }
    }

    fn insert_result(&mut self, result: &ToolResult, calls: &Calls) {
        let finished = calls.latest().iter().filter(|known| known.result.is_some() || known.times_deferred > 0);
        let place = finished.take_while(|known| known.requested.id != result.call).count();
        let (results, ..) = self.user_turn();
        results.insert(place.min(results.len()), result.clone());
    }

    pub(super) fn compact(&mut self, compaction: &Compaction) {
        let mut changed = false;
        for (position, message) in self.messages.iter_mut().enumerate() {
            let Message::User { results, .. } = Arc::make_mut(message) else { continue };
            for result in results {
                let is_old = position < compaction.mask_before && !compaction.keep.contains(&result.call);
                let mask = (is_old && is_worth_masking(result)).then_some(MASK);
                if let Some(text) = compaction.offload.get(&result.call).map(String::as_str).or(mask) {
                    (result.text, result.images) = (text.to_owned(), Vec::new());
                    changed = true;
                }
            }
        }
        self.summary_cut = compaction.summarize_before.unwrap_or(0).min(self.messages.len());
        if changed {
            self.start_epoch();
        }
    }

    /// One image that a server refuses would otherwise fail every later request. The newest `kept` stay.
    pub(super) fn drop_images(&mut self, kept: usize) {
        let mut excess = self.messages.iter().flat_map(|message| message.images()).count().saturating_sub(kept);
        let mut leave_out = |text: &mut String, images: &mut Vec<Image>| {
            let dropped = excess.min(images.len());
            excess -= dropped;
            text.extend(images.drain(..dropped).map(|_| NO_IMAGE));
        };
        for message in self.messages.iter_mut().filter(|message| message.images().next().is_some()) {
            if let Message::User { results, text, images } = Arc::make_mut(message) {
                results.iter_mut().for_each(|result| leave_out(&mut result.text, &mut result.images));
                leave_out(text, images);
            }
        }
        self.start_epoch();
    }

    /// The same goes for one signature.
    pub(super) fn drop_reasoning(&mut self) {
        for message in &mut self.messages {
            if let Message::Assistant { parts, .. } = Arc::make_mut(message) {
                *parts = parts.iter().filter_map(Part::without_reasoning).collect();
            }
        }
        self.start_epoch();
    }

    /// `text` makes the message that takes their place. It is told whether the task is among them.
    pub(super) fn replace_by_summary(&mut self, text: impl FnOnce(bool) -> String) {
        let cut = std::mem::take(&mut self.summary_cut);
        let text = text(self.task_at < cut);
        self.messages.splice(..cut, [Arc::new(Message::user(text))]);
        self.task_at = (self.task_at + 1).saturating_sub(cut);
        self.start_epoch();
    }

    fn start_epoch(&mut self) {
        let settled = &self.messages[..self.messages.len().saturating_sub(1)];
        self.settled = settled.iter().fold(self.head.clone(), |digest, message| digest.then(message));
        (self.epoch_start, self.whole) = (self.messages.len(), OnceLock::new());
    }

    pub(super) fn push(&mut self, message: Message) {
        (self.settled, self.whole) = (self.digest().clone(), OnceLock::new());
        self.messages.push(Arc::new(message));
    }

    /// The last message, made a user's turn if it is not one: that is what keeps the turns alternating.
    fn user_turn(&mut self) -> (&mut Vec<ToolResult>, &mut String, &mut Vec<Image>) {
        if self.messages.is_empty() || self.ends_in_a_reply() {
            self.push(Message::user(""));
        }
        match self.last_mut() {
            Some(Message::User { results, text, images }) => (results, text, images),
            _ => unreachable!("a user's turn was just added"),
        }
    }

    fn last_mut(&mut self) -> Option<&mut Message> {
        self.whole.take();
        self.messages.last_mut().map(Arc::make_mut)
    }

    fn digest(&self) -> &Digest {
        self.whole
            .get_or_init(|| self.messages.last().map_or_else(|| self.settled.clone(), |last| self.settled.then(last)))
    }

    pub(super) fn fingerprint(&self) -> String {
        self.digest().fingerprint.clone()
    }

    /// The weight of the whole request.
    pub fn weight(&self) -> usize {
        self.settled.weight + self.messages.last().map_or(0, |last| message_weight(last))
    }

    /// The weight that the request would have after `compaction`, leaving any summary aside.
    pub fn weight_after(&self, compaction: &Compaction) -> usize {
        let mut after = self.clone();
        after.compact(compaction);
        after.weight()
    }

    /// The weight of the system text and the tools.
    pub fn head_weight(&self) -> usize {
        self.head.weight
    }

    /// The messages, oldest first.
    pub fn messages(&self) -> &[Arc<Message>] {
        &self.messages
    }

    /// The messages that the summary in the making will replace.
    pub(super) fn to_summarize(&self) -> &[Arc<Message>] {
        &self.messages[..self.summary_cut]
    }

    pub(super) fn epoch_start(&self) -> usize {
        self.epoch_start
    }

    /// Whether the last message is the model's.
    pub fn ends_in_a_reply(&self) -> bool {
        matches!(self.messages.last().map(Arc::as_ref), Some(Message::Assistant { .. }))
    }

    /// The results in the messages at these positions.
    pub fn results(&self, positions: Range<usize>) -> impl Iterator<Item = &ToolResult> {
        self.messages[positions].iter().flat_map(|message| match message.as_ref() {
            Message::User { results, .. } => results.as_slice(),
            Message::Assistant { .. } => &[],
        })
    }
}

/// What follows the system prompt. It differs from run to run, and so stays out of the cache that they share.
pub(super) fn surroundings(epoch: &Epoch) -> String {
    let gap = if epoch.surroundings.is_empty() || epoch.instructions.is_empty() { "" } else { "\n\n" };
    [&epoch.surroundings, gap, &epoch.instructions].concat()
}

pub(crate) fn calls_in(message: &Message) -> impl Iterator<Item = &Call> {
    let parts = if let Message::Assistant { parts, .. } = message { &parts[..] } else { &[] };
    parts.iter().filter_map(Part::as_call)
}

/// Whether masking `result` would make it shorter.
pub fn is_worth_masking(result: &ToolResult) -> bool {
    result.text.len() > 2 * MASK.len() || !result.images.is_empty()
}
