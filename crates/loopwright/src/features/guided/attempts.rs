//! How the model is asked in the next step. After a failed edit it is asked in another way, since a small model that
//! sees its own mistakes only repeats them.

use loopwright::CallStatus;
use loopwright::model::ToolChoice;
use loopwright::text::is_among;

use super::intent::{self, Intent};
use super::looks::Looks;
use super::moves::Frame;
use super::step::{command_of, has_effect};
use super::task::Task;
use super::{excerpt, language, named};

/// One way to have the model change code that fails its check.
#[derive(Debug, Clone, Copy)]
pub(super) struct Attempt {
    /// It does not see the faulty code, only what that should do. It would copy the fault.
    pub rewrites: bool,
    /// It sees its latest attempt, and how that failed. Otherwise the failed edits are undone and forgotten.
    pub goes_on: bool,
}

const MEND: Attempt = Attempt { rewrites: false, goes_on: false };
const MEND_ON: Attempt = Attempt { goes_on: true, ..MEND };
pub(super) const WRITE: Attempt = Attempt { rewrites: true, goes_on: false };
const WRITE_ON: Attempt = Attempt { goes_on: true, ..WRITE };

pub(super) const MOST_ATTEMPTS: usize = 7;
/// The attempts in order, each with its temperature.
const FOR_A_FAULT: [(Attempt, f64); MOST_ATTEMPTS] =
    [(MEND, 0.0), (WRITE, 0.0), (WRITE_ON, 0.0), (WRITE, 0.8), (MEND, 0.8), (MEND_ON, 0.6), (WRITE, 0.9)];
const FOR_A_STUB: [(Attempt, f64); MOST_ATTEMPTS] =
    [(WRITE, 0.0), (WRITE_ON, 0.0), (WRITE, 0.8), (WRITE_ON, 0.6), (WRITE, 0.8), (WRITE_ON, 0.6), (WRITE, 0.9)];

/// A model that first says what is asked misses fewer of the conditions.
pub(super) const OPENING: &str = "The task asks";
const VARIED: f64 = 0.8;
const LINES_OF_REASONING: usize = 30;
const LINES_BEFORE_CODE: usize = 4;
/// After this many moves, the model may say that it cannot do the task.
const MOVES_BEFORE_GIVING_UP: usize = 4;

#[derive(Debug, Clone)]
pub(super) struct Plan {
    pub attempt: Option<Attempt>,
    /// The model writes its first command afresh, without seeing the ones so far.
    pub looks_again: bool,
    pub frame: Frame,
    pub temperature: f64,
    /// Added to the last turn for this request alone.
    pub hint: String,
}

impl Plan {
    pub fn hinting(&self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self.clone() }
    }

    /// The same, but an answer is the only move.
    pub fn concluding(&self, hint: &str) -> Self {
        Self {
            attempt: None,
            frame: Frame {
                may_answer: true,
                is_foreign: self.frame.is_foreign,
                lines: LINES_BEFORE_CODE,
                ..Frame::default()
            },
            ..self.hinting(hint)
        }
    }
}

/// The plan that leaves the model every move that makes sense.
pub(super) fn open(task: &Task) -> Plan {
    let may_answer = !task.tools.has("bash") || task.was_steered() || !must_act(task);
    let has_yet_to_look = !may_answer && task.now.steps.is_empty();
    // One word that a tool's name shares with the task, such as "current", is enough to lure a small model to it.
    let is_beside_the_point = |tool: &str| has_yet_to_look && is_among(tool, "calculate get_current_date get_weather");
    let frame = Frame {
        may_run: task.tools.has("bash"),
        may_write: task.tools.has("write_file") && !task.only_asks(),
        paths: Vec::new(),
        tools: task.tools.others().map(|tool| tool.name.clone()).filter(|tool| !is_beside_the_point(tool)).collect(),
        may_answer,
        is_foreign: language::of(task.now.text).is_some_and(language::has_its_own_script),
        opening: if has_yet_to_look || (!task.now.steps.is_empty() && task.now.split().1.is_empty()) {
            OPENING
        } else {
            ""
        },
        lines: if may_answer { LINES_OF_REASONING } else { LINES_BEFORE_CODE },
    };
    // It would otherwise vary the same mistake.
    let is_dug_in = task.calls().rev().take(2).filter(|(_, result)| result.status == CallStatus::Failed).count() == 2;
    Plan {
        attempt: None,
        looks_again: false,
        frame,
        temperature: if is_dug_in { VARIED } else { 0.0 },
        hint: String::new(),
    }
}

