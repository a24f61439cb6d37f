//! The tools of a team. Each checks one change against the board, and notes it.

use schemars::JsonSchema;
use serde::Deserialize;

use super::board::{Board, Change, LEAD, Member, Post};
use super::state::{Team, TeamState};
use super::tasks::Assignment;
use super::worktree::Worktree;
use crate::features::subagent::Staff;
use loopwright::{Mode, Scope, Spawner, Tool, ToolError};

const MOST_TEAMMATES: usize = 16;
const LONGEST_TASK: usize = 8_000;

type Reply = Result<String, ToolError>;

pub(super) fn for_the_lead(staff: &Staff) -> Vec<Tool> {
    let about = "Start a teammate; you are the lead. For work that can be split, start some, put tasks on the board, and \
                 call wait_for_team. An idle teammate takes the next free task.";
    let (for_starting, about) = (staff.clone(), format!("{about}{}", staff.menu()));
    let start = Tool::scoped("start_teammate", &about, move |wanted, scope| start(wanted, for_starting.clone(), scope));
    let own = [
        staff.keys().into_iter().fold(start, Tool::secret),
        Tool::scoped("review_plan", "Approve a teammate's plan, or send it back.", review),
        Tool::scoped("stop_teammate", "Have a teammate end once it has finished its work.", stop),
        Tool::scoped("wait_for_team", "Wait until a message comes or all are idle.", wait),
    ];
    own.into_iter().chain(shared()).map(Tool::in_order).collect()
}

pub(super) fn for_a_teammate() -> Vec<Tool> {
    let give_up = Tool::scoped("give_up_task", "Say that your task cannot be done. Then answer.", give_up);
    shared().into_iter().chain([give_up]).map(Tool::in_order).collect()
}

fn shared() -> [Tool; 3] {
    [
        Tool::scoped(
            "add_tasks",
            "Put tasks on the board. A known id replaces a task that is open or failed.",
            add_tasks,
        ),
        Tool::scoped("list_tasks", "Show the board and the teammates.", list),
        Tool::scoped("send_message", "Send a message to a teammate or to the lead.", send),
    ]
}

async fn change(scope: &Scope, told: &str, decide: impl FnOnce(&Board) -> Result<Change, ToolError>) -> Reply {
    Team::of(scope)?.change(scope, |board| Ok((decide(board)?, told.to_owned()))).await
}

