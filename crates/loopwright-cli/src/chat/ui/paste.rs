//! What a paste becomes: letters, one folded piece, or the images whose files were dropped on the terminal.

use std::path::PathBuf;

use crossterm::event::{Event, KeyCode, KeyModifiers};
use loopwright::text::is_among;
use loopwright_config::Result;

use super::keymap::letter_of;
use crate::chat::mentions::unescaped;
use crate::chat::message::{Message, Piece};
use crate::input::Attachment;

const MOST_LINES: usize = 10;
const MOST_BYTES: usize = 1_000;

/// Some terminals send a paste as keys. A burst of them is a paste if it has several lines, is long, or names an image.
pub fn marked(burst: Vec<Event>) -> Vec<Event> {
    let Some(text) = burst.iter().map(character_of).collect::<Option<String>>() else { return burst };
    let text = text.replace("\r\n", "\r");
    // A carriage return at the end is the Enter key, unless the other lines end in one too.
    let before_enter = text.strip_suffix('\r').filter(|before| !before.contains('\r'));
    let pasted = before_enter.unwrap_or(&text);
    if pasted.trim_end().contains(['\r', '\n']) || pasted.len() > MOST_BYTES || !image_paths(pasted).is_empty() {
        let enter = before_enter.map(|_| Event::Key(KeyCode::Enter.into()));
        return [Event::Paste(pasted.to_owned())].into_iter().chain(enter).collect();
    }
    let mut keys = burst;
    keys.dedup_by(|next, before| (character_of(before), character_of(next)) == (Some('\r'), Some('\n')));
    keys
}

/// What the terminal sent for this key, if text can hold that.
fn character_of(event: &Event) -> Option<char> {
    let Event::Key(key) = event else { return None };
    match (key.code, key.modifiers) {
        (KeyCode::Enter, KeyModifiers::NONE) => Some('\r'),
        (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some('\n'),
        (KeyCode::Tab, _) => Some('\t'),
        _ => letter_of(*key),
    }
}

/// A terminal sends each line end as a carriage return.
pub fn text_pieces(pasted: &str) -> Vec<Piece> {
    let text = pasted.replace("\r\n", "\n").replace('\r', "\n");
    match text.lines().count() > MOST_LINES || text.len() > MOST_BYTES {
        true => vec![Piece::pasted(&text)],
        false => Message::from(text.as_str()).0,
    }
}

/// The images are read now, because a screenshot's file may not last.
pub fn dropped_images(pasted: &str) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    for path in image_paths(pasted) {
        let Attachment::Image(image) = Attachment::of_file(&path)? else { return Ok(Vec::new()) };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        pieces.extend([Piece::image(&name, &path.to_string_lossy(), image), Piece::Letter(" ".to_owned())]);
    }
    Ok(pieces)
}

/// None, unless the paste is only the paths of images.
fn image_paths(pasted: &str) -> Vec<PathBuf> {
    let whole = pasted.trim().trim_matches(['"', '\'']);
    let several = || shlex::split(pasted)?.iter().map(|word| image_path(word)).collect();
    let one = image_path(whole).or_else(|| image_path(&unescaped(whole)));
    one.map(|path| vec![path]).or_else(several).unwrap_or_default()
}

fn image_path(word: &str) -> Option<PathBuf> {
    let path = if word.starts_with("file://") { url::Url::parse(word).ok()?.to_file_path().ok()? } else { word.into() };
    let is_image = is_among(&path.extension()?.to_str()?.to_lowercase(), "png jpg jpeg gif webp");
    (is_image && path.is_absolute() && path.is_file()).then_some(path)
}
