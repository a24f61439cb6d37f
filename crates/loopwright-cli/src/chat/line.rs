//! A line of styled text. It is escaped as it is made, and fitted to the terminal's width only when it is shown.

use std::ops::Range;
use std::sync::Arc;

use anstyle::{Color, Style};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::terminal::{self, Screen};

pub const TAB: &str = "    ";
/// Margins never leave the text less room than this.
const LEAST_ROOM: usize = 8;

/// What becomes of a line that is too wide.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fit {
    #[default]
    Words,
    Letters,
    Cut,
    /// The terminal wraps it, so it is still one line when it is copied.
    Verbatim,
}

/// The terminal's size.
#[derive(Clone, Copy, PartialEq)]
pub struct Size {
    /// The columns that may be used. The terminal's last one is left free, because terminals differ in when it wraps.
    pub room: usize,
    pub height: usize,
}

impl Size {
    pub fn now() -> Self {
        let (columns, rows) = crossterm::terminal::size().ok().filter(|size| size.0 > 0).unwrap_or((80, 24));
        Self { room: usize::from(columns).max(4) - 1, height: usize::from(rows).max(2) }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Brief,
    Whole,
}

/// Lines that are made only when they are shown: briefly in the scrollback, or whole in the pager.
pub type Block = Arc<dyn Fn(Detail) -> Vec<Line> + Send + Sync>;

type Span = (Style, String);

#[derive(Clone, Default, PartialEq)]
pub struct Line {
    /// What stands before the first row, and before each later one.
    lead: [Vec<Span>; 2],
    spans: Vec<Span>,
    pub fit: Fit,
    fill: Option<Color>,
    /// It is a row whose line goes on in the next.
    pub wraps: bool,
}

impl Line {
    pub fn new(style: Style, text: &str) -> Self {
        Self::default().and(style, text)
    }

    /// One for each line of `text`.
    pub fn each(style: Style, text: &str) -> Vec<Self> {
        text.lines().map(|line| Self::new(style, line)).collect()
    }

    pub fn and(mut self, style: Style, text: &str) -> Self {
        self.push(style, text);
        self
    }

    pub fn push(&mut self, style: Style, text: &str) {
        append(&mut self.spans, style, &terminal::escape(text).replace('\n', " "));
    }

    /// Adds the text of another line, without its margins.
    pub fn join(mut self, other: Self) -> Self {
        self.spans.extend(other.spans);
        self
    }

    /// Puts `text` before the first row, and indents the others as far.
    pub fn mark(self, style: Style, text: &str) -> Self {
        self.led_by(style, [text, &" ".repeat(text.width())])
    }

    /// Puts `text` before every row.
    pub fn margin(self, style: Style, text: &str) -> Self {
        self.led_by(style, [text, text])
    }

    fn led_by(mut self, style: Style, texts: [&str; 2]) -> Self {
        for (lead, text) in self.lead.iter_mut().zip(texts) {
            lead.insert(0, (style, terminal::escape(text).into_owned()));
        }
        self
    }

    pub fn fit(self, fit: Fit) -> Self {
        Self { fit, ..self }
    }

    /// Gives all that it has so far a background, which goes on to the terminal's edge.
    pub fn fill(mut self, fill: Option<Color>) -> Self {
        for (style, _) in self.lead.iter_mut().flatten().chain(&mut self.spans) {
            *style = style.bg_color(style.get_bg_color().or(fill));
        }
        Self { fill, ..self }
    }

    /// Changes the style of these bytes of its [`text`](Self::text).
    pub fn restyle(mut self, bytes: Range<usize>, change: impl Fn(Style) -> Style) -> Self {
        let mut start = 0;
        for (style, text) in std::mem::take(&mut self.spans) {
            let [from, to] = [bytes.start, bytes.end].map(|at| text.floor_char_boundary(at.saturating_sub(start)));
            for (style, piece) in [(style, &text[..from]), (change(style), &text[from..to]), (style, &text[to..])] {
                append(&mut self.spans, style, piece);
            }
            start += text.len();
        }
        self
    }

    /// Without its margins.
    pub fn text(&self) -> String {
        self.spans.iter().map(|(_, text)| text.as_str()).collect()
    }

