//! Rotary positions: queries and keys are turned by angles that grow along the text,
//! so that their product depends on how far apart they are.

use std::f32::consts::TAU;
use std::ops::Range;

use super::Config;
use super::config::Stretch;

pub(super) struct Rope {
    /// Radians per position, for each pair of a head's numbers.
    speeds: Vec<f32>,
    is_interleaved: bool,
}

/// Each token's sines and cosines, worked out once for all layers.
pub(super) struct Angles {
    by_token: Vec<Vec<(f32, f32)>>,
    is_interleaved: bool,
}

impl Rope {
    /// `divisors` slow each pair down, where the model has them.
    pub fn new(config: &Config, divisors: &[f32]) -> Self {
        let pairs = config.head_size() / 2;
        let speed = |pair: usize| {
            let speed = 1.0 / config.rope_base().powf(pair as f32 / pairs as f32) / divisors.get(pair).unwrap_or(&1.0);
            config.rope_stretch().map_or(speed, |stretch| slow_down(speed, stretch))
        };
        Self { speeds: (0..pairs).map(speed).collect(), is_interleaved: config.rope_interleaved }
    }

    pub fn angles(&self, positions: Range<usize>) -> Angles {
        let at = |position| self.speeds.iter().map(|speed| (position as f32 * speed).sin_cos()).collect();
        Angles { by_token: positions.map(at).collect(), is_interleaved: self.is_interleaved }
    }
}

/// Fast rotations stay as they are, slow ones slow down by the whole factor, and the rest in part.
fn slow_down(speed: f32, stretch: Stretch) -> f32 {
    let turns = stretch.original_max_position_embeddings * speed / TAU;
    let (low, high) = (stretch.low_freq_factor, stretch.high_freq_factor);
    let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
    speed * (kept + (1.0 - kept) / stretch.factor)
}

impl Angles {
    /// Turns every head of every token.
    pub fn rotate(&self, tokens: &mut [f32]) {
        let turn =
            |x: &mut f32, y: &mut f32, (sin, cos): (f32, f32)| (*x, *y) = (*x * cos - *y * sin, *y * cos + *x * sin);
        let width = tokens.len() / self.by_token.len();
        for (token, angles) in tokens.chunks_mut(width).zip(&self.by_token) {
            for head in token.chunks_mut(2 * angles.len()) {
                if self.is_interleaved {
                    head.as_chunks_mut().0.iter_mut().zip(angles).for_each(|([x, y], &angle)| turn(x, y, angle));
                } else {
                    let (xs, ys) = head.split_at_mut(angles.len());
                    xs.iter_mut().zip(ys).zip(angles).for_each(|((x, y), &angle)| turn(x, y, angle));
                }
            }
        }
    }
}
