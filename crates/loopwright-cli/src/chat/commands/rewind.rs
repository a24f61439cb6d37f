//! `/rewind`, and the places that it offers.

use loopwright::{CancellationToken, Event, Part, Record};
use loopwright_config::{Error, Result};

use crate::chat::Chat;
use crate::chat::ui::{Choice, Picker};
use crate::chat::view::said::without_attachments;
use crate::commands::rewind::{self, Tense};
use crate::terminal::{self, DIM, WARN};
use crate::trace::call_title;

impl Chat {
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
        let target = (step != "undo").then(|| step_in(step)).transpose()?;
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
        if let Some(message) = taken_back {
            self.console.with_ui(|ui| ui.give_back(vec![message.into()]));
        }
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

pub fn step_in(step: &str) -> Result<Option<u64>> {
    (!step.is_empty())
        .then(|| step.parse().map_err(|_| Error::usage(format!("{step:?} is no step; write a number"))))
        .transpose()
}
