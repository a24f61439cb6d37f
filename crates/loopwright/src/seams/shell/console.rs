//! What a running command has printed, and the way to type into it.

use std::sync::Arc;
use std::time::Duration;

use loopwright_core::{Access, Typed};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::base::text::tail;
use crate::base::tool_error::ToolError;
use crate::model::Delta;
use crate::seams::scope::Scope;
use crate::system::process::{Colours, Input, Keyboard, Printed, plain};
use crate::system::sandbox::Aftermath;

/// How much of each end of the output is searched for signs that the sandbox was in the command's way.
const SEARCHED_BYTES: usize = 15_000;
const SHOWN_BYTES: usize = 4_096;
const SHOWN_EVERY: Duration = Duration::from_millis(100);
const TYPING_PATIENCE: Duration = Duration::from_secs(5);
const CTRL_C: char = '\x03';
const CTRL_D: char = '\x04';

/// The input and output of a command. Clones are the same console.
#[derive(Clone)]
pub struct Console(Arc<Shared>);

struct Shared {
    script: String,
    input: Input,
    has_more_rights: bool,
    stop: CancellationToken,
    aftermath: Mutex<Option<Aftermath>>,
    state: Mutex<State>,
}

struct State {
    printed: Printed,
    has_printed: bool,
    bytes_printed: u64,
    /// When it last printed or was typed into.
    active_at: Instant,
    /// The start and the end of all that it has printed.
    ends: [Vec<u8>; 2],
    keyboard: Option<Arc<Keyboard>>,
    /// What has been typed since the last line ended.
    open_line: String,
}

impl Console {
    pub(super) fn new(
        script: &str,
        input: Input,
        keyboard: Option<Keyboard>,
        aftermath: Option<Aftermath>,
        has_more_rights: bool,
    ) -> Self {
        let state = Mutex::new(State {
            printed: Printed::new(input == Input::Terminal),
            has_printed: false,
            bytes_printed: 0,
            active_at: Instant::now(),
            ends: Default::default(),
            keyboard: keyboard.map(Arc::new),
            open_line: String::new(),
        });
        let (script, stop, aftermath) = (script.to_owned(), CancellationToken::new(), Mutex::new(aftermath));
        Self(Arc::new(Shared { script, input, has_more_rights, stop, aftermath, state }))
    }

    /// The command's text.
    pub fn script(&self) -> &str {
        &self.0.script
    }

    /// What the command reads from.
    pub fn input(&self) -> Input {
        self.0.input
    }

    /// Ends the command and all that it has started.
    pub fn stop(&self) {
        self.0.stop.cancel();
    }

    /// What it has printed since the last time, as plain text; or the screen, if a program has taken that over.
    pub fn read(&self) -> String {
        let unread = {
            let state = &mut *self.0.state.lock();
            let (unread, _) = state.printed.unread();
            state.printed.mark_as_read();
            state.has_printed = false;
            unread
        };
        // A server that never ends would otherwise get no notes.
        let notes = self.aftermath().as_ref().map(|aftermath| aftermath.notes("", "", false)).unwrap_or_default();
        notes.iter().fold(self.redacted(unread), |text, note| format!("{}\n[{note}]", text.trim_end()))
    }

    /// What is new in the output since the last [`read`](Self::read), if it has printed at all.
    pub fn peek(&self) -> Option<String> {
        let state = self.0.state.lock();
        let (mut unread, start) = state.has_printed.then(|| state.printed.unread())?;
        drop(state);
        Some(self.redacted(unread.split_off(start)))
    }

    /// The last 15 KB that it has printed, read or not, as plain text; or its screen.
    pub fn latest(&self) -> String {
        self.screen().unwrap_or_else(|| {
            let ends = self.0.state.lock().ends.concat();
            self.redacted(plain(&String::from_utf8_lossy(&ends[ends.len().saturating_sub(SEARCHED_BYTES)..])))
        })
    }

    /// Shows the user its output as it comes, as [`Delta::Output`], until this is dropped.
    pub async fn show(&self, scope: &Scope) -> std::convert::Infallible {
        let mut shown = 0;
        loop {
            tokio::time::sleep(SHOWN_EVERY).await;
            let bytes = self.0.state.lock().bytes_printed;
            if std::mem::replace(&mut shown, bytes) != bytes {
                let tail = tail(&scope.secrets().redact(self.latest()), SHOWN_BYTES).to_owned();
                scope.run().deltas.send(Delta::Output { call: scope.call_id().to_owned(), tail, bytes });
            }
        }
    }

    /// What its terminal shows, if it has one.
    pub fn screen(&self) -> Option<String> {
        let contents = self.0.state.lock().printed.screen()?.contents();
        Some(self.redacted(contents))
    }

