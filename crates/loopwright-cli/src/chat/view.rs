//! A task's updates as lines for the scrollback, and as the rows that show what is happening now.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anstyle::Style;
use loopwright::core::{Bill, Millis};
use loopwright::journal::{CallRecord, Calls};
use loopwright::model::Delta;
use loopwright::text::tail;
use loopwright::{CallStatus, Ending, Event, Inbox, Journal, Mode, Outcome, Part, Record, ToolResult, Update, Verdict};

use super::markdown::Markdown;
use crate::terminal::{self, BAD, BOLD, CALL, DIM, GOOD, PLAIN, Screen, WARN};
use crate::trace::{StreamedText, call_title, compacted, figures, file_changes, margin, plan_items, spinner};

const MAX_DIFF_LINES: usize = 24;
const MAX_FILES: usize = 5;
const MAX_ROWS: usize = 6;

pub struct View {
    screen: Screen,
    journal: Journal,
    pub workspace: PathBuf,
    markdown: Markdown,
    streamed: StreamedText,
    /// The end of the model's reasoning, or its progress.
    doing: String,
    since: Instant,
    /// By run and its margin, which are empty for the main agent.
    calls: BTreeMap<(String, String), Calls>,
    /// Of the whole conversation, sub-agents included.
    pub bill: Bill,
    window_used: Option<u64>,
}

impl View {
    pub fn new(screen: Screen, journal: Journal, workspace: PathBuf) -> Self {
        let (streamed, doing, calls, bill, window_used) = Default::default();
        let (markdown, since) = (Markdown::new(screen), Instant::now());
        Self { screen, journal, workspace, markdown, streamed, doing, since, calls, bill, window_used }
    }

    /// Starts afresh with a stored run, and gives the lines of its last task.
    pub fn load(&mut self, records: &[Record]) -> Vec<String> {
        *self = Self::new(self.screen, self.journal.clone(), self.workspace.clone());
        let last = records.iter().rposition(|record| matches!(record.event, Event::TaskStarted { .. })).unwrap_or(0);
        records.iter().for_each(|record| self.count(&record.event));
        let lines = records[last..].iter().flat_map(|record| match &record.event {
            Event::TaskStarted { text, .. } => vec![self.row(BOLD, &format!("› {text}"))],
            _ => self.event(record, ("", "")),
        });
        lines.collect()
    }

    pub fn show(&mut self, update: &Update) -> Vec<String> {
        match update {
            Update::Delta(Delta::Text { text }) => return self.markdown.add(&self.streamed.more(text)),
            Update::Delta(Delta::Thought { text }) => {
                self.doing = tail(&format!("{}{text}", self.doing), terminal::columns() - 15).to_owned();
            }
            Update::Delta(Delta::Progress { label, done, total }) => {
                self.doing = figures::progress(label, *done, *total)
            }
            Update::Event(record) => {
                self.count(&record.event);
                return self.event(record, ("", ""));
            }
            Update::Child(child) if let Update::Event(record) = &child.update => {
                return self.event(record, (&child.run, &margin(child)));
            }
            _ => {}
        }
        Vec::new()
    }

    fn count(&mut self, event: &Event) {
        event.charges().iter().for_each(|charge| self.bill.add(charge));
        match event {
            Event::ModelReplied { charge, window, .. } => {
                self.window_used = charge.tokens.total().saturating_mul(100).checked_div(*window)
            }
            Event::Summarized { summary: Some(_), .. } => self.window_used = None,
            _ => {}
        }
    }

