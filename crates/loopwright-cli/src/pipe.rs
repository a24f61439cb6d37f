//! Whether data is piped in. A slow command is worth waiting for, but many launchers leave stdin open and never write.

use std::fs;
use std::io::{self, BufRead, IsTerminal};
use std::time::Duration;

use crate::terminal;

const PATIENCE: Duration = Duration::from_secs(3);

pub enum Piped {
    Data,
    Nothing,
    /// Stdin is open, and no command is known to be writing to it.
    Silence,
}

pub fn wait_for_data() -> Piped {
    if io::stdin().is_terminal() {
        return Piped::Nothing;
    }
    let (sender, first_bytes) = std::sync::mpsc::channel();
    // Only a peek: the bytes stay in stdin's buffer.
    std::thread::spawn(move || sender.send(io::stdin().lock().fill_buf().is_ok_and(|bytes| !bytes.is_empty())));
    let has_data = first_bytes.recv_timeout(PATIENCE).ok().or_else(|| match writer() {
        Some(program) => {
            terminal::note(&format!("waiting for the output of {program}"));
            first_bytes.recv().ok()
        }
        None => first_bytes.try_recv().ok(),
    });
    match has_data {
        Some(true) => Piped::Data,
        Some(false) => Piped::Nothing,
        None => {
            terminal::note("stdin stayed silent for 3 seconds and is skipped; to wait for it, add --attach -");
            Piped::Silence
        }
    }
}

/// The program whose output is our stdin, as in a shell's pipeline. A launcher holds its end under another number.
fn writer() -> Option<String> {
    let pipe = fs::read_link("/proc/self/fd/0").ok().filter(|link| link.to_string_lossy().starts_with("pipe:"))?;
    let mut processes = fs::read_dir("/proc").ok()?.flatten().map(|process| process.path());
    let writer = processes.find(|process| fs::read_link(process.join("fd/1")).is_ok_and(|output| output == pipe))?;
    Some(fs::read_to_string(writer.join("comm")).unwrap_or_default().trim().to_owned())
}
