//! A long text on the whole screen. A block is laid out only when it comes into view, so a long run opens at once.

use std::collections::HashMap;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::reader::{letter_of, step_of};
use crate::chat::line::{Block, Detail, Fit, Line, Size, rows_of};
use crate::terminal::{BOLD, DIM, PLAIN, WARN};

/// A block, and a row in it.
type Place = (usize, usize);

pub struct Pager {
    title: String,
    blocks: Vec<Block>,
    laid_out: HashMap<usize, Vec<Line>>,
    size: Size,
    top: Place,
    sought: String,
    is_typing: bool,
    /// The latest match, from which the next search starts.
    found: Option<Place>,
    is_missing: bool,
}

impl Pager {
    /// `blocks` must not be empty.
    pub fn new(title: &str, blocks: Vec<Block>, starts_at_the_end: bool) -> Self {
        let (laid_out, sought, is_typing, found, is_missing) = Default::default();
        let (title, size, top) = (title.to_owned(), Size::now(), (0, 0));
        let mut pager = Self { title, blocks, laid_out, size, top, sought, is_typing, found, is_missing };
        if starts_at_the_end {
            pager.top = pager.last();
        }
        pager
    }

    /// Tells whether it stays open.
    pub fn key(&mut self, key: KeyEvent) -> bool {
        let (page, has_ctrl) = (self.size.height.cast_signed() - 2, key.modifiers.contains(KeyModifiers::CONTROL));
        self.is_missing = false;
        if self.is_typing {
            match key.code {
                KeyCode::Backspace => self.is_typing = self.sought.pop().is_some(),
                KeyCode::Enter => {
                    self.is_typing = false;
                    self.search(1);
                }
                _ if let Some(letter) = letter_of(key) => self.sought.extend(letter.to_lowercase()),
                _ => (self.is_typing, self.sought) = Default::default(),
            }
            return true;
        }
        match key.code {
            KeyCode::Esc | KeyCode::Char('q') => return false,
            KeyCode::Char('o' | 'c') if has_ctrl => return false,
            _ if let Some(step) = step_of(key) => self.scroll(step),
            KeyCode::Char('k') => self.scroll(-1),
            KeyCode::Char('j') | KeyCode::Enter => self.scroll(1),
            KeyCode::Char('u') => self.scroll(-page / 2),
            KeyCode::Char('d') => self.scroll(page / 2),
            KeyCode::PageUp | KeyCode::Char('b') => self.scroll(-page),
            KeyCode::PageDown | KeyCode::Char(' ' | 'f') => self.scroll(page),
            KeyCode::Home | KeyCode::Char('g') => self.top = (0, 0),
            KeyCode::End | KeyCode::Char('G') => self.top = self.last(),
            KeyCode::Left => self.top = (self.top.0.saturating_sub(usize::from(self.top.1 == 0)), 0),
            KeyCode::Right => self.top = ((self.top.0 + 1).min(self.blocks.len() - 1), 0),
            KeyCode::Char('/') => (self.is_typing, self.sought, self.found) = (true, String::new(), None),
            KeyCode::Char('n') => self.search(1),
            KeyCode::Char('N') => self.search(-1),
            _ => {}
        }
        true
    }

    /// One for each row of the screen. A `notice` takes the place of the keys.
    pub fn rows(&mut self, size: Size, notice: Option<&str>) -> Vec<Line> {
        if std::mem::replace(&mut self.size, size).room != size.room {
            (self.laid_out, self.found) = Default::default();
            self.top.1 = self.top.1.min(self.block(self.top.0).len() - 1);
        }
        let last = self.last();
        let last_top = self.moved(last, 2 - size.height.cast_signed());
        self.top = self.top.min(last_top);
        let (mut rows, mut place) = (Vec::new(), Some(self.top));
        for _ in 1..size.height {
            let row = place.map(|(block, row)| self.block(block)[row].clone()).unwrap_or_default();
            rows.push(highlighted(row, &self.sought));
            place = place.and_then(|place| self.next(place, 1));
        }
        let title =
            Line::new(BOLD.invert(), &format!(" {} · {} of {} ", self.title, self.top.0 + 1, self.blocks.len()));
        let footer = match notice {
            _ if self.is_typing => Line::new(PLAIN, &format!("/{}▏", self.sought)),
            _ if self.is_missing => title.and(WARN, &format!(" “{}” is not here", self.sought)),
            Some(notice) => title.and(WARN, &format!(" {notice} · q closes")),
            None => title.and(DIM, " q closes · ↑↓ PgUp PgDn · ←→ by item · / n N search"),
        };
        rows.extend(footer.fit(Fit::Cut).rows(size.room));
        rows
    }

    /// Its rows, with an empty one after them.
    fn block(&mut self, place: usize) -> &[Line] {
        let lay_out = || [rows_of(&self.blocks[place](Detail::Whole), self.size.room), vec![Line::default()]].concat();
        self.laid_out.entry(place).or_insert_with(lay_out)
    }

    fn last(&mut self) -> Place {
        let block = self.blocks.len() - 1;
        (block, self.block(block).len() - 1)
    }

    fn next(&mut self, (block, row): Place, direction: isize) -> Option<Place> {
        if let Some(row) = row.checked_add_signed(direction).filter(|row| *row < self.block(block).len()) {
            return Some((block, row));
        }
        let block = block.checked_add_signed(direction).filter(|block| *block < self.blocks.len())?;
        Some((block, if direction > 0 { 0 } else { self.block(block).len() - 1 }))
    }

    fn moved(&mut self, from: Place, rows: isize) -> Place {
        (0..rows.abs()).fold(from, |place, _| self.next(place, rows.signum()).unwrap_or(place))
    }

    fn scroll(&mut self, rows: isize) {
        self.top = self.moved(self.top, rows);
    }

    /// Past one end, it goes on at the other.
    fn search(&mut self, direction: isize) {
        let start = self.found.unwrap_or(self.top);
        let mut place = start;
        while !self.sought.is_empty() {
            place = self.next(place, direction).unwrap_or_else(|| if direction > 0 { (0, 0) } else { self.last() });
            if self.block(place.0)[place.1].text().to_lowercase().contains(&self.sought) {
                (self.found, self.top) = (Some(place), self.moved(place, -2));
                return;
            }
            if place == start {
                self.is_missing = true;
                return;
            }
        }
    }
}

fn highlighted(row: Line, sought: &str) -> Line {
    let text = if sought.is_empty() { return row } else { row.text().to_lowercase() };
    text.match_indices(sought).fold(row, |row, (at, _)| row.restyle(at..at + sought.len(), |_| WARN.invert()))
}