pub(super) fn plan(task: &Task) -> Plan {
    let open = open(task);
    match &task.request.options.tool_choice {
        Some(ToolChoice::Tool(name)) => {
            let frame = Frame { tools: vec![name.clone()], lines: LINES_BEFORE_CODE, ..Frame::default() };
            Plan { frame, ..open.hinting(format!("Start with `Call: {name}`.")) }
        }
        Some(ToolChoice::Required) => {
            Plan { frame: Frame { may_answer: false, lines: LINES_BEFORE_CODE, ..open.frame }, ..open }
        }
        _ if is_repaired(task) => open.concluding("Now give your answer."),
        _ => repair(task, &open).or_else(|| another_look(task, &open)).unwrap_or(open),
    }
}

/// Left to go on, a small model spoils the code that it has just mended.
fn is_repaired(task: &Task) -> bool {
    let has_passed = task.checked().is_some_and(|result| result.status == CallStatus::Ok);
    let had_failed =
        task.check.as_ref().and_then(|check| task.now.split().0.iter().find_map(|step| step.result_of(check)));
    let is_unopposed = task.now.steps.iter().all(|step| step.said.is_empty() || step.is_a_chore());
    let was_mended = has_passed && had_failed.is_some_and(|result| result.status == CallStatus::Failed);
    task.wants_a_repair() && was_mended && is_unopposed && !intent::orders_more(&task.words())
}

/// While the check fails, the only move is to change the code.
fn repair(task: &Task, open: &Plan) -> Option<Plan> {
    let paths: Vec<String> = named::sources(task).iter().map(|file| file.path.clone()).collect();
    let is_barred = task.calls().any(|(_, result)| result.status == CallStatus::Denied) || !open.frame.may_write;
    if paths.is_empty() || is_barred || task.was_steered() || !task.is_failing() {
        return None;
    }
    if !named::checks_code(task)
        || (task.failed_attempts() == 0 && (!task.wants_a_repair() || named::lacks_a_source(task)))
    {
        return None;
    }
    let is_a_stub = named::sources(task).first().is_some_and(|file| excerpt::is_a_stub(&file.path, &file.original));
    let (attempt, temperature) = *if is_a_stub { &FOR_A_STUB } else { &FOR_A_FAULT }.get(task.failed_attempts())?;
    let frame = Frame { may_write: true, paths, lines: LINES_BEFORE_CODE, ..Frame::default() };
    Some(Plan { attempt: Some(attempt), looks_again: false, frame, temperature, hint: String::new() })
}

fn another_look(task: &Task, open: &Plan) -> Option<Plan> {
    let steps = task.now.split().1;
    let looks = Looks::among(steps);
    let is_due =
        looks.need_another() && looks.len() == steps.len() && matches!(task.intent, Intent::Question | Intent::Unclear);
    let frame = Frame { may_run: true, opening: OPENING, lines: LINES_BEFORE_CODE, ..Frame::default() };
    is_due.then(|| Plan { looks_again: true, frame, temperature: VARIED, ..open.clone() })
}

/// A small model answers without looking, tells of work that it has not done, and gives up at its first error.
fn must_act(task: &Task) -> bool {
    let own: Vec<_> = task.now.steps.iter().filter(|step| !step.is_a_chore()).flat_map(|step| &step.calls).collect();
    let is_barred = task.calls().any(|(_, result)| result.status == CallStatus::Denied);
    if is_barred || own.len() >= MOVES_BEFORE_GIVING_UP || task.now.text.contains("Mode: plan") {
        return false;
    }
    let has_acted = own.iter().any(|(call, result)| has_effect(call, result) || call.name.contains("__"));
    let is_about_files = !named::files_and_folders(task).is_empty();
    match own.last() {
        _ if task.intent == Intent::Change && is_about_files && !has_acted => true,
        Some((call, result)) => {
            let is_mistaken = result.status == CallStatus::Failed && result.text.lines().count() > 1;
            is_mistaken && command_of(call).is_some_and(|command| Some(command) != task.check.as_deref())
        }
        None if task.now.steps.is_empty() => task.earlier.is_empty() && intent::is_about_this_machine(&task.words()),
        None => task.calls().any(|(call, result)| call.name == "list_files" && result.status == CallStatus::Ok),
    }
}
