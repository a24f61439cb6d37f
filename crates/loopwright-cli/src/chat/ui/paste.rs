//! What a paste becomes: letters, one folded piece, or the images whose files were dropped on the terminal.

use std::path::PathBuf;

use loopwright::text::is_among;
use loopwright_config::Result;

use crate::chat::mentions::unescaped;
use crate::chat::message::{Message, Piece};
use crate::input::Attachment;

const MOST_LINES: usize = 10;
const MOST_BYTES: usize = 1_000;

/// A terminal sends each line end as a carriage return.
pub fn text_pieces(pasted: &str) -> Vec<Piece> {
    let text = pasted.replace("\r\n", "\n").replace('\r', "\n");
    match text.lines().count() > MOST_LINES || text.len() > MOST_BYTES {
        true => vec![Piece::pasted(&text)],
        false => Message::from(text.as_str()).0,
    }
}

/// Nothing, unless the paste is only the paths of images. They are read now, because a screenshot's file may not last.
pub fn dropped_images(pasted: &str) -> Result<Vec<Piece>> {
    let whole = pasted.trim().trim_matches(['"', '\'']);
    let several = || shlex::split(pasted)?.iter().map(|word| image_path(word)).collect();
    let paths = image_path(whole).or_else(|| image_path(&unescaped(whole))).map(|path| vec![path]).or_else(several);
    let mut pieces = Vec::new();
    for path in paths.unwrap_or_default() {
        let Attachment::Image(image) = Attachment::of_file(&path)? else { return Ok(Vec::new()) };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        pieces.extend([Piece::image(&name, &path.to_string_lossy(), image), Piece::Letter(" ".to_owned())]);
    }
    Ok(pieces)
}

fn image_path(word: &str) -> Option<PathBuf> {
    let path = if word.starts_with("file://") { url::Url::parse(word).ok()?.to_file_path().ok()? } else { word.into() };
    let is_image = is_among(&path.extension()?.to_str()?.to_lowercase(), "png jpg jpeg gif webp");
    (is_image && path.is_absolute() && path.is_file()).then_some(path)
}
