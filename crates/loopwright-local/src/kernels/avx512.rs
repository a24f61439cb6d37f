//! AVX-512 with VNNI: AMD from Zen 4 on, and Intel's servers.

// SAFETY, for every block here: an `Avx512` is made only once its features have been found.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::*;

use super::simd::{Simd, load};

#[derive(Clone, Copy)]
pub(super) struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let is_there = is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        is_there.then_some(Self(()))
    }
}

/// Keeps the compiler from running out of registers, as its namesake for AVX2 does.
#[inline]
#[target_feature(enable = "avx512f")]
fn in_order(mut sums: __m512i) -> __m512i {
    unsafe { asm!("/* {} */", inout(zmm_reg) sums, options(nostack, preserves_flags)) };
    sums
}

impl Simd for Avx512 {
    type Ints = __m512i;
    type Floats = __m512;

    const LANES: usize = 16;
    const VECTORS: usize = 4;
    const CENTRES_BYTES: bool = false;

    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512bw,avx512vl,avx512vnni")]
        fn enabled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn splat(self, bits: u32) -> __m512i {
        unsafe { _mm512_set1_epi32(bits as i32) }
    }

    #[inline(always)]
    fn dot_bytes<const BITS: usize>(self, sums: __m512i, levels: __m512i, bytes: __m512i) -> __m512i {
        unsafe { in_order(_mm512_dpbusd_epi32(sums, levels, bytes)) }
    }

    #[inline(always)]
    fn insert_bits(self, base: __m512i, bits: __m512i, left: u32, right: u32, mask: u32) -> __m512i {
        unsafe {
            let moved = _mm512_srlv_epi32(_mm512_sllv_epi32(bits, self.splat(left)), self.splat(right));
            _mm512_or_si512(base, _mm512_and_si512(moved, self.splat(mask)))
        }
    }

    #[inline(always)]
    fn carry(self, totals: __m512i, sums: __m512i) -> __m512i {
        unsafe { _mm512_add_epi32(totals, sums) }
    }

    #[inline(always)]
    fn dot_pairs(self, sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
        // Nothing overflows, but the compiler would split the form that does not saturate in two.
        unsafe { _mm512_dpwssds_epi32(sums, a, b) }
    }

    #[inline(always)]
    fn to_floats(self, ints: __m512i) -> __m512 {
        unsafe { _mm512_cvtepi32_ps(ints) }
    }

    #[inline(always)]
    fn load_halves(self, bytes: &[u8]) -> __m512 {
        unsafe { _mm512_cvtph_ps(load(bytes)) }
    }

    #[inline(always)]
    fn mul(self, a: __m512, b: __m512) -> __m512 {
        unsafe { _mm512_mul_ps(a, b) }
    }

    #[inline(always)]
    fn mul_add(self, a: __m512, b: __m512, c: __m512) -> __m512 {
        unsafe { _mm512_fmadd_ps(a, b, c) }
    }
}
