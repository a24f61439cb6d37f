//! What a key means wherever it is pressed.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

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
