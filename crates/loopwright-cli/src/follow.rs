//! Following a task to its end: its trace, its questions, and the signals that stop it.

use loopwright::{CancellationToken, Error, Outcome, Task};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::question::{Asked, has_terminal};
use crate::stop::{Exit, Result, Stop};
use crate::terminal;
use crate::trace::{Live, Trace};

/// Shows the task that `start` starts, and gives its outcome and whether that is JSON. `trace` has seen the run's earlier events.
pub async fn follow(
    start: impl FnOnce() -> Task,
    trace: Trace,
    mut questions: UnboundedReceiver<Asked>,
    json: bool,
) -> Result<(Outcome, bool)> {
    let interrupted = interruption()?;
    let mut task = start().stopped_by(interrupted);
    let (mut live, mut written) = (Live::new(trace), Ok(()));
    loop {
        tokio::select! {
            biased;
            update = task.update() => {
                let Some(update) = update else { break };
                live.show(&update);
                if json && written.is_ok() {
                    written = terminal::print_json(&update).inspect_err(|_| task.cancel());
                }
            }
            Some(question) = questions.recv() => {
                live.clear();
                question.put().await;
            }
            () = live.tick() => {}
        }
    }
    live.clear();

    let run = task.run().to_owned();
    let outcome = match task.await {
        Ok(outcome) => outcome,
        // The journal could not record the end, but a script still needs its result.
        Err(error @ Error::Store { .. }) => live.trace().failure(run, error.to_string()),
        Err(error) => return Err(error.into()),
    };
    written.map(|()| (outcome, live.trace().is_typed()))
}

/// Fires on Ctrl-C, TERM or HUP. A second signal ends the process at once; the run can still be resumed.
pub fn interruption() -> Result<CancellationToken> {
    let listen = |kind| signal(kind).map_err(|error| Stop::failed(format!("cannot listen for signals: {error}")));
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
