//! One call: its title, what it gave, and what it changed.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anstyle::Style;
use loopwright::core::Millis;
use loopwright::journal::{CallRecord, FileChange};
use loopwright::text::is_among;
use loopwright::{Call, CallStatus, Journal, ToolResult};

use super::diff::FileDiff;
use crate::chat::line::{Detail, Fit, Line};
use crate::terminal::{self, BAD, BOLD, CALL, DIM, GOOD, PLAIN, Screen};
use crate::trace::{call_title, figures, file_changes, plan_items};

pub const LAST_LINES: usize = 5;
const FIRST_LINES: usize = 3;
const LONGEST_TITLE: usize = 200;
const LONGEST_BESIDE_THE_TITLE: usize = 60;
const LONGEST_LINE: usize = 300;
/// A longer diff is nearly always of a generated file, such as a lock file.
const MOST_DIFF_LINES: usize = 500;
const MOST_FILES: usize = 50;
/// The results of these tools are long and no news to the user, so only their lines are counted.
const COUNTED: [&str; 4] = ["read_file", "list_files", "load_skill", "web_fetch"];

pub struct FinishedCall {
    pub known: CallRecord,
    pub result: ToolResult,
    pub at: Millis,
    pub journal: Journal,
    pub workspace: PathBuf,
    pub screen: Screen,
    /// Read from the journal when they are first shown, which is slow.
    pub diffs: OnceLock<Vec<FileDiff>>,
}

