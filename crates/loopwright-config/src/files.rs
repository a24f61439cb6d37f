//! Reading and writing the user's files, with errors that name them.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use loopwright::text::{self, NOT_UTF8};
use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// The usual limit on an input, in MB.
pub const MAX_TEXT_MB: u64 = 64;
const MAX_SETTINGS_MB: u64 = 1;

/// A text file of up to [`MAX_TEXT_MB`] that the user has named, which may be a pipe.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_bytes(path.display(), File::open(path), MAX_TEXT_MB)?;
    match text::decode(&bytes).is_exact {
        true => decode(path.display(), &bytes),
        false => Err(Error::usage(format!("cannot read {}: it {NOT_UTF8}", path.display()))),
    }
}

/// One of our own files of settings. `None` if there is no such file.
pub fn read_if_exists(path: &Path) -> Result<Option<String>> {
    match text::read(path, MAX_SETTINGS_MB << 20) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        text => text.map(Some).map_err(|error| Error::usage(format!("cannot read {}: {error}", path.display()))),
    }
}

/// A file of settings that other programs read too. The error says only why not.
pub(crate) fn read_settings(path: &Path) -> std::result::Result<String, String> {
    text::read(path, MAX_SETTINGS_MB << 20).map_err(|error| error.to_string())
}

/// The fields in the text of a TOML or JSON file.
pub(crate) fn parse_settings(path: &Path, text: &str) -> std::result::Result<Map<String, Value>, String> {
    if path.extension().is_some_and(|extension| extension == "toml") && !text.starts_with('{') {
        // Only the message: the error's full form quotes the line, which may hold a key.
        let line = |error: &toml::de::Error| text[..error.span().map_or(0, |span| span.start)].split('\n').count();
        return toml::from_str(text)
            .map_err(|error| format!("it is not TOML ({}, in line {}); fix it", error.message(), line(&error)));
    }
    match jsonc_parser::parse_to_serde_value(text, &Default::default()) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(Value::Null) => Ok(Map::new()),
        Ok(_) => Err("it is not a JSON object; fix it".to_owned()),
        Err(error) => Err(format!("it is not JSON ({error}); fix it")),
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

/// Text for the model. If it is not UTF-8, a last line says so: a log or a diff is still of use.
pub fn decode(name: impl Display, bytes: &[u8]) -> Result<String> {
    match text::decode(bytes) {
        decoded if decoded.text.contains('\0') => {
            Err(Error::usage(format!("cannot read {name}: it is not text; save it as UTF-8")))
        }
        decoded if decoded.is_exact => Ok(decoded.text.into_owned()),
        decoded => {
            Ok(format!("{}\n[Only ASCII is shown rightly above. Tell the user that {name} {NOT_UTF8}.]", decoded.text))
        }
    }
}

/// Parses the text of a JSON file, which may have comments and trailing commas.
pub fn parse_json(name: impl Display, text: &str) -> Result<Value> {
    let parsed = jsonc_parser::parse_to_serde_value(text, &Default::default());
    parsed.map_err(|error| Error::usage(format!("{name}: not JSON ({error}); fix the file")))
}

/// Replaces a file atomically. Only its owner can read it.
pub fn write_private(path: &Path, content: &str) -> Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        loopwright::storage::private_folder(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content.as_bytes())?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    write().map_err(|error| {
        Error::failed(format!("cannot write {}: {error}; check the free space and permissions there", path.display()))
    })
}
