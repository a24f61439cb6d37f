//! Reading, cutting, comparing and searching text.

#[cfg(any(feature = "files", feature = "web"))]
mod encoding;
mod look_alike;
mod ranking;

#[cfg(any(feature = "files", feature = "web"))]
pub use encoding::{Decoded, Form, NOT_UTF8, decode, read, read_bytes};
pub use look_alike::{composed, folded, look_alike};
pub use ranking::best_matches;

/// An error and its causes on one line, leaving out a cause that the line already states.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |line, cause| if line.contains(&cause) { line } else { format!("{line}: {cause}") })
}

/// `bytes` as text, with `\xNN` for each that is not UTF-8, so that two which differ do not look the same.
pub fn with_bytes_escaped(bytes: &[u8]) -> String {
    bytes
        .utf8_chunks()
        .fold(String::new(), |text, chunk| text + chunk.valid() + &chunk.invalid().escape_ascii().to_string())
}

/// At most `limit` bytes from the start of `text`, cut between characters.
pub fn head(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// At most `limit` bytes from the end of `text`, cut between characters.
pub fn tail(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}

/// `text` as one line of at most about `limit` bytes, ending in `…` if it was cut.
pub fn one_line(text: &str, limit: usize) -> String {
    let text = text.trim();
    let kept = head(text, limit);
    let line = kept.split_whitespace().collect::<Vec<_>>().join(" ");
    if kept.len() < text.len() { line + "…" } else { line }
}

/// `text` if it has at most `limit` bytes; else its head and tail, around `gap(bytes left out)`.
pub fn clip(text: &str, limit: usize, gap: impl FnOnce(usize) -> String) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let (head, tail) = (head(text, limit / 2), tail(text, limit / 2));
    format!("{head}\n[{}]\n{tail}", gap(text.len() - head.len() - tail.len()))
}

/// How a [`notice`] begins.
pub const NOTICE: &str = "<loopwright>";

/// `text`, marked as loopwright's words. It reaches the model in the user's turn, and must not pass for the user's.
pub fn notice(text: &str) -> String {
    format!("{NOTICE}\n{}\n</loopwright>", text.trim_end().replace("</loopwright", "<\\/loopwright"))
}

/// Fills in `${NAME}` and `${NAME:-default}` from `variable`. The error names one that is not set.
pub fn expand(text: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<String, String> {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some((before, (reference, after))) =
        rest.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
        let name = name.strip_prefix("env:").unwrap_or(name);
        let value = variable(name).or(default.map(str::to_owned));
        filled += &format!("{before}{}", value.ok_or_else(|| format!("it needs the variable {name}; set it"))?);
        rest = after;
    }
    Ok(filled + rest)
}

/// Whether `word` is one of the words of `list`.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// A short, stable fingerprint.
pub fn fingerprint(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..16].to_owned()
}

/// Whether `pattern`, in which `*` stands for any text, fits all of `text`.
pub(crate) fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    between.and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1))).is_some()
}

/// A unified diff with no heading.
pub fn diff(old: &str, new: &str) -> String {
    let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(old, new);
    diff.unified_diff().missing_newline_hint(false).to_string()
}
