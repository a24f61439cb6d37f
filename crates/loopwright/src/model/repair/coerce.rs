//! Values of the wrong type, converted only where the schema asks for it.

use serde_json::Value;

use super::Repairs;
use super::literal;

/// `place` is the path of `value` within the arguments, for the trace.
pub(super) fn to_schema(value: &mut Value, schema: &Value, place: &str, repairs: &mut Repairs) {
    let wanted = types(schema);
    if !wanted.is_empty()
        && !wanted.iter().any(|kind| is_a(value, kind))
        && let Some((kind, converted)) = wanted.iter().find_map(|kind| Some((kind, convert(value, kind)?)))
    {
        repairs.note(format!("converted `{}` to {kind}", place.trim_start_matches('/')));
        *value = converted;
    }
    match value {
        Value::Object(fields) => {
            let is_required =
                |name: &str| schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
            // Many models write null for a field that they mean to leave out.
            fields.retain(|name, field| {
                let wanted = types(&schema["properties"][name]);
                !field.is_null() || is_required(name) || wanted.is_empty() || wanted.contains(&"null")
            });
            for (name, field) in fields {
                to_schema(field, &schema["properties"][name], &format!("{place}/{name}"), repairs);
            }
        }
        Value::Array(items) if schema["items"].is_object() => {
            for item in items {
                to_schema(item, &schema["items"], place, repairs);
            }
        }
        _ => {}
    }
}

/// The types that a schema allows; none if it does not say.
fn types(schema: &Value) -> Vec<&str> {
    match (&schema["type"], schema["anyOf"].as_array().or(schema["oneOf"].as_array())) {
        (Value::String(kind), _) => vec![kind],
        (Value::Array(kinds), _) => kinds.iter().filter_map(Value::as_str).collect(),
        (_, Some(choices)) if choices.iter().all(|choice| !types(choice).is_empty()) => {
            choices.iter().flat_map(types).collect()
        }
        _ => Vec::new(),
    }
}

fn is_a(value: &Value, kind: &str) -> bool {
    match kind {
        "string" => value.is_string(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        _ => value.is_null(),
    }
}

fn convert(value: &Value, kind: &str) -> Option<Value> {
    match (value, kind) {
        // Not a fraction: `1.10` was read as 1.1, and what was written is gone.
        (Value::Number(number), "string") => (!number.is_f64()).then(|| number.to_string().into()),
        (Value::Bool(flag), "string") => Some(flag.to_string().into()),
        (Value::Number(number), "integer") => number
            .as_f64()
            .filter(|number| number.fract() == 0.0 && number.abs() < 9e15)
            .map(|whole| (whole as i64).into()),
        (Value::String(text), _) => {
            let read = literal::whole(text).ok().filter(|read| !read.is_string())?;
            if is_a(&read, kind) { Some(read) } else { convert(&read, kind) }
        }
        _ => None,
    }
}
