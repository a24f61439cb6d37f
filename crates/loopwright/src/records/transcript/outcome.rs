//! What a task came to, read from its events.

use loopwright_core::{Event, Record, State};

use super::Transcript;
use crate::base::outcome::Outcome;

impl Outcome {
    /// The outcome of the latest task among a run's events, if that has ended.
    pub fn of_records(records: &[Record]) -> Option<Self> {
        let run = records.iter().rev().find_map(|record| match &record.event {
            Event::RunStarted { run, .. } => Some(run),
            _ => None,
        });
        let (state, transcript) = Transcript::fold(records);
        Self::of(run?, &state, &transcript)
    }

    pub(crate) fn of(run: &str, state: &State, transcript: &Transcript) -> Option<Self> {
        let (ending, text) = transcript.ending()?.clone();
        Some(Self {
            run: run.to_owned(),
            ending,
            cause: transcript.cause(),
            text,
            steps: state.task_steps(),
            bill: state.bill().clone(),
            millis: state.worked(),
            limits: state.limits(),
            denied: transcript.denied().to_vec(),
        })
    }
}
