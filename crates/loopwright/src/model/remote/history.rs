//! A request's bytes, with each message serialised only once.
//!
//! The messages come last in the body, so each request is the one before it, less its closing
//! brackets, plus the new messages. The old ones are kept as shared segments and never copied.

use std::sync::Arc;

use bytes::Bytes;
use loopwright_core::Message;

use super::KnownModel;
use super::format::{Format, Head, Turn};
use super::images;
use super::transport::Body;
use crate::model::Request;

/// Large enough that a long history is few writes, small enough that copying the last one costs nothing.
const SEGMENT_BYTES: usize = 128 << 10;
const IN_MEMORY: &str = "a JSON value can be written to memory";

#[derive(Default)]
struct Encoded {
    model: String,
    epoch_start: usize,
    refusals: usize,
    segments: Vec<Segment>,
}

struct Segment {
    /// Holding these keeps their addresses from being reused, so equal pointers mean equal content.
    messages: Vec<Arc<Message>>,
    /// Their items, each after a comma.
    bytes: Bytes,
}

pub(super) fn encode(request: &Request, head: &Head, model: &str, format: &dyn Format, known: &KnownModel) -> Body {
    let mut segments = request.scratch.with(|encoded: &mut Encoded| {
        encoded.forget_what_changed(request, model);
        encoded.add_what_is_new(request, format, known);
        encoded.segments.iter().map(|segment| segment.bytes.clone()).collect::<Vec<_>>()
    });
    let mut start = serde_json::to_vec(&head.fields).expect(IN_MEMORY);
    start.pop(); // The closing brace.
    start.extend(format!("{}\"{}\":[", if start.len() > 1 { "," } else { "" }, head.list).bytes());
    match (&head.system, segments.first_mut()) {
        (Some(system), _) => serde_json::to_writer(&mut start, system).expect(IN_MEMORY),
        (None, Some(first)) if !first.is_empty() => *first = first.slice(1..),
        (None, _) => {}
    }
    let mut end = Bytes::from_static(b"]}");
    if let Some((block, last)) = head.last_block.as_ref().zip(segments.last_mut()) {
        last.truncate(last.len().saturating_sub(end.len()));
        end = format!(",{block}]}}]}}").into();
    }
    [Bytes::from(start.into_boxed_slice())].into_iter().chain(segments).chain([end]).collect()
}

impl Encoded {
    fn forget_what_changed(&mut self, request: &Request, model: &str) {
        let (epoch_start, refusals) = (request.epoch_start, request.refused_fields.len());
        if (&*self.model, self.epoch_start, self.refusals) != (model, epoch_start, refusals) {
            *self = Self { model: model.to_owned(), epoch_start, refusals, segments: Vec::new() };
        }
        let mut wanted = request.messages.iter();
        let mut is_wanted = |held| wanted.next().is_some_and(|message| Arc::ptr_eq(held, message));
        let intact = self.segments.iter().take_while(|segment| segment.messages.iter().all(&mut is_wanted)).count();
        self.segments.truncate(intact);
    }

    fn add_what_is_new(&mut self, request: &Request, format: &dyn Format, known: &KnownModel) {
        let mut position: usize = self.segments.iter().map(|segment| segment.messages.len()).sum();
        while position < request.messages.len() {
            let open = self.segments.pop_if(|last| last.bytes.len() < SEGMENT_BYTES);
            let (mut messages, mut bytes) = open.map(|open| (open.messages, Vec::from(open.bytes))).unwrap_or_default();
            while position < request.messages.len() && bytes.len() < SEGMENT_BYTES {
                let message = images::fitted(&request.messages[position], known);
                for item in format.items(&Turn::of(&message, position, request, &self.model)) {
                    bytes.push(b',');
                    serde_json::to_writer(&mut bytes, &item).expect(IN_MEMORY);
                }
                messages.push(Arc::clone(&request.messages[position]));
                position += 1;
            }
            bytes.shrink_to_fit();
            self.segments.push(Segment { messages, bytes: bytes.into() });
        }
    }
}
