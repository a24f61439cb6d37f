//! Only x86-64 has kernels for tiles. On other CPUs candle multiplies its own blocks.

use super::layout::{Inputs, Line, TILE};

#[derive(Clone, Copy, Debug)]
pub(super) enum Kernel {}

impl Kernel {
    pub fn available() -> impl Iterator<Item = Self> {
        std::iter::empty()
    }

    pub fn detect() -> Option<Self> {
        Self::available().next()
    }

    pub fn multiply(self, _: &[Line], _: &[Inputs], _: &mut [[f32; TILE]]) {
        match self {}
    }
}
