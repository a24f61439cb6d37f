//! From whatever a server sent as arguments to the object that was meant.

use loopwright_core::Call;
use serde_json::{Value, json};

use super::literal::{self, Fault};
use super::{Repairs, refuse};
use crate::base::text::one_line;

pub(super) const CUT_OFF: &str = "This call was cut off before its end, so it was not run. Call again and send less: \
                                  for a long file, write a first part and add the rest in further calls.";

pub(super) fn read(call: &mut Call, may_be_cut: bool, repairs: &mut Repairs) {
    match object_in(call.arguments.take(), may_be_cut, 2, repairs) {
        Ok(object) => call.arguments = object,
        Err(problem) => refuse(call, problem),
    }
}

fn object_in(arguments: Value, may_be_cut: bool, layers: u8, repairs: &mut Repairs) -> Result<Value, String> {
    let text = match arguments {
        Value::Object(_) => return within_depth(arguments),
        Value::Null => String::new(),
        Value::String(text) if layers > 0 => text,
        other => return Err(not_an_object(&other.to_string(), "they are not an object")),
    };
    if text.trim().is_empty() {
        return if may_be_cut { Err(CUT_OFF.to_owned()) } else { Ok(json!({})) };
    }
    if layers == 1 {
        repairs.note("decoded arguments that were encoded twice");
    }
    let value = match serde_json::from_str(&text) {
        Ok(value) => value,
        Err(_) if may_be_cut => return Err(CUT_OFF.to_owned()),
        // Servers mislabel a cut as a normal end, so text that stops early is taken as cut whatever they say.
        Err(strict) => match literal::whole(super::prose::unfenced(&text).unwrap_or(&text)) {
            Ok(value) => {
                repairs.note("read arguments that were nearly JSON");
                value
            }
            Err(Fault::EndsEarly) => return Err(CUT_OFF.to_owned()),
            Err(Fault::Malformed) => return Err(not_an_object(&text, &strict.to_string())),
        },
    };
    object_in(value, false, layers - 1, repairs)
}

/// The journal nests arguments a few levels deeper, and must be able to read back what it writes.
fn within_depth(arguments: Value) -> Result<Value, String> {
    fn is_too_deep(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels == 0 || items.iter().any(|item| is_too_deep(item, levels - 1)),
            Value::Object(fields) => levels == 0 || fields.values().any(|field| is_too_deep(field, levels - 1)),
            _ => false,
        }
    }
    if is_too_deep(&arguments, literal::DEEPEST) {
        return Err(format!("The arguments are nested more than {} deep. Send something flatter.", literal::DEEPEST));
    }
    Ok(arguments)
}

pub(super) fn not_an_object(text: &str, why: &str) -> String {
    format!(
        "The arguments could not be read as JSON ({why}): {}\nCall again with one valid JSON object.",
        one_line(text, 200)
    )
}
