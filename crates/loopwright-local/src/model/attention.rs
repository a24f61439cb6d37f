//! Shares the work of attention between threads.

use rayon::prelude::*;

use super::kv::Head;
use crate::kernels::{Kernels, PAGE, Query};

/// Queries that share one pass over a head's keys and values.
const RUN: usize = 32;

/// `queries` has `width` numbers for each token from position `start` on.
/// Runs of neighbouring query heads share one of the `heads`.
pub(super) fn attend(kernels: Kernels, queries: &[f32], width: usize, start: usize, heads: &[Head]) -> Vec<f32> {
    let size = heads[0].size;
    let mut outputs = vec![0.0; queries.len()];
    let mut by_head: Vec<Vec<Query>> = heads.iter().map(|_| Vec::new()).collect();
    for (index, (numbers, output)) in queries.chunks(size).zip(outputs.chunks_mut(size)).enumerate() {
        let (token, offset) = (index * size / width, index * size % width);
        let visible = start + token + 1;
        by_head[offset * heads.len() / width].push(Query { numbers, visible, output });
    }
    by_head.par_iter_mut().zip(heads).with_max_len(1).for_each(|(queries, head)| {
        queries.par_chunks_mut(RUN).with_max_len(1).for_each(|run| {
            let pages = run[run.len() - 1].visible.div_ceil(PAGE);
            kernels.attend(run, &head.pages[..pages]);
        });
    });
    outputs
}
