//! The process's one exporter of spans.

use std::sync::OnceLock;

use loopwright::telemetry::Telemetry;

use crate::terminal;

static TELEMETRY: OnceLock<Option<Telemetry>> = OnceLock::new();

/// A collector that is set up wrongly costs its traces, never the run.
pub fn get() -> Option<&'static Telemetry> {
    let start = || Telemetry::from_env().inspect_err(|error| terminal::warning(&error.to_string())).ok().flatten();
    TELEMETRY.get_or_init(start).as_ref()
}

pub fn shut_down() {
    TELEMETRY.get().into_iter().flatten().for_each(Telemetry::shut_down);
}
