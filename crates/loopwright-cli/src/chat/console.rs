//! Where the chat reads and writes: a line editor on a terminal, or plain lines anywhere else.

use std::io::{self, BufRead, IsTerminal};

use anstyle::Style;
use loopwright_config::Settings;
use tokio::sync::mpsc::{Receiver, channel};

use super::complete::Completions;
use super::editor::{Editor, Input};
use crate::terminal::{self, BOLD, Screen};

pub struct Console {
    pub screen: Screen,
    pub is_interactive: bool,
    inputs: Receiver<Input>,
    editor: Option<Editor>,
}

impl Console {
    pub fn open(settings: &Settings, completions: Vec<(String, String)>) -> Self {
        let ((sender, inputs), screen, is_interactive) =
            (channel(16), Screen::of(&io::stdout()), terminal::is_interactive());
        if is_interactive && screen.is_live && io::stderr().is_terminal() {
            let completions = Completions { commands: completions, workspace: settings.workspace.clone() };
            let editor = Editor::start(sender, completions, settings.home.data.join("history"), screen);
            return Self { screen, is_interactive, inputs, editor: Some(editor) };
        }
        std::thread::spawn(move || {
            let mut lines = io::stdin().lock().split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| {
                sender.blocking_send(Input::Line(loopwright::text::decode(&line).text.trim().to_owned())).ok()
            })
        });
        Self { screen, is_interactive, inputs, editor: None }
    }

    pub fn has_editor(&self) -> bool {
        self.editor.is_some()
    }

    /// The lines of a pipe are one task each, so they are not read while one runs.
    pub async fn input(&mut self, is_idle: bool) -> Input {
        if !is_idle && (!self.is_interactive || self.inputs.is_closed()) {
            return std::future::pending().await;
        }
        self.inputs.recv().await.unwrap_or(Input::End)
    }

    /// Adds lines, which must be escaped, to the scrollback.
    pub fn print(&self, lines: Vec<String>) {
        match &self.editor {
            Some(editor) => editor.print(lines),
            None => lines.iter().for_each(|line| drop(terminal::print(line))),
        }
    }

    pub fn print_text(&self, text: &str) {
        self.print(text.lines().map(str::to_owned).collect());
    }

    pub fn say(&self, style: Style, text: &str) {
        self.print(text.lines().map(|line| self.screen.paint(style, line)).collect());
    }

    /// Shows a message that has waited, where it takes effect.
    pub fn echo(&self, text: &str) {
        if self.has_editor() {
            self.say(BOLD, &format!("\n› {}", text.replace('\n', "\n  ")));
        }
    }

    /// An editor shows a question's choices in its own rows.
    pub fn ask(&self, choices: &str) {
        if !self.has_editor() {
            self.say(BOLD, choices);
        }
    }

    /// Sets the rows above the line that is being typed.
    pub fn draw(&self, rows: Vec<String>) {
        self.editor.iter().for_each(|editor| editor.draw(rows.clone()));
    }
}
