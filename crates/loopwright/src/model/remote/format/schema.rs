//! Tool schemas, bent to what servers take. The gate still checks calls against the original.

use loopwright_core::ToolSpec;
use serde_json::{Map, Value, json};

use super::{add_fields, list, text};

/// Ollama drops these from a schema without a word, so they go into its description.
const LOST_ON_OLLAMA: &[&str] =
    &["default", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "pattern"];

/// Written out, references to references could grow without bound.
const MOST_REFERENCES: usize = 100;

/// The root must be an object with `properties` and no alternatives, so theirs are offered side by side.
pub(super) fn parameters(tool: &ToolSpec) -> Value {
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
    root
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

/// A tool in the shape of Chat Completions, which Ollama shares.
pub(super) fn function(tool: &ToolSpec, parameters: Value) -> Value {
    json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": parameters}})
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
