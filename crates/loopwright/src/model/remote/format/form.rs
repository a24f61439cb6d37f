//! Holding a reply to a [`Form`], in each self-hosted server's own way.

use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::{Value, json};

use crate::model::{Effort, Form, Request};

/// How a server that speaks Chat Completions takes a pattern.
#[derive(Debug, Clone, Copy)]
pub enum PatternField {
    /// It takes none.
    None,
    /// `grammar`, in llama.cpp's GBNF.
    Grammar,
    /// vLLM's `structured_outputs`.
    StructuredOutputs,
}

pub(super) fn for_chat(fields: &mut Value, request: &Request, pattern_field: PatternField) {
    match (&request.form, pattern_field) {
        (None, _) | (Some(Form::Pattern(_)), PatternField::None) => return,
        (Some(Form::Json(schema)), _) => {
            fields["response_format"] =
                json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}})
        }
        (Some(Form::Pattern(pattern)), PatternField::StructuredOutputs) => {
            fields["structured_outputs"] = json!({"regex": pattern})
        }
        (Some(Form::Pattern(pattern)), PatternField::Grammar) => match regex_syntax::parse(pattern) {
            Ok(pattern) => fields["grammar"] = json!(format!("root ::= {}", gbnf(&pattern))),
            Err(_) => return,
        },
    }
    // A template that opens the reasoning itself would have the whole reply taken for reasoning.
    if !matches!(pattern_field, PatternField::None) && !wants_reasoning(request) {
        fields["chat_template_kwargs"] = json!({"enable_thinking": false});
    }
}

/// Ollama takes a schema, and no pattern.
pub(super) fn for_ollama(fields: &mut Value, request: &Request) {
    if let Some(Form::Json(schema)) = &request.form {
        fields["format"] = schema.clone();
    }
    if request.form.is_some() && !wants_reasoning(request) {
        fields["think"] = json!(false);
    }
}

fn wants_reasoning(request: &Request) -> bool {
    request.effort.is_some_and(|effort| effort != Effort::None)
}

fn gbnf(pattern: &Hir) -> String {
    let letter = |letter: char| match letter {
        _ if letter.is_ascii_alphanumeric() => letter.to_string(),
        '\0'..='\x7f' => format!("\\x{:02X}", u32::from(letter)),
        _ => format!("\\U{:08X}", u32::from(letter)),
    };
    let all = |parts: &[Hir], between: &str| format!("({})", parts.iter().map(gbnf).collect::<Vec<_>>().join(between));
    match pattern.kind() {
        HirKind::Literal(text) => {
            format!("\"{}\"", String::from_utf8_lossy(&text.0).chars().map(letter).collect::<String>())
        }
        HirKind::Class(Class::Unicode(class)) => {
            let ranges = class.iter().map(|range| format!("{}-{}", letter(range.start()), letter(range.end())));
            format!("[{}]", ranges.collect::<String>())
        }
        HirKind::Repetition(times) => {
            format!(
                "({}){{{},{}}}",
                gbnf(&times.sub),
                times.min,
                times.max.map(|max| max.to_string()).unwrap_or_default()
            )
        }
        HirKind::Capture(group) => gbnf(&group.sub),
        HirKind::Concat(parts) => all(parts, " "),
        HirKind::Alternation(parts) => all(parts, " | "),
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => "\"\"".to_owned(),
    }
}
