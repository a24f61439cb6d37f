//! The thread that reads the terminal. It echoes each key itself, so no work of the chat's can delay that.

use std::io;
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use parking_lot::Mutex;

use super::Ui;
use crate::chat::theme;
use crate::terminal;

/// A terminal can go away without a signal.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// What arrives within this time of a key was not typed by hand. After Enter it matters most, and is not felt.
const BURST: Duration = Duration::from_micros(300);
const BURST_AFTER_ENTER: Duration = Duration::from_millis(4);

/// Ends when the terminal is gone or the chat is closed.
pub fn read_keys(ui: &Mutex<Ui>) -> io::Result<()> {
    let mut answer = None;
    while terminal::is_interactive() && !ui.lock().is_closed {
        let mut events = next_burst()?;
        events.retain(|event| !is_part_of_an_answer(event, &mut answer));
        for event in with_paste_marked(events) {
            let errand = ui.lock().handle(event);
            errand.into_iter().for_each(|errand| errand.run(ui));
        }
        ui.lock().repaint();
    }
    Ok(())
}

fn next_burst() -> io::Result<Vec<Event>> {
    let (mut events, mut patience) = (Vec::new(), LOOK_EVERY);
    while event::poll(patience)? {
        match event::read()? {
            Event::Key(key) if key.kind == KeyEventKind::Release => patience = patience.min(BURST_AFTER_ENTER),
            event => {
                patience = if text_of(&event) == Some('\n') { BURST_AFTER_ENTER } else { BURST };
                events.push(event);
            }
        }
    }
    Ok(events)
}

/// The library knows no answer to [`theme::QUERY`], and gives it as keys from Alt-] to Alt-\ or Ctrl-G.
fn is_part_of_an_answer(event: &Event, answer: &mut Option<String>) -> bool {
    let Event::Key(key) = event else { return false };
    match (answer.take(), letter_of(*key)) {
        (None, None) if key.code == KeyCode::Char(']') => *answer = Some(String::new()),
        (Some(so_far), Some(letter))
            if so_far.starts_with("11;") || "11;".starts_with(&format!("{so_far}{letter}")) =>
        {
            *answer = Some(format!("{so_far}{letter}"));
        }
        (Some(whole), None) if whole.starts_with("11;") => theme::learn(&whole),
        _ => return false,
    }
    true
}

/// Some terminals do not mark a paste. Text that goes on after Enter within one burst is one, and must not be sent.
fn with_paste_marked(events: Vec<Event>) -> Vec<Event> {
    match events.iter().map(text_of).collect::<Option<String>>() {
        Some(text) if text.trim_end().contains('\n') => vec![Event::Paste(text)],
        _ => events,
    }
}

fn text_of(event: &Event) -> Option<char> {
    let Event::Key(key) = event else { return None };
    match (key.code, key.modifiers) {
        (KeyCode::Enter, KeyModifiers::NONE) => Some('\n'),
        (KeyCode::Tab, _) => Some('\t'),
        _ => letter_of(*key),
    }
}

/// What a key types. Windows reports AltGr as Ctrl and Alt together.
pub fn letter_of(key: KeyEvent) -> Option<char> {
    let held = key.modifiers - KeyModifiers::SHIFT;
    key.code.as_char().filter(|_| held.is_empty() || held == KeyModifiers::CONTROL | KeyModifiers::ALT)
}

/// How far a key moves in a list.
pub fn step_of(key: KeyEvent) -> Option<isize> {
    match (key.code, key.modifiers) {
        (KeyCode::Up, _) | (KeyCode::Char('p'), KeyModifiers::CONTROL) => Some(-1),
        (KeyCode::Down, _) | (KeyCode::Char('n'), KeyModifiers::CONTROL) => Some(1),
        _ => None,
    }
}
