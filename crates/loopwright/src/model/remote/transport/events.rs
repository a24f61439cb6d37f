//! A response's body as JSON events, within limits of time and size.
//!
//! The first byte decides how it is read, since servers mislabel their content and some ignore
//! `stream: true`: server-sent events, JSON (one value a line, or one in all), AWS's frames, or a web page.

use std::future::ready;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use reqwest::Response;
use serde_json::{Value, json};
use sse_stream::{Sse, SseByteStream};
use tokio::time::timeout;

use super::frames;
use crate::base::text::with_causes;

const LONGEST_LINE: usize = 16 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
/// The body's end usually comes with its last event. Waiting this long lets the next request reuse the connection.
const WAIT_FOR_END: Duration = Duration::from_millis(10);
const DRAIN_IN_BACKGROUND: Duration = Duration::from_secs(2);

pub enum Event {
    Data(Value),
    /// `data: [DONE]`.
    Done,
}

/// Why no further event came. Each message continues a sentence that names the server.
#[derive(Debug, thiserror::Error)]
pub enum Broken {
    #[error("sent no reply in {:.1} s; if it is only slow, raise the first-byte timeout", .0.as_secs_f64())]
    NeverBegan(Duration),
    #[error("fell silent for {:.1} s in the middle of a reply; if it is only slow, raise the idle timeout", .0.as_secs_f64())]
    Silent(Duration),
    #[error("dropped the connection: {0}")]
    Cut(String),
    #[error("ended its reply without finishing it")]
    Unfinished,
    #[error("sent a reply that cannot be read: {0}")]
    Garbled(String),
    #[error("sent a reply with no end")]
    Endless,
    #[error("answered with a web page or the like, not as a model's API")]
    NotAnApi,
}

pub(super) struct Limits {
    pub idle: Duration,
    pub most_bytes: usize,
}

type Chunks = BoxStream<'static, Result<Bytes, Broken>>;

pub struct Events(BoxStream<'static, Result<Event, Broken>>);

impl Events {
    /// Waits for the first byte that is not white space, for as long as the caller lets it.
    pub(super) async fn open(response: Response, limits: Limits) -> Result<Self, Broken> {
        let mut source = Source { response, limits, total: 0, line: 0 };
        let mut start = BytesMut::new();
        while BYTE_ORDER_MARK.starts_with(&start) {
            start.extend_from_slice(&source.next().await?.ok_or(Broken::Unfinished)?);
            let content = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start).trim_ascii_start().len();
            start.advance(start.len() - content);
        }
        let first = start[0];
        let chunks = stream::once(ready(Ok(start.freeze()))).chain(source.chunks()).boxed();
        match first {
            b'<' => Err(Broken::NotAnApi),
            b'{' | b'[' => Ok(Self(json_values(chunks))),
            // The top byte of a frame's length.
            0 => Ok(Self(framed(chunks))),
            _ => Ok(Self(server_sent(chunks))),
        }
    }

    /// The next event. The reader asks only while it needs one, so the body's end is an error too.
    pub async fn next(&mut self) -> Result<Event, Broken> {
        self.0.next().await.unwrap_or(Err(Broken::Unfinished))
    }

    /// Reads to the end of the body, which frees the connection, but does not wait for a server that holds it open.
    pub async fn release(mut self) {
        let mut drain = Box::pin(async move { while self.next().await.is_ok() {} });
        if timeout(WAIT_FOR_END, &mut drain).await.is_err() {
            tokio::spawn(timeout(DRAIN_IN_BACKGROUND, drain));
        }
    }
}

/// The body's bytes, counted.
struct Source {
    response: Response,
    limits: Limits,
    total: usize,
    /// Bytes since the last line break.
    line: usize,
}

impl Source {
    async fn next(&mut self) -> Result<Option<Bytes>, Broken> {
        if self.line > LONGEST_LINE {
            return Err(Broken::Garbled(format!("a line is longer than {} MiB", LONGEST_LINE >> 20)));
        }
        if self.total > self.limits.most_bytes {
            return Err(Broken::Endless);
        }
        let chunk = self.response.chunk().await.map_err(|error| Broken::Cut(with_causes(&error.without_url())))?;
        Ok(chunk.inspect(|chunk| {
            self.total += chunk.len();
            self.line = chunk.iter().rev().position(|&byte| byte == b'\n').unwrap_or(self.line + chunk.len());
        }))
    }

