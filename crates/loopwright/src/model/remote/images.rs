//! Holding a request's images to what its model takes.

use std::borrow::Cow;

use loopwright_core::{Failure, FailureKind, Image, Message};

use super::KnownModel;
use crate::base::image;
use crate::model::Request;

/// The message, with each image in a size and a type that the model takes.
pub(super) fn fitted<'a>(message: &'a Message, known: &KnownModel) -> Cow<'a, Message> {
    let mut message = Cow::Borrowed(message);
    let is_particular = known.max_image_side.is_some() || known.only_png_and_jpeg;
    if is_particular
        && message.images().next().is_some()
        && let Message::User { results, images, .. } = message.to_mut()
    {
        let fit = |one: &Image| image::fitted(one, known.max_image_side, known.only_png_and_jpeg);
        for one in results.iter_mut().flat_map(|result| &mut result.images).chain(images) {
            *one = fit(one).unwrap_or_else(|| one.clone());
        }
    }
    message
}

/// Fails before anything is sent, since some hosts drop the images that they cannot take, and give no sign.
pub(super) fn check_count(request: &Request, model: &str, known: &KnownModel) -> Result<(), Failure> {
    let Some(most) = known.max_images.filter(|most| count(request) > *most) else { return Ok(()) };
    let limit = if most == 0 { "no images".to_owned() } else { format!("at most {most} images in a request") };
    let message = format!("{model} takes {limit}; if it takes more, set max_images for it in the settings");
    Err(Failure {
        images_kept: kept(request, most),
        retry_after: Some(0),
        ..Failure::new(FailureKind::NoImages, message)
    })
}

pub(super) fn count(request: &Request) -> u32 {
    request.messages.iter().flat_map(|message| message.images()).count() as u32
}

/// Leaving an image out costs the prompt's cache, so half go at once. Those that the model has yet to see stay.
pub(super) fn kept(request: &Request, most: u32) -> u32 {
    let unseen = request.messages.last().map_or(0, |last| last.images().count() as u32);
    unseen.clamp(most.div_ceil(2), most)
}
