//! Multiplies a band of weights by a batch of tokens.
//!
//! Each tile meets every token while it is in the CPU's cache. So one token goes as fast as memory
//! brings the weights, a few more come almost free, and many go as fast as the CPU multiplies.

use std::hint::black_box;
use std::mem::replace;

use bytemuck::Zeroable;

use self::Levels::{Packed, Unpacked};
use super::Inputs;
use super::layout::{Factors, Layout, Line, STEPS, TILE, widen_units};
use super::simd::{Simd, load, prefetch, store};

/// How many lines ahead to ask for. The CPU's own prefetcher stops at the end of each page.
const PREFETCH: usize = 192;

/// One token's results for the rows of a band.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(crate) struct Sums(pub [f32; TILE]);

/// A loop over a tile's steps, written out, so that every shift and address in it is a constant.
macro_rules! each_step {
    (|$step:ident| $body:block) => {
        each_step!($step, $body, 0 1 2 3 4 5 6 7)
    };
    ($step:ident, $body:block, $($value:literal)*) => {
        $({
            const $step: usize = $value;
            $body
        })*
    };
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "it indexes the inner of two arrays")]
pub(super) fn multiply<S: Simd, const BITS: usize, const GROUPS: usize>(
    simd: S,
    layout: Layout,
    band: &[Line],
    inputs: &[Inputs],
    sums: &mut [Sums],
) {
    // The same numbers, but now the compiler knows them.
    let layout = Layout { bits: BITS, groups: GROUPS, ..layout };
    let mut inputs = inputs.chunks_exact(sums.len());
    let (fours, rest) = sums.as_chunks_mut::<4>();
    let mut factors = Factors::default();
    // By step, and by the first row's vector. No instruction set has more than four in half a tile.
    let mut unpacked = [[[S::Ints::zeroed(); 2]; 4]; STEPS];
    // Once they are seen to be in memory, they stay there, and aligned. Spilled registers would not be.
    black_box((&mut factors, &mut unpacked));
    for block in band.chunks_exact(layout.block_lines()) {
        let (units, tiles) = block.split_at(layout.unit_lines());
        fetch_ahead(units);
        let units = widen_units(simd, units);
        for (tile, inputs) in tiles.chunks_exact(layout.tile_lines()).zip(&mut inputs) {
            let (multiples, planes) = layout.split(tile);
            fetch_ahead(multiples);
            fetch_ahead(planes);
            layout.factors::<S>(&units, multiples, &mut factors);
            let packed = Packed(planes);
            if !fours.is_empty() {
                for vector in 0..TILE / 2 / S::LANES {
                    each_step!(|STEP| {
                        unpacked[STEP][vector] = layout.levels(simd, planes, STEP, vector * S::LANES)
                    });
                }
            }
            // Four tokens share each load of levels, and their sums still fit the registers.
            let (four_inputs, other_inputs) = inputs.as_chunks::<4>();
            for (inputs, sums) in four_inputs.iter().zip(&mut *fours) {
                add_products::<S, BITS, GROUPS, 4>(simd, layout, Unpacked(&unpacked), &factors, inputs, sums);
            }
            match rest.len() {
                1 => add_products::<S, BITS, GROUPS, 1>(simd, layout, packed, &factors, other_inputs, rest),
                2 => add_products::<S, BITS, GROUPS, 2>(simd, layout, packed, &factors, other_inputs, rest),
                3 => add_products::<S, BITS, GROUPS, 3>(simd, layout, packed, &factors, other_inputs, rest),
                _ => {}
            }
        }
    }
}

/// A tile's levels. A few tokens take them as they lie; for many, it pays to unpack them first.
enum Levels<'a, S: Simd> {
    Packed(&'a [Line]),
    Unpacked(&'a [[[S::Ints; 2]; 4]; STEPS]),
}

#[inline(always)]
fn fetch_ahead(lines: &[Line]) {
    for line in lines {
        prefetch(std::ptr::from_ref(line).wrapping_add(PREFETCH));
    }
}

/// It works on two vectors of rows at a time, which share each broadcast of inputs.
#[inline(always)]
fn add_products<S: Simd, const BITS: usize, const GROUPS: usize, const TOKENS: usize>(
    simd: S,
    layout: Layout,
    levels: Levels<S>,
    factors: &Factors,
    inputs: &[Inputs],
    sums: &mut [Sums],
) {
    let (inputs, sums) = (&inputs[..TOKENS], &mut sums[..TOKENS]);
    let zero = S::Ints::zeroed();
    for vector in 0..TILE / 2 / S::LANES {
        let rows = [vector * S::LANES, TILE / 2 + vector * S::LANES];
        let [mut dots, mut totals] = [[[zero; 2]; TOKENS]; 2];
        each_step!(|STEP| {
            let levels = match levels {
                Packed(planes) => layout.levels(simd, planes, STEP, rows[0]),
                Unpacked(levels) => levels[STEP][vector],
            };
            for token in 0..TOKENS {
                let bytes = simd.splat(inputs[token].levels[STEP]);
                for half in 0..2 {
                    dots[token][half] = simd.dot_bytes::<BITS>(dots[token][half], levels[half], bytes);
                }
            }
            let ends_group = const { (STEP + 1).is_multiple_of(STEPS / GROUPS) };
            if ends_group || (STEP + 1).is_multiple_of(S::dots_per_carry(BITS)) {
                for (total, dot) in totals.as_flattened_mut().iter_mut().zip(dots.as_flattened_mut()) {
                    *total = simd.carry(*total, replace(dot, zero));
                }
            }
            if ends_group {
                for token in 0..TOKENS {
                    let group = STEP * GROUPS / STEPS;
                    let input_scale = simd.splat_float(inputs[token].scale);
                    let input_sum = simd.splat_float(inputs[token].sum(group, GROUPS));
                    for half in 0..2 {
                        let (row, sums) = (rows[half], &mut sums[token].0);
                        let scales = simd.mul(load(&factors.scales[group][row..]), input_scale);
                        let sum = simd.mul_add(load(&factors.offsets[group][row..]), input_sum, load(&sums[row..]));
                        let total = simd.to_floats(replace(&mut totals[token][half], zero));
                        store(&mut sums[row..], simd.mul_add(total, scales, sum));
                    }
                }
            }
        });
    }
}
