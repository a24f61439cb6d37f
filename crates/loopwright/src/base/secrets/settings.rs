//! Finding the secrets in a file of settings, whether it is a `.env`, INI, TOML, YAML or XML.

use std::ops::Range;

use super::SHORTEST_KEY;
use super::judge::{place_of, secret_parts, secrets_within};

/// One secret in a text.
pub(crate) struct Secret {
    /// The setting that holds it.
    pub name: String,
    pub place: Range<usize>,
    /// From the start of its setting to its end.
    pub with_name: Range<usize>,
}

impl Secret {
    /// Whether it can be redacted wherever it occurs, without garbling ordinary text.
    pub fn is_distinctive(&self, text: &str) -> bool {
        let value = &text[self.place.clone()];
        let is_one_word = value.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        value.len() >= SHORTEST_KEY && (!is_one_word || value.len() >= 2 * SHORTEST_KEY)
    }
}

pub(crate) fn in_variable(name: &str, value: &str) -> Vec<Secret> {
    let secret = |place: Range<usize>| Secret { name: name.to_owned(), with_name: 0..place.end, place };
    secret_parts(name, value).into_iter().map(secret).collect()
}

/// Comments are searched too, because old keys are often kept in them.
pub(crate) fn in_settings(text: &str) -> Vec<Secret> {
    let (mut secrets, mut done) = (Vec::new(), 0);
    for line in text.split(['\r', '\n']) {
        let whole = place_of(line, text);
        if whole.start < done {
            continue;
        }
        let (name, value, parts) = match setting(line, &text[whole.start..]) {
            Some((name, value)) => (name, value, secret_parts(name, value)),
            None => ("", line, secrets_within(line)),
        };
        let (start, value) = (whole.end - line.trim_start().len(), place_of(value, text));
        let remark = value.end..whole.end.max(value.end);
        let in_value = parts.into_iter().map(|part| (value.start, part));
        let in_remark = secrets_within(&text[remark.clone()]).into_iter().map(|part| (remark.start, part));
        for (offset, part) in in_value.chain(in_remark) {
            let name =
                name.rsplit([':', ' ']).next().filter(|name| !name.is_empty()).unwrap_or("a password").to_owned();
            secrets.push(Secret {
                name,
                place: offset + part.start..offset + part.end,
                with_name: start..offset + part.end,
            });
        }
        done = value.end;
    }
    secrets
}

/// `text` with something else in the place of each secret.
pub(crate) fn replaced(text: &str, secrets: &[Secret], stand_in: impl Fn(&Secret) -> String) -> String {
    let mut text = text.to_owned();
    secrets.iter().rev().for_each(|secret| text.replace_range(secret.place.clone(), &stand_in(secret)));
    text
}

/// The name and the value of a line. `rest` starts with the line, and is needed for a value that goes on after it.
fn setting<'a>(line: &'a str, rest: &'a str) -> Option<(&'a str, &'a str)> {
    let bare = line.trim_start_matches(|letter: char| letter.is_whitespace() || "#;\u{feff}".contains(letter));
    let is_comment = line.trim_start().starts_with(['#', ';']);
    if let Some((tag, inner)) = bare.split_once("</").and_then(|(start, _)| start.rsplit_once('<')?.1.split_once('>')) {
        return Some((tag, inner));
    }
    let bare = bare.strip_prefix("export ").unwrap_or(bare);
    // Yarn's first format has only a space between the two.
    let spaced = bare.find(" \"").filter(|_| !is_comment && !bare.starts_with('['));
    let end = [bare.find('='), bare.find(": ")].into_iter().flatten().min().or(spaced)?;
    let (name, value) = (bare[..end].trim().trim_matches(['"', '\'']), bare[end + 1..].trim());
    if name.contains("://") || name.contains('@') && name.contains(' ') {
        return None;
    }
    let onwards = if is_comment { value } else { &rest[place_of(value, rest).start..] };
    let unquoted = || value.split(" #").next().unwrap_or(value).trim_end();
    let private_key = || Some(&onwards[..onwards.find("-----END")?]).filter(|_| value.starts_with("-----BEGIN"));
    Some((name, quoted(onwards).filter(|_| !value.is_empty()).or_else(private_key).unwrap_or_else(unquoted)))
}

fn quoted(text: &str) -> Option<&str> {
    let quote = ["\"\"\"", "\"", "'", "`"].into_iter().find(|quote| text.starts_with(quote))?;
    let inner = &text[quote.len()..];
    let (end, _) = inner.match_indices(quote).find(|(at, _)| !inner[..*at].ends_with('\\'))?;
    // Anything else after it means that this quote opens another value, and ours was never closed.
    let after = inner[end + quote.len()..].split(['\r', '\n']).next().unwrap_or_default().trim();
    (after.is_empty() || after.starts_with(['#', ',', ';'])).then_some(&inner[..end])
}
