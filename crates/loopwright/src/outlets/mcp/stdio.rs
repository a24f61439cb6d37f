//! A server that is a child process.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::process::{ChildStdin, ChildStdout};

use crate::base::secrets::looks_secret;
use crate::base::text::one_line;
use crate::system::process::{Job, program_command};

const KEPT_BYTES: usize = 1_000;
/// As long as the protocol's library takes.
const LONGEST_LINE: u64 = 16 << 20;
const TIME_TO_LEAVE: Duration = Duration::from_millis(300);

/// The end of what a server has printed beside the protocol.
#[derive(Clone, Default)]
pub(super) struct Noise(Arc<Mutex<VecDeque<u8>>>);

impl Noise {
    fn add(&self, bytes: &[u8]) {
        let mut kept = self.0.lock();
        kept.extend(bytes);
        let excess = kept.len().saturating_sub(KEPT_BYTES);
        kept.drain(..excess);
    }

    /// The end of an error message.
    pub fn quoted(&self) -> String {
        let kept = Vec::from(self.0.lock().clone());
        let text = String::from_utf8_lossy(&kept);
        // The first word may be the end of a key, which redaction would not know.
        let whole =
            if kept.len() < KEPT_BYTES { &text } else { text.split_once(char::is_whitespace).unwrap_or_default().1 };
        if whole.trim().is_empty() {
            String::new()
        } else {
            format!("; it last printed: {}", one_line(whole, KEPT_BYTES))
        }
    }
}

pub(super) fn spawn(
    (program, args, env): (&str, &[String], &BTreeMap<String, String>),
    folder: &Path,
    noise: &Noise,
) -> io::Result<(Job, (DuplexStream, ChildStdin))> {
    let harmless =
        std::env::vars_os().filter(|(name, value)| !looks_secret(&name.to_string_lossy(), &value.to_string_lossy()));
    let mut command = program_command(program, folder);
    command.args(args).env_clear().envs(harmless).envs(env);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut job = Job::spawn(command, None)?;
    let (Some(stdin), Some(stdout), Some(mut stderr)) = job.take_pipes() else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    let (messages, sifted) = tokio::io::duplex(64 << 10);
    tokio::spawn(sift(stdout, sifted, noise.clone()));
    let noise = noise.clone();
    tokio::spawn(async move {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
            noise.add(&buffer[..count]);
        }
    });
    Ok((job, (messages, stdin)))
}

/// Passes on only the protocol's lines. A stray line of JSON would be answered with an error.
async fn sift(stdout: ChildStdout, mut messages: DuplexStream, noise: Noise) -> io::Result<()> {
    let (mut stdout, mut is_message) = (BufReader::new(stdout), None);
    loop {
        let mut piece = Vec::new();
        if (&mut stdout).take(LONGEST_LINE).read_until(b'\n', &mut piece).await? == 0 {
            return Ok(());
        }
        let looks_like_one =
            || piece.len() as u64 == LONGEST_LINE || bstr::ByteSlice::contains_str(&piece[..], "\"jsonrpc\"");
        if *is_message.get_or_insert_with(looks_like_one) {
            messages.write_all(&piece).await?;
        } else {
            noise.add(&piece);
        }
        is_message = is_message.filter(|_| !piece.ends_with(b"\n"));
    }
}

/// Call it once the server's input is closed.
pub(super) async fn end(mut job: Job) {
    job.ends_within(TIME_TO_LEAVE).await;
    job.end().await;
}
