//! What differs between operating systems at a terminal: signals, job control, and the programs that reach the clipboard.

pub use this::*;

pub enum Signal {
    Interrupt,
    End,
    /// The process was stopped and goes on. The shell has had the terminal meanwhile.
    #[cfg_attr(windows, expect(dead_code))]
    Continued,
}

#[cfg(unix)]
mod this {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsFd;

    use rustix::termios::QueueSelector;
    use tokio::signal::unix::{self, SignalKind};

    use super::Signal;

    /// Whether input arrives as bytes, in which a terminal can mark pastes, tell keys apart and answer queries.
    pub const READS_SEQUENCES: bool = true;
    pub const EDITOR: &str = "vi";

    /// The first of these that works is used.
    pub const COPY: &[&[&str]] = match cfg!(target_os = "macos") {
        true => &[&["pbcopy"]],
        false => &[&["wl-copy"], &["xclip", "-selection", "clipboard"]],
    };
    pub const PASTE_IMAGE: &[&[&str]] = match cfg!(target_os = "macos") {
        true => &[&["osascript", "-l", "JavaScript", "-e", MACOS_IMAGE]],
        false => {
            &[&["wl-paste", "--type", "image/png"], &["xclip", "-selection", "clipboard", "-t", "image/png", "-o"]]
        }
    };
    const MACOS_IMAGE: &str = "ObjC.import('AppKit'); $.NSFileHandle.fileHandleWithStandardOutput\
        .writeData($.NSPasteboard.generalPasteboard.dataForType('public.png'))";

    pub struct Signals([unix::Signal; 4]);

    impl Signals {
        pub fn listen() -> io::Result<Self> {
            let continued = SignalKind::from_raw(rustix::process::Signal::CONT.as_raw());
            let [interrupt, terminate, hangup, continued] =
                [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), continued].map(unix::signal);
            Ok(Self([interrupt?, terminate?, hangup?, continued?]))
        }

        pub async fn next(&mut self) -> Signal {
            let [interrupt, terminate, hangup, continued] = &mut self.0;
            tokio::select! {
                _ = interrupt.recv() => Signal::Interrupt,
                _ = terminate.recv() => Signal::End,
                _ = hangup.recv() => Signal::End,
                _ = continued.recv() => Signal::Continued,
            }
        }
    }

    pub fn discard_typed_input() {
        let discard = |terminal: &dyn AsFd| rustix::termios::tcflush(terminal.as_fd(), QueueSelector::IFlush).is_ok();
        let _ = discard(&io::stdin()) || File::open("/dev/tty").is_ok_and(|terminal| discard(&terminal));
    }

    /// Stops the whole job, with any launcher, as a terminal does. On the main thread, it returns only after `fg`.
    pub fn suspend() {
        let _ = rustix::process::kill_current_process_group(rustix::process::Signal::TSTP);
    }
}

#[cfg(windows)]
mod this {
    use std::io;

    use tokio::signal::windows::{CtrlC, CtrlClose, ctrl_c, ctrl_close};

    use super::Signal;

    pub const READS_SEQUENCES: bool = false;
    pub const EDITOR: &str = "notepad";
    pub const COPY: &[&[&str]] = &[&[
        "powershell",
        "-NoProfile",
        "-Command",
        "[Console]::InputEncoding = [Text.Encoding]::UTF8; Set-Clipboard ([Console]::In.ReadToEnd())",
    ]];
    pub const PASTE_IMAGE: &[&[&str]] = &[&[
        "powershell",
        "-NoProfile",
        "-Command",
        "$png = New-Object IO.MemoryStream; (Get-Clipboard -Format Image).Save($png, 'Png'); \
         $png.WriteTo([Console]::OpenStandardOutput())",
    ]];

    pub struct Signals(CtrlC, CtrlClose);

    impl Signals {
        pub fn listen() -> io::Result<Self> {
            Ok(Self(ctrl_c()?, ctrl_close()?))
        }

        pub async fn next(&mut self) -> Signal {
            tokio::select! {
                _ = self.0.recv() => Signal::Interrupt,
                _ = self.1.recv() => Signal::End,
            }
        }
    }

    pub fn discard_typed_input() {
        while crossterm::event::poll(std::time::Duration::ZERO).unwrap_or(false) && crossterm::event::read().is_ok() {}
    }

    /// Windows has no job control.
    pub fn suspend() {}
}
