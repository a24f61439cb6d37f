//! A task's updates as lines for the scrollback, and as the rows that show what is happening now.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use anstyle::Style;
use loopwright::core::{Bill, Millis, Snapshot};
use loopwright::model::Delta;
use loopwright::{
    Call, CallStatus, Ending, Event, Inbox, Journal, Mode, Outcome, Part, Record, ToolResult, Update, Verdict,
};

use super::markdown::Markdown;
use crate::terminal::{self, BAD, BOLD, CALL, DIM, GOOD, PLAIN, Screen, WARN};
use crate::trace::{SPINNER, Streamed, call_title, compacted, figures};

const MOST_DIFF_LINES: usize = 24;
const MOST_FILES: usize = 5;
const MOST_ROWS: usize = 6;

pub struct View {
    screen: Screen,
    journal: Journal,
    pub workspace: PathBuf,
    markdown: Markdown,
    streamed: Streamed,
    /// The end of the model's reasoning, or its progress.
    doing: String,
    since: Instant,
    /// By run and id.
    open: BTreeMap<(String, String), OpenCall>,
    /// Of the whole conversation, sub-agents included.
    pub bill: Bill,
    window_used: Option<u64>,
}

struct OpenCall {
    call: Call,
    margin: String,
    started: Option<(Millis, Instant, Option<Snapshot>)>,
}

