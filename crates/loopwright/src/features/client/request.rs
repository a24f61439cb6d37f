//! What the clients of AG-UI and of the Vercel AI SDK send.

use loopwright::{Error, Prompt, Result};
use serde::Deserialize;
use serde_json::Value;

/// The body of a request from either client.
///
/// They send the whole conversation each time, and a client can forge that. So only the user's last message is taken.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChatRequest {
    /// The client's name for the conversation. Before you use it in a run's id, tie it to who has signed in.
    #[serde(default, rename = "threadId", alias = "id")]
    pub thread: String,
    /// AG-UI's name for this request.
    #[serde(default, rename = "runId")]
    pub run: String,
    messages: Vec<Value>,
}

impl ChatRequest {
    /// The words of the user's last message, with its id, so that a request that comes twice starts one task.
    pub fn prompt(&self) -> Result<Prompt> {
        let last = self.messages.iter().rfind(|message| message["role"] == "user");
        let last = last.ok_or_else(|| Error::Usage("the request has no message of the user's".to_owned()))?;
        let parts = last["parts"].as_array().or(last["content"].as_array()).map_or(&[][..], Vec::as_slice);
        if parts.iter().any(|part| part["type"] != "text") {
            return Err(Error::Usage("only text can be sent; take out the attachment".to_owned()));
        }
        let texts = last["content"].as_str().into_iter().chain(parts.iter().filter_map(|part| part["text"].as_str()));
        let prompt = Prompt::new(texts.collect::<Vec<_>>().join("\n"));
        Ok(last["id"].as_str().filter(|id| !id.is_empty()).into_iter().fold(prompt, Prompt::id))
    }
}
