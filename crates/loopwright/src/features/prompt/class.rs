//! Which models get the prompt, tools and reminders for a strong model, and which those for a small one.

use std::str::FromStr;

use serde::Deserialize;

/// From here on, a model follows a long prompt and uses many tools well.
const STRONG_BILLIONS: f64 = 20.0;
/// In a smaller window, the long prompt and its tools would leave too little for the work.
const SMALLEST_WINDOW: u64 = 16_000;
/// A server of one's own gives at most this by default, and a cloud model has more.
const SELF_HOSTED_WINDOW: u64 = 32_768;
const SMALL_FAMILIES: [&str; 4] = ["smollm", "tinyllama", "ministral", "phi"];

/// A model's class.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelClass {
    /// A frontier model, or a large open one.
    Strong,
    /// One of a few billion parameters, or with a small window.
    Small,
}

impl ModelClass {
    /// The class of `provider:name`, from the size that its name states, or else from its family and its window.
    pub fn of(model: &str, window: u64) -> Self {
        let model = model.to_lowercase();
        let words = || model.split([':', '/', '-', '_', ' ']);
        let is_small_family =
            words().any(|word| SMALL_FAMILIES.contains(&word.trim_end_matches(|end: char| !end.is_alphabetic())));
        let is_strong = match words().filter_map(billions).reduce(f64::max) {
            _ if model.starts_with("local:") || window < SMALLEST_WINDOW => false,
            // A mixture of experts, as in `17b-128e`, names only the part that is active.
            Some(size) => size >= STRONG_BILLIONS || words().any(|word| word.strip_suffix('e').is_some_and(is_number)),
            None => !is_small_family && window > SELF_HOSTED_WINDOW,
        };
        if is_strong { Self::Strong } else { Self::Small }
    }
}

/// Reads `7b`, `0.6b`, `e4b` and `8x22b`.
fn billions(word: &str) -> Option<f64> {
    let factors = word.strip_suffix('b')?.trim_start_matches('e').split('x');
    factors.map(|factor| factor.parse::<f64>().ok().filter(|_| is_number(factor))).product()
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_digit() || letter == '.')
}

impl FromStr for ModelClass {
    type Err = serde::de::value::Error;

    fn from_str(class: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(&class.to_lowercase()))
    }
}
