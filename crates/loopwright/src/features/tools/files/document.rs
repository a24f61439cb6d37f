//! A file's text, apart from the conventions that it is stored in: byte-order mark, encoding and line ends.

use std::collections::{HashMap, VecDeque};

use bstr::ByteSlice;

const BOM: &str = "\u{feff}";
/// As much as git looks at to tell text from binary.
const SNIFFED_BYTES: usize = 8000;

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    /// UTF-8, or an encoding that we do not know and pass through byte for byte.
    Bytes,
    Utf16Little,
    Utf16Big,
}

/// A text file's content.
pub(super) struct Document {
    /// With no byte-order mark, and lines that end in LF or CRLF. It need not be valid UTF-8.
    pub body: Vec<u8>,
    encoding: Encoding,
    has_bom: bool,
    /// Every line ends in a lone CR, as some spreadsheets still write.
    ends_in_cr: bool,
}

impl Document {
    /// `None` if the bytes are not text.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (encoding, mut body) = match bytes {
            [0xFF, 0xFE, ..] => (Encoding::Utf16Little, from_utf16(bytes, u16::from_le_bytes)?),
            [0xFE, 0xFF, ..] => (Encoding::Utf16Big, from_utf16(bytes, u16::from_be_bytes)?),
            _ => (Encoding::Bytes, bytes.to_vec()),
        };
        let has_bom = body.starts_with_str(BOM);
        if has_bom {
            body.drain(..BOM.len());
        }
        let ends_in_cr = !body.contains(&b'\n') && body.contains(&b'\r');
        if ends_in_cr {
            body = body.replace("\r", "\n");
        }
        (!looks_binary(&body)).then_some(Self { body, encoding, has_bom, ends_in_cr })
    }

    /// The bytes of a file that holds `body` in this document's conventions.
    pub fn encode(&self, body: &[u8]) -> Vec<u8> {
        let bom = if self.has_bom && !body.starts_with_str(BOM) { BOM } else { "" };
        let mut bytes = [bom.as_bytes(), body].concat();
        if self.ends_in_cr {
            bytes = bytes.replace("\n", "\r");
        }
        match self.encoding {
            Encoding::Bytes => bytes,
            Encoding::Utf16Little => bytes.to_str_lossy().encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Encoding::Utf16Big => bytes.to_str_lossy().encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}

pub(super) fn looks_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(SNIFFED_BYTES)].contains(&0)
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<Vec<u8>> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok().map(String::into_bytes)
}

/// A line's text and its line end, which is empty on a last line that has none.
fn split_lines(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    text.lines().zip(text.lines_with_terminator()).map(|(line, whole)| whole.split_at(line.len()))
}

/// The first line end in `text`.
pub(super) fn first_line_end(text: &[u8]) -> Option<&[u8]> {
    split_lines(text).next().map(|(_, end)| end).filter(|end| !end.is_empty())
}

/// `new` with the line ends of the `old` text that it replaces.
///
/// A line that was there before keeps its own end, so a file with mixed ends shows no false changes.
/// Any other line ends as the one above it, and the first in `first_end`.
pub(super) fn with_line_ends_of(old: &[u8], new: &str, first_end: &[u8]) -> Vec<u8> {
    let mut ends_by_line = HashMap::<_, VecDeque<_>>::new();
    for (line, end) in split_lines(old).filter(|(_, end)| !end.is_empty()) {
        ends_by_line.entry(line).or_default().push_back(end);
    }
    let mut result = Vec::with_capacity(new.len());
    let mut end = first_end;
    for (line, written_end) in split_lines(new.as_bytes()) {
        result.extend(line);
        if !written_end.is_empty() {
            end = ends_by_line.get_mut(line).and_then(VecDeque::pop_front).unwrap_or(end);
            result.extend(end);
        }
    }
    result
}
