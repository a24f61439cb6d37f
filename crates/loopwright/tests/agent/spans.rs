//! What `tracing` is told.

use loopwright::Tool;
use loopwright::testing::Scripted;
use serde_json::json;
use tracing::field::Field;
use tracing::{Event, Id, Metadata, Subscriber, span};

use crate::support::*;

/// Logs each span and each warning, with its fields.
struct Listener(Log);

impl Subscriber for Listener {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_span() || *metadata.level() == tracing::Level::WARN
    }

    fn new_span(&self, span: &span::Attributes) -> Id {
        let mut line = span.metadata().name().to_owned();
        span.record(&mut |field: &Field, value: &dyn std::fmt::Debug| line += &format!(" {field}={value:?}"));
        self.0.push(line);
        Id::from_u64(1)
    }

    fn event(&self, event: &Event) {
        event.record(&mut |_: &Field, value: &dyn std::fmt::Debug| self.0.push(format!("{value:?}")));
    }

    fn record(&self, _: &Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[tokio::test]
async fn tasks_requests_and_calls_have_spans_and_a_hidden_error_is_logged() {
    let log = Log::default();
    // With only one subscriber, `tracing` lets another test's thread decide for good that nobody listens.
    let _other = tracing::Dispatch::new(Listener(Log::default()));
    let _listening = tracing::subscriber::set_default(Listener(log.clone()));
    let count = Tool::new("count", "Count.", async |Text { text }| Ok(text.parse::<u8>()?));
    let model = Scripted::new().call("count", json!({"text": "many"})).say("Sorry.");
    let agent = loopwright::Agent::builder(model).name("desk").tool(count).hide_tool_errors().build().unwrap();
    let _ = agent.conversation("c").send("Count.").await.unwrap();

    let call = &loopwright::testing::results(agent.journal(), "c").unwrap()[0].call;
    assert_eq!(
        log.lines(),
        [
            r#"invoke_agent run="c" agent="desk""#,
            r#"chat model="scripted:model" step=1"#,
            &format!(r#"execute_tool tool="count" call="{call}""#),
            "the tool failed",
            r#""invalid digit found in string""#,
            r#"chat model="scripted:model" step=2"#,
        ]
    );
}
