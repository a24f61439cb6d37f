//! What a small model is shown of a file or an output. On a CPU each token takes time to read, and more text distracts.

use loopwright::text::{clip, head, tail};

use super::definitions::{self, Item, Kind};
use super::splice;
use crate::features::evidence::{is_a_test, is_source};

const WHOLE_FILE: usize = 6_000;
const START_OF_A_FILE: usize = 700;
const START_OF_A_TEST: usize = 1_200;
const OUTPUT: usize = 2_500;
const FAILURE: usize = 700;

pub(super) fn is_shown_whole(text: &str) -> bool {
    text.len() <= WHOLE_FILE
}

/// Whether `word` stands in `text`, and not as a part of a longer name.
pub(super) fn mentions(text: &str, word: &str) -> bool {
    let is_in_a_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let stands_alone = |(at, _): (usize, &str)| {
        !text[..at].ends_with(is_in_a_name) && !text[at + word.len()..].starts_with(is_in_a_name)
    };
    !word.is_empty() && text.match_indices(word).any(stands_alone)
}

/// A file, or of a long one what bears on `clues`: the words of the task and of the failure.
pub(super) fn of_a_file(path: &str, text: &str, clues: &str, is_repairing: bool) -> String {
    if is_a_test(path) && is_repairing {
        let lines = text.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with("# "));
        return start(&lines.collect::<Vec<_>>().join("\n"), START_OF_A_TEST);
    }
    if is_shown_whole(text) {
        return text.to_owned();
    }
    let items = definitions::of(path, text);
    let imports = items.iter().filter(|item| item.kind == Kind::Import);
    let named: Vec<&Item> = definitions::functions(&items).filter(|item| mentions(clues, &item.name)).collect();
    if named.is_empty() {
        return start(text, if is_source(path) { WHOLE_FILE } else { START_OF_A_FILE });
    }
    let pieces: Vec<&str> = imports.chain(named).map(|item| &text[item.span.clone()]).collect();
    start(&pieces.join("\n"), WHOLE_FILE)
}

fn start(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let shown = head(text, limit);
    let shown = shown.rsplit_once('\n').map_or(shown, |(lines, _)| lines);
    format!("{shown}\n[and {} more lines]", text[shown.len()..].trim().lines().count())
}

/// `code` without the statements of the functions that `clues` name, or else of its only one or two.
pub(super) fn hollowed(path: &str, code: &str, clues: &str) -> String {
    let items = definitions::of(path, code);
    let mut suspects: Vec<&Item> = definitions::functions(&items).filter(|item| mentions(clues, &item.name)).collect();
    if suspects.is_empty() && definitions::functions(&items).count() <= 2 {
        suspects.extend(definitions::functions(&items));
    }
    let gap = |item: &Item| match &code[item.body.clone()] {
        body if body.starts_with('{') => "{\n    // TODO\n}".to_owned(),
        body if body.starts_with(char::is_whitespace) => format!("\n{}    pass", splice::indent_of(code, item)),
        _ => "pass".to_owned(),
    };
    splice::edited(code, suspects.into_iter().map(|item| (item.body.clone(), gap(item))).collect())
}

/// Whether `code` is yet to be written: its functions, if it has any, have only placeholders.
pub(super) fn is_a_stub(path: &str, code: &str) -> bool {
    let is_a_placeholder = |item: &Item| {
        let body = code[item.body.clone()].to_lowercase();
        let is_marked = ["todo", "implement", "remove this"].iter().any(|mark| body.contains(mark)) && body.len() < 150;
        is_marked
            || ["", "pass", "...", "return none"]
                .contains(&body.trim_matches(|edge: char| edge.is_whitespace() || "{}".contains(edge)))
    };
    let items = definitions::of(path, code);
    code.trim().is_empty()
        || (definitions::functions(&items).count() > 0 && definitions::functions(&items).all(is_a_placeholder))
}

pub(super) fn of_an_output(output: &str) -> String {
    clip(output, OUTPUT, |_| format!("\n[… {} lines in all …]\n", output.lines().count()))
}

/// The first fault in a failed check's output, without its decoration.
pub(super) fn of_a_failure(result: &str) -> String {
    if result.contains("timed out after") {
        return "It never ends: there is an endless loop, or the code is far too slow.".to_owned();
    }
    let is_a_rule = |line: &str| line.len() > 20 && line.bytes().all(|byte| byte == b'=');
    let output = result.split_once("\noutput:\n").map_or(result, |(_, output)| output);
    let mut lines: Vec<String> = Vec::new();
    // Test runners draw a rule before each failure.
    let mut rules = 0;
    for line in output.lines().take_while(|line| {
        rules += usize::from(is_a_rule(line));
        rules < 2
    }) {
        let line = without_folders(line);
        if line.contains(char::is_alphanumeric) && !line.starts_with("Traceback") && !lines.contains(&line) {
            lines.push(line);
        }
    }
    let text = lines.join("\n");
    if text.len() <= FAILURE {
        text
    } else {
        format!("{}\n…\n{}", head(&text, FAILURE / 3), tail(&text, FAILURE * 2 / 3))
    }
}

/// A traceback gives each path in full.
fn without_folders(line: &str) -> String {
    match line.split_once("File \"/").and_then(|(start, rest)| Some((start, rest.rsplit_once('/')?.1))) {
        Some((start, name)) => format!("{start}File \"{name}"),
        None => line.to_owned(),
    }
}
