//! A task's updates as blocks for the scrollback.

mod activity;
pub mod call;
mod code;
pub mod diff;
pub mod markdown;
mod meter;
pub mod said;
mod scrollback;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Instant;

use anstyle::Style;
use loopwright::journal::Calls;
use loopwright::model::Delta;
use loopwright::{Event, Inbox, Journal, Part, Record, Update, Verdict};

pub use activity::{Tail, seconds};

use super::line::{Detail, Fit, Line};
use crate::terminal::{self, DIM, PLAIN, Screen, WARN};
use crate::trace::{StreamedText, compacted, figures, margin};
use call::FinishedCall;
use markdown::Markdown;
use meter::Meter;
use scrollback::Scrollback;

/// How many of a stored run's last steps are printed when it is opened. Ctrl-O has them all.
const STEPS_REPRINTED: u64 = 12;

pub struct View {
    pub screen: Screen,
    journal: Journal,
    pub workspace: PathBuf,
    pub scrollback: Scrollback,
    pub meter: Meter,
    /// The latest words of the model's, as it wrote them.
    pub last_words: String,
    markdown: Markdown,
    streamed: StreamedText,
    /// The reasoning that is not in the scrollback yet.
    thought: String,
    /// The reply under way has begun its words, which ends its reasoning.
    has_words: bool,
    progress: String,
    started: Instant,
    steps_before: u64,
    /// By run and its margin, which are empty for the main agent.
    calls: BTreeMap<(String, String), Calls>,
    /// By run and call.
    tails: HashMap<(String, String), Tail>,
}

impl View {
    pub fn new(screen: Screen, journal: Journal, workspace: PathBuf) -> Self {
        let (mut scrollback, markdown, started) = (Scrollback::default(), Markdown::new(screen), Instant::now());
        scrollback.is_spaced = screen.is_live;
        let (meter, last_words, streamed, thought, has_words, progress, calls, tails) = Default::default();
        Self {
            screen,
            journal,
            workspace,
            scrollback,
            meter,
            last_words,
            markdown,
            streamed,
            thought,
            has_words,
            progress,
            started,
            steps_before: 0,
            calls,
            tails,
        }
    }

    /// Starts afresh with a stored run, and prints its last steps if it is `new` to the user.
    pub fn load(&mut self, records: &[Record], is_new: bool) {
        let unprinted = std::mem::take(&mut self.scrollback.unprinted);
        *self = Self::new(self.screen, self.journal.clone(), self.workspace.clone());
        self.scrollback.unprinted = unprinted;
        let steps = records.iter().filter(|record| matches!(record.event, Event::ModelReplied { .. })).count() as u64;
        let skipped = steps.saturating_sub(STEPS_REPRINTED);
        if is_new && skipped > 0 {
            let earlier = format!("… {} (Ctrl-O)", figures::plural(skipped, "earlier step"));
            self.scrollback.unprinted.extend([Line::default(), Line::new(DIM, &earlier)]);
        }
        for record in records {
            self.meter.count(&record.event);
            self.scrollback.is_quiet = !is_new || (skipped > 0 && self.meter.steps <= skipped);
            match &record.event {
                Event::TaskStarted { text, images, .. } => self.stored_message(text, images.len()),
                _ => self.event(record, "", ""),
            }
        }
        self.scrollback.is_quiet = false;
    }

    pub fn say(&mut self, style: Style, text: &str) {
        let indent = if self.screen.is_live { "  " } else { "" };
        self.scrollback.add_lines(Line::each(style, text).into_iter().map(|line| line.margin(PLAIN, indent)).collect());
    }

    /// Shows a message of the user's. `typed` has labels where `whole` has long pastes.
    pub fn message(&mut self, typed: String, whole: String, attached: Vec<String>) {
        if self.screen.is_live {
            let text = move |detail| {
                said::by_the_user(if detail == Detail::Whole { &whole } else { &typed }, &attached, detail)
            };
            self.scrollback.add(text);
        }
    }

    fn stored_message(&mut self, stored: &str, images: usize) {
        let (text, names) = said::without_attachments(stored);
        let images = (images > 0).then(|| figures::plural(images as u64, "image"));
        self.message(text.to_owned(), stored.to_owned(), names.into_iter().map(str::to_owned).chain(images).collect());
    }

    pub fn begin_task(&mut self) {
        (self.started, self.steps_before) = (Instant::now(), self.meter.steps);
        self.progress.clear();
    }

    /// `/compact` is a task that takes none.
    pub fn has_taken_a_step(&self) -> bool {
        self.meter.steps > self.steps_before
    }

    /// What a task that was stopped had got to is kept.
    pub fn end_task(&mut self) {
        self.streamed.discard();
        self.end_reply();
        self.calls.retain(|(run, _), _| run.is_empty());
        self.tails.clear();
    }

    pub fn show(&mut self, update: &Update) {
        match update {
            Update::Delta(Delta::Text { text }) => {
                let words = self.streamed.more(text);
                self.words(&words);
            }
            Update::Delta(Delta::Thought { text }) => {
                self.thought += text;
                self.progress.clear();
            }
            Update::Delta(Delta::Progress { label, done, total }) => {
                self.progress = figures::progress(label, *done, *total)
            }
            Update::Delta(delta) => self.output("", delta),
            Update::Event(record) => {
                self.meter.count(&record.event);
                self.progress.clear();
                self.tails.remove(&Default::default());
                self.event(record, "", "");
            }
            Update::Child(child) if let Update::Event(record) = &child.update => {
                self.meter.count_child(&record.event);
                self.event(record, &child.run, &margin(child));
            }
            Update::Child(child) if let Update::Delta(delta) = &child.update => self.output(&child.run, delta),
            _ => {}
        }
    }

