//! What stands in for `validation.rs` without the cargo feature `schema`: a value fits if it can be read as its type.

use serde_json::Value;

use super::Schema;

const NEEDS_THE_FEATURE: &str = "which takes loopwright's cargo feature `schema` to check";
/// What a schema can say beyond a type.
const BOUNDS: &str =
    "pattern minLength maxLength minItems maxItems minimum maximum exclusiveMinimum exclusiveMaximum multipleOf";
/// The bounds of Rust's small integers.
const OF_TYPES: [i64; 7] = [0, 255, 65535, -128, 127, -32768, 32767];

#[derive(Debug)]
pub(super) enum Validator {}

impl Schema {
    pub(super) fn validator(&self) -> Result<Validator, String> {
        Err(format!("it is not derived from a type, {NEEDS_THE_FEATURE}"))
    }

    /// What is wrong with `value`, or `None` if it fits.
    pub fn problems(&self, value: &Value) -> Option<String> {
        self.parser().map_or_else(|| self.why_unenforced(), |parser| parser(value))
    }

    /// Why this build could not hold values to it.
    pub(crate) fn why_unenforced(&self) -> Option<String> {
        let what = bound_in(self.json()).or(self.parser().is_none().then_some("no type to be read as"))?;
        Some(format!("has {what} in its schema, {NEEDS_THE_FEATURE}"))
    }
}

fn bound_in(json: &Value) -> Option<&str> {
    let is_bound = |(name, value): &(&String, &Value)| {
        let is_of_a_type =
            ["minimum", "maximum"].contains(&name.as_str()) && value.as_i64().is_some_and(|it| OF_TYPES.contains(&it));
        crate::base::text::is_among(name, BOUNDS) && !value.is_object() && !is_of_a_type
    };
    match json {
        Value::Object(fields) => {
            fields.iter().find(is_bound).map(|(name, _)| name.as_str()).or_else(|| fields.values().find_map(bound_in))
        }
        Value::Array(items) => items.iter().find_map(bound_in),
        _ => None,
    }
}
