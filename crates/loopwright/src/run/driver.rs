//! The driver: it schedules the effects that the core names, and records what comes of them.

use std::future::{poll_fn, ready};
use std::task::Poll;

use futures::FutureExt;
use futures::future::BoxFuture;
use loopwright_core::{Effect, Ending, Event, next};

use super::executor::Executor;
use super::held::{Run, Urgency};
use crate::base::error::Result;

/// Drives a run until its task is over or paused, or another agent takes it over.
pub(crate) async fn drive(run: &mut Run, executor: &Executor) -> Result<()> {
    let (mut under_way, invocation) = (UnderWay::default(), &*executor.invocation);
    loop {
        let effects = next(&run.state);
        if effects.is_empty() || !executor.is_in_charge(&run.transcript) {
            return run.commit(invocation).await;
        }
        if run.state.is_ending() {
            executor.stop_calls();
        }
        under_way
            .keep_to(effects, |effect| executor.perform(effect, run.state.clone(), run.transcript.clone()).boxed());

        let event = tokio::select! {
            biased;
            () = invocation.cancel.cancelled(), if !run.state.is_ending() => Some(Event::Halted { ending: Ending::Interrupted }),
            event = under_way.first_to_end() => Some(event?),
            () = ready(()), if !run.staged.is_empty() => None,
        };
        // Nothing is waited for, and nothing done to the world, before the events that lead to it are stored.
        if event.is_none_or(|event| run.stage(event) != Urgency::WithTheNext) {
            run.commit(invocation).await?;
        }
    }
}

#[derive(Default)]
struct UnderWay<'a>(Vec<(Effect, BoxFuture<'a, Result<Event>>)>);

impl<'a> UnderWay<'a> {
    /// Starts the effects that are new, and cancels those that are no longer wanted by dropping them.
    fn keep_to(&mut self, wanted: Vec<Effect>, start: impl Fn(Effect) -> BoxFuture<'a, Result<Event>>) {
        self.0.retain(|(effect, _)| wanted.contains(effect));
        for effect in wanted {
            if self.0.iter().all(|(started, _)| *started != effect) {
                self.0.push((effect.clone(), start(effect)));
            }
        }
    }

    async fn first_to_end(&mut self) -> Result<Event> {
        poll_fn(|context| {
            for position in 0..self.0.len() {
                if let Poll::Ready(event) = self.0[position].1.poll_unpin(context) {
                    drop(self.0.remove(position));
                    return Poll::Ready(event);
                }
            }
            Poll::Pending
        })
        .await
    }
}
