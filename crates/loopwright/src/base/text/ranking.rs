//! Keyword search, for facts in memory and for tools that are loaded on demand.

use super::head;

const LONGEST_QUERY: usize = 500;

/// The items that share words with `query`, best first; equals keep their order. `texts` gives an item's name and
/// its body. A word counts for more in the name, where it stands whole, and the fewer items have it.
pub fn best_matches<'a, T>(
    query: &str,
    items: impl Iterator<Item = &'a T>,
    texts: impl Fn(&'a T) -> (&'a str, &'a str),
) -> Vec<&'a T> {
    let lowered = |item| (texts(item).0.to_lowercase(), texts(item).1.to_lowercase());
    let mut scored: Vec<_> = items.map(|item| (0.0, lowered(item), item)).collect();
    for term in terms(&head(query, LONGEST_QUERY).to_lowercase()) {
        for weight in [weight_as_part, weight_as_word] {
            let weights: Vec<f64> = scored.iter().map(|(_, (name, body), _)| weight(term, name, body)).collect();
            let holders = weights.iter().filter(|weight| **weight > 0.0).count().max(1) as f64;
            scored.iter_mut().zip(weights).for_each(|((score, ..), weight)| *score += weight / holders);
        }
    }
    scored.retain(|(score, ..)| *score > 0.0);
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    scored.into_iter().map(|(.., item)| item).collect()
}

/// The words of `query` and the whole of it, each without a plural's `s`.
fn terms(query: &str) -> impl Iterator<Item = &str> {
    let is_telling = |word: &&str| word.len() > 1 || word.starts_with(char::is_numeric);
    let words = query.split(|letter| !joins_a_word(letter)).filter(is_telling);
    let terms = words.chain(query.matches(stands_alone)).chain([query.trim()]).filter(|term| !term.is_empty());
    terms.map(|term| term.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(term))
}

fn weight_as_part(term: &str, name: &str, body: &str) -> f64 {
    2.0 * f64::from(name.contains(term)) + f64::from(body.contains(term))
}

fn weight_as_word(term: &str, name: &str, body: &str) -> f64 {
    // `get_issue` asks for that tool before `get_issue_comments`.
    let ends_the_name = after_each(term, name).any(str::is_empty);
    let is_in = |text| after_each(term, text).next().is_some();
    4.0 * f64::from(is_in(name)) + 2.0 * f64::from(is_in(body)) + f64::from(ends_the_name)
}

/// What follows each place where `term`, or its plural, stands whole in `text`.
fn after_each<'a>(term: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    text.match_indices(term).filter_map(|(start, _)| {
        let rest = &text[start + term.len()..];
        let rest = rest.strip_prefix('s').unwrap_or(rest);
        (!text[..start].ends_with(joins_a_word) && !rest.starts_with(joins_a_word)).then_some(rest)
    })
}

fn joins_a_word(letter: char) -> bool {
    letter.is_alphanumeric() && !stands_alone(letter)
}

/// Chinese and Japanese have no spaces, so there each character is a word.
fn stands_alone(letter: char) -> bool {
    letter >= '\u{3040}'
}
