//! `edit_file`: replaces exact text, and leaves every other byte as it was.

use std::ops::Range;

use bstr::ByteSlice;
use loopwright::Access;
use schemars::JsonSchema;
use serde::Deserialize;

use super::document::{Document, first_line_end, with_line_ends_of};
use super::write::{THROUGH_ICONV, refuse_stand_ins};
use super::{advice, changed, counted, disk, numbering, preview, redacted, resolve, seen};
use crate::features::tools::blocking;
use loopwright::{Scope, Tool, ToolError, text};

const MOST_PLACES_NAMED: usize = 10;
const MOST_NEAR_LINES: usize = 12;
const NEAR_LINE_BYTES: usize = 200;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    path: String,
    old: String,
    new: String,
    replace_all: Option<bool>,
}

/// Replaces a piece of text that occurs once in a file, or every occurrence, and shows the changed lines.
pub fn edit_file() -> Tool {
    tool(|arguments, scope| edit(arguments, scope, true))
}

pub(super) fn plain() -> Tool {
    tool(|arguments, scope| edit(arguments, scope, false))
}

fn tool(edit: fn(Arguments, &Scope) -> Result<String, ToolError>) -> Tool {
    blocking::tool("edit_file", "Replace the exact text `old` with `new` in a file.", edit)
        .access(|arguments: Arguments, workspace| Ok(Access::writes(resolve(workspace, &arguments.path)?)))
        .preview(|Arguments { path, old, new, .. }, workspace| {
            let present = preview::present(workspace, &path);
            let is_found = !old.is_empty() && present.contains(&old);
            Some(if is_found {
                preview::diff(&present, &present.replace(&old, &new))
            } else {
                preview::diff(&old, &new)
            })
        })
}

fn edit(arguments: Arguments, scope: &Scope, shows_lines: bool) -> Result<String, ToolError> {
    if arguments.old.is_empty() {
        return Err(ToolError::new("`old` is empty. Give the text to replace, or use write_file for a whole file."));
    }
    if arguments.old.replace("\r\n", "\n") == arguments.new.replace("\r\n", "\n") {
        return Err(ToolError::new("`old` and `new` are the same, line ends aside. Put the changed text in `new`."));
    }
    let path = resolve(scope.workspace(), &arguments.path)?;
    let (mut report, mut was_current) = (String::new(), false);
    let written = disk::update(scope, &path, |bytes| {
        let bytes = bytes.ok_or_else(|| advice::explain(scope, &path, &std::io::ErrorKind::NotFound.into()))?;
        let document = Document::decode(bytes).ok_or_else(|| advice::binary(scope, &path))?;
        let places = choose_places(scope, &document, &arguments)?;
        report = format!("Edited {} at {}.", scope.workspace().show(&path), name_lines(&document.body, &places));
        was_current = seen::is_current(scope, &path, bytes) == Some(true);
        let body = splice(&document.body, &places, &arguments.new);
        report += &changed::warnings(&path, &document.body, &body, &arguments.new);
        if shows_lines {
            report += &changed::lines(scope, &document.body, &body);
        }
        Ok(document.encode(&body))
    })?;
    // An edit shows the model nothing of the rest of the file, so it does not count as reading it.
    if was_current {
        seen::record(scope, &path, &written);
    }
    Ok(report)
}

fn choose_places(scope: &Scope, document: &Document, arguments: &Arguments) -> Result<Vec<Range<usize>>, ToolError> {
    refuse_stand_ins(document, &arguments.old)?;
    refuse_stand_ins(document, &arguments.new)?;
    let body = &document.body;
    let replace_all = arguments.replace_all.unwrap_or_default();
    let places = find(body, &arguments.old, !replace_all);
    if !document.is_exact {
        // In Shift-JIS, GBK and Big5, the second byte of a letter can be that of an ASCII character.
        let may_split = places.iter().any(|place| !body[..place.start].last().is_none_or(u8::is_ascii));
        if may_split || !arguments.old.is_ascii() || !arguments.new.is_ascii() {
            let risk =
                if may_split { "`old` may be part of a letter there" } else { "Only ASCII can be changed in it" };
            return Err(ToolError::new(format!("Nothing was changed: the file is not UTF-8. {risk}. {THROUGH_ICONV}")));
        }
    }
    match places.len() {
        0 if numbering::strip(&arguments.old)
            .is_some_and(|old| !old.is_empty() && !find(body, &old, true).is_empty()) =>
        {
            Err(ToolError::new(
                "Nothing was changed: `old` holds the line numbers that read_file adds. Give `old` and `new` without \
                 each number and the tab after it.",
            ))
        }
        0 => {
            let (old, nearest) = (&arguments.old, nearest_lines(scope, body, &arguments.old));
            Err(ToolError::new(format!(
                "`old` is not in the file. {}{nearest}",
                look_alike(body, old).unwrap_or_default()
            )))
        }
        2.. if !replace_all => Err(ToolError::new(format!(
            "`old` is in the file more than once, at {}. Add a neighbouring line to pick one, or set replace_all.",
            name_lines(body, &places)
        ))),
        _ => Ok(places),
    }
}

