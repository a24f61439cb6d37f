//! Answers that come by mail, while the approver still has the question.

use std::collections::HashMap;

use serde_json::Value;
use tokio::sync::watch;

use crate::seams::gate::Answer;

/// By the id of their question. A main agent shares them with its sub-agents.
#[derive(Default)]
pub(crate) struct PostedAnswers(watch::Sender<HashMap<String, Answer>>);

impl PostedAnswers {
    /// The first answer to a question stands.
    pub fn add(&self, question: String, answer: Value) {
        if let Ok(answer) = serde_json::from_value(answer) {
            self.0.send_modify(|answers| _ = answers.entry(question).or_insert(answer));
        }
    }

    pub async fn wait_for(&self, question: &str) -> Answer {
        let mut answers = self.0.subscribe();
        let posted = answers.wait_for(|answers| answers.contains_key(question)).await;
        posted.expect("this holds the sender")[question].clone()
    }
}
