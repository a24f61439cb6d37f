//! Text that the user brings: the prompt, files and stdin.

use std::fs::File;
use std::io::{self, BufRead, ErrorKind, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use loopwright::core::Image;
use loopwright::{Prompt, Schema, image};

use crate::assemble::Kit;
use crate::settings::Options;
use crate::stop::{Result, Stop};
use crate::terminal;

const MOST_SETTINGS_MB: u64 = 1;
const MOST_TEXT_MB: u64 = 64;
const MOST_EXPORT_MB: u64 = 2_048;

/// Many launchers leave stdin open and never write to it.
const SILENT_PIPE: Duration = Duration::from_secs(3);

/// A prompt that has been read, before the project has had its say on `/NAME`.
pub struct Draft {
    text: String,
    attachments: Vec<Attachment>,
    answer_schema: Option<Schema>,
}

pub enum Attachment {
    Text { name: String, text: String },
    Image(Image),
}

impl Attachment {
    pub fn of_file(path: &Path) -> Result<Self> {
        Self::read(&path.display().to_string(), File::open(path))
    }

    fn of_stdin() -> Result<Self> {
        Self::read("stdin", Ok(io::stdin()))
    }

    fn read(name: &str, source: io::Result<impl Read>) -> Result<Self> {
        let bytes = source.and_then(|source| bytes(source, MOST_TEXT_MB)).map_err(|error| unreadable(name, &error))?;
        if image::is_image(&bytes) {
            return image::from_bytes(&bytes).map(Self::Image).map_err(|error| Stop::from(error).at(name));
        }
        Ok(Self::Text { name: name.to_owned(), text: decode(&bytes).map_err(|error| unreadable(name, &error))? })
    }

    pub fn named(self, name: &str) -> Self {
        if let Self::Text { text, .. } = self { Self::Text { name: name.to_owned(), text } } else { self }
    }

    pub fn add_to(prompt: Prompt, attachment: Self) -> Prompt {
        match attachment {
            Self::Text { name, text } => prompt.attach(name, text),
            Self::Image(image) => prompt.image(image),
        }
    }
}

impl Draft {
    pub fn new(text: String, attachments: Vec<Attachment>, options: &Options) -> Result<Self> {
        if text.trim().is_empty() {
            return Err(Stop::usage("the prompt is empty; say what the agent should do"));
        }
        let schema = options.output_schema.as_deref().map(answer_schema).transpose();
        Ok(Self { text, attachments, answer_schema: schema.map_err(|stop| stop.at("--output-schema"))? })
    }

    /// From a command's arguments and stdin.
    pub fn read(words: &[String], attach: &[PathBuf], options: &Options) -> Result<Self> {
        let is_stdin = |path: &PathBuf| path.as_os_str() == "-";
        let (reads_prompt, attaches_stdin) = (words == ["-"], attach.iter().any(is_stdin));
        if attach.iter().filter(|path| is_stdin(path)).count() + usize::from(reads_prompt) > 1 {
            return Err(Stop::usage("stdin can be read only once; give - as the prompt or to one --attach"));
        }
        let text = if reads_prompt { read_stdin()?.trim_end().to_owned() } else { words.join(" ") };
        let mut draft = Self::new(text, Vec::new(), options)?;
        for path in attach {
            draft.attachments.push(if is_stdin(path) { Attachment::of_stdin()? } else { Attachment::of_file(path)? });
        }
        if !reads_prompt && !attaches_stdin && has_piped_data() {
            draft.attachments.push(Attachment::of_stdin()?);
        }
        Ok(draft)
    }

    pub async fn finish(self, kit: &Kit) -> Result<Prompt> {
        let prompt = kit.expand(&self.text).await?.unwrap_or_else(|| Prompt::new(self.text));
        let prompt = self.attachments.into_iter().fold(prompt, Attachment::add_to);
        Ok(self.answer_schema.into_iter().fold(prompt, Prompt::answer_schema))
    }
}

fn answer_schema(text: &str) -> Result<Schema> {
    let json = serde_json::from_str(text).map_err(|error| Stop::usage(format!("not JSON ({error}); fix the file")))?;
    Ok(Schema::new(json)?)
}

fn has_piped_data() -> bool {
    if io::stdin().is_terminal() {
        return false;
    }
    let (sender, first_bytes) = std::sync::mpsc::channel();
    // Only a peek: the bytes stay in stdin's buffer.
    std::thread::spawn(move || sender.send(io::stdin().lock().fill_buf().is_ok_and(|bytes| !bytes.is_empty())));
    first_bytes.recv_timeout(SILENT_PIPE).unwrap_or_else(|_| {
        terminal::note("stdin stayed silent for 3 seconds and is skipped; to wait for it, add --attach -");
        false
    })
}

fn read_stdin() -> Result<String> {
    bytes(io::stdin(), MOST_TEXT_MB).and_then(|bytes| decode(&bytes)).map_err(|error| unreadable("stdin", &error))
}

pub fn read_text(path: &Path) -> Result<String> {
    read_file(path, MOST_TEXT_MB).map_err(|error| unreadable(path.display(), &error))
}

pub fn read_export(path: &Path) -> Result<String> {
    read_file(path, MOST_EXPORT_MB).map_err(|error| unreadable(path.display(), &error))
}

/// `None` if there is no such file. `.env` is also a common name for a Python environment's folder.
pub fn read_settings_file(path: &Path) -> Result<Option<String>> {
    match read_file(path, MOST_SETTINGS_MB) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) if error.kind() == ErrorKind::IsADirectory && path.ends_with(".env") => Ok(None),
        read => read.map(Some).map_err(|error| unreadable(path.display(), &error)),
    }
}

fn read_file(path: &Path, most_mb: u64) -> io::Result<String> {
    decode(&bytes(File::open(path)?, most_mb)?)
}

fn bytes(source: impl Read, most_mb: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take((most_mb << 20) + 1).read_to_end(&mut bytes)? as u64 > most_mb << 20 {
        return Err(io::Error::other(format!("it is larger than {most_mb} MB; use a smaller part of it")));
    }
    Ok(bytes)
}

fn decode(bytes: &[u8]) -> io::Result<String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err(io::Error::other("it is not text; save it as UTF-8"));
    }
    Ok(text.into_owned())
}

fn unreadable(name: impl std::fmt::Display, error: &io::Error) -> Stop {
    let advice = if error.kind() == ErrorKind::Other { "" } else { "; check the path and its permissions" };
    Stop::usage(format!("cannot read {name}: {error}{advice}"))
}
