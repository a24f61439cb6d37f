//! Calls that a model wrote as text.
//!
//! A form with a marker, such as `<tool_call>`, counts anywhere outside code. A form without one counts
//! only as the whole reply, and only if it names a tool on offer and fits its schema.

use loopwright_core::{Call, Part, ToolSpec};
use serde_json::{Map, Value, json};

use super::arguments::{CUT_OFF, not_an_object};
use super::literal::{Fault, Reader};
use super::prose::{quoted_length, unfenced};
use super::{Repairs, coerce, names};
use crate::base::schema::Schema;

const HERMES: (&str, &str) = ("<tool_call>", "</tool_call>");
const FUNCTION: &str = "<function=";
const MISTRAL: &str = "[TOOL_CALLS]";
const MARKER_TOKENS: [&str; 7] = [
    "<|python_tag|>",
    "<|python_start|>",
    "<|python_end|>",
    "<|tool_call_start|>",
    "<|tool_call_end|>",
    "<|eom_id|>",
    "<|eot_id|>",
];
/// Words that introduce a call as something to look at.
const EXAMPLE_CUES: [&str; 9] =
    ["example", "looks like", "look like", "like this", "e.g.", "such as", "would be", "例如", "比如"];

/// Turns the calls in a reply's text into parts of their own. The words around them are kept.
pub(super) fn lift(parts: Vec<Part>, tools: &[&ToolSpec], in_fences: bool, repairs: &mut Repairs) -> Vec<Part> {
    let mut lifted = Vec::new();
    for part in parts {
        let Part::Text { text, vendor } = &part else {
            lifted.push(part);
            continue;
        };
        let whole = unfenced(text).filter(|_| in_fences).unwrap_or(text);
        let (words, calls) = unmarked(whole, tools).map_or_else(|| marked(text), |calls| (String::new(), calls));
        if calls.is_empty() {
            lifted.push(part);
            continue;
        }
        repairs.note("took a call that was written as text");
        lifted.extend((!words.is_empty()).then(|| Part::Text { text: words, vendor: vendor.clone() }));
        lifted.extend(calls.into_iter().map(Part::Call));
    }
    lifted
}

fn unmarked(text: &str, tools: &[&ToolSpec]) -> Option<Vec<Call>> {
    let bare =
        MARKER_TOKENS.iter().fold(text.trim(), |text, token| text.trim_start_matches(token).trim_end_matches(token));
    let mut reader = Reader::new(bare);
    let calls = call_list(&mut reader).ok()?;
    let fits = |call: &Call| {
        let mut call = call.clone();
        super::arguments::read(&mut call, false, &mut Repairs::default());
        tools.iter().find(|tool| tool.name == call.name).is_some_and(|tool| {
            coerce::to_schema(&mut call.arguments, &tool.parameters, "", &mut Repairs::default());
            call.problem.is_none()
                && Schema::new(tool.parameters.clone()).is_ok_and(|schema| schema.problems(&call.arguments).is_none())
        })
    };
    (reader.rest.trim().is_empty() && calls.iter().all(fits)).then_some(calls)
}

/// The words of `text`, and the calls in it that have a marker.
fn marked(text: &str) -> (String, Vec<Call>) {
    let (mut words, mut calls, mut rest) = (String::new(), Vec::new(), text);
    while let Some(letter) = rest.chars().next() {
        let at_line_start = words.is_empty() || words.ends_with('\n');
        if let Some((found, after)) = block(rest) {
            if introduces_an_example(&words) {
                words += &rest[..rest.len() - after.len()];
            } else {
                calls.extend(found);
            }
            rest = after;
            continue;
        }
        let may_be_quoted = at_line_start || letter == '`';
        let length = may_be_quoted.then(|| quoted_length(rest, at_line_start)).flatten().unwrap_or(letter.len_utf8());
        words += &rest[..length];
        rest = &rest[length..];
    }
    (words.trim().to_owned(), calls)
}

fn introduces_an_example(before: &str) -> bool {
    let lead = crate::base::text::tail(before, 80).trim_end();
    let sentence = lead.rsplit(['\n', '。']).next().unwrap_or(lead).to_lowercase();
    (!sentence.ends_with(['.', '!']) || sentence.ends_with("e.g."))
        && EXAMPLE_CUES.iter().any(|cue| sentence.contains(cue))
}

