//! Models in GGUF files, on this machine and on the hub. `reference/against_llama.py` checks their arithmetic.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;

use candle_core::quantized::gguf_file::{self, Value};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Tensor};
use loopwright_local::{DEFAULT_MODEL, Engine, Precision, Source};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::mock_hub::MockHub;
use crate::tiny::{TEMPLATE, Tiny, ask, load, refusal, reply};

const TWIN: &str = "ggml-org/SmolLM3-3B-GGUF";

/// What goes into a GGUF file.
struct Contents {
    settings: BTreeMap<String, Value>,
    tensors: BTreeMap<String, Tensor>,
}

impl Contents {
    /// A model that says `word`.
    fn saying(word: &str) -> Self {
        let tiny = Tiny::scripted(&[word.as_bytes()]);
        let tokenizer = fs::read(tiny.folder().join("tokenizer.json")).unwrap();
        let tokenizer: serde_json::Value = serde_json::from_slice(&tokenizer).unwrap();
        let tokens: Vec<_> = tokenizer["model"]["vocab"].as_object().unwrap().keys().collect();
        let text = |text: &str| Value::String(text.into());
        let types = tokens.iter().map(|token| Value::I32(if token.starts_with("<|") { 3 } else { 1 }));
        let settings = [
            ("general.architecture", text("llama")),
            ("llama.embedding_length", Value::U32(288)),
            ("llama.feed_forward_length", Value::U32(256)),
            ("llama.block_count", Value::U32(2)),
            ("llama.context_length", Value::U32(2048)),
            ("llama.attention.head_count", Value::U32(4)),
            ("llama.attention.head_count_kv", Value::U32(2)),
            ("llama.attention.layer_norm_rms_epsilon", Value::F32(1e-6)),
            ("tokenizer.ggml.model", text("gpt2")),
            ("tokenizer.ggml.pre", text("llama-bpe")),
            ("tokenizer.ggml.tokens", Value::Array(tokens.iter().map(|token| text(token)).collect())),
            ("tokenizer.ggml.token_type", Value::Array(types.collect())),
            ("tokenizer.ggml.merges", Value::Array(Vec::new())),
            ("tokenizer.chat_template", text(TEMPLATE)),
        ];
        let names = [
            ("model.embed_tokens", "token_embd"),
            ("model.norm", "output_norm"),
            ("lm_head", "output"),
            ("model.layers", "blk"),
            ("input_layernorm", "attn_norm"),
            ("post_attention_layernorm", "ffn_norm"),
            ("self_attn.o", "attn_output"),
            ("self_attn.", "attn_"),
            ("mlp.", "ffn_"),
            ("_proj", ""),
        ];
        let rename = |name| names.iter().fold(name, |name: String, (from, to)| name.replace(from, to));
        let tensors = candle_core::safetensors::load(tiny.folder().join("model.safetensors"), &Device::Cpu).unwrap();
        Self {
            settings: settings.into_iter().map(|(key, value)| (key.into(), value)).collect(),
            tensors: tensors.into_iter().map(|(name, tensor)| (rename(name), tensor)).collect(),
        }
    }

    fn with(mut self, key: &str, value: Value) -> Self {
        self.settings.insert(key.into(), value);
        self
    }

    fn write(&self, tiny: &Tiny, name: &str, kind: GgmlDType) -> PathBuf {
        let quantise =
            |tensor: &Tensor| QTensor::quantize(tensor, if tensor.rank() == 2 { kind } else { GgmlDType::F32 });
        let quantised: Vec<_> = self.tensors.values().map(|tensor| quantise(tensor).unwrap()).collect();
        let tensors: Vec<_> = self.tensors.keys().map(String::as_str).zip(&quantised).collect();
        let settings: Vec<_> = self.settings.iter().map(|(key, value)| (key.as_str(), value)).collect();
        let path = tiny.folder().join(name);
        gguf_file::write(&mut File::create(&path).unwrap(), &settings, &tensors).unwrap();
        path
    }
}

