//! What a running tool can ask of its run.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use loopwright_core::{Access, Charge, Limits};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::Workspace;
use crate::gate::Gate;

/// A conversation's typed context, with its type forgotten.
pub(crate) type Context = Arc<dyn Any + Send + Sync>;

/// The surroundings of one call.
#[derive(Clone)]
pub struct Scope(Arc<(CallSetting, Mutex<Leavings>)>);

pub(crate) struct CallSetting {
    pub gate: Arc<Gate>,
    pub access: Access,
    pub context: Context,
    pub stop: CancellationToken,
    pub output_limit: usize,
    pub budget: Limits,
    pub memo: Arc<BTreeMap<String, Value>>,
}

/// What a call leaves behind beside its result, to be committed with it.
#[derive(Default)]
pub(crate) struct Leavings {
    pub memo: BTreeMap<String, Value>,
    pub charges: Vec<Charge>,
}

impl Scope {
    pub(crate) fn new(setting: CallSetting) -> Self {
        Self(Arc::new((setting, Mutex::default())))
    }

    fn setting(&self) -> &CallSetting {
        &self.0.0
    }

    pub(crate) fn leavings(&self) -> MutexGuard<'_, Leavings> {
        self.0.1.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn gate(&self) -> &Gate {
        &self.setting().gate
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
        self.setting().context.clone().downcast().ok()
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
        self.leavings().memo.get(key).or(self.setting().memo.get(key)).cloned()
    }

    /// Notes a value for later calls of the run. It is stored with the result, so it survives a restart.
    pub fn note(&self, key: impl Into<String>, value: impl Into<Value>) {
        self.leavings().memo.insert(key.into(), value.into());
    }

    /// The tokens and money that the task has left, for a tool that calls a model.
    pub fn budget(&self) -> Limits {
        self.setting().budget
    }

    /// Puts what the tool spent on a model on the task's bill.
    pub fn charge(&self, charge: Charge) {
        self.leavings().charges.push(charge);
    }
}
