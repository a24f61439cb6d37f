//! Work for a key that needs another program. The interface is not held meanwhile, so a task goes on being shown.

use std::io::{self, Write};
use std::process::Command;

use parking_lot::Mutex;

use super::Ui;
use crate::chat::clipboard;
use crate::chat::message::{Message, Piece};
use crate::system;

pub enum Errand {
    PasteImage,
    OpenEditor,
}

impl Errand {
    pub fn run(self, ui: &Mutex<Ui>) {
        match self {
            Self::PasteImage => match (clipboard::image(), ui.lock()) {
                (Ok(image), mut ui) => {
                    let label = format!("[Image {}]", ui.draft.message().images().count() + 1);
                    ui.draft.insert(vec![Piece::image("clipboard", &label, image)]);
                }
                (Err(error), mut ui) => ui.notice = Some(error.message),
            },
            Self::OpenEditor => {
                let before = ui.lock().draft.message().clone();
                ui.lock().step_away();
                let edited = edited(&before.text());
                let mut ui = ui.lock();
                match edited {
                    Ok(text) if text == before.text() => {}
                    Ok(text) => {
                        let mut message = Message::from(text.as_str());
                        message.0.extend(before.images().map(|image| Piece::image("kept", "", image.clone())));
                        ui.draft.set(message);
                    }
                    Err(error) => ui.notice = Some(format!("the editor failed ({error}); check VISUAL or EDITOR")),
                }
                ui.come_back();
            }
        }
    }
}

fn edited(text: &str) -> io::Result<String> {
    let mut file = tempfile::Builder::new().suffix(".md").tempfile()?;
    file.write_all(text.as_bytes())?;
    let file = file.into_temp_path();
    let named = ["VISUAL", "EDITOR"].iter().filter_map(|name| shlex::split(&std::env::var(name).ok()?));
    let words = named.into_iter().find(|words| !words.is_empty()).unwrap_or(vec![system::EDITOR.to_owned()]);
    match Command::new(&words[0]).args(&words[1..]).arg(&file).status()? {
        status if status.success() => Ok(loopwright::text::decode(&std::fs::read(&file)?).text.trim_end().to_owned()),
        status => Err(io::Error::other(status.to_string())),
    }
}
