//! What a task names: its files, and the command that checks it.

use loopwright::CallStatus;
use loopwright::sandbox::commands_in;
use loopwright::text::is_among;

use super::files::{File, tidy};
use super::intent::has_any;
use super::step::command_of;
use super::task::Task;
use crate::features::evidence::{is_a_check, is_a_test, is_source, runs_code};
use crate::features::prompt::GOAL;

const NEGATIONS: [&str; 6] = ["not run", "n't run", "never run", "without running", "不要运行", "别运行"];
const INTERPRETERS: &str = "bash node perl php python python3 ruby sh";

/// The words of `text` that could be paths, in order.
pub(super) fn paths(text: &str) -> Vec<String> {
    let is_foreign = |letter: char| !letter.is_ascii() && !text.contains(&format!("{letter}."));
    let words =
        text.split(|letter: char| !(letter.is_alphanumeric() || "._-/*~".contains(letter)) || is_foreign(letter));
    let mut paths: Vec<String> = Vec::new();
    for path in words.map(|word| tidy(word.trim_end_matches(['.', '/']))) {
        if !path.is_empty() && !path.contains(['*', '~']) && !path.starts_with(['/', '-']) && !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths
}

/// The files and folders that the model has been told of. A folder ends in a slash.
pub(super) fn listed(task: &Task) -> Vec<String> {
    let top = task.request.surroundings.lines().find_map(|line| Some(line.split_once(" holds: ")?.1));
    let listings = task.calls().filter(|(call, result)| call.name == "list_files" && result.status == CallStatus::Ok);
    let deeper = listings.flat_map(|(_, result)| result.text.lines()).filter(|line| !line.starts_with('['));
    top.into_iter().flat_map(|names| names.split(", ")).chain(deeper).map(str::to_owned).collect()
}

/// Those of the task's words that are in the listing, or in one of its folders.
pub(super) fn files_and_folders(task: &Task) -> Vec<String> {
    let listed = listed(task);
    let mut named = paths(&task.words());
    named.retain(|path| listed.contains(path) || lies_in_a_listed_folder(path, &listed));
    named
}

pub(super) fn lies_in_a_listed_folder(path: &str, listed: &[String]) -> bool {
    listed.iter().any(|folder| folder.ends_with('/') && format!("{path}/").starts_with(folder))
}

/// Whether a section of the surroundings is one of those that this wrapper reads, and not an instruction.
pub(super) fn is_about_the_folder(section: &str) -> bool {
    ["The folder . ", "Its tests run with", GOAL]
        .iter()
        .any(|mark| section.lines().next().is_some_and(|line| line.contains(mark)))
}

pub(super) fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// What a source file and its test have in common: `parse` for both `src/parse.py` and `test_parse.py`.
pub(super) fn subject(path: &str) -> String {
    let name = name_of(path).rsplit_once('.').map_or(path, |(stem, _)| stem).to_lowercase();
    name.split(['_', '.', '-']).filter(|word| !is_among(word, "test tests spec")).collect()
}

/// The command that tells whether the work is right: the goal's, one in the task's words, a test that bears on its
/// files, the project's own, or one with which the model has shown the fault.
pub(super) fn check(task: &Task) -> Option<String> {
    let words = task.words();
    if !task.tools.has("bash") || NEGATIONS.iter().any(|no| words.contains(no)) {
        return None;
    }
    let of_its_files =
        || task.files.iter().find(|file| is_a_test(&file.path) && !file.original.is_empty()).and_then(runner);
    let of_the_project = || quoted_check(&task.request.surroundings).filter(|_| has_any(&words, "test tests"));
    let shown_by_the_model = || {
        let failures = task.calls().filter(|(_, result)| result.status == CallStatus::Failed);
        failures.filter_map(|(call, _)| command_of(call)).find(|command| tries_code(command)).map(str::to_owned)
    };
    let implied = || of_its_files().or_else(of_the_project).or_else(shown_by_the_model);
    let stated = task.goal().map(str::to_owned).or_else(|| quoted_check(&words));
    stated.or_else(|| task.wants_a_repair().then(implied)?)
}

fn quoted_check(text: &str) -> Option<String> {
    let is_a_command = |quoted: &&str| quoted.contains(' ') || is_among(quoted, "pytest tox jest");
    let mut quoted = text.split('`').skip(1).step_by(2).filter(is_a_command);
    quoted.find(|command| last_words(command).is_some_and(|words| is_a_check(&words))).map(str::to_owned)
}

fn last_words(command: &str) -> Option<Vec<String>> {
    commands_in(command)?.pop()
}

/// Whether the task's check runs code, as `test -f out.txt` does not.
pub(super) fn checks_code(task: &Task) -> bool {
    task.check.as_deref().and_then(commands_in).is_some_and(|all| all.iter().any(|words| runs_code(words)))
}

/// Whether the task names a source file that is yet to be made.
pub(super) fn lacks_a_source(task: &Task) -> bool {
    let is_known = |path: &String| task.files.iter().any(|file| name_of(&file.path) == name_of(path));
    paths(&task.words()).iter().any(|path| is_source(path) && !is_a_test(path) && !is_known(path))
}

fn tries_code(command: &str) -> bool {
    last_words(command).is_some_and(|words| is_a_check(&words)) || runs_one_script(command)
}

/// Whether `command` only has an interpreter run one file, as `python3 -m unittest test_x.py` does.
pub(super) fn runs_one_script(command: &str) -> bool {
    let Some([words]) = commands_in(command).and_then(|all| <[_; 1]>::try_from(all).ok()) else { return false };
    words.first().is_some_and(|program| is_among(program, INTERPRETERS)) && words.iter().any(is_source)
}

fn runner(File { path, original: code, .. }: &File) -> Option<String> {
    let starts_a_line = |start: &str| code.lines().any(|line| line.starts_with(start));
    let runs_itself = code.contains("__main__") || starts_a_line("test_") || starts_a_line("assert");
    let program = match path.rsplit_once('.')?.1 {
        "py" if code.contains("TestCase") => "python3 -m unittest -f",
        "py" if starts_a_line("def test") && !runs_itself => "python3 -m pytest -xq",
        "py" => "python3",
        "js" | "mjs" | "cjs" if !code.contains("expect(") => "node",
        "rb" if !code.contains("RSpec") => "ruby",
        "sh" => "bash",
        _ => return None,
    };
    path.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"._-/".contains(&byte))
        .then(|| format!("{program} {path}"))
}

/// The files that an attempt may change: the code that has been read, but not the check's own.
pub(super) fn sources<'t>(task: &'t Task) -> Vec<&'t File> {
    let code = || task.files.iter().filter(|file| is_source(&file.path) && !is_a_test(&file.path));
    let named = paths(&task.words());
    let is_named = |file: &&File| named.iter().any(|path| name_of(path) == name_of(&file.path));
    let mut sources: Vec<&File> = code().collect();
    sources.sort_by_key(|file| (!file.original.is_empty(), !is_named(file)));
    sources
}
