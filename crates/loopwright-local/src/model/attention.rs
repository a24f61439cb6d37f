//! Attention: each query takes a mean of the earlier values, weighted by how well their keys match.

use std::array;

use rayon::prelude::*;

use super::kv::{Head, STRIP, Strip};
use super::simd::{exp, is_wide, vectorised};

/// Queries that share one pass over a head's keys and values.
const GROUP: usize = 4;

struct Query<'a> {
    numbers: &'a [f32],
    /// How many positions it may look at: its own, and those before it.
    visible: usize,
    output: &'a mut [f32],
}

/// `queries` has `width` numbers for each token from position `start` on.
/// Runs of neighbouring query heads share one of the `heads`.
pub(super) fn attend(queries: &[f32], width: usize, start: usize, heads: &[Head]) -> Vec<f32> {
    let size = heads[0].size;
    let mut outputs = vec![0.0; queries.len()];
    let mut by_head: Vec<Vec<Query>> = heads.iter().map(|_| Vec::new()).collect();
    for (index, (numbers, output)) in queries.chunks(size).zip(outputs.chunks_mut(size)).enumerate() {
        let (token, offset) = (index * size / width, index * size % width);
        let visible = start + token + 1;
        by_head[offset * heads.len() / width].push(Query { numbers, visible, output });
    }
    by_head.par_iter_mut().zip(heads).for_each(|(queries, head)| {
        queries.par_chunks_mut(GROUP).for_each(|group| {
            // As many sums at a time as the registers hold.
            if is_wide() {
                vectorised(
                    #[inline(always)]
                    || attend_group::<64>(group, head),
                );
            } else {
                vectorised(
                    #[inline(always)]
                    || attend_group::<16>(group, head),
                );
            }
        });
    });
    outputs
}

#[inline(always)]
fn attend_group<const LANES: usize>(group: &mut [Query], head: &Head) {
    // A short group repeats its last query, whose extra results are dropped.
    let last = group.len() - 1;
    let numbers: [_; GROUP] = array::from_fn(|index| group[index.min(last)].numbers);
    let visible = group[last].visible;

    let pages = visible.div_ceil(STRIP);
    let mut scores: [_; GROUP] = array::from_fn(|_| Vec::with_capacity(pages));
    for page in head.keys.chunks(head.size).take(pages) {
        for (scores, strip) in scores.iter_mut().zip(weighted_sums::<LANES>(numbers, page)) {
            scores.push(strip);
        }
    }
    for (scores, query) in scores.iter_mut().zip(&*group) {
        scores.as_flattened_mut()[query.visible..].fill(f32::NEG_INFINITY);
        softmax(scores, 1.0 / (head.size as f32).sqrt());
    }

    let weights = array::from_fn(|index| scores[index.min(last)].as_flattened());
    for (part, values) in head.values.iter().enumerate() {
        for (query, mean) in group.iter_mut().zip(weighted_sums::<LANES>(weights, &values[..visible])) {
            for (output, number) in query.output[part * STRIP..].iter_mut().zip(mean) {
                *output = number;
            }
        }
    }
}

/// For each list of weights, the sum of the strips, each times its weight.
#[inline(always)]
fn weighted_sums<const LANES: usize>(weights: [&[f32]; GROUP], strips: &[Strip]) -> [[f32; STRIP]; GROUP] {
    let [a, b, c, d] = weights;
    let mut totals = [[0.0; STRIP]; GROUP];
    for first in (0..STRIP).step_by(LANES) {
        let mut sums = [[0.0; LANES]; GROUP];
        for ((((strip, a), b), c), d) in strips.iter().zip(a).zip(b).zip(c).zip(d) {
            let strip = &strip[first..first + LANES];
            for lane in 0..LANES {
                let number = f32::from_bits(u32::from(strip[lane].to_bits()) << 16);
                sums[0][lane] += a * number;
                sums[1][lane] += b * number;
                sums[2][lane] += c * number;
                sums[3][lane] += d * number;
            }
        }
        for (total, sum) in totals.iter_mut().zip(&sums) {
            total[first..first + LANES].copy_from_slice(sum);
        }
    }
    totals
}

/// Turns scores into weights that add up to one. It works lane by lane, so that it vectorises.
#[inline(always)]
fn softmax(scores: &mut [[f32; STRIP]], scale: f32) {
    let mut highest = [f32::NEG_INFINITY; STRIP];
    for strip in &*scores {
        for (highest, &score) in highest.iter_mut().zip(strip) {
            *highest = if score > *highest { score } else { *highest };
        }
    }
    let highest = highest.into_iter().fold(f32::NEG_INFINITY, f32::max);
    let mut totals = [0.0; STRIP];
    for strip in &mut *scores {
        for (total, score) in totals.iter_mut().zip(strip) {
            *score = exp((*score - highest) * scale);
            *total += *score;
        }
    }
    let share = 1.0 / totals.iter().sum::<f32>();
    for score in scores.as_flattened_mut() {
        *score *= share;
    }
}

#[cfg(test)]
mod tests {
    use half::bf16;
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn attention_follows_its_formula() {
        // Nothing here is a multiple of a strip or a group.
        let (size, len, start, query_heads) = (80, 70, 61, 6);
        let mut random = StdRng::seed_from_u64(1);
        let mut vectors = |count: usize| -> Vec<Vec<f32>> {
            let mut number = || bf16::from_f32(random.random_range(-2.0..2.0)).to_f32();
            (0..count).map(|_| (0..size).map(|_| number()).collect()).collect()
        };
        let (keys, values) = ([vectors(len), vectors(len)], [vectors(len), vectors(len)]);
        let queries = vectors((len - start) * query_heads);
        let heads = [0, 1].map(|index| {
            let mut head = Head { size, keys: Vec::new(), values: vec![Vec::new(); 2] };
            for position in 0..len {
                head.store(position, &keys[index][position], &values[index][position]);
            }
            head
        });

        let outputs = attend(&queries.concat(), size * query_heads, start, &heads);

        for (index, (query, output)) in queries.iter().zip(outputs.chunks(size)).enumerate() {
            let (position, head) = (start + index / query_heads, index % query_heads / 3);
            let dot = |key: &Vec<f32>| key.iter().zip(query).map(|(k, q)| k * q).sum::<f32>();
            let weight = |key| (dot(key) / (size as f32).sqrt()).exp();
            let weights: Vec<_> = keys[head][..=position].iter().map(weight).collect();
            for (dimension, actual) in output.iter().enumerate() {
                let sum: f32 = weights.iter().zip(&values[head]).map(|(w, v)| w * v[dimension]).sum();
                assert!((actual - sum / weights.iter().sum::<f32>()).abs() < 1e-4);
            }
        }
    }
}
