//! Text that the user brings: the prompt, files and stdin.

use std::fs::File;
use std::io::{self, BufRead, ErrorKind, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use loopwright::{Prompt, Schema};

use crate::settings::Options;
use crate::stop::{Result, Stop};
use crate::terminal;

const MOST_SETTINGS_MB: u64 = 1;
const MOST_TEXT_MB: u64 = 64;
const MOST_EXPORT_MB: u64 = 2_048;

/// Many launchers leave stdin open and never write to it.
const SILENT_PIPE: Duration = Duration::from_secs(3);

/// The prompt of these words, with its attachments and the schema of its answer.
pub fn prompt(words: &[String], attach: &[PathBuf], options: &Options) -> Result<Prompt> {
    let is_stdin = |path: &PathBuf| path.as_os_str() == "-";
    let (reads_prompt, attaches_stdin) = (words == ["-"], attach.iter().any(is_stdin));
    if attach.iter().filter(|path| is_stdin(path)).count() + usize::from(reads_prompt) > 1 {
        return Err(Stop::usage("stdin can be read only once; give - as the prompt or to one --attach"));
    }
    let text = if reads_prompt { read_stdin()?.trim_end().to_owned() } else { words.join(" ") };
    if text.trim().is_empty() {
        return Err(Stop::usage("the prompt is empty; say what the agent should do"));
    }

    let mut prompt = Prompt::new(text);
    if let Some(schema) = &options.output_schema {
        prompt = prompt.answer_schema(answer_schema(schema).map_err(|stop| stop.at("--output-schema"))?);
    }
    for path in attach {
        prompt = match is_stdin(path) {
            true => prompt.attach("stdin", read_stdin()?),
            false => prompt.attach(path.display().to_string(), read_text(path)?),
        };
    }
    if !reads_prompt && !attaches_stdin && has_piped_data() {
        prompt = prompt.attach("stdin", read_stdin()?);
    }
    Ok(prompt)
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
    decode(io::stdin(), MOST_TEXT_MB).map_err(|error| unreadable("stdin", &error))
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
    decode(File::open(path)?, most_mb)
}

fn decode(source: impl Read, most_mb: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take((most_mb << 20) + 1).read_to_end(&mut bytes)? as u64 > most_mb << 20 {
        return Err(io::Error::other(format!("it is larger than {most_mb} MB; use a smaller part of it")));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(io::Error::other("it is not text; save it as UTF-8"));
    }
    Ok(text.into_owned())
}

fn unreadable(name: impl std::fmt::Display, error: &io::Error) -> Stop {
    let advice = if error.kind() == ErrorKind::Other { "" } else { "; check the path and its permissions" };
    Stop::usage(format!("cannot read {name}: {error}{advice}"))
}
