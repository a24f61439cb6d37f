//! What the journal says of a task's work, whatever the model claims: what was checked, and what has changed since.

use std::path::{Path, PathBuf};

use loopwright::journal::{CallRecord, Calls};
use loopwright::sandbox::commands_in;
use loopwright::text::is_among;
use loopwright::{CallStatus, Event, Journal, Record, Result};
use serde::Serialize;

const CODE: &str = "c cc cjs clj cpp cs css cxx dart erl ex exs go h hpp hs java jl js jsx kt lua m ml mjs php pl py pyi r rb rs \
                    scala sh sql svelte swift ts tsx vue zig";

/// Folders whose code was installed or built, and not written.
const NOT_SOURCE: &str = ".git .next .tox .venv dist node_modules site-packages target vendor venv";

/// Programs that look at files or move them about, and run none of them.
const HOUSEKEEPING: &str = "[ awk cat cd chmod cp cut date diff echo exit false file find git grep head ln ls mkdir mv nl patch \
                            perl printf pwd rg rm rmdir sed sleep sort stat tail tee test touch tr tree true uniq wc which xargs";

/// Words that mark a command as a test, a build or a linter.
const CHECKS: &str = "build check clippy ctest eslint jest lint make mocha mypy nextest nox phpunit pyright pytest rspec ruff \
                      test tests tox tsc typecheck unittest vet vitest";

/// The checks of a run's latest task, its sub-agents' included.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Evidence {
    /// The last test, build or linter that ran; failing that, the last command that ran any code.
    pub last_check: Option<LastCheck>,
    /// The source files that have changed since any code last ran.
    pub unchecked: Vec<PathBuf>,
    /// The number of the event that began the task.
    pub(crate) task: i64,
}

/// A command, and how it ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct LastCheck {
    /// The command.
    pub command: String,
    /// The first line of its result, such as `exit code 1`.
    pub ending: String,
    /// Whether it exited with 0. `None` if it had not ended, or if a later command hides that, as in `pytest | tail`.
    pub passed: Option<bool>,
    /// Source files have changed since.
    pub outdated: bool,
}

impl Evidence {
    /// Reads it from the journal.
    pub fn of(journal: &Journal, run: &str) -> Result<Self> {
        Self::among(journal, run, &journal.numbered(run)?)
    }

    /// The same, from the run's events as [`Journal::numbered`] has given them.
    pub fn among(journal: &Journal, run: &str, events: &[(i64, Record)]) -> Result<Self> {
        let (mut evidence, mut calls) = (Self::default(), Vec::new());
        finished_calls(journal, run, events, &mut evidence.task, &mut calls)?;
        calls.sort_by_key(|(number, _)| *number);
        let workspace = journal.run(run)?.workspace;

        // Backwards, so that only the changes after the last check are looked up.
        let (mut has_run_since, mut is_outdated) = (false, false);
        for (_, call) in calls.iter().rev() {
            let commands = call.access.runs.as_deref().and_then(commands_in).unwrap_or_default();
            let has_run = commands.iter().any(|words| runs_code(words));
            let is_check = commands.iter().any(|words| is_a_check(words));
            if has_run && (is_check || evidence.last_check.is_none()) {
                evidence.last_check = last_check(call, is_outdated);
            }
            if is_check {
                break;
            }
            let mut code = changed_by(call, journal)?;
            code.retain(|path| is_source(path.strip_prefix(&workspace).unwrap_or(path)));
            is_outdated |= !code.is_empty();
            has_run_since |= has_run;
            evidence.unchecked.extend(code.into_iter().filter(|_| !has_run_since));
        }
        evidence.unchecked.sort();
        evidence.unchecked.dedup();
        Ok(evidence)
    }
}

/// Gathers the calls that ran a command or could change something, with the numbers of their results' events. The
/// first run that is looked at sets `task`, and only what follows that counts.
fn finished_calls(
    journal: &Journal,
    run: &str,
    events: &[(i64, Record)],
    task: &mut i64,
    found: &mut Vec<(i64, CallRecord)>,
) -> Result<()> {
    let mut calls = Calls::default();
    if *task == 0 {
        let start = events.iter().rfind(|(_, record)| matches!(record.event, Event::TaskStarted { .. }));
        *task = start.map_or(i64::MAX, |(number, _)| *number);
    }
    for (number, record) in events.iter().filter(|(number, _)| number > task) {
        let call = calls.apply(record).filter(|call| call.result.is_some() && call.started.is_some());
        found.extend(
            call.filter(|call| call.access.runs.is_some() || call.access.changes_things())
                .map(|call| (*number, call.clone())),
        );
    }
    journal
        .children(run)?
        .iter()
        .try_for_each(|child| finished_calls(journal, &child.id, &journal.numbered(&child.id)?, task, found))
}

/// Whether a command does more than housekeeping or an install.
pub(crate) fn runs_code(words: &[String]) -> bool {
    let installs = words.iter().take(4).any(|word| is_among(word, "install add venv"));
    words.first().is_some_and(|program| !is_among(program, HOUSEKEEPING)) && !installs
}

pub(crate) fn is_a_check(words: &[String]) -> bool {
    let mut parts = words.iter().flat_map(|word| word.split(['/', ':', '_', '-', '.']));
    runs_code(words) && parts.any(|part| is_among(part, CHECKS))
}

fn last_check(call: &CallRecord, outdated: bool) -> Option<LastCheck> {
    let (command, result) = call.access.runs.clone().zip(call.result.as_ref())?;
    let ending = result.text.lines().next().unwrap_or_default().to_owned();
    let code = ending.strip_prefix("exit code ").filter(|_| gives_its_own_exit_code(&command));
    Some(LastCheck { passed: code.map(|code| code == "0"), command, ending, outdated })
}

/// A script ends with the code of its last command, or with that of the first to fail in a chain of `&&`.
fn gives_its_own_exit_code(script: &str) -> bool {
    let commands = commands_in(script).unwrap_or_default();
    let is_last = commands
        .iter()
        .rposition(|words| is_a_check(words))
        .map_or_else(|| commands.last().is_some_and(|words| runs_code(words)), |place| place + 1 == commands.len());
    let hides = |mark: char| matches!(mark, ';' | '\n') || (mark == '|' && !script.contains("pipefail"));
    let is_waited_for = !script.trim_end().ends_with('&');
    is_waited_for && (is_last || !(script.trim().contains(hides) || script.contains("||")))
}

fn changed_by(call: &CallRecord, journal: &Journal) -> Result<Vec<PathBuf>> {
    Ok(match (&call.before, &call.after, &call.result) {
        (Some(before), Some(after), _) => {
            journal.file_changes(before, after)?.into_iter().map(|change| change.path).collect()
        }
        (.., Some(result)) if result.status == CallStatus::Ok => call.access.writes.clone(),
        _ => Vec::new(),
    })
}

/// Whether `path` is a test's code, by its name.
pub(crate) fn is_a_test(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    is_source(path) && name.split(['_', '.', '-']).any(|word| is_among(word, "check conftest spec test tests"))
}

pub(crate) fn is_source(path: impl AsRef<Path>) -> bool {
    let path = path.as_ref();
    path.extension().is_some_and(|extension| is_among(&extension.to_string_lossy().to_lowercase(), CODE))
        && !path.iter().any(|folder| is_among(&folder.to_string_lossy(), NOT_SOURCE))
}