    pub fn width(&self) -> usize {
        width_of(&self.lead[0]) + width_of(&self.spans)
    }

    /// The rows that it takes, none of which is wider than `columns`.
    pub fn rows(&self, columns: usize) -> Vec<Self> {
        let has_room = width_of(&self.lead[0]) + LEAST_ROOM <= columns;
        let lead = if has_room { &self.lead } else { &Default::default() };
        let room = columns.saturating_sub(width_of(&lead[0])).max(2);
        let spans: Vec<Span> = self.spans.iter().map(|(style, text)| (*style, text.replace('\t', TAB))).collect();
        let rows = if width_of(&spans) <= room { vec![spans] } else { broken(&spans, room, self.fit) };
        let count = rows.len();
        let row = |(place, spans): (usize, Vec<Span>)| {
            let lead = lead[place.min(1)].clone();
            Self { lead: [lead, Vec::new()], spans, fit: Fit::Cut, fill: self.fill, wraps: place + 1 < count }
        };
        rows.into_iter().enumerate().map(row).collect()
    }

    pub fn paint(&self, screen: Screen) -> String {
        let spans = self.lead[0].iter().chain(&self.spans).map(|(style, text)| screen.paint(*style, text));
        let fill = self.fill.filter(|_| screen.has_colour).map(|fill| Style::new().bg_color(Some(fill)));
        spans.chain(fill.map(|fill| format!("{fill}\x1b[K{fill:#}"))).collect()
    }
}

/// The rows of all these lines.
pub fn rows_of(lines: &[Line], columns: usize) -> Vec<Line> {
    lines.iter().flat_map(|line| line.rows(columns)).collect()
}

/// The last `count` of `items`.
pub fn last<T>(mut items: Vec<T>, count: usize) -> Vec<T> {
    items.split_off(items.len().saturating_sub(count))
}

fn append(spans: &mut Vec<Span>, style: Style, text: &str) {
    match spans.last_mut() {
        Some((same, start)) if *same == style => start.push_str(text),
        _ if text.is_empty() => {}
        _ => spans.push((style, text.to_owned())),
    }
}

fn width_of(spans: &[Span]) -> usize {
    spans.iter().map(|(_, text)| text.width()).sum()
}

fn broken(spans: &[Span], room: usize, fit: Fit) -> Vec<Vec<Span>> {
    let letters = spans.iter().flat_map(|(style, text)| text.graphemes(true).map(|letter| (*style, letter)));
    let letters: Vec<_> = letters.take(if fit == Fit::Cut { room + 1 } else { usize::MAX }).collect();
    let row = |range: Range<usize>| {
        letters[range].iter().fold(Vec::new(), |mut row, (style, letter)| {
            append(&mut row, *style, letter);
            row
        })
    };
    let texts = || letters.iter().map(|(_, letter)| *letter);
    if fit != Fit::Cut {
        return breaks(texts(), room, fit == Fit::Words).into_iter().map(row).collect();
    }
    let mut first = row(breaks(texts(), room - 1, false).swap_remove(0));
    first.push((first.last().map(|(style, _)| *style).unwrap_or_default(), "…".to_owned()));
    vec![first]
}

/// Which of `letters` go in each row of `room` columns. A line feed ends its row.
pub fn breaks<'a>(letters: impl Iterator<Item = &'a str>, room: usize, keeps_words: bool) -> Vec<Range<usize>> {
    let (mut rows, mut row, mut width) = (Vec::new(), 0..0, 0);
    // Where the row's last word starts, and the width before it.
    let mut word = None;
    for letter in letters {
        let own = if letter == "\n" { 0 } else { letter.width() };
        // Scripts with wide letters have no spaces, and may break anywhere.
        word = word.filter(|_| own != 2);
        while width + own > room && !row.is_empty() {
            let (end, used) = word.take().unwrap_or((row.end, width));
            rows.push(row.start..end);
            (row.start, width) = (end, width - used);
        }
        (row.end, width) = (row.end + 1, width + own);
        if letter == "\n" {
            rows.push(row.clone());
            (row.start, width, word) = (row.end, 0, None);
        } else if letter == " " && keeps_words {
            word = Some((row.end, width));
        }
    }
    rows.push(row);
    rows
}
