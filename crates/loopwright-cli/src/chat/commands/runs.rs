//! `/resume`, `/fork` and `/rewind`.

use loopwright::tools::Jobs;
use loopwright::{CancellationToken, Ending, Event, Outcome, Part, Record, Transcript};
use loopwright_config::{Error, Result, SavedSettings};

use crate::chat::Chat;
use crate::chat::ui::{Choice, Picker};
use crate::chat::view::said::without_attachments;
use crate::commands::rewind::{self, Tense};
use crate::terminal::{self, DIM, PLAIN, WARN};
use crate::trace::{call_title, figures};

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
            self.console
                .ui()
                .into_iter()
                .for_each(|mut ui| ui.set_completions(commands.clone(), self.session.workspace.clone()));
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
        let fork = journal.fork(&id, parsed(step)?.unwrap_or(journal.run(&id)?.steps), None)?;
        self.open(fork.clone(), &journal.records(&fork)?, false).await;
        self.view.say(DIM, &format!("This is now {fork}. To go back: /resume {id}"));
        Ok(())
    }

    /// With no step, a terminal offers them all, and a pipe goes to before the last task.
    pub(super) fn rewind(&mut self, words: &str) -> Result<()> {
        let (journal, id) = (self.session.agent.journal().clone(), self.conversation.id().to_owned());
        let points = points(&journal.records(&id)?);
        let last_task = points.iter().position(|point| point.message.is_some());
        if let Some(mut ui) = self.console.ui().filter(|_| words.is_empty()) {
            let undo = Choice::new("Undo the last rewind", "", "/rewind undo");
            let was_rewound = journal.records(&id)?.iter().any(|record| matches!(record.event, Event::Rewound { .. }));
            let choices = points.iter().map(Point::choice).chain(was_rewound.then_some(undo)).collect();
            ui.pick(Picker::new("Put the conversation and the files back to", choices, last_task.unwrap_or(0)));
            return Ok(());
        }

        let (step, is_confirmed) = words.strip_suffix("yes").map_or((words, false), |step| (step.trim(), true));
        let target = (step != "undo").then(|| parsed(step)).transpose()?;
        let target = target.map(|step| step.unwrap_or(last_task.map_or(0, |place| points[place].step)));
        let plan = target.map_or_else(|| journal.plan_undo(&id), |step| journal.plan_rewind(&id, step))?;
        if !is_confirmed && rewind::is_doubtful(&plan.summary()) {
            let again = format!("/rewind {}", format!("{step} yes").trim());
            self.account(rewind::account(&id, &plan.summary(), Tense::Would));
            self.view.say(WARN, &format!("Nothing was changed. To go ahead: {again}"));
            return Ok(());
        }
        let (done, warnings) = rewind::account(&id, &plan.apply(&CancellationToken::new())?, Tense::Did);
        self.stopped = None;
        self.view.load(&journal.records(&id)?, false);
        self.account((done + if target.is_some() { "\nTo take this back: /rewind undo" } else { "" }, warnings));
        // The user most often goes back in order to say it better.
        let taken_back =
            points.iter().filter(|point| Some(point.step) == target).find_map(|point| point.message.as_deref());
        self.console.ui().zip(taken_back).into_iter().for_each(|(mut ui, message)| ui.give_back(vec![message.into()]));
        Ok(())
    }

    fn account(&mut self, (done, warnings): (String, Vec<String>)) {
        self.view.say(DIM, &done);
        self.view.say(WARN, &warnings.join("\n"));
    }
}

/// A place that a run can be rewound to.
struct Point {
    /// The last one that is kept.
    step: u64,
    /// What the user said next, if the point is between two tasks.
    message: Option<String>,
    /// Otherwise, what the next step did.
    calls: String,
    changes_files: bool,
}

impl Point {
    fn choice(&self) -> Choice {
        let label = match &self.message {
            Some(message) => format!("before › {message}"),
            None => format!("before step {}: {}", self.step + 1, self.calls),
        };
        let detail = if self.changes_files { "changes files" } else { "" };
        Choice::new(label, detail, format!("/rewind {}", self.step))
    }
}

/// The latest first.
fn points(records: &[Record]) -> Vec<Point> {
    let (mut points, mut step, mut task) = (Vec::<Point>::new(), 0, 0);
    for record in records {
        match &record.event {
            Event::TaskStarted { text, .. } => {
                // Tasks that got no reply have no step between them, and go together.
                if points.last().is_none_or(|point| point.step != step) {
                    let message = Some(without_attachments(text).0.to_owned());
                    points.push(Point { step, message, calls: String::new(), changes_files: false });
                }
                task = points.len() - 1;
            }
            Event::ModelReplied { parts, .. } => {
                let calls: Vec<String> = parts.iter().filter_map(Part::as_call).map(call_title).collect();
                let calls =
                    terminal::one_line(&if calls.is_empty() { Part::text_of(parts) } else { calls.join(", ") }, 200);
                if points.last().is_none_or(|point| point.step != step) {
                    points.push(Point { step, message: None, calls, changes_files: false });
                }
                step += 1;
            }
            Event::CallFinished { snapshot: Some(_), .. } if let Some(latest) = points.len().checked_sub(1) => {
                [task, latest].into_iter().for_each(|place| points[place].changes_files = true);
            }
            _ => {}
        }
    }
    points.reverse();
    points
}

fn parsed(step: &str) -> Result<Option<u64>> {
    (!step.is_empty())
        .then(|| step.parse().map_err(|_| Error::usage(format!("{step:?} is no step; write a number"))))
        .transpose()
}
