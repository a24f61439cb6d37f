//! The clipboard, through the system's own programs.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use loopwright::core::Image;
use loopwright::image;
use loopwright_config::{Error, Result};

use crate::system::{COPY, PASTE_IMAGE};

fn command(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).stderr(Stdio::null());
    command
}

/// Whether a program took it.
pub fn copy(text: &str) -> bool {
    let give = |words: &[&str]| -> io::Result<bool> {
        // The program stays in the background to serve the text, so its output must not be waited for.
        let mut child = command(words).stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
        let written = child.stdin.take().is_some_and(|mut input| input.write_all(text.as_bytes()).is_ok());
        Ok(child.wait()?.success() && written)
    };
    COPY.iter().any(|words| give(words).unwrap_or(false))
}

pub fn image() -> Result<Image> {
    let mut outputs = PASTE_IMAGE.iter().filter_map(|words| command(words).output().ok()).peekable();
    if outputs.peek().is_none() {
        let programs: Vec<&str> = PASTE_IMAGE.iter().map(|words| words[0]).collect();
        return Err(Error::usage(format!(
            "to paste an image, install {}, or drop its file here",
            programs.join(" or ")
        )));
    }
    let found = outputs.find(|output| image::is_image(&output.stdout));
    Ok(image::from_bytes(&found.ok_or_else(|| Error::usage("the clipboard holds no image"))?.stdout)?)
}
