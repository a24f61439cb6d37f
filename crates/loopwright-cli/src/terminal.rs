//! Writing to the user. Text from models, tools and files must never control the terminal.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use loopwright_config::{Error, Result};
use unicode_width::UnicodeWidthChar;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const CALL: Style = AnsiColor::Cyan.on_default();

/// Whether a stream can move its cursor, and whether it shows colour.
#[derive(Debug, Clone, Copy, Default)]
pub struct Screen {
    pub is_live: bool,
    pub has_colour: bool,
}

impl Screen {
    pub fn of(stream: &impl IsTerminal) -> Self {
        let is_live = stream.is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { is_live, has_colour: is_live && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) }
    }

    /// `text`, escaped, in this style.
    pub fn paint(self, style: Style, text: &str) -> String {
        let style = if self.has_colour && !text.is_empty() { style } else { PLAIN };
        format!("{style}{}{style:#}", escape(text))
    }
}

/// Control characters, and those that reorder text so that it reads as something else.
fn is_unsafe(letter: char) -> bool {
    (letter.is_control() && !matches!(letter, '\n' | '\t'))
        || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text`, with control characters escaped.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let spelled = |letter: char| if is_unsafe(letter) { letter.escape_debug().collect() } else { letter.to_string() };
    text.replace("\r\n", "\n").chars().map(spelled).collect()
}

/// JSON with the same value, and no control characters in it.
pub fn escape_json(json: &str) -> Cow<'_, str> {
    // Outside a string, JSON can hold no such character but a carriage return, which is only space.
    if !json.contains(is_unsafe) {
        return json.into();
    }
    let escaped = json.replace('\r', "").chars().fold(String::new(), |mut escaped, letter| {
        let _ = if is_unsafe(letter) {
            write!(escaped, "\\u{:04x}", u32::from(letter))
        } else {
            escaped.write_char(letter)
        };
        escaped
    });
    escaped.into()
}

/// `text` as one line of at most `columns`.
pub fn one_line(text: &str, columns: usize) -> String {
    let start = text.trim_start();
    let start = &start[..start.floor_char_boundary(columns * 16)];
    let words = start.split_whitespace().collect::<Vec<_>>().join(" ");
    cut(&if start.len() < text.trim().len() { words + "…" } else { words }, columns)
}

/// One line, escaped and cut to at most `columns`.
pub fn cut(line: &str, columns: usize) -> String {
    let (line, mut width) = (escape(&line[..line.floor_char_boundary(columns * 32)]), 0);
    let end = line.char_indices().find(|(_, letter)| {
        width += letter.width().unwrap_or(0);
        width >= columns
    });
    end.map_or_else(|| line.to_string(), |(end, _)| format!("{}…", &line[..end]))
}

/// Whether a user types at stdin.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal()
}

pub fn columns() -> usize {
    let size = terminal_size::terminal_size_of(io::stderr()).or_else(|| terminal_size::terminal_size_of(io::stdout()));
    size.map_or(160, |(width, _)| usize::from(width.0).max(20))
}

/// Writes lines that are escaped already. A reader that has left, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    print_bytes(text.as_bytes())
}

pub fn print_bytes(lines: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(&[lines, b"\n"].concat()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("cannot write to stdout: {error}; check where it leads")))
        }
        _ => Ok(()),
    }
}

/// Writes text from any source.
pub fn print_escaped(text: &str) -> Result<()> {
    print(&escape(text))
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let json = serde_json::to_string(value).map_err(|error| Error::failed(format!("cannot write JSON: {error}")))?;
    print(&escape_json(&json))
}

/// Writes text that is escaped already. If stderr is closed, that error cannot be reported.
pub fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn note(text: &str) {
    to_stderr(&(Screen::of(&io::stderr()).paint(DIM, text) + "\n"));
}

pub fn warning(text: &str) {
    labelled(WARN, "warning:", text);
}

pub fn error(text: &str) {
    labelled(BAD, "error:", text);
}

fn labelled(style: Style, label: &str, text: &str) {
    to_stderr(&format!("{} {}\n", Screen::of(&io::stderr()).paint(style.bold(), label), escape(text)));
}
