//! The one place where a file's bytes become text, and text becomes bytes again.
//!
//! Text is UTF-8, or what its byte-order mark says. Any other encoding would be a guess, so it is reported instead.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::base::os::OpenAs;

/// The end of a sentence about a file that is not [exact](Decoded::is_exact).
pub const NOT_UTF8: &str = "is not UTF-8; convert it, as with `iconv -f ENCODING -t UTF-8`";

/// The text of some bytes.
#[derive(Debug, Clone)]
pub struct Decoded<'a> {
    /// Without a byte-order mark.
    pub text: Cow<'a, str>,
    /// If not, U+FFFD stands for the bytes that made no sense, and other letters beyond ASCII may be wrong too.
    pub is_exact: bool,
    /// How to store text as this was stored.
    pub form: Form,
}

/// An encoding, with or without a byte-order mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Form(Option<&'static Encoding>);

/// The text of `bytes`.
pub fn decode(bytes: &[u8]) -> Decoded<'_> {
    let (text, _, had_errors) = UTF_8.decode(bytes);
    Decoded { text, is_exact: !had_errors, form: Form(Encoding::for_bom(bytes).map(|(encoding, _)| encoding)) }
}

impl Form {
    /// The bytes that [`decode`] reads as `text`.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let Some(encoding) = self.0 else { return text.into() };
        let marked = format!("\u{feff}{}", text.strip_prefix('\u{feff}').unwrap_or(text));
        match encoding {
            _ if encoding == UTF_16LE => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ if encoding == UTF_16BE => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => marked.into_bytes(),
        }
    }
}

/// The content of an ordinary file of at most `limit` bytes. A pipe is refused unopened: that would wake its writer.
pub fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        let kind = if metadata.is_dir() { io::ErrorKind::IsADirectory } else { io::ErrorKind::InvalidInput };
        return Err(io::Error::new(kind, "it is a folder, a pipe or a device; put an ordinary file there"));
    } else if metadata.len() > limit {
        return Err(io::Error::other(format!("it is larger than {} MB; shorten it", limit >> 20)));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    std::fs::File::options().read(true).without_waiting().open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The text of a file that people write, such as settings, with LF line ends. What would be garbled is an error.
pub fn read(path: &Path, limit: u64) -> io::Result<String> {
    let bytes = read_bytes(path, limit)?;
    match decode(&bytes) {
        Decoded { text, .. } if text.contains('\0') => Err(io::Error::other("it is not text; save it as UTF-8")),
        Decoded { is_exact: false, .. } => Err(io::Error::other(format!("it {NOT_UTF8}"))),
        Decoded { text, .. } if text.contains('\r') => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        Decoded { text, .. } => Ok(text.into_owned()),
    }
}
