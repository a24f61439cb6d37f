//! What is known of the vendors' models. `generate.py` makes the table, and only the row that is wanted is parsed.

use crate::model::{Effort, LongPrompt, Price, Profile};

const TABLE: &str = include_str!("models.tsv");
/// Room for long reasoning and a large file, yet a bound on what a runaway reply costs.
const DEFAULT_MAX_OUTPUT: u64 = 32_000;
/// Gateways serve these makers' models under the same names.
const MAKERS: [&str; 2] = ["anthropic", "openai"];

/// One model of the catalogue. What is not known of it is `None`.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct KnownModel {
    /// The name of its [`Provider`](super::Provider).
    pub provider: &'static str,
    /// Its name there.
    pub name: &'static str,
    /// Its window in tokens.
    pub window: Option<u64>,
    /// The longest reply that it can give.
    pub max_output: Option<u64>,
    /// Its list price.
    pub price: Option<Price>,
    /// The levels that it takes. Empty if it takes none.
    pub efforts: Option<Vec<Effort>>,
    /// Whether its reasoning can be steered by a number of tokens.
    pub takes_a_budget: bool,
}

impl KnownModel {
    /// The whole catalogue.
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.lines().filter(|line| !line.starts_with('#')).map(Self::parse)
    }

    /// The entry for a name or for a dated snapshot of it. Any other suffix is another model, with another price.
    pub(super) fn find(provider: &str, name: &str) -> Self {
        let name = name.to_lowercase();
        let is_date = |suffix: &str| suffix.replace('-', "").parse::<u32>().is_ok_and(|date| date / 1_000_000 == 20);
        let undated = name.rsplit_once("-20").map(|(base, _)| base).filter(|base| is_date(&name[base.len()..]));
        let providers = [provider].into_iter().chain(MAKERS);
        let keys = providers.flat_map(|provider| {
            [Some(&*name), undated].into_iter().flatten().map(move |name| format!("\n{provider}\t{name}\t"))
        });
        let row = keys.into_iter().find_map(|key| TABLE[TABLE.find(&key)? + 1..].lines().next());
        row.map(Self::parse).unwrap_or_default()
    }

    fn parse(row: &'static str) -> Self {
        let mut cells = row.split('\t');
        let [provider, name, window, max_output, efforts] = [(); 5].map(|()| cells.next().unwrap_or_default());
        let [input, output, cache_read, cache_write, over, long_input, long_output] =
            [(); 7].map(|()| cells.next().and_then(|cell| cell.parse::<f64>().ok()));
        let price = input.zip(output).map(|(input, output)| Price {
            input,
            output,
            cache_read: cache_read.unwrap_or(input),
            // Some hosts list only what a write adds to the input.
            cache_write: cache_write.map_or(input, |write| if write < input { write + input } else { write }),
            long_prompt: over.map(|over| LongPrompt {
                over: over as u64,
                input: long_input.unwrap_or(1.0),
                output: long_output.unwrap_or(1.0),
            }),
        });
        let size = |cell: &str| cell.parse().ok().filter(|tokens| *tokens > 0);
        Self {
            provider,
            name,
            window: size(window),
            max_output: size(max_output),
            price,
            efforts: (!efforts.is_empty()).then(|| efforts.split(',').filter_map(|level| level.parse().ok()).collect()),
            takes_a_budget: efforts.contains("budget"),
        }
    }

    pub(super) fn profile(&self) -> Profile {
        let assumed = Profile::default();
        let window = self.window.unwrap_or(assumed.window);
        let max_output = self.max_output.unwrap_or(assumed.max_output).min(DEFAULT_MAX_OUTPUT).min(window.div_ceil(4));
        Profile { window, max_output, price: self.price, ..assumed }
    }

    /// Whether it is known not to reason.
    pub(super) fn never_reasons(&self) -> bool {
        self.efforts.as_ref().is_some_and(Vec::is_empty) && !self.takes_a_budget
    }

    /// Of the levels that it takes, the nearest to `wanted`. Only `none` itself turns reasoning off.
    pub(super) fn nearest(&self, wanted: Effort) -> Option<Effort> {
        let Some(levels) = self.efforts.as_ref().filter(|levels| !levels.is_empty()) else {
            return (!self.never_reasons()).then_some(wanted);
        };
        let distance =
            |level: &Effort| (*level == Effort::None && wanted != Effort::None, (*level as u8).abs_diff(wanted as u8));
        levels.iter().copied().min_by_key(distance)
    }
}

/// Whether the name is of a model that only OpenAI serves, whatever gateway stands between.
pub(super) fn is_openai(model: &str) -> bool {
    let version = model.strip_prefix("gpt-").or_else(|| model.strip_prefix('o'));
    version.is_some_and(|version| version.starts_with(|first: char| first.is_ascii_digit()))
}
