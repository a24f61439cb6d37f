//! The context that a program brings to a conversation.

use std::any::Any;
use std::sync::Arc;

/// A conversation's context, whatever its type.
#[derive(Clone)]
pub struct AnyContext(Arc<dyn Any + Send + Sync>);

impl AnyContext {
    pub(crate) fn new(context: impl Any + Send + Sync) -> Self {
        Self(Arc::new(context))
    }

    /// The context, if it is a `C`.
    pub fn get<C: Send + Sync + 'static>(&self) -> Option<Arc<C>> {
        self.0.clone().downcast().ok()
    }
}
