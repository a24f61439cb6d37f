//! How quantised weights lie in memory. It holds each of GGUF's common kinds without loss.
//!
//! A weight is `scale * level + offset`. A *tile* is 32 rows by 32 columns, and a *band* is all the
//! tiles of 32 rows. A vector's lanes are rows, so nothing is ever summed across lanes.
//!
//! A band is a run of blocks, in lines of 64 bytes:
//!
//! ```text
//! each row's unit for scales, as f16
//! each row's unit for offsets, as f16                 unless levels are centred
//! for each tile of the block:
//!     each row's multiples of the units, as bytes     if the block has several tiles
//!     the low four bits of the levels                 8 lines
//!     their other bits                                2 lines for each
//! ```

use bytemuck::Zeroable;

use super::portable::Portable;
use super::simd::{Simd, load, store};

pub(crate) const TILE: usize = 32;

/// One instruction multiplies four columns, so a tile takes this many steps.
pub(super) const STEPS: usize = TILE / 4;

/// The lines that a tile's levels fill, at a byte each.
const LEVEL_LINES: usize = 16;

pub(crate) type Line = [u8; 64];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Layout {
    /// Of a level: 4, 5, 6 or 8.
    pub bits: usize,
    /// How many scales a row has in each tile: 1 or 2.
    pub groups: usize,
    /// How many tiles make a block, and share its units: 1 or 8.
    pub tiles: usize,
    /// The level that stands for zero. Without one, offsets are stored.
    pub centre: Option<u8>,
}

/// One row of a block, on its way into a band. A block of one tile uses only the start of `levels`.
pub(crate) struct Block {
    /// For scales and for offsets, as the bytes of an f16.
    pub units: [[u8; 2]; 2],
    /// Each group's multiples of those.
    pub multiples: [[i8; 16]; 2],
    pub levels: [u8; 8 * TILE],
}

/// What turns a tile's levels into weights, for each group and each row.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Factors {
    pub scales: [[f32; TILE]; 2],
    pub offsets: [[f32; TILE]; 2],
}

impl Layout {
    pub fn band_lines(self, columns: usize) -> usize {
        columns / (self.tiles * TILE) * self.block_lines()
    }

    #[inline(always)]
    pub(super) fn block_lines(self) -> usize {
        self.unit_lines() + self.tiles * self.tile_lines()
    }

    #[inline(always)]
    pub(super) fn unit_lines(self) -> usize {
        if self.centre.is_some() { 1 } else { 2 }
    }

    #[inline(always)]
    pub(super) fn tile_lines(self) -> usize {
        self.multiple_lines() + 2 * self.bits
    }

    #[inline(always)]
    fn multiple_lines(self) -> usize {
        if self.tiles == 1 { 0 } else { (self.unit_lines() * self.groups).div_ceil(2) }
    }

    /// Appends a block to a band. Rows that are missing have weights of zero.
    pub fn pack(self, rows: &[Block], band: &mut Vec<Line>) {
        for kind in 0..self.unit_lines() {
            let units: [[u8; 2]; TILE] = std::array::from_fn(|row| rows.get(row).map_or([0; 2], |row| row.units[kind]));
            band.push(bytemuck::cast(units));
        }
        for tile in 0..self.tiles {
            let mut multiples = [[0; TILE]; 4];
            let mut levels = [[[0; 4]; TILE]; STEPS];
            for (row, block) in rows.iter().enumerate() {
                for (place, multiples) in multiples.iter_mut().enumerate().take(2 * self.groups) {
                    multiples[row] = block.multiples[place / self.groups][tile * self.groups + place % self.groups];
                }
                for (step, four) in levels.iter_mut().zip(block.levels[tile * TILE..].as_chunks().0) {
                    step[row] = *four;
                }
            }
            band.extend(&bytemuck::cast::<_, [Line; 2]>(multiples)[..self.multiple_lines()]);
            let mut planes = [[0; 64]; LEVEL_LINES];
            for (line, levels) in bytemuck::cast::<_, [Line; LEVEL_LINES]>(levels).iter().enumerate() {
                for part in Part::of(line, self.bits) {
                    for (byte, level) in planes[part.line].iter_mut().zip(levels) {
                        *byte |= (level >> part.in_level & part.mask) << part.in_byte;
                    }
                }
            }
            band.extend(&planes[..2 * self.bits]);
        }
    }

