//! Keeping the conversation inside the window: offload big results, mask old ones, then summarise.
//!
//! Every compaction costs the vendor's prompt cache, so it comes late and frees half the room at once.

use std::collections::BTreeMap;
use std::ops::Range;

use loopwright::context::{History, LOWEST_RATE, SpillStore, message_weight, text_weight, tokens};
use loopwright::core::Compaction;
use loopwright::text::clip;
use loopwright::{Check, Message, Scope, Transcript, Verdict, async_trait};

use super::failed;

const MOST_OVERFLOWS: u32 = 4;
const MOST_COMPACTIONS: u32 = 8;
const MOST_USELESS_SUMMARIES: u32 = 3;
/// A result of more bytes than this is worth a file of its own.
const BIG_RESULT: usize = 4_000;
const PREVIEW: usize = 400;

/// The standard compaction, for a check of your own that leaves some cases to it.
pub struct Compact;

#[async_trait]
impl Check for Compact {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        verdict(transcript, scope.spill_store())
    }
}

pub(crate) fn verdict(transcript: &Transcript, spill: &SpillStore) -> Verdict {
    let (history, window) = (transcript.history(), transcript.window());
    // No request follows an answer.
    if history.ends_in_a_reply() {
        return Verdict::GoOn;
    }
    let (size, room) = (window.tokens(history.weight()), window.room());
    // What no compaction can remove.
    let floor = window.tokens(fixed_weight(transcript)).min(size);
    let free = room.saturating_sub(floor);
    let fits = size <= room && !window.must_shrink;
    if fits && (size <= floor + free * 9 / 10 || window.compactions > 0) {
        return Verdict::GoOn;
    }

    let may_try = window.overflows <= MOST_OVERFLOWS && window.compactions < MOST_COMPACTIONS;
    let target = floor + free.min(size - floor) / 2;
    match may_try.then(|| plan(transcript, spill, target - floor, free)).flatten() {
        Some(compaction) => Verdict::Compact(compaction),
        // With nothing left to remove, an estimate is no reason to give up: the server decides.
        None if !window.must_shrink && tokens(history.weight(), LOWEST_RATE) < window.size() => Verdict::GoOn,
        // A smaller window than we thought also means a smaller cap on the reply, which may be enough.
        None if window.overflows == 1 && window.size() < window.configured() && size <= room => Verdict::GoOn,
        None => failed(cannot_fit(transcript, size, floor)),
    }
}

/// The system text, the tools, the task and what is pinned.
fn fixed_weight(transcript: &Transcript) -> usize {
    let pinned: usize = transcript.pins().iter().map(|pin| text_weight(&pin.text)).sum();
    transcript.history().head_weight() + text_weight(transcript.task()) + pinned
}

/// The calls whose results hold what is pinned.
pub(super) fn pinned_calls(transcript: &Transcript) -> Vec<String> {
    transcript.pins().iter().filter_map(|pin| pin.call.clone()).collect()
}

/// The mildest compaction that leaves at most `wanted` tokens of conversation, of the `free` that there are.
fn plan(transcript: &Transcript, spill: &SpillStore, wanted: u64, free: u64) -> Option<Compaction> {
    let (history, window) = (transcript.history(), transcript.window());
    let last = history.messages().len().checked_sub(1)?;
    let fixed = fixed_weight(transcript);
    let target = window.tokens(fixed) + wanted;
    let is_enough = |compaction: &Compaction| {
        let weight = history.weight_after(compaction);
        weight < history.weight() && window.tokens(weight) <= target
    };

    // The model has not read the latest results yet, so they are cut only if they could never fit.
    let for_latest = window.weight(free * 3 / 5);
    let share = for_latest / history.results(last..last + 1).count().max(1);
    let mut compaction = Compaction { spill_folder: spill.folder().map(Into::into), ..Compaction::default() };
    if message_weight(&history.messages()[last]) > for_latest {
        compaction.offload =
            offloaded(history, last..last + 1, share.max(2 * PREVIEW), (share / 2).max(PREVIEW), spill);
    }
    let latest_only = compaction.clone();

    compaction.keep = pinned_calls(transcript);
    let old = offloaded(history, 0..last, BIG_RESULT, PREVIEW, spill);
    compaction.offload.extend(old.into_iter().filter(|(call, _)| !compaction.keep.contains(call)));
    if is_enough(&compaction) {
        return Some(compaction);
    }
    let recent = start_of_recent_steps(history, window.weight(wanted / 2));
    compaction.mask_before = recent;
    if is_enough(&compaction) {
        return Some(compaction);
    }

    let gains = history.weight_after(&compaction) < history.weight();
    if window.useless_summaries >= MOST_USELESS_SUMMARIES || last == 0 {
        return gains.then_some(compaction);
    }
    // A summary of the first message alone would gain nothing. If all else has failed, it takes in
    // the latest step too.
    match recent {
        2.. => Some(Compaction { summarize_before: Some(recent), ..latest_only }),
        _ if gains => Some(compaction),
        _ if window.must_shrink || window.tokens(history.weight()) > window.room() => {
            Some(Compaction { summarize_before: Some(last + 1), ..Compaction::default() })
        }
        _ => None,
    }
}

/// What to leave in place of each result that has more than `over` bytes.
fn offloaded(
    history: &History,
    among: Range<usize>,
    over: usize,
    preview: usize,
    spill: &SpillStore,
) -> BTreeMap<String, String> {
    let big = history.results(among).filter(|result| result.text.len() > over);
    big.map(|result| {
        let gap = |bytes| format!("{bytes} bytes moved out to save room{}", spill.directions(&result.text));
        (result.call.clone(), clip(&result.text, preview, gap))
    })
    .collect()
}

/// The position of the oldest reply from which the rest weighs at most `weight`, or else of the latest.
/// Cutting at a reply keeps every call with its results.
fn start_of_recent_steps(history: &History, weight: usize) -> usize {
    let (mut start, mut kept) = (0, 0);
    for (position, message) in history.messages().iter().enumerate().rev() {
        kept += message_weight(message);
        if kept > weight && start > 0 {
            break;
        }
        if matches!(**message, Message::Assistant { .. }) {
            start = position;
        }
    }
    start
}

fn cannot_fit(transcript: &Transcript, size: u64, floor: u64) -> String {
    let window = transcript.window();
    let head = window.tokens(transcript.history().head_weight());
    let cause = match window.useless_summaries {
        0 => "compaction gains no more room",
        _ => "the model's summaries come back empty or cut off",
    };
    format!(
        "the conversation is too large for the context window of {} ({} tokens), and {cause}: it takes about {size} \
         tokens, of which {head} are the system prompt and tools and {} the task; offer fewer tools, shorten the \
         task, or go on with a larger window",
        window.model(),
        window.size(),
        floor.saturating_sub(head)
    )
}
