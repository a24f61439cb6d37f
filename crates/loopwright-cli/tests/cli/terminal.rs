use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};

use crate::desk::*;
use crate::server::*;

/// The binary with a terminal for its stdin and stderr.
pub struct Terminal {
    child: Child,
    master: File,
    seen: Vec<u8>,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let (master, slave) = crate::pty::open();
        Self { child: command.stdin(slave()).stderr(slave()).spawn().unwrap(), master, seen: Vec::new() }
    }

    /// Waits for `prompt`, types `keys`, and gives what was shown since the last time.
    pub fn answer(&mut self, prompt: &str, keys: &str) -> String {
        while !String::from_utf8_lossy(&self.seen).contains(prompt) {
            let mut buffer = [0; 4096];
            let count = self.master.read(&mut buffer).unwrap_or(0);
            assert!(count > 0, "no {prompt:?} in {}", String::from_utf8_lossy(&self.seen));
            self.seen.extend(&buffer[..count]);
        }
        self.master.write_all(keys.as_bytes()).unwrap();
        String::from_utf8_lossy(&std::mem::take(&mut self.seen)).into_owned()
    }

    pub fn finish(mut self) -> Done {
        std::thread::spawn(move || std::io::copy(&mut self.master, &mut std::io::sink()));
        finish(self.child)
    }
}

#[test]
fn a_question_shows_the_whole_command_and_only_yes_runs_it() {
    let desk = Desk::new([
        bash("touch one # \x1b[2K"),
        bash("touch two"),
        bash("touch three"),
        bash("touch four"),
        say("Done."),
    ]);
    let mut terminal = Terminal::start(desk.command(&["run", "--id", "r", "--mode", "ask", "Go"]));
    assert!(terminal.answer("Allow?", "yes, but not there\n").contains(r"touch one # \u{1b}[2K"));
    // The second line is typed ahead, and must not answer the next question.
    terminal.answer("Allow?", "Yes please\ny\n");
    terminal.answer("Allow?", "\n");
    terminal.answer("Allow?", "use a folder\n");
    terminal.answer("Allow?", "\x04");
    terminal.finish().exits(4);
    desk.run(&["deny", "r"]).exits(0);
    assert!(desk.shell("ls") == "one\n" && desk.server.results()[2].contains("use a folder"));
}

#[test]
fn an_interrupt_during_a_question_ends_the_run() {
    let desk = Desk::new([bash("touch one")]);
    let mut terminal = Terminal::start(desk.command(&["run", "--mode", "ask", "Go"]));
    terminal.answer("Allow?", "");
    signal(&terminal.child, rustix::process::Signal::INT);
    terminal.finish().exits(130);
}

#[test]
fn with_nothing_set_up_a_terminal_is_offered_the_local_model() {
    let desk = Desk::new([say("Done.")]);
    for (keys, code) in [("n\n", 2), ("y\n", 1)] {
        let mut command = desk.bare(&["run", "Go"]);
        command.env("HF_HUB_OFFLINE", "1");
        let mut terminal = Terminal::start(command);
        terminal.answer("download of 2 GB", keys);
        terminal.answer(if code == 2 { "--model local" } else { "HF_HUB_OFFLINE" }, "");
        terminal.finish().exits(code);
    }
}
