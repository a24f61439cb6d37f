//! The Hermes form of tools, calls and results: JSON between XML-like tags.
//!
//! SmolLM3 was trained on it, but its template drops a message's calls, and many templates know
//! nothing of tools. So we write these parts ourselves, and hand them to the template as text.

use std::io;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use serde_json::{Value, json};

use crate::{Call, Tool};

pub(super) const CALL_OPEN: &str = "<tool_call>";
pub(super) const CALL_CLOSE: &str = "</tool_call>";
pub(super) const RESULT_OPEN: &str = "<tool_response>";
pub(super) const RESULT_CLOSE: &str = "</tool_response>";
pub(super) const THINK_OPEN: &str = "<think>";
pub(super) const THINK_CLOSE: &str = "</think>";

pub(super) const TAGS: [&str; 6] = [CALL_OPEN, CALL_CLOSE, RESULT_OPEN, RESULT_CLOSE, THINK_OPEN, THINK_CLOSE];

pub(super) fn signature(tool: &Tool) -> Value {
    json!({"name": tool.name, "description": tool.description, "parameters": tool.schema})
}

/// The section of the system text for a template that has none of its own.
pub(super) fn tools_section(signatures: &[Value]) -> String {
    let signatures: Vec<_> = signatures.iter().map(to_json).collect();
    format!(
        "You can call these tools:\n<tools>\n{}\n</tools>\n\nTo call one, write:\n{CALL_OPEN}\n\
         {{\"name\": <tool name>, \"arguments\": <JSON object>}}\n{CALL_CLOSE}",
        signatures.join("\n")
    )
}

pub(super) fn call_json(call: &Call) -> String {
    to_json(&json!({"name": call.name, "arguments": call.arguments}))
}

/// Reads what stood between the tags of a call.
pub(super) fn parse_call(body: &[u8]) -> Option<Call> {
    let mut call: serde_json::Map<String, Value> = serde_json::from_slice(body).ok()?;
    let arguments = call.remove("arguments")?;
    Some(Call { name: call.get("name")?.as_str()?.to_owned(), arguments })
}

/// JSON on one line with a space after `,` and `:`, as Python writes it and so as models know it.
/// The grammar spaces a call in the same way, so it reads back as it was written, and stays cached.
pub(super) fn to_json(value: &impl Serialize) -> String {
    let mut bytes = Vec::new();
    match value.serialize(&mut Serializer::with_formatter(&mut bytes, Spaced)) {
        Ok(()) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(_) => "null".to_owned(),
    }
}

struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + io::Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + io::Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}
