//! Makes tiny models in temporary folders, and holds the helpers that all tests share.

use std::fs;
use std::ops::ControlFlow::Continue;
use std::path::{Path, PathBuf};
use std::time::Duration;

use loopwright_local::{Chat, Engine, Error, Hub, Message, Options, Reply, Source, Tool, Update};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

/// The ids below are single bytes.
pub const IM_START: u32 = 256;
pub const IM_END: u32 = 257;
const SPECIALS: [&str; 2] = ["<|im_start|>", "<|im_end|>"];
const TAGS: [&str; 4] = ["<tool_call>", "</tool_call>", "<think>", "</think>"];

const VOCABULARY: usize = 288;
const INNER: usize = 256;
const LAYERS: usize = 2;

/// The prompt ends in a colon, which is where a script starts.
pub const TEMPLATE: &str = "{% if enable_thinking %}Think.{% endif %}{% for message in messages %}\
    <|im_start|>{{ message.role }}:{% generation %}{{ message.content }}{% endgeneration %}<|im_end|>\
    {% endfor %}<|im_start|>assistant:";

pub struct Tiny {
    pub home: TempDir,
    pub options: Options,
}

impl Tiny {
    /// Writes noise, which depends on all that came before.
    pub fn random() -> Self {
        let mut random = StdRng::seed_from_u64(7);
        Self::new(256, &TAGS, &[], |_, _, _| random.random_range(-0.15..0.15))
    }

    /// Whatever it is asked, wants to write `pieces`, a token each, and to end its turn.
    /// No piece may come twice. The tags are tokens of their own only where the script has them.
    pub fn scripted(pieces: &[&[u8]]) -> Self {
        let tags: Vec<_> = TAGS.into_iter().filter(|tag| pieces.contains(&tag.as_bytes())).collect();
        let is_word = |piece: &&[u8]| piece.len() > 1 && !tags.iter().any(|tag| tag.as_bytes() == *piece);
        let words: Vec<_> = pieces.iter().copied().filter(is_word).collect();
        let spellings = spellings(&tags, &words);
        let id = |piece: &&[u8]| spellings.iter().position(|spelling| spelling == piece).unwrap();
        let mut next = [IM_END as usize; VOCABULARY];
        let mut previous = usize::from(b':');
        for token in pieces.iter().map(id) {
            next[previous] = token;
            previous = token;
        }
        // The layers do nothing, so the output matrix is a table from each token to the next.
        Self::new(VOCABULARY, &tags, &words, |name, row, column| match name {
            "model.embed_tokens" => f32::from(row == column),
            "lm_head" => f32::from(next[column] == row),
            _ => 0.0,
        })
    }

    fn new(hidden: usize, tags: &[&str], words: &[&[u8]], weight: impl FnMut(&str, usize, usize) -> f32) -> Self {
        let home = tempfile::tempdir().unwrap();
        let tiny = Self { options: options(home.path()), home };
        fs::create_dir(tiny.folder()).unwrap();
        let config = json!({
            "model_type": "smollm3", "vocab_size": VOCABULARY, "hidden_size": hidden,
            "intermediate_size": INNER, "num_hidden_layers": LAYERS, "no_rope_layers": [1, 0],
            "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 2048,
            "rms_norm_eps": 1e-6, "tie_word_embeddings": false,
        });
        tiny.write("config.json", config.to_string());
        tiny.write("tokenizer.json", tokenizer(tags, words).to_string());
        tiny.write("tokenizer_config.json", "{}");
        tiny.write("chat_template.jinja", TEMPLATE);
        tiny.write("model.safetensors", checkpoint(hidden, weight));
        tiny
    }

    pub fn folder(&self) -> PathBuf {
        self.home.path().join("model")
    }

    pub fn source(&self) -> Source {
        Source::Folder(self.folder())
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.folder().join(name), content).unwrap();
    }

    pub fn configure(&self, key: &str, value: Value) {
        let mut config: Value = serde_json::from_slice(&fs::read(self.folder().join("config.json")).unwrap()).unwrap();
        config[key] = value;
        self.write("config.json", config.to_string());
    }

    pub fn load(&self) -> Engine {
        load(&self.source(), &self.options).unwrap()
    }

    /// The files anywhere in the temporary home whose names end so.
    pub fn files(&self, ending: &str) -> Vec<PathBuf> {
        let (mut folders, mut found) = (vec![self.home.path().to_owned()], Vec::new());
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else if path.to_string_lossy().ends_with(ending) {
                    found.push(path);
                }
            }
        }
        found
    }
}

