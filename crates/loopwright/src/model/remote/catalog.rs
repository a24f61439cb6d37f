//! What is known of the vendors' models, as of 2026-12-31.

use crate::model::{LongPrompt, Price, Profile};

/// Room for long reasoning and a large file, yet a bound on what a runaway reply costs.
const DEFAULT_MAX_OUTPUT: u64 = 32_000;

/// How a model's reasoning is steered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reasoning {
    /// It has none.
    Absent,
    /// By a number of tokens.
    Budget,
    /// By a level, and it can be off.
    Optional,
    /// By a level, and it is always on.
    Always,
}

struct Entry {
    name: &'static str,
    window: u64,
    max_output: u64,
    reasoning: Reasoning,
    price: Price,
}

const MODELS: &[Entry] = &[
    entry("claude-sonnet-5-6", 1_000_000, Reasoning::Always, cached(2.0, 10.0, 0.10)),
    entry("claude-opus-5-6", 1_000_000, Reasoning::Always, cached(4.0, 20.0, 0.20)),
    entry("claude-fable-5-2", 1_000_000, Reasoning::Always, cached(8.0, 40.0, 0.20)),
    entry("claude-haiku-5-5", 1_000_000, Reasoning::Optional, dearer(cached(0.10, 0.50, 0.01), 100_000, 5.0, 5.0)),
    entry("claude-haiku-4-5", 200_000, Reasoning::Budget, cached(1.0, 5.0, 0.10)),
    gpt_6("gpt-6.3-astra", Reasoning::Always, cached(8.0, 40.0, 0.40)),
    gpt_6("gpt-6.2-sol", Reasoning::Always, cached(2.0, 10.0, 0.10)),
    gpt_6("gpt-6.1-terra", Reasoning::Optional, cached(1.0, 5.0, 0.05)),
    gpt_6("gpt-6-luna", Reasoning::Optional, cached(0.10, 0.50, 0.01)),
    gpt_4o("gpt-4o", 2.5, 10.0),
    gpt_4o("gpt-4o-mini", 0.15, 0.60),
];

const fn entry(name: &'static str, window: u64, reasoning: Reasoning, price: Price) -> Entry {
    Entry { name, window, max_output: DEFAULT_MAX_OUTPUT, reasoning, price }
}

const fn gpt_6(name: &'static str, reasoning: Reasoning, price: Price) -> Entry {
    entry(name, 922_000, reasoning, dearer(price, 272_000, 2.0, 1.0))
}

const fn gpt_4o(name: &'static str, input: f64, output: f64) -> Entry {
    let price = Price { cache_read: input / 2.0, ..Price::new(input, output) };
    Entry { max_output: 16_384, ..entry(name, 128_000, Reasoning::Absent, price) }
}

/// Both vendors charge a quarter more for input that they write to the cache.
const fn cached(input: f64, output: f64, cache_read: f64) -> Price {
    Price { input, output, cache_read, cache_write: input * 1.25, long_prompt: None }
}

const fn dearer(price: Price, over: u64, input: f64, output: f64) -> Price {
    Price { long_prompt: Some(LongPrompt { over, input, output }), ..price }
}

/// The entry for a name or for a dated snapshot of it. Any other suffix is another model, with another price.
fn find(model: &str) -> Option<&'static Entry> {
    let is_date = |suffix: &str| {
        let digits = suffix.replace('-', "");
        suffix.starts_with("-20") && digits.len() == 8 && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    MODELS.iter().find(|entry| model.strip_prefix(entry.name).is_some_and(|rest| rest.is_empty() || is_date(rest)))
}

pub(super) fn profile(model: &str) -> Profile {
    find(model).map_or_else(Profile::default, |entry| Profile {
        window: entry.window,
        max_output: entry.max_output,
        price: Some(entry.price),
        ..Profile::default()
    })
}

/// `None` for a model that is not in the table.
pub(super) fn reasoning(model: &str) -> Option<Reasoning> {
    find(model).map(|entry| entry.reasoning)
}

/// Whether the name is of a model that only OpenAI serves, whatever gateway stands between.
pub(super) fn is_openai(model: &str) -> bool {
    let version = model.strip_prefix("gpt-").or_else(|| model.strip_prefix('o'));
    version.is_some_and(|version| version.starts_with(|first: char| first.is_ascii_digit()))
}
