//! The line editor. It runs on its own thread for the whole chat, so the user can type while a task runs.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use reedline::{
    Color, ColumnarMenu, EditCommand, Emacs, ExternalOutput, FileBackedHistory, KeyCode, KeyModifiers, MenuBuilder,
};
use reedline::{Highlighter, StyledText, ValidationResult, Validator, default_emacs_keybindings};
use reedline::{
    Prompt, PromptEditMode, PromptHistorySearch, Reedline, ReedlineEvent, ReedlineMenu, RepaintSignal, Signal,
};
use tokio::sync::mpsc::{Sender, WeakSender};

use super::complete::Completions;
use crate::terminal::{self, Screen};

const MENU: &str = "completions";
const HISTORY: usize = 1_000;
/// Erases from the cursor to the end of the screen.
const ERASE_BELOW: &str = "\r\x1b[J";

pub enum Input {
    Line(String),
    /// A message that waits until the task has ended.
    ForLater(String),
    Interrupt,
    End,
}

/// Dropping it gives the terminal back as it was.
pub struct Editor {
    shared: Shared,
    repaint: RepaintSignal,
    stop: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Display>>);

#[derive(Default)]
struct Display {
    unprinted: Vec<String>,
    rows: Vec<String>,
    is_closing: bool,
}

impl Editor {
    pub fn start(inputs: Sender<Input>, completions: Completions, history: PathBuf, screen: Screen) -> Self {
        let (shared, stop) = (Shared::default(), Arc::new(AtomicBool::new(false)));
        // A message can hold anything, so the file must be private before the library makes it.
        let private = File::options().append(true).create(true).mode(0o600).open(&history).ok();
        let history = private.and_then(|_| FileBackedHistory::with_file(HISTORY, history).ok()).unwrap_or_default();
        let sent = Display { rows: vec![String::new()], ..Display::default() };
        let mut line_editor = Reedline::create()
            .with_edit_mode(Box::new(keys()))
            .with_history(Box::new(history))
            .with_completer(Box::new(completions))
            .with_menu(ReedlineMenu::EngineCompleter(Box::new(
                ColumnarMenu::default().with_name(MENU).with_marker("› "),
            )))
            .with_quick_completions(true)
            .with_partial_completions(true)
            .with_highlighter(Box::new(Plain))
            .with_validator(Box::new(Plain))
            .with_transient_prompt(Box::new(Shared(Arc::new(Mutex::new(sent)))))
            .with_ansi_colors(screen.has_colour)
            .use_bracketed_paste(true)
            .with_external_printer(shared.clone())
            .with_break_signal(stop.clone())
            .with_poll_interval(Duration::from_millis(20));
        let (repaint, its_own) = (line_editor.repaint_signal(), shared.clone());
        tokio::spawn(end_with_the_terminal(inputs.downgrade()));
        let thread = std::thread::spawn(move || read(line_editor, &its_own, &inputs));
        Self { shared, repaint, stop, thread }
    }

    pub fn print(&self, lines: Vec<String>) {
        // The library drops an empty message.
        self.shared
            .0
            .lock()
            .unprinted
            .extend(lines.into_iter().map(|line| if line.is_empty() { " ".to_owned() } else { line }));
    }

