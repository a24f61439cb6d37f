//! Schemas, bent to what servers take. Calls and answers are still checked against the original.

use loopwright_core::ToolSpec;
use serde_json::{Map, Value, json};

use super::{SCHEMA_KEYWORDS, add_fields, list, text};
use crate::model::Request;
use crate::model::remote::KnownModel;

/// Ollama drops these from a schema without a word, so they go into its description.
const LOST_ON_OLLAMA: &[&str] =
    &["default", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "pattern"];

/// Written out, references to references could grow without bound.
const MOST_REFERENCES: usize = 100;

/// The root must be an object with `properties` and no alternatives, so theirs are offered side by side.
pub(super) fn parameters(tool: &ToolSpec, request: &Request) -> Value {
    let mut root = tool.parameters.as_object().cloned().unwrap_or_default();
    let alternatives = ["oneOf", "anyOf", "allOf"].map(|keyword| root.shift_remove(keyword).unwrap_or_default());
    root.insert("type".into(), "object".into());
    if let Value::Object(properties) = root.entry("properties").or_insert_with(|| json!({})) {
        let offered =
            alternatives.iter().flat_map(list).filter_map(|alternative| alternative["properties"].as_object());
        for (name, schema) in offered.flatten() {
            properties.entry(name).or_insert_with(|| schema.clone());
        }
    }
    let mut root = root.into();
    give_arrays_items(&mut root);
    if request.has_refused(SCHEMA_KEYWORDS) {
        for_ollama(&mut root);
        return plainest(&root);
    }
    root
}

/// What every server takes: one type for each value, with its description, choices, items or properties.
fn plainest(schema: &Value) -> Value {
    let alternatives = ["anyOf", "allOf"].into_iter().flat_map(|keyword| list(&schema[keyword]));
    if let Some(first) = alternatives.into_iter().find(|one| one["type"] != "null").filter(|_| schema["type"].is_null())
    {
        let mut plain = plainest(first);
        add_fields(&mut plain, schema.get("description").map(|text| json!({"description": text})).as_ref());
        return plain;
    }
    let mut types = [&schema["type"]].into_iter().chain(list(&schema["type"])).filter_map(Value::as_str);
    let implied = if schema["properties"].is_object() { "object" } else { "string" };
    let mut plain = json!({"type": types.find(|kind| *kind != "null").unwrap_or(implied)});
    if schema["description"].is_string() {
        plain["description"] = schema["description"].clone();
    }
    match text(&plain["type"]) {
        "string" if list(&schema["enum"]).iter().any(Value::is_string) => {
            plain["enum"] = list(&schema["enum"]).iter().filter(|choice| choice.is_string()).cloned().collect();
        }
        "array" => plain["items"] = plainest(&schema["items"]),
        "object" => {
            let properties = schema["properties"].as_object().into_iter().flatten();
            plain["properties"] = properties.map(|(name, inner)| (name, plainest(inner))).collect();
            let required =
                list(&schema["required"]).iter().filter(|name| schema["properties"].get(text(name)).is_some());
            plain["required"] = required.cloned().collect();
        }
        _ => {}
    }
    plain
}

/// OpenAI and Gemini refuse a whole request for one array that does not say what it holds.
fn give_arrays_items(schema: &mut Value) {
    let Value::Object(fields) = schema else { return };
    if fields.get("type").is_some_and(|kind| kind == "array" || list(kind).contains(&json!("array"))) {
        fields.entry("items").or_insert_with(|| json!({}));
    }
    for (keyword, inner) in fields {
        match (keyword.as_str(), inner) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(give_arrays_items);
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(each)) => {
                each.iter_mut().for_each(give_arrays_items)
            }
            ("items" | "additionalProperties", inner) => give_arrays_items(inner),
            _ => {}
        }
    }
}

/// The answer's schema for OpenAI, which takes any whose root is a plain object.
pub(super) fn open_answer(request: &Request, known: &KnownModel) -> Option<Value> {
    let mut schema = request.answer_schema.clone().filter(|_| known.takes_answer_schema != Some(false))?;
    give_arrays_items(&mut schema);
    let has_alternatives = ["oneOf", "anyOf", "allOf", "enum", "not"].iter().any(|word| schema.get(word).is_some());
    (schema["type"] == "object" && schema["properties"].is_object() && !has_alternatives).then_some(schema)
}

/// The answer's schema for a vendor that makes a grammar of it: with no references, limits or unnamed properties.
pub(super) fn closed_answer(request: &Request, known: &KnownModel) -> Option<Value> {
    let root = request.answer_schema.as_ref().filter(|_| known.takes_answer_schema == Some(true))?;
    close(root, root, &mut { MOST_REFERENCES }).filter(|closed| closed["type"] == "object")
}

