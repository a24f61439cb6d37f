//! The message that is being written, and the keys that edit it.

use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::chat::line::{Line, breaks};
use crate::chat::message::{Message, Piece};
use crate::terminal::{CALL, PLAIN};

const MOST_UNDONE: usize = 100;

#[derive(Default)]
pub struct Draft {
    message: Message,
    cursor: usize,
    killed: Vec<Piece>,
    earlier: Vec<(Message, usize)>,
}

impl Draft {
    pub fn message(&self) -> &Message {
        &self.message
    }

    pub fn is_empty(&self) -> bool {
        self.message.0.is_empty()
    }

    pub fn before_cursor(&self) -> &[Piece] {
        &self.message.0[..self.cursor]
    }

    /// Gives the message that was there.
    pub fn set(&mut self, message: Message) -> Message {
        Message(self.replace(0..self.message.0.len(), message.0))
    }

    /// Gives what was there. The cursor goes to the end of what is new.
    pub fn replace(&mut self, range: Range<usize>, pieces: Vec<Piece>) -> Vec<Piece> {
        self.earlier.push((self.message.clone(), self.cursor));
        self.earlier.drain(..self.earlier.len().saturating_sub(MOST_UNDONE));
        self.cursor = range.start + pieces.len();
        self.message.0.splice(range, pieces).collect()
    }

    pub fn insert(&mut self, pieces: Vec<Piece>) {
        self.replace(self.cursor..self.cursor, pieces);
    }

    pub fn type_in(&mut self, letter: char) {
        match self.message.0[..self.cursor].last_mut() {
            // An accent, or the rest of an emoji, arrives as a key of its own.
            Some(Piece::Letter(start)) if format!("{start}{letter}").graphemes(true).count() == 1 => start.push(letter),
            // Undo takes back a word at a time.
            Some(before) if !before.is_space() => {
                self.message.0.insert(self.cursor, Piece::Letter(letter.into()));
                self.cursor += 1;
            }
            _ => self.insert(vec![Piece::Letter(letter.into())]),
        }
    }

    /// The keys of readline, and those of a text field.
    pub fn edit(&mut self, key: KeyEvent) {
        let (has_ctrl, has_alt) =
            (key.modifiers.contains(KeyModifiers::CONTROL), key.modifiers.contains(KeyModifiers::ALT));
        let (at, end) = (self.cursor, self.message.0.len());
        let is_word = |piece: &Piece| piece.typed().contains(char::is_alphanumeric);
        match (key.code, has_ctrl, has_alt) {
            (KeyCode::Left, false, false) | (KeyCode::Char('b'), true, _) => self.cursor = at.saturating_sub(1),
            (KeyCode::Right, false, false) | (KeyCode::Char('f'), true, _) => self.cursor = end.min(at + 1),
            (KeyCode::Left, ..) | (KeyCode::Char('b'), _, true) => self.cursor = self.word_start(is_word),
            (KeyCode::Right, ..) | (KeyCode::Char('f'), _, true) => self.cursor = self.word_end(is_word),
            (KeyCode::Home, ..) | (KeyCode::Char('a'), true, _) => self.cursor = self.line().start,
            (KeyCode::End, ..) | (KeyCode::Char('e'), true, _) => self.cursor = self.line().end,
            (KeyCode::Backspace, false, false) | (KeyCode::Char('h'), true, _) => {
                self.replace(at.saturating_sub(1)..at, Vec::new());
            }
            (KeyCode::Delete, false, false) | (KeyCode::Char('d'), true, _) => {
                self.replace(at..end.min(at + 1), Vec::new());
            }
            (KeyCode::Backspace, ..) => self.kill(self.word_start(is_word)..at),
            (KeyCode::Delete, ..) | (KeyCode::Char('d'), _, true) => self.kill(at..self.word_end(is_word)),
            (KeyCode::Char('w'), true, _) => self.kill(self.word_start(|piece| !piece.is_space())..at),
            (KeyCode::Char('u'), true, _) => self.kill(self.line().start.min(at.saturating_sub(1))..at),
            (KeyCode::Char('k'), true, _) => self.kill(at..self.line().end.max(end.min(at + 1))),
            (KeyCode::Char('y'), true, _) => self.insert(self.killed.clone()),
            // Most terminals send the same for Ctrl-_ as for Ctrl-7.
            (KeyCode::Char('_' | '-' | '7'), true, _) if let Some(earlier) = self.earlier.pop() => {
                (self.message, self.cursor) = earlier;
            }
            _ => {}
        }
    }

    fn kill(&mut self, range: Range<usize>) {
        self.killed = self.replace(range, Vec::new());
    }

    fn word_start(&self, is_word: impl Fn(&Piece) -> bool) -> usize {
        self.before_cursor().iter().rev().skip_while(|piece| !is_word(piece)).skip_while(|piece| is_word(piece)).count()
    }

    fn word_end(&self, is_word: impl Fn(&Piece) -> bool) -> usize {
        let after = self.message.0[self.cursor..].iter();
        self.message.0.len() - after.skip_while(|piece| !is_word(piece)).skip_while(|piece| is_word(piece)).count()
    }

    /// The line that the cursor is in, without its end.
    pub fn line(&self) -> Range<usize> {
        let (is_end, (before, after)) = (|piece: &Piece| piece.typed() == "\n", self.message.0.split_at(self.cursor));
        let start = before.iter().rposition(is_end).map_or(0, |end| end + 1);
        start..self.cursor + after.iter().position(is_end).unwrap_or(after.len())
    }

    /// The pieces of each row, and the cursor's row and column.
    fn layout(&self, room: usize) -> (Vec<Range<usize>>, (usize, usize)) {
        let shown: Vec<_> = self.message.0.iter().map(Piece::shown).collect();
        let rows = breaks(shown.iter().map(AsRef::as_ref), room, true);
        let row = rows.iter().rposition(|row| row.start <= self.cursor).unwrap_or(0);
        let column: usize = shown[rows[row].start..self.cursor].iter().map(|piece| piece.width()).sum();
        (rows, (row, column.min(room)))
    }

    /// Moves the cursor a row up or down, and tells whether there was one.
    pub fn move_by_row(&mut self, step: isize, room: usize) -> bool {
        let (rows, (row, column)) = self.layout(room);
        let Some(target) = row.checked_add_signed(step).and_then(|row| rows.get(row)) else { return false };
        let last = if target == &rows[rows.len() - 1] { target.end } else { target.end - 1 };
        let mut width = 0;
        let past = (target.start..last).find(|at| {
            width += self.message.0[*at].shown().width();
            width > column
        });
        self.cursor = past.unwrap_or(last);
        true
    }

    /// At most `height` rows round the cursor, and the cursor's place among them.
    pub fn rows(&self, room: usize, height: usize) -> (Vec<Line>, (usize, usize)) {
        let (rows, (row, column)) = self.layout(room);
        let first = (row + 1).saturating_sub(height);
        let line = |row: &Range<usize>| {
            self.message.0[row.clone()].iter().fold(Line::default(), |line, piece| match piece {
                Piece::Letter(letter) if letter == "\n" => line,
                Piece::Letter(_) => line.and(PLAIN, &piece.shown()),
                Piece::Folded(_) => line.and(CALL, &piece.shown()),
            })
        };
        (rows[first..].iter().take(height).map(line).collect(), (row - first, column))
    }
}
