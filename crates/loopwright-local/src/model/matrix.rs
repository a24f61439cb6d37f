//! A matrix of weights, in whichever form this CPU multiplies fastest.

use std::sync::Arc;

use candle_core::quantized::{GgmlDType, QMatMul, QStorage, QTensor};
use candle_core::{Device, Module, Tensor};
use memmap2::Mmap;

use super::kernel::Kernel;
use super::layout::{Shape, TILE};
use super::tiles::{self, Tiles};
use crate::error::Result;
use crate::{Error, Precision};

/// How a matrix lies in the file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Format {
    blocks: GgmlDType,
    /// With a kernel, candle's blocks are rearranged into tiles before they are stored.
    kernel: Option<Kernel>,
}

impl Format {
    /// Takes more bits than asked where a row is no whole number of blocks.
    pub fn choose(precision: Precision, columns: usize) -> Self {
        let fits = |blocks: GgmlDType| columns.is_multiple_of(blocks.block_size());
        let blocks = match precision {
            Precision::Four if fits(GgmlDType::Q4K) => GgmlDType::Q4K,
            _ if precision != Precision::Full && fits(GgmlDType::Q8_0) => GgmlDType::Q8_0,
            _ => GgmlDType::F32,
        };
        Self { blocks, kernel: Kernel::detect().filter(|_| blocks != GgmlDType::F32) }
    }

    pub fn size(self, Shape { rows, columns }: Shape) -> usize {
        match self.kernel {
            Some(_) => rows.div_ceil(TILE) * tiles::band_size(self.blocks, columns),
            None => rows * columns / self.blocks.block_size() * self.blocks.type_size(),
        }
    }

    /// Quantises a band of at most [`TILE`] rows.
    pub fn encode(self, band: &[f32], columns: usize) -> Result<Vec<u8>> {
        if !band.iter().fold(true, |finite, weight| finite & weight.is_finite()) {
            return Err(Error::compute("some of its weights are not numbers"));
        }
        let quantise = || {
            let band = Tensor::from_slice(band, (band.len() / columns, columns), &Device::Cpu)?;
            QTensor::quantize(&band, self.blocks)?.data().map(|bytes| bytes.into_owned())
        };
        let blocks = quantise().map_err(Error::compute)?;
        Ok(match self.kernel {
            Some(_) => tiles::arrange(&blocks, self.blocks, columns),
            None => blocks,
        })
    }
}

pub(super) enum Matrix {
    /// Multiplied where it lies in the mapped file.
    Tiles(Tiles),
    /// Copied out of the file, and multiplied by candle. This works on any CPU.
    Blocks(QMatMul, Shape),
}

impl Matrix {
    pub fn new(file: &Arc<Mmap>, start: usize, shape: Shape, format: Format) -> Result<Self> {
        let place = start..start + format.size(shape);
        if let Some(kernel) = format.kernel {
            return Ok(Self::Tiles(Tiles { file: file.clone(), place, shape, kernel }));
        }
        QStorage::from_data(file[place].into(), &Device::Cpu, format.blocks)
            .and_then(|storage| QTensor::new(storage, (shape.rows, shape.columns)))
            .and_then(QMatMul::from_qtensor)
            .map(|matrix| Self::Blocks(matrix, shape))
            .map_err(Error::compute)
    }

    /// Multiplies the vectors that lie end to end in `inputs`, and returns the results likewise.
    pub fn apply(&self, inputs: &[f32]) -> Result<Vec<f32>> {
        match self {
            Self::Tiles(tiles) => Ok(tiles.apply(inputs)),
            Self::Blocks(matrix, Shape { columns, .. }) => {
                let inputs = Tensor::from_slice(inputs, (inputs.len() / columns, *columns), &Device::Cpu);
                to_values(inputs.and_then(|inputs| matrix.forward(&inputs)))
            }
        }
    }

    pub fn row(&self, index: u32) -> Result<Vec<f32>> {
        match self {
            Self::Tiles(tiles) => Ok(tiles.row(index as usize)),
            Self::Blocks(matrix, _) => {
                to_values(Tensor::new(&[index], &Device::Cpu).and_then(|ids| matrix.embedding(&ids)))
            }
        }
    }
}

fn to_values(tensor: candle_core::Result<Tensor>) -> Result<Vec<f32>> {
    tensor.and_then(|tensor| tensor.flatten_all()?.to_vec1()).map_err(Error::compute)
}

#[cfg(test)]
mod tests {
    use memmap2::MmapMut;
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    /// The last band is not full.
    const SHAPE: Shape = Shape { rows: 75, columns: 512 };

    fn random(count: usize, seed: u64) -> Vec<f32> {
        let mut random = StdRng::seed_from_u64(seed);
        (0..count).map(|_| random.random_range(-1.0..1.0)).collect()
    }

    fn matrix(format: Format) -> Matrix {
        let weights = random(SHAPE.rows * SHAPE.columns, 1);
        let bands = weights.chunks(TILE * SHAPE.columns);
        let bytes: Vec<_> = bands.flat_map(|band| format.encode(band, SHAPE.columns).unwrap()).collect();
        let mut file = MmapMut::map_anon(format.size(SHAPE)).unwrap();
        file.copy_from_slice(&bytes);
        Matrix::new(&Arc::new(file.make_read_only().unwrap()), 0, SHAPE, format).unwrap()
    }

    fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32, format: Format) {
        assert_eq!(actual.len(), expected.len());
        for (actual, expected) in actual.iter().zip(expected) {
            assert!((actual - expected).abs() < tolerance, "{format:?}: {actual} is not {expected}");
        }
    }

    #[test]
    fn every_kernel_multiplies_the_weights_that_candle_quantised() {
        for blocks in [GgmlDType::Q4K, GgmlDType::Q8_0] {
            let plain = matrix(Format { blocks, kernel: None });
            let rows: Vec<_> = (0..SHAPE.rows as u32).map(|row| plain.row(row).unwrap()).collect();
            for kernel in Kernel::available().map(Some).chain([None]) {
                let format = Format { blocks, kernel };
                let matrix = matrix(format);
                for (index, row) in rows.iter().enumerate() {
                    assert_close(&matrix.row(index as u32).unwrap(), row, 0.003, format);
                }
                for tokens in 1..=9 {
                    let inputs = random(tokens * SHAPE.columns, 2);
                    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum();
                    let expected: Vec<f32> = (inputs.chunks(SHAPE.columns))
                        .flat_map(|input| rows.iter().map(move |row| dot(row, input)))
                        .collect();
                    assert_close(&matrix.apply(&inputs).unwrap(), &expected, 0.15, format);
                }
            }
        }
    }
}
