//! A run's events as lines to read. The live trace, `show` and `replay` all use this.

pub mod figures;
mod live;
mod streamed;

use anstyle::Style;
use loopwright::core::{Compaction, Effect, Millis, State, next};
use loopwright::journal::{CallRecord, Calls, FileChange, Journal};
use loopwright::{Call, CallStatus, Ending, Event, Failure, FailureKind, Outcome, Part, Record, ToolResult, Verdict};

pub use live::{Live, margin, spinner_frame};
pub use streamed::StreamedText;

use crate::terminal::{self, BAD, BOLD, CALL, DIM, GOOD, PLAIN, Screen, WARN};

/// How many lines of a thought or a result a stored run shows.
const LINES_WHEN_STORED: usize = 12;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Detail {
    /// A line for each thing. The task and its answer are shown elsewhere.
    #[default]
    Live,
    /// The conversation too.
    Stored,
}

#[derive(Default)]
pub struct Trace {
    screen: Screen,
    detail: Detail,
    columns: usize,
    /// The same fold as the loop's own, which tells what it will do next.
    state: State,
    models: Vec<String>,
    calls: Calls,
    is_typed: bool,
    lines: String,
}

impl Trace {
    pub fn new(screen: Screen, detail: Detail) -> Self {
        Self { screen, detail, columns: terminal::columns(), ..Self::default() }
    }

    /// Takes in events that are not to be shown.
    pub fn after(mut self, records: &[Record]) -> Self {
        records.iter().for_each(|record| drop(self.lines(record)));
        self
    }

    /// The lines for the next event, each with its line end.
    pub fn lines(&mut self, record: &Record) -> String {
        let model_before = self.state.model();
        self.state.apply(record);
        let known = self.calls.apply(record);
        let started = known.and_then(|known| known.started);
        match &record.event {
            Event::EpochStarted(epoch) => self.models = epoch.models.iter().map(|model| model.name.clone()).collect(),
            Event::TaskStarted { text, answer_schema, .. } => {
                self.is_typed = answer_schema.is_some();
                self.when_stored(BOLD, &format!("\n> {}", text.replace('\n', "\n> ")));
            }
            Event::TaskResumed { .. } => self.when_stored(DIM, "resumed"),
            Event::ModelReplied { parts, repairs, charge, millis, .. } => {
                let is_usual = self.detail == Detail::Live && self.models.first() == Some(&charge.model);
                let model = if is_usual { String::new() } else { format!(" · {}", charge.model) };
                let figures = format!("{model} · {} · {}", figures::charge(charge), figures::time(*millis));
                let step = self.screen.paint(BOLD, &format!("step {}", self.state.steps()));
                self.lines += &format!("{step}{}\n", self.screen.paint(DIM, &figures));
                self.reply(parts, repairs);
            }
            Event::ModelFailed { failure, .. } => self.failed(failure, model_before, record.at),
            Event::Checked { verdict: Verdict::Say { about, .. }, .. } => {
                self.item(WARN, "!", &format!("told the model: {about}"))
            }
            Event::Checked { verdict: Verdict::Compact(compaction), .. } => {
                self.item(WARN, "~", &compacted(compaction))
            }
            Event::Summarized { summary, charge, .. } => {
                let what = if summary.is_some() { "summarised" } else { "the summary was of no use" };
                self.item(WARN, "~", &format!("{what} · {}", figures::charge(charge)));
            }
            Event::CallJudged { question, .. } => {
                if let Some(rewritten) = known.and_then(|known| known.rewritten.as_ref()).map(call_line) {
                    self.item(CALL, "→", &format!("changed by a hook: {rewritten}"));
                }
                question.iter().for_each(|question| self.when_stored(WARN, &format!("  ? {question}")));
            }
            Event::CallApproved { receipt, .. } => {
                self.when_stored(WARN, &format!("  approved{}", by(receipt.as_ref())))
            }
            Event::CallDeclined { receipt, is_reply: false, .. } => {
                self.when_stored(WARN, &format!("  declined{}", by(Some(receipt))))
            }
            Event::CallDeferred { .. } => self.when_stored(WARN, "  the call goes on waiting"),
            Event::Rewound { step, .. } => self.when_stored(DIM, &format!("rewound to step {step}")),
            Event::CallFinished { result, charges, warnings, .. } => {
                self.result(result, started.map(|start| record.at.saturating_sub(start)));
                warnings.iter().for_each(|warning| self.item(WARN, "!", warning));
                for charge in charges {
                    self.item(DIM, " ", &format!("{} · {}", charge.model, figures::charge(charge)));
                }
            }
            Event::TaskEnded { ending, text, .. } => self.ended(ending, text),
            _ => {}
        }
        std::mem::take(&mut self.lines)
    }

    fn reply(&mut self, parts: &[Part], repairs: &[String]) {
        for part in parts {
            match part {
                Part::Thought { text, .. } => self.item(DIM, "·", text),
                // Words with no call are the answer, which has its own place.
                Part::Text { text, .. } if self.state.has_open_calls() => self.item(PLAIN, "·", text),
                Part::Call(call) => self.item(CALL, "→", &call_line(call)),
                _ => {}
            }
        }
        repairs.iter().for_each(|repair| self.item(WARN, "!", &format!("repaired: {repair}")));
    }

