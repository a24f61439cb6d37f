//! One head's keys and values for 64 positions.
//!
//! They are 16-bit integers with a scale for each vector. That is finer than a 16-bit float, and
//! every CPU multiplies two of them for the price of one 32-bit float.

use bytemuck::{Pod, Zeroable};

use super::simd::Quantiser;

/// The positions of a page, and the lanes of a strip.
pub(crate) const PAGE: usize = 64;

/// A pair of numbers in each lane.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Strip(pub [[i16; 2]; PAGE]);

/// It may hold positions that no longer count. Attention gives those no weight.
#[derive(Clone)]
pub(crate) struct Page {
    /// The scales of the keys, those of the values, then the keys, then the values.
    strips: Vec<Strip>,
    /// The dimensions of a key or a value.
    size: usize,
}

impl Page {
    pub fn new(size: usize) -> Self {
        Self { strips: vec![Strip::zeroed(); 2 + size / 2 + size.div_ceil(PAGE) * PAGE / 2], size }
    }

    /// The largest level at which no sum over a vector or over a page can overflow.
    pub(super) fn limit(&self) -> f32 {
        (i32::MAX as usize / self.size.max(PAGE)).isqrt() as f32
    }

    /// Each position's scale, for keys and for values.
    #[inline(always)]
    pub(super) fn scales(&self) -> [&[f32; PAGE]; 2] {
        [bytemuck::cast_ref(&self.strips[0]), bytemuck::cast_ref(&self.strips[1])]
    }

    /// A strip for each pair of dimensions, with a lane for each position.
    #[inline(always)]
    pub(super) fn keys(&self) -> &[Strip] {
        &self.strips[2..2 + self.size / 2]
    }

    /// For each 64 dimensions, a strip for each pair of positions, with a lane for each dimension.
    #[inline(always)]
    pub(super) fn values(&self) -> &[[Strip; PAGE / 2]] {
        self.strips[2 + self.size / 2..].as_chunks().0
    }

    pub fn store(&mut self, position: usize, key: &[f32], value: &[f32]) {
        let [for_key, for_value] = [key, value].map(|numbers| Quantiser::fit(numbers, self.limit()));
        let (scales, rest) = self.strips.split_at_mut(2);
        let (keys, values) = rest.split_at_mut(self.size / 2);
        scales[0].0[position] = bytemuck::cast(for_key.scale);
        scales[1].0[position] = bytemuck::cast(for_value.scale);
        for (strip, pair) in keys.iter_mut().zip(key.as_chunks::<2>().0) {
            strip.0[position] = pair.map(|number| for_key.level(number));
        }
        for (strips, numbers) in values.chunks_mut(PAGE / 2).zip(value.chunks(PAGE)) {
            for (pair, &number) in strips[position / 2].0.iter_mut().zip(numbers) {
                pair[position % 2] = for_value.level(number);
            }
        }
    }

    /// Wipes `position` and all after it.
    pub fn clear_from(&mut self, position: usize) {
        let zeros = vec![0.0; self.size];
        (position..PAGE).for_each(|position| self.store(position, &zeros, &zeros));
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.strips)
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.strips)
    }
}
