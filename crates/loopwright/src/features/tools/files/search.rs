//! `search_files`: lines that match a regular expression, found with ripgrep's crates.

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use loopwright::Access;
use schemars::JsonSchema;
use serde::Deserialize;

use super::disk::{self, Stoppable};
use super::walk::{self, Listing};
use super::{advice, counted, redacted, resolve};
use crate::features::tools::blocking;
use loopwright::{Scope, Tool, ToolError, text};

const MOST_MATCHES: usize = 200;
const SHOWN_LINE_BYTES: usize = 240;
const LONGEST_SEARCHED_LINE: usize = 16 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
struct Arguments {
    pattern: String,
    #[serde(alias = "directory")]
    path: Option<String>,
}

impl Arguments {
    fn path(&self) -> &str {
        self.path.as_deref().unwrap_or(".")
    }
}

/// Searches the text of a file or folder, leaving out binary files and what git ignores.
pub fn search_files() -> Tool {
    blocking::tool("search_files", "Find the lines inside files that match a regex.", search)
        .access(|arguments: Arguments, workspace| Ok(Access::reads(resolve(workspace, arguments.path())?)))
}

fn search(arguments: Arguments, scope: &Scope) -> Result<String, ToolError> {
    let start = resolve(scope.workspace(), arguments.path())?;
    if !start.is_dir() {
        disk::open(&start).map_err(|error| advice::explain(scope, &start, &error))?;
    }
    let matcher = compile(&arguments.pattern)?;
    let mut searcher = SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(LONGEST_SEARCHED_LINE))
        .build();

    let mut listing = Listing::new(scope, MOST_MATCHES);
    let mut unsearched = Vec::new();
    let is_file = |entry: &ignore::DirEntry| entry.file_type().is_some_and(|kind| kind.is_file());
    for entry in walk::entries(scope, &start, None).filter(is_file) {
        let name = walk::label(scope, &entry);
        let sink = sinks::Bytes(|number, line| {
            Ok(listing.push(format!("{name}:{number}:{}", excerpt(&redacted(scope, line), &matcher))))
        });
        let outcome =
            disk::open(entry.path()).and_then(|file| searcher.search_reader(&matcher, Stoppable(file, scope), sink));
        if outcome.is_err() {
            unsearched.push(name);
        }
        if listing.overflowed() {
            break;
        }
    }
    blocking::check_stop(scope)?;

    let none = "No matches. The search minds case unless the pattern starts with (?i). To find names, use list_files.";
    let mut report = listing.finish("Give a narrower pattern or path.").unwrap_or_else(|| none.to_owned());
    if let Some(first) = unsearched.first() {
        let files = counted(unsearched.len(), "file");
        report += &format!("\n[Skipped {files} that could not be read or had a huge line, such as {first}.]");
    }
    Ok(report)
}

fn compile(pattern: &str) -> Result<RegexMatcher, ToolError> {
    // `crlf` lets `$` match before a Windows line end. The searcher still splits lines at `\n`.
    let built = RegexMatcherBuilder::new().multi_line(true).crlf(true).line_terminator(Some(b'\n')).build(pattern);
    built.map_err(|error| {
        let error = error.to_string();
        let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        ToolError::new(format!(
            "Bad regex: {reason}. Put \\ before a literal ( [ {{ * + or ?, and match within one line."
        ))
    })
}

/// The line, or of a long one the part round its first match.
fn excerpt(line: &str, matcher: &RegexMatcher) -> String {
    let line = line.trim_end_matches(['\r', '\n']);
    if line.len() <= SHOWN_LINE_BYTES {
        return line.to_owned();
    }
    let found = matcher.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
    let start = line.floor_char_boundary(found.saturating_sub(SHOWN_LINE_BYTES / 3));
    let shown = text::head(&line[start..], SHOWN_LINE_BYTES);
    let dots = |cut: bool| if cut { "…" } else { "" };
    format!("{}{shown}{}", dots(start > 0), dots(start + shown.len() < line.len()))
}