/// `None` if a grammar could not say it, and would rule out answers that are wanted: a map, a tuple, a tree.
fn close(schema: &Value, root: &Value, references_left: &mut usize) -> Option<Value> {
    let has = |keywords: &[&str]| keywords.iter().any(|keyword| schema.get(keyword).is_some());
    if has(&["allOf", "prefixItems", "patternProperties", "if", "dependentSchemas"]) {
        return None;
    }
    let kept = ["type", "description", "enum"].into_iter().filter_map(|word| Some((word, schema.get(word)?.clone())));
    let mut closed: Value = kept.collect();
    if has(&["$ref", "anyOf", "oneOf"]) && has(&["properties", "items"]) {
        return None;
    } else if let Some(reference) = schema["$ref"].as_str() {
        *references_left = references_left.checked_sub(1)?;
        return close(root.pointer(reference.strip_prefix('#')?)?, root, references_left);
    } else if let Some(Value::Array(alternatives)) = schema.get("anyOf").or(schema.get("oneOf")) {
        let alternatives = alternatives.iter().map(|alternative| close(alternative, root, references_left));
        return Some(json!({"anyOf": alternatives.collect::<Option<Value>>()?}));
    } else if let Some(only) = schema.get("const") {
        closed["enum"] = json!([only]);
    }
    let may_be = |kind: &str| schema["type"] == kind || list(&schema["type"]).contains(&json!(kind));
    if may_be("array") {
        closed["items"] = close(schema.get("items")?, root, references_left)?;
    }
    if may_be("object") {
        let properties = schema["properties"].as_object().filter(|properties| !properties.is_empty())?;
        let required = list(&schema["required"]);
        let wants_more = schema.get("additionalProperties").is_some_and(|more| *more != false);
        if wants_more || !required.iter().all(|name| properties.contains_key(text(name))) {
            return None;
        }
        let properties = properties.iter().map(|(name, inner)| Some((name, close(inner, root, references_left)?)));
        closed["properties"] = properties.collect::<Option<Value>>()?;
        (closed["required"], closed["additionalProperties"]) = (required.into(), false.into());
    }
    let has_plain_values = list(&closed["enum"]).iter().all(|value| !value.is_object() && !value.is_array());
    (has(&["type", "enum", "const"]) && has_plain_values).then_some(closed)
}

/// A tool in the shape of Chat Completions, which Ollama shares.
pub(super) fn function(name: &str, tool: &ToolSpec, parameters: Value) -> Value {
    json!({"type": "function", "function": {"name": name, "description": tool.description, "parameters": parameters}})
}

/// Says the same with the few keywords that Ollama keeps.
pub(super) fn for_ollama(schema: &mut Value) {
    let root = schema.clone();
    let mut references_left = MOST_REFERENCES;
    simplify(schema, &root, &mut Vec::new(), &mut references_left);
    schema
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|name, _| name != "$defs" && name != "definitions"));
}

/// `open` are the references that `schema` lies inside. One that comes round again is left at "anything".
fn simplify(schema: &mut Value, root: &Value, open: &mut Vec<String>, references_left: &mut usize) {
    if let Some(Value::String(reference)) = schema.as_object_mut().and_then(|fields| fields.shift_remove("$ref"))
        && let Some(target) = reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer))
        && !open.contains(&reference)
        && *references_left > 0
    {
        let beside = std::mem::replace(schema, target.clone());
        add_fields(schema, Some(&beside));
        *references_left -= 1;
        open.push(reference);
        simplify(schema, root, open, references_left);
        return drop(open.pop());
    }
    let Value::Object(fields) = schema else {
        // It cannot read `true`, the schema that allows anything.
        *schema = json!({});
        return;
    };
    if let Some(alternatives) = fields.shift_remove("oneOf") {
        fields.insert("anyOf".into(), alternatives);
    }
    if let Some(only) = fields.shift_remove("const") {
        fields.insert("enum".into(), json!([only]));
    }
    describe_limits(fields);
    let mut go_into = |inner: &mut Value| simplify(inner, root, open, references_left);
    for (keyword, inner) in fields {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(&mut go_into),
            ("anyOf", Value::Array(alternatives)) => alternatives.iter_mut().for_each(&mut go_into),
            ("items", items) => go_into(items),
            _ => {}
        }
    }
}

fn describe_limits(fields: &mut Map<String, Value>) {
    let stated =
        |keyword: &&str| Some(format!("{keyword} {}", fields.shift_remove(*keyword).filter(|limit| !limit.is_null())?));
    let limits: Vec<String> = LOST_ON_OLLAMA.iter().filter_map(stated).collect();
    if !limits.is_empty() {
        let description = fields.entry("description").or_insert(Value::Null);
        *description = format!("{} ({})", text(description), limits.join(", ")).trim_start().into();
    }
}
