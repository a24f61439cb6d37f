//! Draws on the terminal. Finished lines go into its own scrollback; only the frame below them is ever redrawn.

use std::io::{self, Write};

use crossterm::terminal::{disable_raw_mode, enable_raw_mode};

use crate::chat::line::{Fit, Line, Size};
use crate::system::READS_SEQUENCES;
use crate::terminal::Screen;

/// Marked pastes, reports of focus, and keys that tell Shift-Enter from Enter.
const INPUT_MODES: [&str; 2] = ["\x1b[?2004h\x1b[?1004h\x1b[>1u", "\x1b[<u\x1b[?1004l\x1b[?2004l"];
/// The alternate screen, where the mouse wheel sends arrow keys.
const FULL_SCREEN: [&str; 2] = ["\x1b[?1049h\x1b[?1007h\x1b[?25l", "\x1b[?1049l\x1b[?25h"];
/// What lies between these appears at once.
const ATOMIC: [&str; 2] = ["\x1b[?2026h\x1b[?25l", "\x1b[?25h\x1b[?2026l"];
/// A row that the terminal counts wider than we do must not wrap, or the frame's height would be wrong.
const NO_WRAP: [&str; 2] = ["\x1b[?7l", "\x1b[?7h"];
/// Starting in the second column keeps tmux from taking this for a clearing of the screen, which it copies to the scrollback.
const ERASE_BELOW: &str = "\x1b[2G\x1b[J\r\x1b[K";
const ERASE_ROW: &str = "\x1b[2K";

#[derive(Default, PartialEq)]
pub struct Frame {
    pub rows: Vec<Line>,
    /// Its row and column.
    pub cursor: (usize, usize),
}

pub struct Painter {
    pub screen: Screen,
    frame: Frame,
    size: Size,
    /// What the alternate screen shows, while it is in use.
    page: Option<Vec<Line>>,
}

impl Painter {
    pub fn new(screen: Screen) -> Self {
        Self { screen, frame: Frame::default(), size: Size::now(), page: None }
    }

    pub fn take_terminal(&self) {
        // The library remembers raw mode, which a shell may have ended meanwhile.
        let _ = disable_raw_mode().and_then(|()| enable_raw_mode());
        write(if READS_SEQUENCES { INPUT_MODES[0] } else { "" });
    }

    /// Prints `lines`, and leaves the cursor where a shell expects it.
    pub fn release_terminal(&mut self, lines: &[Line]) {
        self.paint(lines, Frame::default(), Size::now());
        write(if READS_SEQUENCES { INPUT_MODES[1] } else { "" });
        let _ = disable_raw_mode();
    }

    pub fn paint(&mut self, lines: &[Line], frame: Frame, size: Size) {
        let mut out = if self.page.take().is_some() { FULL_SCREEN[1].to_owned() } else { String::new() };
        if lines.is_empty() && frame == self.frame && size == self.size {
            return write(&out);
        }
        out += ATOMIC[0];
        out += &up(self.rows_above_the_cursor(size));
        if !lines.is_empty() || size != self.size || frame.rows.len() != self.frame.rows.len() {
            self.frame.rows.clear();
            out += ERASE_BELOW;
        }
        for line in lines {
            let rows = if line.fit == Fit::Verbatim { vec![line.clone()] } else { line.rows(size.room) };
            out.extend(rows.iter().map(|row| row.paint(self.screen) + "\r\n"));
        }
        out += NO_WRAP[0];
        for (place, row) in frame.rows.iter().enumerate() {
            out += if place == 0 { "\r" } else { "\r\n" };
            if self.frame.rows.get(place) != Some(row) {
                out += &(ERASE_ROW.to_owned() + &row.paint(self.screen));
            }
        }
        let (row, column) = frame.cursor;
        out +=
            &format!("{}{}\x1b[{}G{}", NO_WRAP[1], up(frame.rows.len().saturating_sub(row + 1)), column + 1, ATOMIC[1]);
        write(&out);
        (self.frame, self.size) = (frame, size);
    }

    /// A terminal that has become narrower has wrapped the frame's rows, unless it is xterm, which cuts them.
    fn rows_above_the_cursor(&self, size: Size) -> usize {
        let ((row, column), columns) = (self.frame.cursor, size.room + 1);
        if size.room < self.size.room && is_xterm() {
            return row;
        }
        self.frame.rows.iter().take(row).map(|row| row.width().div_ceil(columns).max(1)).sum::<usize>()
            + column / columns
    }

    /// Fills the alternate screen. The next frame leaves it again.
    pub fn paint_page(&mut self, rows: Vec<Line>) {
        if self.page.as_ref() == Some(&rows) {
            return;
        }
        let enter = if self.page.is_none() { FULL_SCREEN[0] } else { "" };
        let place = |(row, number): (&Line, usize)| format!("\x1b[{number}H{ERASE_ROW}{}", row.paint(self.screen));
        write(&format!("{enter}{}{}{}", NO_WRAP[0], rows.iter().zip(1..).map(place).collect::<String>(), NO_WRAP[1]));
        self.page = Some(rows);
    }

    /// Clears the screen, and starts again at its top.
    pub fn clear(&mut self) {
        self.frame = Frame::default();
        write("\x1b[2J\x1b[H");
    }
}

fn is_xterm() -> bool {
    let is_set = |name| std::env::var_os(name).is_some();
    is_set("XTERM_VERSION") && !is_set("TMUX") && !is_set("STY")
}

fn up(rows: usize) -> String {
    if rows == 0 { String::new() } else { format!("\x1b[{rows}A") }
}

/// A terminal that is gone is noticed by the reader of keys.
pub fn write(text: &str) {
    let mut stdout = io::stdout().lock();
    let _ = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
}