/// The calls of the marked block that `text` starts with, and what follows it.
fn block(text: &str) -> Option<(Vec<Call>, &str)> {
    let body =
        text.strip_prefix(HERMES.0).or(text.strip_prefix(MISTRAL)).or(text.starts_with(FUNCTION).then_some(text))?;
    let body = body.trim_start();
    let mut reader = Reader::new(body);
    let read = if reader.eat(FUNCTION) { function(&mut reader).map(|call| vec![call]) } else { call_list(&mut reader) };
    let broken = |problem: String| vec![Call { problem: Some(problem), ..Call::new("", guess_name(body), json!({})) }];
    // A marker that is followed by words is only being talked about.
    let looks_like_a_call = body.is_empty() || body.starts_with(['{', '[', '<']) || reader.rest.len() + 64 < body.len();
    match read {
        Ok(calls) => {
            reader.eat(HERMES.1);
            Some((calls, reader.rest))
        }
        Err(Fault::EndsEarly) if looks_like_a_call || body.contains(['{', '(']) => {
            Some((broken(CUT_OFF.to_owned()), ""))
        }
        Err(_) if looks_like_a_call && !body.starts_with(HERMES.1) => {
            let (inside, after) = body.split_once(HERMES.1).unwrap_or((body, ""));
            Some((broken(not_an_object(inside, "the call is malformed")), after))
        }
        Err(_) => None,
    }
}

/// One or more calls, with or without brackets round them all.
fn call_list(reader: &mut Reader<'_>) -> Result<Vec<Call>, Fault> {
    let is_bracketed = reader.eat("[");
    let mut calls = vec![one_call(reader)?];
    while (is_bracketed && reader.eat(",")) || reader.eat(";") || reader.rest.trim_start().starts_with('{') {
        calls.push(one_call(reader)?);
    }
    match is_bracketed && !reader.eat("]") {
        false => Ok(calls),
        true if reader.rest.is_empty() => Err(Fault::EndsEarly),
        true => Err(Fault::Malformed),
    }
}

/// `{"name": …, "arguments": …}`, `name(key=value)` or `name[ARGS]{…}`.
fn one_call(reader: &mut Reader<'_>) -> Result<Call, Fault> {
    if reader.rest.trim_start().starts_with('{') {
        let mut object = reader.value()?;
        let call = if object["function"].is_object() { &mut object["function"] } else { &mut object };
        let name = call["name"].as_str().ok_or(Fault::Malformed)?.to_owned();
        let arguments = ["arguments", "parameters"].into_iter().find_map(|key| call.get(key).cloned());
        // With other fields and no arguments, it is some object that happens to have a name.
        let is_only_a_name = call.as_object().is_some_and(|fields| fields.len() == 1);
        return Ok(Call::new("", name, arguments.or(is_only_a_name.then(|| json!({}))).ok_or(Fault::Malformed)?));
    }
    let name = reader.word()?;
    let arguments = if reader.eat("[ARGS]") || reader.rest.starts_with('{') {
        reader.value()?
    } else {
        reader.keyword_arguments()?
    };
    Ok(Call::new("", name, arguments))
}

/// After `<function=`: the name, then `<parameter=key>value</parameter>`s or one JSON object.
fn function(reader: &mut Reader<'_>) -> Result<Call, Fault> {
    let name = up_to(reader, ">")?.trim();
    let mut fields = Map::new();
    while reader.eat("<parameter=") {
        let key = up_to(reader, ">")?.trim();
        let value = up_to(reader, "</parameter>")?;
        // The form puts each value on lines of its own. Any other blank space belongs to the value.
        let value = value.strip_prefix('\n').map_or(value, |value| value.strip_suffix('\n').unwrap_or(value));
        fields.insert(key.to_owned(), value.into());
    }
    let arguments =
        if fields.is_empty() && reader.rest.starts_with('{') { reader.value()? } else { Value::Object(fields) };
    if reader.eat("</function>") || reader.rest.starts_with(HERMES.1) {
        Ok(Call::new("", name, arguments))
    } else if reader.rest.contains('>') {
        Err(Fault::Malformed)
    } else {
        Err(Fault::EndsEarly)
    }
}

fn up_to<'a>(reader: &mut Reader<'a>, end: &str) -> Result<&'a str, Fault> {
    let (before, after) = reader.rest.split_once(end).ok_or(Fault::EndsEarly)?;
    reader.rest = after;
    Ok(before)
}

/// The name in a call that cannot be read, so that its error can stand under the right tool.
fn guess_name(body: &str) -> String {
    let start = crate::base::text::head(body, 200);
    let after_label = start.split_once("name").or(start.split_once(FUNCTION)).map_or(start, |(_, after)| after);
    let mut words = after_label.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    names::valid_name(words.find(|word| !word.is_empty()).unwrap_or_default())
}
