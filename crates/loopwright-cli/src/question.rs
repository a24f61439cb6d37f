//! Asking the user on the terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};

use loopwright::{Approval, Approver, Call, async_trait};
use tokio::sync::{mpsc, oneshot};

use crate::terminal::{self, Screen};

/// Whether somebody can be asked. Stdin may be a pipe, as in `git diff | loopwright run …`.
pub fn has_terminal() -> bool {
    io::stdin().is_terminal() || (io::stderr().is_terminal() && File::open("/dev/tty").is_ok())
}

/// Shows `question`, which must be harmless, and reads a line. `None` is the end of input.
pub async fn ask(question: &str) -> Option<String> {
    match File::options().write(true).open("/dev/tty") {
        Ok(mut terminal) if !io::stderr().is_terminal() => drop(terminal.write_all(question.as_bytes())),
        _ => terminal::to_stderr(question),
    }
    let (sender, typed) = oneshot::channel();
    // A plain thread, which nothing waits for if the question is dropped.
    std::thread::spawn(move || {
        let mut line = String::new();
        let read = match io::stdin().is_terminal() {
            true => io::stdin().read_line(&mut line),
            false => File::open("/dev/tty").and_then(|terminal| BufReader::new(terminal).read_line(&mut line)),
        };
        sender.send(read.is_ok_and(|bytes| bytes > 0).then(|| line.trim().to_owned()))
    });
    typed.await.ok().flatten()
}

pub fn is_yes(answer: &str) -> bool {
    ["y", "yes"].contains(&answer.to_lowercase().as_str())
}

/// A question of the gate, on its way to the thread that writes the trace.
pub struct Question {
    text: String,
    reply: oneshot::Sender<Approval>,
}

impl Question {
    /// Asks, unless the task stops first.
    pub async fn put(mut self) {
        let screen = Screen::of(&io::stderr());
        let shown = format!(
            "{} {}\n{} ",
            screen.paint(terminal::WARN.bold(), "The agent wants to"),
            terminal::harmless(&self.text),
            screen.paint(terminal::BOLD, "Allow? [y/N, or say what to do instead]")
        );
        let answer = tokio::select! {
            answer = ask(&shown) => answer,
            () = self.reply.closed() => return terminal::to_stderr("\n"),
        };
        let _ = self.reply.send(match answer {
            None => Approval::Later,
            Some(answer) if is_yes(&answer) => Approval::Yes,
            Some(answer) if ["", "n", "no"].contains(&answer.to_lowercase().as_str()) => Approval::No(None),
            Some(reason) => Approval::No(Some(reason)),
        });
    }
}

/// Hands questions over, so that each is shown after the trace of what led to it.
pub struct AskUser(pub mpsc::UnboundedSender<Question>);

#[async_trait]
impl Approver for AskUser {
    async fn approve(&self, _: &Call, question: &str) -> Approval {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(Question { text: question.to_owned(), reply });
        answer.await.unwrap_or(Approval::Later)
    }
}
