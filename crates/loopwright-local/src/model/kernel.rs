//! Multiplies a band of tiles by some tokens' inputs on x86-64. Nearly all time is spent here.
//!
//! The instructions are chosen when the program runs, so it needs no special build flags. Both
//! kernels do the same sums in the same order, for each token alone: a result does not depend on
//! the CPU, nor on how tokens were batched.

use std::arch::x86_64::*;
use std::{array, fmt};

use bytemuck::cast;

use super::layout::{HEADER_LINES, Inputs, Line, PLANE_LINES, TILE};

/// How many lines ahead to ask for. The CPU's own prefetcher stops at the end of each page.
const PREFETCH: usize = 64;

/// Proof that this CPU has AVX2, and perhaps AVX-512 with VNNI.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    avx512: bool,
}

// Both kernels read the same tiles, so which one runs is no part of a file's fingerprint.
impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Kernel")
    }
}

impl Kernel {
    /// The kernels that this CPU can run, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let avx2 =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        let avx512 = is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vnni");
        let kernels = [avx512.then_some(Self { avx512: true }), avx2.then_some(Self { avx512: false })];
        kernels.into_iter().flatten()
    }

    pub fn detect() -> Option<Self> {
        Self::available().next()
    }

    /// Fills one entry of `sums` for each token in `inputs`.
    pub fn multiply(self, band: &[Line], inputs: &[Inputs], sums: &mut [[f32; TILE]]) {
        // Four tokens share the work of unpacking each line, and their sums still fit the registers.
        let per_token = inputs.len() / sums.len();
        for (sums, inputs) in sums.chunks_mut(4).zip(inputs.chunks(4 * per_token)) {
            match sums.len() {
                1 => self.run::<1>(band, inputs, sums),
                2 => self.run::<2>(band, inputs, sums),
                3 => self.run::<3>(band, inputs, sums),
                _ => self.run::<4>(band, inputs, sums),
            }
        }
    }

    fn run<const TOKENS: usize>(self, band: &[Line], inputs: &[Inputs], sums: &mut [[f32; TILE]]) {
        let tiles = inputs.len() / TOKENS;
        let inputs: [_; TOKENS] = array::from_fn(|token| &inputs[token * tiles..][..tiles]);
        // SAFETY: `available` alone makes a `Kernel`, and only after it has found these features.
        #[allow(unsafe_code)]
        let result = unsafe { if self.avx512 { avx512(band, inputs) } else { avx2(band, inputs) } };
        sums.copy_from_slice(&result);
    }
}

/// A register holds 16 rows, so a tile is a low and a high half.
#[target_feature(enable = "avx512bw,avx512vnni")]
fn avx512<const TOKENS: usize>(band: &[Line], inputs: [&[Inputs]; TOKENS]) -> [[f32; TILE]; TOKENS] {
    let mask = _mm512_set1_epi8(15);
    let mut sums = [[_mm512_setzero_ps(); 2]; TOKENS];
    for (index, tile) in band.chunks_exact(band.len() / inputs[0].len()).enumerate() {
        let mut dots = [[_mm512_setzero_si512(); 2]; TOKENS];
        let planes = tile[HEADER_LINES..].as_chunks::<PLANE_LINES>().0;
        prefetch(&tile[0]);
        prefetch(&tile[1]);
        for plane in planes {
            for dot in dots.as_flattened_mut() {
                *dot = _mm512_slli_epi32::<4>(*dot);
            }
            for (group, line) in plane.iter().enumerate() {
                prefetch(line);
                let low = _mm512_and_si512(cast(*line), mask);
                let high = _mm512_and_si512(_mm512_srli_epi16::<4>(cast(*line)), mask);
                for token in 0..TOKENS {
                    let four = _mm512_set1_epi32(inputs[token][index].levels[group]);
                    dots[token][0] = _mm512_dpbusd_epi32(dots[token][0], low, four);
                    dots[token][1] = _mm512_dpbusd_epi32(dots[token][1], high, four);
                }
            }
        }
        let (scales, offsets): ([__m256i; 2], [__m256i; 2]) = (cast(tile[0]), cast(tile[1]));
        for half in 0..2 {
            let (scales, offsets) = (_mm512_cvtph_ps(scales[half]), _mm512_cvtph_ps(offsets[half]));
            for token in 0..TOKENS {
                let (input, sum) = (&inputs[token][index], &mut sums[token][half]);
                let scales = _mm512_mul_ps(scales, _mm512_set1_ps(input.scale));
                *sum = _mm512_fmadd_ps(_mm512_cvtepi32_ps(dots[token][half]), scales, *sum);
                *sum = _mm512_fmadd_ps(offsets, _mm512_set1_ps(input.sum), *sum);
            }
        }
    }
    sums.map(cast)
}

