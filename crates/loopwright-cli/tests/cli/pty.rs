//! A pseudo-terminal with a screen, for programs that draw.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};

use rustix::pty::{grantpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::desk::eventually;

const ROWS: u16 = 200;
/// The byte at which the screen lets go of the terminal.
const LAST: u8 = 0;

/// A new terminal's master side, and a way to open its slave side.
pub fn open() -> (File, impl Fn() -> File) {
    // Unlike `openpt` on macOS, this keeps it from the children of other tests.
    let master = File::options().read(true).write(true).open("/dev/ptmx").unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let name = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    (master, move || File::options().read(true).write(true).open(&name).unwrap())
}

/// Gives `command` a new terminal as its own, and returns that terminal's two sides.
pub fn open_for(command: &mut Command, rows: u16, columns: u16) -> (File, File) {
    let (master, slave) = open();
    tcsetwinsize(&master, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    command.env("TERM", "xterm-256color").stdin(slave()).stdout(slave()).stderr(slave());
    // SAFETY: both are plain system calls.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(|| {
            Ok(rustix::process::setsid().and_then(|_| rustix::process::ioctl_tiocsctty(rustix::stdio::stdin()))?)
        });
    }
    (master, slave())
}

pub struct Pty {
    pub child: Child,
    master: File,
    slave: File,
    modes: String,
    shown: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

impl Pty {
    pub fn start(command: &mut Command, columns: u16) -> Self {
        Self::sized(command, ROWS, columns)
    }

    pub fn sized(command: &mut Command, rows: u16, columns: u16) -> Self {
        let (master, slave) = open_for(command, rows, columns);
        let modes = format!("{:?}", tcgetattr(&slave).unwrap());
        let shown = Arc::new(Mutex::new((vt100::Parser::new(rows, columns, 0), Vec::new())));
        let (mut terminal, screen) = (master.try_clone().unwrap(), shown.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = terminal.read(&mut buffer) {
                let (parser, bytes) = &mut *screen.lock().unwrap();
                for byte in &buffer[..count] {
                    if *byte == LAST {
                        return;
                    }
                    parser.process(&[*byte]);
                    bytes.push(*byte);
                }
            }
        });
        Self { child: command.spawn().unwrap(), slave, master, modes, shown }
    }

    pub fn text(&self) -> String {
        self.shown.lock().unwrap().0.screen().contents()
    }

    pub fn bytes(&self) -> String {
        String::from_utf8_lossy(&self.shown.lock().unwrap().1).into_owned()
    }

    pub fn column(&self) -> u16 {
        self.shown.lock().unwrap().0.screen().cursor_position().1
    }

    /// Waits until the screen shows `text`, and then types `keys`.
    #[track_caller]
    pub fn after(&mut self, text: &str, keys: &str) -> &mut Self {
        eventually(&format!("it shows {text:?}"), || self.text().contains(text));
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits until no task runs, and then types `keys`.
    #[track_caller]
    pub fn then(&mut self, keys: &str) -> &mut Self {
        self.without("Esc stops", keys)
    }

    /// Waits until a whole frame is without `text`, and then types `keys`.
    #[track_caller]
    pub fn without(&mut self, text: &str, keys: &str) -> &mut Self {
        eventually(&format!("it no longer shows {text:?}"), || {
            let shown = self.shown.lock().unwrap();
            !shown.0.screen().hide_cursor() && !shown.0.screen().contents().contains(text)
        });
        self.after("", keys)
    }

    /// The colour behind the first place where the screen shows `text`.
    pub fn background_of(&self, text: &str) -> vt100::Color {
        let screen = self.shown.lock().unwrap().0.screen().clone();
        let place = |(line, row): (String, u16)| Some((row, line[..line.find(text)?].chars().count() as u16));
        let (row, column) = screen.rows(0, screen.size().1).zip(0..).find_map(place).unwrap();
        screen.cell(row, column).unwrap().bgcolor()
    }

    /// Waits until what is typed is no longer echoed, and then types `keys`.
    #[track_caller]
    pub fn unseen(&mut self, keys: &str) -> &mut Self {
        eventually("echo is off", || !tcgetattr(&self.slave).unwrap().local_modes.contains(LocalModes::ECHO));
        self.after("", keys)
    }

    pub fn resize(&self, columns: u16) {
        self.shown.lock().unwrap().0.screen_mut().set_size(ROWS, columns);
        tcsetwinsize(&self.master, Winsize { ws_row: ROWS, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    }

    /// As when the user closes the window.
    #[track_caller]
    pub fn close_and_see_it_end(&mut self) -> ExitStatus {
        self.slave.write_all(&[LAST]).unwrap();
        self.master = File::open("/dev/null").unwrap();
        self.ends()
    }

    #[track_caller]
    fn ends(&mut self) -> ExitStatus {
        eventually("it has ended", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    #[track_caller]
    pub fn ends_and_leaves_the_terminal_as_it_was(&mut self) {
        let status = self.ends();
        eventually("the cursor is back", || {
            let shown = self.shown.lock().unwrap();
            !shown.0.screen().hide_cursor() && !shown.0.screen().bracketed_paste()
        });
        assert_eq!(format!("{:?}", tcgetattr(&self.slave).unwrap()), self.modes);
        assert!(status.success());
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The screen:\n{}", self.text());
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
