//! Rotary positions: queries and keys are turned by angles that grow along the text,
//! so that their product depends on how far apart they are.

use std::f32::consts::TAU;
use std::ops::Range;

use super::Config;
use super::config::Stretch;

pub(super) struct Rope {
    /// Radians per position, for each pair of a head's numbers.
    speeds: Vec<f32>,
}

/// Each token's sines and cosines, worked out once for all layers.
pub(super) struct Angles(Vec<Vec<(f32, f32)>>);

impl Rope {
    pub fn new(config: &Config) -> Self {
        let pairs = config.head_size() / 2;
        let speed = |pair| {
            let speed = 1.0 / config.rope_base().powf(pair as f32 / pairs as f32);
            config.rope_stretch().map_or(speed, |stretch| slow_down(speed, stretch))
        };
        Self { speeds: (0..pairs).map(speed).collect() }
    }

    pub fn angles(&self, positions: Range<usize>) -> Angles {
        let at = |position| self.speeds.iter().map(|speed| (position as f32 * speed).sin_cos()).collect();
        Angles(positions.map(at).collect())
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
    /// Turns every head of every token. A pair is one number from each half of the head.
    pub fn rotate(&self, tokens: &mut [f32]) {
        let width = tokens.len() / self.0.len();
        for (token, angles) in tokens.chunks_mut(width).zip(&self.0) {
            for head in token.chunks_mut(2 * angles.len()) {
                let (xs, ys) = head.split_at_mut(angles.len());
                for ((x, y), (sin, cos)) in xs.iter_mut().zip(ys).zip(angles) {
                    (*x, *y) = (*x * cos - *y * sin, *y * cos + *x * sin);
                }
            }
        }
    }
}