/// A register holds 8 rows, so each side of a line gives a low and a high quarter of the tile.
#[target_feature(enable = "avx2,fma,f16c")]
fn avx2<const TOKENS: usize>(band: &[Line], inputs: [&[Inputs]; TOKENS]) -> [[f32; TILE]; TOKENS] {
    let (mask, ones) = (_mm256_set1_epi8(15), _mm256_set1_epi16(1));
    let mut sums = [[_mm256_setzero_ps(); 4]; TOKENS];
    for (index, tile) in band.chunks_exact(band.len() / inputs[0].len()).enumerate() {
        let planes = tile[HEADER_LINES..].as_chunks::<PLANE_LINES>().0;
        for line in tile {
            prefetch(line);
        }
        for side in 0..2 {
            let mut dots = [[_mm256_setzero_si256(); 2]; TOKENS];
            for plane in planes {
                // A plane adds at most 16 * 15 * 127 to a lane, which just fits 16 bits.
                let mut pairs = [[_mm256_setzero_si256(); 2]; TOKENS];
                for (group, line) in plane.iter().enumerate() {
                    let bytes = cast(line.as_chunks::<32>().0[side]);
                    let low = _mm256_and_si256(bytes, mask);
                    let high = _mm256_and_si256(_mm256_srli_epi16::<4>(bytes), mask);
                    for token in 0..TOKENS {
                        let four = _mm256_set1_epi32(inputs[token][index].levels[group]);
                        let pair = &mut pairs[token];
                        pair[0] = _mm256_add_epi16(pair[0], _mm256_maddubs_epi16(low, four));
                        pair[1] = _mm256_add_epi16(pair[1], _mm256_maddubs_epi16(high, four));
                    }
                }
                for (dot, pair) in dots.as_flattened_mut().iter_mut().zip(pairs.as_flattened()) {
                    *dot = _mm256_add_epi32(_mm256_slli_epi32::<4>(*dot), _mm256_madd_epi16(*pair, ones));
                }
            }
            #[expect(clippy::needless_range_loop, reason = "it indexes the inner of two arrays")]
            for half in 0..2 {
                let quarter = 2 * half + side;
                let scales = _mm256_cvtph_ps(cast(tile[0].as_chunks::<16>().0[quarter]));
                let offsets = _mm256_cvtph_ps(cast(tile[1].as_chunks::<16>().0[quarter]));
                for token in 0..TOKENS {
                    let (input, sum) = (&inputs[token][index], &mut sums[token][quarter]);
                    let scales = _mm256_mul_ps(scales, _mm256_set1_ps(input.scale));
                    *sum = _mm256_fmadd_ps(_mm256_cvtepi32_ps(dots[token][half]), scales, *sum);
                    *sum = _mm256_fmadd_ps(offsets, _mm256_set1_ps(input.sum), *sum);
                }
            }
        }
    }
    sums.map(cast)
}

/// Only a hint, so an address past the end of the weights does no harm.
#[inline]
#[target_feature(enable = "sse")]
fn prefetch(line: &Line) {
    _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(line).wrapping_add(PREFETCH).cast());
}