    fn chunks(self) -> Chunks {
        let chunks = stream::try_unfold(self, async |mut source| {
            let idle = source.limits.idle;
            let chunk = timeout(idle, source.next()).await.map_err(|_| Broken::Silent(idle))??;
            Ok(chunk.map(|chunk| (chunk, source)))
        });
        // Some servers leave out the line breaks after their last event.
        chunks.chain(stream::once(ready(Ok(Bytes::from_static(b"\n\n"))))).boxed()
    }
}

fn server_sent(chunks: Chunks) -> BoxStream<'static, Result<Event, Broken>> {
    let blocks = SseByteStream::new(chunks).map_err(|error| match error {
        sse_stream::Error::Body(cause) => {
            cause.downcast().map_or_else(|other| Broken::Cut(other.to_string()), |broken| *broken)
        }
        other => Broken::Garbled(other.to_string()),
    });
    blocks.try_filter_map(|block| ready(event_in(block))).boxed()
}

fn event_in(block: Sse) -> Result<Option<Event>, Broken> {
    let data = block.data.as_deref().unwrap_or_default().trim();
    if block.event.as_deref() == Some("error") {
        let error: Value = serde_json::from_str(data).unwrap_or_else(|_| data.into());
        return Ok(Some(Event::Data(json!({"type": "error", "error": error.get("error").unwrap_or(&error)}))));
    }
    match data {
        "[DONE]" => Ok(Some(Event::Done)),
        // Skipping a broken event would silently lose a piece of the reply.
        _ if data.starts_with(['{', '[']) => {
            serde_json::from_str(data).map(|data| Some(Event::Data(data))).map_err(garbled)
        }
        // A keep-alive.
        _ => Ok(None),
    }
}

fn framed(chunks: Chunks) -> BoxStream<'static, Result<Event, Broken>> {
    let events = stream::try_unfold((chunks, BytesMut::new()), async |(mut chunks, mut buffer)| {
        loop {
            if let Some(event) = frames::take(&mut buffer).map_err(|problem| Broken::Garbled(problem.into()))? {
                return Ok(Some((Event::Data(event), (chunks, buffer))));
            }
            let Some(chunk) = chunks.try_next().await? else { return Ok(None) };
            buffer.extend_from_slice(&chunk);
        }
    });
    events.boxed()
}

fn json_values(chunks: Chunks) -> BoxStream<'static, Result<Event, Broken>> {
    let lines = JsonLines { chunks, buffer: BytesMut::new(), searched: 0 };
    stream::try_unfold(lines, async |mut lines| Ok(lines.next().await?.map(|value| (Event::Data(value), lines))))
        .boxed()
}

struct JsonLines {
    chunks: Chunks,
    buffer: BytesMut,
    /// This much of the buffer is known to hold no line break.
    searched: usize,
}

impl JsonLines {
    async fn next(&mut self) -> Result<Option<Value>, Broken> {
        while let Some(mut line) = self.line().await? {
            match serde_json::from_slice(&line) {
                Ok(value) => return Ok(Some(value)),
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(error) if !error.is_eof() => return Err(garbled(error)),
                // One value, laid out over all the lines.
                Err(_) => {
                    while let Some(more) = self.line().await? {
                        line.extend_from_slice(&more);
                    }
                    return serde_json::from_slice(&line).map(Some).map_err(garbled);
                }
            }
        }
        Ok(None)
    }

    async fn line(&mut self) -> Result<Option<BytesMut>, Broken> {
        loop {
            if let Some(offset) = self.buffer[self.searched..].iter().position(|&byte| byte == b'\n') {
                let end = std::mem::take(&mut self.searched) + offset + 1;
                return Ok(Some(self.buffer.split_to(end)));
            }
            self.searched = self.buffer.len();
            let Some(chunk) = self.chunks.try_next().await? else { return Ok(None) };
            self.buffer.extend_from_slice(&chunk);
        }
    }
}

fn garbled(error: serde_json::Error) -> Broken {
    if error.is_eof() { Broken::Unfinished } else { Broken::Garbled(error.to_string()) }
}
