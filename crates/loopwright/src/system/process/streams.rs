//! A command's input and its one stream of output: pipes, or a pseudo-terminal.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::process::Stdio;

use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::Command;

use super::screen::{COLUMNS, ROWS};

/// What a command reads from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Input {
    /// Its input is empty.
    None,
    /// A pipe, which stays open.
    Pipe,
    /// A terminal of its own, to which it also prints.
    Terminal,
}

/// Tells an open file from every other: its device and its inode.
pub(super) type FileId = (u64, u64);

/// Our ends of a command's streams.
pub(crate) struct Streams {
    pub input: Option<Sender>,
    pub output: Receiver,
    /// The command's end of its output.
    pub printed_to: FileId,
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
        let printed_to = printed.metadata().map(|file| (file.dev(), file.ino()))?;
        command.stdin(read).stdout(printed.try_clone()?).stderr(printed);
        typed.iter().chain([&output]).try_for_each(|ours| rustix::io::ioctl_fionbio(ours, true))?;
        let input = typed.map(Sender::from_owned_fd_unchecked).transpose()?;
        Ok(Self { input, output: Receiver::from_owned_fd_unchecked(output)?, printed_to })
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

/// Has `output` read for as long as anything prints to it, even once we are gone. A closed pipe would kill the writer.
pub(crate) fn discard(output: Receiver) -> io::Result<()> {
    let mut reader = Command::new(super::system_program("cat"));
    reader.stdin(output.into_blocking_fd()?).stdout(Stdio::null()).stderr(Stdio::null());
    reader.current_dir("/").process_group(0).spawn().map(drop)
}

/// Whether the terminal collects each line itself, in which case it cuts a long one.
pub(crate) fn collects_lines(terminal: &Sender) -> bool {
    tcgetattr(terminal).is_ok_and(|settings| settings.local_modes.contains(LocalModes::ICANON))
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
