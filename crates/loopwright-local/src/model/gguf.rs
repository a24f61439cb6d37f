//! Says what a GGUF file holds in the terms of transformers, which the rest of the model uses.

use candle_core::quantized::GgmlDType as Kind;
use serde_json::{Map, Value, json};

use crate::Error;
use crate::error::Result;
use crate::files::Gguf;

/// What Llama 3's rotations are slowed by. transformers works these out from its settings.
pub(super) const ROPE_DIVISORS: &str = "rope_freqs";

/// The file's name for a tensor or for a part of a layer, and that of transformers.
const TENSORS: [(&str, &str); 15] = [
    (ROPE_DIVISORS, ROPE_DIVISORS),
    ("token_embd", "model.embed_tokens"),
    ("output_norm", "model.norm"),
    ("output", "lm_head"),
    ("attn_norm", "input_layernorm"),
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_q_norm", "self_attn.q_norm"),
    ("attn_k_norm", "self_attn.k_norm"),
    ("attn_output", "self_attn.o_proj"),
    ("ffn_norm", "post_attention_layernorm"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
];

/// Likewise for settings, whose names in the file start with the family's.
const SETTINGS: [(&str, &str); 10] = [
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("block_count", "num_hidden_layers"),
    ("context_length", "max_position_embeddings"),
    ("attention.head_count", "num_attention_heads"),
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.key_length", "head_dim"),
    ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
    ("rope.freq_base", "rope_theta"),
    ("rope.dimension_count", "rotary_dim"),
];

/// The `config.json` that the file was made from, as far as it matters.
pub(super) fn config(gguf: &Gguf) -> Result<Value> {
    if gguf.get("split.count").as_u64().is_some_and(|count| count > 1) {
        let path = gguf.path.display();
        return Err(Error::Request(format!(
            "{path} is one part of a model; join the parts with llama-gguf-split --merge"
        )));
    }
    let family: &str = gguf.require("general.architecture")?;
    let setting = |key: &str| gguf.get(&format!("{family}.{key}"));
    let settings: Map<_, _> = SETTINGS.iter().map(|(key, name)| (name.to_string(), setting(key).clone())).collect();
    let mut config = Value::Object(settings);
    config["model_type"] = family.into();
    config["vocab_size"] = json!(gguf.tensors.get("token_embd.weight").and_then(|tensor| tensor.shape.first()));
    config["tie_word_embeddings"] = json!(!gguf.tensors.contains_key("output.weight"));
    // llama.cpp reorders the rows of queries and keys for the families that it calls Llamas.
    config["rope_interleaved"] = json!(family != "qwen3");
    if let Some(kind) = setting("rope.scaling.type").as_str().filter(|kind| *kind != "none") {
        config["rope_scaling"] = json!({"rope_type": kind});
    }
    Ok(config)
}

/// Refuses a tensor that the transformer has no place for, such as a bias or an expert.
pub(super) fn tensor_name(gguf: &Gguf, name: &str) -> Result<String> {
    let known = |part: &str| TENSORS.iter().find(|(ours, _)| *ours == part).map(|(_, theirs)| theirs);
    let found = match name.split('.').collect::<Vec<_>>()[..] {
        ["blk", layer, part, "weight"] => known(part).map(|part| format!("model.layers.{layer}.{part}.weight")),
        [part, "weight"] => known(part).map(|part| format!("{part}.weight")),
        _ => None,
    };
    found.ok_or_else(|| {
        Error::Unsupported(format!("{} has the tensor {name:?}, which is not supported", gguf.path.display()))
    })
}

/// How a tensor is stored, from ggml's number for it.
pub(super) fn kind(gguf: &Gguf, number: u32) -> Result<Kind> {
    let unsupported = |name: &str| Err(Error::quantisation(gguf.path.display(), name));
    Ok(match number {
        0 => Kind::F32,
        1 => Kind::F16,
        2 => Kind::Q4_0,
        3 => Kind::Q4_1,
        6 => Kind::Q5_0,
        7 => Kind::Q5_1,
        8 => Kind::Q8_0,
        10 => Kind::Q2K,
        11 => Kind::Q3K,
        12 => Kind::Q4K,
        13 => Kind::Q5K,
        14 => Kind::Q6K,
        30 => Kind::BF16,
        16..=23 | 29 => return unsupported("one of the IQ kinds"),
        _ => return unsupported(&format!("ggml's type {number}")),
    })
}
