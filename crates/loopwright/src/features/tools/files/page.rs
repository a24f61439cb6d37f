//! Takes one page out of a text of any size, holding no more than the page in memory.

use std::io::{self, BufRead, Read};

use bstr::ByteSlice;

use super::NOTE_BYTES;

/// A place in a text. Both count from 1, and the column is in bytes.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub line: usize,
    pub column: usize,
}

pub(super) struct Page {
    pub text: String,
    /// Some bytes were not UTF-8, and are shown as U+FFFD.
    pub lossy: bool,
    /// Where the next page starts, unless this is the last.
    pub next: Option<Place>,
}

/// Up to `most_lines` from `start`, in `room` bytes with a note. The text is empty if `start` is past the end.
///
/// Each line takes up `margin` bytes more, for its number.
pub(super) fn take(
    mut reader: impl BufRead,
    start: Place,
    most_lines: usize,
    room: usize,
    margin: usize,
) -> io::Result<Page> {
    for _ in 1..start.line {
        if reader.skip_until(b'\n')? == 0 {
            break;
        }
    }
    io::copy(&mut reader.by_ref().take(start.column as u64 - 1), &mut io::sink())?;
    // One byte more than fits tells whether the text goes on.
    let mut window = Vec::new();
    reader.take(room as u64 + 1).read_to_end(&mut window)?;

    let wanted: usize = window.lines_with_terminator().take(most_lines).map(<[u8]>::len).sum();
    let needs_no_note = wanted == window.len() && window.is_utf8() && fitting(&window, room, margin) == wanted;
    let fitting =
        if needs_no_note { wanted } else { fitting(&window[..wanted], room.saturating_sub(NOTE_BYTES), margin) };
    // A page ends at a line end, unless it is part of a line that is longer than a page.
    let last_line_end = window[..fitting].rfind_byte(b'\n').filter(|_| fitting < wanted);
    let shown = &window[..last_line_end.map_or(fitting, |at| at + 1)];

    let next = match shown.find_iter("\n").count() {
        0 => Place { line: start.line, column: start.column.saturating_add(shown.len()) },
        lines => Place { line: start.line + lines, column: 1 },
    };
    Ok(Page {
        text: shown.to_str_lossy().into_owned(),
        lossy: !shown.is_utf8(),
        next: (shown.len() < window.len()).then_some(next),
    })
}

/// How many of `bytes` make whole characters that fit in `room`. A bad byte takes up three.
fn fitting(bytes: &[u8], room: usize, margin: usize) -> usize {
    let mut used = margin;
    let first_too_many = bytes.char_indices().find(|(_, _, character)| {
        used += character.len_utf8() + if *character == '\n' { margin } else { 0 };
        used > room
    });
    first_too_many.map_or(bytes.len(), |(start, _, _)| start)
}
