//! What each key does.

use std::collections::HashSet;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

use super::errand::Errand;
use super::keymap::{letter_of, step_of};
use super::list::Choice;
use super::picker::Picker;
use super::{Input, MARK_WIDTH, Ui, paste};
use crate::chat::line::Size;
use crate::chat::message::{Message, Piece, is_for_the_shell};

const CTRL: KeyModifiers = KeyModifiers::CONTROL;

impl Ui {
    pub(super) fn handle(&mut self, event: Event) -> Option<Errand> {
        if let Some(dialog) = &mut self.dialog {
            dialog.has_older_draft &= !self.draft.is_empty() || self.picker.is_some();
        }
        let mut errand = None;
        match event {
            Event::FocusGained | Event::FocusLost => self.is_focused = event == Event::FocusGained,
            Event::Key(key) if (key.code, key.modifiers) == (KeyCode::Char('z'), CTRL) => self.send(Input::Suspend),
            Event::Key(key) if self.pager.is_some() => drop(self.pager.take_if(|pager| !pager.key(key))),
            Event::Key(key) if self.picker.is_some() => self.picker_key(key),
            Event::Key(key) => {
                let before = self.last_key.replace(key.code);
                self.notice = None;
                errand = self.key(key, before);
            }
            Event::Paste(text) if let Some(pager) = &mut self.pager => pager.type_in(&text),
            Event::Paste(text) if let Some(picker) = &mut self.picker => picker.type_in(&text),
            Event::Paste(text) => errand = self.paste(&text),
            Event::Resize(..) => self.send(Input::Resized),
            Event::Mouse(_) => {}
        }
        errand
    }

    fn key(&mut self, key: KeyEvent, before: Option<KeyCode>) -> Option<Errand> {
        // Some keys mean more the second time.
        let is_second = std::mem::take(&mut self.is_armed) && before == Some(key.code);
        if let Some(step) = step_of(key) {
            self.step(step);
            return None;
        }
        let selected = self.dialog.as_mut().and_then(|dialog| dialog.selected.take());
        match (key.code, key.modifiers) {
            (KeyCode::Enter, KeyModifiers::NONE) if selected.is_some() => {
                self.dialog.iter_mut().for_each(|dialog| dialog.selected = selected);
                self.answer();
            }
            // Only a backslash that was typed just now continues the line, and never a pasted one.
            (KeyCode::Enter, KeyModifiers::NONE) if before == Some(KeyCode::Char('\\')) && !self.draft.is_empty() => {
                self.draft.edit(KeyCode::Backspace.into());
                self.new_line();
            }
            (KeyCode::Enter, KeyModifiers::NONE) => self.enter(),
            (KeyCode::Enter, _) | (KeyCode::Char('j'), CTRL) => self.new_line(),
            (KeyCode::Tab, _) => {
                if !self.menu.is_shown() {
                    self.menu.follow(&self.draft);
                }
                match self.menu.has_a_word() {
                    true => _ = self.menu.complete(&mut self.draft),
                    false => self.draft.type_in('\t'),
                }
            }
            (KeyCode::BackTab, _) => self.send(Input::NextMode),
            (KeyCode::Esc, _) if self.menu.is_shown() => self.menu.close(),
            (KeyCode::Esc, _) | (KeyCode::Char('c'), CTRL) if self.surround.is_working => self.send(Input::Interrupt),
            (KeyCode::Esc, _) if self.draft.is_empty() && is_second => self.send(Input::Send("/rewind".into())),
            (KeyCode::Esc, _) if self.draft.is_empty() => self.arm("Esc again rewinds"),
            (KeyCode::Char('c'), CTRL) if !self.draft.is_empty() => drop(self.take_draft()),
            (KeyCode::Char('c'), CTRL) if !is_second => self.arm("Ctrl-C again leaves"),
            (KeyCode::Char('c' | 'd'), CTRL) if self.draft.is_empty() => self.send(Input::End),
            (KeyCode::Char('q'), CTRL) => {
                let message = self.take_draft();
                self.send(Input::ForLater(message));
            }
            (KeyCode::Char('o'), CTRL) => self.send(Input::Expand),
            (KeyCode::Char('r'), CTRL) => self.search_history(),
            (KeyCode::Char('l'), CTRL) => self.painter.clear(),
            (KeyCode::Char('g'), CTRL) => return Some(Errand::OpenEditor),
            (KeyCode::Char('v'), CTRL | KeyModifiers::ALT) => return Some(Errand::PasteImage),
            _ => self.edit(key),
        }
        None
    }

