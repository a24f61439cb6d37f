//! `.env`. Other programs share the file, so only the lines that set one of our variables are judged.
//!
//! The usual crates expand `$NAME` from the environment, which would let a stranger's file pair the
//! user's key with the stranger's address.

use std::path::Path;

use super::environment;
use crate::error::{Error, Result};
use crate::files;
use crate::setting::{Setting, Source, checked};

pub(super) fn read(path: &Path) -> Result<Vec<Setting>> {
    read_those(path, &environment::setting_name)
}

/// The variables that `setting_name` has a name for.
pub(super) fn read_those(path: &Path, setting_name: &dyn Fn(&str) -> Option<String>) -> Result<Vec<Setting>> {
    let text = files::read_if_exists(path)?.unwrap_or_default().replace("\r\n", "\n").replace('\r', "\n");
    let mut settings: Vec<Setting> = Vec::new();
    let mut lines = text.lines().zip(1..);
    while let Some((line, number)) = lines.next() {
        let line = line.trim();
        let line = line.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(line).trim();
        let name_end = line.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(line.len());
        let (name, rest) = (line[..name_end].to_uppercase(), line[name_end..].trim_start());

        let value = match rest.strip_prefix(['=', ':']) {
            Some(rest) if !name.is_empty() => value(rest, &mut lines),
            _ if rest.is_empty() => Ok(String::new()),
            _ => Err("has no `=`; write NAME=VALUE"),
        };
        let Some(ours) = setting_name(&name) else { continue };
        let source = Source::File(path.to_owned(), number);
        let value = value.map_err(|problem| Error::usage(format!("{name} {problem}")).at(&source))?;
        // As in a shell, the last line wins. An empty value is a template's blank.
        if !value.is_empty() {
            settings.retain(|earlier| earlier.name != ours);
            settings.push(Setting::new(ours, value, source));
        }
    }
    checked(settings)
}

/// The value that starts with `first`. One in quotes can go on over more `lines`.
fn value<'a>(
    first: &str,
    lines: &mut (impl Iterator<Item = (&'a str, usize)> + Clone),
) -> std::result::Result<String, &'static str> {
    let quote = match first.trim_start().chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => quote,
        Some('“' | '”' | '‘' | '’') => return Err("is in curly quotes; use straight ones"),
        _ => {
            let before_comment = first.split(" #").next().and_then(|value| value.split("\t#").next());
            return literal(before_comment.unwrap_or_default());
        }
    };
    let (mut text, mut line, mut ahead) = (String::new(), &first.trim_start()[1..], lines.clone());
    loop {
        let is_closing = |(at, _): &(usize, &str)| quote != '"' || !line[..*at].ends_with('\\');
        if let Some((end, _)) = line.match_indices(quote).find(is_closing) {
            let after = line[end + 1..].trim_start_matches([' ', '\t', ';', ',']);
            // Most likely this line's quote opens another value, and ours was never closed.
            if !after.is_empty() && !after.starts_with('#') {
                return Err("has a quote that is not closed at the end of its value; close it");
            }
            *lines = ahead;
            text += &line[..end];
            return if quote == '\'' { Ok(text.trim().to_owned()) } else { literal(&text.replace("\\\"", "\"")) };
        }
        text = text + line + "\n";
        line = ahead.next().ok_or("has a quote that is never closed; close it")?.0;
    }
}

fn literal(value: &str) -> std::result::Result<String, &'static str> {
    let value = value.trim();
    let names_a_variable = value.strip_prefix('$').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    if names_a_variable || value.contains("${") || value.contains("$(") {
        return Err("refers to another variable or a command, which loopwright does not expand; write the value out");
    }
    Ok(value.to_owned())
}
