//! Reads the quantised blocks of ggml, which GGUF files hold and candle makes.

use candle_core::quantized::GgmlDType as Kind;

use crate::kernels::{Block, Layout};

/// The layout that holds a kind of block, or `None` if it is no kind that files use for weights.
pub(super) fn layout(kind: Kind) -> Option<Layout> {
    let (bits, groups, tiles, centre) = match kind {
        Kind::Q4_0 => (4, 1, 1, Some(8)),
        Kind::Q4_1 => (4, 1, 1, None),
        Kind::Q5_0 => (5, 1, 1, Some(16)),
        Kind::Q5_1 => (5, 1, 1, None),
        Kind::Q8_0 => (8, 1, 1, Some(128)),
        Kind::Q2K => (4, 2, 8, None),
        Kind::Q3K => (4, 2, 8, Some(4)),
        Kind::Q4K => (4, 1, 8, None),
        Kind::Q5K => (5, 1, 8, None),
        Kind::Q6K => (6, 2, 8, Some(32)),
        _ => return None,
    };
    Some(Layout { bits, groups, tiles, centre })
}

/// Reads one block of a kind that has a [`layout`]. Each arm takes its fields in their order.
pub(super) fn unpack(kind: Kind, bytes: &[u8]) -> Block {
    let mut block = Block { units: [[0; 2]; 2], multiples: [[1; 16]; 2], levels: [0; 256] };
    let Block { units: [unit, offset_unit], multiples: [scales, offsets], levels } = &mut block;
    let mut fields = Fields(bytes);
    match kind {
        Kind::Q4_0 | Kind::Q4_1 | Kind::Q5_0 | Kind::Q5_1 => {
            *unit = fields.take();
            if matches!(kind, Kind::Q4_1 | Kind::Q5_1) {
                *offset_unit = fields.take();
            }
            if matches!(kind, Kind::Q5_0 | Kind::Q5_1) {
                spread::<1, 1>(&fields.take::<4>(), 4, levels);
            }
            spread::<4, 16>(&fields.take::<16>(), 0, levels);
        }
        Kind::Q8_0 => {
            *unit = fields.take();
            levels[..32].copy_from_slice(&fields.take::<32>().map(|signed| signed.wrapping_add(128)));
        }
        Kind::Q2K => {
            let both = fields.take::<16>();
            (*scales, *offsets) = (both.map(|byte| (byte & 15) as i8), both.map(|byte| -((byte >> 4) as i8)));
            spread::<2, 32>(&fields.take::<64>(), 0, levels);
            (*unit, *offset_unit) = (fields.take(), fields.take());
        }
        Kind::Q3K => {
            spread::<1, 32>(&fields.take::<32>(), 2, levels);
            spread::<2, 32>(&fields.take::<64>(), 0, levels);
            let mut six_bits = [0; 16];
            spread::<4, 8>(&fields.take::<8>(), 0, &mut six_bits);
            spread::<2, 4>(&fields.take::<4>(), 4, &mut six_bits);
            (*scales, *unit) = (six_bits.map(|scale| scale as i8 - 32), fields.take());
        }
        Kind::Q4K | Kind::Q5K => {
            (*unit, *offset_unit) = (fields.take(), fields.take());
            // Six bits each. Those of the last four groups are split, to fill the others' bytes.
            let [for_scales, for_offsets, shared] = [(); 3].map(|()| fields.take::<4>());
            for group in 0..4 {
                scales[group] = (for_scales[group] & 63) as i8;
                offsets[group] = -((for_offsets[group] & 63) as i8);
                scales[group + 4] = (for_scales[group] >> 6 << 4 | shared[group] & 15) as i8;
                offsets[group + 4] = -((for_offsets[group] >> 6 << 4 | shared[group] >> 4) as i8);
            }
            if kind == Kind::Q5K {
                spread::<1, 32>(&fields.take::<32>(), 4, levels);
            }
            spread::<4, 32>(&fields.take::<128>(), 0, levels);
        }
        Kind::Q6K => {
            spread::<4, 64>(&fields.take::<128>(), 0, levels);
            spread::<2, 32>(&fields.take::<64>(), 4, levels);
            (*scales, *unit) = (fields.take().map(|scale| scale as i8), fields.take());
        }
        _ => unreachable!("{kind:?} has no layout"),
    }
    block
}

/// Whether a block's units are numbers. Nothing else in it could make a weight that is none.
pub(super) fn is_finite(kind: Kind, bytes: &[u8]) -> bool {
    unpack(kind, bytes).units.into_iter().all(|unit| half::f16::from_le_bytes(unit).is_finite())
}

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> [u8; N] {
        let (field, rest) = self.0.split_first_chunk().expect("a block has all of its kind's fields");
        self.0 = rest;
        *field
    }
}

/// Puts `BITS` bits into each number, from its bit `place` up.
/// The lowest bits of `RUN` bytes are for `RUN` numbers, their next bits for the next ones, and so on.
fn spread<const BITS: usize, const RUN: usize>(bytes: &[u8], place: u32, numbers: &mut [u8]) {
    let runs = numbers.as_chunks_mut::<RUN>().0.chunks_mut(8 / BITS);
    for (bytes, runs) in bytes.as_chunks::<RUN>().0.iter().zip(runs) {
        for (index, numbers) in runs.iter_mut().enumerate() {
            for (number, byte) in numbers.iter_mut().zip(bytes) {
                *number |= (byte >> (index * BITS) & ((1 << BITS) - 1)) << place;
            }
        }
    }
}
