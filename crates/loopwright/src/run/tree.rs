//! What a main agent and all of its sub-agents share while a task runs: one budget, one queue of questions, one end.

use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::mpsc::{UnboundedSender, WeakUnboundedSender};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::budget::Budget;
use super::update::{Update, Watcher};
use crate::base::extensions::Extensions;
use crate::seams::mode_switch::ModeSwitch;

pub(crate) struct Tree {
    pub budget: Arc<Budget>,
    /// Fires when the main agent's task ends or pauses.
    pub ending: CancellationToken,
    /// The sub-agents that are at work.
    pub members: TaskTracker,
    /// Held while the user is asked.
    pub questions: tokio::sync::Mutex<()>,
    pub state: Extensions,
    pub mode_switch: ModeSwitch,
    pub watchers: RwLock<Vec<Arc<Watcher>>>,
    updates: WeakUnboundedSender<Update>,
}

impl Tree {
    pub fn new(
        budget: Arc<Budget>,
        watchers: Vec<Arc<Watcher>>,
        updates: &UnboundedSender<Update>,
        mode_switch: ModeSwitch,
    ) -> Arc<Self> {
        let (ending, members, questions, state) = Default::default();
        Arc::new(Self {
            budget,
            ending,
            members,
            questions,
            state,
            mode_switch,
            watchers: watchers.into(),
            updates: updates.downgrade(),
        })
    }

    pub fn announce(&self, run: &str, update: Update) {
        self.watchers.read().iter().for_each(|watch| watch(run, &update));
        // Nobody has to be listening.
        let _ = self.updates.upgrade().filter(|_| update.is_streamed()).map(|updates| updates.send(update));
    }

    /// Stops every sub-agent, and waits for them.
    pub async fn shut_down(&self) {
        self.ending.cancel();
        self.members.close();
        self.members.wait().await;
    }
}
