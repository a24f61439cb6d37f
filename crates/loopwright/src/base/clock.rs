//! The only source of time for events.

use std::time::{Duration, SystemTime};

use loopwright_core::Millis;
use tokio::time::Instant;

/// The wall clock at its start, plus steady time since: a clock that is set back cannot stretch a wait.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Clock {
    started: Instant,
    started_at: Millis,
}

impl Clock {
    pub fn start() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { started: Instant::now(), started_at: since_epoch.as_millis() as Millis }
    }

    pub fn now(&self) -> Millis {
        self.started_at + self.started.elapsed().as_millis() as Millis
    }

    pub async fn wait_until(&self, moment: Millis) {
        let now = self.now();
        if moment > now {
            // One more, because `now` is rounded down and a wait must never be short.
            tokio::time::sleep(Duration::from_millis((moment - now).saturating_add(1))).await;
        }
    }
}
