//! A command's input and its one stream of output: pipes, or a pseudo-terminal.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::process::Stdio;

use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::Command;

use crate::system::process::Input;
use crate::system::process::screen::{COLUMNS, ROWS};

const PIECE: usize = 64 << 10;
/// A terminal that collects lines itself drops the rest of a longer one. Linux allows 4,095.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4_000 } else { 1_000 };

/// The command's end of its output, by its device and its inode.
pub(crate) type TheirEnds = (u64, u64);

/// Our ends of a command's streams.
pub(crate) struct Streams {
    pub input: Option<Keyboard>,
    pub output: Reader,
    pub theirs: TheirEnds,
}

impl Streams {
    /// Connects `command`. `root` is the `/` that it will see, where its terminal must be.
    pub fn of(command: &mut Command, input: Input, root: &Path) -> io::Result<Self> {
        let (typed, read, printed, output): (Option<OwnedFd>, Stdio, File, OwnedFd) = if input == Input::Terminal {
            let (ours, theirs) = open_terminal(root)?;
            (Some(ours.try_clone()?.into()), theirs.try_clone()?.into(), theirs, ours.into())
        } else {
            let (output, printed) = io::pipe()?;
            let (read, typed) = (input == Input::Pipe).then(io::pipe).transpose()?.unzip();
            (
                typed.map(Into::into),
                read.map_or_else(Stdio::null, Into::into),
                OwnedFd::from(printed).into(),
                output.into(),
            )
        };
        let theirs = printed.metadata().map(|file| (file.dev(), file.ino()))?;
        command.stdin(read).stdout(printed.try_clone()?).stderr(printed);
        typed.iter().chain([&output]).try_for_each(|ours| rustix::io::ioctl_fionbio(ours, true))?;
        let input = typed.map(Sender::from_owned_fd_unchecked).transpose()?.map(Keyboard);
        Ok(Self { input, output: Reader(Receiver::from_owned_fd_unchecked(output)?), theirs })
    }
}

fn open_terminal(root: &Path) -> io::Result<(File, File)> {
    let open = |path: &str| {
        File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NOCTTY)
            .open(root.join(path.trim_start_matches('/')))
    };
    let ours = open("/dev/ptmx")?;
    rustix::pty::grantpt(&ours)?;
    rustix::pty::unlockpt(&ours)?;
    let theirs = open(&rustix::pty::ptsname(&ours, [])?.to_string_lossy())?;
    tcsetwinsize(&theirs, Winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 })?;
    Ok((ours, theirs))
}

/// The way to type into a command. Dropping it ends the input.
pub(crate) struct Keyboard(Sender);

impl Keyboard {
    /// Waits until it takes some of `keys`, and tells how many.
    pub async fn write(&self, keys: &[u8]) -> io::Result<usize> {
        loop {
            self.0.writable().await?;
            match self.0.try_write(keys) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => return written,
            }
        }
    }

    /// For a few bytes, which are lost if there is no room.
    pub fn write_now(&self, keys: &[u8]) {
        let _ = rustix::io::write(&self.0, keys);
    }

    /// Where the terminal would cut a line, if it collects each one itself.
    pub fn longest_line(&self) -> Option<usize> {
        tcgetattr(&self.0).ok()?.local_modes.contains(LocalModes::ICANON).then_some(LONGEST_LINE)
    }
}

/// A command's output.
pub(crate) struct Reader(Receiver);

impl Reader {
    /// Replaces `piece` with what comes next, and tells whether anything did.
    pub async fn read(&mut self, piece: &mut Vec<u8>) -> bool {
        piece.clear();
        piece.reserve(PIECE);
        // A terminal ends with an error.
        matches!(self.0.read_buf(piece).await, Ok(1..))
    }

    /// Has it read for as long as anything prints to it, even once we are gone. A closed pipe would kill the writer.
    pub fn discard(self) -> io::Result<()> {
        let mut reader = Command::new(super::system_program("cat"));
        reader.stdin(self.0.into_blocking_fd()?).stdout(Stdio::null()).stderr(Stdio::null());
        reader.current_dir("/").process_group(0).spawn().map(drop)
    }
}

/// If the input is a terminal, makes it this process's own, so that Ctrl-C and `/dev/tty` work. It runs between fork
/// and exec.
pub(crate) fn take_the_terminal() -> io::Result<()> {
    let input = rustix::stdio::stdin();
    if rustix::termios::isatty(input) {
        // This fails in a process that leads a session already.
        let _ = rustix::process::setsid();
        rustix::process::ioctl_tiocsctty(input)?;
    }
    Ok(())
}
