//! What the model is told of a file that it has just changed.

use std::path::Path;
use std::time::Duration;

use bstr::ByteSlice;
use similar::TextDiff;

use super::{NOTE_BYTES, counted, numbering, syntax};
use loopwright::{Scope, text};

const LINES_AROUND: usize = 2;
const MOST_LINES: usize = 40;
const LINE_BYTES: usize = 240;

/// The lines of `new` that differ from `old`, with their numbers and their neighbours.
pub(super) fn lines(scope: &Scope, old: &[u8], new: &[u8]) -> String {
    let texts = [old, new].map(<[u8]>::to_str_lossy);
    let [old, new] = texts.each_ref().map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_slices(&old, &new);
    let hunks = diff.grouped_ops(LINES_AROUND);
    let ranges = hunks.iter().filter_map(|ops| Some(ops.first()?.new_range().start..ops.last()?.new_range().end));

    let (mut shown, mut left_out) = (String::new(), 0);
    let mut room = MOST_LINES.min(scope.output_limit().saturating_sub(NOTE_BYTES) / LINE_BYTES);
    for range in ranges {
        let taken = range.len().min(room);
        (room, left_out) = (room - taken, left_out + range.len() - taken);
        if taken > 0 && !shown.is_empty() {
            shown += "\n--";
        }
        let hunk = new[range.start..][..taken].concat();
        for line in numbering::add(scope, &hunk, range.start + 1).lines() {
            shown += &format!("\n{}{}", text::head(line, LINE_BYTES), if line.len() > LINE_BYTES { "…" } else { "" });
        }
    }
    if left_out > 0 {
        shown += &format!("\n[And {} more.]", counted(left_out, "line"));
    }
    shown
}

/// What the change has done by mistake, it seems. It is no refusal, because the next edit may mend it.
///
/// `put_in` is the model's own text, and the others are the file's.
pub(super) fn warnings(path: &Path, old: &[u8], new: &[u8], put_in: &str) -> String {
    let mut warnings = String::new();
    if let Some((language, fault)) = syntax::newly_broken(path, old, new) {
        warnings += &format!(" But it is no longer valid {language}: {fault}. Read it and fix that.");
    }
    if numbering::is_numbered(put_in) && numbering::strip(&old.to_str_lossy()).is_none() {
        warnings +=
            " Your lines start with numbers, which are now in the file. If they came from read_file, take them out.";
    }
    warnings
}
