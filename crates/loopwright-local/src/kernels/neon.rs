//! NEON with dot products: Apple's chips, Graviton from 2 on, the Raspberry Pi 5.

// SAFETY, for every block here: a `Neon` is made only once its features have been found, and the
// assembly touches nothing but the registers that it names.
#![allow(unsafe_code)]

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use bytemuck::cast;

use super::simd::{Simd, load};

#[derive(Clone, Copy)]
pub(super) struct Neon(());

impl Neon {
    pub fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }
}

/// Rust's own function for this instruction is not stable yet.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    unsafe {
        asm!(
            "sdot {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) sums, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

impl Simd for Neon {
    type Ints = int32x4_t;
    type Floats = float32x4_t;

    const LANES: usize = 4;
    const VECTORS: usize = 4;
    const CENTRES_BYTES: bool = true;

    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "dotprod")]
        fn enabled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn splat(self, bits: u32) -> int32x4_t {
        unsafe { vdupq_n_s32(bits as i32) }
    }

    #[inline(always)]
    fn dot_bytes<const BITS: usize>(self, sums: int32x4_t, levels: int32x4_t, bytes: int32x4_t) -> int32x4_t {
        // The instruction takes both sides as signed, which changes no level of fewer than eight bits.
        unsafe { sdot(sums, if BITS < 8 { levels } else { veorq_s32(levels, self.splat(0x8080_8080)) }, bytes) }
    }

    #[inline(always)]
    fn insert_bits(self, base: int32x4_t, bits: int32x4_t, left: u32, right: u32, mask: u32) -> int32x4_t {
        unsafe {
            let moved = vshlq_u32(cast(bits), vdupq_n_s32(left as i32 - right as i32));
            vorrq_s32(base, vandq_s32(cast(moved), self.splat(mask)))
        }
    }

    #[inline(always)]
    fn carry(self, totals: int32x4_t, sums: int32x4_t) -> int32x4_t {
        unsafe { vaddq_s32(totals, sums) }
    }

    #[inline(always)]
    fn dot_pairs(self, sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
        unsafe {
            let firsts = vmlal_s16(sums, vmovn_s32(a), vmovn_s32(b));
            vmlal_s16(firsts, vshrn_n_s32::<16>(a), vshrn_n_s32::<16>(b))
        }
    }

    #[inline(always)]
    fn to_floats(self, ints: int32x4_t) -> float32x4_t {
        unsafe { vcvtq_f32_s32(ints) }
    }

    #[inline(always)]
    fn load_halves(self, bytes: &[u8]) -> float32x4_t {
        unsafe { vcvt_f32_f16(std::mem::transmute::<uint16x4_t, float16x4_t>(cast(load::<u64, _>(bytes)))) }
    }

    #[inline(always)]
    fn mul(self, a: float32x4_t, b: float32x4_t) -> float32x4_t {
        unsafe { vmulq_f32(a, b) }
    }

    #[inline(always)]
    fn mul_add(self, a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t {
        unsafe { vfmaq_f32(c, a, b) }
    }
}
