//! `/diff`: all that the conversation has changed.

use std::sync::Arc;

use loopwright_config::{Error, Result};
use tokio::task::{JoinError, JoinHandle};

use crate::chat::Chat;
use crate::chat::line::{Block, Size};
use crate::chat::ui::Pager;
use crate::chat::view::diff::FileDiff;
use crate::terminal::{DIM, PLAIN, WARN};

/// The patch, and a line on each thing that it lacks.
type Patch = loopwright::Result<(Vec<u8>, Vec<String>)>;

/// A long run's patch takes seconds, so it is read on a thread of its own.
pub type Diffing = JoinHandle<Patch>;

impl Chat {
    pub(super) fn begin_diff(&mut self) {
        let (journal, id) = (self.session.agent.journal().clone(), self.conversation.id().to_owned());
        let is_stored = self.is_stored();
        let read = move || if is_stored { journal.patch(&id) } else { Ok(Default::default()) };
        self.diffing = Some(tokio::task::spawn_blocking(read));
    }

    /// What does not fit the screen opens in the pager, unless that would take the keys from a user who is typing.
    pub(in crate::chat) fn show_diff(&mut self, read: std::result::Result<Patch, JoinError>) -> Result<()> {
        self.diffing = None;
        let (patch, doubts) = read.map_err(|error| Error::failed(format!("cannot read the changes: {error}")))??;
        let (patch, screen) = (String::from_utf8_lossy(&patch), self.view.screen);
        let files = FileDiff::of_patch(&patch);
        let names = files.iter().map(|file| file.heading().margin(PLAIN, "  ")).collect();
        let block = |file: FileDiff| {
            let lines = move || [file.heading()].into_iter().chain(file.lines(usize::MAX, screen).0);
            Arc::new(move |_| lines().map(|line| line.margin(PLAIN, "  ")).collect()) as Block
        };
        let blocks: Vec<Block> = files.into_iter().map(block).collect();
        let is_long = patch.lines().count() > Size::now().height;
        match self.console.ui().filter(|ui| is_long && ui.is_free()) {
            _ if blocks.is_empty() => {
                self.view.say(DIM, "This conversation has changed no file. For git's view: !git diff")
            }
            Some(mut ui) => {
                ui.page(Pager::new("Changes", blocks, false));
                self.view.scrollback.add_lines(names);
            }
            None => blocks.into_iter().for_each(|block| self.view.scrollback.add(move |detail| block(detail))),
        }
        self.view.say(WARN, &doubts.join("\n"));
        Ok(())
    }
}
