//! A run's events, as an editor's session updates.

use std::collections::HashMap;
use std::path::PathBuf;

use loopwright::core::{Bill, Snapshot};
use loopwright::model::Delta;
use loopwright::{Call, CallStatus, Event, Journal, Part, Question, Record, Update};
use serde_json::{Value, json};

use crate::terminal;
use crate::trace::{Streamed, call_title};

pub struct Updates {
    journal: Journal,
    workspace: PathBuf,
    streamed: Streamed,
    has_shown_thought: bool,
    snapshots: HashMap<String, Snapshot>,
    bill: Bill,
}

fn chunk(kind: &str, text: &str) -> Option<Value> {
    (!text.is_empty())
        .then(|| json!({"sessionUpdate": format!("{kind}_chunk"), "content": {"type": "text", "text": text}}))
}

fn words(text: &str) -> Value {
    json!({"type": "content", "content": {"type": "text", "text": text}})
}

/// A sub-agent's calls have ids of their own, which its parent's could have too.
fn id_of(call: &str, child: Option<&str>) -> String {
    child.map_or_else(|| call.to_owned(), |run| format!("{run}/{call}"))
}

pub fn in_question(call: &Call, question: &Question) -> Value {
    let id = id_of(&call.id, question.asker.as_ref().map(|asker| asker.run.as_str()));
    json!({"toolCallId": id, "title": terminal::line_of(&call_title(call), 200), "rawInput": call.arguments, "content": [words(&format!("````\n{question}\n````"))]})
}

impl Updates {
    pub fn new(journal: Journal, workspace: PathBuf) -> Self {
        let (streamed, snapshots, bill) = Default::default();
        Self { journal, workspace, streamed, has_shown_thought: false, snapshots, bill }
    }

    pub fn of(&mut self, update: &Update) -> Vec<Value> {
        match update {
            Update::Delta(Delta::Text { text }) => Vec::from_iter(chunk("agent_message", &self.streamed.more(text))),
            Update::Delta(Delta::Thought { text }) => {
                self.has_shown_thought = true;
                Vec::from_iter(chunk("agent_thought", text))
            }
            Update::Event(record) => [self.of_the_reply(&record.event), self.of_calls(&record.event, None)].concat(),
            Update::Child(child) => match &child.update {
                Update::Event(record) => self.of_calls(&record.event, Some(&child.run)),
                _ => Vec::new(),
            },
            _ => Vec::new(),
        }
    }

    pub fn of_stored(&mut self, record: &Record) -> Vec<Value> {
        match &record.event {
            Event::TaskStarted { text, .. } => Vec::from_iter(chunk("user_message", text)),
            event => [self.of_the_reply(event), self.of_calls(event, None)].concat(),
        }
    }

    fn of_the_reply(&mut self, event: &Event) -> Vec<Value> {
        event.charges().iter().for_each(|charge| self.bill.add(charge));
        match event {
            Event::ModelReplied { parts, charge, window, .. } => {
                let thoughts = parts.iter().filter_map(|part| match part {
                    Part::Thought { text, .. } if !self.has_shown_thought => chunk("agent_thought", text),
                    _ => None,
                });
                let mut updates: Vec<Value> = thoughts.collect();
                self.has_shown_thought = false;
                updates.extend(chunk("agent_message", &self.streamed.rest(&Part::text_of(parts))));
                let cost = self.bill.cost_usd().map(|amount| json!({"amount": amount, "currency": "USD"}));
                updates.push(json!({"sessionUpdate": "usage_update", "used": charge.tokens.total(), "size": window, "cost": cost}));
                updates
            }
            Event::ModelFailed { .. } if self.streamed.discard() => {
                Vec::from_iter(chunk("agent_message", "\n\n(That reply broke off.)\n\n"))
            }
            Event::CallFinished { memo, .. } => Vec::from_iter(memo.get("plan").and_then(Value::as_str).map(plan)),
            _ => Vec::new(),
        }
    }

    fn of_calls(&mut self, event: &Event, child: Option<&str>) -> Vec<Value> {
        let update = |call: &str, status: &str| json!({"sessionUpdate": "tool_call_update", "toolCallId": id_of(call, child), "status": status});
        match event {
            Event::ModelReplied { parts, .. } => {
                parts.iter().filter_map(Part::as_call).map(|call| self.announced(call, child)).collect()
            }
            Event::CallStarted { call, snapshot } => {
                self.snapshots.extend(snapshot.clone().map(|snapshot| (id_of(call, child), snapshot)));
                vec![update(call, "in_progress")]
            }
            Event::CallFinished { result, snapshot, .. } => {
                let snapshots = self.snapshots.remove(&id_of(&result.call, child)).zip(snapshot.as_ref());
                let changes = snapshots
                    .and_then(|(before, after)| self.journal.file_changes(&before, after).ok())
                    .unwrap_or_default();
                let diffs = changes.into_iter().filter_map(|change| {
                    let (old, new) = change.texts?;
                    Some(json!({"type": "diff", "path": change.path, "oldText": (!old.is_empty()).then_some(old), "newText": new}))
                });
                let mut update =
                    update(&result.call, if result.status == CallStatus::Ok { "completed" } else { "failed" });
                update["content"] = [words(&result.text)].into_iter().chain(diffs).collect();
                vec![update]
            }
            _ => Vec::new(),
        }
    }

    fn announced(&self, call: &Call, child: Option<&str>) -> Value {
        let kind = match call.name.as_str() {
            "read_file" | "list_files" => "read",
            "write_file" | "edit_file" => "edit",
            "search_files" | "web_search" => "search",
            "bash" => "execute",
            "web_fetch" => "fetch",
            "update_plan" => "think",
            _ => "other",
        };
        let locations =
            Vec::from_iter(call.arguments["path"].as_str().map(|path| json!({"path": self.workspace.join(path)})));
        json!({
            "sessionUpdate": "tool_call",
            "toolCallId": id_of(&call.id, child),
            "title": terminal::line_of(&call_title(call), 200),
            "kind": kind,
            "status": "pending",
            "rawInput": call.arguments,
            "locations": locations,
        })
    }
}

fn plan(checklist: &str) -> Value {
    let entries = checklist.lines().filter_map(|line| {
        let (mark, text) = line.split_at_checked(4)?;
        let status = [("[x] ", "completed"), ("[>] ", "in_progress"), ("[ ] ", "pending")]
            .into_iter()
            .find(|(own, _)| *own == mark)?
            .1;
        Some(json!({"content": text.trim_end_matches(" (in progress)"), "status": status, "priority": "medium"}))
    });
    json!({"sessionUpdate": "plan", "entries": entries.collect::<Vec<_>>()})
}
