//! What the user has written. A long paste or an image is one piece of it, which is shown as a label and sent whole.

use std::borrow::Cow;
use std::sync::Arc;

use loopwright::Approval;
use loopwright::core::Image;
use unicode_segmentation::UnicodeSegmentation;

use super::line::TAB;
use crate::question::plain_answer;
use crate::terminal;
use crate::trace::figures::plural;

/// A longer text is one piece even where it should be editable, because each key lays out all the letters.
const MOST_LETTERS: usize = 20_000;

#[derive(Clone, PartialEq)]
pub enum Piece {
    /// What the cursor passes in one move, such as a letter with its accent.
    Letter(String),
    Folded(Arc<Folded>),
}

#[derive(PartialEq)]
pub struct Folded {
    pub label: String,
    pub text: String,
    pub image: Option<Image>,
}

impl Piece {
    pub fn pasted(text: &str) -> Self {
        let size = match text.trim_end().lines().count() {
            ..2 => plural(text.chars().count() as u64, "character"),
            lines => plural(lines as u64, "line"),
        };
        Self::Folded(Arc::new(Folded { label: format!("[Pasted {size}]"), text: text.to_owned(), image: None }))
    }

    /// `text` stands for it in the message.
    pub fn image(name: &str, text: &str, image: Image) -> Self {
        Self::Folded(Arc::new(Folded { label: format!("[Image: {name}]"), text: text.to_owned(), image: Some(image) }))
    }

    /// The letter, or the label.
    pub fn typed(&self) -> &str {
        match self {
            Self::Letter(letter) => letter,
            Self::Folded(folded) => &folded.label,
        }
    }

    /// As wide as it will be on the screen.
    pub fn shown(&self) -> Cow<'_, str> {
        if self.typed() == "\t" { TAB.into() } else { terminal::escape(self.typed()) }
    }

    pub fn is_space(&self) -> bool {
        self.typed().trim_ascii().is_empty()
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Message(pub Vec<Piece>);

impl Message {
    /// What is sent.
    pub fn text(&self) -> String {
        let whole = self.0.iter().map(|piece| match piece {
            Piece::Letter(letter) => letter.as_str(),
            Piece::Folded(folded) => &folded.text,
        });
        whole.collect()
    }

    /// With labels. Only here does `@` name a file, so a pasted log attaches nothing.
    pub fn typed(&self) -> String {
        self.0.iter().map(Piece::typed).collect()
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.0.iter().filter_map(|piece| if let Piece::Folded(folded) = piece { folded.image.as_ref() } else { None })
    }

    pub fn is_blank(&self) -> bool {
        self.0.iter().all(Piece::is_space)
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self(match text.len() > MOST_LETTERS {
            true => vec![Piece::pasted(text)],
            false => {
                text.replace("\r\n", "\n").graphemes(true).map(|letter| Piece::Letter(letter.to_owned())).collect()
            }
        })
    }
}

/// The command that `text` starts with. A path or a comment starts a message, and so does a space.
pub fn name_in(text: &str) -> Option<&str> {
    let is_name = |name: &str| name.starts_with(char::is_alphanumeric) && !name.contains('/');
    text.split(char::is_whitespace).next().filter(|word| word.strip_prefix('/').is_some_and(is_name))
}

/// `![` starts an image in Markdown.
pub fn is_for_the_shell(text: &str) -> bool {
    text.starts_with('!') && !text.starts_with("![")
}

/// The answer that `text` gives to a question, if any. An open question takes any words, and no question takes a command.
pub fn answer_in(text: &str, is_open: bool) -> Option<Approval> {
    match text.trim() {
        words if words.is_empty() || is_for_the_shell(text) || name_in(text).is_some() => None,
        words if is_open => Some(Approval::Reply(words.to_owned())),
        words => plain_answer(words),
    }
}
