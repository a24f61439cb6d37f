//! Guesses the next tokens by prompt lookup: what followed the last few tokens before may follow again.
//!
//! That costs nothing, and is mostly right while a model copies code, a path or a quotation.

/// With the token before them, the most guesses fill four of the kernels' groups of four.
const MAX_GUESSES: usize = 15;

/// A longer match than this is taken to be no surer.
const MAX_MATCH: usize = 32;

/// At most `room` tokens that may follow `tokens`. The longer the match, the more it dares.
pub(crate) fn draft(tokens: &[u32], room: usize) -> &[u32] {
    let matched = |end: &usize| {
        let pairs = tokens[..*end].iter().rev().zip(tokens.iter().rev());
        pairs.take(MAX_MATCH).take_while(|(earlier, last)| earlier == last).count()
    };
    // Of equal matches, the latest wins.
    let Some(end) = (1..tokens.len()).max_by_key(matched) else { return &[] };
    let count = match matched(&end) {
        0..=1 => 0,
        2 => 1,
        3..=4 => 2,
        5..=7 => 3,
        8..=15 => 7,
        _ => MAX_GUESSES,
    };
    &tokens[end..tokens.len().min(end + count.min(room))]
}
