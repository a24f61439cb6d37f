//! A map with one value of each type, where a feature keeps state that lower floors know nothing of.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// Clones share their values.
#[derive(Debug, Clone, Default)]
pub(crate) struct Extensions(Arc<Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>>);

impl Extensions {
    /// The value of this type, which is made at the first call.
    pub fn get<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let value = self.0.lock().entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default())).clone();
        value.downcast().expect("each value is stored under its own type")
    }
}
