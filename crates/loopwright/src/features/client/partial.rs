//! Reading JSON that has not ended yet.

use serde_json::Value;

/// The object or array that `text` has begun, with as much as can be read of it. An unfinished string counts as far
/// as it has come. An unfinished name, number or literal does not, because it could still become another.
pub fn partial_json(text: &str) -> Option<Value> {
    let text = &text[text.find(['{', '['])?..];
    // The closing brackets that are owed, and the latest place where adding them gives whole JSON.
    let (mut owed, mut whole) = (Vec::new(), (0, Vec::new()));
    let (mut in_string, mut is_escaped, mut is_name) = (false, false, false);
    for (place, byte) in text.bytes().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' if in_string => is_escaped = true,
            b'"' => {
                in_string = !in_string;
                if !in_string && !is_name {
                    whole = (place + 1, owed.clone());
                }
            }
            _ if in_string => {}
            b'{' | b'[' => {
                owed.push(if byte == b'{' { '}' } else { ']' });
                (whole, is_name) = ((place + 1, owed.clone()), byte == b'{');
            }
            b'}' | b']' => {
                owed.pop();
                whole = (place + 1, owed.clone());
            }
            b',' => (whole, is_name) = ((place, owed.clone()), owed.last() == Some(&'}')),
            b':' => is_name = false,
            _ => {}
        }
        // The parser goes no deeper either.
        if owed.is_empty() || owed.len() > 128 {
            break;
        }
    }
    let closed = |start: &str, quote: &str, owed: &[char]| {
        serde_json::from_str(&format!("{start}{quote}{}", String::from_iter(owed.iter().rev()))).ok()
    };
    // The string may end within an escape, or between the two that make one character.
    let ends = [text.len()].into_iter().chain(text.rmatch_indices('\\').take(2).map(|(place, _)| place));
    let mut ends = ends.filter(|end| in_string && !is_name && *end > whole.0);
    ends.find_map(|end| closed(&text[..end], "\"", &owed)).or_else(|| closed(&text[..whole.0], "", &whole.1))
}
