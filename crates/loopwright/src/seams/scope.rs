//! What a running tool or check can ask of its run.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use loopwright_core::{Access, Charge, Image, Limits, Memo, Millis, Question};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::agent::Seat;
use crate::base::error::Error;
use crate::base::workspace::Workspace;
use crate::model::{Delta, Deltas};
use crate::seams::gate::Gate;
use crate::seams::inbox::Inbox;

/// A conversation's typed context, with its type forgotten.
pub(crate) type Context = Arc<dyn Any + Send + Sync>;

/// The surroundings of one call, or of one round of checks.
#[derive(Clone)]
pub struct Scope(Arc<(CallSetting, Mutex<CallOutputs>)>);

pub(crate) struct CallSetting {
    pub seat: Arc<Seat>,
    pub gate: Arc<Gate>,
    /// The call's id, and the time of the reply that made it. Together they are unique, even after a rewind.
    pub call: (String, Millis),
    pub access: Access,
    pub stop: CancellationToken,
    pub deltas: Deltas,
    pub output_limit: usize,
    pub budget: Limits,
    pub memo: Arc<Memo>,
}

/// What a call leaves behind beside its result, to be committed with it.
#[derive(Default)]
pub(crate) struct CallOutputs {
    pub memo: Memo,
    pub charges: Vec<Charge>,
    pub images: Vec<Image>,
    pub suspension: Option<Suspension>,
}

/// Why a call gets no result yet. It is run again when the task is resumed.
pub(crate) enum Suspension {
    Question(Question),
    Store(Error),
}

impl Scope {
    pub(crate) fn new(setting: CallSetting) -> Self {
        Self(Arc::new((setting, Mutex::default())))
    }

    pub(crate) fn setting(&self) -> &CallSetting {
        &self.0.0
    }

    pub(crate) fn outputs(&self) -> MutexGuard<'_, CallOutputs> {
        self.0.1.lock()
    }

    pub(crate) fn gate(&self) -> &Gate {
        &self.setting().gate
    }

    pub(crate) fn seat(&self) -> &Arc<Seat> {
        &self.setting().seat
    }

    pub(crate) fn access(&self) -> &Access {
        &self.setting().access
    }

    /// The folder where tools work.
    pub fn workspace(&self) -> &Workspace {
        self.gate().workspace()
    }

    /// The conversation's context, if it is a `C`.
    pub fn context<C: Send + Sync + 'static>(&self) -> Option<Arc<C>> {
        self.seat().conversation.context.clone().downcast().ok()
    }

    /// Where news for the model goes that comes after this call has returned.
    pub fn inbox(&self) -> &Inbox {
        self.seat().conversation.inbox()
    }

    /// Adds an image to the result. [`image::from_bytes`](crate::image::from_bytes) makes one.
    pub fn show(&self, image: Image) {
        self.outputs().images.push(image);
    }

    /// Tells the user how far slow work has come. A `total` of 0 is unknown.
    pub fn progress(&self, label: &str, done: u64, total: u64) {
        self.setting().deltas.send(Delta::Progress { label: self.gate().redact(label.to_owned()), done, total });
    }

    /// Fires when the task is stopped. The tool then has a second to tidy up before it is dropped.
    pub fn stop(&self) -> &CancellationToken {
        &self.setting().stop
    }

    /// The most bytes that a result may hold: 50 KB, or less in a small window. The gate cuts a longer one.
    pub fn output_limit(&self) -> usize {
        self.setting().output_limit
    }

    /// Cuts `text` to its head and tail, about `limit` bytes in all, and says where the rest can be read.
    pub fn bound(&self, text: String, limit: usize) -> String {
        self.gate().bound(text, limit)
    }

    /// Whether a file that was found under a declared folder may be read or named.
    pub fn may_read(&self, path: &Path) -> bool {
        self.gate().may_read(path)
    }

    /// What this or an earlier call of the run noted under `key`.
    pub fn recall(&self, key: &str) -> Option<Value> {
        self.outputs().memo.get(key).or(self.setting().memo.get(key)).cloned()
    }

    /// Notes a value for later calls of the run. It is stored with the result, so it survives a restart.
    pub fn note(&self, key: impl Into<String>, value: impl Into<Value>) {
        self.outputs().memo.insert(key.into(), value.into());
    }

    /// The tokens and money that the task has left, for a tool that calls a model.
    pub fn budget(&self) -> Limits {
        self.setting().budget
    }

    /// Puts what the tool spent on a model on the task's bill.
    pub fn charge(&self, charge: Charge) {
        self.outputs().charges.push(charge);
    }
}
