//! Turns text into tokens and tokens into bytes, and keeps text from posing as a control token.

use std::collections::HashMap;
use std::sync::Arc;

use llguidance::toktrie::TokTrie;
use tokenizers::{DecoderWrapper, Tokenizer};

use super::hermes::TAGS;
use crate::Error;
use crate::error::Result;
use crate::files::{Files, Gguf};
use crate::options::OnProgress;

/// Starts the bytes of a control token. No UTF-8 text has this byte.
pub(super) const CONTROL: u8 = TokTrie::SPECIAL_TOKEN_MARKER;

/// Marks a place that no token may span. Unicode reserves this code point for such private ends.
const SEAM: char = '\u{fdd0}';

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Vocabulary(Arc<Tables>);

struct Tables {
    tokenizer: Tokenizer,
    /// By token. Empty for an id that the model has and the tokenizer lacks.
    bytes: Vec<Vec<u8>>,
    /// The spellings of the control tokens that frame a turn, such as `<|im_end|>`.
    frames: Vec<String>,
    /// One of those.
    stop: u32,
}

impl Vocabulary {
    pub fn load(files: &Files, gguf: Option<&Gguf>, size: usize, on_progress: &mut OnProgress) -> Result<Self> {
        let mut tokenizer = match gguf {
            Some(gguf) => super::bpe::from_gguf(gguf)?,
            None => {
                let path = files.require("tokenizer.json", on_progress)?;
                Tokenizer::from_file(&path).map_err(|error| Error::damaged(&path, error))?
            }
        };
        // Some files are saved with the settings of a training run, which would cut prompts.
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::compute)?;
        if !matches!(tokenizer.get_decoder(), Some(DecoderWrapper::ByteLevel(_))) {
            let source = &files.source;
            return Err(Error::Unsupported(format!("{source} has no byte-level tokenizer, which is needed")));
        }

        let alphabet = byte_alphabet();
        let spell =
            |id| -> Option<Vec<u8>> { tokenizer.id_to_token(id)?.chars().map(|c| alphabet.get(&c).copied()).collect() };
        let text_bytes = |id| spell(id).filter(|bytes| !bytes.contains(&CONTROL)).unwrap_or_default();
        let mut bytes: Vec<_> = (0..size as u32).map(text_bytes).collect();
        let (mut frames, mut stop) = (Vec::new(), None);
        for (id, token) in tokenizer.get_added_tokens_decoder() {
            let Some(bytes) = bytes.get_mut(id as usize) else { continue };
            let is_tag = TAGS.contains(&token.content.as_str());
            *bytes = token.content.clone().into_bytes();
            if token.special || is_tag {
                bytes.insert(0, CONTROL);
            }
            if token.special && !is_tag {
                frames.push(token.content);
                stop = stop.max(Some(id));
            }
        }
        let stop =
            stop.ok_or_else(|| Error::Unsupported(format!("{} has no token to end a turn with", files.source)))?;
        Ok(Self(Arc::new(Tables { tokenizer, bytes, frames, stop })))
    }

    pub fn len(&self) -> usize {
        self.0.bytes.len()
    }

    pub(super) fn all_bytes(&self) -> &[Vec<u8>] {
        &self.0.bytes
    }

    pub(super) fn bytes(&self, token: u32) -> &[u8] {
        &self.0.bytes[token as usize]
    }

    pub(super) fn stop_token(&self) -> u32 {
        self.0.stop
    }

    /// Any control token but a tag ends the reply, be it this turn's end or the next one's start.
    pub(super) fn ends_turn(&self, token: u32) -> bool {
        match self.bytes(token) {
            [CONTROL, name @ ..] => !TAGS.iter().any(|tag| tag.as_bytes() == name),
            bytes => bytes.is_empty(),
        }
    }

    /// Encodes a prompt. A control token's spelling becomes that token, unless it was quoted.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut tokens = Vec::new();
        for piece in text.split(SEAM) {
            let encoding = self.0.tokenizer.encode_fast(piece, false).map_err(Error::compute)?;
            tokens.extend(encoding.get_ids());
        }
        if tokens.iter().any(|&token| token as usize >= self.len()) {
            return Err(Error::compute("its tokenizer has tokens that its weights lack"));
        }
        Ok(tokens)
    }

    /// Makes `text` encode as mere text, whatever it spells.
    pub(super) fn quote(&self, text: &str) -> String {
        self.quote_frames_and(&TAGS, text)
    }

    /// Puts a seam after the first character of every frame token, and of each of `words`.
    pub(super) fn quote_frames_and(&self, words: &[&str], text: &str) -> String {
        let mut text = text.replace(SEAM, "\u{fffd}");
        for word in self.0.frames.iter().map(String::as_str).chain(words.iter().copied()) {
            let mut rest = word.chars();
            if let Some(first) = rest.next()
                && text.contains(word)
            {
                text = text.replace(word, &format!("{first}{SEAM}{}", rest.as_str()));
            }
        }
        text
    }

    /// Spells `prompt` with the tokens of `cached`, as far as both say the same.
    ///
    /// A model does not always split its reply as the tokenizer would. Comparing tokens would
    /// throw the cache away from the first such place, so this compares bytes.
    pub fn respell(&self, prompt: &[u32], cached: &[u32]) -> Vec<u32> {
        let spell =
            |tokens: &[u32]| -> Vec<u8> { tokens.iter().flat_map(|&token| self.bytes(token)).copied().collect() };
        let same = spell(prompt).into_iter().zip(spell(cached)).take_while(|(a, b)| a == b).count();

        // Find the last place within those bytes where both have a boundary between tokens.
        let (mut old, mut old_end, mut new_end) = (0, 0, 0);
        let mut joint = (0, 0);
        for (new, &token) in prompt.iter().enumerate() {
            new_end += self.bytes(token).len();
            if new_end > same {
                break;
            }
            while old_end < new_end {
                old_end += self.bytes(cached[old]).len();
                old += 1;
            }
            if old_end == new_end {
                joint = (old, new + 1);
            }
        }
        [&cached[..joint.0], &prompt[joint.1..]].concat()
    }
}

/// A byte-level tokenizer writes each byte as a visible character: as itself if it is one,
/// and otherwise as the next free one from U+0100 on.
fn byte_alphabet() -> HashMap<char, u8> {
    let is_visible = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..=0xff);
    let visible = (0..=255).filter(is_visible).map(|byte| (char::from(byte), byte));
    let hidden = ('\u{100}'..).zip((0..=255).filter(|byte| !is_visible(byte)));
    visible.chain(hidden).collect()
}