    fn failed(&mut self, failure: &Failure, model_before: usize, now: Millis) {
        let wait = next(&self.state).into_iter().find_map(|effect| match effect {
            Effect::Ask { not_before, .. } => Some(not_before.saturating_sub(now)),
            _ => None,
        });
        let then = match (self.models.get(self.state.model()), wait) {
            // The report says why the task ended.
            _ if self.state.is_ending() => return,
            _ if failure.kind == FailureKind::Overflow => "making room".to_owned(),
            _ if failure.kind == FailureKind::NoTools => "putting the tools in the prompt".to_owned(),
            _ if failure.images_kept > 0 => "leaving out the older images".to_owned(),
            _ if failure.kind == FailureKind::NoImages => "leaving out the images".to_owned(),
            (Some(model), _) if self.state.model() != model_before => format!("falling back to {model}"),
            _ if failure.kind == FailureKind::StaleReasoning => "leaving out the stored reasoning".to_owned(),
            _ if let Some(field) = &failure.field => format!("leaving out the field {field}"),
            (_, wait) => format!("retrying in {}", figures::time(wait.unwrap_or_default())),
        };
        self.lines += &(self.screen.paint(WARN, &format!("  ! {then}: {}", failure.message)) + "\n");
    }

    fn result(&mut self, result: &ToolResult, took: Option<Millis>) {
        let took = took.map(|millis| format!(" ({})", figures::time(millis)));
        let (style, mark) = if result.status == CallStatus::Ok { (GOOD, "✓") } else { (BAD, "✗") };
        let text = format!("{}{}: {}", result.tool, took.unwrap_or_default(), result.text);
        if result.status == CallStatus::Unknown {
            // The user must hear all of this, whatever the terminal's width.
            return self.lines += &(self.screen.paint(style, &format!("  {mark} {text}")) + "\n");
        }
        self.item(style, mark, &text);
    }

    fn ended(&mut self, ending: &Ending, text: &str) {
        if self.detail == Detail::Stored {
            let outcome = self.outcome(String::new(), ending.clone());
            let totals = figures::totals(outcome.steps, &outcome.bill, outcome.millis);
            self.when_stored(PLAIN, &outcome.problem().unwrap_or_else(|| text.to_owned()));
            self.when_stored(DIM, &format!("{} · {totals}", figures::status(ending.status())));
        }
    }

    fn item(&mut self, style: Style, mark: &str, text: &str) {
        let width = self.columns - 5;
        let shown = match self.detail {
            _ if text.trim().is_empty() => return,
            Detail::Live => terminal::one_line(text, width),
            Detail::Stored => {
                let mut lines = text.lines().map(|line| terminal::one_line(line, width));
                let first: Vec<String> = lines.by_ref().take(LINES_WHEN_STORED).collect();
                first.join("\n    ") + if lines.next().is_some() { "\n    …" } else { "" }
            }
        };
        let text_style = if [GOOD, BAD].contains(&style) { DIM } else { style };
        self.lines += &format!("  {} {}\n", self.screen.paint(style, mark), self.screen.paint(text_style, &shown));
    }

    fn when_stored(&mut self, style: Style, text: &str) {
        if self.detail == Detail::Stored {
            self.lines += &(self.screen.paint(style, text) + "\n");
        }
    }

    /// Whether the latest task's answer is JSON.
    pub fn is_typed(&self) -> bool {
        self.is_typed
    }

    /// The outcome of a task that stopped where it was.
    pub fn failure(&self, run: String, reason: String) -> Outcome {
        self.outcome(run, Ending::Failed { reason })
    }

    fn outcome(&self, run: String, ending: Ending) -> Outcome {
        let state = &self.state;
        let (steps, bill, millis, limits) = (state.task_steps(), state.bill().clone(), state.worked(), state.limits());
        Outcome { cause: None, run, ending, text: String::new(), steps, bill, millis, limits, denied: Vec::new() }
    }
}

/// A lone argument needs no name.
fn call_line(call: &Call) -> String {
    let arguments = call.arguments.as_object();
    let only = arguments.filter(|arguments| arguments.len() == 1).and_then(|arguments| arguments.values().next());
    match only.and_then(|only| only.as_str()) {
        Some(only) => format!("{} {only}", call.name),
        None if arguments.is_some_and(|arguments| arguments.is_empty()) => call.name.clone(),
        None => format!("{} {}", call.name, call.arguments),
    }
}

/// A shorter line, for where the change itself is shown beside it.
pub fn call_title(call: &Call) -> String {
    let main = ["command", "task", "pattern", "path", "question"].iter().find_map(|name| call.arguments[name].as_str());
    main.map_or_else(|| call_line(call), |main| format!("{} {main}", call.name))
}

/// What a finished call changed, as far as its snapshots tell.
pub fn file_changes(journal: &Journal, known: &CallRecord) -> Vec<FileChange> {
    let snapshots = known.before.as_ref().zip(known.after.as_ref());
    snapshots.and_then(|(before, after)| journal.file_changes(before, after).ok()).unwrap_or_default()
}

/// `text` as a block of Markdown. The fence is longer than any that it holds, so all of it stays text.
pub fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

/// The items of a plan's checklist, each with the one of `marks` for pending, in progress or done.
pub fn plan_items<T: Clone>(checklist: &str, marks: [T; 3]) -> impl Iterator<Item = (T, &str)> {
    checklist.lines().filter_map(move |line| {
        let state = ["[ ] ", "[>] ", "[x] "].iter().position(|mark| line.starts_with(mark))?;
        Some((marks[state].clone(), line[4..].trim_end_matches(" (in progress)")))
    })
}

pub fn compacted(compaction: &Compaction) -> String {
    let moved = format!("moved out {}", figures::plural(compaction.offload.len() as u64, "big result"));
    let stages = [
        (!compaction.offload.is_empty()).then_some(moved.as_str()),
        (compaction.mask_before > 0).then_some("masked old results"),
        compaction.summarize_before.map(|_| "asking for a summary"),
    ];
    format!("compacting the context: {}", stages.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

fn by(receipt: Option<&loopwright::core::Receipt>) -> String {
    receipt.and_then(|receipt| receipt.by.as_ref()).map(|who| format!(" by {who}")).unwrap_or_default()
}
