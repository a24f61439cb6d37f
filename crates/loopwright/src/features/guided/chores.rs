//! Steps that need no judgement, and so no model: reading what the task names, and running its check.

use loopwright::text::one_line;
use loopwright::{Call, CallStatus, Part};
use serde_json::json;

use super::attempts::MOST_ATTEMPTS;
use super::named::{self, lies_in_a_listed_folder, name_of, subject};
use super::step::is_a_write;
use super::task::Task;
use super::{excerpt, files};
use crate::features::evidence::{is_a_test, is_source};

const MOST_FILES: usize = 5;
const MOST_FOLDERS: usize = 2;
/// One test script that takes longer is in an endless loop, which a bad edit often brings.
const SECONDS_FOR_A_SCRIPT: u64 = 10;
const NOT_TEXT: &str = "7z bin bz2 db gif gz jpeg jpg mp3 mp4 pdf png so sqlite tar tgz xlsx xz zip";

/// The next reply, if the wrapper can make it alone.
pub(super) fn due(task: &Task) -> Option<Vec<Part>> {
    if task.request.options.tool_choice.is_some() {
        return None;
    }
    if task.is_failing() && task.failed_attempts() >= MOST_ATTEMPTS && named::checks_code(task) && !task.was_steered() {
        return Some(give_up(task));
    }
    let mut calls = looks(task);
    calls.retain(|call| task.tools.has(&call.name));
    if task.checked().is_none() && task.wants_a_repair() {
        calls.extend(check(task));
    }
    (!calls.is_empty()).then(|| calls.into_iter().map(Part::Call).collect())
}

/// The call that runs the task's check.
pub(super) fn check(task: &Task) -> Option<Call> {
    let mut arguments = json!({"command": task.check.as_ref()?});
    if named::runs_one_script(task.check.as_ref()?) {
        arguments["timeout_seconds"] = SECONDS_FOR_A_SCRIPT.into();
    }
    Some(Call::new("", "bash", arguments))
}

fn looks(task: &Task) -> Vec<Call> {
    // A write fails over a file that has not been read, or has changed since.
    let latest = task.now.steps.last().into_iter().flat_map(|step| &step.calls);
    let mut refused = latest.filter(|(call, result)| is_a_write(call) && result.status == CallStatus::Failed);
    if let Some(path) = refused.find_map(|(call, _)| call.arguments["path"].as_str()) {
        return vec![files::read(path)];
    }
    let reads: Vec<_> =
        task.calls().filter(|(call, result)| call.name == "read_file" && !files::is_masked(result)).collect();
    let is_new = |call: &Call| !reads.iter().any(|(old, _)| old.arguments == call.arguments);
    // In a window so full that it is compacted after each step, reading again would never end.
    let room = if task.calls().filter(|(_, result)| files::is_masked(result)).count() > 4 * MOST_FILES {
        0
    } else {
        MOST_FILES
    };
    let mut calls: Vec<Call> = Vec::new();
    for call in files_to_read(task).iter().map(|path| files::read(path)).filter(is_new) {
        if !calls.contains(&call) && reads.len() + calls.len() < room {
            calls.push(call);
        }
    }
    if task.now.steps.is_empty() {
        calls.extend(listings(task));
    }
    calls
}

fn is_a_file_name(path: &str) -> bool {
    name_of(path).rsplit_once('.').is_some_and(|(stem, kind)| {
        let is_a_kind = kind.len() <= 5 && kind.starts_with(|first: char| first.is_ascii_alphabetic());
        !stem.is_empty() && is_a_kind && !loopwright::text::is_among(&kind.to_lowercase(), NOT_TEXT)
    })
}

