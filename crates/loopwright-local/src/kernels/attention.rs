//! Attention: each query takes a mean of the earlier values, weighted by how well their keys match.
//!
//! All queries meet one page while it is in the CPU's cache, and each keeps a running mean, as in
//! flash attention.

use std::sync::Arc;

use bytemuck::Zeroable;

use super::page::{PAGE, Page, Strip};
use super::simd::{Quantiser, Simd, exp, load, prefetch, store};

/// Queries that share each load of keys and values.
const GROUP: usize = 4;

pub(crate) struct Query<'a> {
    pub numbers: &'a [f32],
    /// How many positions it may look at: its own, and those before it.
    pub visible: usize,
    /// Zeros, at first.
    pub output: &'a mut [f32],
}

/// A query on its way through the pages.
struct Running {
    levels: Vec<[i16; 2]>,
    /// From a product of levels to a score, but for the key's own scale.
    scale: f32,
    /// The best score so far. Weights are relative to it, so that none overflows.
    highest: f32,
    /// The weights so far, summed by position in the page.
    totals: [f32; PAGE],
}

/// Later queries must see at least as much as earlier ones.
#[inline(always)]
pub(super) fn attend<S: Simd>(simd: S, queries: &mut [Query], pages: &[Arc<Page>]) {
    let limit = pages[0].limit();
    let mut states: Vec<_> = queries.iter().map(|query| Running::new(query.numbers, limit)).collect();
    let groups = queries.len().div_ceil(GROUP);
    for (index, page) in pages.iter().enumerate() {
        for (group, (queries, states)) in queries.chunks_mut(GROUP).zip(states.chunks_mut(GROUP)).enumerate() {
            let last = queries.len() - 1;
            if queries[last].visible <= index * PAGE {
                continue;
            }
            // The last group to use a page fetches the next one as it goes.
            let next = pages.get(index + 1).filter(|_| group + 1 == groups).unwrap_or(page);
            // A short group repeats its last query, whose extra results are dropped.
            let levels = std::array::from_fn(|query| &states[query.min(last)].levels[..]);
            let mut scores = weighted_sums(simd, levels, page.keys(), next.keys());

            let (mut weights, mut scales, mut fades) = ([[[0; 2]; PAGE / 2]; GROUP], [0.0; GROUP], [0.0; GROUP]);
            for (at, (query, state)) in queries.iter().zip(states).enumerate() {
                fades[at] = state.weigh(&mut scores[at], page, query.visible.saturating_sub(index * PAGE));
                let quantiser = Quantiser::fit(&scores[at], limit);
                for (weight, &score) in weights[at].as_flattened_mut().iter_mut().zip(&scores[at]) {
                    *weight = quantiser.level(score);
                }
                scales[at] = quantiser.scale;
            }

            for (part, (values, next)) in page.values().iter().zip(next.values()).enumerate() {
                let sums = weighted_sums(simd, weights.each_ref().map(|weights| &weights[..]), values, next);
                for (at, query) in queries.iter_mut().enumerate() {
                    for (output, sum) in query.output[part * PAGE..].iter_mut().zip(&sums[at]) {
                        *output = *output * fades[at] + sum * scales[at];
                    }
                }
            }
        }
    }
    for (query, state) in queries.iter_mut().zip(states) {
        let share = 1.0 / state.totals.iter().sum::<f32>();
        query.output.iter_mut().for_each(|output| *output *= share);
    }
}

impl Running {
    fn new(query: &[f32], limit: f32) -> Self {
        let quantiser = Quantiser::fit(query, limit);
        Self {
            levels: query.as_chunks().0.iter().map(|pair| pair.map(|number| quantiser.level(number))).collect(),
            scale: quantiser.scale / (query.len() as f32).sqrt(),
            highest: f32::NEG_INFINITY,
            totals: [0.0; PAGE],
        }
    }

    /// Turns products with a page's keys into weights for its values' levels.
    /// Returns how much the earlier pages' weights shrink, if this one has a better score.
    #[inline(always)]
    fn weigh(&mut self, scores: &mut [f32; PAGE], page: &Page, visible: usize) -> f32 {
        let [key_scales, value_scales] = page.scales();
        let visible = visible.min(PAGE) as u32;
        let mut highest = in_order(self.highest.to_bits() as i32);
        for position in 0..PAGE {
            let score = scores[position] * key_scales[position] * self.scale;
            scores[position] = if (position as u32) < visible { score } else { f32::NEG_INFINITY };
            highest = highest.max(in_order(scores[position].to_bits() as i32));
        }
        let highest = f32::from_bits(in_order(highest) as u32);
        let fade = exp(self.highest - highest);
        self.highest = highest;
        for position in 0..PAGE {
            let weight = exp(scores[position] - highest);
            self.totals[position] = self.totals[position] * fade + weight;
            scores[position] = weight * value_scales[position];
        }
        fade
    }
}

/// Maps a float's bits to an integer of the same order, and back. An integer maximum vectorises.
#[inline(always)]
fn in_order(bits: i32) -> i32 {
    bits ^ (bits >> 31 & i32::MAX)
}

/// For each list of weights, the sum of the strips, each times its pair of weights.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "the indices are those of a matrix product")]
fn weighted_sums<S: Simd>(
    simd: S,
    weights: [&[[i16; 2]]; GROUP],
    strips: &[Strip],
    to_fetch: &[Strip],
) -> [[f32; PAGE]; GROUP] {
    let [a, b, c, d] = weights;
    let mut totals = [[0.0; PAGE]; GROUP];
    for pass in 0..PAGE / (S::VECTORS * S::LANES) {
        let first = pass * S::VECTORS * S::LANES;
        let mut sums = [[S::Ints::zeroed(); 4]; GROUP];
        for (((((strip, to_fetch), a), b), c), d) in strips.iter().zip(to_fetch).zip(a).zip(b).zip(c).zip(d) {
            let pairs = [a, b, c, d];
            for vector in 0..S::VECTORS {
                let lane = first + vector * S::LANES;
                if (vector * S::LANES).is_multiple_of(16) {
                    prefetch(&to_fetch.0[lane]);
                }
                let numbers = load(&strip.0[lane..]);
                for query in 0..GROUP {
                    let pair = simd.splat(bytemuck::cast(*pairs[query]));
                    sums[query][vector] = simd.dot_pairs(sums[query][vector], numbers, pair);
                }
            }
        }
        for query in 0..GROUP {
            for vector in 0..S::VECTORS {
                store(&mut totals[query][first + vector * S::LANES..], simd.to_floats(sums[query][vector]));
            }
        }
    }
    totals
}