/// Where `old` is in `body`, whichever line ends either has.
///
/// With `overlapping`, `aa` is found twice in `aaa`, and the search ends once there is more than can be named.
fn find(body: &[u8], old: &str, overlapping: bool) -> Vec<Range<usize>> {
    let (plain, old) = (body.replace("\r\n", "\n"), old.replace("\r\n", "\n"));
    let dropped_crs: Vec<_> = body.find_iter("\r\n").enumerate().map(|(earlier, at)| at - earlier).collect();
    let in_body = |at: usize| at + dropped_crs.partition_point(|dropped| *dropped < at);

    let (stride, most) = if overlapping { (1, MOST_PLACES_NAMED + 1) } else { (old.len(), usize::MAX) };
    let finder = bstr::Finder::new(&old);
    let next_from = |from: usize| finder.find(&plain[from..]).map(|at| from + at);
    let starts = std::iter::successors(next_from(0), |start| next_from(start + stride));
    starts.take(most).map(|start| in_body(start)..in_body(start + old.len())).collect()
}

fn splice(body: &[u8], places: &[Range<usize>], new: &str) -> Vec<u8> {
    let usual_end = first_line_end(body).unwrap_or(b"\n");
    let mut result = Vec::with_capacity(body.len());
    let mut copied = 0;
    // The end of the line that the last place was on. Kept, so that many places on one huge line cost one search.
    let mut line_break = 0;
    for place in places {
        if line_break <= place.start {
            line_break = body[place.start..].find_byte(b'\n').map_or(body.len(), |at| place.start + at);
        }
        let own_end = body.get(line_break.saturating_sub(1)..=line_break).and_then(first_line_end);
        result.extend(&body[copied..place.start]);
        result.extend(with_line_ends_of(&body[place.clone()], new, own_end.unwrap_or(usual_end)));
        copied = place.end;
    }
    result.extend(&body[copied..]);
    result
}

/// As in `line 3` and `lines 3, 8`.
fn name_lines(body: &[u8], places: &[Range<usize>]) -> String {
    let line = |place: &Range<usize>| (body[..place.start].find_iter("\n").count() + 1).to_string();
    let lines: Vec<_> = places.iter().take(MOST_PLACES_NAMED).map(line).collect();
    let more = if places.len() > lines.len() { " and more" } else { "" };
    format!("line{} {}{more}", if lines.len() == 1 { "" } else { "s" }, lines.join(", "))
}

/// The character that keeps `old` from being found, if the two only look the same.
fn look_alike(body: &[u8], old: &str) -> Option<String> {
    let body = body.to_str().ok()?.replace("\r\n", "\n");
    let (at, difference) = text::look_alike(&body, &old.replace("\r\n", "\n"))?;
    Some(format!("Line {} looks the same, but has {difference}. ", body[..at].matches('\n').count() + 1))
}

/// The part of the file that is most like `old`, for the model to copy.
fn nearest_lines(scope: &Scope, body: &[u8], old: &str) -> String {
    // The longest line says the most about where the model meant to be.
    let (above, anchor) = old.lines().enumerate().max_by_key(|(_, line)| line.trim().len()).unwrap_or_default();
    let anchor = text::head(anchor.trim(), NEAR_LINE_BYTES);
    let likeness = |line: &[u8]| strsim::sorensen_dice(anchor, &line[..line.len().min(NEAR_LINE_BYTES)].to_str_lossy());
    let scored = body.lines().take_while(|_| !scope.stop().is_cancelled()).map(likeness).enumerate();
    let Some((best, _)) = scored.filter(|(_, score)| *score > 0.3).min_by(|a, b| b.1.total_cmp(&a.1)) else {
        let length = counted(body.lines().count(), "line");
        return format!("Read its {length} with read_file, and copy the text exactly.");
    };
    let first = best.saturating_sub(above.min(MOST_NEAR_LINES - 1));
    let lines = body.lines().skip(first).take(old.lines().count().min(MOST_NEAR_LINES));
    let shown: Vec<_> = lines.map(|line| text::head(&redacted(scope, line), NEAR_LINE_BYTES).to_owned()).collect();
    format!(
        "Copy the text exactly, spaces included, or replace a short file with write_file. The nearest is at line {}:\n{}",
        first + 1,
        shown.join("\n")
    )
}
