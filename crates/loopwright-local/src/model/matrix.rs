//! A matrix of weights, multiplied where it lies in the mapped file.

use std::ops::Range;
use std::sync::Arc;

use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{Device, Tensor};
use memmap2::Mmap;
use rayon::prelude::*;

use super::blocks;
use crate::error::Result;
use crate::kernels::{Inputs, Kernels, Layout, Line, Sums, TILE};
use crate::{Error, Precision};

/// What a matrix is applied to: every token's first 32 numbers, then every token's next, and so on.
pub(super) struct Batch {
    pub tokens: usize,
    pub inputs: Vec<Inputs>,
    /// The same numbers, kept only for a matrix that is not quantised.
    pub exact: Vec<Sums>,
}

/// Bands that a thread takes at a time. More would leave the others waiting at the end,
/// and fewer would break up its stream from memory.
pub(super) const RUN: usize = 8;

/// A row for each output, and a column for each input.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub rows: usize,
    pub columns: usize,
}

/// How a matrix is kept: as blocks of this kind, rearranged for the kernels, or else as 32-bit floats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Format(pub GgmlDType);

impl Format {
    /// Takes more bits than asked where a row is no whole number of blocks.
    pub fn choose(precision: Precision, columns: usize) -> Self {
        let fits = |kind: GgmlDType| columns.is_multiple_of(kind.block_size());
        Self(match precision {
            Precision::Four if fits(GgmlDType::Q4K) => GgmlDType::Q4K,
            _ if precision != Precision::Full && fits(GgmlDType::Q8_0) => GgmlDType::Q8_0,
            _ => GgmlDType::F32,
        })
    }

    pub fn size(self, Shape { rows, columns }: Shape) -> usize {
        match blocks::layout(self.0) {
            Some(layout) => rows.div_ceil(TILE) * layout.band_lines(columns) * size_of::<Line>(),
            None => rows * columns * size_of::<f32>(),
        }
    }

    /// Quantises a band of at most [`TILE`] rows.
    pub fn encode(self, band: &[f32], columns: usize) -> Result<Vec<u8>> {
        let quantise = || {
            let band = Tensor::from_slice(band, (band.len() / columns, columns), &Device::Cpu)?;
            QTensor::quantize(&band, self.0)?.data().map(|bytes| self.arrange(&bytes, columns))
        };
        quantise().map_err(Error::compute)
    }

    /// Makes a band of at most [`TILE`] rows of blocks.
    pub fn arrange(self, rows: &[u8], columns: usize) -> Vec<u8> {
        let Some(layout) = blocks::layout(self.0) else { return rows.to_vec() };
        let (size, count) = (self.0.type_size(), columns / self.0.block_size());
        let mut band = Vec::with_capacity(layout.band_lines(columns));
        for index in 0..count {
            let blocks = rows.chunks(size * count).map(|row| blocks::unpack(self.0, &row[index * size..]));
            layout.pack(&blocks.collect::<Vec<_>>(), &mut band);
        }
        band.into_flattened()
    }
}

pub(super) struct Matrix {
    pub shape: Shape,
    pub kernels: Kernels,
    file: Arc<Mmap>,
    place: Range<usize>,
    layout: Option<Layout>,
}

impl Matrix {
    pub fn new(file: &Arc<Mmap>, start: usize, shape: Shape, format: Format, kernels: Kernels) -> Self {
        let place = start..start + format.size(shape);
        Self { shape, kernels, file: file.clone(), place, layout: blocks::layout(format.0) }
    }

    pub fn is_exact(&self) -> bool {
        self.layout.is_none()
    }

    /// Each token's outputs, end to end.
    pub fn apply(&self, batch: &Batch) -> Vec<f32> {
        let mut outputs = vec![0.0; batch.tokens * self.shape.rows];
        self.add_to(&mut outputs, batch);
        outputs
    }

