//! `/context`: what fills the window.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};
use loopwright::context::{LOWEST_RATE, message_weight, result_weight, text_weight, tokens};
use loopwright::core::Epoch;
use loopwright::{Message, Part, ToolResult, Transcript};
use loopwright_config::Result;

use crate::chat::Chat;
use crate::chat::line::{Fit, Line, Size};
use crate::terminal::{self, BOLD, DIM, PLAIN};
use crate::trace::call_title;
use crate::trace::figures::{count, plural};

const LARGEST_NAMED: usize = 3;
const WIDEST_BAR: usize = 60;
const COLOURS: [AnsiColor; 6] =
    [AnsiColor::Blue, AnsiColor::Magenta, AnsiColor::Cyan, AnsiColor::Green, AnsiColor::Yellow, AnsiColor::Red];

impl Chat {
    pub(super) async fn context(&mut self) -> Result<()> {
        let records = self.is_stored().then(|| self.session.agent.journal().records(self.conversation.id()));
        let transcript = Transcript::of(&records.transpose()?.unwrap_or_default());
        let has_begun = !transcript.messages().is_empty();
        let epoch = if has_begun { transcript.epoch().clone() } else { self.session.agent.epoch().await };
        let parts = parts(&epoch, &transcript);
        let weight: usize = parts.iter().map(|(_, weight)| weight).sum();
        let (window, history) = (transcript.window(), transcript.history());
        let (used, size) = match has_begun {
            true => (window.tokens(history.weight()), window.size()),
            false => (tokens(weight, LOWEST_RATE), epoch.models[0].window),
        };
        // The server counts only the whole, so each part gets its share of that by its size.
        let share = |part: usize| (part as f64 * used as f64 / weight.max(1) as f64).round() as u64;
        let percent = |tokens: u64| format!("{:.1}%", tokens as f64 * 100.0 / size.max(1) as f64);

        let cells = WIDEST_BAR.min(Size::now().room.saturating_sub(2)) as u64;
        let (mut bar, mut rows, mut filled) = (Line::default(), Vec::new(), 0);
        for ((name, weight), colour) in parts.iter().zip(COLOURS).filter(|((_, weight), _)| *weight > 0) {
            let (tokens, style): (u64, Style) = (share(*weight), colour.on_default());
            filled = size.min(filled + tokens);
            bar.push(style, &"█".repeat((filled * cells).div_ceil(size.max(1)) as usize - bar.width()));
            rows.push(
                Line::new(PLAIN, name)
                    .mark(DIM, &format!("{:>8} {:>6}  ", count(tokens), percent(tokens)))
                    .mark(style, "■"),
            );
        }
        for (title, weight) in largest_results(&transcript) {
            rows.push(
                Line::new(DIM, &title).mark(DIM, &format!("{:>9} {:>6}    ", count(share(weight)), "")).fit(Fit::Cut),
            );
        }
        let free = "░".repeat((cells as usize).saturating_sub(bar.width()));
        let heading = Line::new(BOLD, &format!("About {} of {} tokens ({})", count(used), count(size), percent(used)));
        let lines = [heading, bar.and(DIM, &free).fit(Fit::Cut)].into_iter().chain(rows);
        self.view.scrollback.add_lines(lines.map(|line| line.margin(PLAIN, "  ")).collect());
        Ok(())
    }
}

/// Each with its weight. The results come last.
fn parts(epoch: &Epoch, transcript: &Transcript) -> [(String, usize); 6] {
    let (mut said, mut replied, mut results) = (0, 0, 0);
    for message in transcript.messages() {
        match &**message {
            Message::User { results: own, .. } => {
                let own: usize = own.iter().map(result_weight).sum();
                (said, results) = (said + message_weight(message) - own, results + own);
            }
            Message::Assistant { .. } => replied += message_weight(message),
        }
    }
    let tools =
        epoch.tools.iter().map(|tool| tool.name.len() + tool.description.len() + tool.parameters.to_string().len());
    [
        ("system prompt".to_owned(), text_weight(&epoch.system)),
        (
            "instructions, memory and surroundings".to_owned(),
            text_weight(&epoch.surroundings) + text_weight(&epoch.instructions),
        ),
        (plural(epoch.tools.len() as u64, "tool"), tools.sum()),
        (if transcript.summaries() > 0 { "the summary and your messages" } else { "your messages" }.to_owned(), said),
        ("the model's replies and calls".to_owned(), replied),
        ("tool results".to_owned(), results),
    ]
}

/// Each with the title of its call.
fn largest_results(transcript: &Transcript) -> Vec<(String, usize)> {
    let mut calls = BTreeMap::new();
    for message in transcript.messages() {
        if let Message::Assistant { parts, .. } = &**message {
            calls.extend(parts.iter().filter_map(Part::as_call).map(|call| (&call.id, call)));
        }
    }
    let mut results: Vec<&ToolResult> = transcript.history().results(0..transcript.messages().len()).collect();
    results.sort_by_cached_key(|result| Reverse(result_weight(result)));
    let title = |result: &ToolResult| calls.get(&result.call).map_or(result.tool.clone(), |call| call_title(call));
    results
        .into_iter()
        .take(LARGEST_NAMED)
        .map(|result| (terminal::one_line(&title(result), 200), result_weight(result)))
        .collect()
}
