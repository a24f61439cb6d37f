//! What a person would see in a terminal: the screen, and the lines that have scrolled off it.

use super::Capture;

pub(super) const ROWS: u16 = 40;
pub(super) const COLUMNS: u16 = 160;
/// Output is taken in pieces so small that all that scrolls off with one still fits the emulator's scrollback.
const PIECE: usize = 64;
const SCROLLBACK: usize = 2 * PIECE + ROWS as usize;

pub(crate) struct Screen {
    emulator: vt100::Parser<Answers>,
    /// What has scrolled off since the last look. It starts with what was then the top row.
    scrolled: Capture,
    /// The screen at the last look.
    seen: String,
}

/// Line editors ask the terminal about itself, and wait for the answer.
#[derive(Default)]
struct Answers(Vec<u8>);

impl vt100::Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        mark: Option<u8>,
        _: Option<u8>,
        values: &[&[u16]],
        end: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (mark, values, end) {
            (None, [[6]], 'n') => self.0.extend(format!("\x1b[{};{}R", row + 1, column + 1).bytes()),
            (None, _, 'c') => self.0.extend(b"\x1b[?1;2c"),
            _ => {}
        }
    }
}

impl Screen {
    pub fn new() -> Self {
        let emulator = vt100::Parser::new_with_callbacks(ROWS, COLUMNS, SCROLLBACK, Answers::default());
        Self { emulator, scrolled: Capture::default(), seen: String::new() }
    }

    /// Draws a program's output, and gives what the terminal answers to it.
    pub fn draw(&mut self, mut output: &[u8]) -> Vec<u8> {
        while !output.is_empty() {
            // A switch between the two screens loses the count of scrolled rows, so none may come after a row.
            let next_escape = output.iter().take(PIECE).skip(1).take_while(|byte| **byte != 0x1b).count() + 1;
            let (piece, rest) = output.split_at(if self.is_full_screen() { 1 } else { next_escape });
            self.draw_piece(piece);
            output = rest;
        }
        std::mem::take(&mut self.emulator.callbacks_mut().0)
    }

    /// A view that is scrolled back moves with the text, so it counts the rows that leave.
    fn draw_piece(&mut self, piece: &[u8]) {
        let was_full_screen = self.is_full_screen();
        self.emulator.screen_mut().set_scrollback(1);
        let before = self.emulator.screen().scrollback();
        self.emulator.process(piece);
        let screen = self.emulator.screen_mut();
        if before == 0 && !was_full_screen {
            screen.set_scrollback(usize::MAX);
        }
        for back in (1..=screen.scrollback().saturating_sub(before)).rev() {
            screen.set_scrollback(back);
            self.scrolled.push(screen.rows(0, COLUMNS).next().unwrap_or_default().as_bytes());
            self.scrolled.push(if screen.row_wrapped(0) { b"" } else { b"\n" });
        }
        screen.set_scrollback(0);
    }

    /// Whether a program such as an editor has taken over the whole screen.
    pub fn is_full_screen(&self) -> bool {
        self.emulator.screen().alternate_screen()
    }

    /// Whether it looks as if a program waits for a key.
    pub fn shows_a_prompt(&self) -> bool {
        let screen = self.emulator.screen();
        self.is_full_screen() || screen.cursor_position().1 > 0
    }

    /// Whether the program wants the arrow keys in their other form.
    pub fn has_application_cursor(&self) -> bool {
        self.emulator.screen().application_cursor()
    }

    pub fn contents(&self) -> String {
        self.emulator.screen().contents()
    }

    /// The lines from the first that has changed since the last look, and where in them the change starts.
    pub fn unread(&self) -> (String, usize) {
        if self.is_full_screen() {
            let (row, column) = self.emulator.screen().cursor_position();
            let heading = format!("[The screen. The cursor is in line {}, column {}.]\n", row + 1, column + 1);
            return (heading.clone() + &self.contents(), heading.len());
        }
        let text = self.scrolled.clone().into_text() + &self.contents();
        let same = text.floor_char_boundary(text.bytes().zip(self.seen.bytes()).take_while(|(a, b)| a == b).count());
        let line = match &text[same..] {
            "" => same,
            rest if rest.starts_with('\n') && same == self.seen.len() && same > 0 => same + 1,
            _ => text[..same].rfind('\n').map_or(0, |end| end + 1),
        };
        (text[line..].to_owned(), same.saturating_sub(line))
    }

    pub fn mark_as_read(&mut self) {
        if !self.is_full_screen() {
            (self.scrolled, self.seen) = (Capture::default(), self.contents());
        }
    }
}
