//! Source code as syntax trees, by tree-sitter's grammars. They do not recurse, so no text can overflow the stack.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use tree_sitter::{Language, ParseOptions, ParseState, Parser, Tree};

/// Recovery from errors can be very slow. A file that takes longer gets no tree.
const PATIENCE: Duration = Duration::from_secs(2);

/// The language of the files with this extension.
pub(crate) fn language(extension: &str) -> Option<(&'static str, Language)> {
    Some(match extension {
        "py" | "pyi" => ("Python", tree_sitter_python::LANGUAGE.into()),
        "js" | "jsx" | "mjs" | "cjs" => ("JavaScript", tree_sitter_javascript::LANGUAGE.into()),
        "ts" | "mts" | "cts" => ("TypeScript", tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into()),
        "tsx" => ("TypeScript", tree_sitter_typescript::LANGUAGE_TSX.into()),
        "rs" => ("Rust", tree_sitter_rust::LANGUAGE.into()),
        "go" => ("Go", tree_sitter_go::LANGUAGE.into()),
        _ => return None,
    })
}

/// The syntax tree of `text`, if there is a grammar for the file at `path`.
#[cfg(feature = "shell")]
pub(crate) fn tree(path: &str, text: &str) -> Option<Tree> {
    parse(&language(&path.rsplit_once('.')?.1.to_ascii_lowercase())?.1, text)
}

pub(crate) fn parse(language: &Language, text: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(language).ok()?;
    let deadline = Instant::now() + PATIENCE;
    let mut in_time =
        |_: &ParseState| if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
    let options = ParseOptions::new().progress_callback(&mut in_time);
    parser.parse_with_options(&mut |at, _| text.as_bytes().get(at..).unwrap_or_default(), None, Some(options))
}
