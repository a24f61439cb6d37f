//! `search_files`: lines that match a regular expression, found with ripgrep's crates.

use std::fs::File;
use std::io;

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::DirEntry;
use loopwright::Access;
use loopwright::os::OpenAs;
use schemars::JsonSchema;
use serde::Deserialize;

use super::disk::{self, Stoppable};
use super::glob::Glob;
use super::left_out::Why;
use super::walk::{self, Walk};
use super::{advice, gather, misses, redacted, resolve};
use crate::features::tools::blocking;
use loopwright::{Schema, Scope, Tool, ToolError, text};

const MOST_LINES: usize = 200;
const MOST_LINES_WITH_CONTEXT: usize = 600;
const MOST_CONTEXT: usize = 100;
const SHOWN_LINE_BYTES: usize = 240;
const LONGEST_SEARCHED_LINE: usize = 16 << 20;
/// Stands between lines that are not neighbours, as in grep.
const GAP: &str = "--";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
struct Arguments {
    pattern: String,
    #[serde(alias = "directory")]
    path: Option<String>,
    /// Like *.py or !tests/**
    #[serde(alias = "include")]
    glob: Option<String>,
    /// Lines to show around each match
    context: Option<usize>,
    /// Only name the files
    files_only: Option<bool>,
}

/// Those of the arguments that a small model is shown.
#[derive(JsonSchema)]
#[expect(dead_code)]
struct PlainArguments {
    pattern: String,
    path: Option<String>,
}

impl Arguments {
    fn path(&self) -> &str {
        self.path.as_deref().unwrap_or(".")
    }
}

/// Searches the text of a file or folder, and says what it has left out: binary files and what git ignores.
pub fn search_files() -> Tool {
    offering(Schema::of_arguments::<Arguments>())
}

pub(super) fn plain() -> Tool {
    offering(Schema::of_arguments::<PlainArguments>())
}

fn offering(schema: Schema) -> Tool {
    blocking::tool_with_schema("search_files", "Find the lines inside files that match a regex.", schema, search)
        .access(|arguments: Arguments, workspace| Ok(Access::reads(resolve(workspace, arguments.path())?)))
}

fn search(arguments: Arguments, scope: &Scope) -> Result<String, ToolError> {
    let start = resolve(scope.workspace(), arguments.path())?;
    if !start.is_dir() {
        disk::open(&start).map_err(|error| advice::explain(scope, &start, &error))?;
    }
    let matcher = compile(&arguments.pattern)?;
    let glob = Glob::new(arguments.glob.as_deref(), scope, &start)?;
    let files_only = arguments.files_only.unwrap_or_default();
    let context = if files_only { 0 } else { arguments.context.unwrap_or_default().min(MOST_CONTEXT) };
    let most = if context > 0 { MOST_LINES_WITH_CONTEXT } else { MOST_LINES };

    let mut searcher = SearcherBuilder::new();
    searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(LONGEST_SEARCHED_LINE));
    searcher.before_context(context).after_context(context);
    let (walk, is_ascii) = (Walk::new(scope, &start, glob.clone()), misses::is_ascii(&arguments.pattern));
    let mut lines = gather::lines(&walk, most, || {
        let (mut searcher, matcher, walk) = (searcher.build(), matcher.clone(), &walk);
        move |entry: &DirEntry| {
            let mut found = Found { walk, entry, matcher: &matcher, files_only, most, lines: Vec::new(), gap: None };
            let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
            if entry.path_is_symlink() && (walk.wants(entry.path()) || entry.path().is_dir()) {
                found.gap = Some(Why::Link);
            } else if is_file && walk.wants(entry.path()) && found.search(&mut searcher).is_err() {
                found.gap = Some(Why::Unreadable);
            } else if is_file && !is_ascii && found.gap.is_none() && misses::is_inexact(entry.path()) {
                found.gap = Some(Why::NotUtf8);
            }
            found.gap.into_iter().for_each(|why| walk.leave_out(why, entry));
            if context > 0 && !found.lines.is_empty() {
                found.lines.insert(0, GAP.to_owned());
            }
            found.lines
        }
    });
    blocking::check_stop(scope)?;

    // The first file needs no gap before it. The limit shrinks with the list, or a cut would go unsaid.
    let gaps = lines.drain(..usize::from(context > 0).min(lines.len())).count();
    Ok(walk.listing(lines, most - gaps, "Give a narrower pattern or path.", || {
        let among = glob.as_ref().map(|glob| format!(" in files that fit {}", glob.pattern)).unwrap_or_default();
        let advice = misses::look_alike(&Walk::new(scope, &start, glob.clone()), &arguments.pattern);
        let usual = "The search minds case unless the pattern starts with (?i). To find names, use list_files.";
        format!("No matches{among}. {}", advice.as_deref().unwrap_or(usual))
    }))
}

/// What one file adds to the result.
struct Found<'a> {
    walk: &'a Walk,
    entry: &'a DirEntry,
    matcher: &'a RegexMatcher,
    files_only: bool,
    most: usize,
    lines: Vec<String>,
    /// Why the file was not searched through.
    gap: Option<Why>,
}

impl Found<'_> {
    fn search(&mut self, searcher: &mut Searcher) -> io::Result<()> {
        if let Some(text) = self.walk.scope.masked(self.entry.path()) {
            return searcher.search_slice(self.matcher, text.as_bytes(), self);
        }
        // The walk has just seen an ordinary file here, so a link or a pipe has been swapped in since.
        let file = File::options().read(true).as_ordinary_file().open(self.entry.path())?;
        searcher.search_reader(self.matcher, Stoppable(file, &self.walk.scope), self)
    }

    /// Tells whether more lines are wanted.
    fn add(&mut self, separator: char, number: Option<u64>, line: &[u8]) -> bool {
        let name = walk::label(&self.walk.scope, self.entry);
        if self.files_only {
            self.lines.push(name);
            return false;
        }
        if std::str::from_utf8(line).is_err() {
            self.gap = Some(Why::NotUtf8);
        }
        let (number, line) = (number.unwrap_or_default(), excerpt(&redacted(&self.walk.scope, line), self.matcher));
        self.lines.push(format!("{name}{separator}{number}{separator}{line}"));
        self.lines.len() <= self.most
    }
}

impl Sink for Found<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        Ok(self.add(':', line.line_number(), line.bytes()))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.add('-', line.line_number(), line.bytes()))
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.gap = Some(Why::Binary);
        Ok(true)
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.lines.push(GAP.to_owned());
        Ok(true)
    }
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
