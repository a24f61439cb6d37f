//! What all the handles on one run have in common within a process.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Journal;
use crate::base::extensions::Extensions;

#[derive(Default)]
pub(super) struct Handles(Mutex<HashMap<String, Weak<Extensions>>>);

impl Handles {
    pub fn has(&self, run: &str) -> bool {
        self.0.lock().get(run).is_some_and(|shared| shared.strong_count() > 0)
    }
}

impl Journal {
    /// The same values for as long as any caller keeps them.
    pub(crate) fn shared_by_handles(&self, run: &str) -> Arc<Extensions> {
        let mut all = self.0.handles.0.lock();
        all.get(run).and_then(Weak::upgrade).unwrap_or_else(|| {
            // Only when the table would have to grow, so that many live runs do not make each new one slow.
            if all.len() == all.capacity() {
                all.retain(|_, shared| shared.strong_count() > 0);
                let live = all.len();
                all.reserve(live);
            }
            let shared = Arc::default();
            all.insert(run.to_owned(), Arc::downgrade(&shared));
            shared
        })
    }
}
