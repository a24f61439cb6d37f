//! A reply's words as they stream in, without the markup that repair will take out of them.

const MARKUP: [&str; 5] = ["<tool_call", "<function=", "[TOOL_CALLS]", "<think>", "<|python_tag|>"];

#[derive(Default)]
pub struct StreamedText {
    text: String,
    shown: usize,
}

impl StreamedText {
    /// What can be shown now. From anything that is or may become markup on, words wait for the whole reply.
    pub fn more(&mut self, delta: &str) -> String {
        self.text += delta;
        let rest = &self.text[self.shown..];
        let is_markup = |from: &str| MARKUP.iter().any(|mark| from.starts_with(mark) || mark.starts_with(from));
        let held = match self.shown == 0 && matches!(rest.trim_start().chars().next(), None | Some('{' | '[')) {
            true => 0,
            false => rest
                .match_indices(['<', '['])
                .map(|(at, _)| at)
                .find(|at| is_markup(&rest[*at..]))
                .unwrap_or(rest.len()),
        };
        self.shown += held;
        rest[..held].to_owned()
    }

    /// What is left to show of the reply as it was recorded.
    pub fn rest(&mut self, recorded: &str) -> String {
        let Self { text, shown } = std::mem::take(self);
        let shown = &text[..shown];
        let rest = recorded.strip_prefix(shown).or_else(|| recorded.trim_start().strip_prefix(shown.trim()));
        rest.unwrap_or_default().to_owned()
    }

    /// Forgets a reply that failed, and tells whether some of it was shown.
    pub fn discard(&mut self) -> bool {
        std::mem::take(self).shown > 0
    }
}
