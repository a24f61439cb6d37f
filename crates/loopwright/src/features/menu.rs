//! Skills or roles in a tool's description: each with its purpose while they fit, and else found by keywords.

use loopwright::text::{best_matches, one_line};

const MOST_BYTES: usize = 16_000;
/// A description that is cut shorter than this says no more than the name.
const SHORTEST_PURPOSE: usize = 60;
const MOST_FOUND: usize = 8;

/// The bytes that one menu may take of a window of this many tokens: a twelfth of it or less.
pub(super) fn room(window: u64) -> usize {
    MOST_BYTES.min(window as usize / 4)
}

/// The lines for `items`, each a name and a purpose. `argument` is where the tool takes a name, or keywords.
pub(super) fn of(items: &[(&str, &str)], room: usize, longest: usize, argument: &str) -> String {
    let size =
        |share: usize| items.iter().map(|(name, purpose)| name.len() + purpose.len().min(share) + 5).sum::<usize>();
    let mut shares = std::iter::successors(Some(longest), |share| Some(share * 3 / 4))
        .take_while(|share| *share >= SHORTEST_PURPOSE);
    if let Some(share) = shares.find(|share| size(*share) <= room) {
        return lines(items.iter(), share);
    }
    let mut left = room / 2;
    let names = items.iter().map(|(name, _)| *name);
    let names: Vec<&str> =
        names.take_while(|name| left.checked_sub(name.len() + 2).map(|rest| left = rest).is_some()).collect();
    let rest =
        if names.len() < items.len() { format!(" and {} more", items.len() - names.len()) } else { String::new() };
    format!("\n{}{rest}.\nTo find the ones for a task, give keywords as `{argument}`.", names.join(", "))
}

/// The lines for those of `items` that fit `words` best, if any do.
pub(super) fn search(items: &[(&str, &str)], words: &str) -> Option<String> {
    let found = best_matches(words, items.iter(), |(name, purpose)| (name, purpose));
    (!found.is_empty()).then(|| lines(found.into_iter().take(MOST_FOUND), 300))
}

fn lines<'a>(items: impl Iterator<Item = &'a (&'a str, &'a str)>, share: usize) -> String {
    items.map(|(name, purpose)| format!("\n- {name}: {}", one_line(purpose, share))).collect()
}
