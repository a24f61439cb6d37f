use loopwright::testing::Scripted;
use loopwright::{Agent, FailureKind, Prompt, image};

use crate::support::*;

const DOT: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

#[test]
fn only_a_whole_image_is_taken() {
    assert_eq!(image::from_base64(DOT).unwrap().media_type, "image/png");
    for (data, cause) in [(&DOT[..60], "cut off"), ("aGVsbG8=", "no PNG"), ("%", "Base64")] {
        assert!(image::from_base64(data).unwrap_err().to_string().contains(cause), "{cause}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_that_takes_no_images_is_asked_again_without_them() {
    let model = Scripted::new().fail(FailureKind::NoImages, "image input is not supported").say("I cannot see it.");
    let prompt = Prompt::new("What is this?").image(image::from_base64(DOT).unwrap());
    let outcome = Agent::builder(model.clone()).build().unwrap().run(prompt).await.unwrap();
    let requests = model.requests();
    assert_eq!((outcome.problem(), requests[0].has_images(), requests[1].has_images()), (None, true, false));
    assert!(news_of(&requests[1]).contains("image"));
}

#[test]
fn a_big_image_is_scaled_down_and_keeps_its_shape() {
    use base64::Engine;
    for format in [::image::ImageFormat::Png, ::image::ImageFormat::Jpeg] {
        let mut bytes = std::io::Cursor::new(Vec::new());
        ::image::GrayImage::new(10_000, 50).write_to(&mut bytes, format).unwrap();
        let sent = image::from_bytes(bytes.get_ref()).unwrap();
        let picture =
            ::image::load_from_memory(&base64::prelude::BASE64_STANDARD.decode(&*sent.data).unwrap()).unwrap();
        assert_eq!((picture.width(), picture.height(), &*sent.media_type), (2_000, 10, format.to_mime_type()));
    }
}
