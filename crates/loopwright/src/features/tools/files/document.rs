//! A file's text, apart from the conventions that it is stored in: byte-order mark, encoding and line ends.

use std::collections::{HashMap, VecDeque};

use bstr::ByteSlice;

use loopwright::text::{self, Decoded, Form};

/// As much as git looks at to tell text from binary.
const SNIFFED_BYTES: usize = 8000;

/// A text file's content.
pub(super) struct Document {
    /// UTF-8 with no byte-order mark, and lines that end in LF or CRLF. Unless `is_exact`, the bytes as they are.
    pub body: Vec<u8>,
    /// If not, its encoding is unknown, and only its ASCII can be shown and changed.
    pub is_exact: bool,
    form: Form,
    /// Every line ends in a lone CR, as some spreadsheets still write.
    ends_in_cr: bool,
}

impl Document {
    /// `None` if the bytes are not text.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let Decoded { text, is_exact, form } = text::decode(bytes);
        let mut body = if is_exact { text.into_owned().into_bytes() } else { bytes.to_vec() };
        let ends_in_cr = !body.contains(&b'\n') && body.contains(&b'\r');
        if ends_in_cr {
            body = body.replace("\r", "\n");
        }
        (!looks_binary(&body)).then_some(Self { body, is_exact, form, ends_in_cr })
    }

    /// The bytes of a file that holds `text` instead, with this one's line ends too.
    pub fn rewritten(&self, text: &str) -> Vec<u8> {
        match first_line_end(&self.body) {
            Some(end) => self.encode(&with_line_ends_of(&self.body, text, end)),
            None => self.encode(text.as_bytes()),
        }
    }

    /// The bytes of a file that holds `body` in this document's conventions.
    pub fn encode(&self, body: &[u8]) -> Vec<u8> {
        let body = if self.ends_in_cr { body.replace("\n", "\r") } else { body.to_vec() };
        if self.is_exact { self.form.encode(&body.to_str_lossy()) } else { body }
    }
}

pub(super) fn looks_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(SNIFFED_BYTES)].contains(&0)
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
