//! Reads a model's original weights, a few rows at a time, so that memory stays low.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::matrix::Shape;
use crate::Error;
use crate::error::Result;

pub(super) struct Checkpoint {
    shards: Vec<Shard>,
}

/// One safetensors file: the length of a JSON header, the header, then the tensors' bytes.
struct Shard {
    path: PathBuf,
    file: File,
    header: Metadata,
    data_start: u64,
}

impl Checkpoint {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let shards = paths.iter().map(|path| Shard::open(path)).collect::<Result<_>>()?;
        Ok(Self { shards })
    }

    pub fn read(&self, name: &str, shape: Shape, rows: Range<usize>) -> Result<Vec<f32>> {
        let found = self.shards.iter().find_map(|shard| Some((shard, shard.header.info(name)?)));
        let (shard, tensor) = found.ok_or_else(|| Error::Unsupported(format!("the model has no tensor {name}")))?;
        if tensor.shape != [shape.rows, shape.columns] && (shape.rows != 1 || tensor.shape != [shape.columns]) {
            return Err(Error::damaged(&shard.path, format!("{name} does not fit config.json")));
        }
        let row_bytes = shape.columns * tensor.dtype.bitsize() / 8;
        let start = shard.data_start + (tensor.data_offsets.0 + rows.start * row_bytes) as u64;
        let mut bytes = vec![0; rows.len() * row_bytes];
        let mut file = &shard.file;
        let read = file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut bytes));
        read.map_err(Error::io(&shard.path))?;
        match tensor.dtype {
            Dtype::BF16 => Ok(decode(&bytes, |bytes| bf16::from_le_bytes(bytes).to_f32())),
            Dtype::F16 => Ok(decode(&bytes, |bytes| f16::from_le_bytes(bytes).to_f32())),
            Dtype::F32 => Ok(decode(&bytes, f32::from_le_bytes)),
            other => Err(Error::Unsupported(format!("weights of type {other} are not supported"))),
        }
    }
}

fn decode<const N: usize>(bytes: &[u8], number: impl Fn([u8; N]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(number).collect()
}

impl Shard {
    fn open(path: &Path) -> Result<Self> {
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
        Ok(Self { path: path.to_owned(), file, header, data_start })
    }
}
