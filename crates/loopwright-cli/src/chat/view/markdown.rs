//! Markdown, a line at a time: a line in the scrollback cannot be changed once it is there.

use anstyle::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::code::Code;
use crate::chat::line::{Fit, Line, Size};
use crate::terminal::{CALL, DIM, PLAIN, Screen};

/// Between the columns of a table.
const GAP: &str = "  ";
/// Before a cell, it keeps that from being read as a list or a heading.
const NO_WIDTH: char = '\u{200b}';
const NARROWEST_COLUMN: usize = 6;

pub struct Markdown {
    screen: Screen,
    /// The line that has not ended yet.
    partial: String,
    /// The marks that opened a block of code.
    fence: Option<(String, Code)>,
    /// Rows wait for the table's end, when its widths are known.
    table: Vec<String>,
}

impl Markdown {
    pub fn new(screen: Screen) -> Self {
        Self { screen, partial: String::new(), fence: None, table: Vec::new() }
    }

    pub fn whole(text: &str, screen: Screen) -> Vec<Line> {
        let mut markdown = Self::new(screen);
        [markdown.add(text.trim_matches('\n')), markdown.finish()].concat()
    }

    /// The lines that `text` completes.
    pub fn add(&mut self, text: &str) -> Vec<Line> {
        self.partial += text;
        let Some(end) = text.rfind('\n').map(|at| self.partial.len() - text.len() + at) else { return Vec::new() };
        let whole: String = self.partial.drain(..=end).collect();
        whole.lines().flat_map(|line| self.line(line)).collect()
    }

    pub fn finish(&mut self) -> Vec<Line> {
        let mut lines = if self.partial.is_empty() { Vec::new() } else { self.add("\n") };
        lines.extend(self.laid_out_table());
        (self.fence, self.table) = Default::default();
        lines
    }

    /// What has come and is not complete yet.
    pub fn unfinished(&self) -> Vec<Line> {
        let partial = loopwright::text::tail(&self.partial, 4_000);
        let is_mark = partial.trim_matches(['`', '~', ' ']).is_empty() || partial.trim_start().starts_with('|');
        let line = || if self.fence.is_some() { Line::new(PLAIN, partial) } else { self.block(partial) };
        self.laid_out_table().into_iter().chain((!is_mark).then(line)).collect()
    }

    fn line(&mut self, line: &str) -> Vec<Line> {
        let bare = line.trim();
        if !self.screen.is_live {
            return vec![Line::new(PLAIN, line)];
        }
        if let Some((marks, code)) = &mut self.fence {
            if bare.starts_with(&*marks) && bare.trim_start_matches(['`', '~']).is_empty() {
                self.fence = None;
                return Vec::new();
            }
            return vec![code.line(line).fit(Fit::Verbatim)];
        }
        if bare.starts_with('|') {
            self.table.push(bare.to_owned());
            return Vec::new();
        }
        let (mut lines, language) = (self.laid_out_table(), bare.trim_start_matches(['`', '~']));
        self.table.clear();
        match &bare[..bare.len() - language.len()] {
            marks if marks.len() >= 3 && !language.contains(['`', '~']) => {
                self.fence = Some((marks.to_owned(), Code::new(language.trim(), self.screen)));
            }
            _ => lines.push(self.block(line)),
        }
        lines
    }

    fn block(&self, line: &str) -> Line {
        self.styled(line.trim()).mark(PLAIN, &line[..line.len() - line.trim_start_matches(' ').len()])
    }