impl FinishedCall {
    pub fn lines(&self, detail: Detail) -> Vec<Line> {
        let (result, call, is_ok) = (&self.result, self.known.call(), self.result.status == CallStatus::Ok);
        let (status, output) = ending_and_output(result);
        let read = || file_changes(&self.journal, &self.known).iter().map(|change| self.diff(change)).collect();
        let diffs = self.diffs.get_or_init(read);
        let is_counted = is_ok && COUNTED.contains(&&*call.name) && output.trim_end().contains('\n');
        let is_plan = is_ok && call.name == "update_plan";
        // A file tool's title has named its file already.
        let own_file = diffs.first().filter(|diff| diffs.len() == 1 && call.arguments["path"] == *diff.name);

        let took = self.known.started.map(|start| self.at.saturating_sub(start)).filter(|millis| *millis >= 100);
        let facts = [
            Some(format!("step {}", self.known.step)),
            is_counted.then(|| figures::plural(output.lines().count() as u64, "line")),
            status.filter(|status| *status != "exit code 0").map(str::to_owned),
            (self.known.receipt.is_some() && self.known.started.is_some()).then(|| "approved".to_owned()),
            took.map(figures::time),
        ];
        let title = if is_plan { Line::new(BOLD, "Plan") } else { title(call, detail) };
        let title = title.join(own_file.map(FileDiff::counts).unwrap_or_default());
        let title = title.and(DIM, &format!(" · {}", facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")));
        let mut lines = vec![if is_ok { title.mark(GOOD, "✓ ") } else { title.mark(BAD, "✗ ") }];

        let mut body = rest_of_the_title(call, detail);
        if detail == Detail::Whole && own_file.is_none() && !is_plan {
            let long = other_arguments(call).filter(|(name, value)| !is_short(name, value));
            body.extend(long.flat_map(|(name, value)| Line::each(DIM, &format!("{name}: {value}"))));
        }
        body.extend(match detail {
            _ if is_plan => plan(output),
            _ if is_ok && own_file.is_some_and(|diff| !diff.hunks.is_empty()) => Vec::new(),
            Detail::Whole => whole_output(&self.spilled(output).unwrap_or_else(|| output.to_owned())),
            Detail::Brief if is_counted => Vec::new(),
            Detail::Brief if status.is_some() && is_ok => last_lines(output, LAST_LINES, Fit::Cut),
            Detail::Brief if status.is_some() => last_lines(output, 2 * LAST_LINES, Fit::Words),
            Detail::Brief => first_lines(output),
        });
        body.extend(self.diff_lines(diffs, own_file.is_none(), detail));
        lines.extend(body.into_iter().map(|line| line.margin(PLAIN, "  ")));
        lines
    }

    fn diff(&self, change: &FileChange) -> FileDiff {
        let name = change.path.strip_prefix(&self.workspace).unwrap_or(&change.path).display().to_string();
        let note = match &change.texts {
            None => "its content is not shown here",
            Some((old, new)) if old.is_empty() && new.is_empty() => "empty",
            Some(_) => "",
        };
        FileDiff { name, note: note.to_owned(), hunks: change.diff() }
    }

    fn diff_lines(&self, diffs: &[FileDiff], has_headings: bool, detail: Detail) -> Vec<Line> {
        let (files, mut room) =
            if detail == Detail::Whole { (usize::MAX, usize::MAX) } else { (MOST_FILES, MOST_DIFF_LINES) };
        let mut lines = Vec::new();
        for diff in diffs.iter().take(files) {
            // A count says enough of a file that is gone.
            let is_folded =
                detail == Detail::Brief && diff.hunks.lines().next().is_some_and(|first| first.ends_with("+0,0 @@"));
            let (shown, left_out) = diff.lines(if is_folded { 0 } else { room }, self.screen);
            room -= shown.len();
            lines.extend(has_headings.then(|| diff.heading()).into_iter().chain(shown).chain(more(left_out, "line")));
        }
        lines.extend(more(diffs.len().saturating_sub(files), "file"));
        lines
    }

    /// All of an output of which the model got the two ends. Only the journal's own files are read.
    fn spilled(&self, output: &str) -> Option<String> {
        let (_, rest) = output.split_once("read_file can page through the whole text at ")?;
        let path = Path::new(rest.lines().next()?.strip_suffix(']')?);
        let is_ours = path.starts_with(self.journal.folder().ok()?) && path.iter().all(|part| part != "..");
        std::fs::read_to_string(Some(path).filter(|path| is_ours && path.extension() == Some("txt".as_ref()))?).ok()
    }
}

/// The tool, and the first line of what it is given.
pub fn title(call: &Call, detail: Detail) -> Line {
    let whole = call_title(call);
    let first = whole[call.name.len()..].trim().lines().next().unwrap_or_default();
    let first = if detail == Detail::Whole { first.to_owned() } else { terminal::cut(first, LONGEST_TITLE) };
    let title = Line::new(BOLD, &call.name).and(PLAIN, if first.is_empty() { "" } else { " " }).and(PLAIN, &first);
    let short = other_arguments(call).filter(|(name, value)| is_short(name, value));
    short.fold(title, |title, (name, value)| title.and(DIM, &format!(" {name}={value}")))
}

/// The arguments that the call's title does not hold.
fn other_arguments(call: &Call) -> impl Iterator<Item = (&str, String)> {
    let main = call_title(call).split_off(call.name.len());
    let is_all = main.trim_start().starts_with("{\"");
    let given = call.arguments.as_object().into_iter().flatten().filter(move |(_, value)| !is_all && !value.is_null());
    let texts =
        given.map(|(name, value)| (name.as_str(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
    texts.filter(move |(_, value)| !value.is_empty() && main.get(1..) != Some(value))
}

/// Whether an argument belongs beside the title. Some are shown as a diff or in a question.
fn is_short(name: &str, value: &str) -> bool {
    value.len() <= LONGEST_BESIDE_THE_TITLE && !is_among(name, "content old new reason options")
}

/// The other lines of a script or a task.
fn rest_of_the_title(call: &Call, detail: Detail) -> Vec<Line> {
    let whole = call_title(call);
    let mut lines: Vec<Line> =
        whole[call.name.len()..].trim().lines().skip(1).map(|line| Line::new(PLAIN, line)).collect();
    if detail == Detail::Brief {
        let left_out = lines.drain(lines.len().min(LAST_LINES)..).count();
        return lines.into_iter().map(|line| line.fit(Fit::Cut)).chain(more(left_out, "line")).collect();
    }
    lines
}

/// A command's result starts with how it ended. Another's is all output.
pub fn ending_and_output(result: &ToolResult) -> (Option<&str>, &str) {
    let (first, rest) = result.text.split_once('\n').unwrap_or((&result.text, ""));
    let ran = ["bash", "job"].contains(&&*result.tool) && result.status != CallStatus::Denied;
    match rest.strip_prefix("output:\n") {
        Some(output) if ran => (first.split(". ").next(), output),
        None if ran && first.starts_with("exit code") => (Some(first), rest),
        _ if ran && first.starts_with("Started job") => (first.split(". ").next(), ""),
        _ => (None, &result.text),
    }
}

fn output_line(style: Style, text: &str, fit: Fit) -> Line {
    Line::new(style, text).margin(DIM, "│ ").fit(fit)
}

pub fn whole_output(output: &str) -> Vec<Line> {
    output.trim_end().lines().map(|line| output_line(PLAIN, line, Fit::Letters)).collect()
}

/// Without a count of the others, for an output that is not all there.
pub fn tail_lines(output: &str, count: usize) -> Vec<Line> {
    let last = output
        .trim_end()
        .lines()
        .rev()
        .take(count)
        .map(|line| output_line(DIM, &terminal::cut(line, LONGEST_LINE), Fit::Cut));
    last.collect::<Vec<_>>().into_iter().rev().collect()
}

/// A command usually gives its verdict last, so that line is never cut.
pub fn last_lines(output: &str, count: usize, fit: Fit) -> Vec<Line> {
    let all = output.trim_end().lines().count();
    // "1 more line" would take as much room as that line.
    let count = if all == count + 1 { all } else { count };
    let is_cut = output.contains(" bytes left out");
    let earlier = if is_cut {
        Some(Line::new(DIM, "… many more lines (Ctrl-O)"))
    } else {
        more(all.saturating_sub(count), "line")
    };
    let mut lines: Vec<Line> = tail_lines(output, count).into_iter().map(|line| line.fit(fit)).collect();
    let verdict = lines.pop().map(|line| line.fit(Fit::Words));
    earlier.map(|line| line.margin(DIM, "│ ")).into_iter().chain(lines).chain(verdict).collect()
}

fn first_lines(output: &str) -> Vec<Line> {
    let mut lines = output.trim().lines();
    let first =
        lines.by_ref().take(FIRST_LINES).map(|line| output_line(DIM, &terminal::cut(line, LONGEST_LINE), Fit::Words));
    let first: Vec<Line> = first.collect();
    first.into_iter().chain(more(lines.count(), "line").map(|line| line.margin(DIM, "│ "))).collect()
}

fn more(count: usize, noun: &str) -> Option<Line> {
    (count > 0)
        .then(|| Line::new(DIM, &format!("… {} (Ctrl-O)", figures::plural(count as u64, &format!("more {noun}")))))
}

fn plan(checklist: &str) -> Vec<Line> {
    let items = plan_items(checklist, [(PLAIN, "☐ "), (CALL.bold(), "▶ "), (DIM, "☑ ")]);
    items.map(|((style, mark), text)| Line::new(style, text).mark(style, mark)).collect()
}
