//! A team while its lead's task runs: the board, who is paused, and whose turn it is to change something.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use loopwright::text::notice;
use loopwright::{Ending, Event, Inbox, Result, Scope, Spawner};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::board::{Board, Change, KEY, LEAD};

const MAIL: &str = "mail from the team";

pub(super) struct Team {
    pub state: watch::Sender<TeamState>,
    /// Held while the workspace's repository is changed.
    pub repository: tokio::sync::Mutex<()>,
    /// One change is made at a time, and nobody sees it until it is committed. That makes a claim atomic.
    turns: Arc<Semaphore>,
    /// The run whose change is on its way to the journal.
    turn: Mutex<Option<(String, OwnedSemaphorePermit)>>,
}

#[derive(Default)]
pub(super) struct TeamState {
    pub board: Board,
    pub supervised: HashSet<String>,
    /// Teammates that cannot go on until the run is resumed, and why.
    pub paused: BTreeMap<String, Ending>,
    inboxes: BTreeMap<String, Inbox>,
}

impl TeamState {
    /// Nothing more will happen unless the lead acts.
    pub fn is_quiet(&self) -> bool {
        self.board.teammates().all(|(name, _)| self.paused.contains_key(name) || !self.board.has_work_for(name))
    }

    /// Puts each member's unread mail in its inbox. The board keeps it until the receipt has been committed.
    fn forward_mail(&self) {
        for (name, inbox) in &self.inboxes {
            let letters = self.board.next_letters(name);
            let receipt = || Change::Take { letters: letters.len(), task: None }.as_memo();
            inbox.set_pending(MAIL, (!letters.is_empty()).then(|| (notice(&letters.join("\n\n")), receipt())));
        }
    }
}

impl Team {
    /// The team of this task. The lead is always the first to ask, and its journal says who the others are.
    pub fn of(scope: &Scope) -> Result<Arc<Self>> {
        let known = scope.task_state::<OnceLock<Arc<Self>>>();
        if let Some(team) = known.get() {
            return Ok(team.clone());
        }
        let state = watch::Sender::new(TeamState { board: stored_board(scope)?, ..TeamState::default() });
        let team = known.get_or_init(|| {
            let (repository, turn) = Default::default();
            let team = Arc::new(Self { state, repository, turns: Arc::new(Semaphore::new(1)), turn });
            let observer = team.clone();
            Spawner::of(scope).watch(move |run, event| observer.observe(run, event));
            team.connect(LEAD, scope.inbox());
            team
        });
        Ok(team.clone())
    }

    /// Has a member's mail go to this inbox.
    pub fn connect(&self, name: &str, inbox: &Inbox) {
        self.state.send_modify(|state| {
            state.inboxes.insert(name.to_owned(), inbox.clone());
            state.forward_mail();
        });
    }

    /// Decides on a change with the board held still. It stays so until `run` has committed the change.
    pub async fn decide<T, E>(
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
    pub async fn change<T, E>(
        &self,
        scope: &Scope,
        decide: impl FnOnce(&Board) -> Result<(Change, T), E>,
    ) -> Result<T, E> {
        let (change, value) = self.decide(scope.run_id(), decide).await?;
        scope.note(KEY, json!(change));
        Ok(value)
    }

    pub fn end_turn_of(&self, run: &str) {
        self.turn.lock().take_if(|(holder, _)| holder == run);
    }

    pub async fn until(&self, condition: impl FnMut(&TeamState) -> bool) {
        let _ = self.state.subscribe().wait_for(condition).await;
    }

    /// Takes in an event of any member's run, once it is committed.
    fn observe(&self, run: &str, event: &Event) {
        let has_ended = matches!(event, Event::TaskEnded { .. });
        if Change::in_event(event).is_none() && !has_ended {
            return;
        }
        self.state.send_modify(|state| {
            let Some(who) = state.board.name_of(run) else { return };
            state.board.apply(&who, event);
            state.forward_mail();
            // The lead's inbox outlasts this task, and the run may be rewound before the next.
            if has_ended && who == LEAD {
                state.inboxes.remove(LEAD).iter().for_each(|inbox| inbox.set_pending(MAIL, None));
            }
        });
        self.end_turn_of(run);
    }
}

/// The fold of the lead's events and its teammates', in the order in which they were committed.
fn stored_board(lead: &Scope) -> Result<Board> {
    let (journal, run) = (lead.journal(), lead.run_id());
    let mut events: Vec<_> = journal.numbered(run)?.into_iter().map(|event| (LEAD.to_owned(), event)).collect();
    let changes: Vec<Change> = events.iter().filter_map(|(_, (_, record))| Change::in_event(&record.event)).collect();
    let children = journal.children(run)?;
    for change in changes {
        if let Change::Start { name, post, .. } = change
            && children.iter().any(|child| child.id == post.run)
        {
            events.extend(journal.numbered(&post.run)?.into_iter().map(|event| (name.clone(), event)));
        }
    }
    events.sort_by_key(|(_, (id, _))| *id);
    let mut board = Board::new(run);
    events.iter().for_each(|(who, (_, record))| board.apply(who, &record.event));
    Ok(board)
}
