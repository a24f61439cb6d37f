//! What runs beside the conversation: a command of the user's own, or a side question.

use std::time::Instant;

use loopwright::model::{Absent, Delta};
use loopwright::{Agent, CallStatus, Event, Journal, Mode, Policy, Task, ToolResult, Update, tools};
use loopwright_config::{Error, Result};

use super::Chat;
use super::line::{Detail, Fit, Line};
use super::view::markdown::Markdown;
use super::view::{Tail, call};
use crate::input::Attachment;
use crate::terminal::{BAD, BOLD, CALL, DIM, PLAIN, WARN};

const LONGEST_SECONDS: u64 = 3_600;
/// The user has asked for this output, so more of it is shown than of the model's commands.
const LINES_SHOWN: usize = 40;

pub struct Side {
    pub task: Task,
    /// `None` for a question.
    command: Option<String>,
    title: Line,
    started: Instant,
    tail: Tail,
    result: Option<ToolResult>,
}

impl Side {
    fn new(task: Task, command: Option<String>, title: Line) -> Self {
        Self { task, command, title, started: Instant::now(), tail: Tail::default(), result: None }
    }

    pub fn is_a_command(&self) -> bool {
        self.command.is_some()
    }

    pub fn activity(&self, room: usize) -> Vec<Line> {
        let title = self.title.clone().and(DIM, " · Esc stops");
        [vec![Line::default()], self.tail.lines(title, self.started.elapsed(), call::LAST_LINES, room)].concat()
    }
}

impl Chat {
    /// It is the user's own command, so it has no sandbox. The tool gives it a live output and a clean end.
    pub(super) fn run_in_the_shell(&mut self, command: &str) -> Result<()> {
        self.check_the_side_is_free(command, "write the command after the !")?;
        let builder = Agent::builder(Absent).workspace(self.session.workspace.root()).policy(Policy::new(Mode::Full));
        let agent = builder.tool(tools::bash()).build()?;
        let arguments = serde_json::json!({"command": command, "timeout_seconds": LONGEST_SECONDS});
        let task = agent.conversation(Journal::new_id()).call("bash", arguments);
        self.side = Some(Side::new(task, Some(command.to_owned()), Line::new(WARN.bold(), "! ").and(BOLD, command)));
        Ok(())
    }

    pub(super) async fn ask_aside(&mut self, question: &str) -> Result<()> {
        self.check_the_side_is_free(question, "write the question after /btw")?;
        let task = self.conversation.aside(question).await?;
        self.side = Some(Side::new(task, None, Line::new(CALL.bold(), "/btw ").and(BOLD, question)));
        Ok(())
    }

    fn check_the_side_is_free(&self, words: &str, if_empty: &str) -> Result<()> {
        match &self.side {
            _ if words.is_empty() => Err(Error::usage(if_empty)),
            Some(side) => {
                Err(Error::usage(format!("{} is still under way; wait, or stop it with Esc", side.title.text())))
            }
            None => Ok(()),
        }
    }

    pub(super) async fn on_side_update(&mut self, update: Option<Update>) -> Result<()> {
        let (Some(update), Some(side)) = (update, &mut self.side) else { return self.end_side().await };
        match &update {
            Update::Delta(Delta::Output { tail, bytes, .. }) => side.tail = Tail { text: tail.clone(), bytes: *bytes },
            Update::Delta(Delta::Text { text }) => side.tail.text += text,
            Update::Event(record) if let Event::CallFinished { result, .. } = &record.event => {
                side.result = Some(result.clone());
            }
            _ => {}
        }
        Ok(())
    }

    async fn end_side(&mut self) -> Result<()> {
        let Some(Side { task, command, title, result, .. }) = self.side.take() else { return Ok(()) };
        let outcome = task.await?;
        if let Some((command, result)) = command.zip(result) {
            self.outputs.push(Attachment::Text { name: format!("the user ran: {command}"), text: result.text.clone() });
            self.view.scrollback.add(move |detail| {
                let (ending, output) = call::ending_and_output(&result);
                let ending = ending.filter(|_| result.status != CallStatus::Ok).map(|ending| format!(" · {ending}"));
                let lines = if detail == Detail::Whole {
                    call::whole_output(output)
                } else {
                    call::last_lines(output, LINES_SHOWN, Fit::Words)
                };
                let lines = lines.into_iter().map(|line| line.restyle(0..usize::MAX, |_| PLAIN).margin(PLAIN, "  "));
                [title.clone().and(BAD, &ending.unwrap_or_default())].into_iter().chain(lines).collect()
            });
            return Ok(());
        }
        outcome.bill.lines().iter().for_each(|charge| self.view.meter.bill.add(charge));
        let answer = match outcome.problem() {
            Some(problem) => Line::each(WARN, &problem),
            None => Markdown::whole(&outcome.text, self.view.screen),
        };
        let title = title.and(DIM, " · not part of the conversation");
        self.view.scrollback.add_lines([title].into_iter().chain(answer).map(|line| line.margin(CALL, "┆ ")).collect());
        Ok(())
    }
}
