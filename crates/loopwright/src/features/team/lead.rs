//! The lead's check: it keeps the teammates at work, and holds an answer back until they are done.

use loopwright::{Check, Scope, Transcript, Verdict, async_trait};

use super::board::{Board, Change, Member};
use super::state::{Team, TeamState};
use super::{teammate, worktree};
use crate::features::checks::{failed, say, stuck};
use crate::features::subagent::Staff;

const KEPT: &str = "a worktree holds files that were not merged";
const DEADLOCK: &str = "everyone in the team waits";

pub(super) struct Lead(pub Staff);

#[async_trait]
impl Check for Lead {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        let team = match Team::of(scope) {
            Ok(team) => team,
            Err(error) => return failed(error.to_string()),
        };
        teammate::supervise_all(&team, &self.0, scope);
        if transcript.answer().is_some() {
            tokio::select! {
                biased;
                () = scope.inbox().wait() => {}
                () = team.until(TeamState::is_quiet) => {}
            }
        }
        if let Some(message) = scope.deliver_message() {
            return message;
        }
        let (paused, has_news) = {
            let state = team.state.borrow();
            if !state.is_quiet() {
                return Verdict::GoOn;
            }
            (state.paused.values().next().cloned(), state.board.has_news)
        };
        match paused {
            Some(ending) => Verdict::Stop { ending },
            None if has_news => {
                let summary = team.change(scope, |board| Ok::<_, ()>((Change::Reported, board.summary()))).await;
                say("the team's results", scope.bound(summary.unwrap_or_default(), scope.output_limit()))
            }
            None if transcript.answer().is_some() => conclude(&team, transcript, scope).await,
            None => Verdict::GoOn,
        }
    }
}

async fn conclude(team: &Team, transcript: &Transcript, scope: &Scope) -> Verdict {
    let board: Board = team.state.borrow().board.clone();
    let waits = |(_, member): (&String, &Member)| member.awaits_reply;
    if board.tasks.unfinished() == 0 && !board.teammates().any(waits) {
        let mut kept = Vec::new();
        for (_, member) in board.teammates().filter(|(_, member)| member.post.has_worktree) {
            kept.extend(worktree::remove_if_merged(scope, &member.post).await);
        }
        let is_news = !kept.is_empty() && scope.recall(KEPT).is_none_or(|told| told != kept.concat());
        if !is_news {
            return Verdict::GoOn;
        }
        scope.note(KEPT, kept.concat());
        return say(
            KEPT,
            scope.bound(format!("{}\nAnswer again, and say where those files are.", kept.join("\n")), 4_000),
        );
    }
    let summary = scope.bound(board.summary(), 2_000);
    match transcript.times_said_in_a_row(DEADLOCK) {
        0 => say(
            DEADLOCK,
            format!("Everyone waits, and work is left. Send a message, or change the team or the tasks.\n{summary}"),
        ),
        _ => stuck(format!("{DEADLOCK}, and work is left. {summary}")),
    }
}
