//! Small jobs on text that several parts share.

/// An error and its causes on one line, leaving out a cause that the line already states.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |line, cause| if line.contains(&cause) { line } else { format!("{line}: {cause}") })
}

/// At most `limit` bytes from the start of `text`, cut between characters.
pub(crate) fn head(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// At most `limit` bytes from the end of `text`, cut between characters.
pub(crate) fn tail(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}

/// `text` as one line of at most about `limit` bytes, ending in `…` if it was cut.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let text = text.trim();
    let kept = head(text, limit);
    let line = kept.split_whitespace().collect::<Vec<_>>().join(" ");
    if kept.len() < text.len() { line + "…" } else { line }
}

/// `text` if it has at most `limit` bytes; else its head and tail, around `gap(bytes left out)`.
pub(crate) fn clip(text: &str, limit: usize, gap: impl FnOnce(usize) -> String) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let (head, tail) = (head(text, limit / 2), tail(text, limit / 2));
    format!("{head}\n[{}]\n{tail}", gap(text.len() - head.len() - tail.len()))
}

/// A short, stable fingerprint.
pub(crate) fn fingerprint(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..16].to_owned()
}

/// The items that share words with `query`, best first. `texts` gives an item's name and its body.
/// A word counts for more in the name, and the fewer items have it.
pub(crate) fn best_matches<'a, T>(
    query: &str,
    items: impl Iterator<Item = &'a T>,
    texts: impl Fn(&'a T) -> (&'a str, &'a str),
) -> Vec<&'a T> {
    let query = head(query, 500).to_lowercase();
    let lowered = |item| (texts(item).0.to_lowercase(), texts(item).1.to_lowercase());
    let mut scored: Vec<_> = items.map(|item| (0.0, lowered(item), item)).collect();
    // Chinese and Japanese have no spaces, so there each character is a word.
    let is_wide = |letter: char| letter >= '\u{3040}';
    let words = query.split(|letter: char| !letter.is_alphanumeric() || is_wide(letter)).filter(|word| word.len() > 1);
    for word in words.chain(query.matches(is_wide)).chain([query.trim()]).filter(|word| !word.is_empty()) {
        let word = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
        let weight = |(name, body): &(String, String)| {
            2.0 * f64::from(name.contains(word)) + f64::from(name.ends_with(word)) + f64::from(body.contains(word))
        };
        let holders = scored.iter().filter(|(_, texts, _)| weight(texts) > 0.0).count().max(1);
        scored.iter_mut().for_each(|(score, texts, _)| *score += weight(texts) / holders as f64);
    }
    scored.retain(|(score, ..)| *score > 0.0);
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    scored.into_iter().map(|(.., item)| item).collect()
}
