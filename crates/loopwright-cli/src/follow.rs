//! Following a task to its end, with its trace and its questions.

use loopwright::model::Delta;
use loopwright::{Outcome, Task, Update};
use loopwright_config::Result;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::question::PendingQuestion;
use crate::signals::on_interrupt;
use crate::terminal;
use crate::trace::{Live, Trace};

/// It is for a screen. In a log it would repeat the call's result many times over.
fn is_output_tail(update: &Update) -> bool {
    match update {
        Update::Child(child) => is_output_tail(&child.update),
        update => matches!(update, Update::Delta(Delta::Output { .. })),
    }
}

/// Shows the task that `start` starts, and gives its outcome and whether that is JSON. `trace` has seen the run's earlier events.
pub async fn follow(
    start: impl FnOnce() -> Task,
    trace: Trace,
    mut questions: UnboundedReceiver<PendingQuestion>,
    json: bool,
) -> Result<(Outcome, bool)> {
    let interrupted = on_interrupt()?;
    let mut task = start().stopped_by(interrupted);
    let (mut live, mut written) = (Live::new(trace), Ok(()));
    loop {
        tokio::select! {
            biased;
            update = task.update() => {
                let Some(update) = update else { break };
                live.show(&update);
                if json && written.is_ok() && !is_output_tail(&update) {
                    written = terminal::print_json(&update).inspect_err(|_| task.cancel());
                }
            }
            Some(question) = questions.recv() => {
                live.clear();
                question.ask().await;
            }
            () = live.tick() => {}
        }
    }
    live.clear();

    let run = task.run().to_owned();
    let outcome = match task.await {
        Ok(outcome) => outcome,
        // The journal could not record the end, but a script still needs its result.
        Err(error @ loopwright::Error::Store { .. }) => live.trace().failure(run, error.to_string()),
        Err(error) => return Err(error.into()),
    };
    written.map(|()| (outcome, live.trace().is_typed()))
}
