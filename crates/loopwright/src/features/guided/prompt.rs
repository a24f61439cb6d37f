//! The conversation as a guided model sees it: plain turns, with the task's files laid out before the task.

use std::sync::Arc;

use loopwright::model::{Form, Request, Scratch};
use loopwright::{Call, CallStatus, Message, Part, ToolResult};

use super::attempts::Plan;
use super::looks::Looks;
use super::moves::{self, ANSWER, fenced};
use super::step::{Exchange, Step, command_of, is_a_write};
use super::task::Task;
use super::{examples, excerpt, files, language};

const MOST_ENTRIES: usize = 20;

/// Turns that alternate, starting with the user's.
#[derive(Default)]
struct Turns(Vec<String>);

impl Turns {
    fn user(&mut self, text: &str) {
        match self.0.len() % 2 {
            _ if text.trim().is_empty() => {}
            0 => self.0.push(text.to_owned()),
            _ => self.0.last_mut().into_iter().for_each(|turn| *turn += &format!("\n\n{text}")),
        }
    }

    fn model(&mut self, text: &str) {
        if self.0.len().is_multiple_of(2) {
            self.user("Go on.");
        }
        self.0.push(text.to_owned());
    }
}

pub(super) fn request(task: &Task, plan: &Plan) -> Request {
    assemble(task, plan, turns(task, plan), Form::Pattern(plan.frame.pattern()))
}

/// The request for a typed answer, once the model has given its answer in words.
pub(super) fn for_json(task: &Task, plan: &Plan, written: &str) -> Request {
    let mut turns = turns(task, plan);
    turns.model(written);
    turns.user("Now give that answer as nothing but JSON that fits the schema.");
    let form = Form::Json(task.request.answer_schema.clone().unwrap_or_default());
    assemble(task, &Plan { temperature: 0.0, ..plan.clone() }, turns, form)
}

fn assemble(task: &Task, plan: &Plan, turns: Turns, form: Form) -> Request {
    let examples = examples::for_tools(task.tools);
    let system = format!("{}\n\n{}", task.request.system, task.tools.instructions()).trim_start().to_owned();
    Request { system, fixed_messages: examples.len(), ..plain(task, plan, [examples, turns.0].concat(), form) }
}

/// A request with no tools. Its `turns` alternate, starting with the user's.
pub(super) fn plain(task: &Task, plan: &Plan, turns: Vec<String>, form: Form) -> Request {
    let (request, count) = (task.request, turns.len());
    let message = |(place, text): (usize, String)| match place % 2 {
        0 => {
            let latest = request.messages.last().filter(|_| place + 1 == count);
            let images = latest.into_iter().flat_map(|message| message.images()).cloned().collect();
            Message::User { results: Vec::new(), text, images }
        }
        _ => Message::Assistant { model: String::new(), parts: vec![Part::text(text)] },
    };
    let mut request = Request {
        // They go into the task's turn, so that all that comes before it can be cached for every run.
        surroundings: String::new(),
        tools: Vec::new(),
        unlisted_tools: Arc::default(),
        refuses_tools: false,
        messages: turns.into_iter().enumerate().map(message).map(Arc::new).collect(),
        epoch_start: 0,
        form: Some(form),
        scratch: Scratch::default(),
        ..request.clone()
    };
    request.options.temperature = Some(plan.temperature.max(request.options.temperature.unwrap_or_default()));
    request
}

fn turns(task: &Task, plan: &Plan) -> Turns {
    let mut turns = Turns::default();
    turns.user(&format!("{} {}", examples::NEW_TASK, task.request.surroundings));
    task.earlier.iter().for_each(|exchange| Page { task, exchange }.write(&mut turns, true));
    Page { task, exchange: &task.now }.write(&mut turns, !plan.looks_again);
    turns.user(&plan.hint);
    if turns.0.len().is_multiple_of(2) {
        turns.user("Go on.");
    }
    turns
}

/// One exchange, on its way into turns.
struct Page<'a> {
    task: &'a Task<'a>,
    exchange: &'a Exchange<'a>,
}

