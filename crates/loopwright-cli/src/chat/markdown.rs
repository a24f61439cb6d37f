//! Markdown, a line at a time: a line in the scrollback cannot be changed once it is there.

use anstyle::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use textwrap::core::display_width;

use super::code::Code;
use crate::terminal::{self, CALL, DIM, PLAIN, Screen};

pub struct Markdown {
    screen: Screen,
    /// The line that has not ended yet.
    pub partial: String,
    /// The marks that opened a block of code.
    fence: Option<(String, Code)>,
    /// Rows wait for the table's end, when its widths are known.
    table: Vec<String>,
}

impl Markdown {
    pub fn new(screen: Screen) -> Self {
        Self { screen, partial: String::new(), fence: None, table: Vec::new() }
    }

    /// The lines that `text` completes.
    pub fn add(&mut self, text: &str) -> Vec<String> {
        self.partial += text;
        let Some(end) = text.rfind('\n').map(|at| self.partial.len() - text.len() + at) else { return Vec::new() };
        let whole: String = self.partial.drain(..=end).collect();
        whole.lines().flat_map(|line| self.line(line)).collect()
    }

    pub fn finish(&mut self) -> Vec<String> {
        let mut lines = if self.partial.is_empty() { Vec::new() } else { self.add("\n") };
        lines.extend(self.end_table());
        self.fence = None;
        lines
    }

    fn line(&mut self, line: &str) -> Vec<String> {
        let (screen, bare) = (self.screen, line.trim());
        if !screen.is_live {
            return vec![screen.paint(PLAIN, line)];
        }
        if let Some((marks, code)) = &mut self.fence {
            if bare.starts_with(&*marks) && bare.trim_start_matches(['`', '~']).is_empty() {
                self.fence = None;
                return Vec::new();
            }
            return vec![format!("  {}", code.line(&line.replace('\t', "    "), screen))];
        }
        if bare.starts_with('|') {
            self.table.push(bare.to_owned());
            return Vec::new();
        }
        let mut lines = self.end_table();
        let language = bare.trim_start_matches(['`', '~']);
        if bare.len() - language.len() >= 3 && !language.contains(['`', '~']) {
            self.fence = Some((bare[..bare.len() - language.len()].to_owned(), Code::new(language.trim(), screen)));
            return lines;
        }
        let (mark, text) = self.styled(bare);
        let first = format!("{}{mark}", &line[..line.len() - line.trim_start_matches(' ').len()]);
        let others = " ".repeat(display_width(&first));
        let layout = textwrap::Options::new(terminal::columns() - 1).initial_indent(&first).subsequent_indent(&others);
        lines.extend(textwrap::wrap(&text, layout).into_iter().map(Into::into));
        lines
    }

    /// A line's mark, such as a bullet, and its text.
    fn styled(&self, line: &str) -> (String, String) {
        let (mut mark, mut text, mut styles, mut links) = (String::new(), String::new(), vec![PLAIN], Vec::new());
        let mut number = None;
        for event in Parser::new_ext(line, Options::ENABLE_STRIKETHROUGH) {
            let style: Style = styles.last().copied().unwrap_or_default();
            match event {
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
                            Tag::BlockQuote(_) => mark += "│ ",
                            _ => {}
                        }
                        style
                    }
                }),
                Event::End(tag) => {
                    styles.pop();
                    let address = links
                        .pop_if(|_| matches!(tag, TagEnd::Link | TagEnd::Image))
                        .filter(|address| !text.contains(&**address));
                    text.extend(address.map(|address| self.screen.paint(DIM, &format!(" ({address})"))));
                }
                Event::Code(code) if self.screen.has_colour => text += &self.screen.paint(CALL, &code),
                Event::Code(code) => text += &self.screen.paint(PLAIN, &format!("`{code}`")),
                Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => {
                    text += &self.screen.paint(style, &words)
                }
                Event::Rule => text += &self.screen.paint(DIM, &"─".repeat(18)),
                _ => {}
            }
        }
        // What Markdown would not show at all, such as a link's definition, is shown as it is.
        if text.is_empty() { (String::new(), self.screen.paint(PLAIN, line)) } else { (mark, text) }
    }

    fn end_table(&mut self) -> Vec<String> {
        let is_rule = |row: &&String| row.chars().all(|letter| "|-: ".contains(letter));
        let cell = |cell: &str| self.styled(&format!("\u{200b}{}", cell.trim())).1.replace('\u{200b}', "");
        let rows = self
            .table
            .iter()
            .filter(|row| !is_rule(row))
            .map(|row| row.trim_matches('|').split('|').map(cell).collect());
        let rows: Vec<Vec<String>> = rows.collect();
        let width = |column: usize| {
            rows.iter().filter_map(|row| row.get(column)).map(|cell| display_width(cell)).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
        let padded =
            |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width - display_width(cell) + 2));
        let mut lines: Vec<String> = rows
            .iter()
            .map(|row| row.iter().zip(&widths).map(padded).collect::<String>().trim_end().to_owned())
            .collect();
        if self.table.iter().any(|row| is_rule(&row)) && !lines.is_empty() {
            let rule: Vec<String> = widths.iter().map(|width| "─".repeat(*width)).collect();
            lines.insert(1, self.screen.paint(DIM, &rule.join("  ")));
        }
        self.table.clear();
        lines
    }
}