/// Nothing comes from the environment, and no server is named.
fn options(home: &Path) -> Options {
    Options {
        window: None,
        precision: Default::default(),
        prefix_cache: Default::default(),
        hub: Hub {
            cache: home.join("hub"),
            assets: home.join("assets"),
            endpoint: String::new(),
            token: None,
            offline: false,
            timeout: Duration::from_secs(600),
        },
    }
}

fn spellings(tags: &[&str], words: &[&[u8]]) -> Vec<Vec<u8>> {
    let added = SPECIALS.iter().chain(tags).map(|token| token.as_bytes().to_vec());
    (0..=255).map(|byte| vec![byte]).chain(added).chain(words.iter().map(|word| word.to_vec())).collect()
}

/// It has no merges, so it spells text byte by byte, and only the model uses `words`.
fn tokenizer(tags: &[&str], words: &[&[u8]]) -> Value {
    let visible = |&byte: &u8| match byte {
        0..=0x20 => char::from_u32(0x100 + u32::from(byte)).unwrap(),
        0x7f..=0xa0 => char::from_u32(0xa2 + u32::from(byte)).unwrap(),
        0xad => '\u{143}',
        _ => char::from(byte),
    };
    let vocabulary: Map<_, _> = (spellings(tags, words).iter().zip(0..))
        .map(|(bytes, id)| (bytes.iter().map(visible).collect(), json!(id)))
        .collect();
    let added: Vec<_> = (SPECIALS.iter().chain(tags).zip(IM_START..))
        .map(|(content, id)| {
            json!({
                "id": id, "content": content, "special": id <= IM_END,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            })
        })
        .collect();
    let byte_level = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
    json!({
        "added_tokens": added, "pre_tokenizer": byte_level, "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    })
}

fn checkpoint(hidden: usize, mut weight: impl FnMut(&str, usize, usize) -> f32) -> Vec<u8> {
    let mut shapes = vec![
        ("model.embed_tokens".to_owned(), vec![VOCABULARY, hidden]),
        ("lm_head".to_owned(), vec![VOCABULARY, hidden]),
        ("model.norm".to_owned(), vec![hidden]),
    ];
    for layer in 0..LAYERS {
        let parts = [
            ("input_layernorm", vec![hidden]),
            ("post_attention_layernorm", vec![hidden]),
            ("self_attn.q_proj", vec![hidden, hidden]),
            ("self_attn.k_proj", vec![hidden / 2, hidden]),
            ("self_attn.v_proj", vec![hidden / 2, hidden]),
            ("self_attn.o_proj", vec![hidden, hidden]),
            ("mlp.gate_proj", vec![INNER, hidden]),
            ("mlp.up_proj", vec![INNER, hidden]),
            ("mlp.down_proj", vec![hidden, INNER]),
        ];
        shapes.extend(parts.map(|(name, shape)| (format!("model.layers.{layer}.{name}"), shape)));
    }
    let values: Vec<Vec<f32>> = (shapes.iter())
        .map(|(name, shape)| match shape[..] {
            [rows, columns] => (0..rows * columns).map(|at| weight(name, at / columns, at % columns)).collect(),
            _ => vec![1.0; hidden],
        })
        .collect();
    let tensors = shapes.into_iter().zip(&values).map(|((name, shape), values)| {
        (name + ".weight", TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values)).unwrap())
    });
    safetensors::serialize(tensors, None).unwrap()
}

pub fn load(source: &Source, options: &Options) -> Result<Engine, Error> {
    Engine::load(source, options, &mut |_| Continue(()))
}

/// The message of a load that must fail.
pub fn refusal(source: &Source, options: &Options) -> String {
    let message = load(source, options).err().expect("the load should fail").to_string();
    assert!(!message.contains('\n') && message.contains("; "), "not one line with a next step: {message}");
    message
}

pub fn ask(question: &str) -> Chat {
    Chat { messages: vec![Message::User(question.into())], max_tokens: Some(200), ..Chat::default() }
}

pub fn tool(name: &str, schema: Value) -> Tool {
    Tool { name: name.into(), description: "A tool.".into(), schema }
}

/// Also checks that what was streamed is what is returned.
pub fn reply(engine: &mut Engine, chat: &Chat) -> Reply {
    let (mut thinking, mut text) = (String::new(), String::new());
    let reply = engine.reply(chat, &mut |update| {
        match update {
            Update::Thinking(more) => thinking += more,
            Update::Text(more) => text += more,
            Update::Reading { .. } | Update::Working => {}
        }
        Continue(())
    });
    let reply = reply.unwrap();
    assert_eq!((&reply.thinking, &reply.text), (&thinking, &text));
    reply
}

pub fn flip_a_bit(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
}
