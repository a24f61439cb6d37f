//! AWS's binary event stream, in which Bedrock sends a reply.
//!
//! A frame is its own length, its headers' length, a checksum of those two, the headers, a payload of JSON, and a
//! checksum of it all. Numbers are big-endian.

use bytes::{Buf, BytesMut};
use serde_json::{Map, Value, json};

const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;
const LONGEST_FRAME: usize = 24 << 20;
const STRING: u8 = 7;

/// Takes the first frame from `buffer`, if it is all there. An event comes as `{TYPE: payload}`.
pub(super) fn take(buffer: &mut BytesMut) -> Result<Option<Value>, &'static str> {
    let Some(mut prelude) = buffer.get(..PRELUDE) else { return Ok(None) };
    let (length, headers_length) = (prelude.get_u32() as usize, prelude.get_u32() as usize);
    let fits = (PRELUDE + CHECKSUM..=LONGEST_FRAME).contains(&length) && headers_length <= length - PRELUDE - CHECKSUM;
    if !is_intact(&buffer[..PRELUDE]) || !fits {
        return Err("the start of a frame is damaged");
    }
    if buffer.len() < length {
        return Ok(None);
    }
    let frame = buffer.split_to(length);
    if !is_intact(&frame) {
        return Err("a frame does not match its checksum");
    }
    let (headers, payload) = frame[PRELUDE..length - CHECKSUM].split_at(headers_length);
    let headers = Value::Object(text_headers(headers).ok_or("the headers of a frame are damaged")?);
    let payload = serde_json::from_slice::<Value>(payload);
    Ok(Some(match (headers[":message-type"].as_str(), headers[":event-type"].as_str()) {
        (Some("exception"), _) => {
            json!({"error": {"type": headers[":exception-type"], "message": payload.unwrap_or_default()["message"]}})
        }
        (Some("error"), _) => json!({"error": {"type": headers[":error-code"], "message": headers[":error-message"]}}),
        (_, kind) => json!({kind.unwrap_or_default(): payload.map_err(|_| "a frame holds no JSON")?}),
    }))
}

fn is_intact(ending_in_a_checksum: &[u8]) -> bool {
    let (content, mut checksum) = ending_in_a_checksum.split_at(ending_in_a_checksum.len() - CHECKSUM);
    crc32fast::hash(content) == checksum.get_u32()
}

/// A header is its name's length, its name, its value's type, and its value.
fn text_headers(mut bytes: &[u8]) -> Option<Map<String, Value>> {
    let mut headers = Map::new();
    while let Ok(length) = bytes.try_get_u8() {
        let (name, kind) = (bytes.split_off(..length.into())?, bytes.try_get_u8().ok()?);
        let length = match kind {
            0 | 1 => 0,
            2 => 1,
            3 => 2,
            4 => 4,
            5 | 8 => 8,
            6 | STRING => bytes.try_get_u16().ok()?,
            9 => 16,
            _ => return None,
        };
        let value = bytes.split_off(..length.into())?;
        if kind == STRING {
            headers.insert(String::from_utf8_lossy(name).into(), String::from_utf8_lossy(value).into());
        }
    }
    Some(headers)
}
