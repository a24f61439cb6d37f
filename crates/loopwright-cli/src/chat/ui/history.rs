//! Earlier messages, in a file that all chats share.

use std::io::Write;
use std::path::PathBuf;

use loopwright_config::files;

use crate::chat::message::Message;

const MOST_KEPT: usize = 1_000;
/// A line end within an entry of the file.
const LINE_END: &str = "<\\n>";

pub struct History {
    file: PathBuf,
    /// Those of earlier chats, the oldest first.
    stored: Vec<String>,
    /// Those of this chat keep their folded pastes and their images.
    own: Vec<Message>,
    /// How far back the user has gone, and what they had been writing.
    browsing: Option<(usize, Message)>,
}

impl History {
    /// A chat works without its history, so trouble with the file is not reported.
    pub fn open(file: PathBuf) -> Self {
        let bytes = std::fs::read(&file).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let all: Vec<&str> = text.lines().collect();
        let kept = &all[all.len().saturating_sub(MOST_KEPT)..];
        if !file.exists() || all.len() > 2 * MOST_KEPT {
            // A message can hold anything, so the file is private from the start.
            let _ = files::write_private(&file, &kept.iter().flat_map(|entry| [entry, "\n"]).collect::<String>());
        }
        let stored = kept.iter().map(|entry| entry.replace(LINE_END, "\n")).collect();
        Self { file, stored, own: Vec::new(), browsing: None }
    }

    pub fn add(&mut self, message: &Message) {
        self.browsing = None;
        if !message.is_blank() && self.own.last() != Some(message) {
            self.own.push(message.clone());
            let entry = message.text().replace('\n', LINE_END) + "\n";
            let _ =
                std::fs::File::options().append(true).open(&self.file).map(|mut file| file.write_all(entry.as_bytes()));
        }
    }

    /// The latest first.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        self.own.iter().rev().map(Message::text).chain(self.stored.iter().rev().cloned())
    }

    /// The entry before the one that is shown.
    pub fn older(&mut self, current: &Message) -> Option<Message> {
        let back = self.browsing.as_ref().map_or(0, |(back, _)| back + 1);
        let entry = self.entry(back)?;
        self.browsing.get_or_insert_with(|| (0, current.clone())).0 = back;
        Some(entry)
    }

    pub fn newer(&mut self) -> Option<Message> {
        let (back, draft) = self.browsing.take()?;
        let Some(back) = back.checked_sub(1) else { return Some(draft) };
        self.browsing = Some((back, draft));
        self.entry(back)
    }

    fn entry(&self, back: usize) -> Option<Message> {
        let stored = || Some(self.stored.iter().nth_back(back - self.own.len())?.as_str().into());
        self.own.iter().nth_back(back).cloned().or_else(stored)
    }
}