    /// One step's levels for a vector of rows from `row` on, and for the rows half a tile further.
    /// `planes` is the second part of [`Self::split`].
    #[inline(always)]
    pub(super) fn levels<S: Simd>(self, simd: S, planes: &[Line], step: usize, row: usize) -> [S::Ints; 2] {
        let mut levels = [S::Ints::zeroed(); 2];
        for (half, levels) in levels.iter_mut().enumerate() {
            for Part { line, in_byte, in_level, mask } in Part::of(2 * step + half, self.bits) {
                let (left, right) = (in_level.saturating_sub(in_byte), in_byte.saturating_sub(in_level));
                let mask = u32::from_ne_bytes([mask << in_level; 4]);
                *levels = simd.insert_bits(*levels, load(&planes[line][4 * row..]), left, right, mask);
            }
        }
        levels
    }

    /// A tile's multiples, and the planes of its levels' bits.
    #[inline(always)]
    pub(super) fn split(self, tile: &[Line]) -> (&[Line], &[Line]) {
        let (multiples, planes) = tile.split_at(self.multiple_lines());
        (multiples, &planes[..2 * self.bits])
    }

    /// `units` are those of the tile's block.
    #[inline(always)]
    pub(super) fn factors<S: Simd>(self, units: &[[f32; TILE]; 2], multiples: &[Line], factors: &mut Factors) {
        let multiples = multiples.as_flattened().as_chunks::<TILE>().0;
        for group in 0..self.groups {
            factors.scales[group] = times(&units[0], multiples.get(group));
            factors.offsets[group] = match self.centre {
                Some(centre) => {
                    let taken_off = if self.bits == 8 && S::CENTRES_BYTES { 128.0 } else { 0.0 };
                    let mut offsets = factors.scales[group];
                    for offset in &mut offsets {
                        *offset *= taken_off - f32::from(centre);
                    }
                    offsets
                }
                None => times(&units[1], multiples.get(self.groups + group)),
            };
        }
    }

    /// The weights of one row of a band.
    pub fn row(self, band: &[Line], row: usize) -> Vec<f32> {
        let (mut weights, mut factors) = (Vec::new(), Factors::default());
        let (half, lane) = (row / (TILE / 2), row % Portable::LANES);
        for block in band.chunks(self.block_lines()) {
            let (units, tiles) = block.split_at(self.unit_lines());
            let units = widen_units(Portable, units);
            for (multiples, planes) in tiles.chunks(self.tile_lines()).map(|tile| self.split(tile)) {
                self.factors::<Portable>(&units, multiples, &mut factors);
                for step in 0..STEPS {
                    let four = self.levels(Portable, planes, step, row % (TILE / 2) - lane)[half][lane].to_ne_bytes();
                    let group = step * self.groups / STEPS;
                    weights.extend(
                        four.map(|level| factors.scales[group][row] * f32::from(level) + factors.offsets[group][row]),
                    );
                }
            }
        }
        weights
    }
}

#[inline(always)]
pub(super) fn widen_units<S: Simd>(simd: S, lines: &[Line]) -> [[f32; TILE]; 2] {
    let mut units = [[0.0; TILE]; 2];
    for (units, line) in units.iter_mut().zip(lines) {
        for first in (0..TILE).step_by(S::LANES) {
            store(&mut units[first..], simd.load_halves(&line[2 * first..]));
        }
    }
    units
}

#[inline(always)]
fn times(units: &[f32; TILE], multiples: Option<&[u8; TILE]>) -> [f32; TILE] {
    let mut products = *units;
    if let Some(multiples) = multiples {
        for row in 0..TILE {
            products[row] *= f32::from(multiples[row] as i8);
        }
    }
    products
}

/// Where some of the bits of a line of levels are packed.
#[derive(Clone, Copy)]
struct Part {
    line: usize,
    in_byte: u32,
    in_level: u32,
    mask: u8,
}

impl Part {
    /// The low four bits, and the others. Neighbouring lines of levels share a packed line.
    #[inline(always)]
    fn of(line: usize, bits: usize) -> [Self; 2] {
        let high = bits - 4;
        [
            Self { line: line / 2, in_byte: line as u32 % 2 * 4, in_level: 0, mask: 15 },
            Self {
                line: if high == 0 { 0 } else { 8 + line * high / 8 },
                in_byte: (line * high % 8) as u32,
                in_level: 4,
                mask: (1 << high) - 1,
            },
        ]
    }
}
