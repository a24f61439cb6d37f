//! The KV cache: the keys and values of every token read so far, so that none is read twice.

use std::io;
use std::sync::Arc;

use super::Config;
use crate::kernels::{PAGE, Page};

/// A clone shares its pages with the original, until one of the two writes to a page.
#[derive(Clone)]
pub(crate) struct KvCache {
    tokens: Vec<u32>,
    pub(super) layers: Vec<Vec<Head>>,
}

/// It may hold more positions than the cache has tokens. Those are overwritten before they count.
#[derive(Clone)]
pub(super) struct Head {
    pub size: usize,
    pub pages: Vec<Arc<Page>>,
}

impl KvCache {
    pub fn new(config: &Config) -> Self {
        let head = Head { size: config.head_size(), pages: Vec::new() };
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

    /// How many tokens' worth of memory these caches take together.
    pub fn room_taken(caches: &[Self]) -> usize {
        let pages = caches.iter().flat_map(|cache| &cache.layers[0][0].pages);
        pages.map(Arc::as_ptr).collect::<std::collections::HashSet<_>>().len() * PAGE
    }

    /// The pages of the tokens, in a fixed order, to be saved.
    pub fn pages(&self) -> impl Iterator<Item = Arc<Page>> {
        let len = self.tokens.len();
        let pages = self.layers.iter().flatten().flat_map(move |head| head.pages.iter().zip((0..len).step_by(PAGE)));
        pages.map(move |(page, first)| {
            let mut page = page.clone();
            // The last page may still have words of some conversation, which must not reach the disk.
            if len - first < PAGE {
                Arc::make_mut(&mut page).clear_from(len - first);
            }
            page
        })
    }

    /// A cache of this one's shape that holds `tokens`. `read` fills its pages, in the order of [`Self::pages`].
    pub fn filled(&self, tokens: Vec<u32>, mut read: impl FnMut(&mut [u8]) -> io::Result<()>) -> io::Result<Self> {
        let mut layers = self.layers.clone();
        for head in layers.iter_mut().flatten() {
            head.pages.clear();
            for _ in 0..tokens.len().div_ceil(PAGE) {
                let mut page = Page::new(head.size);
                read(page.bytes_mut())?;
                head.pages.push(Arc::new(page));
            }
        }
        Ok(Self { tokens, layers })
    }
}

impl Head {
    /// Stores one token's key and value, and drops whatever came after it.
    pub fn store(&mut self, position: usize, key: &[f32], value: &[f32]) {
        self.pages.resize_with(position / PAGE + 1, || Arc::new(Page::new(self.size)));
        Arc::make_mut(&mut self.pages[position / PAGE]).store(position % PAGE, key, value);
    }
}
