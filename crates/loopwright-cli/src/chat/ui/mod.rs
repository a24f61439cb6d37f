//! The terminal's interface: the draft and all that stands round it. It knows keys and rows, and nothing of agents.

mod dialog;
mod draft;
mod errand;
mod files;
mod history;
mod keymap;
mod keys;
mod list;
mod menu;
mod pager;
mod painter;
mod paste;
mod picker;
mod reader;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::KeyCode;
use loopwright::text::is_among;
use loopwright::{Approval, Question, Workspace};
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

pub use list::Choice;
pub use pager::Pager;
pub use picker::Picker;

use super::line::{Fit, Line, Size, last, rows_of};
use super::message::{Message, Piece, is_for_the_shell};
use super::theme;
use crate::system;
use crate::terminal::{self, CALL, DIM, PLAIN, Screen, WARN};
use dialog::Dialog;
use draft::Draft;
use history::History;
use menu::Menu;
use painter::{Frame, Painter};

/// That of `› `.
const MARK_WIDTH: usize = 2;
const MENU_ROWS: usize = 8;
/// The values of `TERM_PROGRAM` of the terminals that turn `OSC 9` into a notification. To others it means other things.
const NOTIFYING: &str = "iTerm.app WezTerm ghostty WarpTerminal";

/// What the user asks of the chat.
pub enum Input {
    Send(Message),
    /// A message that waits until the task has ended.
    ForLater(Message),
    /// The user wants to edit the messages that wait.
    TakeBack,
    /// With the id of the question that it is for.
    Answer(String, Approval),
    Interrupt,
    Expand,
    NextMode,
    Resized,
    Suspend,
    End,
}

/// What the chat shows round the draft.
#[derive(Default)]
pub struct Surround {
    /// What is happening now.
    pub activity: Vec<Line>,
    pub status: Line,
    pub is_working: bool,
    pub has_waiting_messages: bool,
}

pub struct Ui {
    painter: Painter,
    inputs: UnboundedSender<Input>,
    unprinted: Vec<Line>,
    surround: Surround,
    draft: Draft,
    history: History,
    menu: Menu,
    dialog: Option<Dialog>,
    picker: Option<Picker>,
    pager: Option<Pager>,
    /// Takes the status line's place until the next key.
    notice: Option<String>,
    last_key: Option<KeyCode>,
    /// The last key does more if it is pressed again.
    is_armed: bool,
    /// Only if the terminal has said so.
    is_focused: bool,
    /// Another program has the terminal.
    is_away: bool,
    is_closed: bool,
}

impl Ui {
    pub fn start(
        inputs: UnboundedSender<Input>,
        workspace: Workspace,
        history: PathBuf,
        screen: Screen,
    ) -> Arc<Mutex<Self>> {
        let painter = Painter::new(screen);
        painter.take_terminal();
        if screen.has_colour && system::READS_SEQUENCES {
            painter::write(theme::QUERY);
        }
        let ui = Arc::new_cyclic(|ui| {
            Mutex::new(Self {
                painter,
                inputs,
                unprinted: Vec::new(),
                surround: Surround::default(),
                draft: Draft::default(),
                history: History::open(history),
                menu: Menu::new(workspace, ui.clone()),
                dialog: None,
                picker: None,
                pager: None,
                notice: None,
                last_key: None,
                is_armed: false,
                is_focused: false,
                is_away: false,
                is_closed: false,
            })
        });
        let shared = ui.clone();
        std::thread::spawn(move || {
            // With no reader, not even Ctrl-C could end the chat, so a panic must end it too.
            let _ = catch_unwind(AssertUnwindSafe(|| reader::read_keys(&shared)));
            shared.lock().send(Input::End);
        });
        ui
    }

    pub fn print(&mut self, lines: Vec<Line>) {
        self.unprinted.extend(lines);
    }

    pub fn show(&mut self, surround: Surround) {
        self.surround = surround;
        self.repaint();
    }

    pub fn set_completions(&mut self, commands: Vec<Choice>, workspace: Workspace) {
        (self.menu.commands, self.menu.workspace) = (commands, workspace);
    }

    /// `body` says what is asked about.
    pub fn ask(&mut self, question: &Question, body: Vec<Line>) {
        // A message can also be under way in the user's editor, or in the search of earlier ones.
        let has_begun = !self.draft.is_empty() || self.is_away || self.picker.is_some();
        self.dialog = Some(Dialog::new(question, body, has_begun));
        self.notify("A question waits");
    }

    pub fn withdraw_question(&mut self) {
        self.dialog = None;
    }

    pub fn pick(&mut self, picker: Picker) {
        self.picker = Some(picker);
    }

    pub fn page(&mut self, pager: Pager) {
        self.pager = Some(pager);
    }

    /// Whether the next key belongs to nothing that the user has begun.
    pub fn is_free(&self) -> bool {
        self.draft.is_empty() && self.picker.is_none() && self.pager.is_none()
    }

