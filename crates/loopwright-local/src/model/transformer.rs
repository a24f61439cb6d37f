//! The Llama architecture, of which SmolLM3 and Qwen3 are variants.
//!
//! A batch's hidden states lie end to end in one slice, a token after another.

use candle_core::utils::with_threadpool;
use rayon::prelude::*;

use super::attention::attend;
use super::kv::Head;
use super::matrix::Batch;
use super::matrix::{Matrix, RUN};
use super::rope::{Angles, Rope};
use super::{Config, KvCache, Weights};
use crate::error::Result;
use crate::kernels::Kernels;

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
    /// For each head's query and key, where the model has them.
    head_norms: Option<[Norm; 2]>,
    merge: Matrix,
    uses_rope: bool,
    mlp_norm: Norm,
    gate: Matrix,
    up: Matrix,
    down: Matrix,
}

impl Transformer {
    pub fn new(config: &Config, weights: &Weights, kernels: Kernels) -> Self {
        let matrix = |name: &str| weights.matrix(name, kernels);
        let norm = |name: &str| Norm { gains: matrix(name).row(0), epsilon: config.rms_norm_eps };
        let layer = |index| {
            let name = |part| format!("model.layers.{index}.{part}");
            let head_norms = || ["self_attn.q_norm", "self_attn.k_norm"].map(|part| norm(&name(part)));
            Layer {
                attention_norm: norm(&name("input_layernorm")),
                query: matrix(&name("self_attn.q_proj")),
                key: matrix(&name("self_attn.k_proj")),
                value: matrix(&name("self_attn.v_proj")),
                head_norms: config.has_head_norms().then(head_norms),
                merge: matrix(&name("self_attn.o_proj")),
                uses_rope: config.uses_rope(index),
                mlp_norm: norm(&name("post_attention_layernorm")),
                gate: matrix(&name("mlp.gate_proj")),
                up: matrix(&name("mlp.up_proj")),
                down: matrix(&name("mlp.down_proj")),
            }
        };
        Self {
            embedding: matrix("model.embed_tokens"),
            rope: Rope::new(config, &weights.rope_divisors(kernels)),
            layers: (0..config.num_hidden_layers).map(layer).collect(),
            norm: norm("model.norm"),
            output: (!config.is_tied()).then(|| matrix("lm_head")),
        }
    }

    /// Appends `tokens` to the cache, and returns the hidden states of the last `wanted` of them.
    /// If `tick` fails, the cache stays as it was.
    pub fn read(
        &self,
        tokens: &[u32],
        wanted: usize,
        cache: &mut KvCache,
        tick: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Vec<f32>> {
        let (start, end) = (cache.tokens().len(), cache.tokens().len() + tokens.len());
        let angles = self.rope.angles(start..end);
        let mut hidden: Vec<_> = tokens.iter().flat_map(|&token| self.embedding.row(token as usize)).collect();
        let width = hidden.len() / tokens.len();

        // Inside the pool, parallel work starts without waking a thread, so we leave it only to tick.
        let mut layers = self.layers.iter().zip(&mut cache.layers).zip((0..self.layers.len()).rev());
        while layers.len() > 0 {
            tick()?;
            with_threadpool(|| {
                for ((layer, heads), layers_left) in layers.by_ref().take(WORK_PER_TICK.div_ceil(tokens.len())) {
                    let queries = layer.remember(&hidden, start, &angles, heads);
                    // Of the last layer, later tokens need only the keys and values.
                    let skipped = if layers_left == 0 { tokens.len() - wanted } else { 0 };
                    hidden.drain(..skipped * width);
                    if !hidden.is_empty() {
                        layer.attend(&mut hidden, &queries[skipped * layer.query.shape.rows..], start + skipped, heads);
                        layer.mlp(&mut hidden);
                    }
                }
            });
        }
        cache.commit(tokens);
        Ok(hidden)
    }

    /// For each hidden state, scores every token as its successor.
    pub fn logits(&self, hidden: &[f32]) -> Vec<f32> {
        let output = self.output.as_ref().unwrap_or(&self.embedding);
        with_threadpool(|| output.apply(&Batch::new(&self.norm.apply(hidden), &[output])))
    }
}

impl Layer {
    /// Stores each token's keys and values, and returns its queries.
    fn remember(&self, hidden: &[f32], start: usize, angles: &Angles, heads: &mut [Head]) -> Vec<f32> {
        let input = Batch::new(&self.attention_norm.apply(hidden), &[&self.query, &self.key, &self.value]);
        let placed = |matrix: &Matrix, norm: usize| {
            let mut vectors = matrix.apply(&input);
            if let Some(norms) = &self.head_norms {
                vectors = norms[norm].apply(&vectors);
            }
            if self.uses_rope {
                angles.rotate(&mut vectors);
            }
            vectors
        };
        let store = || {
            let (keys, values) = rayon::join(|| placed(&self.key, 1), || self.value.apply(&input));
            let (size, count) = (heads[0].size, heads.len());
            for (index, (key, value)) in keys.chunks(size).zip(values.chunks(size)).enumerate() {
                heads[index % count].store(start + index / count, key, value);
            }
        };
        rayon::join(store, || placed(&self.query, 0)).1
    }

    /// Adds what each token learns from those before it.
    fn attend(&self, hidden: &mut [f32], queries: &[f32], start: usize, heads: &[Head]) {
        let means = attend(self.merge.kernels, queries, self.query.shape.rows, start, heads);
        self.merge.add_to(hidden, &Batch::new(&means, &[&self.merge]));
    }

    /// Adds what each token works out alone: `down(silu(gate(x)) * up(x))`.
    fn mlp(&self, hidden: &mut [f32]) {
        let input = Batch::new(&self.mlp_norm.apply(hidden), &[&self.gate, &self.up]);
        let inner = Batch::from_tiles(input.tokens, &[&self.down], RUN / 2, |band, inner, gates| {
            self.gate.multiply_band(band, &input, gates);
            self.up.multiply_band(band, &input, inner);
            self.down.kernels.gate(inner, gates);
        });
        self.down.add_to(hidden, &inner);
    }
}

/// Scales each vector to a root mean square of one, then each number by its gain.
struct Norm {
    gains: Vec<f32>,
    epsilon: f32,
}

impl Norm {
    fn apply(&self, vectors: &[f32]) -> Vec<f32> {
        let mut output = vectors.to_vec();
        output.par_chunks_mut(self.gains.len()).with_min_len(32).for_each(|vector| {
            // Many sums side by side, which need not wait for one another.
            let mut squares = [0.0; 16];
            for part in vector.chunks(16) {
                squares.iter_mut().zip(part).for_each(|(square, number)| *square += number * number);
            }
            let scale = 1.0 / (squares.iter().sum::<f32>() / vector.len() as f32 + self.epsilon).sqrt();
            for (number, gain) in vector.iter_mut().zip(&self.gains) {
                *number *= scale * gain;
            }
        });
        output
    }
}
