//! What the kernels need of an instruction set, and the plain arithmetic that they share.

use bytemuck::Pod;

/// Operations on vectors of 32-bit lanes. A value of the type proves that the CPU has them.
pub(super) trait Simd: Copy {
    type Ints: Pod;
    type Floats: Pod;

    const LANES: usize;
    /// How many vectors of sums each of four queries can keep in registers: two or four.
    const VECTORS: usize;
    /// Whether [`Self::dot_bytes`] takes 8-bit levels as 128 less than they are.
    const CENTRES_BYTES: bool;

    /// Runs `work` with these instructions enabled. Only what is inlined into it can use them.
    fn enter<T>(self, work: impl FnOnce() -> T) -> T;

    fn splat(self, bits: u32) -> Self::Ints;

    /// `base | (bits << left >> right & mask)` in each lane. One of the two shifts is zero.
    fn insert_bits(self, base: Self::Ints, bits: Self::Ints, left: u32, right: u32, mask: u32) -> Self::Ints;

    /// Adds to each lane the products of its four unsigned levels with four signed bytes.
    /// The sums are in a form that only [`Self::carry`] can read.
    fn dot_bytes<const BITS: usize>(self, sums: Self::Ints, levels: Self::Ints, bytes: Self::Ints) -> Self::Ints;

    /// How many times [`Self::dot_bytes`] can add to its sums before they might overflow.
    fn dots_per_carry(_bits: usize) -> usize {
        8
    }

    /// Adds sums from [`Self::dot_bytes`] to plain integers.
    fn carry(self, totals: Self::Ints, sums: Self::Ints) -> Self::Ints;

    /// Adds to each lane the products of its two signed 16-bit numbers in `a` and in `b`.
    fn dot_pairs(self, sums: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints;

    fn to_floats(self, ints: Self::Ints) -> Self::Floats;

    /// Widens the 16-bit floats at the start of `bytes`.
    fn load_halves(self, bytes: &[u8]) -> Self::Floats;

    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;

    /// `a * b + c`.
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;

    #[inline(always)]
    fn splat_float(self, number: f32) -> Self::Floats {
        bytemuck::cast(self.splat(number.to_bits()))
    }
}

/// Asks for the cache line at `address`. It is only a hint, so any address will do.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub(super) fn prefetch<T>(address: *const T) {
    // SAFETY: every CPU of these kinds has the instruction, and it cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
}

/// The vector at the start of `numbers`.
#[inline(always)]
pub(super) fn load<V: Pod, T: Pod>(numbers: &[T]) -> V {
    bytemuck::pod_read_unaligned(&bytemuck::cast_slice(numbers)[..size_of::<V>()])
}

/// Writes a vector at the start of `numbers`.
#[inline(always)]
pub(super) fn store<V: Pod, T: Pod>(numbers: &mut [T], vector: V) {
    bytemuck::cast_slice_mut(numbers)[..size_of::<V>()].copy_from_slice(bytemuck::bytes_of(&vector));
}

/// Adding this to a small float leaves it, rounded to an integer, in the low bits of the sum.
/// Unlike `round` and `as`, that vectorises everywhere.
const ROUNDER: f32 = 12_582_912.0;

/// Turns numbers into whole multiples of a scale, of which the largest is `limit`.
#[derive(Clone, Copy)]
pub(super) struct Quantiser {
    pub scale: f32,
    inverse: f32,
}

impl Quantiser {
    #[inline(always)]
    pub fn fit(numbers: &[f32], limit: f32) -> Self {
        // Without their signs, floats are ordered like their bits, and an integer maximum vectorises.
        let mut largest = 0;
        for number in numbers {
            largest = number.abs().to_bits().max(largest);
        }
        let scale = f32::from_bits(largest) / limit;
        Self { scale, inverse: if scale >= f32::MIN_POSITIVE { 1.0 / scale } else { 0.0 } }
    }

    #[inline(always)]
    pub fn level(self, number: f32) -> i16 {
        (number * self.inverse + ROUNDER).to_bits() as i16
    }
}

/// `e^x` to about five digits, with no call and no branch to keep a loop from vectorising.
/// Tiny results become zero, because arithmetic on subnormal floats is slow.
#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    use std::f32::consts::{LN_2, LOG2_E};
    // e^x = 2^n * e^r, where r is small enough for a short Taylor series.
    let bounded = x.clamp(-60.0, 60.0);
    let rounded = bounded * LOG2_E + ROUNDER;
    let r = bounded - (rounded - ROUNDER) * LN_2;
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0)))));
    let power = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    if x < -60.0 { 0.0 } else { power * series }
}