    /// Puts messages back before what the user has written since.
    pub fn give_back(&mut self, messages: Vec<Message>) {
        let all = messages.into_iter().chain([self.draft.message().clone()]).filter(|message| !message.is_blank());
        let pieces = all.map(|message| message.0).collect::<Vec<_>>().join(&Piece::Letter("\n".to_owned()));
        self.draft.set(Message(pieces));
        self.dialog.iter_mut().for_each(|dialog| dialog.has_older_draft = true);
    }

    /// Rings the bell, unless the user is looking.
    pub fn notify(&self, news: &str) {
        if !self.is_focused {
            let notifies = std::env::var("TERM_PROGRAM").is_ok_and(|program| is_among(&program, NOTIFYING));
            let notification = notifies.then(|| format!("\x1b]9;loopwright: {}\x1b\\", terminal::one_line(news, 200)));
            painter::write(&(notification.unwrap_or_default() + "\x07"));
        }
    }

    /// Asks the terminal to copy, which also works over SSH.
    pub fn copy(&self, text: &str) {
        let _ = crossterm::execute!(std::io::stdout(), CopyToClipboard::to_clipboard_from(text));
    }

    /// Leaves the terminal to another program. What is printed meanwhile waits.
    pub fn step_away(&mut self) {
        if !std::mem::replace(&mut self.is_away, true) {
            self.painter.release_terminal(&std::mem::take(&mut self.unprinted));
        }
    }

    pub fn come_back(&mut self) {
        self.is_away = self.is_closed;
        if !self.is_away {
            self.painter.take_terminal();
            self.repaint();
        }
    }

    /// After a stop from outside, the shell has set the terminal's modes to its own.
    pub fn restore_modes(&mut self) {
        if !self.is_away {
            self.step_away();
            self.come_back();
        }
    }

    pub fn close(&mut self) {
        self.is_closed = true;
        self.step_away();
    }

    fn send(&self, input: Input) {
        let _ = self.inputs.send(input);
    }

    fn repaint(&mut self) {
        if self.is_away {
            return;
        }
        let size = Size::now();
        if let Some(pager) = &mut self.pager {
            return self.painter.paint_page(pager.rows(size, self.dialog.is_some().then_some("A question waits")));
        }
        let mut frame = self.frame(size);
        // Harm could be in the part that is out of sight, so a question is never cut.
        if let Some(dialog) = self.dialog.as_mut().filter(|_| frame.rows.len() > size.height) {
            self.unprinted.append(&mut dialog.body);
            frame = self.frame(size);
        }
        let excess = frame.rows.len().saturating_sub(size.height).min(frame.cursor.0);
        frame.rows = frame.rows.into_iter().skip(excess).take(size.height).collect();
        frame.cursor.0 -= excess;
        self.painter.paint(&std::mem::take(&mut self.unprinted), frame, size);
    }

    fn frame(&self, size @ Size { room, height }: Size) -> Frame {
        let typed = self.draft.message().typed();
        let is_marked = self.dialog.is_some() || is_for_the_shell(&typed);
        let rule = Line::new(if is_marked { WARN } else { DIM }, &"─".repeat(room));
        let mut rows = last(rows_of(&self.surround.activity, room), height);
        let below = match &self.picker {
            Some(picker) => picker.frame(size),
            None => {
                rows.extend(
                    self.dialog
                        .iter()
                        .flat_map(|dialog| rows_of(&[&dialog.body[..], &dialog.lines(&typed)].concat(), room)),
                );
                let (draft, (row, column)) = self.draft.rows(room - MARK_WIDTH, (height / 3).max(1));
                let marks = std::iter::once("› ").chain(std::iter::repeat("  "));
                let draft = draft.into_iter().zip(marks).map(|(row, mark)| row.mark(CALL.bold(), mark));
                let footer = match (&self.notice, &self.dialog) {
                    _ if self.menu.is_shown() => self.menu.list.rows(room, MENU_ROWS.min(height / 3).max(1)),
                    (Some(notice), _) => Line::new(WARN, notice).mark(PLAIN, "  ").rows(room),
                    _ if is_for_the_shell(&typed) => vec![Line::new(WARN, "  Runs in your shell, with no sandbox")],
                    (None, Some(dialog)) => vec![Line::new(DIM, dialog.hint(&typed)).mark(PLAIN, "  ")],
                    (None, None) => vec![self.surround.status.clone().mark(PLAIN, "  ")],
                };
                let rows = draft.chain([rule.clone()]).chain(footer).flat_map(|row| row.fit(Fit::Cut).rows(room));
                Frame { rows: rows.collect(), cursor: (row, column + MARK_WIDTH) }
            }
        };
        rows.extend([Line::default(), rule]);
        let cursor = (rows.len() + below.cursor.0, below.cursor.1);
        Frame { rows: [rows, below.rows].concat(), cursor }
    }
}
