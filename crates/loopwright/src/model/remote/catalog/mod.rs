//! What is known of the vendors' models. `generate.py` makes the table, and only the row that is wanted is parsed.

use crate::model::{Effort, LongPrompt, Price, Profile};

const TABLE: &str = include_str!("models.tsv");
/// Room for long reasoning and a large file, yet a bound on what a runaway reply costs.
const DEFAULT_MAX_OUTPUT: u64 = 32_000;
/// Gateways serve these makers' models under the same names.
const MAKERS: [&str; 3] = ["anthropic", "openai", "gemini"];
/// What a ChatGPT plan serves of a larger window.
const WINDOW_OF_A_PLAN: u64 = 272_000;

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
    /// The most images in one request.
    pub max_images: Option<u32>,
    /// The longest side of an image in pixels, where that is less than the 2,000 that all are scaled to.
    pub max_image_side: Option<u32>,
    /// Whether it may refuse a GIF or a WebP.
    pub only_png_and_jpeg: bool,
    /// Whether its vendor can hold its answer to a schema while it has tools.
    pub takes_answer_schema: Option<bool>,
}

impl KnownModel {
    /// The whole catalogue.
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.lines().filter(|line| !line.starts_with('#')).map(Self::parse)
    }

    /// The entry for a name or for a dated snapshot of it. Any other suffix is another model, with another price.
    pub fn find(provider: &str, name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        // Vertex AI writes a version after an `@`.
        let name = name.split('@').next().unwrap_or_default();
        let is_date = |suffix: &str| suffix.replace('-', "").parse::<u32>().is_ok_and(|date| date / 1_000_000 == 20);
        let undated = name.rsplit_once("-20").map(|(base, _)| base).filter(|base| is_date(&name[base.len()..]));
        // Gemma's weights are open, so Google's figures for it hold only at Google.
        let makers = MAKERS.into_iter().filter(|_| !name.starts_with("gemma") || provider == "google");
        let mut keys = [provider].into_iter().chain(makers).flat_map(|provider| {
            [Some(name), undated].into_iter().flatten().map(move |name| format!("{provider}\t{name}\t"))
        });
        let known = keys.find_map(|key| row(&key)).map(Self::parse);
        if provider != "chatgpt" {
            return known;
        }
        let known = known.unwrap_or_default();
        let window = known.window.map(|window| window.min(WINDOW_OF_A_PLAN));
        Some(Self { window, price: Some(Price::FREE), ..known })
    }

    /// This entry, with what it does not know taken from `other`.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        let (provider, name) =
            if self.name.is_empty() { (other.provider, other.name) } else { (self.provider, self.name) };
        Self {
            provider,
            name,
            window: self.window.or(other.window),
            max_output: self.max_output.or(other.max_output),
            price: self.price.or(other.price),
            takes_a_budget: if self.efforts.is_some() { self.takes_a_budget } else { other.takes_a_budget },
            efforts: self.efforts.or(other.efforts),
            max_images: self.max_images.or(other.max_images),
            max_image_side: self.max_image_side.or(other.max_image_side),
            only_png_and_jpeg: self.only_png_and_jpeg || other.only_png_and_jpeg,
            takes_answer_schema: self.takes_answer_schema.or(other.takes_answer_schema),
        }
    }

    fn parse(row: &'static str) -> Self {
        let mut cells = row.split('\t');
        let [provider, name, window, max_output, efforts, max_images, traits] =
            [(); 7].map(|()| cells.next().unwrap_or_default());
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
            max_images: max_images.parse().ok(),
            max_image_side: None,
            only_png_and_jpeg: traits.contains("png"),
            takes_answer_schema: traits.contains("schema").then_some(true),
        }
    }

    pub(super) fn profile(&self) -> Profile {
        let assumed = Profile::default();
        let window = self.window.unwrap_or(assumed.window);
        let max_output = self.max_output.unwrap_or(assumed.max_output).min(DEFAULT_MAX_OUTPUT).min(window.div_ceil(4));
        Profile { window, max_output, price: self.price, ..assumed }
    }

    /// Whether only OpenAI serves the model of this name, whatever gateway stands between.
    pub(super) fn is_openai(&self, name: &str) -> bool {
        let mut versions =
            [name, self.name].into_iter().filter_map(|name| name.strip_prefix("gpt-").or(name.strip_prefix('o')));
        versions.any(|version| version.starts_with(|first: char| first.is_ascii_digit()))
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

/// The row that starts with `key`. The table is sorted, so a search by halves pages in little of it.
fn row(key: &str) -> Option<&'static str> {
    let mut rest = TABLE;
    while !rest.is_empty() {
        let start = rest.as_bytes()[..rest.len() / 2].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let (row, after) = rest[start..].split_once('\n')?;
        if row.starts_with(key) {
            return Some(row);
        }
        rest = if row < key { after } else { &rest[..start] };
    }
    None
}
