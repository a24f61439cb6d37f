//! Words: the user's, the model's, its reasoning, and its questions.

use loopwright::Question;

use super::diff::FileDiff;
use super::markdown::Markdown;
use crate::chat::line::{Detail, Fit, Line};
use crate::chat::theme::tints;
use crate::terminal::{self, BOLD, CALL, DIM, PLAIN, Screen, WARN};
use crate::trace::figures;

const MOST_MESSAGE_LINES: usize = 30;

/// A stored message without its attachments, and their names.
pub fn without_attachments(stored: &str) -> (&str, Vec<&str>) {
    let mut parts = stored.split("\n\n<attachment name=\"");
    (parts.next().unwrap_or_default(), parts.filter_map(|part| Some(part.split_once("\">\n")?.0)).collect())
}

pub fn by_the_user(text: &str, attached: &[String], detail: Detail) -> Vec<Line> {
    let mut lines = Line::each(PLAIN, text.trim_end());
    if detail == Detail::Brief && lines.len() > MOST_MESSAGE_LINES {
        let left_out = lines.drain(MOST_MESSAGE_LINES / 2..).count();
        lines.push(Line::new(DIM, &format!("… {left_out} more lines (Ctrl-O)")));
    }
    lines.extend((!attached.is_empty()).then(|| Line::new(DIM, &format!("attached: {}", attached.join(", ")))));
    let band = tints().map(|tints| tints.message);
    let line = |(place, line): (usize, Line)| {
        let line = if band.is_none() {
            line.restyle(0..usize::MAX, |style| if style == PLAIN { BOLD } else { style })
        } else {
            line
        };
        line.mark(CALL.bold(), if place == 0 { "› " } else { "  " }).fill(band)
    };
    lines.into_iter().enumerate().map(line).collect()
}

/// Indents lines of a reply, and marks the first if they are its start. A pipe gets them as they are.
pub fn by_the_model(lines: Vec<Line>, is_start: bool, screen: Screen) -> Vec<Line> {
    let line = |(place, line): (usize, Line)| match place {
        _ if !screen.is_live || line.width() == 0 => line,
        0 if is_start => line.mark(PLAIN, "● "),
        _ => line.margin(PLAIN, "  "),
    };
    lines.into_iter().skip_while(|line| is_start && line.width() == 0).enumerate().map(line).collect()
}

pub fn thought(text: &str, detail: Detail) -> Vec<Line> {
    let style = DIM.italic();
    if detail == Detail::Whole {
        let marks = std::iter::once("∴ ").chain(std::iter::repeat("  "));
        return Line::each(style, text.trim())
            .into_iter()
            .zip(marks)
            .map(|(line, mark)| line.mark(DIM, mark))
            .collect();
    }
    let size = figures::plural(text.split_whitespace().count() as u64, "word");
    let start = terminal::one_line(text.trim().lines().next().unwrap_or_default().trim_matches('*'), 200);
    vec![Line::new(DIM, &format!("Reasoning, {size} (Ctrl-O): ")).and(style, &start).mark(DIM, "∴ ").fit(Fit::Cut)]
}

/// All that a question is about. Its later lines have a margin, so that none can pass for one of ours.
pub fn question(question: &Question, screen: Screen) -> Vec<Line> {
    let (first, rest) = question.action.split_once('\n').unwrap_or((&question.action, ""));
    let heading = Line::new(WARN.bold(), &(crate::question::heading(question) + " "));
    let rest = match first.strip_prefix("change ").filter(|_| !question.is_open && rest.starts_with("@@")) {
        Some(name) => {
            let diff =
                FileDiff { name: name.trim_end_matches(':').to_owned(), hunks: rest.to_owned(), note: String::new() };
            diff.lines(usize::MAX, screen).0
        }
        None if first.ends_with("carry out this plan:") && !first.starts_with("run") => Markdown::whole(rest, screen),
        None => Line::each(PLAIN, rest),
    };
    let rest = rest.into_iter().map(|line| line.margin(WARN, "│ ").fit(Fit::Words));
    let reasons = question.reasons.iter().map(|reason| Line::new(DIM, &format!("Asked because {reason}.")));
    [Line::default(), heading.and(BOLD, first)].into_iter().chain(rest).chain(reasons).collect()
}
