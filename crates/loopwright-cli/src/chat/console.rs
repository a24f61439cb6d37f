//! Where the chat reads and writes: the terminal's interface, or plain lines anywhere else.

use std::io::{self, BufRead, IsTerminal};
use std::sync::Arc;

use loopwright::Workspace;
use loopwright_config::Settings;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::line::Line;
use super::ui::{Input, Ui};
use crate::terminal::{self, Screen};

/// Dropping it gives the terminal back as it was.
pub struct Console {
    pub screen: Screen,
    pub is_interactive: bool,
    inputs: UnboundedReceiver<Input>,
    ui: Option<Arc<Mutex<Ui>>>,
}

impl Console {
    pub fn open(settings: &Settings, workspace: &Workspace) -> Self {
        let ((sender, inputs), screen) = (unbounded_channel(), Screen::of(&io::stdout()));
        let is_interactive = terminal::is_interactive();
        if is_interactive && screen.is_live && io::stderr().is_terminal() {
            let ui = Ui::start(sender, workspace.clone(), settings.home.data.join("history"), screen);
            return Self { screen, is_interactive, inputs, ui: Some(ui) };
        }
        std::thread::spawn(move || {
            let mut lines = io::stdin().lock().split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(Input::Send(loopwright::text::decode(&line).text.trim().into())).ok())
        });
        Self { screen, is_interactive, inputs, ui: None }
    }

    /// No key is handled while this is held.
    pub fn ui(&self) -> Option<MutexGuard<'_, Ui>> {
        self.ui.as_ref().map(|ui| ui.lock())
    }

    /// Does nothing where there is no interface.
    pub fn with_ui(&self, action: impl FnOnce(&mut Ui)) {
        if let Some(mut ui) = self.ui() {
            action(&mut ui);
        }
    }

    pub fn has_ui(&self) -> bool {
        self.ui.is_some()
    }

    /// The lines of a pipe are one task each, so they are not read while one runs.
    pub async fn input(&mut self, is_idle: bool) -> Input {
        if !is_idle && (!self.is_interactive || (self.inputs.is_closed() && self.inputs.is_empty())) {
            return std::future::pending().await;
        }
        self.inputs.recv().await.unwrap_or(Input::End)
    }

    /// Adds lines to the scrollback. A terminal shows them with its next frame.
    pub fn print(&self, lines: Vec<Line>) {
        match self.ui() {
            Some(mut ui) => ui.print(lines),
            None => lines.iter().for_each(|line| drop(terminal::print(&line.paint(self.screen)))),
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.with_ui(Ui::close);
    }
}
