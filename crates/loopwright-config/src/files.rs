//! Reading and writing the user's files, with errors that name them.

use std::fmt::Display;
use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::error::{Error, Result};

/// The usual limit on an input, in MB.
pub const MAX_TEXT_MB: u64 = 64;
const MAX_SETTINGS_MB: u64 = 1;

/// A text file of up to [`MAX_TEXT_MB`].
pub fn read_text(path: &Path) -> Result<String> {
    decode(path.display(), &read_bytes(path.display(), File::open(path), MAX_TEXT_MB)?)
}

/// `None` if there is no such file. `.env` is also a common name for a Python environment's folder.
pub fn read_if_exists(path: &Path) -> Result<Option<String>> {
    match File::open(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        _ if path.ends_with(".env") && path.is_dir() => Ok(None),
        file => decode(path.display(), &read_bytes(path.display(), file, MAX_SETTINGS_MB)?).map(Some),
    }
}

/// All of `source`, unless that is more than `max_mb`.
pub fn read_bytes(name: impl Display, source: io::Result<impl Read>, max_mb: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let problem = match source.and_then(|source| source.take((max_mb << 20) + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 <= max_mb << 20 => return Ok(bytes),
        Ok(_) => format!("it is larger than {max_mb} MB; use a smaller part of it"),
        Err(error) => format!("{error}; check the path and its permissions"),
    };
    Err(Error::usage(format!("cannot read {name}: {problem}")))
}

/// UTF-8, or UTF-16 with a byte order mark.
pub fn decode(name: impl Display, bytes: &[u8]) -> Result<String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err(Error::usage(format!("cannot read {name}: it is not text; save it as UTF-8")));
    }
    Ok(text.into_owned())
}

/// Parses the text of a JSON file.
pub fn parse_json(name: impl Display, text: &str) -> Result<serde_json::Value> {
    serde_json::from_str(text).map_err(|error| Error::usage(format!("{name}: not JSON ({error}); fix the file")))
}

/// Replaces a file atomically. Only its owner can read it.
pub fn write_private(path: &Path, content: &str) -> Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content.as_bytes())?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    write().map_err(|error| {
        Error::failed(format!("cannot write {}: {error}; check the free space and permissions there", path.display()))
    })
}
