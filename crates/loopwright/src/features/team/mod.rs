//! Teams: a lead starts named teammates, and they work through a board of tasks.
//!
//! A team is some tools and two checks round the same loop. Each change to the board is noted with the event that
//! makes it, so the board is the fold of its members' journals and survives a crash with them.

mod board;
mod lead;
mod tasks;
mod teammate;
mod tools;
mod worktree;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use loopwright::{Ending, Event, Verdict};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::features::checks;
use board::{Board, Change, KEY, LEAD};
use loopwright::{AgentBuilder, Result, Scope, Staff};

/// More mail than this waits for the next step.
const MOST_MAIL_AT_ONCE: usize = 12_000;

impl<C> AgentBuilder<C> {
    /// Makes the agent the lead of a team, whose teammates are made from `staff`.
    pub fn team(self, staff: Staff) -> Self {
        self.tools(tools::for_the_lead(&staff)).check(lead::Lead(staff))
    }
}

pub(crate) fn starts_a_teammate(event: &Event) -> bool {
    matches!(Change::in_event(event), Some(Change::Start { .. }))
}

/// A team while its lead's task runs.
pub(crate) struct Team {
    state: watch::Sender<Standing>,
    /// One change is made at a time, and nobody sees it until it is committed. That makes a claim atomic.
    turns: Arc<Semaphore>,
    /// The run whose change is on its way to the journal.
    turn: Mutex<Option<(String, OwnedSemaphorePermit)>>,
    /// Held while the workspace's repository is changed.
    repository: tokio::sync::Mutex<()>,
}

struct Standing {
    board: Board,
    supervised: HashSet<String>,
    /// Teammates that cannot go on until the run is resumed, and why.
    paused: BTreeMap<String, Ending>,
}

impl Standing {
    /// Nothing more will happen unless the lead acts.
    fn is_quiet(&self) -> bool {
        self.board.teammates().all(|(name, _)| self.paused.contains_key(name) || !self.board.has_work_for(name))
    }

    fn needs_the_lead(&self) -> bool {
        !self.board.members[LEAD].mail.is_empty() || self.is_quiet()
    }
}

impl Team {
    /// The team of this tree. The lead is always the first to ask, and its journal says who the others are.
    fn of(scope: &Scope) -> Result<Arc<Self>> {
        let seat = scope.seat();
        if let Some(team) = seat.tree.team.get() {
            return Ok(team.clone());
        }
        let journal = &seat.setup().journal;
        let mut events: Vec<_> =
            journal.numbered(seat.run())?.into_iter().map(|event| (LEAD.to_owned(), event)).collect();
        let changes: Vec<Change> =
            events.iter().filter_map(|(_, (_, record))| Change::in_event(&record.event)).collect();
        let children = journal.children(seat.run())?;
        for change in changes {
            if let Change::Start { name, post, .. } = change
                && children.iter().any(|child| child.id == post.run)
            {
                events.extend(journal.numbered(&post.run)?.into_iter().map(|event| (name.clone(), event)));
            }
        }
        events.sort_by_key(|(_, (id, _))| *id);
        let mut board = Board::new(seat.run());
        events.iter().for_each(|(who, (_, record))| board.apply(who, &record.event));

        let team = Self {
            state: watch::Sender::new(Standing { board, supervised: HashSet::new(), paused: BTreeMap::new() }),
            turns: Arc::new(Semaphore::new(1)),
            turn: Mutex::default(),
            repository: tokio::sync::Mutex::default(),
        };
        Ok(seat.tree.team.get_or_init(|| Arc::new(team)).clone())
    }

    /// Decides on a change with the board held still. It stays so until `run` has committed the change.
    async fn decide<T, E>(
        &self,
        run: &str,
        decide: impl FnOnce(&Board) -> Result<(Change, T), E>,
    ) -> Result<(Change, T), E> {
        let permit = self.turns.clone().acquire_owned().await.expect("the semaphore is never closed");
        let decided = decide(&self.state.borrow().board)?;
        *self.turn.lock() = Some((run.to_owned(), permit));
        Ok(decided)
    }

    /// The same for a tool or a check, whose event then carries the change.
    async fn change<T, E>(&self, scope: &Scope, decide: impl FnOnce(&Board) -> Result<(Change, T), E>) -> Result<T, E> {
        let (change, value) = self.decide(scope.seat().run(), decide).await?;
        scope.note(KEY, json!(change));
        Ok(value)
    }

    /// Takes in an event of any run of the tree, once it is committed.
    pub fn observe(&self, run: &str, event: &Event) {
        if Change::in_event(event).is_none() && !matches!(event, Event::TaskEnded { .. }) {
            return;
        }
        self.state.send_modify(|Standing { board, .. }| board.name_of(run).map_or((), |who| board.apply(&who, event)));
        self.end_turn_of(run);
    }

    fn end_turn_of(&self, run: &str) {
        self.turn.lock().take_if(|(holder, _)| holder == run);
    }

    async fn until(&self, condition: impl FnMut(&Standing) -> bool) {
        let _ = self.state.subscribe().wait_for(condition).await;
    }

    /// A member's mail as a verdict.
    async fn deliver(&self, name: &str, scope: &Scope) -> Option<Verdict> {
        if self.state.borrow().board.members[name].mail.is_empty() {
            return None;
        }
        let take = |board: &Board| {
            let letters = first_letters(board, name);
            Ok::<_, ()>((Change::Take { letters: letters.len(), task: None }, letters.join("\n\n")))
        };
        self.change(scope, take).await.ok().map(|text| checks::say("mail from the team", text))
    }
}

fn first_letters<'a>(board: &'a Board, name: &str) -> &'a [String] {
    let (mail, mut bytes) = (&board.members[name].mail, 0);
    let fit = mail.iter().take_while(|letter| {
        bytes += letter.len();
        bytes <= MOST_MAIL_AT_ONCE
    });
    &mail[..fit.count()]
}
