//! One output stream, kept in bounded memory.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

const HEAD_BYTES: usize = 2 << 20;
const TAIL_BYTES: usize = 256 << 10;

/// The start and the end of a stream, and the size of what lay between.
#[derive(Clone, Default)]
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Capture {
    /// Reads `pipe` to its end. What was read is kept if the future is dropped.
    pub(super) async fn fill(&mut self, pipe: Option<impl AsyncRead + Unpin>) {
        let Some(mut pipe) = pipe else { return };
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
            self.push(&buffer[..count]);
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }

    /// How many bytes from the middle were not kept.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// What was kept, as text, with a mark at the gap.
    pub fn into_text(mut self) -> String {
        if self.dropped == 0 {
            self.head.extend(self.tail);
            return String::from_utf8_lossy(&self.head).into_owned();
        }
        let (head, tail) = (String::from_utf8_lossy(&self.head), String::from_utf8_lossy(self.tail.make_contiguous()));
        // The gap can begin and end in the middle of a character.
        let broken = char::REPLACEMENT_CHARACTER;
        format!(
            "{}\n[{} bytes not kept]\n{}",
            head.trim_end_matches(broken),
            self.dropped,
            tail.trim_start_matches(broken)
        )
    }
}