fn active_member<'a>(board: &'a Board, name: &str) -> Result<&'a Member, ToolError> {
    match board.members.get(name) {
        Some(Member { end: Some(why), .. }) => {
            Err(ToolError::new(format!("{name} has ended ({why}). Turn to another.")))
        }
        Some(member) => Ok(member),
        None => {
            let names: Vec<&str> = board.members.keys().map(String::as_str).collect();
            Err(ToolError::new(format!("Nobody is named {name}. The team has: {}.", names.join(", "))))
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct NewTeammate {
    name: String,
    /// Its first message
    prompt: Option<String>,
    agent: Option<String>,
    /// It may only read until you approve its plan
    plan_first: Option<bool>,
    /// It works in its own git worktree, which is merged back after each task
    worktree: Option<bool>,
}

async fn start(
    NewTeammate { name, prompt, agent, plan_first, worktree }: NewTeammate,
    staff: Staff,
    scope: Scope,
) -> Reply {
    let spawner = Spawner::of(&scope);
    staff.role(agent.as_deref())?;
    let mut post = Post {
        run: spawner.child_id(),
        call: scope.call_id().to_owned(),
        role: agent,
        must_plan: plan_first == Some(true),
        has_worktree: worktree == Some(true),
        origin: None,
    };
    let mut reply = format!("{name} has joined.");
    if post.has_worktree && scope.policy().mode() == Mode::Plan {
        return Err(ToolError::new("This run is read-only, so it cannot make a worktree."));
    } else if post.has_worktree {
        let worktree = Worktree::of(&scope, &post)?;
        post.origin = worktree.users_branch().await.map_err(ToolError::new)?;
        reply.extend(worktree.what_it_lacks().await.map(|lack| format!(" {lack}")));
    }
    let problem = |board: &Board| match () {
        () if name.trim().is_empty() || name.len() > 40 => Some("Give it a short name."),
        () if board.members.contains_key(&name) => Some("That name is taken. Choose another."),
        () if post.must_plan && prompt.is_none() => Some("Give it a prompt that says what to plan."),
        () if board.teammates().filter(|(_, member)| member.end.is_none()).count() >= MOST_TEAMMATES => {
            Some("The team is full. Stop a teammate first.")
        }
        () => None,
    };
    let decide = |board: &Board| {
        problem(board).map_or(Ok(()), |problem| Err(ToolError::new(problem)))?;
        spawner.admit()?;
        scope.forbid_branching("a team cannot be forked or rewound halfway");
        Ok(Change::Start { name: name.clone(), post: post.clone(), prompt: prompt.clone() })
    };
    change(&scope, &reply, decide).await
}

#[derive(Deserialize, JsonSchema)]
struct NewTasks {
    tasks: Vec<Assignment>,
}

async fn add_tasks(NewTasks { tasks }: NewTasks, scope: Scope) -> Reply {
    if tasks.iter().any(|task| task.text.len() > LONGEST_TASK) {
        return Err(ToolError::new("A task's text is too long. Put the details in a file, and name that."));
    }
    let decide = |board: &Board| {
        for owner in tasks.iter().filter_map(|task| task.owner.as_deref()) {
            active_member(board, owner)?;
            if owner == LEAD {
                return Err(ToolError::new("The lead takes no tasks from the board. Name a teammate, or no owner."));
            }
        }
        board.tasks.objection_to(&tasks).map_or(Ok(Change::AddTasks { tasks }), |problem| Err(ToolError::new(problem)))
    };
    change(&scope, "They are on the board.", decide).await
}

#[derive(Deserialize, JsonSchema)]
struct Letter {
    to: String,
    text: String,
    /// Your next answer will not finish your task: you sleep until a message comes
    wait: Option<bool>,
}

async fn send(Letter { to, text, wait }: Letter, scope: Scope) -> Reply {
    let decide = |board: &Board| {
        active_member(board, &to).map(drop).map(|()| Change::Mail { to, text, awaits_reply: wait == Some(true) })
    };
    change(&scope, "Sent.", decide).await
}

#[derive(Deserialize, JsonSchema)]
struct Review {
    name: String,
    approved: bool,
    feedback: Option<String>,
}

async fn review(Review { name, approved, feedback }: Review, scope: Scope) -> Reply {
    let decide = |board: &Board| match active_member(board, &name)? {
        member if !member.post.must_plan => Err(ToolError::new(format!("{name} needs no approval."))),
        member if member.is_busy || !member.mail.is_empty() => {
            Err(ToolError::new("Its plan is not ready. Wait for it."))
        }
        _ => Ok(Change::Review { name, approved, feedback: feedback.unwrap_or_default() }),
    };
    change(&scope, "It has been told.", decide).await
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    name: String,
}

async fn stop(Named { name }: Named, scope: Scope) -> Reply {
    let decide = |board: &Board| match name == LEAD {
        true => Err(ToolError::new("To end the whole team, give your answer.")),
        false => active_member(board, &name).map(drop).map(|()| Change::Stop { name }),
    };
    change(&scope, "It takes no more tasks, and ends when it is idle.", decide).await
}

#[derive(Deserialize, JsonSchema)]
struct Reason {
    reason: String,
}

async fn give_up(Reason { reason }: Reason, scope: Scope) -> Reply {
    change(&scope, "Noted. Now answer with what you did.", |_| Ok(Change::GiveUp { reason })).await
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

async fn list(_: Nothing, scope: Scope) -> Reply {
    Ok(Team::of(&scope)?.state.borrow().board.summary())
}

async fn wait(_: Nothing, scope: Scope) -> Reply {
    let team = Team::of(&scope)?;
    // Teammates are set to work by the lead's check, between steps.
    let is_unstarted = |state: &TeamState| state.board.teammates().any(|(name, _)| !state.supervised.contains(name));
    let has_mail = |state: &TeamState| !state.board.members[LEAD].mail.is_empty();
    scope
        .stop()
        .run_until_cancelled(team.until(|state| state.is_quiet() || has_mail(state) || is_unstarted(state)))
        .await;
    let state = team.state.borrow();
    let status = if state.is_quiet() { "Nobody is at work" } else { "The team is still at work" };
    Ok(format!(
        "{status}, after {} changes. Unfinished tasks: {}.",
        state.board.changes,
        state.board.tasks.unfinished()
    ))
}
