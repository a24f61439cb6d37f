//! The request for an attempt at the code. It is short and fresh, and reads like the questions that such a model was
//! trained on: no moves, no examples, and none of the steps so far.

use loopwright::CallStatus;
use loopwright::model::{Form, Request};

use super::attempts::{Attempt, Plan};
use super::files::File;
use super::moves::fenced;
use super::task::Task;
use super::{excerpt, named, prompt};

pub(super) fn request(task: &Task, plan: &Plan, attempt: Attempt) -> Request {
    let (sources, check) = (named::sources(task), task.check.as_deref().unwrap_or_default());
    let failure_of =
        |result: &loopwright::ToolResult| format!("`{check}` fails:\n{}", excerpt::of_a_failure(&result.text));
    let before_any_edit = task.now.steps.iter().take_while(|step| !step.has_written());
    let first_failure =
        before_any_edit.filter_map(|step| step.result_of(check)).find(|result| result.status == CallStatus::Failed);
    let clues = format!("{}\n{}", task.now.text, first_failure.map_or("", |result| &result.text));
    let show = |file: &File, text: &str| {
        let language = match file.path.rsplit_once('.').map_or("", |(_, kind)| kind) {
            "py" => "python",
            kind => kind,
        };
        format!("{}:\n{}", file.path, fenced(language, &excerpt::of_a_file(&file.path, text, &clues, true)))
    };

    // What differs between attempts comes last, so that the rest need not be read again.
    let rules = task.request.surroundings.split("\n\n").filter(|section| !named::is_about_the_folder(section));
    let mut sections: Vec<String> = rules.map(str::to_owned).collect();
    let others = task.files.iter().filter(|file| sources.iter().all(|source| source.path != file.path));
    sections.extend(others.map(|file| show(file, &file.current)));
    sections.push(task.now.text.to_owned());
    sections.extend(sources.iter().enumerate().rev().map(|(place, file)| match place == 0 && attempt.rewrites {
        true => show(file, &excerpt::hollowed(&file.path, &file.original, &clues)),
        false => show(file, &file.original),
    }));
    sections.extend(first_failure.filter(|_| !attempt.rewrites).map(failure_of));
    let heading = if sources.len() > 1 { " Put a line `File: PATH` before it." } else { "" };
    let block = format!("in one code block, with no doc strings, comments or tests.{heading}");
    sections.push(match attempt.rewrites {
        true => {
            format!("Write the missing code of {}, so that it does what is described. Give it {block}", sources[0].path)
        }
        false => format!("Say briefly what is wrong in the code. Then give the corrected functions {block}"),
    });

    let mut turns = vec![sections.join("\n\n").trim_start().to_owned()];
    let latest = task.now.steps.iter().rfind(|step| task.is_a_failed_attempt(step)).filter(|_| attempt.goes_on);
    if let Some((step, result)) = latest.zip(task.checked()) {
        let again = format!("Say briefly why. Then give the corrected functions {block}");
        turns.extend([step.thought().to_owned(), format!("With that code, {}\n\n{again}", failure_of(result))]);
    }
    turns.last_mut().into_iter().for_each(|turn| *turn = format!("{turn}\n{}", plan.hint).trim_end().to_owned());
    prompt::plain(task, plan, turns, Form::Pattern(plan.frame.pattern()))
}
