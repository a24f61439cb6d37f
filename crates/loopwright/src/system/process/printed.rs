//! What a command has printed and nobody has read yet, as plain text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::Capture;
use super::screen::Screen;

pub(crate) struct Printed(Kind);

enum Kind {
    Stream(Capture),
    Terminal(Box<Screen>),
}

impl Printed {
    pub fn new(is_terminal: bool) -> Self {
        Self(if is_terminal { Kind::Terminal(Box::new(Screen::new())) } else { Kind::Stream(Capture::default()) })
    }

    /// Gives what a terminal answers.
    pub fn push(&mut self, output: &[u8]) -> Vec<u8> {
        match &mut self.0 {
            Kind::Stream(unread) => unread.push(output),
            Kind::Terminal(screen) => return screen.draw(output),
        }
        Vec::new()
    }

    /// With where the new part starts: a terminal repeats the start of a line that has grown.
    pub fn unread(&self) -> (String, usize) {
        match &self.0 {
            Kind::Stream(unread) => {
                // The mark at the gap itself is lost when the text is cut to its head and tail.
                let loss = format!("\n[{} bytes from the middle were not kept.]", unread.dropped());
                (plain(&unread.clone().into_text()) + if unread.dropped() > 0 { &loss } else { "" }, 0)
            }
            Kind::Terminal(screen) => screen.unread(),
        }
    }

    pub fn mark_as_read(&mut self) {
        match &mut self.0 {
            Kind::Stream(unread) => *unread = Capture::default(),
            Kind::Terminal(screen) => screen.mark_as_read(),
        }
    }

    pub fn screen(&self) -> Option<&Screen> {
        match &self.0 {
            Kind::Stream(_) => None,
            Kind::Terminal(screen) => Some(screen),
        }
    }
}

/// `text` without colours and other escape sequences, and with only the last state of a line that was drawn again.
pub(crate) fn plain(text: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-~])").expect("it is valid")
    });
    let text = if text.contains('\x1b') { ESCAPE.replace_all(text, "") } else { Cow::Borrowed(text) };
    let last_state = |line: &str| line.trim_end_matches(['\r', '\n']).rfind('\r').map_or(0, |at| at + 1);
    text.split_inclusive('\n').map(|line| &line[last_state(line)..]).collect()
}
