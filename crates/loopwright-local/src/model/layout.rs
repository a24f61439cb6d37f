//! How weights and inputs lie in memory for the kernels.
//!
//! A tile is 32 rows by 32 columns, in lines of 64 bytes. A weight is `scale * level + offset`.
//!
//! ```text
//! line 0       each row's scale, as f16
//! line 1       each row's offset, as f16
//! lines 2..10  a plane: four bits of each level
//! lines 10..18 for 8-bit levels, a second plane with the lower four
//! ```
//!
//! Line `g` of a plane has columns `4g..4g+4`: four bytes for each row `r` below 16, with row `r`
//! in the low half of each byte and row `r + 16` in the high half. A band is the tiles of 32 rows.

pub(super) const TILE: usize = 32;
pub(super) const HEADER_LINES: usize = 2;
pub(super) const PLANE_LINES: usize = 8;

pub(super) type Line = [u8; 64];

/// 32 inputs, quantised to bytes: an input is `scale * level`.
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(super) struct Inputs {
    /// Signed bytes, four to a word, as the kernels broadcast them.
    pub levels: [i32; PLANE_LINES],
    pub scale: f32,
    /// What a row's offset is multiplied by.
    pub sum: f32,
}

/// A row for each output, and a column for each input.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub rows: usize,
    pub columns: usize,
}