    fn styled(&self, source: &str) -> Line {
        let (mut mark, mut line, mut styles, mut links) = (String::new(), Line::default(), vec![PLAIN], Vec::new());
        let (mut number, mut quotes) = (None, 0);
        for (event, place) in Parser::new_ext(source, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
            let style: Style = styles.last().copied().unwrap_or_default();
            // In `__init__` and `2*3*4`, the marks are not meant as emphasis.
            let is_meant = || {
                !source[place.start..].starts_with("__")
                    && !source[..place.start].ends_with(|it: char| it.is_ascii_alphanumeric())
            };
            match event {
                Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) if !is_meant() => {
                    line.push(style, &source[place.start..][..1])
                }
                Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if !is_meant() => {
                    line.push(style, &source[place.start..][..2])
                }
                Event::Start(tag) => styles.push(match tag {
                    Tag::Heading { .. } | Tag::Strong => style.bold(),
                    Tag::Emphasis => style.italic(),
                    Tag::Strikethrough => style.strikethrough(),
                    Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                        links.push(dest_url);
                        style.underline()
                    }
                    block => {
                        match block {
                            Tag::List(first) => number = first,
                            Tag::Item => mark += &number.map_or("• ".to_owned(), |number| format!("{number}. ")),
                            Tag::BlockQuote(_) => quotes += 1,
                            _ => {}
                        }
                        style
                    }
                }),
                Event::End(tag) => {
                    styles.pop();
                    let address = links.pop_if(|_| matches!(tag, TagEnd::Link | TagEnd::Image));
                    if let Some(address) = address.filter(|address| !line.text().contains(&**address)) {
                        line.push(DIM, &format!(" ({address})"));
                    }
                }
                Event::Code(code) if self.screen.has_colour => line.push(CALL.effects(style.get_effects()), &code),
                Event::Code(code) => line.push(PLAIN, &format!("`{code}`")),
                Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => {
                    line.push(style, words.trim_start_matches(NO_WIDTH))
                }
                Event::Rule => line.push(DIM, &"─".repeat(18)),
                _ => {}
            }
        }
        // What Markdown would not show at all, such as a link's definition, is shown as it is.
        match line.width() + quotes {
            0 => Line::new(PLAIN, source.trim_start_matches(NO_WIDTH)),
            _ => line.mark(PLAIN, &mark).margin(DIM, &"│ ".repeat(quotes)),
        }
    }

    /// Where the table is too wide, its widest columns give way, and their cells wrap.
    fn laid_out_table(&self) -> Vec<Line> {
        let is_rule = |row: &&String| row.chars().all(|letter| "|-: ".contains(letter));
        let cell = |cell: &str| self.styled(&format!("{NO_WIDTH}{}", cell.trim().replace('\0', "|")));
        let cells = |row: &String| row.replace("\\|", "\0").trim_matches('|').split('|').map(cell).collect();
        let table: Vec<Vec<Line>> = self.table.iter().filter(|row| !is_rule(row)).map(cells).collect();
        let width = |column: usize| table.iter().filter_map(|row| row.get(column)).map(Line::width).max().unwrap_or(0);
        let mut widths: Vec<usize> = (0..table.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
        let room = if table.is_empty() { return Vec::new() } else { Size::now().room };
        for _ in room..widths.iter().map(|width| width + GAP.len()).sum() {
            widths
                .iter_mut()
                .filter(|width| **width > NARROWEST_COLUMN)
                .max()
                .into_iter()
                .for_each(|width| *width -= 1);
        }

        let mut lines = Vec::new();
        for (place, row) in table.iter().enumerate() {
            let is_heading = place == 0 && self.table.iter().any(|row| is_rule(&row));
            let wrapped: Vec<Vec<Line>> = row.iter().zip(&widths).map(|(cell, width)| cell.rows(*width)).collect();
            for depth in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
                let (line, _) =
                    wrapped.iter().zip(&widths).fold((Line::default(), 0), |(line, start), (cell, width)| {
                        let padding = " ".repeat(usize::saturating_sub(start, line.width()));
                        (
                            line.and(PLAIN, &padding).join(cell.get(depth).cloned().unwrap_or_default()),
                            start + width + GAP.len(),
                        )
                    });
                lines.push(if is_heading { line.restyle(0..usize::MAX, Style::bold) } else { line });
            }
            let rule = || widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join(GAP);
            lines.extend(is_heading.then(|| Line::new(DIM, &rule())));
        }
        lines
    }
}
