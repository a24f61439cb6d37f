//! Waiting for a future in code that is not async.

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use tokio::runtime::{Handle, RuntimeFlavor};

thread_local! {
    static IS_WAITING: Cell<bool> = const { Cell::new(false) };
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Unlike Tokio's `block_on`, this works inside a runtime as well as outside.
pub(crate) fn wait<T>(work: impl Future<Output = T>) -> T {
    let (mut work, waker) =
        (std::pin::pin!(tokio::task::unconstrained(work)), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        let outer = IS_WAITING.replace(true);
        let polled = work.as_mut().poll(&mut Context::from_waker(&waker));
        IS_WAITING.set(outer);
        match (polled, Handle::try_current().map(|runtime| runtime.runtime_flavor())) {
            (Poll::Ready(value), _) => return value,
            // What it waits for may be in this worker's own queue.
            (_, Ok(RuntimeFlavor::MultiThread)) => tokio::task::block_in_place(thread::park),
            _ => thread::park(),
        }
    }
}

/// Whether this thread is in [`wait`], so that it may as well do blocking work itself.
pub(crate) fn may_block() -> bool {
    IS_WAITING.get() || Handle::try_current().is_err()
}