    fn edit(&mut self, key: KeyEvent) {
        match letter_of(key) {
            Some(letter) => self.draft.type_in(letter),
            None => self.draft.edit(key),
        }
        match key.code == KeyCode::Backspace || letter_of(key).is_some() {
            true => self.menu.follow(&self.draft),
            false => self.menu.close(),
        }
    }

    fn arm(&mut self, notice: &str) {
        (self.is_armed, self.notice) = (true, Some(notice.to_owned()));
    }

    fn new_line(&mut self) {
        self.draft.insert(vec![Piece::Letter("\n".to_owned())]);
        self.menu.close();
    }

    /// Up or down: in the menu, in the draft, among a question's options, or through earlier messages.
    fn step(&mut self, by: isize) {
        if self.menu.is_shown() {
            return self.menu.step(by);
        }
        self.menu.close();
        let is_choosing = self.dialog.as_ref().is_some_and(|dialog| dialog.selected.is_some());
        if !is_choosing && self.draft.move_by_row(by, Size::now().room - MARK_WIDTH) {
            return;
        }
        if let Some(dialog) = &mut self.dialog {
            dialog.step(by);
        } else if by < 0 && self.surround.has_waiting_messages && self.draft.is_empty() {
            self.send(Input::TakeBack);
        } else {
            let entry = if by < 0 { self.history.older(self.draft.message()) } else { self.history.newer() };
            entry.into_iter().for_each(|entry| drop(self.draft.set(entry)));
        }
    }

    fn enter(&mut self) {
        if !self.menu.enter(&mut self.draft) {
            return;
        }
        if self.answer() {
            self.draft.set(Message::default());
            self.menu.close();
        } else if !self.draft.message().is_blank() {
            let message = self.take_draft();
            self.send(Input::Send(message));
        }
    }

    /// Tells whether that has answered a question.
    fn answer(&mut self) -> bool {
        let approval = self.dialog.as_ref().and_then(|dialog| dialog.answer(&self.draft.message().text()));
        let Some((dialog, approval)) = approval.and_then(|approval| Some((self.dialog.take()?, approval))) else {
            return false;
        };
        self.send(Input::Answer(dialog.id, approval));
        true
    }

    fn take_draft(&mut self) -> Message {
        let message = self.draft.set(Message::default());
        self.history.add(&message);
        self.menu.close();
        message
    }

    fn paste(&mut self, text: &str) -> Option<Errand> {
        (self.last_key, self.notice) = (None, None);
        self.dialog.iter_mut().for_each(|dialog| dialog.selected = None);
        self.menu.close();
        // Some terminals paste nothing when the clipboard holds an image.
        if text.is_empty() {
            return Some(Errand::PasteImage);
        }
        let wants_a_path = is_for_the_shell(&self.draft.message().typed())
            || self.draft.before_cursor().last().is_some_and(|piece| piece.typed() == "@");
        let images = if wants_a_path { Ok(Vec::new()) } else { paste::dropped_images(text) };
        let images = images.map_err(|error| self.notice = Some(error.message)).unwrap_or_default();
        self.draft.insert(if images.is_empty() { paste::text_pieces(text) } else { images });
        None
    }

    fn search_history(&mut self) {
        let mut seen = HashSet::new();
        let texts = self.history.texts().filter(|text| seen.insert(text.clone()));
        let mut picker = Picker::new("Earlier messages", texts.map(|text| Choice::new(&text, "", &text)).collect(), 0);
        picker.is_for_editing = true;
        self.picker = Some(picker);
    }

    fn picker_key(&mut self, key: KeyEvent) {
        let Some(mut picker) = self.picker.take() else { return };
        match (key.code, key.modifiers, picker.chosen()) {
            (KeyCode::Esc, ..) | (KeyCode::Char('c' | 'd'), CTRL, _) => {}
            (KeyCode::Enter, _, Some(value)) if picker.is_for_editing => drop(self.draft.set(value.into())),
            (KeyCode::Enter, _, Some(value)) => self.send(Input::Send(value.into())),
            (code, modifiers, _) => {
                picker.key(if (code, modifiers) == (KeyCode::Char('r'), CTRL) { KeyCode::Down.into() } else { key });
                self.picker = Some(picker);
            }
        }
    }
}