impl Page<'_> {
    fn write(&self, turns: &mut Turns, with_moves: bool) {
        let (briefing, rest) = self.exchange.split();
        // Attempts at the code had a context of their own. Here it is enough to know what the last one came to.
        let checked = |step: &Step| step.calls.iter().any(|(call, _)| self.is_the_check(call));
        let attempts = rest.iter().take_while(|step| step.has_written() && checked(step)).count();
        let attempts = if briefing.iter().any(checked) { attempts } else { 0 };
        for (call, result) in briefing.iter().filter(|_| attempts == 0).flat_map(|step| &step.calls) {
            if result.status == CallStatus::Ok || command_of(call).is_some() {
                turns.user(&self.fact(call, result));
            }
        }
        turns.user(&format!("Task: {}", self.exchange.text));
        let reminder = language::of(self.exchange.text).map(language::reminder).unwrap_or_default();
        turns.user(&reminder);
        briefing.iter().for_each(|step| turns.user(step.said));

        let looks = Looks::among(rest);
        let is_shown = |(place, _): &(usize, &Step)| with_moves && (*place >= looks.len() || *place == looks.winner());
        for (place, step) in rest.iter().enumerate().skip(attempts.saturating_sub(1)).filter(is_shown) {
            let is_told = step.is_a_chore() || place < attempts;
            if !is_told {
                turns.model(&spelled(step));
            }
            for (call, result) in &step.calls {
                turns.user(&if is_told { self.fact(call, result) } else { self.outcome(call, result) });
            }
            turns.user(step.said);
            if !step.calls.is_empty() {
                turns.user(&reminder);
            }
        }
    }

    /// A result, for a model that has not seen the call.
    fn fact(&self, call: &Call, result: &ToolResult) -> String {
        match call.name.as_str() {
            "list_files" => {
                let mut entries: Vec<&str> = result.text.lines().filter(|line| !line.starts_with('[')).collect();
                let more = if entries.len() > MOST_ENTRIES { ", and more" } else { "" };
                entries.truncate(MOST_ENTRIES);
                format!("Some of what is there: {}{more}", entries.join(", "))
            }
            "read_file" => self.outcome(call, result),
            _ if self.is_the_check(call) || is_a_write(call) => self.outcome(call, result),
            _ => format!("{}\n{}", moves::spell(call), self.outcome(call, result)),
        }
    }

    fn is_the_check(&self, call: &Call) -> bool {
        command_of(call).is_some_and(|command| Some(command) == self.task.check.as_deref())
    }

    fn outcome(&self, call: &Call, result: &ToolResult) -> String {
        let output = result.text.split_once("\noutput:\n").map(|(_, output)| excerpt::of_an_output(output));
        match (command_of(call), result.status) {
            (Some(check), CallStatus::Ok) if self.is_the_check(call) => format!("`{check}` passes."),
            (Some(check), CallStatus::Failed) if self.is_the_check(call) => {
                format!("`{check}` fails:\n{}", excerpt::of_a_failure(&result.text))
            }
            (Some(_), CallStatus::Ok) if result.text == "exit code 0" => {
                "It succeeded, and printed nothing.".to_owned()
            }
            (Some(_), CallStatus::Failed) if result.text == "exit code 1" => {
                "It printed nothing, with exit code 1.".to_owned()
            }
            (Some(_), CallStatus::Ok) if output.is_some() => format!("Output:\n{}", output.unwrap_or_default()),
            (Some(_), CallStatus::Failed) if output.is_some() => format!("It failed:\n{}", output.unwrap_or_default()),
            (None, CallStatus::Ok) if call.name == "read_file" => self.file(call, result),
            (None, CallStatus::Ok) if !is_a_write(call) => format!("Output:\n{}", result.text),
            _ => result.text.clone(),
        }
    }

    fn file(&self, call: &Call, result: &ToolResult) -> String {
        let (task, path) = (self.task, call.arguments["path"].as_str().unwrap_or_default());
        let (text, is_whole) = files::content_of(&result.text, task.tools);
        let shown = fenced("", &excerpt::of_a_file(path, &text, self.exchange.text, false));
        match is_whole && excerpt::is_shown_whole(&text) {
            true => format!("{path}:\n{shown}"),
            false => format!("{path} is long. A part of it:\n{shown}"),
        }
    }
}

/// A reply as the model wrote it, or as it would have, had it been guided then.
fn spelled(step: &Step) -> String {
    match step.calls.is_empty() {
        true => format!("{}{ANSWER} {}", step.thought(), step.words()),
        false if step.found().is_some() => step.thought().to_owned(),
        false => step.calls.iter().map(|(call, _)| moves::spell(call)).collect::<Vec<_>>().join("\n"),
    }
}
