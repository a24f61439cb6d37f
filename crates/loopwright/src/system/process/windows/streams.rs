//! A command's input and its one stream of output: pipes, or a pseudo-console.
//!
//! Windows cannot poll these, so a thread waits on each.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::Stdio;

use portable_pty::{PtyPair, PtySize, SlavePty};
use tokio::process::Command;
use tokio::sync::mpsc;
use windows_sys::Win32::System::LibraryLoader::SetDllDirectoryW;

use crate::system::process::Input;
use crate::system::process::screen::{COLUMNS, ROWS};

const PIECE: usize = 4 << 10;
const PIECES_UNDER_WAY: usize = 16;

/// Our ends of a command's streams.
pub(crate) struct Streams {
    pub input: Option<Keyboard>,
    pub output: Reader,
    pub theirs: TheirEnds,
}

/// The command's terminal, if it has one.
pub(crate) struct TheirEnds(pub(super) Option<Box<dyn SlavePty + Send>>);

impl Streams {
    pub fn of(command: &mut Command, input: Input, _root: &Path) -> io::Result<Self> {
        if input == Input::Terminal {
            return Self::of_a_terminal().map_err(io::Error::other);
        }
        let (output, printed) = io::pipe()?;
        let (read, typed) = (input == Input::Pipe).then(io::pipe).transpose()?.unzip();
        command.stdin(read.map_or_else(Stdio::null, Into::into)).stdout(printed.try_clone()?).stderr(printed);
        Ok(Self { input: typed.map(Keyboard::new), output: Reader::new(output), theirs: TheirEnds(None) })
    }

    fn of_a_terminal() -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        // The library would load a `conpty.dll` from the current folder, which can be anyone's repository.
        // SAFETY: the argument is an empty string.
        unsafe { SetDllDirectoryW([0].as_ptr()) };
        let size = PtySize { rows: ROWS, cols: COLUMNS, ..PtySize::default() };
        let PtyPair { master, slave } = portable_pty::native_pty_system().openpty(size)?;
        let (input, output) = (Keyboard::new(master.take_writer()?), Reader::new(master.try_clone_reader()?));
        Ok(Self { input: Some(input), output, theirs: TheirEnds(Some(slave)) })
    }
}

/// The way to type into a command. Dropping it ends the input.
pub(crate) struct Keyboard(mpsc::Sender<Vec<u8>>);

impl Keyboard {
    fn new(mut input: impl Write + Send + 'static) -> Self {
        let (keyboard, mut typed) = mpsc::channel::<Vec<u8>>(PIECES_UNDER_WAY);
        std::thread::spawn(move || while typed.blocking_recv().is_some_and(|keys| input.write_all(&keys).is_ok()) {});
        Self(keyboard)
    }

    /// Waits until it takes some of `keys`, and tells how many.
    pub async fn write(&self, keys: &[u8]) -> io::Result<usize> {
        let piece = &keys[..keys.len().min(PIECE)];
        self.0.send(piece.to_vec()).await.map(|()| piece.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// For a few bytes, which are lost if there is no room.
    pub fn write_now(&self, keys: &[u8]) {
        let _ = self.0.try_send(keys.to_vec());
    }

    pub fn longest_line(&self) -> Option<usize> {
        None
    }
}

/// A command's output.
pub(crate) struct Reader(mpsc::Receiver<Vec<u8>>);

impl Reader {
    fn new(mut output: impl Read + Send + 'static) -> Self {
        let (printed, reader) = mpsc::channel(PIECES_UNDER_WAY);
        std::thread::spawn(move || {
            let mut piece = [0; PIECE];
            // To the end, even if nobody listens: a console cannot close while its output is unread.
            while let Ok(count @ 1..) = output.read(&mut piece) {
                let _ = printed.blocking_send(piece[..count].to_vec());
            }
        });
        Self(reader)
    }

    /// Replaces `piece` with what comes next, and tells whether anything did.
    pub async fn read(&mut self, piece: &mut Vec<u8>) -> bool {
        self.0.recv().await.map(|next| *piece = next).is_some()
    }

    /// Only processes that have closed it are left alone.
    pub fn discard(self) -> io::Result<()> {
        Ok(())
    }
}

/// A process has its console from the start.
pub(crate) fn take_the_terminal() -> io::Result<()> {
    Ok(())
}
