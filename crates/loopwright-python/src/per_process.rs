//! A value that each process makes for itself, at first use.

use std::sync::Arc;

use loopwright::Result;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::bridge::Bridge;

/// Holds what a fork's child cannot use, such as a connection. The child must not drop its copy either, since that
/// would end the parent's connection, or kill its programs.
pub struct PerProcess<T>(Mutex<Option<Owned<T>>>);

type Owned<T> = (&'static Bridge, Arc<OnceCell<T>>);

impl<T: Clone> PerProcess<T> {
    /// After a failure, the next use tries again.
    pub async fn get(&self, bridge: &'static Bridge, make: impl Future<Output = Result<T>>) -> Result<T> {
        let cell = {
            let mut slot = self.0.lock();
            std::mem::forget(slot.take_if(|(owner, _)| !std::ptr::eq(*owner, bridge)));
            slot.get_or_insert_with(|| (bridge, Arc::default())).1.clone()
        };
        cell.get_or_try_init(|| make).await.cloned()
    }

    /// The value, if this process has made it.
    pub fn made(&self) -> Option<T> {
        self.0.lock().as_ref().filter(|(owner, _)| !owner.is_inherited())?.1.get().cloned()
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        match self.0.get_mut().take() {
            Some((owner, value)) if owner.is_inherited() => std::mem::forget(value),
            Some((owner, value)) => {
                // It may start a task to tidy up.
                let _runtime = owner.runtime.enter();
                drop(value);
            }
            None => {}
        }
    }
}
