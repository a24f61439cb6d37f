//! A list to choose from, which typing narrows.

use crossterm::event::{KeyCode, KeyEvent};

use super::keymap::{letter_of, step_of};
use super::list::{Choice, List};
use super::painter::Frame;
use crate::chat::line::{Fit, Line, Size};
use crate::terminal::{BOLD, DIM, PLAIN};

const MOST_ROWS: usize = 10;

pub struct Picker {
    title: String,
    all: Vec<Choice>,
    filter: String,
    list: List,
    /// The choice goes into the draft, and is not sent.
    pub is_for_editing: bool,
}

impl Picker {
    pub fn new(title: impl Into<String>, choices: Vec<Choice>, selected: usize) -> Self {
        let list = List { choices: choices.clone(), selected };
        Self { title: title.into(), all: choices, filter: String::new(), list, is_for_editing: false }
    }

    pub fn chosen(&self) -> Option<&str> {
        self.list.current().map(|choice| choice.value.as_str())
    }

    pub fn key(&mut self, key: KeyEvent) {
        let last = self.list.choices.len().saturating_sub(1);
        match key.code {
            _ if let Some(step) = step_of(key) => self.list.step(step),
            _ if let Some(letter) = letter_of(key) => self.type_in(&letter.to_string()),
            KeyCode::PageUp => self.list.selected = self.list.selected.saturating_sub(MOST_ROWS),
            KeyCode::PageDown => self.list.selected = last.min(self.list.selected + MOST_ROWS),
            KeyCode::Home => self.list.selected = 0,
            KeyCode::End => self.list.selected = last,
            KeyCode::Backspace if self.filter.pop().is_some() => self.type_in(""),
            _ => {}
        }
    }

    pub fn type_in(&mut self, text: &str) {
        self.filter += text;
        let filter = self.filter.to_lowercase();
        let fits = |choice: &&Choice| {
            let text = format!("{} {} {}", choice.label, choice.detail, choice.value).to_lowercase();
            filter.split_whitespace().all(|word| text.contains(word))
        };
        self.list = List::new(self.all.iter().filter(fits).cloned().collect());
    }

    pub fn frame(&self, Size { room, height }: Size) -> Frame {
        let filter = Line::new(PLAIN, &self.filter).mark(DIM, "  Search: ");
        let cursor = (1, filter.width().min(room));
        let place = match self.list.choices.len() {
            0 => "nothing fits".to_owned(),
            count => format!("{} of {count} · ↑↓ selects · Enter takes it", self.list.selected + 1),
        };
        let mut rows = vec![Line::new(BOLD, &self.title).mark(PLAIN, "  "), filter];
        rows.extend(self.list.rows(room, MOST_ROWS.min(height.saturating_sub(5).max(1))));
        rows.push(Line::new(DIM, &format!("  {place} · Esc closes")));
        Frame { rows: rows.into_iter().flat_map(|row| row.fit(Fit::Cut).rows(room)).collect(), cursor }
    }
}
