//! Quantised weights, laid out for the CPU's byte-wise dot products.
//!
//! candle rearranges its blocks in much this way, but in memory and at every start. Doing it once,
//! on disk, makes a start a mere `mmap`, and lets processes share one copy of the weights.

use std::array;
use std::ops::Range;
use std::sync::Arc;

use candle_core::quantized::GgmlDType;
use half::f16;
use memmap2::Mmap;
use rayon::prelude::*;

use super::kernel::Kernel;
use super::layout::{HEADER_LINES, Inputs, Line, PLANE_LINES, Shape, TILE};
use super::simd::vectorised;

impl Inputs {
    #[inline(always)]
    fn quantise(values: &[f32; TILE]) -> Self {
        // Without their signs, floats are ordered like their bits, and an integer maximum vectorises.
        let largest = values.iter().fold(0, |largest, value| value.abs().to_bits().max(largest));
        let scale = f32::from_bits(largest) / 127.0;
        let inverse = if scale.is_normal() { 1.0 / scale } else { 0.0 };
        let mut levels = [0i8; TILE];
        for (level, value) in levels.iter_mut().zip(values) {
            *level = (value * inverse + super::simd::ROUNDER).to_bits() as i8;
        }
        let sum: i32 = levels.iter().map(|&level| i32::from(level)).sum();
        Self { levels: bytemuck::cast(levels), scale, sum: scale * sum as f32 }
    }
}

pub(super) struct Tiles {
    pub file: Arc<Mmap>,
    pub place: Range<usize>,
    pub shape: Shape,
    pub kernel: Kernel,
}

impl Tiles {
    /// All lines, and how many make a band.
    fn lines(&self) -> (&[Line], usize) {
        let lines = self.file[self.place.clone()].as_chunks().0;
        (lines, lines.len() / self.shape.rows.div_ceil(TILE))
    }

    pub fn apply(&self, values: &[f32]) -> Vec<f32> {
        let Shape { rows, columns } = self.shape;
        let tokens = values.len() / columns;
        let mut inputs = vec![Inputs::default(); values.len() / TILE];
        let by_token = inputs.par_chunks_mut(columns / TILE).zip(values.par_chunks(columns));
        by_token.for_each(|(inputs, values)| {
            vectorised(
                #[inline(always)]
                || {
                    for (inputs, values) in inputs.iter_mut().zip(values.as_chunks().0) {
                        *inputs = Inputs::quantise(values);
                    }
                },
            )
        });

        // A band meets every token while it is in the CPU's cache, so the sums come out band by band.
        let (lines, band_lines) = self.lines();
        let mut sums = vec![[0.0; TILE]; rows.div_ceil(TILE) * tokens];
        let by_band = sums.par_chunks_mut(tokens).zip(lines.par_chunks(band_lines));
        by_band.for_each(|(sums, band)| self.kernel.multiply(band, &inputs, sums));

        let mut outputs = vec![0.0; tokens * rows];
        outputs.par_chunks_mut(rows).enumerate().for_each(|(token, output)| {
            for (part, band) in output.chunks_mut(TILE).zip(sums.chunks(tokens)) {
                part.copy_from_slice(&band[token][..part.len()]);
            }
        });
        outputs
    }

    pub fn row(&self, index: usize) -> Vec<f32> {
        let (lines, band_lines) = self.lines();
        let band = &lines[index / TILE * band_lines..][..band_lines];
        let row = index % TILE;
        let weights = |tile: &[Line]| -> [f32; TILE] {
            let (scale, offset) = (read_f16(&tile[0][2 * row..]), read_f16(&tile[1][2 * row..]));
            array::from_fn(|column| {
                let (line, byte, shift) = nibble(row, column);
                let planes = tile[HEADER_LINES..].chunks(PLANE_LINES);
                let level = planes.fold(0, |level, plane| level << 4 | plane[line][byte] >> shift & 15);
                scale * f32::from(level) + offset
            })
        };
        band.chunks(band_lines / (self.shape.columns / TILE)).flat_map(weights).collect()
    }
}

/// Where in a plane a weight's four bits are: the line, the byte and the shift.
fn nibble(row: usize, column: usize) -> (usize, usize, usize) {
    (column / 4, row % 16 * 4 + column % 4, row / 16 * 4)
}

fn tile_lines(blocks: GgmlDType) -> usize {
    HEADER_LINES + PLANE_LINES * if blocks == GgmlDType::Q4K { 1 } else { 2 }
}

pub(super) fn band_size(blocks: GgmlDType, columns: usize) -> usize {
    columns / TILE * tile_lines(blocks) * size_of::<Line>()
}

/// Makes a band from rows of candle's Q4_K or Q8_0 blocks. Missing rows stay zero.
pub(super) fn arrange(bytes: &[u8], blocks: GgmlDType, columns: usize) -> Vec<u8> {
    let mut band = vec![0; band_size(blocks, columns)];
    let row_size = columns / blocks.block_size() * blocks.type_size();
    for (row, bytes) in bytes.chunks(row_size).enumerate() {
        let tiles = band.as_chunks_mut::<64>().0.chunks_mut(tile_lines(blocks));
        for (index, tile) in tiles.enumerate() {
            let block = &bytes[index * TILE / blocks.block_size() * blocks.type_size()..];
            let (scale, offset, levels) = match blocks {
                GgmlDType::Q4K => unpack_q4k(block, index % 8),
                _ => unpack_q8_0(block),
            };
            tile[0][2 * row..][..2].copy_from_slice(&f16::from_f32(scale).to_le_bytes());
            tile[1][2 * row..][..2].copy_from_slice(&f16::from_f32(offset).to_le_bytes());
            for (place, plane) in tile[HEADER_LINES..].rchunks_mut(PLANE_LINES).enumerate() {
                for (column, level) in levels.iter().enumerate() {
                    let (line, byte, shift) = nibble(row, column);
                    plane[line][byte] |= (level >> (4 * place) & 15) << shift;
                }
            }
        }
    }
    band
}

/// A Q8_0 block is a scale and 32 signed bytes. Our levels are unsigned, so they move up by 128.
fn unpack_q8_0(block: &[u8]) -> (f32, f32, [u8; TILE]) {
    let scale = read_f16(block);
    (scale, -128.0 * scale, array::from_fn(|column| block[2 + column].wrapping_add(128)))
}

/// A Q4_K block has eight parts of 32 weights. It holds a unit for scales and one for offsets,
/// twelve bytes with a 6-bit multiple of each for each part, then the levels, two parts to a byte.
fn unpack_q4k(block: &[u8], part: usize) -> (f32, f32, [u8; TILE]) {
    let packed = &block[4..16];
    let (scale, offset) = if part < 4 {
        (packed[part] & 63, packed[part + 4] & 63)
    } else {
        let low = packed[part + 4];
        (packed[part - 4] >> 6 << 4 | low & 15, packed[part] >> 6 << 4 | low >> 4)
    };
    let levels = &block[16 + part / 2 * TILE..][..TILE];
    (
        read_f16(block) * f32::from(scale),
        -read_f16(&block[2..]) * f32::from(offset),
        array::from_fn(|column| levels[column] >> (part % 2 * 4) & 15),
    )
}

fn read_f16(bytes: &[u8]) -> f32 {
    f16::from_le_bytes([bytes[0], bytes[1]]).to_f32()
}
