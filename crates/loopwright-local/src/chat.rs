//! What goes into a reply and what comes out of it.

use std::ops::ControlFlow;

use serde_json::Value;

/// A conversation, and how to continue it.
#[derive(Clone, Debug, Default)]
pub struct Chat {
    /// The system text. With the tools it makes the fixed prefix, whose KV cache is kept on disk,
    /// so whatever differs from run to run belongs in a message.
    pub system: String,
    /// The turns so far, oldest first.
    pub messages: Vec<Message>,
    /// How many leading messages are the same in every conversation, as a worked example is.
    /// They join the fixed prefix.
    pub fixed_messages: usize,
    /// The tools that the model is told about.
    pub tools: Vec<Tool>,
    /// What the reply must look like.
    pub constraint: Constraint,
    /// The most tokens to write. The window caps the reply too.
    pub max_tokens: Option<usize>,
    /// Lets the model reason before it replies, if its template has such a mode.
    pub thinking: bool,
    /// Zero always takes the likeliest token.
    pub temperature: f32,
    /// Makes sampling at a temperature above zero repeatable.
    pub seed: Option<u64>,
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// What the user said.
    User(String),
    /// An earlier reply. Pass it back unchanged, and it need not be read again.
    Assistant {
        /// The reply's text.
        text: String,
        /// The calls that followed the text.
        calls: Vec<Call>,
    },
    /// The result of one call. Results follow their calls, in the same order.
    ToolResult(String),
}

/// A tool that the model may call.
#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    /// The name that calls use.
    pub name: String,
    /// What the tool does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub schema: Value,
}

/// A call that the model made.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The tool's name.
    pub name: String,
    /// The arguments. They fit the tool's schema, except under [`Constraint::Free`].
    pub arguments: Value,
}

/// What a reply must look like. It is enforced token by token, while the model writes.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Constraint {
    /// Anything. Well-formed calls are parsed, and malformed ones stay in the text.
    Free,
    /// Free text, but a call, once opened, names a tool and fits its schema.
    #[default]
    Auto,
    /// Exactly one call to one of the tools.
    Required,
    /// One JSON value that fits this schema, as the reply's text.
    Json(Value),
    /// Text that fits this grammar, in [llguidance's Lark syntax]. The reply ends where the grammar
    /// can go no further, or where it may end and the model ends its turn. No call is parsed from it.
    ///
    /// [llguidance's Lark syntax]: https://github.com/guidance-ai/llguidance/blob/main/docs/syntax.md
    Lark(String),
}

/// An update on a reply in progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update<'a> {
    /// The prompt is being read. The same counts may come many times.
    Reading {
        /// Tokens read so far, cached ones included.
        done: usize,
        /// Tokens in the prompt.
        total: usize,
    },
    /// More of [`Reply::thinking`].
    Thinking(&'a str),
    /// More of [`Reply::text`].
    Text(&'a str),
    /// The model is at work with nothing to show yet, as in the middle of a call.
    Working,
}

pub(crate) type OnUpdate<'a> = dyn FnMut(Update) -> ControlFlow<()> + 'a;

/// A finished reply.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// The model's reasoning, if [`Chat::thinking`] asked for it.
    pub thinking: String,
    /// Everything outside the calls, exactly as it was streamed.
    pub text: String,
    /// The complete calls, in order.
    pub calls: Vec<Call>,
    /// Why the reply ended.
    pub finish: Finish,
    /// What it took.
    pub usage: Usage,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Finish {
    /// The model was done.
    #[default]
    Stop,
    /// The token cap or the end of the window cut the text.
    Length,
    /// The token cap or the end of the window cut a call, which is left out of the reply.
    CutCall,
}

/// Token counts of one reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The whole prompt, cached tokens included.
    pub prompt: usize,
    /// The part of the prompt that was not read again.
    pub cached: usize,
    /// The reply, with reasoning and calls.
    pub output: usize,
}