    pub fn add_to(&self, outputs: &mut [f32], batch: &Batch) {
        // A thread takes some bands, and with them a part of each token's outputs.
        let mut runs: Vec<Vec<&mut [f32]>> = (0..self.shape.rows.div_ceil(RUN * TILE)).map(|_| Vec::new()).collect();
        for output in outputs.chunks_mut(self.shape.rows) {
            runs.iter_mut().zip(output.chunks_mut(RUN * TILE)).for_each(|(run, part)| run.push(part));
        }
        runs.into_par_iter().with_max_len(1).enumerate().for_each(|(run, mut parts)| {
            let mut sums = vec![Sums::default(); batch.tokens];
            for band in 0..parts[0].len().div_ceil(TILE) {
                sums.fill(Sums::default());
                self.multiply_band(run * RUN + band, batch, &mut sums);
                for (part, Sums(sums)) in parts.iter_mut().zip(&sums) {
                    part[band * TILE..].iter_mut().zip(sums).for_each(|(output, sum)| *output += sum);
                }
            }
        });
    }

    /// Adds each token's outputs for the rows of one band to its `sums`.
    pub fn multiply_band(&self, band: usize, batch: &Batch, sums: &mut [Sums]) {
        if let Some(layout) = self.layout {
            return self.kernels.multiply(layout, self.band(layout, band), &batch.inputs, sums);
        }
        for (lane, row) in self.exact_rows().skip(band * TILE).take(TILE).enumerate() {
            for (weights, inputs) in row.chunks(TILE).zip(batch.exact.chunks(batch.tokens)) {
                for (Sums(sums), Sums(inputs)) in sums.iter_mut().zip(inputs) {
                    sums[lane] += weights.iter().zip(inputs).map(|(weight, input)| weight * input).sum::<f32>();
                }
            }
        }
    }

    pub fn row(&self, index: usize) -> Vec<f32> {
        match self.layout {
            Some(layout) => layout.row(self.band(layout, index / TILE), index % TILE),
            None => self.exact_rows().nth(index).unwrap_or_default().to_vec(),
        }
    }

    fn band(&self, layout: Layout, index: usize) -> &[Line] {
        let lines = layout.band_lines(self.shape.columns);
        &self.file[self.place.clone()].as_chunks().0[index * lines..][..lines]
    }

    fn exact_rows(&self) -> impl Iterator<Item = &[f32]> {
        bytemuck::cast_slice(&self.file[self.place.clone()]).chunks(self.shape.columns)
    }
}

#[cfg(test)]
mod tests {
    use GgmlDType::*;
    use memmap2::MmapMut;
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    /// The last band is not full, nor is the last run of bands.
    const SHAPE: Shape = Shape { rows: 299, columns: 512 };

    fn random(count: usize, seed: u64) -> Vec<f32> {
        let mut random = StdRng::seed_from_u64(seed);
        (0..count).map(|_| random.random_range(-1.0..1.0)).collect()
    }

    fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32, kind: GgmlDType) {
        assert_eq!(actual.len(), expected.len());
        for (actual, expected) in actual.iter().zip(expected) {
            assert!((actual - expected).abs() < tolerance, "{kind:?}: {actual} is not {expected}");
        }
    }

    #[test]
    fn every_kind_of_block_holds_the_weights_that_candle_reads_from_it() {
        let weights = random(SHAPE.rows * SHAPE.columns, 1);
        let tensor = Tensor::from_slice(&weights, (SHAPE.rows, SHAPE.columns), &Device::Cpu).unwrap();
        for kind in [Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2K, Q3K, Q4K, Q5K, Q6K, F32] {
            let rows = QTensor::quantize(&tensor, kind).unwrap().dequantize(&Device::Cpu).unwrap();
            let rows: Vec<Vec<f32>> = rows.to_vec2().unwrap();
            let bands = weights.chunks(TILE * SHAPE.columns).map(|band| Format(kind).encode(band, SHAPE.columns));
            let mut file = MmapMut::map_anon(Format(kind).size(SHAPE)).unwrap();
            file.copy_from_slice(&bands.collect::<Result<Vec<_>>>().unwrap().concat());
            let file = Arc::new(file.make_read_only().unwrap());
            let matrix = Matrix::new(&file, 0, SHAPE, Format(kind), Kernels::available()[0]);

            for (index, row) in rows.iter().enumerate() {
                assert_close(&matrix.row(index), row, 1e-6, kind);
            }
            let inputs = random(5 * SHAPE.columns, 2);
            let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum();
            let expected: Vec<f32> =
                inputs.chunks(SHAPE.columns).flat_map(|input| rows.iter().map(move |row| dot(row, input))).collect();
            let tolerance = if kind == F32 { 1e-4 } else { 0.15 };
            assert_close(&matrix.apply(&Batch::new(&inputs, &[&matrix])), &expected, tolerance, kind);
        }
    }
}
