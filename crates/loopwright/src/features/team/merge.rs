//! A teammate's work is merged before its task counts as done. The merge is a call in the lead's workspace, so it
//! meets the same rules, hooks, questions and snapshots as any other change there.

use std::sync::Arc;

use loopwright::journal::Calls;
use loopwright::subagent::Child;
use loopwright::{
    Access, CallStatus, Check, Ending, Scope, Spawner, Tool, ToolError, Transcript, Verdict, async_trait,
};
use serde_json::{Value, json};

use super::board::{Change, Post};
use super::state::Team;
use super::worktree::{Proposal, Worktree};

const TOOL: &str = "merge_worktree";

pub(super) struct Merge {
    pub team: Arc<Team>,
    pub lead: Scope,
    pub name: String,
    pub post: Post,
    pub worktree: Worktree,
}

#[async_trait]
impl Check for Merge {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        let Some(answer) = transcript.answer() else { return Verdict::GoOn };
        match self.merge(&answer).await {
            Ok(Ending::Answered) => {}
            Ok(ending) => return Verdict::Stop { ending },
            Err(why) => {
                let reason = format!("my work could not be merged ({why}); {}", self.worktree.whereabouts());
                let _ = self.team.change(scope, |_| Ok::<_, ()>((Change::GiveUp { reason }, ()))).await;
            }
        }
        Verdict::GoOn
    }
}

impl Merge {
    /// How the merge's own run ended: it can be waiting for an approval, or interrupted.
    async fn merge(&self, answer: &str) -> Result<Ending, ToolError> {
        let (spawner, _alone) = (Spawner::of(&self.lead), self.team.repository.lock().await);
        let mut attempt = 0;
        while let Some(proposal) = self.worktree.propose(&self.name, answer).await.map_err(ToolError::new)? {
            // Named after the commit, so that an approval holds for just what was shown.
            let (run, call) = (format!("{}.{:.10}-{attempt}", self.post.run, proposal.commit), self.post.call.clone());
            let arguments = json!({"teammate": self.name, "commit": proposal.commit});
            let agent = spawner.builder().tool(self.tool(proposal)).build()?;
            let child = Child { name: self.name.clone(), run, call, workspace: None };
            let outcome = spawner.conversation(&agent, child).call(TOOL, arguments).await?;
            if outcome.ending != Ending::Answered {
                return Ok(outcome.ending);
            }
            let calls = Calls::all(&self.lead.journal().records(&outcome.run)?);
            match calls.into_iter().next().and_then(|call| call.result) {
                Some(result) if matches!(result.status, CallStatus::Failed | CallStatus::Denied) => {
                    return Err(ToolError::new(result.text));
                }
                // Either it is merged, and the next look finds nothing to do, or it was cut short.
                _ => attempt += 1,
            }
        }
        Ok(Ending::Answered)
    }

    fn tool(&self, Proposal { commit, paths, diff }: Proposal) -> Tool {
        let (worktree, name) = (self.worktree.clone(), self.name.clone());
        let run = move |_: Value, scope: Scope| {
            let (worktree, commit) = (worktree.clone(), commit.clone());
            async move { worktree.fast_forward(&commit, &scope).await.map_err(ToolError::new) }
        };
        Tool::scoped(TOOL, "Merge a teammate's work.", run)
            .access(move |_: Value, _| Ok(Access { writes: paths.clone(), ..Access::default() }))
            .preview(move |_: Value, _| Some(format!("by a merge of the commits in {name}'s worktree\n{diff}")))
    }
}
