//! The signals that stop a task.

use loopwright::CancellationToken;
use loopwright::os::StopSignals;
use loopwright_config::{Error, Exit, Result};

use crate::question::has_terminal;

/// Fires on Ctrl-C, TERM or HUP. A second signal ends the process at once; the run can still be resumed.
pub fn on_interrupt() -> Result<CancellationToken> {
    let signals = StopSignals::listen(has_terminal());
    let mut signals = signals.map_err(|error| Error::failed(format!("cannot listen for signals: {error}")))?;
    let token = CancellationToken::new();
    let fired = token.clone();
    tokio::spawn(async move {
        loop {
            signals.next().await;
            if fired.is_cancelled() {
                std::process::exit(Exit::Interrupted as i32);
            }
            fired.cancel();
        }
    });
    Ok(token)
}
