//! Reads the header of a GGUF file: a model's settings, its tokenizer, and where its tensors are.
//!
//! candle's reader would not do: it panics on some damaged files, and at a kind of tensor that it
//! does not know, it cannot say which kind or what model.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Take};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::error::Result;

/// Real headers have about ten megabytes. A damaged one must not have all the weights read as its values.
const MAX_HEADER: u64 = 1 << 26;
const MAX_ARRAY: u64 = 1 << 21;

pub(crate) struct Gguf {
    pub path: PathBuf,
    pub tensors: BTreeMap<String, Tensor>,
    settings: BTreeMap<String, Value>,
}

#[derive(Clone)]
pub(crate) struct Tensor {
    /// ggml's number for how its weights are stored.
    pub kind: u32,
    /// Rows before columns.
    pub shape: Vec<usize>,
    /// Where it starts in the file.
    pub start: u64,
}

impl Gguf {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io(path))?;
        Header(BufReader::new(file).take(MAX_HEADER)).read(path).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::damaged(path, "its header is cut short"),
            io::ErrorKind::InvalidData => Error::damaged(path, error),
            io::ErrorKind::Unsupported => Error::Unsupported(format!("{} {error}", path.display())),
            _ => Error::io(path)(error),
        })
    }

    /// Null, if the file has no such setting.
    pub fn get(&self, key: &str) -> &Value {
        self.settings.get(key).unwrap_or(&Value::Null)
    }

    pub fn require<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<T> {
        T::deserialize(self.get(key)).map_err(|_| Error::damaged(&self.path, format!("it has no usable {key}")))
    }
}

struct Header(Take<BufReader<File>>);

impl Header {
    fn read(mut self, path: &Path) -> io::Result<Gguf> {
        let unsupported = |reason: String| Err(io::Error::new(io::ErrorKind::Unsupported, reason));
        if self.bytes()? != *b"GGUF" {
            return unsupported("is no GGUF file".into());
        }
        let version = self.u32()?;
        if !(2..=3).contains(&version) {
            return unsupported(format!("is of GGUF version {version}, where 2 and 3 are supported"));
        }
        let (tensor_count, setting_count) = (self.count(MAX_ARRAY)?, self.count(MAX_ARRAY)?);
        let mut gguf = Gguf { path: path.to_owned(), tensors: BTreeMap::new(), settings: BTreeMap::new() };
        for _ in 0..setting_count {
            let (key, kind) = (self.text()?, self.u32()?);
            gguf.settings.insert(key, if kind == 9 { self.array()? } else { self.value(kind)? });
        }
        for _ in 0..tensor_count {
            let (name, dimensions) = (self.text()?, self.u32()?);
            let shape = (0..dimensions).map(|_| Ok(self.count(u32::MAX.into())? as usize));
            let mut shape = shape.collect::<io::Result<Vec<_>>>()?;
            shape.reverse();
            gguf.tensors.insert(name, Tensor { shape, kind: self.u32()?, start: self.count(1 << 50)? });
        }
        let alignment = gguf.get("general.alignment").as_u64().unwrap_or(32);
        if !alignment.is_power_of_two() {
            return Err(invalid("its alignment is no power of two"));
        }
        let data_start = (MAX_HEADER - self.0.limit()).next_multiple_of(alignment);
        gguf.tensors.values_mut().for_each(|tensor| tensor.start += data_start);
        Ok(gguf)
    }

    fn array(&mut self) -> io::Result<Value> {
        let kind = self.u32()?;
        (0..self.count(MAX_ARRAY)?).map(|_| self.value(kind)).collect()
    }

    fn value(&mut self, kind: u32) -> io::Result<Value> {
        Ok(match kind {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            6 => f32::from_le_bytes(self.bytes()?).into(),
            7 => (self.bytes()? != [0]).into(),
            8 => self.text()?.into(),
            10 => u64::from_le_bytes(self.bytes()?).into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            12 => f64::from_le_bytes(self.bytes()?).into(),
            _ => return Err(invalid("a setting is of no known type")),
        })
    }

    fn text(&mut self) -> io::Result<String> {
        let mut bytes = vec![0; self.count(MAX_HEADER)? as usize];
        self.0.read_exact(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn count(&mut self, limit: u64) -> io::Result<u64> {
        let count = u64::from_le_bytes(self.bytes()?);
        if count <= limit { Ok(count) } else { Err(invalid("a size in its header is far too big")) }
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }
}

fn invalid(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}
