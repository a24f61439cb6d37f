//! The thread that reads the terminal. It echoes each key itself, so no work of the chat's can delay that.

use std::io;
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEventKind};
use parking_lot::{Mutex, MutexGuard};

use super::keymap::letter_of;
use super::{Pager, Ui, paste};
use crate::chat::theme;
use crate::terminal;

/// A terminal can go away without a signal.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// What arrives within this time of a key was not typed by hand.
const BURST: Duration = Duration::from_micros(300);
/// Enter waits longer, because it would send half of a paste.
const BURST_AFTER_ENTER: Duration = Duration::from_millis(4);
/// A long paste arrives in parts, with pauses between them.
const LONG_BURST: Duration = Duration::from_millis(25);
const KEYS_IN_A_LONG_BURST: usize = 200;

/// Ends when the terminal is gone or the chat is closed.
pub fn read_keys(shared: &Mutex<Ui>) -> io::Result<()> {
    let (mut answer, mut is_searching) = (None, false);
    while terminal::is_interactive() && !shared.lock().is_closed {
        let mut events = next_burst(if is_searching { BURST } else { LOOK_EVERY })?;
        events.retain(|event| !is_part_of_an_answer(event, &mut answer));
        let events = paste::marked(events);
        // Held for the whole burst, so that no key of it acts on a menu or a question that came after it was typed.
        let mut ui = shared.lock();
        for event in events {
            if let Some(errand) = ui.handle(event) {
                MutexGuard::unlocked(&mut ui, || errand.run(shared));
            }
        }
        is_searching = ui.pager.as_mut().is_some_and(Pager::search_a_while);
        ui.repaint();
    }
    Ok(())
}

fn next_burst(mut patience: Duration) -> io::Result<Vec<Event>> {
    let mut events = Vec::new();
    while event::poll(patience)? {
        match event::read()? {
            Event::Key(key) if key.kind == KeyEventKind::Release => patience = patience.min(BURST_AFTER_ENTER),
            event => {
                patience = match event {
                    _ if events.len() >= KEYS_IN_A_LONG_BURST => LONG_BURST,
                    Event::Key(key) if key.code == KeyCode::Enter => BURST_AFTER_ENTER,
                    _ => BURST,
                };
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
