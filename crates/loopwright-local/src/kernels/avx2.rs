//! AVX2, which nearly every x86-64 CPU has, and with `VNNI` the dot products of Intel's newer ones.

// SAFETY, for every block here: an `Avx2` is made only once its features have been found.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::*;

use super::simd::{Simd, load};

#[derive(Clone, Copy)]
pub(super) struct Avx2<const VNNI: bool>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub fn detect() -> Option<Self> {
        let is_there = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && (!VNNI || is_x86_feature_detected!("avxvnni"));
        is_there.then_some(Self(()))
    }
}

/// No instruction, but the compiler moves nothing across it. Left to itself, it loads for many
/// products at once, runs out of the sixteen registers, and takes half as long again.
#[inline]
#[target_feature(enable = "avx")]
fn in_order(mut sums: __m256i) -> __m256i {
    unsafe { asm!("/* {} */", inout(ymm_reg) sums, options(nostack, preserves_flags)) };
    sums
}

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    type Ints = __m256i;
    type Floats = __m256;

    const LANES: usize = 8;
    const VECTORS: usize = 2;
    const CENTRES_BYTES: bool = !VNNI;

    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn plain<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        fn with_vnni<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        unsafe { if VNNI { with_vnni(work) } else { plain(work) } }
    }

    #[inline(always)]
    fn splat(self, bits: u32) -> __m256i {
        unsafe { _mm256_set1_epi32(bits as i32) }
    }

    /// Without VNNI, a lane is two 16-bit sums.
    #[inline(always)]
    fn dot_bytes<const BITS: usize>(self, sums: __m256i, levels: __m256i, bytes: __m256i) -> __m256i {
        unsafe {
            in_order(if VNNI {
                _mm256_dpbusd_avx_epi32(sums, levels, bytes)
            } else if BITS < 8 {
                _mm256_add_epi16(sums, _mm256_maddubs_epi16(levels, bytes))
            } else {
                // Two whole bytes' products would overflow, so levels are centred and pass their signs on.
                let centred = _mm256_xor_si256(levels, _mm256_set1_epi8(i8::MIN));
                _mm256_add_epi16(sums, _mm256_maddubs_epi16(_mm256_abs_epi8(centred), _mm256_sign_epi8(bytes, centred)))
            })
        }
    }

    #[inline(always)]
    fn dots_per_carry(bits: usize) -> usize {
        // With four bits, eight times two products of at most 15 * 127 just fit.
        if VNNI { 8 } else { (8 >> (bits - 4)).max(1) }
    }

    #[inline(always)]
    fn insert_bits(self, base: __m256i, bits: __m256i, left: u32, right: u32, mask: u32) -> __m256i {
        unsafe {
            let moved = _mm256_srlv_epi32(_mm256_sllv_epi32(bits, self.splat(left)), self.splat(right));
            _mm256_or_si256(base, _mm256_and_si256(moved, self.splat(mask)))
        }
    }

    #[inline(always)]
    fn carry(self, totals: __m256i, sums: __m256i) -> __m256i {
        unsafe { _mm256_add_epi32(totals, if VNNI { sums } else { _mm256_madd_epi16(sums, _mm256_set1_epi16(1)) }) }
    }

    #[inline(always)]
    fn dot_pairs(self, sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
        unsafe {
            if VNNI { _mm256_dpwssds_avx_epi32(sums, a, b) } else { _mm256_add_epi32(sums, _mm256_madd_epi16(a, b)) }
        }
    }

    #[inline(always)]
    fn to_floats(self, ints: __m256i) -> __m256 {
        unsafe { _mm256_cvtepi32_ps(ints) }
    }

    #[inline(always)]
    fn load_halves(self, bytes: &[u8]) -> __m256 {
        unsafe { _mm256_cvtph_ps(load(bytes)) }
    }

    #[inline(always)]
    fn mul(self, a: __m256, b: __m256) -> __m256 {
        unsafe { _mm256_mul_ps(a, b) }
    }

    #[inline(always)]
    fn mul_add(self, a: __m256, b: __m256, c: __m256) -> __m256 {
        unsafe { _mm256_fmadd_ps(a, b, c) }
    }
}
