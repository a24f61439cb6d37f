//! Members, tasks and mail: the fold of the team's events, from the runs of all of its members.

use std::collections::BTreeMap;

use loopwright::{Ending, Event};
use serde::{Deserialize, Serialize};

use super::tasks::{Assignment, Progress, Tasks};
use loopwright::core::Memo;
use loopwright::text::{clip, one_line};

pub(super) const LEAD: &str = "lead";
/// The key under which a change is noted, and so committed with the event that makes it.
pub(super) const KEY: &str = "team";
const LONGEST_LETTER: usize = 8_000;
/// More mail than this waits for the next step.
const MOST_MAIL_AT_ONCE: usize = 12_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub(super) enum Change {
    Start {
        name: String,
        post: Post,
        prompt: Option<String>,
    },
    AddTasks {
        tasks: Vec<Assignment>,
    },
    Mail {
        to: String,
        text: String,
        awaits_reply: bool,
    },
    Review {
        name: String,
        approved: bool,
        feedback: String,
    },
    Stop {
        name: String,
    },
    /// The member has been given its first `letters`, and has claimed `task`.
    Take {
        letters: usize,
        task: Option<String>,
    },
    /// Its task will count as failed.
    GiveUp {
        reason: String,
    },
    /// The lead has been told how the board stands.
    Reported,
}

impl Change {
    pub fn as_memo(&self) -> Memo {
        [(KEY.to_owned(), serde_json::json!(self))].into()
    }

    pub fn in_event(event: &Event) -> Option<Self> {
        Self::deserialize(event.memo()?.get(KEY)?).ok()
    }
}

