//! What the user asks for.

use loopwright_core::{Image, Memo, Message};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::base::error::{Error, Result};
use crate::base::schema::Schema;
use crate::records::transcript::Transcript;
use crate::seams::permissions::Permissions;

/// The key of the note that keeps a prompt's id.
pub(super) const MESSAGE_ID: &str = "message id";

/// A task's message. Any string converts into one.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Prompt {
    text: String,
    attachments: Vec<(String, String)>,
    pub(super) answer_schema: Option<Schema>,
    pub(super) images: Vec<Image>,
    pub(super) memo: Memo,
    pub(super) id: Option<String>,
    pub(super) history: Vec<Message>,
}

impl Prompt {
    /// Just these words.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Gives it an id, so that it is safe to send twice. If the run has had it, the task that it began is followed.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Has a new run begin with these earlier messages.
    pub fn after(self, history: impl IntoIterator<Item = Message>) -> Self {
        Self { history: history.into_iter().collect(), ..self }
    }

    /// Adds a named text. One that is too big for the window is kept in a file for `read_file`.
    pub fn attach(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.attachments.push((name.into(), text.into()));
        self
    }

    /// Adds an image from [`image::from_bytes`](crate::image::from_bytes). A model that takes none is told of it.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Has `memo` committed with the task, as [`Scope::note`](crate::Scope::note) does with a call.
    pub fn noting(self, memo: Memo) -> Self {
        Self { memo, ..self }
    }

    /// Asks for structured output: the answer is JSON that fits `schema`.
    pub fn answer_schema(self, schema: Schema) -> Self {
        Self { answer_schema: Some(schema), ..self }
    }

    /// Asks for an answer that [`Outcome::parse`](crate::Outcome::parse) can read as a `T`. One that fits the schema
    /// and still cannot be read goes back to the model too.
    pub fn answer_type<T: DeserializeOwned + JsonSchema>(self) -> Self {
        self.answer_schema(Schema::of::<T>().read_as::<T>())
    }

    /// The text of the task. Attachments get half of the room, because compaction never shortens a task.
    pub(super) fn render(self, permissions: &Permissions, transcript: &Transcript) -> Result<String> {
        if self.text.trim().is_empty() {
            return Err(Error::usage("the prompt is empty; say what the agent should do"));
        }
        let room = transcript.window().weight(transcript.window().room());
        let share = room.saturating_sub(transcript.history().head_weight() + self.text.len()) / 2;
        let all_fit = self.attachments.iter().map(|(_, text)| text.len()).sum::<usize>() <= share;
        // Without a way to read the rest, an attachment stays whole, and is refused whole if need be.
        let limit =
            if all_fit || permissions.spill.folder().is_none() { usize::MAX } else { share / self.attachments.len() };

        let mut rendered = permissions.secrets.redact(self.text);
        for (name, text) in self.attachments {
            let text = permissions.secrets.redact(text);
            if text.len() > limit {
                // `bound` would go on without the file, and an attachment must never be lost.
                permissions.spill.put(&text)?;
            }
            rendered += &attachment(&name, &permissions.bound(text, limit));
        }
        Ok(rendered)
    }

    /// The text with nothing cut or redacted, and the images.
    pub(super) fn whole(self) -> (String, Vec<Image>) {
        (self.attachments.iter().fold(self.text, |all, (name, text)| all + &attachment(name, text)), self.images)
    }
}

fn attachment(name: &str, text: &str) -> String {
    format!("\n\n<attachment name={name:?}>\n{}\n</attachment>", text.trim_end())
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}
