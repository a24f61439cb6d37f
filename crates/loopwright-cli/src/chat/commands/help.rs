//! `/help` and `/tools`: what the user can do, and what the model can.

use crate::chat::Chat;
use crate::chat::line::Line;
use crate::commands::tools;
use crate::terminal::{self, BOLD, DIM, PLAIN, Screen};

const KEYS: [(&str, &str); 14] = [
    ("Enter", "sends; during a task, the model gets it at its next step"),
    ("Ctrl-Q", "keeps the message until the task is done; ↑ takes it back"),
    ("Shift-Enter, Ctrl-J, \\ Enter", "starts a new line"),
    ("@NAME", "attaches a file, a folder, or lines as in @main.rs:10-20"),
    ("!COMMAND", "runs it in your shell; the model gets its output with your next message"),
    ("Ctrl-V", "pastes an image; so does dropping its file"),
    ("Ctrl-O", "shows every output, diff and reasoning in full"),
    ("Esc, Ctrl-C", "stops the task"),
    ("Esc Esc", "rewinds"),
    ("Shift-Tab", "changes the mode"),
    ("↑, Ctrl-R", "finds earlier messages"),
    ("Ctrl-G", "opens the message in your editor"),
    ("Ctrl-Z", "suspends"),
    ("Ctrl-D", "leaves"),
];

impl Chat {
    pub(super) async fn help(&mut self) {
        let row = |(name, about): (&str, &str)| {
            Line::new(PLAIN, &terminal::one_line(about, 100)).mark(BOLD, &format!("  {name:29} "))
        };
        let commands = self.all_commands().await;
        self.view.scrollback.add_lines(commands.iter().map(|choice| row((&choice.label, &choice.detail))).collect());
        self.view.scrollback.add_lines(KEYS.map(row).to_vec());
    }

    pub(super) async fn tools(&mut self) {
        let tools = self.session.agent.epoch().await.tools;
        let lines = tools.iter().flat_map(|tool| {
            let described = tools::describe(tool, Screen::default());
            let title =
                Line::new(PLAIN, described.lines().next().unwrap_or_default()).restyle(0..tool.name.len(), |_| BOLD);
            let about = Line::each(DIM, &tool.description).into_iter().map(|line| line.margin(PLAIN, "    "));
            [title.margin(PLAIN, "  ")].into_iter().chain(about)
        });
        self.view.scrollback.add_lines(lines.collect());
    }
}
