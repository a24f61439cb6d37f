//! From a move to calls. A move that could give nothing new is not made: the model is asked again.

use loopwright::sandbox::{commands_in, only_reads};
use loopwright::text::is_among;
use loopwright::{Call, CallStatus};
use serde_json::{Map, Value, json};

use super::attempts::{self, Plan, WRITE};
use super::looks::{self, Looks};
use super::moves::Move;
use super::step::has_effect;
use super::task::Task;
use super::turn::Written;
use super::{chores, excerpt, files, named, splice};
use crate::features::evidence::is_a_test;

pub(super) enum Verdict {
    Calls(Vec<Call>),
    Answer(String),
    Again(Plan),
}

/// Why a move is not made, and how to ask instead.
struct Rejection {
    reason: String,
    instead: Plan,
}

/// The verdict on a reply. With no draft left, a rejected move becomes a call that fails with the reason.
pub(super) fn of(task: &Task, plan: &Plan, written: &Written, may_ask_again: bool) -> Verdict {
    let reject = |reason: &str| rejected(plan, reason.to_owned());
    let whole = || Verdict::Answer(written.text.trim().to_owned());
    if plan.looks_again {
        return after_another_look(task, plan, written, may_ask_again);
    }
    let (tool, calls) = match &written.found {
        _ if !written.calls.is_empty() => return Verdict::Calls(written.calls.clone()),
        // Not every server holds the model to its frame.
        Some(Move::Run(_) | Move::Write { path: Some(_), .. })
            if plan.frame.allows_only_an_answer() && task.tools.has("bash") =>
        {
            ("bash", reject("Do nothing more. Now give your answer."))
        }
        // The model takes the fence of a shell script that it is to mend for that of a command.
        Some(Move::Run(code)) if plan.frame.paths.first().is_some_and(|path| path.ends_with(".sh")) => {
            ("write_file", write(task, plan, &plan.frame.paths[0], &format!("{code}\n")))
        }
        Some(Move::Run(command)) if task.tools.has("bash") => ("bash", run(task, plan, command)),
        Some(Move::Write { path, code }) if task.tools.has("write_file") => {
            match path.as_ref().or(plan.frame.paths.first()) {
                Some(path) => ("write_file", write(task, plan, path, code)),
                None => return whole(),
            }
        }
        Some(Move::Call { tool, arguments }) => (tool.as_str(), call(task, plan, tool, arguments)),
        _ if may_ask_again && written.is_cut_off => ("", reject("Be brief, and make one move.")),
        _ if may_ask_again && !plan.frame.may_answer => ("", reject("The task is not done. Make the next move.")),
        Some(Move::Answer(words)) => return Verdict::Answer(words.clone()),
        _ => return whole(),
    };
    match calls {
        Ok(calls) => Verdict::Calls(calls),
        Err(rejection) if may_ask_again => Verdict::Again(rejection.instead),
        Err(rejection) => {
            Verdict::Calls(vec![Call { problem: Some(rejection.reason), ..Call::new("", tool, json!({})) }])
        }
    }
}

fn after_another_look(task: &Task, plan: &Plan, written: &Written, may_ask_again: bool) -> Verdict {
    let command = match &written.found {
        Some(Move::Run(command)) if looks::is_a_look(command) => command,
        _ => return Verdict::Again(attempts::open(task)),
    };
    let call = Call::new("", "bash", json!({"command": command}));
    match task.calls().any(|(old, _)| old.arguments == call.arguments) {
        false => Verdict::Calls(vec![call]),
        // The same command again is agreement too.
        true if Looks::among(task.now.split().1).have_found_something() || !may_ask_again => {
            Verdict::Again(attempts::open(task))
        }
        true => Verdict::Again(plan.clone()),
    }
}

type Calls = Result<Vec<Call>, Box<Rejection>>;

fn rejected(plan: &Plan, reason: String) -> Calls {
    Err(Box::new(Rejection { instead: plan.hinting(&reason), reason }))
}

fn run(task: &Task, plan: &Plan, command: &str) -> Calls {
    let Some(commands) = commands_in(command).filter(|commands| !commands.is_empty()) else {
        return rejected(
            plan,
            "Write a short command with valid Bash syntax: close each quote and bracket.".to_owned(),
        );
    };
    if let Some(test) =
        task.files.iter().find(|file| is_guarded(task, &file.path) && overwrites(command, &commands, &file.path))
    {
        return rejected(plan, format!("{} checks the work, and must stay as it is. Change the code.", test.path));
    }
    if let Some(tool) = task.tools.others().find(|tool| commands.iter().any(|words| words.first() == Some(&tool.name)))
    {
        let hint = format!("{0} is no shell command. Do one thing at a time, and start with `Call: {0}`.", tool.name);
        return rejected(plan, hint);
    }
    if task.only_asks() && commands.iter().any(|words| destroys(words)) {
        return rejected(plan, "The task is a question. Change no file.".to_owned());
    }
    let call = match &commands[..] {
        // Read this way, the file can then be edited.
        [words] if words.len() == 2 && command == format!("cat {}", words[1]) && is_one_file(task, &words[1]) => {
            files::read(&words[1])
        }
        _ if Some(command) == task.check.as_deref() => chores::check(task).unwrap_or_default(),
        _ => match command.strip_suffix(" &") {
            Some(service) => Call::new("", "bash", json!({"command": service, "background": true})),
            None => Call::new("", "bash", json!({"command": command})),
        },
    };
    unless_repeated(task, plan, call)
}

