//! Tasks, model calls and tool calls as OpenTelemetry spans, in the GenAI conventions.
//!
//! The spans are made from a task's updates, so nothing in the loop knows of them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use loopwright_core::{CallStatus, Charge, Ending, Event, Finish, Millis, Part, Record, ToolResult};
use opentelemetry::trace::{Span, SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue, StringValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use parking_lot::Mutex;
use serde_json::json;

use crate::base::error::{Error, Result};
use crate::records::calls::Calls;
use crate::run::update::Update;

/// A collector that is down must not hold up an exit for longer.
const TIME_TO_FLUSH: Duration = Duration::from_millis(500);

/// An exporter of spans. Give [`watcher`](Self::watcher) to [`AgentBuilder::watch`](crate::AgentBuilder::watch).
#[derive(Clone)]
pub struct Telemetry {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    with_content: bool,
    runs: Arc<Mutex<HashMap<String, OpenTask>>>,
}

/// What is known of a run while its task goes on.
#[derive(Default)]
struct OpenTask {
    context: Context,
    last: Millis,
    /// What the model has been told since its last reply, if content is wanted.
    told: Vec<serde_json::Value>,
    calls: Calls,
}

impl Telemetry {
    /// `None` unless the `OTEL_*` variables name a collector. It speaks OTLP over HTTP, with protobuf.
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
        let exporter =
            opentelemetry_otlp::SpanExporter::builder().with_http().build().map_err(|error| unusable(&error))?;
        let is_named =
            !variable("SERVICE_NAME").is_empty() || variable("RESOURCE_ATTRIBUTES").contains("service.name=");
        let resource = if is_named { Resource::builder() } else { Resource::builder().with_service_name("loopwright") };
        let provider =
            SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource.build()).build();
        let with_content =
            !["", "false", "no_content"].contains(&&*variable("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"));
        Ok(Some(Self { tracer: provider.tracer("loopwright"), provider, with_content, runs: Arc::default() }))
    }

    /// What turns updates into spans.
    pub fn watcher(&self) -> impl Fn(&str, &Update) + Send + Sync + use<> {
        let telemetry = self.clone();
        move |run, update| match update {
            Update::Event(record) => telemetry.take(run, ("loopwright", ""), record),
            Update::Child(child) => {
                if let Update::Event(record) = &child.update {
                    telemetry.take(run, (&child.agent, &child.parent), record);
                }
            }
            Update::Delta(_) => {}
        }
    }

    /// Sends what is left, waiting half a second at most.
    pub fn shut_down(&self) {
        let _ = self.provider.shutdown_with_timeout(TIME_TO_FLUSH);
    }

    fn take(&self, run: &str, (agent, parent): (&str, &str), record: &Record) {
        let Record { event, at } = record;
        let mut runs = self.runs.lock();
        if matches!(event, Event::TaskStarted { .. } | Event::TaskResumed { .. }) {
            let above = runs.get(parent).map(|parent| parent.context.clone()).unwrap_or_default();
            let attributes = [text("agent.name", agent), text("conversation.id", run)];
            let span = self.start(("invoke_agent", agent), SpanKind::Internal, *at, attributes, &above);
            runs.insert(run.to_owned(), OpenTask { context: Context::new().with_span(span), ..OpenTask::default() });
        }
        let Some(task) = runs.get_mut(run) else { return };
        task.calls.apply(record);
        let since = std::mem::replace(&mut task.last, *at);
        match event {
            Event::TaskStarted { text, .. }
            | Event::Checked { verdict: loopwright_core::Verdict::Say { text, .. }, .. }
                if self.with_content =>
            {
                task.told.push(json!({"role": "user", "parts": [{"type": "text", "content": text}]}));
            }
            Event::ModelReplied { parts, finish, charge, millis, .. } => {
                self.replied(task, (at.saturating_sub(*millis), *at), charge, parts, *finish);
            }
            Event::Summarized { charge, .. } => self.replied(task, (since, *at), charge, &[], Finish::Complete),
            Event::ModelFailed { model, failure, .. } => {
                let mut span = self.chat(model, since, &task.context);
                fail(&mut span, json!(failure.kind).as_str().unwrap_or_default());
                span.end_with_timestamp(moment(*at));
            }
            Event::CallFinished { result, .. } => self.called(task, result, *at),
            Event::TaskEnded { ending, .. } => {
                let span = task.context.span();
                if !matches!(ending, Ending::Answered | Ending::Waiting { .. }) {
                    let status = json!(ending.status()).as_str().unwrap_or_default().to_owned();
                    span.set_attribute(KeyValue::new("error.type", status.clone()));
                    span.set_status(Status::error(status));
                }
                span.end_with_timestamp(moment(*at));
                runs.remove(run);
            }
            _ => {}
        }
    }

    fn start<const N: usize>(
        &self,
        (operation, subject): (&str, &str),
        kind: SpanKind,
        at: Millis,
        attributes: [KeyValue; N],
        parent: &Context,
    ) -> opentelemetry_sdk::trace::Span {
        let span =
            self.tracer.span_builder(format!("{operation} {subject}")).with_kind(kind).with_start_time(moment(at));
        span.with_attributes(attributes.into_iter().chain([text("operation.name", operation)]))
            .start_with_context(&self.tracer, parent)
    }

    fn chat(&self, model: &str, at: Millis, parent: &Context) -> opentelemetry_sdk::trace::Span {
        let (provider, name) = model.split_once(':').unwrap_or(("", model));
        let provider = match provider {
            "openai-chat" | "chatgpt" => "openai",
            "gemini" | "google" => "gcp.gemini",
            "vertex" => "gcp.vertex_ai",
            "bedrock" => "aws.bedrock",
            "xai" => "x_ai",
            "mistral" => "mistral_ai",
            "azure" => "azure.ai.openai",
            same => same,
        };
        self.start(
            ("chat", name),
            SpanKind::Client,
            at,
            [text("provider.name", provider), text("request.model", name)],
            parent,
        )
    }

    fn replied(
        &self,
        task: &mut OpenTask,
        (start, end): (Millis, Millis),
        charge: &Charge,
        parts: &[Part],
        finish: Finish,
    ) {
        let (mut span, tokens) = (self.chat(&charge.model, start, &task.context), charge.tokens);
        let counts = [
            ("input", tokens.input),
            ("output", tokens.output),
            ("cache_read.input", tokens.cache_read),
            ("cache_creation.input", tokens.cache_write),
        ];
        span.set_attributes(
            counts.map(|(name, count)| KeyValue::new(format!("gen_ai.usage.{name}_tokens"), count.cast_signed())),
        );
        let reason = match finish {
            Finish::CutOff => "length",
            Finish::Refused => "content_filter",
            Finish::Complete if parts.iter().any(|part| part.as_call().is_some()) => "tool_call",
            Finish::Complete => "stop",
        };
        let reasons = opentelemetry::Value::Array(vec![StringValue::from(reason)].into());
        span.set_attribute(KeyValue::new("gen_ai.response.finish_reasons", reasons));
        if self.with_content {
            let parts = parts.iter().filter_map(|part| match part {
                Part::Text { text, .. } => Some(json!({"type": "text", "content": text})),
                Part::Call(call) => {
                    Some(json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}))
                }
                _ => None,
            });
            let reply = json!([{"role": "assistant", "parts": parts.collect::<Vec<_>>(), "finish_reason": reason}]);
            let told = json!(std::mem::take(&mut task.told));
            span.set_attributes([
                text("input.messages", &told.to_string()),
                text("output.messages", &reply.to_string()),
            ]);
        }
        span.end_with_timestamp(moment(end));
    }

    fn called(&self, task: &mut OpenTask, result: &ToolResult, end: Millis) {
        let record = task.calls.get(&result.call).cloned().unwrap_or_default();
        let (call, start) = (record.call(), record.started.unwrap_or(end));
        let attributes =
            [text("tool.name", &result.tool), text("tool.call.id", &result.call), text("tool.type", "function")];
        let mut span = self.start(("execute_tool", &result.tool), SpanKind::Internal, start, attributes, &task.context);
        if result.status != CallStatus::Ok {
            fail(&mut span, json!(result.status).as_str().unwrap_or_default());
        }
        if self.with_content {
            span.set_attributes([
                text("tool.call.arguments", &call.arguments.to_string()),
                text("tool.call.result", &result.text),
            ]);
            task.told.push(json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": result.call, "response": result.text}]}));
        }
        span.end_with_timestamp(moment(end));
    }
}

fn text(name: &str, value: &str) -> KeyValue {
    KeyValue::new(format!("gen_ai.{name}"), value.to_owned())
}

/// Only the kind, because a message can quote the conversation.
fn fail(span: &mut impl Span, kind: &str) {
    span.set_attribute(KeyValue::new("error.type", kind.to_owned()));
    span.set_status(Status::error(kind.to_owned()));
}

fn moment(at: Millis) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(at)
}