impl View {
    pub fn new(screen: Screen, journal: Journal, workspace: PathBuf) -> Self {
        let (streamed, doing, open, bill) = Default::default();
        let markdown = Markdown::new(screen);
        Self {
            screen,
            journal,
            workspace,
            markdown,
            streamed,
            doing,
            since: Instant::now(),
            open,
            bill,
            window_used: None,
        }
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
                self.doing += text;
                self.doing
                    .drain(..self.doing.floor_char_boundary(self.doing.len().saturating_sub(terminal::columns() - 15)));
            }
            Update::Delta(Delta::Progress { label, done, total }) => {
                self.doing = figures::progress(label, *done, *total)
            }
            Update::Event(record) => {
                self.count(&record.event);
                return self.event(record, ("", ""));
            }
            Update::Child(child) => {
                if let Update::Event(record) = &child.update {
                    return self
                        .event(record, (&child.run, &format!("{}{} │ ", "  ".repeat(child.depth), child.agent)));
                }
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
    fn event(&mut self, Record { event, at }: &Record, (run, margin): (&str, &str)) -> Vec<String> {
        if run.is_empty() {
            (self.doing, self.since) = (String::new(), Instant::now());
        }
        let (style, note) = match event {
            Event::ModelReplied { parts, repairs, .. } => {
                for call in parts.iter().filter_map(Part::as_call) {
                    let open = OpenCall { call: call.clone(), margin: margin.to_owned(), started: None };
                    self.open.insert((run.to_owned(), call.id.clone()), open);
                }
                let mut lines = if run.is_empty() { self.words(&Part::text_of(parts)) } else { Vec::new() };
                lines.extend(repairs.iter().map(|repair| self.line(margin, DIM, &format!("! repaired: {repair}"))));
                return lines;
            }
            Event::CallStarted { call, snapshot } => {
                let open = self.open.get_mut(&(run.to_owned(), call.clone()));
                open.into_iter().for_each(|open| open.started = Some((*at, Instant::now(), snapshot.clone())));
                return Vec::new();
            }
            Event::CallFinished { result, snapshot, .. } => {
                let open = self.open.remove(&(run.to_owned(), result.call.clone()));
                return self.finished(open, result, (*at, snapshot.as_ref()), margin);
            }
            Event::ModelFailed { failure, .. } if run.is_empty() && self.streamed.discard() => {
                return [
                    self.markdown.finish(),
                    vec![self.line(margin, WARN, &format!("! that reply broke off: {}", failure.message))],
                ]
                .concat();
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

    fn finished(
        &self,
        open: Option<OpenCall>,
        result: &ToolResult,
        (at, after): (Millis, Option<&Snapshot>),
        margin: &str,
    ) -> Vec<String> {
        let (title, started) = open.map_or((result.tool.clone(), None), |open| (call_title(&open.call), open.started));
        if result.tool == "update_plan" && result.status == CallStatus::Ok {
            return result.text.lines().map(|item| self.plan_item(item, margin)).collect();
        }
        let took = started
            .as_ref()
            .map(|(start, ..)| format!("  {}", figures::time(at.saturating_sub(*start))))
            .unwrap_or_default();
        let (style, mark) = if result.status == CallStatus::Ok { (GOOD, "✓") } else { (BAD, "✗") };
        let title = terminal::line_of(
            &title,
            terminal::columns().saturating_sub(margin.chars().count() + took.len() + 3).max(8),
        );
        let pieces = [(DIM, margin), (style, mark), (PLAIN, " "), (PLAIN, &title), (DIM, &took)];
        let mut lines = vec![pieces.map(|(style, text)| self.screen.paint(style, text)).concat()];
        if result.status != CallStatus::Ok || result.tool == "remember" {
            lines.push(self.line(&format!("{margin}  "), DIM, &gist(result)));
        }
        if let Some((before, after)) = started.and_then(|(.., before)| before).zip(after) {
            lines.extend(self.diffs(&before, after, &format!("{margin}  "), result.tool == "bash"));
        }
        lines
    }

    fn plan_item(&self, item: &str, margin: &str) -> String {
        match item.split_at_checked(4).unwrap_or(("", item)) {
            ("[x] ", text) => self.line(margin, DIM, &format!("☑ {text}")),
            ("[>] ", text) => self.line(margin, CALL, &format!("▶ {}", text.trim_end_matches(" (in progress)"))),
            (_, text) => self.line(margin, PLAIN, &format!("☐ {text}")),
        }
    }

    fn diffs(&self, before: &Snapshot, after: &Snapshot, margin: &str, names_files: bool) -> Vec<String> {
        let (changes, mut lines) = (self.journal.file_changes(before, after).unwrap_or_default(), Vec::new());
        for change in changes.iter().take(MOST_FILES) {
            let name = change.path.strip_prefix(&self.workspace).unwrap_or(&change.path).display().to_string();
            lines.extend(names_files.then(|| self.line(margin, BOLD, &name)));
            let (diff, room) = (change.diff(), MOST_DIFF_LINES / changes.len().min(3));
            let body: Vec<&str> = diff.lines().skip(1).collect();
            for line in body.iter().take(room) {
                let (style, line) = match line.bytes().next() {
                    Some(b'+') => (GOOD, *line),
                    Some(b'-') => (BAD, *line),
                    Some(b'@') => (DIM, " ⋮"),
                    _ => (DIM, *line),
                };
                let line = terminal::cut(
                    &line.replace('\t', "    "),
                    terminal::columns().saturating_sub(margin.chars().count() + 1).max(8),
                );
                lines.push(self.screen.paint(DIM, margin) + &self.screen.paint(style, &line));
            }
            lines.extend(
                (body.len() > room).then(|| self.line(margin, DIM, &format!("… {} more lines", body.len() - room))),
            );
        }
        lines.extend(
            (changes.len() > MOST_FILES)
                .then(|| self.line(margin, DIM, &format!("… {} more files", changes.len() - MOST_FILES))),
        );
        lines
    }

    pub fn ended(&mut self, outcome: &Outcome) -> Vec<String> {
        self.streamed.discard();
        self.open.clear();
        let mut lines = self.markdown.finish();
        let advice = match outcome.ending {
            Ending::Answered => return lines,
            Ending::Waiting { .. } => format!("To go on: loopwright approve {}", outcome.run),
            Ending::Limit { .. } | Ending::Stuck { .. } => "Say how to go on.".to_owned(),
            _ => "Say how to go on, or /retry.".to_owned(),
        };
        let problem = format!("Stopped: {}. {advice}", outcome.problem().unwrap_or_default().trim_end_matches('.'));
        lines.extend(problem.lines().map(|line| self.screen.paint(WARN, line)));
        lines
    }

    pub fn at_work(&self) -> Vec<String> {
        let spinner = |since: Instant| SPINNER[(since.elapsed().as_millis() / 100) as usize % SPINNER.len()];
        let running =
            self.open.values().filter_map(|open| Some((open, open.started.as_ref()?.1))).map(|(open, since)| {
                self.line(
                    &open.margin,
                    CALL,
                    &format!(
                        "{} {} s {} {}",
                        spinner(since),
                        since.elapsed().as_secs(),
                        call_title(&open.call),
                        self.doing
                    ),
                )
            });
        let mut rows: Vec<String> = running.take(MOST_ROWS).collect();
        if !self.markdown.partial.trim().is_empty() {
            let text = terminal::harmless(
                &self.markdown.partial
                    [self.markdown.partial.floor_char_boundary(self.markdown.partial.len().saturating_sub(4_000))..],
            );
            let wrapped = textwrap::wrap(&text, terminal::columns() - 1);
            rows.extend(wrapped[wrapped.len().saturating_sub(MOST_ROWS)..].iter().map(ToString::to_string));
        } else if rows.is_empty() {
            rows.push(
                self.row(DIM, &format!("{} {} s {}", spinner(self.since), self.since.elapsed().as_secs(), self.doing)),
            );
        }
        rows
    }

    pub fn asking(&self, choices: &str) -> Vec<String> {
        textwrap::wrap(&terminal::harmless(choices), terminal::columns() - 1)
            .iter()
            .map(|row| self.screen.paint(BOLD, row))
            .collect()
    }

    pub fn status(&self, model: &str, mode: Mode, is_working: bool) -> String {
        let window = self.window_used.map(|share| format!(" · {share}% of the window")).unwrap_or_default();
        let keys = if is_working { " · Esc stops" } else { "" };
        let model = model.rsplit([':', '/']).next().filter(|_| model.starts_with("local:")).unwrap_or(model);
        let status = format!(
            "{model} · {}{window} · {}{keys}",
            format!("{mode:?}").to_lowercase(),
            figures::cost(self.bill.cost_usd())
        );
        format!("\n{}", self.row(DIM, &status))
    }

    pub fn row(&self, style: Style, text: &str) -> String {
        self.line("", style, text)
    }

    fn line(&self, margin: &str, style: Style, text: &str) -> String {
        let room = terminal::columns().saturating_sub(margin.chars().count() + 1).max(8);
        self.screen.paint(DIM, margin) + &self.screen.paint(style, &terminal::line_of(text, room))
    }
}

/// A command's output usually names its trouble last.
fn gist(result: &ToolResult) -> String {
    let mut lines = result.text.lines().filter(|line| !line.trim().is_empty());
    match (lines.next(), lines.next_back()) {
        (Some(ending), Some(last)) if result.tool == "bash" => format!("{ending}: {last}"),
        _ => result.text.clone(),
    }
}
