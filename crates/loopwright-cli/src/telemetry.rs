//! The process's one exporter of spans.

use std::sync::OnceLock;

use loopwright::AgentBuilder;
use loopwright::telemetry::Telemetry;

use crate::terminal;

static TELEMETRY: OnceLock<Option<Telemetry>> = OnceLock::new();

/// Exports the agent's spans, if a collector is set up. A wrong setup is only a warning.
pub fn watch(builder: AgentBuilder) -> AgentBuilder {
    let start = || Telemetry::from_env().inspect_err(|error| terminal::warning(&error.to_string())).ok().flatten();
    TELEMETRY.get_or_init(start).iter().map(Telemetry::watcher).fold(builder, AgentBuilder::watch)
}

/// Puts the run's next task in a caller's trace.
pub fn join(run: &str, traceparent: &str, tracestate: &str) {
    TELEMETRY.get().into_iter().flatten().for_each(|telemetry| telemetry.join(run, traceparent, tracestate));
}

pub fn shut_down() {
    TELEMETRY.get().into_iter().flatten().for_each(Telemetry::shut_down);
}
