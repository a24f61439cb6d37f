//! A teammate is one conversation. Each time that it has mail or a free task, that is its next task.

use std::sync::Arc;

use async_trait::async_trait;
use loopwright::{Ending, Verdict};
use serde_json::json;

use super::board::{Board, Change, KEY, Post};
use super::worktree::Worktree;
use super::{Team, first_letters, tools};
use crate::agent::{Seat, Setup};
use crate::features::subagent;
use loopwright::{Check, Conversation, Error, Limits, Mode, Policy, Prompt, Result, Scope, Staff, Transcript};

/// Starts looking after each teammate that nobody looks after yet.
pub(super) fn supervise_all(team: &Arc<Team>, staff: &Staff, scope: &Scope) {
    let mut new = Vec::new();
    team.state.send_if_modified(|standing| {
        new.extend(
            standing.board.teammates().map(|(name, _)| name.clone()).filter(|name| !standing.supervised.contains(name)),
        );
        standing.supervised.extend(new.clone());
        false
    });
    for name in new {
        let (lead, policy) = (scope.seat().clone(), scope.gate().policy());
        let teammate = Teammate { team: team.clone(), staff: staff.clone(), lead, policy, name };
        scope.seat().tree.members.spawn(teammate.supervise());
    }
}

struct Teammate {
    team: Arc<Team>,
    staff: Staff,
    lead: Arc<Seat>,
    policy: Policy,
    name: String,
}

impl Teammate {
    async fn supervise(self) {
        let worked = self.lead.tree.ending.run_until_cancelled(self.work()).await;
        let ending = match worked {
            None => Ending::Interrupted,
            Some(worked) => worked.unwrap_or_else(|error| Ending::Failed { reason: format!("{}: {error}", self.name) }),
        };
        self.team.end_turn_of(&self.post().run);
        self.team.state.send_modify(|standing| _ = standing.paused.insert(self.name.clone(), ending));
    }

    fn post(&self) -> Post {
        self.team.state.borrow().board.members[&self.name].post.clone()
    }

    /// Works until it has to pause, and says why.
    async fn work(&self) -> Result<Ending> {
        let mut conversation: Option<Conversation> = None;
        loop {
            self.team.until(|standing| standing.board.has_work_for(&self.name)).await;
            let is_busy = self.team.state.borrow().board.members[&self.name].is_busy;
            let prompt = match is_busy {
                true => None,
                false => match self.team.decide(&self.post().run, |board| self.next_task(board).ok_or(())).await {
                    Ok((change, text)) => Some(Prompt::new(text).noting([(KEY.to_owned(), json!(change))].into())),
                    // Another teammate was quicker.
                    Err(()) => continue,
                },
            };
            let (post, setup) = (self.post(), self.setup(!is_busy).await?);
            let earlier = conversation.take();
            let current = conversation.insert(match earlier {
                Some(earlier) => earlier.with_setup(Arc::new(setup)),
                None => subagent::conversation(&self.lead, setup, post.run, post.call, self.name.clone()),
            });
            match prompt.map_or_else(|| current.resume(), |prompt| current.send(prompt)).await?.ending {
                Ending::Answered | Ending::Failed { .. } | Ending::Stuck { .. } => {}
                pause => return Ok(pause),
            }
        }
    }

    fn next_task(&self, board: &Board) -> Option<(Change, String)> {
        let (letters, task) = (first_letters(board, &self.name), board.task_for(&self.name));
        let texts: Vec<String> = letters.iter().cloned().chain(task.map(|task| board.tasks.brief(task))).collect();
        let change = Change::Take { letters: letters.len(), task: task.map(|task| task.id.clone()) };
        (!texts.is_empty()).then(|| (change, texts.join("\n\n")))
    }

    async fn setup(&self, is_new_task: bool) -> Result<Setup> {
        let (post, lead) = (self.post(), self.lead.setup());
        let role = self.staff.role(post.role.as_deref()).map_err(|error| Error::usage(error.0))?;
        let planning =
            if post.must_plan { " Until your plan is approved you can only read: answer with the plan." } else { "" };
        let brief = format!(
            "You are {}, a teammate in a team whose lead is named lead. Your answer finishes your task, and goes to the \
             lead.{planning}",
            self.name
        );
        let mode = if post.must_plan { Mode::Plan } else { Mode::Full };
        let mut setup = self.staff.setup(&role, lead, self.policy.clone().narrowed(mode, &[]), brief);
        setup.limits = Limits { steps: lead.limits.steps, ..setup.limits };
        setup.tools.extend(tools::for_a_teammate());

        let mut worktree = None;
        if post.has_worktree {
            let _alone = self.team.repository.lock().await;
            let own = worktree.insert(Worktree::of(lead, &post.run)?);
            setup.workspace = own.prepare(is_new_task).await.map_err(Error::Usage)?;
        }
        setup.checks.push(Arc::new(Between { team: self.team.clone(), name: self.name.clone(), worktree }));
        Ok(setup)
    }
}

/// A teammate's check: mail arrives at each step, and its work is merged before its task counts as done.
struct Between {
    team: Arc<Team>,
    name: String,
    worktree: Option<Worktree>,
}

#[async_trait]
impl Check for Between {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        if let Some(mail) = self.team.deliver(&self.name, scope).await {
            return mail;
        }
        if let (Some(worktree), Some(answer)) = (&self.worktree, transcript.answer()) {
            let merged = {
                let _alone = self.team.repository.lock().await;
                worktree.merge_back(&self.name, &answer).await
            };
            if let Err(reason) = merged {
                let _ = self.team.change(scope, |_| Ok::<_, ()>((Change::GiveUp { reason }, ()))).await;
            }
        }
        Verdict::GoOn
    }
}
