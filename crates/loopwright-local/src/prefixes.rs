//! Keeps the KV cache of fixed prefixes on disk, so that a new process need not read them again.
//!
//! A file holds the model's fingerprint, the token count, the tokens, the cache and a checksum.
//! It is only ever a shortcut: when anything here fails, the prompt is read in the ordinary way.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::model::{Fingerprint, KvCache};

/// Marks our files, so that eviction spares all others in a folder that the caller chose.
const SUFFIX: &str = ".kv-prefix";

/// Fewer tokens than this are read about as fast as a file is.
const MIN_TOKENS: usize = 16;

/// How many tokens two sequences have in common at their start.
pub(crate) fn shared_len(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

pub(crate) struct Prefixes {
    folder: PathBuf,
    max_bytes: u64,
    model: Fingerprint,
}

impl Prefixes {
    pub fn new(folder: PathBuf, max_bytes: u64, model: Fingerprint) -> Self {
        Self { folder, max_bytes, model }
    }

    /// Loads the file that shares most with `prefix`, if that is more than `cache` does.
    pub fn restore(&self, prefix: &[u32], cache: &mut KvCache) {
        let in_memory = shared_len(cache.tokens(), prefix);
        if self.max_bytes == 0 || in_memory + MIN_TOKENS > prefix.len() {
            return;
        }
        let candidates = self.entries().filter_map(|path| {
            let (tokens, file) = self.open(&path).ok()?;
            Some((shared_len(&tokens, prefix), tokens, file, path))
        });
        let Some((shared, tokens, mut file, path)) = candidates.max_by_key(|found| found.0) else {
            return;
        };
        if shared < in_memory + MIN_TOKENS {
            return;
        }
        if let Ok(restored) = read_cache(&mut file, tokens, cache) {
            *cache = restored;
            let _ = file.get_ref().set_modified(SystemTime::now());
        } else {
            let _ = fs::remove_file(path);
        }
    }

    /// Writes all that `cache` holds, and makes room for it.
    pub fn save(&self, cache: &KvCache) {
        let size: usize = cache.pages().map(|page| page.bytes().len()).sum();
        if cache.tokens().len() >= MIN_TOKENS && size as u64 <= self.max_bytes {
            let _ = self.write(cache);
            self.evict();
        }
    }

    fn entries(&self) -> impl Iterator<Item = PathBuf> {
        let paths = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        paths.map(|entry| entry.path()).filter(|path| path.to_string_lossy().ends_with(SUFFIX))
    }

    /// Reads a file as far as its tokens.
    fn open(&self, path: &Path) -> io::Result<(Vec<u32>, BufReader<File>)> {
        let mut file = BufReader::new(File::open(path)?);
        let (mut model, mut count) = (Fingerprint::default(), [0; 4]);
        file.read_exact(&mut model)?;
        file.read_exact(&mut count)?;
        let count = u32::from_ne_bytes(count);
        // A damaged count must not turn into a huge allocation.
        if model != self.model || u64::from(count) * 64 > file.get_ref().metadata()?.len() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut tokens = vec![0; count as usize];
        file.read_exact(bytemuck::cast_slice_mut(&mut tokens))?;
        Ok((tokens, file))
    }

    fn write(&self, cache: &KvCache) -> io::Result<()> {
        // The tokens spell out the system text, so both folder and file are the owner's alone.
        let mut folder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.folder)?;
        // With the suffix, what a killed process leaves behind is evicted like any other file.
        let temporary = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.folder)?;

        let tokens: &[u8] = bytemuck::cast_slice(cache.tokens());
        let name = Sha256::new().chain_update(self.model).chain_update(tokens).finalize();
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(tokens);
        let mut file = BufWriter::new(temporary);
        file.write_all(&self.model)?;
        file.write_all(&(cache.tokens().len() as u32).to_ne_bytes())?;
        file.write_all(tokens)?;
        for page in cache.pages() {
            checksum.update(page.bytes());
            file.write_all(page.bytes())?;
        }
        file.write_all(&checksum.finalize().to_ne_bytes())?;
        file.into_inner()?.persist(self.folder.join(format!("{name:x}{SUFFIX}")))?;
        Ok(())
    }

    fn evict(&self) {
        let mut files: Vec<_> = (self.entries())
            .filter_map(|path| {
                let metadata = path.metadata().ok()?;
                Some((metadata.modified().ok()?, metadata.len(), path))
            })
            .collect();
        files.sort();
        let mut total = 0;
        for (_, size, path) in files.into_iter().rev() {
            total += size;
            if total > self.max_bytes {
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn read_cache(file: &mut impl Read, tokens: Vec<u32>, like: &KvCache) -> io::Result<KvCache> {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(bytemuck::cast_slice(&tokens));
    let cache = like.filled(tokens, |page| file.read_exact(page).map(|()| checksum.update(page)))?;
    let mut expected = [0; 4];
    file.read_exact(&mut expected)?;
    if checksum.finalize().to_ne_bytes() != expected {
        return Err(io::ErrorKind::InvalidData.into());
    }
    Ok(cache)
}
