//! Making some tokens' vectors ready to be multiplied by weights.

use rayon::prelude::*;

use super::matrix::{Batch, Matrix};
use crate::kernels::{Inputs, Sums, TILE};

/// About how many numbers one thread should quantise, to be worth calling on.
const GRAIN: usize = 1 << 14;

impl Batch {
    /// From vectors that lie end to end. `matrices` are those that it is for.
    pub fn new(vectors: &[f32], matrices: &[&Matrix]) -> Self {
        let columns = matrices[0].shape.columns;
        let tokens = vectors.len() / columns;
        Self::from_tiles(tokens, matrices, GRAIN.div_ceil(tokens * TILE), |tile, numbers, _| {
            for (Sums(numbers), vector) in numbers.iter_mut().zip(vectors.chunks(columns)) {
                let part = &vector[tile * TILE..columns.min((tile + 1) * TILE)];
                numbers[..part.len()].copy_from_slice(part);
            }
        })
    }

    /// Quantises each tile while it is still in the CPU's cache. A thread takes `run` tiles at a time.
    /// `fill` gets a tile's index, and zeros for each token twice: to fill, and to use as it likes.
    pub fn from_tiles(
        tokens: usize,
        matrices: &[&Matrix],
        run: usize,
        fill: impl Fn(usize, &mut [Sums], &mut [Sums]) + Sync,
    ) -> Self {
        let (kernels, is_exact) = (matrices[0].kernels, matrices.iter().any(|matrix| matrix.is_exact()));
        let mut inputs = vec![Inputs::default(); matrices[0].shape.columns.div_ceil(TILE) * tokens];
        let runs = inputs.par_chunks_mut(run * tokens).with_max_len(1).enumerate().map(|(index, inputs)| {
            let (mut room, mut exact) = (vec![Sums::default(); 2 * tokens], Vec::new());
            for (tile, inputs) in (index * run..).zip(inputs.chunks_mut(tokens)) {
                room.fill(Sums::default());
                let (numbers, spare) = room.split_at_mut(tokens);
                fill(tile, numbers, spare);
                kernels.quantise(numbers, inputs);
                if is_exact {
                    exact.extend_from_slice(numbers);
                }
            }
            exact
        });
        let exact = runs.collect::<Vec<_>>().concat();
        Self { tokens, inputs, exact }
    }
}