    /// `run` and `margin` are empty for the main agent.
    fn event(&mut self, record: &Record, (run, margin): (&str, &str)) -> Vec<String> {
        if run.is_empty() {
            (self.doing, self.since) = (String::new(), Instant::now());
        }
        let known = self.calls.entry((run.to_owned(), margin.to_owned())).or_default().apply(record);
        let (style, note) = match &record.event {
            Event::ModelReplied { parts, repairs, .. } => {
                let mut lines = if run.is_empty() { self.words(&Part::text_of(parts)) } else { Vec::new() };
                lines.extend(repairs.iter().map(|repair| self.line(margin, DIM, &format!("! repaired: {repair}"))));
                return lines;
            }
            Event::CallFinished { result, warnings, .. } if let Some(known) = known.cloned() => {
                let mut lines = self.finished(&known, result, record.at, margin);
                lines.extend(warnings.iter().map(|warning| self.line(margin, WARN, &format!("! {warning}"))));
                return lines;
            }
            Event::ModelFailed { failure, .. } if run.is_empty() && self.streamed.discard() => {
                let note = self.line(margin, WARN, &format!("! that reply broke off: {}", failure.message));
                return [self.markdown.finish(), vec![note]].concat();
            }
            Event::ModelFailed { failure, .. } => (WARN, format!("! {}", failure.message)),
            Event::Checked { verdict: Verdict::Say { about, .. }, .. } if about == Inbox::FROM_THE_USER => {
                (DIM, "! the model has your message".to_owned())
            }
            Event::Checked { verdict: Verdict::Say { about, .. }, .. } => (DIM, format!("! told the model: {about}")),
            Event::Checked { verdict: Verdict::Compact(compaction), .. } => {
                (DIM, format!("~ {}", compacted(compaction)))
            }
            Event::Summarized { summary: None, .. } => (WARN, "~ the summary was of no use".to_owned()),
            Event::TaskStarted { text, .. } if !run.is_empty() => (DIM, format!("› {text}")),
            _ => return Vec::new(),
        };
        vec![self.line(margin, style, &note)]
    }

    fn words(&mut self, recorded: &str) -> Vec<String> {
        [self.markdown.add(&self.streamed.rest(recorded)), self.markdown.finish()].concat()
    }

    fn finished(&self, known: &CallRecord, result: &ToolResult, at: Millis, margin: &str) -> Vec<String> {
        if result.tool == "update_plan" && result.status == CallStatus::Ok {
            let items = plan_items(&result.text, [(PLAIN, '☐'), (CALL, '▶'), (DIM, '☑')]);
            return items.map(|((style, mark), text)| self.line(margin, style, &format!("{mark} {text}"))).collect();
        }
        let took =
            known.started.map(|start| format!("  {}", figures::time(at.saturating_sub(start)))).unwrap_or_default();
        let (style, mark) = if result.status == CallStatus::Ok { (GOOD, "✓") } else { (BAD, "✗") };
        let title = terminal::one_line(&call_title(known.call()), room(margin.chars().count() + took.len() + 2));
        let pieces = [(DIM, margin), (style, mark), (PLAIN, " "), (PLAIN, &title), (DIM, &took)];
        let mut lines = vec![pieces.map(|(style, text)| self.screen.paint(style, text)).concat()];
        if result.status != CallStatus::Ok || result.tool == "remember" {
            lines.push(self.line(&format!("{margin}  "), DIM, &summary(result)));
        }
        lines.extend(self.diffs(known, &format!("{margin}  ")));
        lines
    }

    fn diffs(&self, known: &CallRecord, margin: &str) -> Vec<String> {
        let (changes, mut lines) = (file_changes(&self.journal, known), Vec::new());
        let more = |count: usize, noun| (count > 0).then(|| self.line(margin, DIM, &format!("… {count} more {noun}")));
        for change in changes.iter().take(MAX_FILES) {
            let name = change.path.strip_prefix(&self.workspace).unwrap_or(&change.path).display().to_string();
            lines.extend((known.call().name == "bash").then(|| self.line(margin, BOLD, &name)));
            let (diff, shown) = (change.diff(), MAX_DIFF_LINES / changes.len().min(3));
            let body: Vec<&str> = diff.lines().skip(1).collect();
            for line in body.iter().take(shown) {
                let (style, line) = match line.bytes().next() {
                    Some(b'+') => (GOOD, *line),
                    Some(b'-') => (BAD, *line),
                    Some(b'@') => (DIM, " ⋮"),
                    _ => (DIM, *line),
                };
                let line = terminal::cut(&line.replace('\t', "    "), room(margin.chars().count()));
                lines.push(self.screen.paint(DIM, margin) + &self.screen.paint(style, &line));
            }
            lines.extend(more(body.len().saturating_sub(shown), "lines"));
        }
        lines.extend(more(changes.len().saturating_sub(MAX_FILES), "files"));
        lines
    }