    pub fn draw(&self, rows: Vec<String>) {
        if std::mem::replace(&mut self.shared.0.lock().rows, rows.clone()) != rows {
            self.repaint.request_repaint();
        }
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.shared.0.lock().is_closing = true;
        self.stop.store(true, Ordering::Relaxed);
        while !self.thread.is_finished() && terminal::is_interactive() {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.shared.0.lock().unprinted.iter().for_each(|line| drop(terminal::print(line)));
    }
}

/// The library reads a closed terminal for ever, so its thread can neither report that nor be waited for.
async fn end_with_the_terminal(inputs: WeakSender<Input>) {
    while terminal::is_interactive() {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    if let Some(inputs) = inputs.upgrade() {
        let _ = inputs.send(Input::End).await;
    }
}

fn keys() -> Emacs {
    let (mut keys, none) = (default_emacs_keybindings(), KeyModifiers::NONE);
    let host = |name: &str| ReedlineEvent::ExecuteHostCommand(name.to_owned());
    let new_line = ReedlineEvent::Edit(vec![EditCommand::InsertNewline]);
    // Through the host, these leave nothing in the scrollback.
    keys.add_binding(KeyModifiers::CONTROL, KeyCode::Char('q'), host("later"));
    keys.add_binding(KeyModifiers::CONTROL, KeyCode::Char('c'), host("cancel"));
    keys.add_binding(KeyModifiers::CONTROL, KeyCode::Char('d'), host("end"));
    keys.add_binding(none, KeyCode::Esc, ReedlineEvent::UntilFound(vec![ReedlineEvent::Esc, host("interrupt")]));
    keys.add_binding(
        none,
        KeyCode::Tab,
        ReedlineEvent::UntilFound(vec![ReedlineEvent::Menu(MENU.to_owned()), ReedlineEvent::MenuNext]),
    );
    keys.add_binding(KeyModifiers::ALT, KeyCode::Enter, new_line.clone());
    keys.add_binding(KeyModifiers::CONTROL, KeyCode::Char('j'), new_line);
    Emacs::new(keys)
}

fn read(mut editor: Reedline, shared: &Shared, inputs: &Sender<Input>) {
    loop {
        let input = match editor.read_line(shared) {
            Ok(Signal::Success(text)) => {
                let _ = editor.sync_history();
                Input::Line(text.replace("\\\n", "\n"))
            }
            Ok(Signal::HostCommand(key)) => {
                let text = editor.current_buffer_contents().to_owned();
                let (edit, input) = match key.as_str() {
                    "later" => (Some(EditCommand::Clear), Some(Input::ForLater(text))),
                    "cancel" => (Some(EditCommand::Clear), Some(Input::Interrupt)),
                    "end" if text.is_empty() => (None, Some(Input::End)),
                    "end" => (Some(EditCommand::Delete), None),
                    _ => (None, Some(Input::Interrupt)),
                };
                editor.run_edit_commands(edit.as_slice());
                let Some(input) = input else { continue };
                input
            }
            _ => break,
        };
        let _ = inputs.try_send(input);
    }
    // Once more, with nothing to show, which wipes the rows.
    editor.run_edit_commands(&[EditCommand::Clear]);
    if shared.0.lock().is_closing {
        let _ = editor.with_break_signal(Arc::new(AtomicBool::new(true))).read_line(shared);
        terminal::to_stderr(ERASE_BELOW);
    }
}

impl ExternalOutput for Shared {
    fn drain(&mut self) -> io::Result<Vec<String>> {
        Ok(std::mem::take(&mut self.0.lock().unprinted))
    }
}

impl Prompt for Shared {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        let display = self.0.lock();
        display.rows.iter().filter(|_| !display.is_closing).map(|row| format!("{row}\n")).collect()
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _: PromptEditMode) -> Cow<'_, str> {
        if self.0.lock().is_closing { "" } else { "› " }.into()
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        "  ".into()
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        format!("search '{}' › ", search.term).into()
    }

    fn get_prompt_color(&self) -> Color {
        Color::Default
    }
}

struct Plain;

impl Highlighter for Plain {
    fn highlight(&self, line: &str, _: usize) -> StyledText {
        // One for one, so that the cursor stays in its place.
        let safe = line.replace(|letter: char| letter.is_ascii_control() && letter != '\n', " ");
        StyledText { buffer: vec![(Default::default(), safe)] }
    }
}

impl Validator for Plain {
    fn validate(&self, line: &str) -> ValidationResult {
        if line.ends_with('\\') { ValidationResult::Incomplete } else { ValidationResult::Complete }
    }
}