fn says(source: &Source, tiny: &Tiny) -> String {
    reply(&mut load(source, &tiny.options).unwrap(), &ask("Hi")).text
}

/// A hub with these repositories, each of which has the original and a GGUF file that says each of `kinds`.
fn on_hub(repos: &[&str], kinds: &[&str]) -> (Tiny, MockHub) {
    let mut tiny = Tiny::scripted(&[b"original"]);
    for kind in kinds {
        Contents::saying(kind).write(&tiny, &format!("Model-{kind}.gguf"), GgmlDType::Q4_0);
    }
    let hub = MockHub::start(tiny.folder(), repos);
    tiny.options.hub.endpoint = hub.endpoint.clone();
    (tiny, hub)
}

#[test]
fn a_file_is_a_whole_model_and_a_new_one_replaces_what_was_made_of_it() {
    let tiny = Tiny::scripted(&[]);
    for (word, kind) in [("four", GgmlDType::Q4_0), ("eight", GgmlDType::Q8_0), ("half", GgmlDType::F16)] {
        // Ollama's files, and the hub's blobs, have no extension.
        let source = Source::parse(Contents::saying(word).write(&tiny, "blob", kind).to_str().unwrap());
        assert!(Engine::is_downloaded(&source, &tiny.options));
        assert_eq!(says(&source, &tiny), word);
    }
    assert_eq!(tiny.files(".weights").len(), 1);
}

#[test]
fn a_repositorys_file_is_picked_by_its_quantisation_and_then_needs_no_network() {
    let (tiny, hub) = on_hub(&["tiny/Model-GGUF"], &["BF16", "F16", "Q4_K_M", "Q8_0"]);
    tiny.write("mmproj-F16.gguf", "no model");
    let cases =
        [(":q8_0", "Q8_0"), ("", "Q4_K_M"), (":latest", "Q4_K_M"), (":F16", "F16"), (":Model-BF16.gguf", "BF16")];
    let source = |tag| Source::parse(&format!("hf.co/tiny/Model-GGUF{tag}"));
    assert!(!Engine::is_downloaded(&source(""), &tiny.options));
    for (tag, word) in cases {
        assert_eq!(says(&source(tag), &tiny), word);
    }
    assert_eq!(hub.requests("/store/").len(), 4);

    let requests = hub.requests("").len();
    for (tag, word) in cases {
        assert!(Engine::is_downloaded(&source(tag), &tiny.options));
        assert_eq!(says(&source(tag), &tiny), word);
    }
    assert!(refusal(&source(":Q5_0"), &tiny.options).contains("Model-Q4_K_M.gguf, Model-Q8_0.gguf"));
    assert_eq!(hub.requests("").len(), requests);
}

#[test]
fn a_repository_with_no_config_is_taken_for_one_of_gguf_files() {
    let (tiny, hub) = on_hub(&["tiny/model"], &["IQ4_XS", "Q6_K"]);
    fs::remove_file(tiny.folder().join("config.json")).unwrap();
    let source = Source::parse("tiny/model");
    assert_eq!(says(&source, &tiny), "Q6_K");
    assert!(Engine::is_downloaded(&source, &tiny.options));
    assert!(refusal(&Source::parse("tiny/model:IQ4_XS"), &tiny.options).contains("quantised as IQ4_XS"));
    assert_eq!(hub.requests("/store/").len(), 1);
}

