//! Tasks, model calls and tool calls as OpenTelemetry spans, in the GenAI conventions.
//!
//! The spans are made from a task's updates, so nothing in the loop knows of them.

mod attributes;
mod task;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use loopwright_core::Event;
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_otlp::{OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use parking_lot::Mutex;

use crate::base::error::{Error, Result};
use crate::base::net::build_with_roots;
use crate::base::text::with_causes;
use crate::model::Delta;
use crate::run::update::Update;
use task::TaskSpans;

/// A collector that is down must not hold up an exit for longer.
const TIME_TO_FLUSH: Duration = Duration::from_millis(500);

/// An exporter of spans. Give [`watcher`](Self::watcher) to [`AgentBuilder::watch`](crate::AgentBuilder::watch).
#[derive(Clone)]
pub struct Telemetry {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    with_content: bool,
    /// The span of whatever started this process.
    caller: Context,
    /// By run, the span under which its next task goes.
    joining: Arc<Mutex<HashMap<String, Context>>>,
    tasks: Arc<Mutex<HashMap<String, TaskSpans>>>,
}

/// The exporter's own client cannot be built on a system with no certificates, even for plain HTTP.
fn http_client(timeout: Duration) -> Result<reqwest::blocking::Client, String> {
    let blocking = move |builder| reqwest::blocking::ClientBuilder::from(builder).timeout(timeout).build();
    // Building it blocks, which a thread of an async runtime must not.
    let thread = std::thread::Builder::new().spawn(move || build_with_roots(reqwest::Client::builder, blocking));
    let built = thread.map_err(|error| error.to_string())?.join().map_err(|_| "its thread has failed")?;
    built.map_err(|error| with_causes(&error))
}

impl Telemetry {
    /// `None` unless the `OTEL_*` variables name a collector. It speaks OTLP over HTTP, with protobuf. With
    /// `TRACEPARENT` set, as by a CI job, the spans join that trace.
    pub fn from_env() -> Result<Option<Self>> {
        let variable = |name: &str| std::env::var(format!("OTEL_{name}")).unwrap_or_default().trim().to_lowercase();
        let has_address =
            ["EXPORTER_OTLP_ENDPOINT", "EXPORTER_OTLP_TRACES_ENDPOINT"].iter().any(|name| !variable(name).is_empty());
        let exporter = variable("TRACES_EXPORTER");
        if variable("SDK_DISABLED") == "true" || !(exporter.contains("otlp") || (has_address && exporter.is_empty())) {
            return Ok(None);
        }
        let unusable = |why: &dyn std::fmt::Display| Error::usage(format!("no traces are sent: {why}"));
        let protocols = ["EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL"].map(variable);
        if let Some(other) =
            protocols.iter().find(|protocol| !protocol.is_empty()).filter(|protocol| *protocol != "http/protobuf")
        {
            return Err(unusable(&format!(
                "the protocol {other} is not supported; use http/protobuf, usually on port 4318"
            )));
        }
        let timeouts = ["EXPORTER_OTLP_TRACES_TIMEOUT", "EXPORTER_OTLP_TIMEOUT"].map(variable);
        let timeout = timeouts.iter().find_map(|millis| millis.parse().ok().map(Duration::from_millis));
        let client =
            http_client(timeout.unwrap_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT)).map_err(|why| unusable(&why))?;
        let exporter = SpanExporter::builder().with_http().with_http_client(client);
        let exporter = exporter.build().map_err(|error| unusable(&error))?;
        let is_named =
            !variable("SERVICE_NAME").is_empty() || variable("RESOURCE_ATTRIBUTES").contains("service.name=");
        let resource = if is_named { Resource::builder() } else { Resource::builder().with_service_name("loopwright") };
        let provider =
            SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource.build()).build();
        let with_content =
            !["", "false", "no_content"].contains(&&*variable("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"));
        let [parent, state] = ["TRACEPARENT", "TRACESTATE"].map(|name| std::env::var(name).unwrap_or_default());
        let (tracer, (joining, tasks)) = (provider.tracer("loopwright"), Default::default());
        let caller = remote_span(&parent, &state).unwrap_or_default();
        Ok(Some(Self { tracer, provider, with_content, caller, joining, tasks }))
    }

    /// Puts the run's next task under the span that W3C's two headers name, as those of an incoming request do.
    /// A malformed `traceparent` is ignored, as that standard says.
    pub fn join(&self, run: &str, traceparent: &str, tracestate: &str) {
        self.joining.lock().extend(remote_span(traceparent, tracestate).map(|span| (run.to_owned(), span)));
    }

    /// What turns updates into spans.
    pub fn watcher(&self) -> impl Fn(&str, &Update) + Send + Sync + use<> {
        let telemetry = self.clone();
        move |run, update| match update {
            Update::Child(child) => telemetry.take(run, (&child.agent, &child.parent), &child.update),
            update => telemetry.take(run, ("loopwright", ""), update),
        }
    }

    /// Sends what is left, waiting half a second at most.
    pub fn shut_down(&self) {
        let _ = self.provider.shutdown_with_timeout(TIME_TO_FLUSH);
    }

    fn take(&self, run: &str, (agent, parent): (&str, &str), update: &Update) {
        let record = match update {
            Update::Event(record) => record,
            Update::Delta(Delta::Exchange(exchange)) => {
                return self.tasks.lock().get_mut(run).map_or((), |task| task.exchanged((**exchange).clone()));
            }
            _ => return,
        };
        let mut tasks = self.tasks.lock();
        if matches!(record.event, Event::TaskStarted { .. } | Event::TaskResumed { .. }) {
            let above = tasks.get(parent).map(|parent| parent.context.clone());
            let above = above.or_else(|| self.joining.lock().remove(run)).unwrap_or_else(|| self.caller.clone());
            let task = TaskSpans::begin(self.tracer.clone(), self.with_content, (run, agent), record.at, above);
            tasks.insert(run.to_owned(), task);
        }
        let Some(task) = tasks.get_mut(run) else { return };
        task.take(record);
        if matches!(record.event, Event::TaskEnded { .. }) {
            tasks.remove(run);
        }
    }
}

fn remote_span(traceparent: &str, tracestate: &str) -> Option<Context> {
    let headers = [("traceparent", traceparent), ("tracestate", tracestate)];
    let headers = HashMap::from(headers.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
    Some(context).filter(TraceContextExt::has_active_span)
}
