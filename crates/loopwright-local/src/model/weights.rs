//! Quantises a model once and lays it out for the kernels, in a file that later starts only have to map.
//!
//! The file is a fingerprint, the matrices in the order of [`plan`], and a checksum. The plan
//! follows from the model's shape, so the file needs no index.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::Config;
use super::checkpoint::{Checkpoint, Rows};
use super::gguf::ROPE_DIVISORS;
use super::matrix::{Format, Matrix, Shape};
use crate::error::{Result, proceed};
use crate::files::{Files, Gguf, lock};
use crate::kernels::{Kernels, TILE};
use crate::options::OnProgress;
use crate::{Error, Precision, Progress};

/// Raise this when the layout of a cached file, or the arithmetic behind a KV cache, changes.
const FORMAT_VERSION: u32 = 2;

/// Every matrix starts on a cache line.
const ALIGN: usize = 64;

/// Rows quantised between two reports of progress.
const SLAB: usize = 16 * TILE;

/// Stands for one model at one precision.
pub(crate) type Fingerprint = [u8; 32];

pub(crate) struct Weights {
    pub fingerprint: Fingerprint,
    file: Arc<Mmap>,
    entries: HashMap<String, Entry>,
}

#[derive(Debug)]
struct Entry {
    name: String,
    shape: Shape,
    format: Format,
    start: usize,
}

impl Entry {
    fn end(&self) -> usize {
        (self.start + self.format.size(self.shape)).next_multiple_of(ALIGN)
    }
}

impl Weights {
    pub fn are_quantised(files: &Files, precision: Precision) -> bool {
        path(files, precision).is_file()
    }

    pub fn load(
        files: &Files,
        gguf: Option<&Gguf>,
        config: &Config,
        precision: Precision,
        on_progress: &mut OnProgress,
    ) -> Result<Self> {
        // Safetensors are opened only to be quantised, as they may have been deleted since.
        let in_gguf = gguf.map(Checkpoint::from_gguf).transpose()?;
        let entries = plan(config, precision, in_gguf.as_ref());
        if let Some(gguf) = gguf.filter(|gguf| gguf.tensors.len() != entries.len()) {
            return Err(Error::damaged(&gguf.path, "its tensors are not those that its settings call for"));
        }
        let version = files.version(on_progress)?;
        let identity = format!("{FORMAT_VERSION} {version} {config:?} {entries:?}");
        let fingerprint: Fingerprint = Sha256::digest(identity).into();
        let path = path(files, precision);
        let open = || open_if_intact(&path, &fingerprint, entries.last().map_or(0, Entry::end));

        let mut file = open();
        if file.is_none() {
            let checkpoint =
                in_gguf.map_or_else(|| Checkpoint::from_safetensors(&files.checkpoint(on_progress)?), Ok)?;
            let _lock = lock(&path.with_extension("lock"), on_progress)?;
            // Whoever held the lock may have done the work.
            file = open();
            if file.is_none() {
                let partial = path.with_extension("partial");
                quantise(&checkpoint, &entries, &fingerprint, &partial, on_progress).inspect_err(|_| {
                    let _ = fs::remove_file(&partial);
                })?;
                fs::rename(&partial, &path).map_err(Error::io(&path))?;
                file = open();
            }
        }
        let file = file.ok_or_else(|| Error::io(&path)(std::io::Error::other("it does not read back")))?;
        let entries = entries.into_iter().map(|entry| (entry.name.clone(), entry)).collect();
        Ok(Self { fingerprint, file: Arc::new(file), entries })
    }

    pub(super) fn matrix(&self, name: &str, kernels: Kernels) -> Matrix {
        let entry = &self.entries[&format!("{name}.weight")];
        Matrix::new(&self.file, entry.start, entry.shape, entry.format, kernels)
    }

    pub(super) fn rope_divisors(&self, kernels: Kernels) -> Vec<f32> {
        let is_there = self.entries.contains_key(&format!("{ROPE_DIVISORS}.weight"));
        if is_there { self.matrix(ROPE_DIVISORS, kernels).row(0) } else { Vec::new() }
    }
}

/// Versions have a file each, so that two of them in use by turns do not undo each other's work.
fn path(files: &Files, precision: Precision) -> PathBuf {
    files.derived_folder().join(format!("{precision:?}-{FORMAT_VERSION}.weights").to_lowercase())
}

