//! A teammate is one conversation. Each time that it has mail or a free task, that is its next task.

use std::sync::Arc;

use loopwright::subagent::Child;
use loopwright::{Agent, Conversation, Ending, Error, Mode, Prompt, Result, Scope, Spawner, Workspace};

use super::board::{Board, Change, Post};
use super::merge::Merge;
use super::state::Team;
use super::tools;
use super::worktree::Worktree;
use crate::features::subagent::Staff;

/// Starts looking after each teammate that nobody looks after yet.
pub(super) fn supervise_all(team: &Arc<Team>, staff: &Staff, lead: &Scope) {
    let mut new = Vec::new();
    team.state.send_if_modified(|state| {
        new.extend(
            state.board.teammates().map(|(name, _)| name.clone()).filter(|name| !state.supervised.contains(name)),
        );
        state.supervised.extend(new.clone());
        false
    });
    for name in new {
        let teammate = Teammate { team: team.clone(), staff: staff.clone(), lead: lead.clone(), name };
        Spawner::of(lead).spawn(teammate.supervise());
    }
}

struct Teammate {
    team: Arc<Team>,
    staff: Staff,
    lead: Scope,
    name: String,
}

impl Teammate {
    async fn supervise(self) {
        let worked = self.lead.stop().run_until_cancelled(self.work()).await.unwrap_or(Ok(Ending::Interrupted));
        let ending = worked.unwrap_or_else(|error| Ending::Failed { reason: format!("{}: {error}", self.name) });
        self.team.end_turn_of(&self.post().run);
        self.team.state.send_modify(|state| _ = state.paused.insert(self.name.clone(), ending));
    }

    fn post(&self) -> Post {
        self.team.state.borrow().board.members[&self.name].post.clone()
    }

    /// Works until it has to pause, and says why.
    async fn work(&self) -> Result<Ending> {
        let mut conversation: Option<Conversation> = None;
        loop {
            self.team.until(|state| state.board.has_work_for(&self.name)).await;
            let is_busy = self.team.state.borrow().board.members[&self.name].is_busy;
            let prompt = match is_busy {
                true => None,
                false => match self.team.decide(&self.post().run, |board| self.next_task(board).ok_or(())).await {
                    Ok((change, text)) => Some(Prompt::new(text).noting(change.as_memo())),
                    // Another teammate was quicker.
                    Err(()) => continue,
                },
            };
            let (Post { run, call, .. }, (agent, workspace)) = (self.post(), self.agent(!is_busy).await?);
            let current = match conversation.take() {
                Some(earlier) => earlier.with_agent(&agent),
                None => Spawner::of(&self.lead)
                    .conversation(&agent, Child { name: self.name.clone(), run, call, workspace }),
            };
            let current = conversation.insert(current);
            self.team.connect(&self.name, current.inbox());
            match prompt.map_or_else(|| current.resume(), |prompt| current.send(prompt)).await?.ending {
                Ending::Answered | Ending::Failed { .. } | Ending::Stuck { .. } => {}
                pause => return Ok(pause),
            }
        }
    }

    fn next_task(&self, board: &Board) -> Option<(Change, String)> {
        let (letters, task) = (board.next_letters(&self.name), board.task_for(&self.name));
        let texts: Vec<String> = letters.iter().cloned().chain(task.map(|task| board.tasks.brief(task))).collect();
        let change = Change::Take { letters: letters.len(), task: task.map(|task| task.id.clone()) };
        (!texts.is_empty()).then(|| (change, texts.join("\n\n")))
    }

    /// Its agent for the next task, and its worktree if it has one.
    async fn agent(&self, is_new_task: bool) -> Result<(Agent, Option<Workspace>)> {
        let (post, name, lead) = (self.post(), self.name.clone(), self.lead.clone());
        let mut role = self.staff.role(post.role.as_deref()).map_err(|error| Error::Usage(error.to_string()))?;
        let mut brief = format!(
            "You are {name}, a teammate in a team whose lead is named lead. Your answer finishes your task, and goes to \
             the lead."
        );
        role.max_steps = None;
        if post.must_plan {
            role.mode = Some(Mode::Plan);
            brief += " Until your plan is approved you can only read: answer with the plan.";
        }
        let builder = |brief| self.staff.builder(&role, &self.lead, brief).tools(tools::for_a_teammate());
        if !post.has_worktree {
            return Ok((builder(brief).build()?, None));
        }
        let (worktree, _alone) = (Worktree::of(&lead, &post)?, self.team.repository.lock().await);
        let workspace = worktree.prepare(is_new_task).await.map_err(Error::Usage)?;
        brief.extend(worktree.what_it_lacks().await.map(|lack| format!(" {lack}")));
        Ok((
            builder(brief).check(Merge { team: self.team.clone(), lead, name, post, worktree }).build()?,
            Some(workspace),
        ))
    }
}
