//! Images are checked before they enter a conversation, because a service would refuse the whole request.

use std::io::Cursor;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bstr::ByteSlice;
#[cfg(feature = "images")]
use image::codecs::jpeg::JpegEncoder;
#[cfg(feature = "images")]
use image::codecs::png::PngEncoder;
#[cfg(feature = "images")]
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult, Limits};
use imagesize::ImageType;
use loopwright_core::Image;

use crate::base::error::{Error, Result};

/// The most bytes of an image's file.
pub const LARGEST: usize = 64 << 20;
/// In Base64 this is 5 MB, the strictest vendor's limit.
const LARGEST_SENT: usize = 3_750_000;
/// Anthropic's limit in a request with many images. No vendor looks at more.
const LONGEST_SIDE: u32 = 2_000;
const JPEG_QUALITY: u8 = 85;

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

/// The image in a file's bytes, scaled down if it is more than the services take.
pub fn from_bytes(bytes: &[u8]) -> Result<Image> {
    let refused = |problem: &str| Err(Error::usage(format!("the image {problem}")));
    let Some(media_type) = media_type(bytes) else { return refused("is no PNG, JPEG, GIF or WebP; convert it") };
    let has_its_end = match media_type {
        "image/png" => bytes.rfind(b"IEND").is_some(),
        "image/jpeg" => bytes.rfind(b"\xff\xd9").is_some(),
        _ => true,
    };
    match imagesize::blob_size(bytes).map(|size| size.width.max(size.height)) {
        _ if bytes.len() > LARGEST => refused("is larger than 64 MB; scale it down"),
        Ok(side) if has_its_end && (side > LONGEST_SIDE as usize || bytes.len() > LARGEST_SENT) => {
            scaled_down(bytes, LONGEST_SIDE)
                .or_else(|error| refused(&format!("cannot be scaled down ({error}); do that yourself")))
        }
        Ok(1..) if has_its_end => Ok(encoded(media_type, bytes)),
        _ => refused("is damaged or cut off; save it again"),
    }
}

/// The image for a model that takes less than most: a shorter side, or only PNG and JPEG. `None` if it fits as it is.
pub(crate) fn fitted(image: &Image, longest_side: Option<u32>, only_png_and_jpeg: bool) -> Option<Image> {
    let is_refused = only_png_and_jpeg && !matches!(&*image.media_type, "image/png" | "image/jpeg");
    let side = longest_side.or(is_refused.then_some(LONGEST_SIDE))?;
    let bytes = BASE64_STANDARD.decode(&*image.data).ok()?;
    let is_too_large = imagesize::blob_size(&bytes).is_ok_and(|size| size.width.max(size.height) > side as usize);
    (is_refused || is_too_large).then(|| scaled_down(&bytes, side).ok())?
}

/// A PNG stays one if it fits, which keeps the text of a screenshot sharp.
#[cfg(feature = "images")]
fn scaled_down(bytes: &[u8], longest_side: u32) -> ImageResult<Image> {
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    if picture.width().max(picture.height()) > longest_side {
        picture = picture.thumbnail(longest_side, longest_side);
    }
    picture.apply_orientation(orientation);
    let mut smaller = Vec::new();
    if matches!(media_type(bytes), Some("image/png" | "image/gif")) {
        picture.write_with_encoder(PngEncoder::new(&mut smaller))?;
        if smaller.len() <= LARGEST_SENT {
            return Ok(encoded("image/png", &smaller));
        }
    }
    loop {
        smaller.clear();
        picture.to_rgb8().write_with_encoder(JpegEncoder::new_with_quality(&mut smaller, JPEG_QUALITY))?;
        if smaller.len() <= LARGEST_SENT {
            return Ok(encoded("image/jpeg", &smaller));
        }
        picture = picture.thumbnail(picture.width() * 3 / 4, picture.height() * 3 / 4);
    }
}

#[cfg(not(feature = "images"))]
fn scaled_down(_: &[u8], _: u32) -> Result<Image, &'static str> {
    Err("that takes loopwright's cargo feature `images`")
}

fn encoded(media_type: &str, bytes: &[u8]) -> Image {
    Image { media_type: media_type.into(), data: BASE64_STANDARD.encode(bytes).into() }
}

/// The same from Base64, as protocols carry it.
pub fn from_base64(data: &str) -> Result<Image> {
    from_bytes(&BASE64_STANDARD.decode(data.trim()).map_err(|_| Error::usage("the image is not valid Base64"))?)
}
