//! Picks a token from the logits.

use rand::distr::weighted::WeightedIndex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::Error;
use crate::error::Result;

/// Beside the likeliest token's, as llama.cpp's `min_p`. The long tail below it is noise, and one such token derails a reply.
const LEAST_LIKELIHOOD: f32 = 0.05;

pub(super) struct Sampler {
    temperature: f32,
    random: StdRng,
}

impl Sampler {
    pub fn new(temperature: f32, seed: Option<u64>) -> Result<Self> {
        if !(0.0..f32::INFINITY).contains(&temperature) {
            return Err(Error::Request(format!("{temperature} is no temperature; give a number from zero up")));
        }
        Ok(Self { temperature, random: StdRng::seed_from_u64(seed.unwrap_or_else(rand::random)) })
    }

    /// A token whose logit is minus infinity is never picked.
    pub fn pick(&mut self, logits: &[f32]) -> Result<u32> {
        let possible = (0..).zip(logits).filter(|(_, logit)| logit.is_finite());
        let (best, highest) =
            possible.max_by(|a, b| a.1.total_cmp(b.1)).ok_or_else(|| Error::compute("no token can come next"))?;
        if self.temperature == 0.0 {
            return Ok(best);
        }
        let lowest = highest + LEAST_LIKELIHOOD.ln();
        let weight =
            |logit: &f32| if *logit < lowest { 0.0 } else { f64::from((logit - highest) / self.temperature).exp() };
        let weights = logits.iter().map(weight);
        let choices = WeightedIndex::new(weights).map_err(Error::compute)?;
        Ok(self.random.sample(choices) as u32)
    }
}
