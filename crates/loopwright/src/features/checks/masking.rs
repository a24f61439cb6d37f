//! Masking old results to save money, long before the window is full.
//!
//! Each request pays for every old result again, at the price of a cache read. Masking them ends that, but the rest of
//! the conversation must then be written to the cache anew. Nobody knows how long a task will go on, so they are masked
//! once carrying them has cost as much as masking them would.

use loopwright::context::{LOWEST_RATE, is_worth_masking, result_weight, tokens};
use loopwright::core::Compaction;
use loopwright::{Check, Scope, Transcript, Verdict, async_trait};

use super::compaction::pinned_calls;

/// The results of this many steps always stay.
const RECENT_STEPS: usize = 10;
/// A shorter request is cheap, and its model is better off with all of it.
const FEWEST_TOKENS: u64 = 32_000;

/// A check that masks old results when that is cheaper than carrying them. It does nothing for an unknown price.
pub struct MaskWhenCheaper;

#[async_trait]
impl Check for MaskWhenCheaper {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        let (history, window) = (transcript.history(), transcript.window());
        let size = window.tokens(history.weight());
        let price = scope.price_of(window.model()).filter(|price| price.input > 0.0);
        let Some(price) = price.filter(|_| size >= FEWEST_TOKENS && !history.ends_in_a_reply()) else {
            return Verdict::GoOn;
        };

        // A step is two messages.
        let (mask_before, keep) = (history.messages().len().saturating_sub(2 * RECENT_STEPS), pinned_calls(transcript));
        let (mut saved, mut carried) = (0, 0);
        for position in 0..mask_before {
            let results = history
                .results(position..position + 1)
                .filter(|old| is_worth_masking(old) && !keep.contains(&old.call));
            let size = tokens(results.map(result_weight).sum(), LOWEST_RATE);
            saved += size;
            carried += size * (mask_before - position).div_ceil(2) as u64;
        }
        let cost_of_masking =
            size.saturating_sub(saved) as f64 * (price.cache_write.max(price.input) - price.cache_read);
        // With no cache there is nothing to lose, and without this floor every step would mask one more result.
        if saved >= size / 5 && carried as f64 * price.cache_read >= cost_of_masking {
            return Verdict::Compact(Compaction { mask_before, keep, ..Compaction::default() });
        }
        Verdict::GoOn
    }

    fn is_inherited(&self) -> bool {
        true
    }
}
