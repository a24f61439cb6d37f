//! The spans of one task: its own, and one for each request and each call.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use loopwright_core::{CallStatus, Charge, Ending, Epoch, Event, Finish, Millis, Part, Record, ToolResult, Verdict};
use opentelemetry::trace::{Span, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::SdkTracer;
use serde_json::{Value, json};

use super::attributes::{self, gen_ai, text};
use crate::model::Exchange;
use crate::records::calls::Calls;

pub(super) struct TaskSpans {
    tracer: SdkTracer,
    with_content: bool,
    run: String,
    /// Holds the task's span.
    pub context: Context,
    /// Of the attempt whose event comes next.
    exchange: Option<Exchange>,
    /// The head of the latest request.
    epoch: Arc<Epoch>,
    last: Millis,
    wants_json: bool,
    /// What the model has been told since its last reply, if content is wanted.
    told: Vec<Value>,
    calls: Calls,
}

impl TaskSpans {
    pub fn begin(
        tracer: SdkTracer,
        with_content: bool,
        (run, agent): (&str, &str),
        at: Millis,
        above: Context,
    ) -> Self {
        let (exchange, epoch, wants_json, told, calls) = Default::default();
        let mut task = Self {
            tracer,
            with_content,
            run: run.into(),
            context: above,
            exchange,
            epoch,
            last: at,
            wants_json,
            told,
            calls,
        };
        let span = task.start(("invoke_agent", agent), SpanKind::Internal, at, [text("agent.name", agent)]);
        task.context = Context::new().with_span(span);
        task
    }

    pub fn exchanged(&mut self, exchange: Exchange) {
        (self.epoch, self.exchange) = (exchange.epoch.clone(), Some(exchange));
    }

    pub fn take(&mut self, record: &Record) {
        let Record { event, at } = record;
        self.calls.apply(record);
        let since = std::mem::replace(&mut self.last, *at);
        match event {
            Event::TaskStarted { text, answer_schema, .. } => {
                self.wants_json = answer_schema.is_some();
                self.tell(|| attributes::user_message(text));
            }
            Event::Checked { verdict: Verdict::Say { text, .. }, .. } => self.tell(|| attributes::user_message(text)),
            Event::ModelReplied { parts, finish, charge, millis, .. } => {
                let mut span = self.replied(at.saturating_sub(*millis), charge, parts, *finish);
                span.set_attributes(self.wants_json.then(|| gen_ai("output.type", "json")));
                if self.with_content {
                    span.set_attributes(attributes::head(&self.epoch));
                    span.set_attribute(gen_ai("input.messages", json!(std::mem::take(&mut self.told)).to_string()));
                }
                span.end_with_timestamp(moment(*at));
            }
            Event::Summarized { charge, summary, .. } => {
                let parts = Vec::from_iter(summary.iter().map(Part::text));
                self.replied(since, charge, &parts, Finish::Complete).end_with_timestamp(moment(*at));
            }
            Event::ModelFailed { model, failure, .. } => {
                let mut span = self.chat(model, since);
                fail(&mut span, &json!(failure.kind));
                span.end_with_timestamp(moment(*at));
            }
            Event::CallFinished { result, .. } => self.called(result, *at),
            Event::TaskEnded { ending, .. } => {
                let span = self.context.span();
                span.set_attributes(self.epoch.models.iter().take(1).flat_map(|model| attributes::model(&model.name)));
                if !matches!(ending, Ending::Answered | Ending::Waiting { .. }) {
                    let (kind, status) = error(&json!(ending.status()));
                    span.set_attribute(kind);
                    span.set_status(status);
                }
                span.end_with_timestamp(moment(*at));
            }
            _ => {}
        }
    }

    fn tell(&mut self, message: impl FnOnce() -> Value) {
        self.told.extend(self.with_content.then(message));
    }

    fn start(
        &self,
        (operation, subject): (&str, &str),
        kind: SpanKind,
        at: Millis,
        attributes: impl IntoIterator<Item = KeyValue>,
    ) -> opentelemetry_sdk::trace::Span {
        let common = [text("operation.name", operation), text("conversation.id", &self.run)];
        let span = self.tracer.span_builder(format!("{operation} {subject}")).with_kind(kind);
        let span = span.with_start_time(moment(at)).with_attributes(common.into_iter().chain(attributes));
        span.start_with_context(&self.tracer, &self.context)
    }

    fn chat(&mut self, model: &str, at: Millis) -> opentelemetry_sdk::trace::Span {
        let exchange = self.exchange.take().map(attributes::exchange).unwrap_or_default();
        let name = model.split_once(':').map_or(model, |(_, name)| name);
        self.start(("chat", name), SpanKind::Client, at, attributes::model(model).into_iter().chain(exchange))
    }

    fn replied(
        &mut self,
        at: Millis,
        charge: &Charge,
        parts: &[Part],
        finish: Finish,
    ) -> opentelemetry_sdk::trace::Span {
        let mut span = self.chat(&charge.model, at);
        span.set_attributes(attributes::usage(charge));
        span.set_attribute(attributes::finish_reasons(parts, finish));
        span.set_attributes(self.with_content.then(|| attributes::output_messages(parts, finish)));
        span
    }

    fn called(&mut self, result: &ToolResult, end: Millis) {
        let record = self.calls.get(&result.call).cloned().unwrap_or_default();
        let known =
            [text("tool.name", &result.tool), text("tool.call.id", &result.call), text("tool.type", "function")];
        let mut span =
            self.start(("execute_tool", &result.tool), SpanKind::Internal, record.started.unwrap_or(end), known);
        let spec = self.epoch.tools.iter().find(|tool| tool.name == result.tool);
        span.set_attributes(spec.map(|tool| text("tool.description", &tool.description)));
        if result.status != CallStatus::Ok {
            fail(&mut span, &json!(result.status));
        }
        if self.with_content {
            let arguments = record.call().arguments.to_string();
            span.set_attributes([gen_ai("tool.call.arguments", arguments), text("tool.call.result", &result.text)]);
        }
        self.tell(|| attributes::tool_message(result));
        span.end_with_timestamp(moment(end));
    }
}

/// Only the kind, because a message can quote the conversation.
fn error(kind: &Value) -> (KeyValue, Status) {
    let kind = kind.as_str().unwrap_or_default().to_owned();
    (KeyValue::new("error.type", kind.clone()), Status::error(kind))
}

fn fail(span: &mut impl Span, kind: &Value) {
    let (kind, status) = error(kind);
    span.set_attribute(kind);
    span.set_status(status);
}

fn moment(at: Millis) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(at)
}