    /// Whether its terminal looks as if a program waits for a key.
    pub fn shows_a_prompt(&self) -> bool {
        self.0.state.lock().printed.screen().is_some_and(|screen| screen.shows_a_prompt())
    }

    /// Whether a program such as an editor has taken over its whole terminal.
    pub fn is_full_screen(&self) -> bool {
        self.0.state.lock().printed.screen().is_some_and(|screen| screen.is_full_screen())
    }

    /// When it last printed or was typed into.
    pub fn active_at(&self) -> Instant {
        self.0.state.lock().active_at
    }

    /// What a call must declare in order to [`send`](Self::send) these keys.
    pub fn access_to_send(&self, keys: &str) -> Access {
        let text = self.0.state.lock().open_line.clone() + keys;
        let typed = Typed { text, into: self.0.script.clone(), has_more_rights: self.0.has_more_rights };
        Access { typed: Some(typed.into()), ..Access::unlisted() }
    }

    /// Types `keys`. With no terminal, a Ctrl-D at their end closes the input.
    pub async fn send(&self, keys: &str) -> Result<(), ToolError> {
        let closed =
            || ToolError::new("Nothing was sent: its input is closed. To type into a program, start it with tty.");
        let keyboard = self.0.state.lock().keyboard.clone().ok_or_else(closed)?;
        let (bytes, closes) = self.encode(keys, &keyboard)?;
        {
            let state = &mut *self.0.state.lock();
            let typed = state.open_line.clone() + keys;
            state.open_line = typed.rsplit(['\n', '\r', CTRL_C]).next().unwrap_or_default().to_owned();
            state.active_at = Instant::now();
        }
        let mut rest = bytes.as_bytes();
        while !rest.is_empty() {
            let stuck = |_| format!("It is not reading its input: the last {} bytes were not sent.", rest.len());
            let written = tokio::time::timeout(TYPING_PATIENCE, keyboard.write(rest)).await;
            rest = &rest[written.map_err(stuck).map_err(ToolError::new)?.map_err(|_| closed())?..];
        }
        if closes {
            self.close_input();
        }
        Ok(())
    }

    /// What to write for `keys`, and whether the input ends with that.
    fn encode(&self, keys: &str, keyboard: &Keyboard) -> Result<(String, bool), ToolError> {
        let state = self.0.state.lock();
        let Some(screen) = state.printed.screen() else {
            let text = keys.trim_end_matches(CTRL_D);
            if text.contains([CTRL_C, CTRL_D]) {
                return Err(ToolError::new("Nothing was sent: that key needs a terminal. To end the job, use stop."));
            }
            return Ok((text.to_owned(), text.len() < keys.len()));
        };
        if keyboard.longest_line().is_some_and(|longest| keys.lines().any(|line| line.len() > longest)) {
            return Err(ToolError::new("Nothing was sent: the terminal would cut a line so long. Put it in a file."));
        }
        let mut keys = keys.replace("\r\n", "\r").replace('\n', "\r");
        for arrow in "ABCDHF".chars().filter(|_| screen.has_application_cursor()) {
            keys = keys.replace(&format!("\x1b[{arrow}"), &format!("\x1bO{arrow}"));
        }
        Ok((keys, false))
    }

    pub(super) fn print(&self, output: &[u8]) {
        let state = &mut *self.0.state.lock();
        (state.has_printed, state.active_at) = (true, Instant::now());
        state.bytes_printed += output.len() as u64;
        let [head, tail] = &mut state.ends;
        let (first, later) = output.split_at(output.len().min(SEARCHED_BYTES - head.len()));
        head.extend(first);
        tail.extend(later);
        tail.drain(..tail.len().saturating_sub(SEARCHED_BYTES));
        let answers = state.printed.push(output);
        if let Some(keyboard) = state.keyboard.as_ref().filter(|_| !answers.is_empty()) {
            keyboard.write_now(&answers);
        }
    }

    pub(super) fn unread(&self) -> String {
        let (unread, _) = self.0.state.lock().printed.unread();
        self.redacted(unread)
    }

    pub(super) fn ends_of_output(&self) -> String {
        plain(&String::from_utf8_lossy(&self.0.state.lock().ends.concat()))
    }

    pub(super) fn colours(&self) -> Colours {
        Colours::of(&String::from_utf8_lossy(&self.0.state.lock().ends.concat()))
    }

    pub(super) fn close_input(&self) {
        self.0.state.lock().keyboard = None;
    }

    pub(super) fn stop_token(&self) -> &CancellationToken {
        &self.0.stop
    }

    pub(super) fn aftermath(&self) -> MutexGuard<'_, Option<Aftermath>> {
        self.0.aftermath.lock()
    }

    fn redacted(&self, text: String) -> String {
        self.aftermath().iter().fold(text, |text, aftermath| aftermath.redact(text))
    }
}