#[test]
fn the_default_model_is_the_smaller_download_where_that_can_be_had() {
    let (mut tiny, hub) = on_hub(&[DEFAULT_MODEL, TWIN], &["Q4_K_M"]);
    assert_eq!(says(&Source::default(), &tiny), "Q4_K_M");
    assert!(Engine::is_downloaded(&Source::default(), &tiny.options));
    assert!(hub.requests("safetensors").is_empty());

    // Another precision needs the original, and from then on that serves.
    tiny.options.precision = Precision::Eight;
    assert_eq!(says(&Source::default(), &tiny), "original");
    fs::remove_dir_all(tiny.options.hub.cache.join("models--ggml-org--SmolLM3-3B-GGUF")).unwrap();
    tiny.options.precision = Precision::Auto;
    let requests = hub.requests("").len();
    assert_eq!(says(&Source::default(), &tiny), "original");
    assert_eq!(hub.requests("").len(), requests);

    let (tiny, _refuses_the_twin) = on_hub(&[DEFAULT_MODEL], &["Q4_K_M"]);
    assert_eq!(says(&Source::default(), &tiny), "original");
}

#[test]
fn a_file_that_cannot_run_says_why() {
    let tiny = Tiny::scripted(&[]);
    let refused = |contents: Contents| {
        refusal(&Source::File(contents.write(&tiny, "model.gguf", GgmlDType::Q4_0)), &tiny.options)
    };
    let text = |text: &str| Value::String(text.into());
    let cases = [
        ("general.architecture", text("gemma3"), "family \"gemma3\""),
        ("llama.rope.scaling.type", text("yarn"), "yarn"),
        ("llama.rope.dimension_count", Value::U32(8), "a part of each head"),
        ("llama.block_count", Value::U32(1), "not those that its settings call for"),
        ("llama.feed_forward_length", Value::U32(512), "does not fit"),
        ("tokenizer.ggml.model", text("llama"), "tokenizer \"llama\""),
        ("tokenizer.ggml.pre", text("tekken"), "tokenizer \"tekken\""),
        ("tokenizer.ggml.merges", Value::Array(vec![text("<|im_start|> <|im_start|>")]), "makes no token"),
        ("tokenizer.chat_template", Value::U32(0), "no chat template"),
        ("split.count", Value::U16(2), "--merge"),
        ("general.alignment", Value::U32(0), "alignment"),
    ];
    for (key, value, expected) in cases {
        let message = refused(Contents::saying("Hi").with(key, value));
        assert!(message.contains(expected), "{message}");
    }
    let mut contents = Contents::saying("Hi");
    contents.tensors.insert("blk.0.attn_q.bias".into(), Tensor::zeros(288, DType::F32, &Device::Cpu).unwrap());
    assert!(refused(contents).contains("blk.0.attn_q.bias"));
    let mut contents = Contents::saying("Hi");
    contents.tensors.insert("output.weight".into(), Tensor::full(1e30f32, (288, 288), &Device::Cpu).unwrap());
    assert!(refused(contents).contains("not numbers"));

    assert!(refusal(&Source::File(tiny.folder().join("config.json")), &tiny.options).contains("no GGUF file"));
    assert!(refusal(&Source::parse("no/such.gguf"), &tiny.options).contains("there is no file"));
}

#[test]
fn a_cut_file_is_refused_and_no_damage_to_a_header_panics() {
    let tiny = Tiny::scripted(&[]);
    let path = Contents::saying("Hi").write(&tiny, "model.gguf", GgmlDType::Q4_0);
    let (source, intact) = (Source::File(path.clone()), fs::read(&path).unwrap());
    let header = gguf_file::Content::read(&mut File::open(&path).unwrap()).unwrap().tensor_data_offset as usize;
    for len in [0, 3, 20, header / 2, header, intact.len() - 40] {
        fs::write(&path, &intact[..len]).unwrap();
        assert!(refusal(&source, &tiny.options).contains("model.gguf is damaged"));
    }
    let mut random = StdRng::seed_from_u64(1);
    let refusals = (0..60).filter(|_| {
        let mut bytes = intact.clone();
        // The settings are at the start, and the tensors' places at the end.
        let place = random.random_range(0..1500);
        bytes[if random.random() { place } else { header - place }] = random.random();
        fs::write(&path, bytes).unwrap();
        load(&source, &tiny.options).and_then(|mut engine| engine.logits(&[1, 2])).is_err()
    });
    assert!(refusals.count() > 30);
}
