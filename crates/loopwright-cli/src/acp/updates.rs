//! A run's events, as an editor's session updates.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{self as acp, SessionUpdate, ToolCallStatus, ToolCallUpdateFields, ToolKind};
use loopwright::core::Bill;
use loopwright::journal::Calls;
use loopwright::model::Delta;
use loopwright::{Call, CallStatus, Event, Journal, Part, Question, Record, Update};

use crate::terminal;
use crate::trace::{StreamedText, call_title, fenced, file_changes, plan_items};

pub struct Updates {
    journal: Journal,
    workspace: PathBuf,
    streamed: StreamedText,
    has_shown_thought: bool,
    /// By sub-agent; `None` is the main agent.
    calls: HashMap<Option<String>, Calls>,
    /// Of the whole session. A sub-agent's share comes with the event that ends its work.
    bill: Bill,
    /// The tokens in the window after the latest reply, and the window's size.
    window: (u64, u64),
}

impl Updates {
    pub fn new(journal: Journal, workspace: PathBuf) -> Self {
        let (streamed, has_shown_thought, calls, bill, window) = Default::default();
        Self { journal, workspace, streamed, has_shown_thought, calls, bill, window }
    }

    pub fn of(&mut self, update: &Update) -> Vec<SessionUpdate> {
        match update {
            Update::Delta(Delta::Text { text }) => chunk(SessionUpdate::AgentMessageChunk, &self.streamed.more(text)),
            Update::Delta(Delta::Thought { text }) => {
                self.has_shown_thought = true;
                chunk(SessionUpdate::AgentThoughtChunk, text)
            }
            Update::Delta(Delta::Output { call, tail, .. }) if !call.is_empty() => {
                let fields = ToolCallUpdateFields::new().content(vec![fenced("", tail).into()]);
                vec![SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(id_of(call, None), fields))]
            }
            Update::Event(record) => self.of_event(record),
            Update::Child(child) if let Update::Event(record) = &child.update => {
                self.of_calls(record, Some(&child.run))
            }
            _ => Vec::new(),
        }
    }

    pub fn of_stored(&mut self, record: &Record) -> Vec<SessionUpdate> {
        match &record.event {
            Event::TaskStarted { text, .. } => chunk(SessionUpdate::UserMessageChunk, text),
            _ => self.of_event(record),
        }
    }

    fn of_event(&mut self, record: &Record) -> Vec<SessionUpdate> {
        let mut updates = Vec::new();
        match &record.event {
            Event::ModelReplied { parts, charge, window, .. } => {
                let has_shown_thought = std::mem::take(&mut self.has_shown_thought);
                for part in parts.iter().filter(|_| !has_shown_thought) {
                    if let Part::Thought { text, .. } = part {
                        updates.extend(chunk(SessionUpdate::AgentThoughtChunk, text));
                    }
                }
                updates.extend(chunk(SessionUpdate::AgentMessageChunk, &self.streamed.rest(&Part::text_of(parts))));
                self.window = (charge.tokens.total(), *window);
            }
            Event::ModelFailed { .. } | Event::TaskEnded { .. } if self.streamed.discard() => {
                updates.extend(chunk(SessionUpdate::AgentMessageChunk, "\n\n(That reply broke off.)\n\n"));
            }
            Event::Summarized { summary: Some(_), .. } => {
                updates.extend(chunk(SessionUpdate::AgentMessageChunk, "\n\n(The conversation is summarised.)\n\n"));
            }
            Event::CallFinished { memo, .. } => updates.extend(memo.get("plan").and_then(|it| it.as_str()).map(plan)),
            _ => {}
        }
        if !record.event.charges().is_empty() {
            record.event.charges().iter().for_each(|charge| self.bill.add(charge));
            let cost = self.bill.cost_usd().map(|amount| acp::Cost::new(amount, "USD"));
            updates.push(SessionUpdate::UsageUpdate(acp::UsageUpdate::new(self.window.0, self.window.1).cost(cost)));
        }
        [updates, self.of_calls(record, None)].concat()
    }

    fn of_calls(&mut self, record: &Record, child: Option<&str>) -> Vec<SessionUpdate> {
        let calls = self.calls.entry(child.map(str::to_owned)).or_default();
        let Some(known) = calls.apply(record) else {
            let new = calls.latest().iter().filter(|_| matches!(record.event, Event::ModelReplied { .. }));
            return new.map(|new| announce(new.call(), child, &self.workspace)).collect();
        };
        let fields = match &record.event {
            Event::CallJudged { arguments: Some(_), .. } => describe(known.call(), &self.workspace),
            Event::CallStarted { .. } => ToolCallUpdateFields::new().status(ToolCallStatus::InProgress),
            Event::CallFinished { result, .. } => {
                let diffs = file_changes(&self.journal, known).into_iter().filter_map(|change| {
                    let (old, new) = change.texts?;
                    Some(acp::Diff::new(change.path, new).old_text((!old.is_empty()).then_some(old)).into())
                });
                let content: Vec<_> = [fenced("", &result.text).into()].into_iter().chain(diffs).collect();
                let status =
                    if result.status == CallStatus::Ok { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
                ToolCallUpdateFields::new().status(status).content(content)
            }
            _ => return Vec::new(),
        };
        vec![SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(id_of(&known.call().id, child), fields))]
    }
}

fn announce(call: &Call, child: Option<&str>, workspace: &Path) -> SessionUpdate {
    let kind = match call.name.as_str() {
        "read_file" | "list_files" => ToolKind::Read,
        "write_file" | "edit_file" => ToolKind::Edit,
        "search_files" | "web_search" => ToolKind::Search,
        "bash" => ToolKind::Execute,
        "web_fetch" => ToolKind::Fetch,
        "update_plan" => ToolKind::Think,
        _ => ToolKind::Other,
    };
    let mut announced = acp::ToolCall::new(id_of(&call.id, child), "").kind(kind);
    announced.update(describe(call, workspace));
    SessionUpdate::ToolCall(announced)
}

fn describe(call: &Call, workspace: &Path) -> ToolCallUpdateFields {
    let location = call.arguments["path"].as_str().map(|path| acp::ToolCallLocation::new(workspace.join(path)));
    arguments(call).locations(Vec::from_iter(location))
}

/// The call as a request for permission shows it.
pub fn in_question(call: &Call, question: &Question) -> acp::ToolCallUpdate {
    let id = id_of(&call.id, question.asker.as_ref().map(|asker| asker.run.as_str()));
    acp::ToolCallUpdate::new(id, arguments(call).content(vec![fenced("", &question.to_string()).into()]))
}

fn arguments(call: &Call) -> ToolCallUpdateFields {
    ToolCallUpdateFields::new().title(terminal::one_line(&call_title(call), 200)).raw_input(call.arguments.clone())
}

/// A sub-agent's call could have the same id as one of its parent's.
fn id_of(call: &str, child: Option<&str>) -> String {
    child.map_or_else(|| call.to_owned(), |run| format!("{run}/{call}"))
}

pub fn chunk(kind: fn(acp::ContentChunk) -> SessionUpdate, text: &str) -> Vec<SessionUpdate> {
    Vec::from_iter((!text.is_empty()).then(|| kind(acp::ContentChunk::new(text.into()))))
}

fn plan(checklist: &str) -> SessionUpdate {
    use acp::PlanEntryStatus::{Completed, InProgress, Pending};
    let items = plan_items(checklist, [Pending, InProgress, Completed]);
    let entries = items.map(|(status, text)| acp::PlanEntry::new(text, acp::PlanEntryPriority::Medium, status));
    SessionUpdate::Plan(acp::Plan::new(entries.collect()))
}
