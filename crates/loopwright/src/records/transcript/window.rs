//! How full the model's window is.

use std::collections::BTreeMap;

use loopwright_core::{Event, FailureKind, ModelInfo, Tokens, Verdict};

use super::History;
use super::estimate::{LOWEST_RATE, text_weight, tokens};

/// Tokens for a byte that the server has not counted yet. Errs on the high side of prose and code.
const UNCOUNTED_RATE: f64 = 0.3;
const LONGEST_RESULT: usize = 50 * 1024;
const SHORTEST_RESULT: usize = 1_500;
/// An overflow error that gives no size is not believed below this.
const SMALLEST_GUESS: u64 = 4_096;

/// A model's context window, and what the run has learnt of it.
#[derive(Debug, Clone, Default)]
pub struct Window {
    model: Option<ModelInfo>,
    /// Windows that overflow errors have shown to be smaller than we thought, by model and configured size.
    learned: BTreeMap<(String, u64), u64>,
    /// The latest request that the server counted: its weight and its tokens.
    counted: Option<(usize, u64)>,
    /// Requests that were refused as too big since the model last replied.
    pub overflows: u32,
    /// Compactions since then.
    pub compactions: u32,
    /// The latest overflow has not been answered with a different request yet.
    pub must_shrink: bool,
    /// Summaries in a row that came back empty or cut off.
    pub useless_summaries: u32,
}

impl Window {
    pub(super) fn measured(&mut self, tokens: Tokens, history: &History) {
        if !tokens.estimated && tokens.input > 0 {
            self.counted = Some((history.weight(), tokens.input));
        }
    }

    pub(super) fn apply(&mut self, event: &Event, model: Option<&ModelInfo>, history: &History) {
        match event {
            Event::TaskStarted { .. } | Event::TaskResumed { .. } => {
                (self.overflows, self.compactions, self.useless_summaries) = (0, 0, 0);
            }
            Event::ModelReplied { .. } => (self.overflows, self.compactions, self.must_shrink) = (0, 0, false),
            Event::ModelFailed { failure, .. } if failure.kind == FailureKind::Overflow => {
                if !failure.is_about_bytes {
                    self.learn(failure.window, history);
                }
                (self.overflows, self.must_shrink) = (self.overflows + 1, true);
            }
            Event::Checked { verdict: Verdict::Compact(compaction), .. } => {
                self.compactions += 1;
                self.must_shrink &= compaction.summarize_before.is_some();
            }
            Event::Summarized { summary: Some(_), .. } => (self.useless_summaries, self.must_shrink) = (0, false),
            Event::Summarized { summary: None, .. } => self.useless_summaries += 1,
            _ => {}
        }
        if self.model.as_ref() != model {
            self.model = model.cloned();
        }
    }

    fn learn(&mut self, stated: Option<u64>, history: &History) {
        let (believed, sent) = (self.size(), self.tokens(history.weight()));
        let size = stated.unwrap_or((sent - sent / 8).max(SMALLEST_GUESS)).min(believed);
        self.learned.insert((self.model().to_owned(), self.configured()), size);
        // By our count the request fitted, so our count is low.
        if stated.is_some() && sent < size - size / 4 {
            self.counted = Some((history.weight(), size.min(sent * 2)));
        }
    }

    /// The model that will be asked next.
    pub fn model(&self) -> &str {
        self.model.as_ref().map_or("", |model| &model.name)
    }

    /// The window as it was set. A server that is told this size must always be told the same.
    pub fn configured(&self) -> u64 {
        self.model.as_ref().map_or(0, |model| model.window.min(u32::MAX.into()))
    }

    /// Its size in tokens, as overflow errors have corrected it.
    pub fn size(&self) -> u64 {
        self.learned.get(&(self.model().to_owned(), self.configured())).copied().unwrap_or(self.configured())
    }

    fn max_output(&self) -> u64 {
        self.model.as_ref().map_or(0, |model| model.max_output)
    }

    /// The tokens that a request may hold. The rest is kept for the reply.
    pub fn room(&self) -> u64 {
        self.size() - self.max_output().min(self.size() / 4)
    }

    /// The cap on the next reply. Some servers refuse a cap that would not fit beside the request.
    pub(super) fn output_cap(&self, history: &History) -> u64 {
        let request = self.tokens(history.weight());
        let free = self.size().saturating_sub(request + request / 8);
        // In big steps, so that the request's other fields seldom change.
        let quarter = (self.size() / 4).max(1);
        self.max_output().min((free / quarter).clamp(1, 3) * quarter)
    }

    /// The cap on a summary.
    pub(super) fn summary_cap(&self) -> u64 {
        (self.size() / 8).min(self.max_output()).clamp(1, 16_384)
    }

    fn rate(&self) -> f64 {
        let counted = self.counted.map(|(weight, tokens)| tokens as f64 / weight.max(1) as f64);
        counted.map_or(UNCOUNTED_RATE, |rate| rate.clamp(LOWEST_RATE, 1.0))
    }

    /// The tokens of a whole request of this weight.
    pub fn tokens(&self, weight: usize) -> u64 {
        match self.counted {
            Some((known, count)) if weight >= known => {
                let added = tokens(weight - known, self.rate().max(UNCOUNTED_RATE));
                count.min(u64::MAX / 4).max(tokens(known, LOWEST_RATE)) + added
            }
            _ => tokens(weight, self.rate()),
        }
    }

    /// The weight that fits in this many tokens.
    pub fn weight(&self, tokens: u64) -> usize {
        (tokens as f64 / self.rate().max(UNCOUNTED_RATE)) as usize
    }

    /// The most bytes for one result: about a third of the room that the system text and tools leave.
    pub(super) fn output_limit(&self, history: &History) -> usize {
        let free = (self.room() as usize).saturating_sub(history.head_weight() / 4);
        free.clamp(SHORTEST_RESULT, LONGEST_RESULT)
    }
}

/// Why a task of this text could never be sent, if so.
pub(crate) fn too_big(window: &Window, history: &History, task: &str) -> Option<String> {
    let head = tokens(history.head_weight(), LOWEST_RATE);
    let prompt = tokens(text_weight(task), LOWEST_RATE);
    (head + prompt > window.size() - window.size() / 8).then(|| {
        let advice = if prompt > head { "shorten it, or attach the long part as a file" } else { "offer fewer tools" };
        format!(
            "the prompt (about {prompt} tokens) with the system prompt and tools (about {head}) is too large for the \
             context window of {} ({} tokens); {advice}, or use a larger window",
            window.model(),
            window.size()
        )
    })
}
