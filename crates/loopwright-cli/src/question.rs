//! Asking the user on the terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};

use loopwright::os::TERMINAL;
use loopwright::text::is_among;
use loopwright::{Answer, AnyContext, Approval, Approver, Call, Ending, Mode, Outcome, Question, Update, async_trait};
use loopwright_config::AllowedRules;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::system;
use crate::terminal::{self, Screen};

/// Whether somebody can be asked. Stdin may be a pipe, as in `git diff | loopwright run …`.
pub fn has_terminal() -> bool {
    io::stdin().is_terminal() || (io::stderr().is_terminal() && File::open(TERMINAL.0).is_ok())
}

/// Shows `question`, which must be escaped, and reads a line. `None` is the end of input.
pub async fn ask(question: &str) -> Option<String> {
    /// Who gets the line that is being read. A read cannot be cancelled, so the next question takes it over.
    static WAITING: Mutex<Option<oneshot::Sender<Option<String>>>> = Mutex::new(None);

    // What was typed before the question is no answer to it.
    system::discard_typed_input();
    let (sender, typed) = oneshot::channel();
    let is_reading = WAITING.lock().replace(sender).is_some();
    match File::options().write(true).open(TERMINAL.1) {
        Ok(mut terminal) if !io::stderr().is_terminal() => drop(terminal.write_all(question.as_bytes())),
        _ => terminal::to_stderr(question),
    }
    if !is_reading {
        std::thread::spawn(|| {
            let line = read_line();
            WAITING.lock().take().map(|sender| sender.send(line))
        });
    }
    typed.await.ok().flatten()
}

fn read_line() -> Option<String> {
    let mut line = String::new();
    let read = match io::stdin().is_terminal() {
        true => io::stdin().read_line(&mut line),
        false => File::open(TERMINAL.0).and_then(|terminal| BufReader::new(terminal).read_line(&mut line)),
    };
    read.is_ok_and(|bytes| bytes > 0).then(|| line.trim().to_owned())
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
        let choices = screen.paint(terminal::BOLD, &choices(&self.question, "N: no, or say what to do instead"));
        let mut about = shown(&self.question, screen);
        let approval = loop {
            let shown = std::mem::take(&mut about) + &choices;
            let answer = tokio::select! {
                answer = ask(&shown) => answer,
                () = self.reply.closed() => return terminal::to_stderr("(no longer asked)\n"),
            };
            match answer.map(|answer| parse_answer(&answer, &self.question)) {
                Some(Approval::Later) => {}
                approval => break approval.unwrap_or(Approval::Later),
            }
        };
        let _ = self.reply.send(match approval {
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

const YES: &str = "y yes yeah yep yup ok okay sure once allow approve proceed";
const YES_WITH_A_NO: [&str; 5] = ["no problems", "no problem", "no objections", "no objection", "no worries"];
const NO: &str = "n no nope deny";
/// Words that change nothing in a yes or a no.
const COURTESY: &str = "please pls thanks thank you go on ahead do it for just this time";

fn words_of(answer: &str) -> Vec<String> {
    let answer = YES_WITH_A_NO.iter().fold(answer.to_lowercase(), |answer, idiom| answer.replace(idiom, "ok"));
    answer.split([' ', '\t', '\n', ',', '.', '!']).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// A yes and nothing more, or a no with or without a reason.
pub fn plain_answer(answer: &str) -> Option<Approval> {
    let words = words_of(answer);
    let telling: Vec<&str> = words.iter().map(String::as_str).filter(|word| !is_among(word, COURTESY)).collect();
    let are_all = |list: &str| telling.iter().all(|word| is_among(word, list) || *word == "always");
    match telling[..] {
        [] => ["go ahead", "go on", "do it"].iter().any(|yes| words.join(" ").contains(yes)).then_some(Approval::Yes),
        _ if is_among(&words[0], NO) => Some(Approval::No((telling.len() > 1).then(|| answer.trim().to_owned()))),
        ["a"] => Some(Approval::Always),
        _ if are_all(YES) => Some(if telling.contains(&"always") { Approval::Always } else { Approval::Yes }),
        _ => None,
    }
}

/// A line that was typed at a question. A yes with a condition settles nothing, and gives [`Approval::Later`].
pub fn parse_answer(answer: &str, question: &Question) -> Approval {
    match words_of(answer).first() {
        _ if question.is_open && !answer.trim().is_empty() => Approval::Reply(answer.trim().to_owned()),
        None => Approval::No(None),
        Some(first) if is_among(first, YES) => plain_answer(answer).unwrap_or(Approval::Later),
        Some(_) => plain_answer(answer).unwrap_or_else(|| Approval::No(Some(answer.to_owned()))),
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

/// What stands before the question's own words.
pub fn heading(question: &Question) -> String {
    let who = question.asker.as_ref().map_or("The agent".to_owned(), |asker| format!("The sub-agent {}", asker.agent));
    format!("{who} {}", if question.is_open { "asks:" } else { "wants to" })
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
    let mut text = format!("{} {}\n", screen.paint(terminal::WARN.bold(), &heading(question)), action.join("\n    "));
    for (option, number) in question.options.iter().zip(1..) {
        text += &format!("    {number}. {}\n", terminal::one_line(option, 500));
    }
    for reason in &question.reasons {
        text += &(screen.paint(terminal::DIM, &format!("Asked because {reason}.")) + "\n");
    }
    text
}

/// `refusal` says how to refuse.
pub fn choices(question: &Question, refusal: &str) -> String {
    if question.is_open {
        return if question.options.is_empty() { "Your answer: " } else { "A number, or your own answer: " }.to_owned();
    }
    let always =
        if question.rules.is_empty() { String::new() } else { format!("a: always {}, ", question.rules.join(" and ")) };
    format!("Allow? [y: once, {always}{refusal}] ")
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