    pub fn ended(&mut self, outcome: &Outcome) -> Vec<String> {
        self.streamed.discard();
        self.calls.retain(|(run, _), _| run.is_empty());
        let mut lines = self.markdown.finish();
        let advice = match outcome.ending {
            Ending::Answered => return lines,
            Ending::Waiting { ref question, .. } if question.is_open => "Type your answer.".to_owned(),
            Ending::Limit { .. } => "Go on for as much again? [y/N, or say how to go on]".to_owned(),
            Ending::Waiting { ref call, .. } => {
                format!("To go on: {}", crate::question::commands_for(&outcome.run, call))
            }
            Ending::Stuck { .. } => "Say how to go on.".to_owned(),
            _ => "Say how to go on, or /retry.".to_owned(),
        };
        let problem = format!("Stopped: {}. {advice}", outcome.problem().unwrap_or_default().trim_end_matches('.'));
        lines.extend(problem.lines().map(|line| self.screen.paint(WARN, line)));
        lines
    }

    pub fn at_work(&self) -> Vec<String> {
        let (now, mut rows) = (jiff::Timestamp::now().as_millisecond().cast_unsigned(), Vec::new());
        for ((_, margin), calls) in &self.calls {
            for known in calls.latest().iter().filter(|known| known.result.is_none()) {
                let Some(started) = known.started else { continue };
                let spinner = spinner(Duration::from_millis(now.saturating_sub(started)));
                rows.push(self.line(margin, CALL, &format!("{spinner} {} {}", call_title(known.call()), self.doing)));
            }
        }
        rows.truncate(MAX_ROWS);
        if !self.markdown.partial.trim().is_empty() {
            let text = terminal::escape(tail(&self.markdown.partial, 4_000));
            let wrapped = textwrap::wrap(&text, terminal::columns() - 1);
            rows.extend(wrapped[wrapped.len().saturating_sub(MAX_ROWS)..].iter().map(ToString::to_string));
        } else if rows.is_empty() {
            rows.push(self.row(DIM, &format!("{} {}", spinner(self.since.elapsed()), self.doing)));
        }
        rows
    }

    pub fn asking(&self, choices: &str) -> Vec<String> {
        textwrap::wrap(&terminal::escape(choices), terminal::columns() - 1)
            .iter()
            .map(|row| self.screen.paint(BOLD, row))
            .collect()
    }

    pub fn status(&self, model: &str, mode: Mode, is_working: bool) -> String {
        let window = self.window_used.map(|share| format!(" · {share}% of the window")).unwrap_or_default();
        let keys = if is_working { " · Esc stops" } else { "" };
        let model = model.rsplit([':', '/']).next().filter(|_| model.starts_with("local:")).unwrap_or(model);
        let (mode, cost) = (format!("{mode:?}").to_lowercase(), figures::cost(self.bill.cost_usd()));
        format!("\n{}", self.row(DIM, &format!("{model} · {mode}{window} · {cost}{keys}")))
    }

    pub fn row(&self, style: Style, text: &str) -> String {
        self.line("", style, text)
    }

    fn line(&self, margin: &str, style: Style, text: &str) -> String {
        self.screen.paint(DIM, margin)
            + &self.screen.paint(style, &terminal::one_line(text, room(margin.chars().count())))
    }
}

/// The columns that are left when `taken` are used.
fn room(taken: usize) -> usize {
    terminal::columns().saturating_sub(taken + 1).max(8)
}

/// A command's output usually names its trouble last.
fn summary(result: &ToolResult) -> String {
    let mut lines = result.text.lines().filter(|line| !line.trim().is_empty());
    match (lines.next(), lines.next_back()) {
        (Some(ending), Some(last)) if result.tool == "bash" => format!("{ending}: {last}"),
        _ => result.text.clone(),
    }
}
