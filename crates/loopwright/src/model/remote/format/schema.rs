//! Tool schemas, bent to what servers take. The gate still checks calls against the original.

use loopwright_core::ToolSpec;
use serde_json::{Map, Value, json};

use super::{list, text};

/// Ollama drops these from a schema without a word, so they go into its description.
const LOST_ON_OLLAMA: &[&str] =
    &["default", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "pattern"];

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
    root.into()
}

/// A tool in the shape of Chat Completions, which Ollama shares.
pub(super) fn function(tool: &ToolSpec, parameters: Value) -> Value {
    json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": parameters}})
}

/// Says the same with the few keywords that Ollama keeps.
pub(super) fn for_ollama(schema: &mut Value) {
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
    for (keyword, inner) in fields {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(for_ollama),
            ("anyOf", Value::Array(alternatives)) => alternatives.iter_mut().for_each(for_ollama),
            ("items", items) => for_ollama(items),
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
