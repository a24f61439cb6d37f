//! Gets logits from the transformer with as little work as can be.
//!
//! It keeps the KV caches of the last few conversations, and reads only what none of them holds.
//! And while the model writes, it guesses ahead: a pass over the weights costs little more for
//! several tokens than for one, so a right guess is a token almost for free. Only logits that follow
//! the very tokens that were chosen are ever used, so a guess cannot change the reply.

use crate::draft::draft;
use crate::error::Result;
use crate::model::{KvCache, Transformer};
use crate::prefixes::shared_len;
use crate::text::Vocabulary;

/// Tokens read in one pass over the weights. More would push their sums out of the CPU's cache.
const BATCH: usize = 128;

/// A conversation is kept apart if the next one would overwrite this many of its tokens.
const WORTH_KEEPING: usize = 64;

/// Beyond the last two, conversations are kept while all of them together are within these limits.
const MAX_KEPT: usize = 16;
const MAX_KEPT_TOKENS: usize = 16_384;

pub(crate) type OnRead<'a> = dyn FnMut(usize) -> Result<()> + 'a;

pub(crate) struct Reader {
    transformer: Transformer,
    /// The least recently used first. The last is the one in use.
    caches: Vec<KvCache>,
}

/// The logits that follow some guessed tokens. They last for one reply.
#[derive(Default)]
pub(crate) struct Guesses {
    /// The tokens up to the first guess, and the guesses.
    tokens: Vec<u32>,
    count: usize,
    /// Those before each guess, and those after the last.
    logits: Vec<f32>,
}

impl Guesses {
    fn logits_after(&self, tokens: &[u32]) -> Option<Vec<f32>> {
        let right = (tokens.len() + self.count).checked_sub(self.tokens.len())?;
        let size = self.logits.len() / (self.count + 1);
        self.tokens.starts_with(tokens).then(|| self.logits[right * size..][..size].to_vec())
    }
}

impl Reader {
    pub fn new(transformer: Transformer, cache: KvCache) -> Self {
        Self { transformer, caches: vec![cache] }
    }

    pub fn cache(&mut self) -> &mut KvCache {
        self.caches.last_mut().expect("one cache is always in use")
    }

    /// Turns to the cache that holds most of `prompt`, and returns the prompt as that cache spells it.
    pub fn turn_to(&mut self, prompt: &[u32], vocabulary: &Vocabulary) -> Vec<u32> {
        let choices = self.caches.iter().enumerate().rev().map(|(index, cache)| {
            let tokens = vocabulary.respell(prompt, cache.tokens());
            (index, shared_len(&tokens, cache.tokens()), tokens)
        });
        let best = choices.min_by_key(|(_, shared, tokens)| tokens.len() - shared);
        let (index, shared, tokens) = best.expect("one cache is always in use");
        let is_kept = self.caches[index].tokens().len() - shared >= WORTH_KEEPING;
        let mut cache = if is_kept { self.caches[index].clone() } else { self.caches.remove(index) };
        cache.truncate(shared);
        self.caches.push(cache);
        while self.caches.len() > 2
            && (self.caches.len() > MAX_KEPT
                || KvCache::room_taken(&self.caches) + tokens.len() - shared > MAX_KEPT_TOKENS)
        {
            self.caches.remove(0);
        }
        tokens
    }

    /// The logits after `tokens`, from `guesses` if those were right. At most `room` tokens are guessed anew.
    pub fn next_logits(
        &mut self,
        tokens: &[u32],
        guesses: &mut Guesses,
        room: usize,
        on_read: &mut OnRead,
    ) -> Result<Vec<f32>> {
        loop {
            if let Some(logits) = guesses.logits_after(tokens) {
                return Ok(logits);
            }
            let draft = draft(tokens, room);
            let all = [tokens, draft].concat();
            let hidden = self.read(&all, draft.len() + 1, on_read)?;
            *guesses = Guesses { tokens: all, count: draft.len(), logits: self.transformer.logits(&hidden) };
        }
    }

    /// Brings the cache to hold exactly `tokens`, and returns the hidden states of the last `wanted`.
    pub fn read(&mut self, tokens: &[u32], wanted: usize, on_read: &mut OnRead) -> Result<Vec<f32>> {
        let cache = self.caches.last_mut().expect("one cache is always in use");
        // Hidden states are not cached, so a wanted token is read even if it was seen before.
        let first_wanted = tokens.len() - wanted;
        let known = shared_len(cache.tokens(), &tokens[..first_wanted]);
        cache.truncate(known);
        let mut hidden = Vec::new();
        for batch in tokens[known..].chunks(BATCH) {
            let done = cache.tokens().len();
            let wanted = (done + batch.len()).saturating_sub(first_wanted.max(done));
            hidden.extend(self.transformer.read(batch, wanted, cache, &mut || on_read(done))?);
        }
        Ok(hidden)
    }
}
