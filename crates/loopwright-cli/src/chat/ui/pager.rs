//! A long text on the whole screen. A block is laid out only when it comes into view, so a long run opens at once.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::keymap::{letter_of, step_of};
use crate::chat::line::{Block, Detail, Fit, Line, Size, rows_of};
use crate::terminal::{BOLD, DIM, PLAIN, WARN};

/// A block, and a row in it.
type Place = (usize, usize);

/// A search of a long run takes seconds, so it stops this often for the keys.
const SEARCH_SLICE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default, PartialEq)]
enum Search {
    #[default]
    None,
    Typing,
    Running {
        start: Place,
        at: Place,
        direction: isize,
    },
    Found(Place),
    Missing,
}

pub struct Pager {
    title: String,
    blocks: Vec<Block>,
    laid_out: HashMap<usize, Vec<Line>>,
    size: Size,
    top: Place,
    sought: String,
    search: Search,
}

impl Pager {
    /// `blocks` must not be empty.
    pub fn new(title: &str, blocks: Vec<Block>, starts_at_the_end: bool) -> Self {
        let (laid_out, sought, search) = Default::default();
        let (title, size, top) = (title.to_owned(), Size::now(), (0, 0));
        let mut pager = Self { title, blocks, laid_out, size, top, sought, search };
        if starts_at_the_end {
            pager.top = pager.last();
        }
        pager
    }

    /// Tells whether it stays open.
    pub fn key(&mut self, key: KeyEvent) -> bool {
        let (page, has_ctrl) = (self.size.height.cast_signed() - 2, key.modifiers.contains(KeyModifiers::CONTROL));
        if self.search == Search::Typing {
            match key.code {
                KeyCode::Backspace if self.sought.pop().is_some() => {}
                KeyCode::Enter => self.begin_search(1),
                _ if let Some(letter) = letter_of(key) => self.type_in(&letter.to_string()),
                _ => (self.search, self.sought) = Default::default(),
            }
            return true;
        }
        let was_searching = matches!(self.search, Search::Running { .. });
        if was_searching || self.search == Search::Missing {
            self.search = Search::None;
        }
        match key.code {
            KeyCode::Esc if was_searching => {}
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
            KeyCode::Char('/') => (self.search, self.sought) = (Search::Typing, String::new()),
            KeyCode::Char('n') => self.begin_search(1),
            KeyCode::Char('N') => self.begin_search(-1),
            _ => {}
        }
        true
    }

    /// Adds to the words of a search, if those are being typed.
    pub fn type_in(&mut self, text: &str) {
        if self.search == Search::Typing {
            self.sought += &text.trim_end_matches(['\r', '\n']).to_lowercase();
        }
    }

    /// One for each row of the screen. A `notice` takes the place of the keys.
    pub fn rows(&mut self, size: Size, notice: Option<&str>) -> Vec<Line> {
        if std::mem::replace(&mut self.size, size).room != size.room {
            self.laid_out.clear();
            self.search = if self.search == Search::Typing { Search::Typing } else { Search::None };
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
        let footer = match (self.search, notice) {
            (Search::Typing, _) => Line::new(PLAIN, &format!("/{}▏", self.sought)),
            (Search::Running { at, .. }, _) => title.and(DIM, &format!(" searching item {} · Esc stops", at.0 + 1)),
            (Search::Missing, _) => title.and(WARN, &format!(" “{}” is not here", self.sought)),
            (_, Some(notice)) => title.and(WARN, &format!(" {notice} · q closes")),
            (_, None) => title.and(DIM, " q closes · ↑↓ PgUp PgDn · ←→ by item · / n N search"),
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

    fn begin_search(&mut self, direction: isize) {
        let start = if let Search::Found(latest) = self.search { latest } else { self.top };
        self.search =
            if self.sought.is_empty() { Search::None } else { Search::Running { start, at: start, direction } };
    }

    /// Tells whether a search is still under way. Past one end, it goes on at the other.
    pub fn search_a_while(&mut self) -> bool {
        let began = Instant::now();
        while let Search::Running { start, at, direction } = self.search {
            if began.elapsed() > SEARCH_SLICE {
                return true;
            }
            let at = self.next(at, direction).unwrap_or_else(|| if direction > 0 { (0, 0) } else { self.last() });
            if self.has_a_match(at) {
                (self.search, self.top) = (Search::Found(at), self.moved(at, -2));
            } else {
                self.search = if at == start { Search::Missing } else { Search::Running { start, at, direction } };
            }
        }
        false
    }

    /// A match starts in this row, and may end in the next where the line wraps.
    fn has_a_match(&mut self, (block, row): Place) -> bool {
        let rows = &self.block(block)[row..];
        let own = rows[0].text().to_lowercase();
        let rest = if rows[0].wraps { rows[1].text().to_lowercase() } else { String::new() };
        format!("{own}{rest}").find(&self.sought).is_some_and(|start| start < own.len())
    }
}

fn highlighted(row: Line, sought: &str) -> Line {
    let text = if sought.is_empty() { return row } else { row.text().to_lowercase() };
    text.match_indices(sought).fold(row, |row, (at, _)| row.restyle(at..at + sought.len(), |_| WARN.invert()))
}
