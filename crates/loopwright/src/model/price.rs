//! What tokens cost.

use loopwright_core::Tokens;

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Price {
    /// Input that no cache holds.
    pub input: f64,
    /// Output, reasoning included.
    pub output: f64,
    /// Input read from a cache.
    pub cache_read: f64,
    /// Input written to a cache.
    pub cache_write: f64,
    /// The surcharge on long prompts, if there is one.
    pub long_prompt: Option<LongPrompt>,
}

/// Higher prices for a whole request once its prompt passes a size.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LongPrompt {
    /// The size in tokens.
    pub over: u64,
    /// The factor on all input prices.
    pub input: f64,
    /// The factor on the output price.
    pub output: f64,
}

impl Price {
    /// A model on the user's own hardware.
    pub const FREE: Self = Self::new(0.0, 0.0);

    /// A price with no discount for cached input.
    pub const fn new(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: input, cache_write: input, long_prompt: None }
    }

    /// The cost of one request in US dollars.
    pub fn cost(&self, tokens: Tokens) -> f64 {
        let uncached = tokens.input.saturating_sub(tokens.cache_read).saturating_sub(tokens.cache_write);
        let input = uncached as f64 * self.input
            + tokens.cache_read as f64 * self.cache_read
            + tokens.cache_write as f64 * self.cache_write;
        let output = tokens.output as f64 * self.output;
        let long = self.long_prompt.filter(|long| tokens.input > long.over);
        long.map_or(input + output, |long| input * long.input + output * long.output) / 1e6
    }
}
