//! Reads a model's original weights, a few rows at a time, so that memory stays low.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use candle_core::quantized::GgmlDType as Kind;
use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::matrix::Shape;
use super::{blocks, gguf};
use crate::Error;
use crate::error::Result;
use crate::files::Gguf;

/// The tensors, under the names that transformers gives them.
pub(super) struct Checkpoint(HashMap<String, Tensor>);

struct Tensor {
    path: PathBuf,
    start: u64,
    shape: Vec<usize>,
    /// Or the name of a type that cannot be read, which matters only if the tensor is needed.
    kind: Result<Kind, String>,
}

/// Some rows of a tensor.
pub(super) enum Rows {
    Floats(Vec<f32>),
    Blocks(Vec<u8>),
}

impl Checkpoint {
    /// A safetensors file is the length of a JSON header, the header, then the tensors' bytes.
    pub fn from_safetensors(paths: &[PathBuf]) -> Result<Self> {
        let mut tensors = HashMap::new();
        for path in paths {
            let (header, data_start) = safetensors_header(path)?;
            for (name, info) in header.tensors() {
                let kind = match info.dtype {
                    Dtype::BF16 => Ok(Kind::BF16),
                    Dtype::F16 => Ok(Kind::F16),
                    Dtype::F32 => Ok(Kind::F32),
                    other => Err(other.to_string()),
                };
                let start = data_start + info.data_offsets.0 as u64;
                tensors.insert(name, Tensor { path: path.clone(), start, shape: info.shape.clone(), kind });
            }
        }
        Ok(Self(tensors))
    }

    pub fn from_gguf(file: &Gguf) -> Result<Self> {
        let path = &file.path;
        let size = path.metadata().map_err(Error::io(path))?.len();
        let tensors = file.tensors.iter().map(|(name, tensor)| {
            let (kind, start, shape) = (gguf::kind(file, tensor.kind)?, tensor.start, tensor.shape.clone());
            let name = gguf::tensor_name(file, name)?;
            if !shape.last().is_some_and(|columns| columns.is_multiple_of(kind.block_size())) {
                return Err(Error::damaged(path, format!("the rows of {name} are no whole blocks")));
            }
            let count = shape.iter().fold(1u64, |count, &size| count.saturating_mul(size as u64));
            let bytes = (count / kind.block_size() as u64).saturating_mul(kind.type_size() as u64);
            if start.saturating_add(bytes) > size {
                return Err(Error::damaged(path, "it is shorter than its header says"));
            }
            Ok((name, Tensor { path: path.clone(), start, shape, kind: Ok(kind) }))
        });
        tensors.collect::<Result<_>>().map(Self)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The kind of block that a tensor is quantised to already, if it is.
    pub fn blocks(&self, name: &str) -> Option<Kind> {
        self.0.get(name)?.kind.clone().ok().filter(|&kind| blocks::layout(kind).is_some())
    }

    pub fn read(&self, name: &str, shape: Shape, rows: Range<usize>) -> Result<Rows> {
        let tensor = self.0.get(name).ok_or_else(|| Error::Unsupported(format!("the model has no tensor {name}")))?;
        let Tensor { path, start, .. } = tensor;
        if tensor.shape != [shape.rows, shape.columns] && (shape.rows != 1 || tensor.shape != [shape.columns]) {
            return Err(Error::damaged(path, format!("{name} does not fit the model's settings")));
        }
        let kind = tensor.kind.clone();
        let kind = kind.map_err(|kind| Error::Unsupported(format!("weights of type {kind} are not supported")))?;
        let row_bytes = shape.columns / kind.block_size() * kind.type_size();
        let mut bytes = vec![0; rows.len() * row_bytes];
        let mut read = || {
            let mut file = File::open(path)?;
            file.seek(SeekFrom::Start(start + (rows.start * row_bytes) as u64))?;
            file.read_exact(&mut bytes)
        };
        read().map_err(Error::io(path))?;
        let floats = match kind {
            Kind::BF16 => decode(&bytes, |bytes| bf16::from_le_bytes(bytes).to_f32()),
            Kind::F16 => decode(&bytes, |bytes| f16::from_le_bytes(bytes).to_f32()),
            Kind::F32 => decode(&bytes, f32::from_le_bytes),
            _ if bytes.chunks(kind.type_size()).all(|block| blocks::is_finite(kind, block)) => {
                return Ok(Rows::Blocks(bytes));
            }
            _ => vec![f32::NAN],
        };
        if !floats.iter().fold(true, |finite, weight| finite & weight.is_finite()) {
            return Err(Error::damaged(path, format!("some weights of {name} are not numbers")));
        }
        Ok(Rows::Floats(floats))
    }
}

fn decode<const N: usize>(bytes: &[u8], number: impl Fn([u8; N]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(number).collect()
}

/// Also returns where the header ends.
fn safetensors_header(path: &Path) -> Result<(Metadata, u64)> {
    let mut file = File::open(path).map_err(Error::io(path))?;
    let size = file.metadata().map_err(Error::io(path))?.len();
    let mut length = [0; 8];
    file.read_exact(&mut length).map_err(|error| Error::damaged(path, error))?;
    let length = u64::from_le_bytes(length);
    if length > size.min(1 << 27) {
        return Err(Error::damaged(path, "it is no safetensors file"));
    }
    let mut header = vec![0; length as usize];
    file.read_exact(&mut header).map_err(|error| Error::damaged(path, error))?;
    let header: Metadata = serde_json::from_slice(&header).map_err(|error| Error::damaged(path, error))?;
    let data_start = 8 + length;
    if header.data_len() as u64 != size - data_start {
        return Err(Error::damaged(path, "its size does not match its header"));
    }
    Ok((header, data_start))
}
