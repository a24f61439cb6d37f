//! Why a search can miss words that the user sees in a file.

use std::path::Path;

use regex::RegexBuilder;

use super::disk::MOST_BYTES;
use super::walk::{self, Walk};
use loopwright::text;

/// How far the search for a look-alike goes.
const MOST_VISITED: usize = 2_000;
const LARGEST_VISITED: u64 = 1 << 20;

/// Whether a regex names only ASCII, which is the same in nearly every encoding.
pub(super) fn is_ascii(pattern: &str) -> bool {
    pattern.is_ascii() && !["\\p", "\\u", "\\x"].iter().any(|escape| pattern.contains(escape))
}

pub(super) fn is_inexact(path: &Path) -> bool {
    text::read_bytes(path, MOST_BYTES).is_ok_and(|bytes| !text::decode(&bytes).is_exact)
}

/// The first line that `pattern` would match but for a character that only looks the same.
pub(super) fn look_alike(walk: &Walk, pattern: &str) -> Option<String> {
    // Plain words are seldom mistaken, and are what most searches are for.
    if pattern.is_ascii() && !pattern.contains([' ', '\'', '"', '-']) {
        return None;
    }
    let regex = RegexBuilder::new(&text::folded(pattern)).build().ok()?;
    let files = walk.entries(None).take(MOST_VISITED).filter(|entry| !entry.path_is_symlink());
    files.filter(|entry| walk.scope.masked(entry.path()).is_none()).find_map(|entry| {
        let content = text::read(entry.path(), LARGEST_VISITED).ok()?;
        let mut lines = content.lines().zip(1..).filter(|(line, _)| !line.is_ascii() || !pattern.is_ascii());
        lines.find_map(|(line, number)| {
            let plain = text::folded(line);
            let found = regex.find(&plain)?.as_str();
            let (_, difference) = text::look_alike(line, pattern).or_else(|| text::look_alike(line, found))?;
            Some(format!("{}:{number} looks the same, but has {difference}.", walk::label(&walk.scope, &entry)))
        })
    })
}
