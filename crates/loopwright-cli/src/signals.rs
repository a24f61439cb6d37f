//! The signals that stop a task.

use loopwright::CancellationToken;
use loopwright_config::{Error, Exit, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::question::has_terminal;

pub fn listen(kind: SignalKind) -> Result<Signal> {
    signal(kind).map_err(|error| Error::failed(format!("cannot listen for signals: {error}")))
}

/// Fires on Ctrl-C, TERM or HUP. A second signal ends the process at once; the run can still be resumed.
pub fn on_interrupt() -> Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    // Under `nohup` there is no terminal to lose, and HUP must stay ignored.
    let mut hangup = has_terminal().then(|| listen(SignalKind::hangup())).transpose()?;
    let token = CancellationToken::new();
    let fired = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                Some(()) = async { hangup.as_mut()?.recv().await } => {}
            }
            if fired.is_cancelled() {
                std::process::exit(Exit::Interrupted as i32);
            }
            fired.cancel();
        }
    });
    Ok(token)
}
