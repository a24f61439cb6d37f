//! Choices, of which one may be selected: those of a menu, a picker or a question.

use unicode_width::UnicodeWidthStr;

use crate::chat::line::{Fit, Line};
use crate::terminal::{self, CALL, DIM, PLAIN};

#[derive(Clone)]
pub struct Choice {
    pub label: String,
    pub detail: String,
    /// What choosing it types.
    pub value: String,
}

impl Choice {
    pub fn new(label: impl Into<String>, detail: impl Into<String>, value: impl Into<String>) -> Self {
        Self { label: label.into(), detail: detail.into(), value: value.into() }
    }
}

#[derive(Default)]
pub struct List {
    pub choices: Vec<Choice>,
    pub selected: usize,
}

impl List {
    pub fn new(choices: Vec<Choice>) -> Self {
        Self { choices, selected: 0 }
    }

    pub fn current(&self) -> Option<&Choice> {
        self.choices.get(self.selected)
    }

    /// Past one end, it comes in at the other.
    pub fn step(&mut self, by: isize) {
        self.selected = (self.selected.cast_signed() + by).rem_euclid(self.choices.len().max(1).cast_signed()) as usize;
    }

    /// At most `height` rows round the selected one.
    pub fn rows(&self, room: usize, height: usize) -> Vec<Line> {
        let first = self.selected.saturating_sub(height / 2).min(self.choices.len().saturating_sub(height));
        let shown = &self.choices[first..self.choices.len().min(first + height)];
        let widest_detail = shown.iter().map(|choice| choice.detail.width()).max().unwrap_or(0);
        let label_room = room.saturating_sub(4 + widest_detail.min(room * 2 / 5)).max(4);
        let labels: Vec<String> = shown.iter().map(|choice| terminal::one_line(&choice.label, label_room)).collect();
        let widest = labels.iter().map(|label| label.width()).max().unwrap_or(0);
        let row = |((choice, label), place): ((&Choice, &String), usize)| {
            let line = Line::new(PLAIN, label).and(PLAIN, &" ".repeat(widest + 2 - label.width()));
            marked(line, place == self.selected).and(DIM, &terminal::one_line(&choice.detail, room)).fit(Fit::Cut)
        };
        shown.iter().zip(&labels).zip(first..).map(row).collect()
    }
}

/// The mark shows the selection where there is no colour.
pub fn marked(line: Line, is_selected: bool) -> Line {
    match is_selected {
        true => line.restyle(0..usize::MAX, |_| CALL.bold()).mark(CALL.bold(), "❯ "),
        false => line.mark(PLAIN, "  "),
    }
}
