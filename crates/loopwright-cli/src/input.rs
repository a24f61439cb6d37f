//! Text that the user brings: the prompt, files and stdin.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use loopwright::core::Image;
use loopwright::text::notice;
use loopwright::{Prompt, Schema, image};
use loopwright_config::files::{self, MAX_TEXT_MB};
use loopwright_config::{Error, Options, Resources, Result};

use crate::pipe::{self, Piped};
use crate::prompts;

const NO_DATA: &str = "Stdin was open and silent. If the task is about piped data, say that none arrived.";

/// A prompt that has been read, before a skill or an MCP prompt named `/NAME` is expanded.
pub struct UserInput {
    text: String,
    attachments: Vec<Attachment>,
    answer_schema: Option<Schema>,
}

#[derive(Clone)]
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
        let bytes = files::read_bytes(name, source, MAX_TEXT_MB)?;
        if image::is_image(&bytes) {
            return image::from_bytes(&bytes).map(Self::Image).map_err(|error| Error::from(error).at(name));
        }
        Ok(Self::Text { name: name.to_owned(), text: files::decode(name, &bytes)? })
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

impl UserInput {
    pub fn new(text: String, attachments: Vec<Attachment>, options: &Options) -> Result<Self> {
        if text.trim().is_empty() {
            return Err(Error::usage("the prompt is empty; say what the agent should do"));
        }
        let json = options.output_schema.as_ref().map(|text| files::parse_json("--output-schema", text)).transpose()?;
        let schema = json.map(Schema::new).transpose().map_err(|error| Error::from(error).at("--output-schema"));
        Ok(Self { text, attachments, answer_schema: schema? })
    }

    /// From a command's arguments and stdin.
    pub fn read(words: &[String], attach: &[PathBuf], options: &Options) -> Result<Self> {
        let is_stdin = |path: &PathBuf| path.as_os_str() == "-";
        let (reads_prompt, attaches_stdin) = (words == ["-"], attach.iter().any(is_stdin));
        if attach.iter().filter(|path| is_stdin(path)).count() + usize::from(reads_prompt) > 1 {
            return Err(Error::usage("stdin can be read only once; give - as the prompt or to one --attach"));
        }
        let stdin = || files::decode("stdin", &files::read_bytes("stdin", Ok(io::stdin()), MAX_TEXT_MB)?);
        let text = if reads_prompt { stdin()?.trim_end().to_owned() } else { words.join(" ") };
        let mut input = Self::new(text, Vec::new(), options)?;
        for path in attach {
            input.attachments.push(if is_stdin(path) { Attachment::of_stdin()? } else { Attachment::of_file(path)? });
        }
        match if reads_prompt || attaches_stdin { Piped::Nothing } else { pipe::wait_for_data() } {
            Piped::Data => input.attachments.push(Attachment::of_stdin()?),
            Piped::Silence => input.text += &format!("\n\n{}", notice(NO_DATA)),
            Piped::Nothing => {}
        }
        Ok(input)
    }

    /// The text, unless something is attached to it.
    pub fn bare_words(&self) -> Option<String> {
        self.attachments.is_empty().then(|| self.text.clone())
    }

    pub async fn into_prompt(self, resources: &Resources) -> Result<Prompt> {
        let prompt = resources.expand(&self.text).await?.or_else(|| prompts::expand(&self.text));
        let prompt = prompt.unwrap_or_else(|| Prompt::new(self.text));
        let prompt = self.attachments.into_iter().fold(prompt, Attachment::add_to);
        Ok(self.answer_schema.into_iter().fold(prompt, Prompt::answer_schema))
    }
}
