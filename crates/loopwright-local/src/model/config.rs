//! Reads a model's settings, and refuses what the transformer would get wrong.

use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::error::Result;
use crate::files::{CONFIG, Files, Gguf, read_json};
use crate::options::{FAMILIES, OnProgress};

/// A model's shape, under the names that `config.json` uses.
#[derive(Debug, Deserialize)]
pub(crate) struct Config {
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub max_position_embeddings: usize,
    pub rms_norm_eps: f32,
    /// Whether a head's numbers turn with their neighbours, and not with those half a head further.
    #[serde(default)]
    pub rope_interleaved: bool,
    model_type: String,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    tie_word_embeddings: Option<bool>,
    /// Despite the name, a layer with 1 here does use rotary positions.
    no_rope_layers: Option<Vec<u8>>,
    no_rope_layer_interval: Option<usize>,
    rope_theta: Option<f32>,
    rope_scaling: Option<RopeSettings>,
    /// Newer files keep both of the above here.
    rope_parameters: Option<RopeSettings>,
}

#[derive(Debug, Deserialize)]
struct RopeSettings {
    rope_theta: Option<f32>,
    #[serde(flatten)]
    stretch: Option<Stretch>,
}

/// How Llama 3 slows its slowest rotations, to reach past the window that it was first trained for.
#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) struct Stretch {
    pub factor: f32,
    pub low_freq_factor: f32,
    pub high_freq_factor: f32,
    pub original_max_position_embeddings: f32,
}

impl Config {
    pub fn load(files: &Files, gguf: Option<&Gguf>, on_progress: &mut OnProgress) -> Result<Self> {
        let (path, json) = match gguf {
            Some(gguf) => (gguf.path.clone(), super::gguf::config(gguf)?),
            None => files.require(CONFIG, on_progress).and_then(|path| Ok((path.clone(), read_json(&path)?)))?,
        };
        let refuse = |reason| Err(Error::Unsupported(format!("{} {reason}, which is not supported", files.source)));
        if let Some(reason) = unsupported(&json) {
            return refuse(reason);
        }
        let config = Self::deserialize(&json).map_err(|error| Error::damaged(&path, error))?;
        if !config.is_sound() {
            return Err(Error::damaged(&path, "its sizes do not fit together"));
        }
        if json["rotary_dim"].as_u64().is_some_and(|size| size != config.head_size() as u64) {
            return refuse("turns only a part of each head".into());
        }
        Ok(config)
    }

    fn is_sound(&self) -> bool {
        let counts = [self.num_hidden_layers, self.num_attention_heads, self.kv_heads()];
        let sizes = [self.vocab_size, self.hidden_size, self.intermediate_size];
        counts.iter().all(|count| (1..=1024).contains(count))
            && sizes.iter().all(|size| (1..=1 << 20).contains(size))
            && (2..=1024).contains(&self.head_size())
            && self.head_size().is_multiple_of(2)
            && self.num_attention_heads.is_multiple_of(self.kv_heads())
    }

    pub fn kv_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn head_size(&self) -> usize {
        let default = if self.has_head_norms() { 128 } else { self.hidden_size / self.num_attention_heads };
        self.head_dim.unwrap_or(default)
    }

    /// Whether the embedding matrix also makes the logits.
    pub fn is_tied(&self) -> bool {
        self.tie_word_embeddings.unwrap_or(self.is_smollm3())
    }

    /// Qwen3 is a Llama that normalises each head's query and key.
    pub fn has_head_norms(&self) -> bool {
        self.model_type == "qwen3"
    }

    /// SmolLM3 is a Llama that leaves positions out of every fourth layer.
    pub fn uses_rope(&self, layer: usize) -> bool {
        match &self.no_rope_layers {
            _ if !self.is_smollm3() => true,
            Some(flags) => flags.get(layer) != Some(&0),
            None => !(layer + 1).is_multiple_of(self.no_rope_layer_interval.unwrap_or(4)),
        }
    }

    pub fn rope_base(&self) -> f32 {
        let default = if self.is_smollm3() { 2e6 } else { 1e4 };
        let newer = self.rope_parameters.as_ref().and_then(|rope| rope.rope_theta);
        newer.or(self.rope_theta).unwrap_or(default)
    }

    pub(super) fn rope_stretch(&self) -> Option<Stretch> {
        self.rope_scaling.as_ref().or(self.rope_parameters.as_ref())?.stretch
    }

    fn is_smollm3(&self) -> bool {
        self.model_type == "smollm3"
    }
}

/// Looks at the raw JSON, because other families lack the fields that [`Config`] needs.
fn unsupported(json: &Value) -> Option<String> {
    let family = json["model_type"].as_str().unwrap_or("unknown");
    if !FAMILIES.contains(&family) {
        return Some(format!("is of the family {family:?}"));
    }
    for rope in [&json["rope_scaling"], &json["rope_parameters"]] {
        let kind = rope["rope_type"].as_str().or(rope["type"].as_str());
        if let Some(kind) = kind.filter(|kind| !matches!(*kind, "default" | "llama3")) {
            return Some(format!("scales positions by {kind:?}"));
        }
    }
    if let Some(name) = json["hidden_act"].as_str().filter(|name| *name != "silu") {
        return Some(format!("has the activation {name:?}"));
    }
    ["attention_bias", "mlp_bias", "use_sliding_window", "quantization_config"]
        .into_iter()
        .find(|key| !matches!(json[key], Value::Null | Value::Bool(false)))
        .map(|key| format!("sets {key}"))
}
