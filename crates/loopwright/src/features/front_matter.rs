//! The fields between two lines of `---` at the top of a Markdown file.
//!
//! They are meant to be YAML, and often are not: a description has a colon in it or runs on for paragraphs, and a glob
//! starts with `*`. So each field is cut out by its name, and only one in quotes or in block form is given to YAML.

use std::collections::BTreeMap;

use toml::de::{DeTable, DeValue};

use loopwright::text::is_among;

const QUOTES: [char; 6] = ['"', '\'', '“', '”', '‘', '’'];
/// The fields that hold sentences.
const PROSE: &str = "description whentouse";
/// The fields that end a description which has run on. Any other `Word:` in it, as in `user: "Hello"`, is part of it.
const KNOWN: &str = "name description whentouse tools allowedtools disallowedtools model color permissionmode maxturns \
                     skills hooks mcpservers memory isolation readonly permission argumenthint arguments paths globs \
                     alwaysapply applyto disablemodelinvocation userinvocable agent effort background license metadata";

/// A file's fields. Their names are in lower case, without `-` and `_`.
#[derive(Default)]
pub(crate) struct Fields(BTreeMap<String, Field>);

enum Field {
    /// All that follows the colon, up to the next field.
    Written(String),
    Parsed(String),
}

impl Fields {
    /// The fields at the top of a TOML file.
    pub fn of_toml(text: &str) -> Result<Self, String> {
        let table = DeTable::parse(text).map_err(|error| format!("it is not valid TOML: {}", error.message()))?;
        let field = |value: &DeValue<'_>| match value {
            DeValue::String(text) => text.to_string(),
            DeValue::Boolean(is_on) => is_on.to_string(),
            other => other.type_str().to_owned(),
        };
        let fields =
            table.get_ref().iter().map(|(name, value)| (key(name.get_ref()), Field::Parsed(field(value.get_ref()))));
        Ok(Self(fields.collect()))
    }

    /// Whether the field is there, with a value.
    pub fn has(&self, name: &str) -> bool {
        self.text(name).is_some()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        let text = match self.0.get(name)? {
            Field::Parsed(text) => text.trim().to_owned(),
            Field::Written(written) => scalar(written, is_among(name, PROSE)),
        };
        Some(text).filter(|text| !["", "~", "null"].contains(&text.as_str()))
    }

    /// `None` also for a value that is neither yes nor no.
    pub fn flag(&self, name: &str) -> Option<bool> {
        let word = self.text(name)?.to_lowercase();
        [("true yes on 1", true), ("false no off 0", false)]
            .iter()
            .find(|(words, _)| is_among(&word, words))
            .map(|it| it.1)
    }

    /// Whether a restriction is turned on. A value that makes no sense turns it on.
    pub fn restricts(&self, name: &str) -> bool {
        self.has(name) && self.flag(name) != Some(false)
    }

    /// A list in either of YAML's forms, or with commas alone.
    pub fn list(&self, name: &str) -> Option<Vec<String>> {
        let text = self.text(name)?;
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(&text);
        let lines = bare.lines().map(|line| line.trim().strip_prefix("- ").unwrap_or(line.trim()));
        let items = lines.flat_map(|line| split_outside_brackets(line, |letter| letter == ','));
        Some(items.map(|item| item.trim_matches(QUOTES).trim().to_owned()).filter(|item| !item.is_empty()).collect())
    }
}

/// The fields, if there are any, and the text after them.
pub(crate) fn split(text: &str) -> Result<(Option<Fields>, &str), String> {
    let mut start = text.trim_start_matches('\u{feff}').trim_start();
    while let Some((_, rest)) = start.strip_prefix("<!--").and_then(|comment| comment.split_once("-->")) {
        start = rest.trim_start();
    }
    let is_fence = |line: &str| line.trim().len() >= 3 && line.trim().chars().all(|mark| mark == '-');
    let mut lines = start.split_inclusive('\n');
    let Some(opening) = lines.next().filter(|line| is_fence(line)) else { return Ok((None, text)) };
    let first = lines.clone().find(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    let (margin, mut done) = (first.map_or(0, indent), opening.len());

    let (mut fields, mut has_run_on) = (Vec::<(String, String)>::new(), false);
    for line in lines {
        done += line.len();
        let is_at_margin = indent(line) <= margin && !line.trim().is_empty();
        if is_at_margin && is_fence(line) {
            // Of two with one name, the first counts.
            let fields = fields.into_iter().rev().map(|(name, written)| (name, Field::Written(written)));
            return Ok((Some(Fields(fields.collect())), &start[done..]));
        }
        let line = line.replace('\u{a0}', " ");
        let prose = fields.last().filter(|(name, _)| is_among(name, PROSE)).map(|(_, written)| written.trim_end());
        let is_in_prose = prose.is_some_and(|prose| has_run_on || prose.ends_with(':'));
        let starts_a_field = |(name, _): &(&str, &str)| {
            let is_name = name
                .trim()
                .trim_matches(QUOTES)
                .chars()
                .all(|letter| letter.is_alphanumeric() || "-_".contains(letter));
            is_at_margin && is_name && !name.trim().starts_with('-') && (!is_in_prose || is_among(&key(name), KNOWN))
        };
        match (line.split_once(':').filter(starts_a_field), fields.last_mut()) {
            (Some((name, value)), _) => {
                fields.push((key(name), value.to_owned()));
                has_run_on = false;
            }
            _ if is_at_margin && !has_run_on && line.trim_start().starts_with('#') => {}
            (None, Some((_, written))) => {
                *written += &line;
                has_run_on |= is_at_margin;
            }
            (None, None) => {}
        }
    }
    if fields.is_empty() { Ok((None, text)) } else { Err("its front matter has no end; add a line of ---".to_owned()) }
}

/// What stands for a missing description: the first line that is no heading, or else the first.
pub(crate) fn first_words(body: &str) -> &str {
    let mut lines = body.lines().map(str::trim).filter(|line| !line.is_empty());
    lines
        .clone()
        .find(|line| !line.starts_with('#'))
        .or(lines.next())
        .unwrap_or_default()
        .trim_start_matches(['#', ' '])
}

/// The parts of `text` between the separators that stand outside any `(…)` or `{…}`.
pub(crate) fn split_outside_brackets(text: &str, is_separator: fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let parts = text.split(move |letter| {
        depth = (depth + usize::from("({".contains(letter))).saturating_sub(usize::from(")}".contains(letter)));
        depth == 0 && is_separator(letter)
    });
    parts.map(str::trim).filter(|part| !part.is_empty())
}

fn key(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn indent(line: &str) -> usize {
    line.chars().take_while(|letter| letter.is_whitespace()).count()
}

fn scalar(written: &str, is_prose: bool) -> String {
    let text = written.trim();
    let within =
        |quote: char| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains([quote, '\\']));
    if let Some(inside) = within('"').or_else(|| within('\'')) {
        return inside.trim().to_owned();
    }
    let as_yaml =
        || serde_saphyr::from_str::<BTreeMap<String, String>>(&format!("field: {text}\n")).ok()?.remove("field");
    match text.starts_with(['"', '\'', '|', '>']).then(as_yaml).flatten() {
        Some(parsed) => parsed.trim().to_owned(),
        None if is_prose => text.trim_start_matches(['|', '>', '-']).trim().to_owned(),
        None => {
            let lines = text.lines().map(|line| line.split(" #").next().unwrap_or(line).trim());
            lines.filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n")
        }
    }
}