/// Lists the model's tensors, and gives each its format and its place in the file.
fn plan(config: &Config, precision: Precision, gguf: Option<&Checkpoint>) -> Vec<Entry> {
    use Precision::{Auto, Eight, Four, Full};
    let (hidden, inner) = (config.hidden_size, config.intermediate_size);
    let queries = config.num_attention_heads * config.head_size();
    let keys = config.kv_heads() * config.head_size();

    // Each with the lowest precision that it tolerates. Keys and values are small, and all of attention depends on them.
    let mut tensors = vec![
        ("model.embed_tokens".to_owned(), config.vocab_size, hidden, Eight),
        ("model.norm".to_owned(), 1, hidden, Full),
    ];
    if !config.is_tied() {
        tensors.push(("lm_head".to_owned(), config.vocab_size, hidden, Eight));
    }
    if gguf.is_some_and(|gguf| gguf.has(&format!("{ROPE_DIVISORS}.weight"))) {
        tensors.push((ROPE_DIVISORS.to_owned(), 1, config.head_size() / 2, Full));
    }
    for layer in 0..config.num_hidden_layers {
        let parts = [
            ("input_layernorm", 1, hidden, Full),
            ("self_attn.q_proj", queries, hidden, Four),
            ("self_attn.k_proj", keys, hidden, Eight),
            ("self_attn.v_proj", keys, hidden, Eight),
            ("self_attn.o_proj", hidden, queries, Four),
            ("post_attention_layernorm", 1, hidden, Full),
            ("mlp.gate_proj", inner, hidden, Four),
            ("mlp.up_proj", inner, hidden, Four),
            ("mlp.down_proj", hidden, inner, Four),
        ];
        let head_norms = ["self_attn.q_norm", "self_attn.k_norm"].map(|name| (name, 1, config.head_size(), Full));
        let parts = parts.into_iter().chain(head_norms.into_iter().filter(|_| config.has_head_norms()));
        tensors.extend(
            parts.map(|(name, rows, columns, fewest)| (format!("model.layers.{layer}.{name}"), rows, columns, fewest)),
        );
    }

    let count: usize = tensors.iter().map(|(_, rows, columns, _)| rows * columns).sum();
    let mut entries: Vec<Entry> = Vec::new();
    for (name, rows, columns, fewest) in tensors {
        let precision = match (precision, fewest) {
            (Full, _) | (_, Full) => Full,
            (Eight, _) | (_, Eight) => Eight,
            (Auto, _) if count < 1_000_000_000 || gguf.is_some() => Eight,
            _ => Four,
        };
        let name = format!("{name}.weight");
        let format = gguf.and_then(|gguf| gguf.blocks(&name)).map_or(Format::choose(precision, columns), Format);
        let start = entries.last().map_or(ALIGN, Entry::end);
        entries.push(Entry { name, shape: Shape { rows, columns }, format, start });
    }
    entries
}

fn open_if_intact(path: &Path, fingerprint: &Fingerprint, size: usize) -> Option<Mmap> {
    let file = File::open(path).ok()?;
    // SAFETY: a mapped file must not change. Ours is complete before it gets this name, and is
    // only ever replaced by a rename, which leaves existing maps with the old content.
    #[allow(unsafe_code)]
    let map = unsafe { Mmap::map(&file) }.ok()?;
    // Each token passes over all of it, and with small pages the CPU would look up half a million addresses.
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    let (body, expected) = map.split_at_checked(size)?;
    // A flipped bit would give wrong answers and no error. The pass also pages the weights in.
    (body.starts_with(fingerprint) && checksum(body).to_le_bytes() == expected).then_some(map)
}

fn checksum(bytes: &[u8]) -> u32 {
    let parts = bytes.par_chunks(1 << 24).map(|part| {
        let mut sum = crc32fast::Hasher::new();
        sum.update(part);
        sum
    });
    let whole = parts.reduce(crc32fast::Hasher::new, |mut first, second| {
        first.combine(&second);
        first
    });
    whole.finalize()
}

fn quantise(
    checkpoint: &Checkpoint,
    entries: &[Entry],
    fingerprint: &Fingerprint,
    path: &Path,
    on_progress: &mut OnProgress,
) -> Result<()> {
    // Linux caches a file in pages no bigger than the writes that made it.
    let mut file = BufWriter::with_capacity(1 << 26, File::create(path).map_err(Error::io(path))?);
    let mut sum = crc32fast::Hasher::new();
    let mut write = |bytes: &[u8]| {
        sum.update(bytes);
        file.write_all(bytes).map_err(Error::io(path))
    };
    write(fingerprint)?;
    write(&[0; ALIGN - size_of::<Fingerprint>()])?;

    let total = entries.iter().map(|entry| (entry.shape.rows * entry.shape.columns) as u64).sum();
    let mut done = 0;
    for entry in entries {
        let Shape { rows, columns } = entry.shape;
        for first in (0..rows).step_by(SLAB) {
            let slab = first..rows.min(first + SLAB);
            let bands: Vec<_> = match checkpoint.read(&entry.name, entry.shape, slab.clone())? {
                Rows::Floats(floats) => {
                    let bands = floats.par_chunks(TILE * columns).map(|band| entry.format.encode(band, columns));
                    bands.collect::<Result<_>>()?
                }
                Rows::Blocks(bytes) => {
                    let bands = bytes.par_chunks(bytes.len() / slab.len() * TILE);
                    bands.map(|band| entry.format.arrange(band, columns)).collect()
                }
            };
            write(&bands.concat())?;
            done += (slab.len() * columns) as u64;
            proceed(on_progress(Progress::Quantising { done, total }))?;
        }
        write(&vec![0; entry.end() - entry.start - entry.format.size(entry.shape)])?;
    }
    // No sync: after a power cut the checksum fails, and the file is made again.
    file.write_all(&sum.finalize().to_le_bytes()).and_then(|()| file.flush()).map_err(Error::io(path))
}
