//! Comparing texts by line.

use std::time::{Duration, Instant};

use serde_json::Value;
use similar::{Algorithm, ChangeTag, DiffOp, DiffTag};

/// After this, a diff is right but may not be the shortest, and lines that have no author yet stay without.
const PATIENCE: Duration = Duration::from_secs(1);

/// Only a line feed ends a line, as in a patch.
fn split(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

fn compare(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + PATIENCE))
}

/// The lines that were added, and those that were removed.
pub fn counts(old: &str, new: &str) -> (usize, usize) {
    let changes = compare(&split(old), &split(new)).into_iter().filter(|step| step.tag() != DiffTag::Equal);
    changes.fold((0, 0), |(added, removed), step| (added + step.new_range().len(), removed + step.old_range().len()))
}

/// Each line after its sign, as in a patch. A number stands for so many lines that are left out, beyond the `context`.
pub fn lines(old: &str, new: &str, context: usize) -> Vec<Value> {
    let (old, new, mut lines) = (split(old), split(new), Vec::new());
    for step in compare(&old, &new) {
        let left_out = context..step.old_range().len().saturating_sub(context);
        for (place, line) in step.iter_changes(&old, &new).enumerate() {
            let (text, is_equal) = (line.value(), line.tag() == ChangeTag::Equal);
            if is_equal && left_out.contains(&place) {
                lines.extend((place == left_out.start).then(|| left_out.len().into()));
                continue;
            }
            lines.push(format!("{}{}", line.tag(), text.strip_suffix('\n').unwrap_or(text)).into());
            lines.extend((!is_equal && !text.ends_with('\n')).then(|| "\\".into()));
        }
    }
    lines
}

/// For each line of the last text, which of so many `changes` wrote it, counted from 0. `text` gives each version.
pub fn authors(changes: usize, mut text: impl FnMut(usize) -> Option<String>) -> Vec<Option<usize>> {
    let (Some(mut newer), deadline) = (text(changes), Instant::now() + PATIENCE) else { return Vec::new() };
    let mut authors = vec![None; split(&newer).len()];
    // Where each line of the newer version is in the last.
    let mut places: Vec<Option<usize>> = (0..authors.len()).map(Some).collect();
    for change in (0..changes).rev().take_while(|_| Instant::now() < deadline) {
        let Some(older) = text(change).filter(|_| places.iter().any(Option::is_some)) else { break };
        let old = split(&older);
        let mut earlier = vec![None; old.len()];
        for step in compare(&old, &split(&newer)) {
            match step.tag() {
                DiffTag::Equal => earlier[step.old_range()].copy_from_slice(&places[step.new_range()]),
                _ => places[step.new_range()].iter().flatten().for_each(|line| authors[*line] = Some(change)),
            }
        }
        (newer, places) = (older, earlier);
    }
    authors
}