fn destroys(words: &[String]) -> bool {
    let has = |option: &str| words.iter().any(|word| word == option);
    match words.first().map_or("", String::as_str) {
        "sed" | "perl" => has("-i"),
        "find" | "xargs" => has("-delete") || has("rm") || has("mv"),
        program => is_among(program, "mv rm rmdir shred truncate"),
    }
}

fn is_one_file(task: &Task, word: &str) -> bool {
    task.tools.has("read_file") && !word.contains(['*', '?', '[', '{', '$', '~']) && !word.starts_with(['-', '/'])
}

/// A test that a repair must satisfy is not the model's to change.
fn is_guarded(task: &Task, path: &str) -> bool {
    let was_there = task.files.get(path).is_some_and(|file| !file.original.is_empty());
    is_a_test(path) && was_there && task.is_failing() && !named::sources(task).is_empty() && !task.was_steered()
}

fn overwrites(script: &str, commands: &[Vec<String>], path: &str) -> bool {
    let name = named::name_of(path);
    let changes =
        |words: &Vec<String>| words.first().is_some_and(|program| is_among(program, "cp ln mv rm sed tee truncate"));
    let is_redirected_to =
        script.split('>').skip(1).filter_map(|rest| rest.split_whitespace().next()).any(|to| to.ends_with(name));
    let is_named = |words: &&Vec<String>| words.iter().any(|word| word.ends_with(name));
    is_redirected_to || (!only_reads(script) && commands.iter().filter(is_named).any(changes))
}

fn call(task: &Task, plan: &Plan, tool: &str, arguments: &str) -> Calls {
    // Broken JSON goes on as text, for the repair round this wrapper.
    let arguments = serde_json::from_str(arguments).unwrap_or_else(|_| json!(arguments));
    unless_repeated(task, plan, Call::new("", tool, arguments))
}

/// A call gives nothing new if it has been made, and nothing can have changed since.
fn unless_repeated(task: &Task, plan: &Plan, mut call: Call) -> Calls {
    let is_same = |old: &Call| old.name == call.name && old.arguments == call.arguments;
    let latest = task.calls().rev().find(|(old, result)| is_same(old) || has_effect(old, result));
    let is_polled = call.name == "job" || task.now.steps.last().is_some_and(|step| !step.said.is_empty());
    let Some((_, result)) = latest.filter(|(old, result)| is_same(old) && !is_polled && !files::is_masked(result))
    else {
        return Ok(vec![call]);
    };

    // A model that insists on a command which the sandbox has stopped needs what that offered to ask for.
    if let Some((asked, arguments)) = remedy(&result.text).zip(call.arguments.as_object_mut()) {
        arguments.extend(asked);
        return unless_repeated(task, plan, call);
    }
    let reason = "That has been done already, and would give the same again.";
    match result.status {
        CallStatus::Ok if plan.frame.may_answer && call.name != "read_file" => {
            Err(Box::new(Rejection { reason: reason.to_owned(), instead: plan.concluding("Now give your answer.") }))
        }
        CallStatus::Ok => rejected(plan, "You have seen that already. Make the next move.".to_owned()),
        _ => rejected(plan, format!("{reason} Do it in a different way.")),
    }
}

/// The argument in a note such as `call again with "folder": "/srv"`.
fn remedy(result: &str) -> Option<Map<String, Value>> {
    let (name, rest) = result.rsplit_once("call again with \"")?.1.split_once("\": ")?;
    let rest = rest.replace("true.", "true ");
    let value = serde_json::Deserializer::from_str(&rest).into_iter::<Value>().next()?.ok()?;
    Some(Map::from_iter([(name.to_owned(), value)]))
}

fn write(task: &Task, plan: &Plan, path: &str, code: &str) -> Calls {
    if task.only_asks() {
        return rejected(plan, "The task is a question. Change no file.".to_owned());
    }
    if is_guarded(task, path) {
        return rejected(plan, format!("{path} checks the work, and must stay as it is. Change the code."));
    }
    let Some(file) = task.files.get(path) else {
        return Ok([files::write(path, code)].into_iter().chain(chores::check(task)).collect());
    };
    let starts_over = plan.attempt.is_some_and(|attempt| !attempt.goes_on);
    let base = if starts_over { &file.original } else { &file.current };
    let Some(new) = splice::apply(path, base, code, file.is_whole && excerpt::is_shown_whole(base)) else {
        return rejected(
            plan,
            format!("That is only a part of {path}. Write whole functions, or use a command such as sed."),
        );
    };

    let mut failed =
        task.now.steps.iter().filter(|step| task.is_a_failed_attempt(step)).filter_map(|step| step.found());
    let has_failed =
        failed.any(|old| matches!(old, Move::Write { code: old, .. } if splice::is_same_code(path, &old, code)));
    let is_unchanged = new == file.current || (task.is_failing() && splice::is_same_code(path, &file.original, &new));
    if is_unchanged && !task.is_failing() && task.now.steps.iter().any(|step| step.has_written()) {
        let reason = format!("{path} holds that already.");
        return Err(Box::new(Rejection { instead: plan.concluding("Now give your answer."), reason }));
    }
    if is_unchanged || has_failed {
        let reason = "The code must change: as it is, it is wrong. Write it in a different way.".to_owned();
        let instead =
            if plan.attempt.is_some() { Plan { attempt: Some(WRITE), ..plan.clone() } } else { plan.hinting(&reason) };
        return Err(Box::new(Rejection { instead, reason }));
    }
    let undoing = if starts_over { chores::undo(task, &file.path) } else { Vec::new() };
    Ok(undoing.into_iter().chain(file.change_to(&new, task.tools)).chain(chores::check(task)).collect())
}
