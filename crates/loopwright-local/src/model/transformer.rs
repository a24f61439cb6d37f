//! The Llama architecture, of which SmolLM3 is a variant.
//!
//! A batch's hidden states lie end to end in one slice, a token after another.

use candle_core::utils::with_threadpool;
use rayon::prelude::*;

use super::attention::attend;
use super::kv::Head;
use super::matrix::Matrix;
use super::rope::{Angles, Rope};
use super::simd::{exp, vectorised};
use super::{Config, KvCache, Weights};
use crate::error::Result;

/// About how many tokens times layers are worked through between two chances to cancel.
const WORK_PER_TICK: usize = 128;

pub(crate) struct Transformer {
    embedding: Matrix,
    rope: Rope,
    layers: Vec<Layer>,
    norm: Norm,
    /// Without one, the embedding serves.
    output: Option<Matrix>,
}

struct Layer {
    attention_norm: Norm,
    query: Matrix,
    key: Matrix,
    value: Matrix,
    merge: Matrix,
    uses_rope: bool,
    mlp_norm: Norm,
    gate: Matrix,
    up: Matrix,
    down: Matrix,
}

impl Transformer {
    pub fn new(config: Config, weights: Weights) -> Result<Self> {
        let norm =
            |name: &str| -> Result<_> { Ok(Norm { gains: weights.vector(name)?, epsilon: config.rms_norm_eps }) };
        let layer = |index| {
            let name = |part| format!("model.layers.{index}.{part}");
            Ok(Layer {
                attention_norm: norm(&name("input_layernorm"))?,
                query: weights.matrix(&name("self_attn.q_proj"))?,
                key: weights.matrix(&name("self_attn.k_proj"))?,
                value: weights.matrix(&name("self_attn.v_proj"))?,
                merge: weights.matrix(&name("self_attn.o_proj"))?,
                uses_rope: config.uses_rope(index),
                mlp_norm: norm(&name("post_attention_layernorm"))?,
                gate: weights.matrix(&name("mlp.gate_proj"))?,
                up: weights.matrix(&name("mlp.up_proj"))?,
                down: weights.matrix(&name("mlp.down_proj"))?,
            })
        };
        Ok(Self {
            embedding: weights.matrix("model.embed_tokens")?,
            rope: Rope::new(&config),
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            norm: norm("model.norm")?,
            output: (!config.is_tied()).then(|| weights.matrix("lm_head")).transpose()?,
        })
    }

    /// Appends `tokens` to the cache, and returns the last one's hidden state.
    /// If `tick` fails, the cache stays as it was.
    pub fn read(&self, tokens: &[u32], cache: &mut KvCache, tick: &mut dyn FnMut() -> Result<()>) -> Result<Vec<f32>> {
        let start = cache.tokens().len();
        let angles = self.rope.angles(start..start + tokens.len());
        let rows = tokens.iter().map(|&token| self.embedding.row(token));
        let mut hidden = rows.collect::<Result<Vec<_>>>()?.concat();

        // Inside the pool, parallel work starts without waking a thread, so we leave it only to tick.
        let run = WORK_PER_TICK.div_ceil(tokens.len());
        for (layers, caches) in self.layers.chunks(run).zip(cache.layers.chunks_mut(run)) {
            tick()?;
            with_threadpool(|| {
                layers.iter().zip(caches).try_for_each(|(layer, heads)| -> Result<()> {
                    let change = layer.attention(&hidden, start, &angles, heads)?;
                    add(&mut hidden, &change);
                    let change = layer.mlp(&hidden)?;
                    add(&mut hidden, &change);
                    Ok(())
                })
            })?;
        }
        cache.commit(tokens);
        Ok(hidden.split_off(hidden.len() - self.norm.gains.len()))
    }

    /// Scores every token as the successor of the one with this hidden state.
    pub fn logits(&self, hidden: &[f32]) -> Result<Vec<f32>> {
        let output = self.output.as_ref().unwrap_or(&self.embedding);
        with_threadpool(|| output.apply(&self.norm.apply(hidden)))
    }
}

impl Layer {
    /// What each token learns from those before it.
    fn attention(&self, hidden: &[f32], start: usize, angles: &Angles, heads: &mut [Head]) -> Result<Vec<f32>> {
        let input = self.attention_norm.apply(hidden);
        let mut queries = self.query.apply(&input)?;
        let mut keys = self.key.apply(&input)?;
        let values = self.value.apply(&input)?;
        if self.uses_rope {
            angles.rotate(&mut queries);
            angles.rotate(&mut keys);
        }
        let (size, count) = (heads[0].size, heads.len());
        for (index, (key, value)) in keys.chunks(size).zip(values.chunks(size)).enumerate() {
            heads[index % count].store(start + index / count, key, value);
        }
        let tokens = keys.len() / (size * count);
        self.merge.apply(&attend(&queries, queries.len() / tokens, start, heads))
    }

    /// What each token works out alone: `down(silu(gate(x)) * up(x))`.
    fn mlp(&self, hidden: &[f32]) -> Result<Vec<f32>> {
        let input = self.mlp_norm.apply(hidden);
        let gates = self.gate.apply(&input)?;
        let mut inner = self.up.apply(&input)?;
        inner.par_chunks_mut(1 << 14).zip(gates.par_chunks(1 << 14)).for_each(|(inner, gates)| {
            vectorised(
                #[inline(always)]
                || {
                    for (number, gate) in inner.iter_mut().zip(gates) {
                        *number *= gate / (1.0 + exp(-gate));
                    }
                },
            )
        });
        self.down.apply(&inner)
    }
}

/// Scales each token's state to a root mean square of one, then each number by its gain.
struct Norm {
    gains: Vec<f32>,
    epsilon: f32,
}

impl Norm {
    fn apply(&self, hidden: &[f32]) -> Vec<f32> {
        let mut output = hidden.to_vec();
        output.par_chunks_mut(self.gains.len()).for_each(|state| {
            let mean_square = state.iter().map(|x| x * x).sum::<f32>() / state.len() as f32;
            let scale = 1.0 / (mean_square + self.epsilon).sqrt();
            for (number, gain) in state.iter_mut().zip(&self.gains) {
                *number *= scale * gain;
            }
        });
        output
    }
}

fn add(hidden: &mut [f32], change: &[f32]) {
    for (number, change) in hidden.iter_mut().zip(change) {
        *number += change;
    }
}
