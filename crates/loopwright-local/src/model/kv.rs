//! The KV cache: the keys and values of every token read so far, so that none is read twice.
//!
//! They are kept as bf16, which halves the memory traffic and widens to f32 with one shift.
//! Both lie in strips of 64 numbers, so that attention only ever scales and adds whole strips.

use half::bf16;

use super::Config;

pub(super) const STRIP: usize = 64;

pub(super) type Strip = [bf16; STRIP];

pub(crate) struct KvCache {
    tokens: Vec<u32>,
    pub(super) layers: Vec<Vec<Head>>,
}

/// It may hold more positions than the cache has tokens. Those are overwritten before they count.
#[derive(Clone)]
pub(super) struct Head {
    pub size: usize,
    /// Pages of `size` strips. A strip has one dimension of 64 positions.
    pub keys: Vec<Strip>,
    /// For each 64 dimensions, a strip for each position.
    pub values: Vec<Vec<Strip>>,
}

impl KvCache {
    pub fn new(config: &Config) -> Self {
        let size = config.head_size();
        let head = Head { size, keys: Vec::new(), values: vec![Vec::new(); size.div_ceil(STRIP)] };
        Self { tokens: Vec::new(), layers: vec![vec![head; config.kv_heads()]; config.num_hidden_layers] }
    }

    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    pub fn truncate(&mut self, len: usize) {
        self.tokens.truncate(len);
    }

    /// Counts `tokens` as read. Until then, a pass that stops halfway has changed nothing.
    pub fn commit(&mut self, tokens: &[u32]) {
        self.tokens.extend(tokens);
    }

    /// The bytes that belong to the tokens, in a fixed order, to be saved or filled.
    pub fn parts(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let len = self.tokens.len();
        self.layers.iter_mut().flatten().flat_map(move |head| {
            head.resize(len);
            // The last page may still have keys of some conversation, which must not reach the disk.
            for strip in &mut head.keys[len / STRIP * head.size..] {
                strip[len % STRIP..].fill(bf16::ZERO);
            }
            let parts = std::iter::once(&mut head.keys).chain(&mut head.values);
            parts.map(|strips| bytemuck::cast_slice_mut(strips))
        })
    }
}

impl Head {
    /// Capacity doubles and is never given back, so a new token almost never costs a copy.
    fn resize(&mut self, len: usize) {
        self.keys.resize(len.div_ceil(STRIP) * self.size, [bf16::ZERO; STRIP]);
        for strips in &mut self.values {
            strips.resize(len, [bf16::ZERO; STRIP]);
        }
    }

    /// Stores one token's key and value, and drops whatever came after it.
    pub fn store(&mut self, position: usize, key: &[f32], value: &[f32]) {
        self.resize(position + 1);
        for (strip, &number) in self.keys[position / STRIP * self.size..].iter_mut().zip(key) {
            strip[position % STRIP] = bf16::from_f32(number);
        }
        for (strips, numbers) in self.values.iter_mut().zip(value.chunks(STRIP)) {
            for (slot, &number) in strips[position].iter_mut().zip(numbers) {
                *slot = bf16::from_f32(number);
            }
        }
    }
}