/// What a teammate was started as.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Post {
    pub run: String,
    pub call: String,
    pub role: Option<String>,
    pub must_plan: bool,
    pub has_worktree: bool,
    /// The user's branch that its worktree came from, unless they were on none.
    #[serde(default)]
    pub origin: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Member {
    pub post: Post,
    pub is_busy: bool,
    /// Why it has ended, if it has.
    pub end: Option<String>,
    pub mail: Vec<String>,
    pub awaits_reply: bool,
    is_leaving: bool,
    gave_up: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Board {
    /// The lead is one of them, for its mail.
    pub members: BTreeMap<String, Member>,
    pub tasks: Tasks,
    /// A task has ended since the lead was last told.
    pub has_news: bool,
    pub changes: u64,
}

impl Board {
    pub fn new(lead_run: &str) -> Self {
        let lead = Member { post: Post { run: lead_run.to_owned(), ..Post::default() }, ..Member::default() };
        Self { members: [(LEAD.to_owned(), lead)].into(), ..Self::default() }
    }

    pub fn name_of(&self, run: &str) -> Option<String> {
        self.members.iter().find(|(_, member)| member.post.run == run).map(|(name, _)| name.clone())
    }

    pub fn teammates(&self) -> impl Iterator<Item = (&String, &Member)> {
        self.members.iter().filter(|(name, _)| *name != LEAD)
    }

    fn member(&mut self, name: &str) -> &mut Member {
        self.members.entry(name.to_owned()).or_default()
    }

    /// Takes in an event of the member `who`.
    pub fn apply(&mut self, who: &str, event: &Event) {
        match (event, Change::in_event(event)) {
            (Event::TaskEnded { ending, text, .. }, _) if who != LEAD => self.task_ended(who, ending, text),
            (_, Some(change)) => self.change(who, change),
            _ => return,
        }
        self.member(who).is_busy |= who != LEAD && matches!(event, Event::TaskStarted { .. });
        self.changes += 1;
        let holds_a_task = |name: &str| self.tasks.held_by(name).is_some();
        let is_done = |(name, member): &(&String, &Member)| {
            member.is_leaving && !member.is_busy && member.mail.is_empty() && !holds_a_task(name)
        };
        for name in self.teammates().filter(is_done).map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.end(&name, "stopped");
        }
    }

    fn change(&mut self, who: &str, change: Change) {
        match change {
            Change::Start { name, post, prompt } => {
                self.member(&name).post = post;
                prompt.into_iter().for_each(|prompt| self.send(who, &name, &prompt));
            }
            Change::AddTasks { tasks } => self.tasks.add(tasks),
            Change::Mail { to, .. } if self.member(&to).end.is_some() => {
                self.send(&to, who, "(It ended before your message reached it.)");
            }
            Change::Mail { to, text, awaits_reply } => {
                self.member(who).awaits_reply |= awaits_reply && who != LEAD;
                self.send(who, &to, &text);
            }
            Change::Review { name, approved, feedback } => {
                self.member(&name).post.must_plan &= !approved;
                let verdict = if approved { "Your plan is approved. Carry it out." } else { "Revise your plan." };
                self.send(who, &name, format!("{verdict} {feedback}").trim_end());
            }
            Change::Stop { name } => {
                // It would wait for ever, and so would its task.
                if std::mem::take(&mut self.member(&name).awaits_reply) {
                    self.send(who, &name, "Wait no longer. Finish, and answer with what you have.");
                }
                self.member(&name).is_leaving = true;
            }
            Change::Take { letters, task } => {
                let member = self.member(who);
                member.mail.drain(..letters.min(member.mail.len()));
                member.awaits_reply = false;
                task.into_iter().for_each(|task| self.tasks.set(&task, Progress::Claimed(who.to_owned())));
            }
            Change::GiveUp { reason } => self.member(who).gave_up = Some(reason),
            Change::Reported => self.has_news = false,
        }
    }

    fn task_ended(&mut self, who: &str, ending: &Ending, text: &str) {
        let task = self.tasks.held_by(who).map(|task| task.id.clone());
        match ending {
            Ending::Answered => {
                let member = self.member(who);
                member.is_busy = false;
                match (task, member.gave_up.take()) {
                    (task, Some(reason)) => {
                        task.into_iter().for_each(|task| self.tasks.set(&task, Progress::Failed(reason.clone())));
                        self.send(who, LEAD, &format!("I could not finish: {reason}"));
                    }
                    _ if member.awaits_reply => {}
                    _ if member.post.must_plan => self.send(who, LEAD, &format!("My plan, for review_plan:\n{text}")),
                    (Some(task), None) => {
                        self.tasks.set(&task, Progress::Done { by: who.to_owned(), result: one_line(text, 1_000) });
                        self.has_news = true;
                    }
                    (None, None) => self.send(who, LEAD, text),
                }
            }
            Ending::Failed { reason } | Ending::Stuck { reason } => {
                let freed = task.map(|task| format!(" Its task {task} is free again.")).unwrap_or_default();
                self.send(who, LEAD, &format!("(It has ended: {reason}.{freed})"));
                self.end(who, reason);
            }
            // It goes on when the run is resumed.
            _ => {}
        }
    }

    fn end(&mut self, name: &str, why: &str) {
        let member = self.member(name);
        (member.end, member.is_busy, member.is_leaving, member.awaits_reply) =
            (Some(why.to_owned()), false, false, false);
        self.tasks.release(name);
    }

    fn send(&mut self, from: &str, to: &str, text: &str) {
        let text = clip(text, LONGEST_LETTER, |bytes| format!("{bytes} bytes left out"));
        self.member(to).mail.push(format!("Message from {from}: {text}"));
    }

    /// As much of a member's unread mail as it is given at once.
    pub fn next_letters(&self, name: &str) -> &[String] {
        let (mail, mut bytes) = (&self.members[name].mail, 0);
        let fit = mail.iter().take_while(|letter| {
            bytes += letter.len();
            bytes <= MOST_MAIL_AT_ONCE
        });
        &mail[..fit.count()]
    }

    /// The task that an idle teammate would claim.
    pub fn task_for(&self, name: &str) -> Option<&Assignment> {
        let member = &self.members[name];
        let may_claim = !member.is_leaving && !member.post.must_plan && !member.awaits_reply;
        self.tasks.free_for(name).filter(|_| may_claim && self.tasks.held_by(name).is_none())
    }

    /// Whether a teammate is working, or has something to work on.
    pub fn has_work_for(&self, name: &str) -> bool {
        let member = &self.members[name];
        member.end.is_none() && (member.is_busy || !member.mail.is_empty() || self.task_for(name).is_some())
    }

    pub fn summary(&self) -> String {
        let state = |member: &Member| match &member.end {
            Some(why) => format!("ended ({})", one_line(why, 100)),
            None if member.is_busy => "busy".to_owned(),
            None if member.awaits_reply => "waits for a message".to_owned(),
            None if member.post.must_plan => "waits for its plan's review".to_owned(),
            None => "idle".to_owned(),
        };
        let members: Vec<String> =
            self.teammates().map(|(name, member)| format!("{name}: {}", state(member))).collect();
        format!(
            "Teammates: {}\n{}",
            if members.is_empty() { "none".to_owned() } else { members.join(", ") },
            self.tasks
        )
    }
}
