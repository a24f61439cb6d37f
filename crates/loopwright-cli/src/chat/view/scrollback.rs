//! All that the chat has shown, as blocks that can be shown again in full.

use std::sync::Arc;

use crate::chat::line::{Block, Detail, Line};

#[derive(Default)]
pub struct Scrollback {
    pub blocks: Vec<Block>,
    pub unprinted: Vec<Line>,
    /// Blocks are kept and not printed.
    pub is_quiet: bool,
    /// Empty lines set blocks apart. A pipe gets none.
    pub is_spaced: bool,
    /// The last block was a single line of a list of calls and notes, which the next such line may follow directly.
    ends_in_an_item: bool,
    /// The lines of the reply that is being printed.
    streamed: Vec<Line>,
}

impl Scrollback {
    pub fn add(&mut self, block: impl Fn(Detail) -> Vec<Line> + Send + Sync + 'static) {
        self.push(Arc::new(block), false);
    }

    pub fn add_lines(&mut self, lines: Vec<Line>) {
        if !lines.is_empty() {
            self.add(move |_| lines.clone());
        }
    }

    pub fn add_item(&mut self, block: impl Fn(Detail) -> Vec<Line> + Send + Sync + 'static) {
        self.push(Arc::new(block), true);
    }

    fn push(&mut self, block: Block, is_item: bool) {
        self.end_stream();
        if !self.is_quiet {
            let lines = block(Detail::Brief);
            self.space(is_item);
            self.ends_in_an_item = is_item && lines.len() == 1;
            self.unprinted.extend(lines);
        }
        self.blocks.push(block);
    }

    fn space(&mut self, is_item: bool) {
        if self.is_spaced && !(is_item && self.ends_in_an_item) {
            self.unprinted.push(Line::default());
        }
    }

    pub fn is_streaming(&self) -> bool {
        !self.streamed.is_empty()
    }

    /// Prints more lines of one block.
    pub fn stream(&mut self, lines: Vec<Line>) {
        if !lines.is_empty() && !self.is_streaming() {
            self.space(false);
            self.ends_in_an_item = false;
        }
        self.unprinted.extend(lines.clone());
        self.streamed.extend(lines);
    }

    pub fn end_stream(&mut self) {
        let lines = std::mem::take(&mut self.streamed);
        self.blocks.extend((!lines.is_empty()).then(|| Arc::new(move |_| lines.clone()) as Block));
    }

    /// With the reply that is being printed.
    pub fn all(&self) -> Vec<Block> {
        let streamed = self.streamed.clone();
        let streamed = self.is_streaming().then(|| Arc::new(move |_| streamed.clone()) as Block);
        self.blocks.iter().cloned().chain(streamed).collect()
    }
}
