//! Code in the terminal's own colours, which suit a light background and a dark one.

use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, ScopeStack, SyntaxSet};

use crate::chat::line::Line;
use crate::terminal::{DIM, PLAIN, Screen};

/// The grammars' patterns can take very long over a minified line.
const LONGEST_LINE: usize = 1_000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);

const COLOURS: [(&str, Style); 7] = [
    ("comment", DIM),
    ("string", AnsiColor::Green.on_default()),
    ("constant", AnsiColor::Yellow.on_default()),
    ("keyword.operator", PLAIN),
    ("keyword", AnsiColor::Magenta.on_default()),
    ("storage", AnsiColor::Magenta.on_default()),
    ("entity.name", AnsiColor::Blue.on_default()),
];

/// One block of code.
pub struct Code(Option<(ParseState, ScopeStack)>);

impl Code {
    pub fn new(language: &str, screen: Screen) -> Self {
        let language = match language.split([' ', ',']).next().unwrap_or_default() {
            "shell" | "console" => "sh",
            "ts" | "typescript" | "tsx" | "jsx" => "js",
            language => language,
        };
        let is_coloured = screen.has_colour && !["", "txt", "text"].contains(&language);
        let syntax = is_coloured.then(|| SYNTAXES.find_syntax_by_token(language)).flatten();
        Self(syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new())))
    }

    pub fn line(&mut self, line: &str) -> Line {
        let Some((state, scopes)) = self.0.as_mut().filter(|_| line.len() <= LONGEST_LINE) else {
            return Line::new(PLAIN, line);
        };
        let line = format!("{line}\n");
        let changes = state.parse_line(&line, &SYNTAXES).unwrap_or_default();
        let pieces = ScopeRegionIterator::new(&changes, &line).map(|(text, change)| {
            let _ = scopes.apply(change);
            let colour = |scope: &syntect::parsing::Scope| {
                COLOURS.iter().find(|(kind, _)| scope.build_string().starts_with(kind))
            };
            let style = scopes.as_slice().iter().rev().find_map(colour).map_or(PLAIN, |(_, style)| *style);
            (style, text.trim_end_matches('\n'))
        });
        pieces.fold(Line::default(), |line, (style, text)| line.and(style, text))
    }
}
