//! One session's line to the editor: updates, requests for permission, and its open files.

use std::path::Path;

use agent_client_protocol::Client;
use agent_client_protocol::v1::{ConnectionTo, schema as acp};
use loopwright::{Answer, AnyContext, Approval, Approver, Call, Question, async_trait, tools};
use loopwright_config::AllowedRules;

use super::updates;
use crate::question::allow_always;

pub type Editor = ConnectionTo<Client>;

/// Who answers, for the journal. The protocol does not name the user.
pub const EDITOR: &str = "the editor";

/// Starts the id of a choice that answers a question of the model's own.
const OPTION: &str = "answer:";

#[derive(Clone)]
pub struct Channel {
    pub editor: Editor,
    pub id: acp::SessionId,
    pub always: AllowedRules,
    /// What the editor has offered to do with files.
    pub files: acp::FileSystemCapabilities,
}

impl Channel {
    pub fn send(&self, updates: Vec<acp::SessionUpdate>) {
        for update in updates {
            // If the editor has gone, the connection ends by itself.
            let _ = self.editor.send_notification(acp::SessionNotification::new(self.id.clone(), update));
        }
    }

    /// Adds our own words to the agent's message.
    pub fn say(&self, text: &str) {
        self.send(updates::chunk(acp::SessionUpdate::AgentMessageChunk, text));
    }
}

#[async_trait]
impl tools::Editor for Channel {
    async fn read(&self, path: &Path) -> Option<String> {
        let request = self.files.read_text_file.then(|| acp::ReadTextFileRequest::new(self.id.clone(), path))?;
        self.editor.send_request(request).block_task().await.ok().map(|file| file.content)
    }

    async fn write(&self, path: &Path, text: &str) -> Result<(), String> {
        if !self.files.write_text_file {
            return Err("it lets agents only read".to_owned());
        }
        let request = acp::WriteTextFileRequest::new(self.id.clone(), path, text);
        self.editor.send_request(request).block_task().await.map(drop).map_err(|error| error.message)
    }
}

#[async_trait]
impl Approver for Channel {
    async fn approve_for(&self, call: &Call, question: &Question, _: &AnyContext) -> Answer {
        Answer::from(self.approve(call, question).await).by(EDITOR)
    }

    async fn approve(&self, call: &Call, question: &Question) -> Approval {
        use acp::PermissionOptionKind::{AllowAlways, AllowOnce, RejectOnce};
        // The protocol has no field for free text, so the turn ends and the next prompt is the answer.
        if question.is_open && question.options.is_empty() {
            return Approval::Later;
        }
        let mut options = match question.is_open {
            true => Vec::from_iter(
                question
                    .options
                    .iter()
                    .map(|option| acp::PermissionOption::new(format!("{OPTION}{option}"), option, AllowOnce)),
            ),
            false => vec![acp::PermissionOption::new("allow_once", "Allow", AllowOnce)],
        };
        if !question.rules.is_empty() {
            let name = format!("Always allow {}", question.rules.join(" and "));
            options.push(acp::PermissionOption::new("allow_always", name, AllowAlways));
        }
        let no = if question.is_open { "Answer in my own words" } else { "Reject" };
        options.push(acp::PermissionOption::new("reject_once", no, RejectOnce));
        let request =
            acp::RequestPermissionRequest::new(self.id.clone(), updates::in_question(call, question), options);
        match self.editor.send_request(request).block_task().await.map(|response| response.outcome) {
            Ok(acp::RequestPermissionOutcome::Selected(selected)) => match &*selected.option_id.0 {
                "allow_once" => Approval::Yes,
                "allow_always" => allow_always(question, &self.always),
                chosen => match chosen.strip_prefix(OPTION) {
                    Some(option) => Approval::Reply(option.to_owned()),
                    None if question.is_open => Approval::Later,
                    None => Approval::No(None),
                },
            },
            _ => Approval::Later,
        }
    }
}
