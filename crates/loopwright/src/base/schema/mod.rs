//! JSON Schemas, for the arguments of tools and for typed answers.

#[cfg_attr(not(feature = "schema"), path = "parsing.rs")]
mod validation;

use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform, transform_subschemas};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::base::error::{Error, Result};
use validation::Validator;

/// Written out, the references of a type that holds itself would never end.
const MOST_REFERENCES: usize = 200;

/// A JSON Schema that values can be checked against.
#[derive(Debug, Clone)]
pub struct Schema(Arc<(Value, OnceLock<Result<Validator, String>>)>, Option<Parser>);

/// Says why a value cannot be read as some type, if it cannot.
pub(crate) type Parser = fn(&Value) -> Option<String>;

impl Schema {
    /// Takes a schema, and checks that it is one.
    pub fn new(json: Value) -> Result<Self> {
        let schema = Self::unchecked(json);
        match schema.validator() {
            Ok(_) => Ok(schema),
            Err(problem) => Err(Error::usage(format!("not a valid JSON Schema: {problem}"))),
        }
    }

    /// As [`new`](Self::new), for one that another language has derived from a type. It is tidied as ours are.
    pub fn derived(json: Value) -> Result<Self> {
        let Ok(mut schema) = schemars::Schema::try_from(json.clone()) else { return Self::new(json) };
        let (mut inlined, mut references_left) = (schema.clone(), Some(MOST_REFERENCES));
        inlined.remove("$defs");
        inline(&mut inlined, &json, &mut references_left);
        if references_left.is_some() {
            schema = inlined;
        }
        RecursiveTransform(simplify).transform(&mut schema);
        Self::new(schema.to_value())
    }

    /// The schema of a type.
    pub fn of<T: JsonSchema>() -> Self {
        Self::unchecked(derive::<T>())
    }

    /// The schema of a type, in the form that services take for a tool's arguments.
    pub fn of_arguments<A: JsonSchema>() -> Self {
        let mut json = derive::<A>();
        if let Some(root) = json.as_object_mut() {
            // The tool has its own description, and some services refuse an object without `properties`.
            root.shift_remove("description");
            root.entry("properties").or_insert(json!({}));
            // A tool that takes `serde_json::Value` has no type, and one that takes `()` the wrong one.
            root.entry("type").or_insert(json!("object"));
        }
        Self::unchecked(json)
    }

    fn unchecked(json: Value) -> Self {
        Self(Arc::new((json, OnceLock::new())), None)
    }

    /// A type can refuse what its schema lets through, such as a date that does not exist.
    pub(crate) fn read_as<T: DeserializeOwned>(self) -> Self {
        Self(self.0, Some(|value| T::deserialize(value).err().map(|error| error.to_string())))
    }

    pub(crate) fn parser(&self) -> Option<Parser> {
        self.1
    }

    /// The schema itself.
    pub fn json(&self) -> &Value {
        &self.0.0
    }
}

/// References are inlined because some servers drop them without a word.
fn derive<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.with_transform(RecursiveTransform(simplify)).into_generator().into_root_schema_for::<T>().to_value()
}

/// Writes references out. `references_left` becomes `None` if they are too many, or if one leads nowhere.
fn inline(schema: &mut schemars::Schema, root: &Value, references_left: &mut Option<usize>) {
    // OpenAPI's hint on a union names the definitions, and checks nothing.
    schema.remove("discriminator");
    if let Some(reference) = schema.remove("$ref") {
        let target = reference.as_str().and_then(|path| root.pointer(path.strip_prefix('#')?)?.as_object());
        *references_left = target.and(*references_left).and_then(|left| left.checked_sub(1));
        let Some(target) = target.filter(|_| references_left.is_some()) else { return };
        for (keyword, value) in target {
            schema.ensure_object().entry(keyword).or_insert_with(|| value.clone());
        }
        return inline(schema, root, references_left);
    }
    transform_subschemas(&mut |inner: &mut schemars::Schema| inline(inner, root, references_left), schema);
}

/// Removes what costs tokens on every step and tells a model nothing.
fn simplify(schema: &mut schemars::Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.shift_remove("title");
    let is_number_format =
        |format: &str| ["int", "uint", "float", "double"].iter().any(|kind| format.starts_with(kind));
    schema.retain(|key, value| match key.as_str() {
        "format" => !value.as_str().is_some_and(is_number_format),
        "default" => !value.is_null(),
        _ => true,
    });
    // An optional field is left out, not sent as null: lists of types trouble several services.
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    for (name, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        if let Some([kind, null]) = property["type"].as_array().map(Vec::as_slice)
            && null == "null"
            && !required.contains(&json!(name))
        {
            property["type"] = kind.clone();
        }
    }
}
