//! Asking the user on the terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};

use loopwright::{Answer, AnyContext, Approval, Approver, Call, Ending, Mode, Outcome, Question, Update, async_trait};
use loopwright_config::AllowedRules;
use tokio::sync::{mpsc, oneshot};

use crate::terminal::{self, Screen};

/// Whether somebody can be asked. Stdin may be a pipe, as in `git diff | loopwright run …`.
pub fn has_terminal() -> bool {
    io::stdin().is_terminal() || (io::stderr().is_terminal() && File::open("/dev/tty").is_ok())
}

/// Shows `question`, which must be escaped, and reads a line. `None` is the end of input.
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

/// A question of the gate, on its way to the thread that writes the trace.
pub struct PendingQuestion {
    pub question: Question,
    pub always: AllowedRules,
    pub reply: oneshot::Sender<Approval>,
}

impl PendingQuestion {
    /// Asks, unless the task stops first.
    pub async fn ask(mut self) {
        let screen = Screen::of(&io::stderr());
        let shown = shown(&self.question, screen) + &screen.paint(terminal::BOLD, &choices(&self.question));
        let answer = tokio::select! {
            answer = ask(&shown) => answer,
            () = self.reply.closed() => return terminal::to_stderr("\n"),
        };
        let _ = self.reply.send(match answer.map_or(Approval::Later, |answer| parse_answer(&answer, &self.question)) {
            Approval::Always => allow_always(&self.question, &self.always),
            approval => approval,
        });
    }
}

/// Whether the task has stopped at a question of the model's own, which the user's next words answer.
pub fn awaits_a_reply(outcome: &Outcome) -> bool {
    matches!(&outcome.ending, Ending::Waiting { question, .. } if question.is_open)
}

/// The mode that the user has switched to by accepting a plan, if `update` says so.
pub fn switched_mode(update: &Update) -> Option<Mode> {
    if let Update::Event(record) = update { Mode::switched_by(&record.event) } else { None }
}

pub fn parse_answer(answer: &str, question: &Question) -> Approval {
    match answer.trim().to_lowercase().as_str() {
        words if question.is_open && !words.is_empty() => Approval::Reply(answer.trim().to_owned()),
        "y" | "yes" | "once" => Approval::Yes,
        "a" | "always" => Approval::Always,
        "" | "n" | "no" => Approval::No(None),
        _ => Approval::No(Some(answer.to_owned())),
    }
}

/// An answer to `call`, from `by` or else from the user who runs this program.
pub fn signed(approval: Approval, call: Option<String>, by: Option<String>) -> Answer {
    let mut answer = Answer::from(approval);
    (answer.call, answer.by) =
        (call, by.or_else(|| ["USER", "LOGNAME"].iter().find_map(|name| std::env::var(name).ok())));
    answer
}

/// The commands that answer a question.
pub fn commands_for(run: &str, call: &str) -> String {
    let call = shlex::try_quote(call).unwrap_or_default();
    format!("loopwright approve {run} --call {call}, or loopwright deny {run} --call {call} --reason TEXT")
}

pub fn allow_always(question: &Question, always: &AllowedRules) -> Approval {
    let (approval, said) = always.save(question);
    terminal::note(&said);
    approval
}

pub fn shown(question: &Question, screen: Screen) -> String {
    let is_diff = question.action.starts_with("change ");
    let style = |line: &str| match line.bytes().next() {
        Some(b'+') if is_diff => terminal::GOOD,
        Some(b'-') if is_diff => terminal::BAD,
        _ => terminal::PLAIN,
    };
    // Indented, so that no line of a command can pass for one of ours.
    let action: Vec<String> = question.action.split('\n').map(|line| screen.paint(style(line), line)).collect();
    let who = question.asker.as_ref().map_or("The agent".to_owned(), |asker| format!("The sub-agent {}", asker.agent));
    let heading = format!("{who} {}", if question.is_open { "asks:" } else { "wants to" });
    let mut text = format!("{} {}\n", screen.paint(terminal::WARN.bold(), &heading), action.join("\n    "));
    for (option, number) in question.options.iter().zip(1..) {
        text += &format!("    {number}. {}\n", terminal::one_line(option, 500));
    }
    for reason in &question.reasons {
        text += &(screen.paint(terminal::DIM, &format!("Asked because {reason}.")) + "\n");
    }
    text
}

pub fn choices(question: &Question) -> String {
    if question.is_open {
        return if question.options.is_empty() { "Your answer: " } else { "A number, or your own answer: " }.to_owned();
    }
    let always =
        if question.rules.is_empty() { String::new() } else { format!("a: always {}, ", question.rules.join(" and ")) };
    format!("Allow? [y: once, {always}N: no, or say what to do instead] ")
}

/// Hands questions over, so that each is shown after the trace of what led to it.
pub struct AskUser(pub mpsc::UnboundedSender<PendingQuestion>, pub AllowedRules);

#[async_trait]
impl Approver for AskUser {
    async fn approve(&self, _: &Call, question: &Question) -> Approval {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(PendingQuestion { question: question.clone(), always: self.1.clone(), reply });
        answer.await.unwrap_or(Approval::Later)
    }

    async fn approve_for(&self, call: &Call, question: &Question, _: &AnyContext) -> Answer {
        signed(self.approve(call, question).await, None, None)
    }
}
