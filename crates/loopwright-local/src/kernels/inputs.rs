//! What weights are multiplied by, quantised to bytes so that the CPU can take many at once.

use super::layout::{STEPS, TILE};
use super::simd::Quantiser;

/// One token's inputs to one tile. An input is `scale * level`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Inputs {
    /// Signed bytes, four to a word, as the kernels broadcast them.
    pub(super) levels: [u32; STEPS],
    pub(super) scale: f32,
    /// What a row's offset is multiplied by: the sum of all inputs, of the first half, and of the second.
    sums: [f32; 3],
}

impl Inputs {
    #[inline(always)]
    pub(super) fn quantise(numbers: &[f32; TILE]) -> Self {
        let quantiser = Quantiser::fit(numbers, 127.0);
        let mut levels = [0i8; TILE];
        for (level, &number) in levels.iter_mut().zip(numbers) {
            *level = quantiser.level(number) as i8;
        }
        let mut halves = [0i32; 2];
        for (sum, levels) in halves.iter_mut().zip(levels.as_chunks::<{ TILE / 2 }>().0) {
            for &level in levels {
                *sum = sum.wrapping_add(level.into());
            }
        }
        let (scale, [first, second]) = (quantiser.scale, halves.map(|sum| sum as f32));
        Self { levels: bytemuck::cast(levels), scale, sums: [scale * (first + second), scale * first, scale * second] }
    }

    /// The sum of one of `groups` equal parts, where there are one or two.
    #[inline(always)]
    pub(super) fn sum(&self, group: usize, groups: usize) -> f32 {
        self.sums[groups - 1 + group]
    }
}
