//! Renders a conversation with the model's own chat template, as transformers would.

use std::fs;

use jiff::civil::Date;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, ErrorKind, context};
use serde::Serialize;
use serde_json::{Value, json};

use super::Vocabulary;
use super::hermes::{self, CALL_CLOSE, CALL_OPEN, RESULT_CLOSE, RESULT_OPEN};
use crate::error::{Result, one_line};
use crate::files::{Files, Gguf, read_json};
use crate::options::OnProgress;
use crate::{Chat, Error, Message};

const TEMPLATE_FILE: &str = "chat_template.jinja";

/// SmolLM3's template obeys and deletes these wherever the system text has them, even in a path.
const SWITCHES: [&str; 3] = ["/think", "/no_think", "/system_override"];

pub(crate) struct Template {
    jinja: Environment<'static>,
    tools: ToolPlacement,
    can_think: bool,
}

/// How the tools reach the prompt.
enum ToolPlacement {
    /// SmolLM3's own variable.
    XmlTools,
    /// The usual variable, for a template that teaches the Hermes form.
    Tools,
    SystemText,
}

#[derive(Serialize)]
struct Turn {
    role: &'static str,
    content: String,
}

impl Template {
    pub fn load(files: &Files, gguf: Option<&Gguf>, on_progress: &mut OnProgress) -> Result<Self> {
        let (source, settings) = match gguf {
            Some(gguf) => in_gguf(gguf),
            None => in_files(files, on_progress)?,
        };
        let source = source.ok_or_else(|| Error::Unsupported(format!("{} has no chat template", files.source)))?;
        let tools = if source.contains("xml_tools") {
            ToolPlacement::XmlTools
        } else if source.contains(CALL_OPEN) && source.contains("<tools>") {
            ToolPlacement::Tools
        } else {
            ToolPlacement::SystemText
        };
        let jinja = compile(&source, &settings).map_err(|error| {
            let reason = one_line(error);
            Error::Unsupported(format!("the chat template of {} does not compile ({reason})", files.source))
        })?;
        Ok(Self { jinja, tools, can_think: source.contains("enable_thinking") })
    }

    pub fn can_think(&self) -> bool {
        self.can_think
    }

    pub fn render(&self, chat: &Chat, date: Date, vocabulary: &Vocabulary) -> Result<String> {
        if chat.messages.is_empty() {
            return Err(Error::Request("the conversation is empty; add a message".into()));
        }
        // The system text is the caller's own, so the tags of a worked example there stay tags.
        let mut system = vocabulary.quote_frames_and(&SWITCHES, &chat.system);
        let mut tools: Vec<_> = chat.tools.iter().map(|tool| quote_json(hermes::signature(tool), vocabulary)).collect();
        let (mut xml_tools, mut usual_tools) = (None, None);
        match self.tools {
            _ if tools.is_empty() => {}
            ToolPlacement::XmlTools => xml_tools = Some(Serde(tools)),
            ToolPlacement::Tools => {
                tools.iter_mut().for_each(|tool| *tool = json!({"type": "function", "function": tool}));
                usual_tools = Some(Serde(tools));
            }
            ToolPlacement::SystemText => {
                system = format!("{system}\n\n{}", hermes::tools_section(&tools)).trim_start().to_owned();
            }
        }
        let context = context! {
            messages => Serde(turns(system, &chat.messages, vocabulary)),
            tools => usual_tools,
            xml_tools => xml_tools,
            add_generation_prompt => true,
            enable_thinking => chat.thinking,
            strftime_now => minijinja::Value::from_function(move |format: &str| {
                jiff::fmt::strtime::format(format, date.at(0, 0, 0, 0)).map_err(template_error)
            }),
        };
        let text = self.jinja.get_template("chat").and_then(|template| template.render(context));
        text.map_err(|error| {
            Error::Request(format!(
                "the model's chat template refused the conversation ({}); change the messages or the model",
                one_line(error)
            ))
        })
    }
}

