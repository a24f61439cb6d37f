//! The menu that completes `/COMMAND` and `@FILE`.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Weak};

use loopwright::Workspace;
use parking_lot::Mutex;

use super::Ui;
use super::draft::Draft;
use super::files::Files;
use super::list::{Choice, List};
use crate::chat::mentions::{self, Mention};
use crate::chat::message::{Message, Piece};

/// The word before the cursor, if it can be completed.
#[derive(Clone, PartialEq)]
enum Word {
    Command(String),
    /// The place of its `@`, and the name so far.
    File(usize, String),
}

impl Word {
    fn in_draft(draft: &Draft) -> Option<Self> {
        let before = draft.before_cursor();
        let text = |from: usize| before[from..].iter().map(Piece::typed).collect::<String>();
        match before.first().map(Piece::typed) {
            Some("/") if !text(1).contains(|letter: char| letter.is_whitespace() || letter == '/') => {
                return Some(Self::Command(text(0)));
            }
            Some("!") => return None,
            _ => {}
        }
        let starts_one = |at: &usize| {
            before[*at].typed() == "@"
                && mentions::may_follow(before[..*at].last().and_then(|it| it.typed().chars().last()))
        };
        let at = (draft.line().start..before.len()).rfind(starts_one)?;
        let name = text(at + 1);
        match name.chars().next() {
            Some(quote @ ('"' | '\'')) => (!name[1..].contains(quote)).then(|| Self::File(at, name[1..].to_owned())),
            _ => (!name.replace("\\ ", "").contains([' ', '\t'])).then(|| Self::File(at, mentions::unescaped(&name))),
        }
    }
}

pub struct Menu {
    pub commands: Vec<Choice>,
    pub workspace: Workspace,
    files: Arc<Mutex<Files>>,
    /// To the thread that searches, so that a big project never delays a key.
    searches: Sender<(Word, Workspace)>,
    word: Option<Word>,
    /// The list is that of `word`, and not of an earlier one.
    is_fresh: bool,
    pub list: List,
    has_moved: bool,
}

impl Menu {
    pub fn new(workspace: Workspace, ui: Weak<Mutex<Ui>>) -> Self {
        let ((searches, wanted), files) = (channel::<(Word, Workspace)>(), Arc::<Mutex<Files>>::default());
        let its_files = files.clone();
        std::thread::spawn(move || {
            while let Some((word, workspace)) =
                wanted.recv().ok().map(|first| wanted.try_iter().last().unwrap_or(first))
            {
                let (Word::File(_, name), Some(ui)) = (&word, ui.upgrade()) else { continue };
                let found = its_files.lock().search(name, &workspace);
                let mut ui = ui.lock();
                if ui.menu.word == Some(word) && !ui.menu.is_fresh {
                    ui.menu.show_files(found);
                    ui.repaint();
                }
            }
        });
        let (commands, word, is_fresh, list, has_moved) = Default::default();
        Self { commands, workspace, files, searches, word, is_fresh, list, has_moved }
    }

    pub fn is_shown(&self) -> bool {
        !self.list.choices.is_empty()
    }

    /// Whether the cursor is at the end of something that can be completed.
    pub fn has_a_word(&self) -> bool {
        self.word.is_some()
    }

    pub fn close(&mut self) {
        (self.word, self.list, self.has_moved) = Default::default();
    }

    pub fn step(&mut self, by: isize) {
        self.list.step(by);
        self.has_moved = true;
    }

    /// Opens, narrows or closes with the word that is being typed.
    pub fn follow(&mut self, draft: &Draft) {
        let Some(word) = Word::in_draft(draft) else { return self.close() };
        (self.word, self.is_fresh, self.has_moved) = (Some(word.clone()), false, false);
        match &word {
            Word::Command(typed) => {
                let typed = typed.to_lowercase();
                let place = |choice: &Choice| choice.value.to_lowercase().find(&typed[1..]);
                let mut fitting: Vec<Choice> = self.commands.iter().filter(|it| place(it).is_some()).cloned().collect();
                fitting.sort_by_key(|choice| (!choice.value.eq_ignore_ascii_case(&typed), place(choice)));
                self.list = List::new(fitting);
            }
            Word::File(..) => drop(self.searches.send((word, self.workspace.clone()))),
        }
    }

    fn show_files(&mut self, paths: Vec<String>) {
        self.list = List::new(paths.into_iter().map(|path| Choice::new(&path, "", &path)).collect());
        self.is_fresh = true;
    }

    /// Puts the selected choice into the draft, and tells whether there was one.
    pub fn complete(&mut self, draft: &mut Draft) -> bool {
        if let Some(Word::File(_, name)) = self.word.as_ref().filter(|_| !self.is_fresh) {
            let found = self.files.lock().search(name, &self.workspace);
            self.show_files(found);
        }
        let (start, text) = match (&self.word, self.list.current().map(|choice| choice.value.as_str())) {
            (Some(Word::Command(_)), Some(name)) => (0, format!("{name} ")),
            (Some(Word::File(at, _)), Some(path)) => {
                let quote = if path.contains(' ') && !path.contains('"') { "\"" } else { "" };
                let end = if path.ends_with('/') { String::new() } else { format!("{quote} ") };
                (*at, format!("@{quote}{path}{end}"))
            }
            _ => return false,
        };
        draft.replace(start..draft.before_cursor().len(), Message::from(text.as_str()).0);
        self.follow(draft);
        true
    }

    /// Completes what is unfinished, and tells whether Enter should then send the draft.
    pub fn enter(&mut self, draft: &mut Draft) -> bool {
        match &self.word {
            Some(Word::Command(_)) => {
                // Square brackets mark what may be left out.
                let is_whole = |choice: &Choice| choice.label.split(' ').nth(1).is_none_or(|it| it.starts_with('['));
                let is_whole = self.list.current().is_none_or(is_whole) || draft.message().typed().contains(' ');
                let is_typed = self.list.current().is_some_and(|choice| choice.value == draft.message().typed());
                is_typed || !self.complete(draft) || is_whole
            }
            // A name that the user has not been shown must not replace what was typed.
            Some(Word::File(..)) if !self.is_shown() => true,
            Some(Word::File(_, name)) if !self.has_moved && Mention::starting(name, &self.workspace).is_some() => true,
            _ => !self.complete(draft),
        }
    }
}
