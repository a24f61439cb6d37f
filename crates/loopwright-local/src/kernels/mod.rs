//! The inner loops, where nearly all time is spent: products with weights, and attention.
//!
//! Each is written once, against the few operations of [`simd::Simd`], and compiled for every
//! instruction set. The choice is made when the program runs, so it needs no special build flags.
//! Each token's sums are made in one fixed order, so no result depends on how tokens were batched.
//!
//! This folder uses nothing else of the crate, so that it can be tested alone on an emulated CPU.

mod attention;
#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod inputs;
mod layout;
mod multiply;
#[cfg(target_arch = "aarch64")]
mod neon;
mod page;
mod portable;
mod simd;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use attention::Query;
pub(crate) use inputs::Inputs;
pub(crate) use layout::{Block, Layout, Line, TILE};
pub(crate) use multiply::Sums;
pub(crate) use page::{PAGE, Page};
use simd::{Simd, exp};

/// The kernels for one instruction set, which this CPU is known to have.
#[derive(Clone, Copy)]
pub(crate) struct Kernels {
    pub name: &'static str,
    instructions: Instructions,
}

#[derive(Clone, Copy)]
enum Instructions {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(avx2::Avx2<true>),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2<false>),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
    Portable(portable::Portable),
}

/// Compiles `$work` once for each instruction set, and runs the one that `$kernels` has.
macro_rules! with_simd {
    ($kernels:expr, |$simd:ident| $work:expr) => {
        match $kernels.instructions {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512($simd) => with_simd!(@enter $simd, $work),
            #[cfg(target_arch = "x86_64")]
            Instructions::AvxVnni($simd) => with_simd!(@enter $simd, $work),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2($simd) => with_simd!(@enter $simd, $work),
            #[cfg(target_arch = "aarch64")]
            Instructions::Neon($simd) => with_simd!(@enter $simd, $work),
            Instructions::Portable($simd) => with_simd!(@enter $simd, $work),
        }
    };
    (@enter $simd:ident, $work:expr) => {
        $simd.enter(#[inline(always)] || $work)
    };
}

impl Kernels {
    /// Those that this CPU can run, fastest first. There is always one.
    pub fn available() -> Vec<Self> {
        let all = [
            #[cfg(target_arch = "x86_64")]
            ("avx512", avx512::Avx512::detect().map(Instructions::Avx512)),
            #[cfg(target_arch = "x86_64")]
            ("avx-vnni", avx2::Avx2::detect().map(Instructions::AvxVnni)),
            #[cfg(target_arch = "x86_64")]
            ("avx2", avx2::Avx2::detect().map(Instructions::Avx2)),
            #[cfg(target_arch = "aarch64")]
            ("neon", neon::Neon::detect().map(Instructions::Neon)),
            ("portable", Some(Instructions::Portable(portable::Portable))),
        ];
        all.into_iter().filter_map(|(name, found)| Some(Self { name, instructions: found? })).collect()
    }

    /// Adds the products of a band's rows with each token's inputs to that token's `sums`.
    /// `inputs` has every token's first tile, then every token's second, and so on.
    pub fn multiply(self, layout: Layout, band: &[Line], inputs: &[Inputs], sums: &mut [Sums]) {
        use multiply::multiply;
        match (layout.bits, layout.groups) {
            (4, 1) => with_simd!(self, |simd| multiply::<_, 4, 1>(simd, layout, band, inputs, sums)),
            (4, 2) => with_simd!(self, |simd| multiply::<_, 4, 2>(simd, layout, band, inputs, sums)),
            (5, 1) => with_simd!(self, |simd| multiply::<_, 5, 1>(simd, layout, band, inputs, sums)),
            (6, 2) => with_simd!(self, |simd| multiply::<_, 6, 2>(simd, layout, band, inputs, sums)),
            (8, 1) => with_simd!(self, |simd| multiply::<_, 8, 1>(simd, layout, band, inputs, sums)),
            _ => unreachable!("no quantisation has the layout {layout:?}"),
        }
    }

    /// Fills each query's output with a mean of the values, weighted by how well their keys match it.
    pub fn attend(self, queries: &mut [Query], pages: &[Arc<Page>]) {
        with_simd!(self, |simd| attention::attend(simd, queries, pages));
    }

    pub fn quantise(self, numbers: &[Sums], inputs: &mut [Inputs]) {
        with_simd!(self, |simd| for (inputs, Sums(numbers)) in inputs.iter_mut().zip(numbers) {
            *inputs = Inputs::quantise(numbers);
        });
    }

    /// Multiplies each number by the SiLU of its gate.
    pub fn gate(self, numbers: &mut [Sums], gates: &[Sums]) {
        with_simd!(self, |simd| for (Sums(numbers), Sums(gates)) in numbers.iter_mut().zip(gates) {
            for (number, gate) in numbers.iter_mut().zip(gates) {
                *number *= gate / (1.0 + exp(-gate));
            }
        });
    }
}
