//! `read_file`: a file's text, whole if it fits and otherwise a page at a time.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use loopwright::Access;
use schemars::JsonSchema;
use serde::Deserialize;

use super::disk::{self, Stoppable};
use super::document::{Document, looks_binary};
use super::page::{self, Page, Place};
use super::{advice, buffers, counted, numbering, resolve, seen};
use crate::features::tools::blocking;
use loopwright::{Scope, Tool, ToolError, image};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
struct Arguments {
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines; default: all
    limit: Option<usize>,
    // Needed only within a line that is longer than a page, so the note there offers it and the schema does not.
    #[schemars(skip)]
    column: Option<usize>,
}

/// Reads a text file with its line numbers, or shows the model an image.
pub fn read_file() -> Tool {
    let description =
        "Read a text file or an image. Each line comes after its number and a tab, which are not in the file.";
    tool(description, |arguments, scope| read(arguments, scope, true))
}

pub(super) fn plain() -> Tool {
    tool("Read a text file or an image.", |arguments, scope| read(arguments, scope, false))
}

fn tool(description: &str, read: fn(Arguments, &Scope) -> Result<String, ToolError>) -> Tool {
    blocking::tool("read_file", description, read)
        .access(|arguments: Arguments, workspace| Ok(Access::reads(resolve(workspace, &arguments.path)?)))
}

fn read(arguments: Arguments, scope: &Scope, is_numbered: bool) -> Result<String, ToolError> {
    let path = resolve(scope.workspace(), &arguments.path)?;
    let start = Place { line: arguments.offset.unwrap_or(1).max(1), column: arguments.column.unwrap_or(1).max(1) };
    let most_lines = arguments.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX);
    // A page has fewer lines than bytes, so no number on it is longer than this one.
    let margin = if is_numbered { format!("{}\t", start.line.saturating_add(scope.output_limit())).len() } else { 0 };
    let take = |text: &mut dyn BufRead| page::take(text, start, most_lines, scope.output_limit(), margin);

    let read = read_page(scope, &path, take).map_err(|error| advice::explain(scope, &path, &error))?;
    let Some((mut page, lines)) = read else { return show_image(scope, &path) };
    if lines == Some(0) {
        return Ok("[The file is empty.]".to_owned());
    }
    if page.text.is_empty() {
        let length = lines.map(|lines| format!(", which has {}", counted(lines, "line"))).unwrap_or_default();
        return Err(ToolError::new(format!("That is past the end of the file{length}. Give a smaller offset.")));
    }
    if is_numbered {
        page.text = numbering::add(scope, &page.text, start.line);
    }
    Ok(with_notes(page, start, lines))
}

fn show_image(scope: &Scope, path: &Path) -> Result<String, ToolError> {
    let mut bytes = Vec::new();
    disk::open(path)?.take(image::LARGEST as u64 + 1).read_to_end(&mut bytes)?;
    if !image::is_image(&bytes) {
        return Err(advice::binary(scope, path));
    }
    scope.show(image::from_bytes(&bytes)?);
    Ok(format!("[The image {}.]", scope.workspace().show(path)))
}

/// The page and, for a file small enough to hold, its count of lines. `None` if it is not text.
fn read_page(
    scope: &Scope,
    path: &Path,
    take: impl Fn(&mut dyn BufRead) -> io::Result<Page>,
) -> io::Result<Option<(Page, Option<usize>)>> {
    if let Some(text) = scope.masked(path) {
        return Ok(Some((take(&mut text.as_bytes())?, Some(text.lines().count()))));
    }
    let file = disk::open(path)?;
    let is_huge = file.metadata()?.len() > disk::MOST_BYTES;
    let mut reader = BufReader::with_capacity(64 << 10, Stoppable(file, scope));
    if is_huge {
        if looks_binary(reader.fill_buf()?) {
            return Ok(None);
        }
        return Ok(Some((take(&mut reader)?, None)));
    }

    let mut bytes = Vec::new();
    reader.take(disk::MOST_BYTES).read_to_end(&mut bytes)?;
    let unsaved = buffers::unsaved(scope, path, &bytes).map_err(|error| io::Error::other(error.to_string()))?;
    let bytes = unsaved.unwrap_or(bytes);
    // Also for a binary file: the model now knows what it would be writing over.
    seen::record(scope, path, &bytes);
    let Some(Document { body, is_exact, .. }) = Document::decode(&bytes) else { return Ok(None) };
    let (page, lines) = (take(&mut &body[..])?, bstr::ByteSlice::lines(&body[..]).count());
    // Bytes of another encoding can be valid UTF-8 by chance.
    Ok(Some((Page { lossy: page.lossy || !is_exact, ..page }, Some(lines))))
}

fn with_notes(Page { mut text, lossy, next }: Page, start: Place, lines: Option<usize>) -> String {
    let of_all = lines.map(|lines| format!(" of {lines}")).unwrap_or_default();
    let way_on = next.map(|Place { line, column }| match column {
        1 => format!("[Lines {}-{}{of_all}. For more, call read_file with offset={line}.]", start.line, line - 1),
        _ => format!(
            "[Line {line}{of_all} is cut here. For more, call read_file with offset={line} and column={column}.]"
        ),
    });
    let encoding = lossy
        .then(|| "[The file is not UTF-8, so only its ASCII is shown rightly. Read the rest with iconv.]".to_owned());
    for note in encoding.into_iter().chain(way_on) {
        if !text.ends_with('\n') {
            text.push('\n');
        }
        text += &note;
    }
    text
}
