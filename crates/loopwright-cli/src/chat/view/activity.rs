//! What is happening now, for the rows above the draft.

use std::sync::Arc;
use std::time::Duration;

use loopwright::journal::CallRecord;

use super::call::{self, LAST_LINES};
use super::{View, said};
use crate::chat::line::{Block, Detail, Fit, Line, last, rows_of};
use crate::terminal::{BOLD, CALL, DIM, PLAIN};
use crate::trace::{figures, spinner_frame};

const MOST_CALLS: usize = 6;
const THOUGHT_ROWS: usize = 3;
const REPLY_ROWS: usize = 12;

/// The end of a running command's output.
#[derive(Default)]
pub struct Tail {
    pub text: String,
    pub bytes: u64,
}

impl Tail {
    /// `title` with a spinner and figures, and the last `count` lines.
    pub fn lines(&self, title: Line, took: Duration, count: usize, room: usize) -> Vec<Line> {
        let size = if self.bytes > 4_000 { format!(" · {}", figures::bytes(self.bytes)) } else { String::new() };
        let facts = Line::new(DIM, &format!(" · {}{size}", seconds(took)));
        let title = title.fit(Fit::Cut).rows(room.saturating_sub(facts.width() + 2).max(10)).swap_remove(0);
        let output = call::tail_lines(&self.text, count).into_iter().map(|line| line.margin(PLAIN, "  "));
        [title.join(facts).mark(CALL, &format!("{} ", spinner_frame(took)))].into_iter().chain(output).collect()
    }
}

impl View {
    /// The calls that run, each with its margin and its output.
    fn running(&self) -> impl Iterator<Item = (&str, &CallRecord, Option<&Tail>)> {
        self.calls.iter().flat_map(move |((run, margin), calls)| {
            let running = calls.latest().iter().filter(|known| known.started.is_some() && known.result.is_none());
            running
                .map(move |known| (margin.as_str(), known, self.tails.get(&(run.clone(), known.requested.id.clone()))))
        })
    }

    pub fn activity(&self, room: usize) -> Vec<Line> {
        let (now, count) = (jiff::Timestamp::now().as_millisecond().cast_unsigned(), self.running().count());
        let mut rows = Vec::new();
        for (margin, known, tail) in self.running().take(MOST_CALLS) {
            let took = Duration::from_millis(now.saturating_sub(known.started.unwrap_or(now)));
            let (title, room) = (call::title(known.call(), Detail::Brief), room.saturating_sub(margin.chars().count()));
            let lines =
                tail.unwrap_or(&Tail::default()).lines(title, took, (2 * LAST_LINES / count).min(LAST_LINES), room);
            rows.extend(lines.into_iter().map(|line| line.margin(DIM, margin)));
        }
        rows.extend((count > MOST_CALLS).then(|| Line::new(DIM, &format!("  … and {} more", count - MOST_CALLS))));
        // A check between steps, such as `--until`, runs its command outside any call.
        rows.extend(
            self.tails.get(&Default::default()).into_iter().flat_map(|tail| call::tail_lines(&tail.text, LAST_LINES)),
        );
        let thought = said::thought(loopwright::text::tail(&self.thought, room * THOUGHT_ROWS * 2), Detail::Whole);
        rows.extend(last(rows_of(&thought, room), THOUGHT_ROWS));
        let is_streaming = self.scrollback.is_streaming();
        let reply = said::by_the_model(self.markdown.unfinished(), !is_streaming, self.screen);
        rows.extend(last(rows_of(&reply, room), REPLY_ROWS));

        let gap = (!rows.is_empty() && !is_streaming).then(Line::default);
        gap.into_iter().chain(rows).chain([Line::default(), self.working(count > 0)]).collect()
    }

    fn working(&self, runs_calls: bool) -> Line {
        let doing = match () {
            () if !self.progress.is_empty() => &self.progress,
            () if runs_calls => "Working",
            () if self.has_words => "Writing",
            () => "Thinking",
        };
        let (took, step) = (self.started.elapsed(), self.meter.steps + u64::from(!runs_calls));
        let line = Line::new(BOLD, doing).and(DIM, &format!(" · step {step} · {} · Esc stops", seconds(took)));
        line.mark(CALL, &format!("{} ", spinner_frame(took)))
    }

    /// All that was shown, and what is under way.
    pub fn all_blocks(&self) -> Vec<Block> {
        let running = self.running().map(|(_, known, tail)| {
            let output = call::whole_output(tail.map_or("", |tail| &tail.text));
            let title = call::title(known.call(), Detail::Whole).and(DIM, " · running").mark(CALL, "… ");
            [title].into_iter().chain(output.into_iter().map(|line| line.margin(PLAIN, "  "))).collect()
        });
        let under_way = running.chain([said::thought(&self.thought, Detail::Whole)]).filter(|lines| !lines.is_empty());
        self.scrollback
            .all()
            .into_iter()
            .chain(under_way.map(|lines| Arc::new(move |_| lines.clone()) as Block))
            .collect()
    }
}

pub fn seconds(took: Duration) -> String {
    match took.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds => format!("{} min {} s", seconds / 60, seconds % 60),
    }
}
