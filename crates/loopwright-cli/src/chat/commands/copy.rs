//! `/copy`: the last answer, for the clipboard.

use loopwright_config::{Error, Result};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::chat::{Chat, clipboard};
use crate::terminal::{self, DIM};
use crate::trace::figures;

impl Chat {
    pub(super) fn copy(&mut self, what: &str) -> Result<()> {
        let words = self.view.last_words.trim();
        let text = match what {
            _ if words.is_empty() => return Err(Error::usage("the model has said nothing yet")),
            "" => words.to_owned(),
            "code" => last_code(words).ok_or_else(|| Error::usage("the last answer has no block of code"))?,
            _ => return Err(Error::usage("write /copy for the last answer, or /copy code for its last block of code")),
        };
        // What is copied may well be pasted into a terminal.
        let text = terminal::escape(&text);
        let size = figures::plural(text.lines().count() as u64, "line");
        let is_copied = clipboard::copy(&text);
        self.console.with_ui(|ui| ui.copy(&text));
        match (is_copied, self.console.has_ui()) {
            (true, _) => self.view.say(DIM, &format!("Copied {size}.")),
            (false, true) => {
                self.view.say(DIM, &format!("Asked the terminal to copy {size}. If it does not, use /export."))
            }
            (false, false) => return Err(Error::failed("no program for the clipboard works here; use /export")),
        }
        Ok(())
    }
}

fn last_code(markdown: &str) -> Option<String> {
    let (mut last, mut is_inside) = (None, false);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => (last, is_inside) = (Some(String::new()), true),
            Event::End(TagEnd::CodeBlock) => is_inside = false,
            Event::Text(text) if is_inside => last.iter_mut().for_each(|code: &mut String| code.push_str(&text)),
            _ => {}
        }
    }
    // With its last line end, a command would run as soon as it is pasted.
    last.map(|code| code.trim_end().to_owned())
}
