//! `/resume` and `/fork`: going on in another run.

use loopwright::tools::Jobs;
use loopwright::{Ending, Outcome, Record, Transcript};
use loopwright_config::{Result, SavedSettings};

use super::rewind::step_in;
use crate::chat::Chat;
use crate::chat::ui::{Choice, Picker};
use crate::terminal::{self, DIM, PLAIN, WARN};
use crate::trace::figures;

const MOST_OFFERED: usize = 500;
const MOST_LISTED: usize = 15;

impl Chat {
    /// Makes this the conversation. Its last steps are printed if it is `new` to the user.
    pub(in crate::chat) async fn open(&mut self, id: String, records: &[Record], is_new: bool) {
        if id != self.conversation.id() {
            self.end_jobs().await;
            self.jobs = Default::default();
            self.conversation = self.session.agent.conversation(id);
        }
        Jobs::of(&self.conversation).keep_between_tasks();
        self.outputs.clear();
        self.view.workspace.clone_from(&self.session.settings.workspace);
        self.view.load(records, is_new);
        self.stopped = Outcome::of_records(records).filter(|outcome| is_new && outcome.ending != Ending::Answered);
        self.stopped.clone().iter().for_each(|outcome| self.advise(outcome));
        if is_new && Outcome::of_records(records).is_none() && !Transcript::of(records).task().is_empty() {
            self.view.say(WARN, "Its last task has not ended. Say how to go on, or /retry.");
        }
        self.stopped.take_if(|outcome| !matches!(outcome.ending, Ending::Waiting { .. } | Ending::Limit { .. }));
        if self.console.has_ui() {
            let commands = self.all_commands().await;
            self.console.with_ui(|ui| ui.set_completions(commands, self.session.workspace.clone()));
        }
    }

    pub(super) async fn resume(&mut self, id: &str) -> Result<()> {
        let journal = self.session.agent.journal().clone();
        if !id.is_empty() {
            let records = journal.records(id)?;
            self.rebuild(None, Some(SavedSettings::of(&records))).await?;
            self.open(id.to_owned(), &records, true).await;
            return Ok(());
        }
        let runs = journal.runs()?.into_iter().filter(|run| run.workspace == self.session.settings.workspace);
        let choices = runs.filter(|run| run.id != self.conversation.id()).take(MOST_OFFERED).map(|run| {
            let (steps, status) = (figures::plural(run.steps, "step"), figures::run_status(&journal, &run)?);
            let detail = format!("{} · {steps} · {status}", figures::ago(run.updated));
            Ok(Choice::new(
                run.title.split("<attachment").next().unwrap_or_default(),
                detail,
                format!("/resume {}", run.id),
            ))
        });
        let choices = choices.collect::<Result<Vec<_>>>()?;
        let row = |choice: &Choice| {
            format!("{} · {} · {}", choice.value, choice.detail, terminal::one_line(&choice.label, 80))
        };
        match self.console.ui() {
            _ if choices.is_empty() => self.view.say(DIM, "This folder has no other conversation."),
            Some(mut ui) => ui.pick(Picker::new("Resume a conversation of this folder", choices, 0)),
            None => self.view.say(PLAIN, &choices.iter().take(MOST_LISTED).map(row).collect::<Vec<_>>().join("\n")),
        }
        Ok(())
    }

    pub(super) async fn fork(&mut self, step: &str) -> Result<()> {
        let (journal, id) = (self.session.agent.journal().clone(), self.conversation.id().to_owned());
        let fork = journal.fork(&id, step_in(step)?.unwrap_or(journal.run(&id)?.steps), None)?;
        self.open(fork.clone(), &journal.records(&fork)?, false).await;
        self.view.say(DIM, &format!("This is now {fork}. To go back: /resume {id}"));
        Ok(())
    }
}
