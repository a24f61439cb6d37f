//! Images are checked before they enter a conversation, because a service would refuse the whole request.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bstr::ByteSlice;
use imagesize::ImageType;
use loopwright_core::Image;

use crate::base::error::{Error, Result};

/// In Base64 this is 5 MB, the strictest vendor's limit.
pub const LARGEST: usize = 3_750_000;
const LONGEST_SIDE: usize = 8_000;

/// Whether a file that starts with these bytes is a PNG, JPEG, GIF or WebP.
pub fn is_image(start: &[u8]) -> bool {
    media_type(start).is_some()
}

fn media_type(bytes: &[u8]) -> Option<&'static str> {
    match imagesize::image_type(bytes).ok()? {
        ImageType::Png => Some("image/png"),
        ImageType::Jpeg => Some("image/jpeg"),
        ImageType::Gif => Some("image/gif"),
        ImageType::Webp => Some("image/webp"),
        _ => None,
    }
}

/// The image in a file's bytes.
pub fn from_bytes(bytes: &[u8]) -> Result<Image> {
    let refused = |problem: &str| Err(Error::usage(format!("the image {problem}")));
    let Some(media_type) = media_type(bytes) else { return refused("is no PNG, JPEG, GIF or WebP; convert it") };
    let has_its_end = match media_type {
        "image/png" => bytes.rfind(b"IEND").is_some(),
        "image/jpeg" => bytes.rfind(b"\xff\xd9").is_some(),
        _ => true,
    };
    match imagesize::blob_size(bytes).map(|size| size.width.max(size.height)) {
        _ if bytes.len() > LARGEST => refused("is larger than 3.75 MB; scale it down"),
        Ok(side) if side > LONGEST_SIDE => refused("has a side of more than 8,000 pixels; scale it down"),
        Ok(1..) if has_its_end => {
            Ok(Image { media_type: media_type.into(), data: BASE64_STANDARD.encode(bytes).into() })
        }
        _ => refused("is damaged or cut off; save it again"),
    }
}

/// The same from Base64, as protocols carry it.
pub fn from_base64(data: &str) -> Result<Image> {
    from_bytes(&BASE64_STANDARD.decode(data.trim()).map_err(|_| Error::usage("the image is not valid Base64"))?)
}