/// The template, and the tokenizer's settings.
fn in_files(files: &Files, on_progress: &mut OnProgress) -> Result<(Option<String>, Value)> {
    let settings: Value = read_json(&files.require("tokenizer_config.json", on_progress)?)?;
    // Older models keep the template in the settings, alone or in a list.
    let inline = &settings["chat_template"];
    let listed = inline.as_array().and_then(|all| all.iter().find(|one| one["name"] == "default"));
    let inline = listed.map_or(inline, |one| &one["template"]).as_str().map(str::to_owned);
    let file = match inline {
        Some(_) => files.cached(TEMPLATE_FILE),
        None => files.find(TEMPLATE_FILE, on_progress)?,
    };
    let in_file = file.map(|path| fs::read_to_string(&path).map_err(Error::io(&path))).transpose()?;
    Ok((in_file.or(inline), settings))
}

fn in_gguf(gguf: &Gguf) -> (Option<String>, Value) {
    let token = |name: &str| {
        let id = gguf.get(&format!("tokenizer.ggml.{name}_token_id")).as_u64()?;
        gguf.get("tokenizer.ggml.tokens").get(id as usize)
    };
    let source = gguf.get("tokenizer.chat_template").as_str().map(str::to_owned);
    (source, json!({"bos_token": token("bos"), "eos_token": token("eos")}))
}

fn turns(system: String, messages: &[Message], vocabulary: &Vocabulary) -> Vec<Turn> {
    let mut turns = Vec::new();
    if !system.is_empty() {
        turns.push(Turn { role: "system", content: system });
    }
    // The results of one step share a user turn.
    for run in messages.chunk_by(|a, b| matches!((a, b), (Message::ToolResult(_), Message::ToolResult(_)))) {
        let role = if matches!(run[0], Message::Assistant { .. }) { "assistant" } else { "user" };
        let parts: Vec<_> = run.iter().map(|message| content(message, vocabulary)).collect();
        turns.push(Turn { role, content: parts.join("\n") });
    }
    turns
}

fn content(message: &Message, vocabulary: &Vocabulary) -> String {
    match message {
        Message::User(text) => vocabulary.quote(text),
        Message::ToolResult(text) => format!("{RESULT_OPEN}\n{}\n{RESULT_CLOSE}", vocabulary.quote(text)),
        Message::Assistant { text, calls } => {
            let block = |call| format!("{CALL_OPEN}\n{}\n{CALL_CLOSE}", vocabulary.quote(&hermes::call_json(call)));
            vocabulary.quote(text) + &calls.iter().map(block).collect::<Vec<_>>().join("\n")
        }
    }
}

/// A tool's description may come from a stranger's server, so it is quoted like any other text.
fn quote_json(value: Value, vocabulary: &Vocabulary) -> Value {
    let inner = |value| quote_json(value, vocabulary);
    match value {
        Value::String(text) => vocabulary.quote(&text).into(),
        Value::Array(items) => items.into_iter().map(inner).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, value)| (vocabulary.quote(&key), inner(value))).collect()
        }
        other => other,
    }
}

/// Sets Jinja up as transformers does.
fn compile(source: &str, settings: &Value) -> Result<Environment<'static>, minijinja::Error> {
    let mut jinja = Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.add_filter("tojson", |value: minijinja::Value, _: Kwargs| hermes::to_json(&value));
    jinja.add_function("raise_exception", |message: &str| Err::<(), _>(template_error(message)));
    for name in ["bos_token", "eos_token"] {
        let token = settings[name].as_str().or(settings[name]["content"].as_str());
        jinja.add_global(name, token.unwrap_or_default());
    }
    // The `generation` tag only marks text for training. An `if` keeps its effect on white space.
    let mut source = source.to_owned();
    for open in ["{% ", "{%- "] {
        source = source.replace(&format!("{open}generation "), &format!("{open}if true "));
        source = source.replace(&format!("{open}endgeneration "), &format!("{open}endif "));
    }
    jinja.add_template_owned("chat", source)?;
    Ok(jinja)
}

fn template_error(message: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message.to_string())
}
