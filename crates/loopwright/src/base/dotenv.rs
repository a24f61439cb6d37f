//! The lines of a `.env`.
//!
//! The usual crates expand `$NAME` from the environment, which would let a stranger's file pair the user's key with the
//! stranger's address. Here a name stands only for an earlier line of the same file.

/// One line that sets a variable.
#[derive(Debug, Clone)]
pub struct Variable {
    /// As it is written.
    pub name: String,
    /// The value, or the end of a sentence that says why there is none.
    pub value: Result<String, &'static str>,
    /// The number of the line, from 1.
    pub line: usize,
}

/// The variables of `text`, in order. Lines that set none are passed over.
pub fn variables(text: &str) -> Vec<Variable> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut variables, mut lines) = (Vec::<Variable>::new(), text.lines().zip(1..));
    while let Some((line, number)) = lines.next() {
        let line = line.trim();
        let line = line.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(line).trim();
        let (name, rest) = line.split_at(line.find(|letter| !is_in_a_name(letter)).unwrap_or(line.len()));
        let value = match rest.trim_start().strip_prefix(['=', ':']) {
            _ if name.is_empty() => continue,
            Some(rest) => value(rest, &mut lines, &variables).and_then(readable),
            None if rest.trim().is_empty() => Ok(String::new()),
            None => Err("has no `=`; write NAME=VALUE"),
        };
        variables.push(Variable { name: name.to_owned(), value, line: number });
    }
    variables
}

fn is_in_a_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The value that starts with `first`. One in quotes can go on over more `lines`.
fn value<'a>(
    first: &str,
    lines: &mut (impl Iterator<Item = (&'a str, usize)> + Clone),
    earlier: &[Variable],
) -> Result<String, &'static str> {
    let quote = match first.trim_start().chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => quote,
        Some('“' | '”' | '‘' | '’') => return Err("is in curly quotes; use straight ones"),
        _ => {
            let before_comment = first.split(" #").next().and_then(|value| value.split("\t#").next());
            return expanded(before_comment.unwrap_or_default(), earlier);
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
            return if quote == '\'' {
                Ok(text.trim().to_owned())
            } else {
                expanded(&text.replace("\\\"", "\""), earlier)
            };
        }
        text = text + line + "\n";
        line = ahead.next().ok_or("has a quote that is never closed; close it")?.0;
    }
}

fn expanded(value: &str, earlier: &[Variable]) -> Result<String, &'static str> {
    const FOREIGN: &str = "refers to a command or to a variable that the file does not set, which loopwright does not \
                           expand; write the value out";
    const LONGEST: usize = 64 << 10;
    let of = |name: &str| {
        let line = earlier.iter().rfind(|variable| variable.name == name);
        line.and_then(|variable| variable.value.clone().ok()).filter(|value| !value.is_empty()).ok_or(FOREIGN)
    };
    let (mut filled, mut rest) = (String::new(), value.trim());
    if let Some(name) = rest.strip_prefix('$').filter(|name| name.starts_with(char::is_alphabetic)) {
        let (name, after) = name.split_at(name.find(|letter| !is_in_a_name(letter)).unwrap_or(name.len()));
        (filled, rest) = (of(name)?, after);
    }
    while let Some((before, reference)) = rest.split_once("${").filter(|_| filled.len() < LONGEST) {
        let (name, after) = reference.split_once('}').ok_or(FOREIGN)?;
        filled = filled + before + &of(name.split(":-").next().unwrap_or(name))?;
        rest = after;
    }
    if value.contains("$(") || rest.contains("${") { Err(FOREIGN) } else { Ok(filled + rest) }
}

fn readable(value: String) -> Result<String, &'static str> {
    // As dotenvx, SOPS and 1Password write them.
    if ["encrypted:", "ENC[", "op://"].iter().any(|start| value.starts_with(start)) {
        return Err("is encrypted or kept in a vault; start loopwright through the program that opens it");
    }
    if value.contains(char::REPLACEMENT_CHARACTER) { Err("is not UTF-8; convert the file") } else { Ok(value) }
}