    fn output(&mut self, run: &str, delta: &Delta) {
        if let Delta::Output { call, tail, bytes } = delta {
            self.tails.insert((run.to_owned(), call.clone()), Tail { text: tail.clone(), bytes: *bytes });
        }
    }

    /// `run` and `margin` are empty for the main agent.
    fn event(&mut self, record: &Record, run: &str, margin: &str) {
        let known = self.calls.entry((run.to_owned(), margin.to_owned())).or_default().apply(record);
        match &record.event {
            Event::ModelReplied { parts, repairs, .. } => {
                if run.is_empty() {
                    self.reply(parts);
                }
                repairs.iter().for_each(|repair| self.note(margin, DIM, &format!("repaired: {repair}")));
            }
            Event::CallFinished { result, warnings, .. } if let Some(known) = known.cloned() => {
                self.tails.remove(&(run.to_owned(), result.call.clone()));
                let (journal, workspace, screen) = (self.journal.clone(), self.workspace.clone(), self.screen);
                let (result, at, diffs) = (result.clone(), record.at, OnceLock::new());
                let call = FinishedCall { known, result, at, journal, workspace, screen, diffs };
                let own = margin.to_owned();
                self.scrollback.add_item(move |detail| {
                    call.lines(detail).into_iter().map(|line| line.margin(DIM, &own)).collect()
                });
                warnings.iter().for_each(|warning| self.note(margin, WARN, warning));
            }
            Event::ModelFailed { failure, .. } => {
                let broke_off = run.is_empty() && self.streamed.discard();
                if run.is_empty() {
                    self.end_reply();
                }
                self.note(
                    margin,
                    WARN,
                    &format!("{}{}", if broke_off { "that reply broke off: " } else { "" }, failure.message),
                );
            }
            Event::Checked { verdict: Verdict::Say { about, text }, .. } if about == Inbox::FROM_THE_USER => {
                self.stored_message(text, 0)
            }
            Event::Checked { verdict: Verdict::Say { about, .. }, .. } => {
                self.note(margin, DIM, &format!("told the model: {about}"))
            }
            Event::Checked { verdict: Verdict::Compact(compaction), .. } => {
                self.note(margin, DIM, &compacted(compaction));
                self.progress.extend(compaction.summarize_before.filter(|_| run.is_empty()).map(|_| "Summarising"));
            }
            Event::Summarized { summary: None, .. } => self.note(margin, WARN, "the summary was of no use"),
            Event::Summarized { summary: Some(summary), .. } if run.is_empty() => {
                let summary = Line::each(PLAIN, summary);
                self.scrollback.add_item(move |detail| {
                    let title = Line::new(DIM, "the conversation is summarised (Ctrl-O)").mark(DIM, "~ ");
                    let body = summary.iter().filter(|_| detail == Detail::Whole);
                    [title].into_iter().chain(body.map(|line| line.clone().margin(DIM, "  │ "))).collect()
                });
            }
            Event::TaskStarted { text, .. } if !run.is_empty() => {
                let task = Line::new(DIM, &terminal::one_line(text, 300)).mark(DIM, "› ").margin(DIM, margin);
                self.scrollback.add_item(move |_| vec![task.clone().fit(Fit::Cut)]);
            }
            _ => {}
        }
    }

    pub fn note(&mut self, margin: &str, style: Style, text: &str) {
        let line = Line::new(style, &terminal::one_line(text, 600)).mark(style, "! ").margin(DIM, margin);
        self.scrollback.add_item(move |_| vec![line.clone()]);
    }

    fn reply(&mut self, parts: &[Part]) {
        let (recorded, screen) = (Part::text_of(parts), self.screen);
        let rest = self.streamed.rest(&recorded);
        if !self.has_words {
            let thoughts = parts
                .iter()
                .filter_map(|part| if let Part::Thought { text, .. } = part { Some(&**text) } else { None });
            self.thought = thoughts.collect::<Vec<_>>().join("\n");
        }
        if !recorded.trim().is_empty() {
            self.last_words.clone_from(&recorded);
        }
        if self.has_words || recorded.trim().is_empty() {
            self.words(&rest);
        } else {
            self.end_thought();
            self.scrollback.add(move |_| said::by_the_model(Markdown::whole(&recorded, screen), true, screen));
        }
        self.end_reply();
    }

    fn words(&mut self, words: &str) {
        if self.has_words || !words.trim().is_empty() {
            self.end_thought();
            self.progress.clear();
            self.has_words = true;
            let lines = self.markdown.add(words);
            self.stream(lines);
        }
    }

    fn stream(&mut self, lines: Vec<Line>) {
        self.scrollback.stream(said::by_the_model(lines, !self.scrollback.is_streaming(), self.screen));
    }

    fn end_thought(&mut self) {
        let thought = std::mem::take(&mut self.thought);
        if self.screen.is_live && !thought.trim().is_empty() {
            self.scrollback.add_item(move |detail| said::thought(&thought, detail));
        }
    }

    fn end_reply(&mut self) {
        self.end_thought();
        let lines = self.markdown.finish();
        self.stream(lines);
        self.scrollback.end_stream();
        self.has_words = false;
    }
}
