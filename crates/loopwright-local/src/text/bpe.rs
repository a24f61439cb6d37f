//! Builds the tokenizer that a GGUF file describes.

use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::pre_tokenizers::split::{Split, SplitPattern};
use tokenizers::{AddedToken, PreTokenizerWrapper, SplitDelimiterBehavior, Tokenizer};

use crate::Error;
use crate::error::Result;
use crate::files::Gguf;

/// Types of token. The others are pieces of text.
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;

pub(super) fn from_gguf(gguf: &Gguf) -> Result<Tokenizer> {
    let unsupported = |kind: &str| {
        Error::Unsupported(format!("{} has the tokenizer {kind:?}, which is not supported", gguf.path.display()))
    };
    let model: &str = gguf.require("tokenizer.ggml.model")?;
    if model != "gpt2" {
        return Err(unsupported(model));
    }
    // The file only names the way to cut text into words. A wrong guess would make the model worse in silence.
    let name = gguf.get("tokenizer.ggml.pre").as_str().unwrap_or("default");
    let is_llama3 = matches!(name, "llama3" | "llama-v3" | "llama-bpe");
    let (pattern, cuts_as_gpt2) = match name {
        _ if is_llama3 || name == "smaug-bpe" => (words(3), false),
        "qwen2" | "deepseek-r1-qwen" => (words(1), false),
        "smollm" => (r"\p{N}".to_owned(), true),
        _ => return Err(unsupported(name)),
    };

    let tokens: Vec<&str> = gguf.require("tokenizer.ggml.tokens")?;
    let types: Vec<i32> = gguf.require("tokenizer.ggml.token_type")?;
    let merges: Vec<&str> = gguf.require("tokenizer.ggml.merges")?;
    let build = || -> tokenizers::Result<Tokenizer> {
        let used = (0..).zip(tokens.iter().zip(&types)).filter(|(_, (_, kind))| **kind != UNUSED);
        let vocabulary: Vocab = used.clone().map(|(id, (token, _))| (token.to_string(), id)).collect();
        // The library takes for granted that no merge is longer than every token.
        let longest = vocabulary.keys().map(String::len).max().unwrap_or(0);
        let pair = |merge: &&str| {
            let (left, right) = merge.split_once(' ').filter(|_| merge.len() <= longest + 1)?;
            Some((left.to_owned(), right.to_owned()))
        };
        let merges = merges.iter().map(pair).collect::<Option<_>>().ok_or("a merge makes no token")?;
        let mut tokenizer =
            Tokenizer::new(BPE::builder().vocab_and_merges(vocabulary, merges).ignore_merges(is_llama3).build()?);

        let split = Split::new(SplitPattern::Regex(pattern), SplitDelimiterBehavior::Isolated, false)?;
        let bytes = ByteLevel::new(false, false, cuts_as_gpt2);
        tokenizer.with_pre_tokenizer(Some(PreTokenizerWrapper::from(Sequence::new(vec![split.into(), bytes.into()]))));
        tokenizer.with_decoder(Some(bytes));
        let added = used.filter(|(_, (_, kind))| matches!(**kind, CONTROL | USER_DEFINED));
        tokenizer
            .add_tokens(added.map(|(_, (token, kind))| AddedToken::from(*token, *kind == CONTROL).normalized(false)))?;
        Ok(tokenizer)
    };
    build().map_err(|error| Error::damaged(&gguf.path, error))
}

/// The words of Llama 3 and of Qwen, which differ only in how many digits one may have.
fn words(digits: usize) -> String {
    let contractions = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
    let spaces = r"\s*[\r\n]+|\s+(?!\S)|\s+";
    format!(
        r"{contractions}|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{{1,{digits}}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{spaces}"
    )
}