fn files_to_read(task: &Task) -> Vec<String> {
    let (listed, is_first) = (named::listed(task), task.now.steps.is_empty());
    // The listing is of the run's start, and may be cut.
    let is_outdated = !task.earlier.is_empty() || task.request.surroundings.contains(", and more");
    let find = |path: String| {
        let mut same_name = listed.iter().filter(|known| name_of(known) == path);
        let is_plausible =
            is_a_file_name(&path) && is_first && (is_outdated || lies_in_a_listed_folder(&path, &listed));
        match (same_name.next(), same_name.next()) {
            _ if listed.contains(&path) => Some(path).filter(|path| is_a_file_name(path) || !path.contains('.')),
            (Some(only), None) if is_source(only) => Some(only.clone()),
            _ => is_plausible.then_some(path),
        }
    };
    let mut paths: Vec<String> = named::paths(&task.words()).into_iter().filter_map(find).collect();
    if !task.wants_a_repair() || (task.failed_attempts() > 0 && !named::sources(task).is_empty()) {
        return paths;
    }

    let code = || listed.iter().filter(|known| is_source(known));
    paths.extend(task.check.iter().flat_map(|check| named::paths(check)).filter_map(find));
    if let Some(failure) = task.checked().filter(|_| task.is_failing()) {
        paths.extend(code().filter(|known| excerpt::mentions(&failure.text, name_of(known))).cloned());
    }
    // A source file goes with its test, and a test with what it imports.
    let is_paired = |known: &&String| paths.iter().any(|path| is_source(path) && subject(path) == subject(known));
    let is_imported = |known: &&String| {
        let stem = name_of(known).split('.').next().unwrap_or_default();
        let lines = task.files.iter().filter(|file| is_a_test(&file.path)).flat_map(|file| file.original.lines());
        lines
            .filter(|line| line.contains("import") || line.contains("require"))
            .any(|line| excerpt::mentions(line, stem))
    };
    let related: Vec<String> = code().filter(|known| is_paired(known) || is_imported(known)).cloned().collect();
    paths.extend(related);
    // In a folder of a few files, a task that names none means those.
    if paths.is_empty() && code().count() <= 3 && (task.check.is_none() || named::checks_code(task)) {
        paths.extend(code().cloned());
    }
    paths
}

fn listings(task: &Task) -> Vec<Call> {
    let (listed, paths) = (named::listed(task), named::paths(&task.words()));
    let list = |arguments| Call::new("", "list_files", arguments);
    let folders = paths.iter().filter(|path| !name_of(path).contains('.') && lies_in_a_listed_folder(path, &listed));
    let mut calls: Vec<Call> = folders.take(MOST_FOLDERS).map(|folder| list(json!({"directory": folder}))).collect();
    if task.wants_a_repair() && listed.iter().any(|known| known.ends_with('/') && known != ".git/") {
        let unplaced = paths.iter().filter(|path| is_source(path) && !listed.contains(path));
        let patterns = unplaced.filter_map(|path| name_of(path).rsplit_once('.')).take(MOST_FOLDERS);
        calls.extend(patterns.map(|(stem, kind)| list(json!({"glob": format!("*{stem}*.{kind}")}))));
    }
    calls
}

/// The calls that undo the task's edits to files that were there before it, but for one.
pub(super) fn undo(task: &Task, except: &str) -> Vec<Call> {
    let edited = named::sources(task).into_iter().filter(|file| file.path != except && !file.original.is_empty());
    edited.filter_map(|file| file.change_to(&file.original, task.tools)).collect()
}

/// A failed attempt is worse than no change, and a model that is asked to tell of it often claims success.
fn give_up(task: &Task) -> Vec<Part> {
    let (undoing, has_tried) =
        (undo(task, ""), task.now.steps.last().is_some_and(|step| !task.is_a_failed_attempt(step)));
    if !undoing.is_empty() && !has_tried {
        return undoing.into_iter().map(Part::Call).collect();
    }
    let left: Vec<&str> = task
        .files
        .iter()
        .filter(|file| file.is_edited || file.current != file.original)
        .map(|file| &*file.path)
        .collect();
    let state = match left.is_empty() {
        true => "I undid my edits.".to_owned(),
        false => format!("What I wrote to {} is still there.", left.join(", ")),
    };
    let (check, failure) =
        (task.check.as_deref().unwrap_or_default(), task.checked().map_or("", |result| &result.text));
    vec![Part::text(format!(
        "The task is not done: `{}` still failed after {MOST_ATTEMPTS} attempts. {state} The last failure:\n{}",
        one_line(check, 200),
        excerpt::of_a_failure(failure)
    ))]
}
