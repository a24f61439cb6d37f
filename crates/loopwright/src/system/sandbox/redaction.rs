//! Git prints files from its history, where no mask or deny rule reaches. So its output is redacted by what it holds.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::base::secrets::{self, MARK};
use crate::system::bounds::Bounds;
use crate::system::git;

const DENIED: &str = "[a line of a denied file]";
/// Shorter lines, such as `}`, are in every file.
const SHORTEST_LINE: usize = 6;

/// The lines of the tracked files that rules deny, and the rules and the time of the index for which that holds.
pub(super) type DeniedLines = Mutex<Option<((Vec<String>, Option<SystemTime>), Arc<HashSet<String>>)>>;

pub(super) fn of_git_output(output: String, bounds: &Bounds, known: &DeniedLines) -> String {
    let denied = denied_lines(bounds, known);
    let redacted = output.split_inclusive('\n').map(|line| {
        // What a diff, a search or a blame puts before a file's line ends in one of these.
        let marks = line.match_indices(['+', '-', ' ', ':', '\t']).take(if denied.is_empty() { 3 } else { 24 });
        let starts = || std::iter::once(0).chain(marks.clone().map(|(at, _)| at + 1));
        if let Some(start) = starts().find(|start| denied.contains(line[*start..].trim())) {
            return format!("{}{DENIED}\n", &line[..start]);
        }
        let start = starts().find(|start| is_variable(&line[*start..])).or(line.contains("://").then_some(0));
        let Some((before, rest)) = start.map(|start| line.split_at(start)) else { return line.to_owned() };
        let mut found = if is_variable(rest) { secrets::in_settings(rest) } else { secrets::in_variable("", rest) };
        found.retain(|secret| secret.is_distinctive(rest) && !rest[secret.place.clone()].contains([' ', '(', '{']));
        before.to_owned() + &secrets::replaced(rest, &found, |_| MARK.to_owned())
    });
    redacted.collect()
}

/// As a line of a `.env` starts.
fn is_variable(line: &str) -> bool {
    let is_name =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    line.split_once('=').is_some_and(|(name, _)| !name.is_empty() && is_name(name))
}

fn denied_lines(bounds: &Bounds, known: &DeniedLines) -> Arc<HashSet<String>> {
    let Some(repository) = bounds.repository.as_ref().filter(|_| !bounds.unreadable.is_empty()) else {
        return Arc::default();
    };
    let index = git::folder_of(&repository.top.join(".git"))
        .and_then(|folder| folder.join("index").metadata().ok()?.modified().ok());
    let state = (bounds.unreadable.iter().map(|pattern| pattern.rule.clone()).collect(), index);
    let mut known = known.lock();
    if let Some((_, lines)) = known.as_ref().filter(|(earlier, _)| *earlier == state) {
        return lines.clone();
    }
    let tracked = git::run(&repository.top, ["ls-files", "-z"], "").unwrap_or_default();
    let is_denied = |name: &&str| bounds.rule_against(&repository.top.join(name), false).is_some();
    let names: Vec<&str> = tracked.split_terminator('\0').filter(is_denied).collect();
    let committed = git::run(
        &repository.top,
        ["cat-file", "--batch"],
        &names.iter().flat_map(|name| ["HEAD:", name, "\n"]).collect::<String>(),
    );
    let texts = names.iter().filter_map(|name| git::text_of(&repository.top.join(Path::new(name)))).chain(committed);
    // What an earlier branch had stays denied.
    let mut lines = known.take().map(|(_, lines)| Arc::unwrap_or_clone(lines)).unwrap_or_default();
    texts.for_each(|text| {
        lines.extend(text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE).map(str::to_owned))
    });
    known.insert((state, Arc::new(lines))).1.clone()
}
