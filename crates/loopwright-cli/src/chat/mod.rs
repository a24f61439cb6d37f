//! The chat. It shows a task's updates and passes on what the user types, and has no agent logic of its own.

mod clipboard;
mod commands;
mod console;
mod line;
mod mentions;
mod message;
mod questions;
mod session;
mod side;
mod status;
mod theme;
mod turn;
mod ui;
mod view;
mod welcome;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use loopwright::tools::Jobs;
use loopwright::{Conversation, Journal, Outcome, Task, Update};
use loopwright_config::{Error, Exit, Home, Result};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::MissedTickBehavior;

use crate::args::ChatArgs;
use crate::commands::run::latest_here;
use crate::input::Attachment;
use crate::question::PendingQuestion;
use crate::system::{self, Signal, Signals};
use crate::terminal::{BAD, DIM, WARN};
use console::Console;
use message::Message;
use session::Session;
use side::Side;
use turn::Turn;
use ui::{Input, Pager, Ui};
use view::View;

const FRAME: Duration = Duration::from_millis(40);

struct Chat {
    session: Session,
    conversation: Conversation,
    console: Console,
    view: View,
    turn: Option<Turn>,
    side: Option<Side>,
    diffing: Option<commands::Diffing>,
    asked: Option<PendingQuestion>,
    /// No question is shown before this, so that a key meant for the last one cannot answer the next.
    asks_from: Instant,
    /// What the user has typed for later.
    queue: VecDeque<Message>,
    /// The outputs of the user's own commands, which go with the next message.
    outputs: Vec<Attachment>,
    jobs: status::JobsSeen,
    is_leaving: bool,
    /// How the latest task ended, while the next message could be the answer to that.
    stopped: Option<Outcome>,
    /// How the latest task ended, for a script that pipes its messages in.
    exit: Exit,
}

pub async fn chat(ChatArgs { prompt, continues, agent: args }: ChatArgs) -> Result<Exit> {
    let journal = Home::find()?.journal()?;
    let continued = continues.then(|| latest_here(&journal, &args)).transpose()?;
    let records = continued.as_ref().map(|id| journal.records(id)).transpose()?;
    let (asker, questions) = unbounded_channel();
    let session = Session::start(args, records.as_deref(), asker).await?;
    let signals = Signals::listen().map_err(|error| Error::failed(format!("cannot listen for signals: {error}")))?;
    let console = Console::open(&session.settings, &session.workspace);
    let mut chat = Chat {
        conversation: session.agent.conversation(Journal::new_id()),
        view: View::new(console.screen, journal, session.settings.workspace.clone()),
        session,
        console,
        turn: None,
        side: None,
        diffing: None,
        asked: None,
        asks_from: Instant::now(),
        queue: VecDeque::from_iter((!prompt.is_empty()).then(|| prompt.join(" ").as_str().into())),
        outputs: Vec::new(),
        jobs: status::JobsSeen::default(),
        is_leaving: false,
        stopped: None,
        exit: Exit::Done,
    };
    chat.greet();
    if chat.console.has_ui() && (continues || !prompt.is_empty()) {
        theme::wait_for_the_answer().await;
    }
    chat.open(continued.unwrap_or_else(Journal::new_id), &records.unwrap_or_default(), true).await;
    chat.converse(signals, questions).await;
    chat.leave().await
}

impl Chat {
    async fn converse(&mut self, mut signals: Signals, mut questions: questions::Receiver) {
        let mut frames = tokio::time::interval(FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !self.is_leaving || self.turn.is_some() {
            let is_idle = self.is_idle();
            if let Some(message) = self.next_in_the_queue() {
                self.take(message).await;
                continue;
            }
            if is_idle {
                self.draw();
            }
            let mut done = Ok(());
            tokio::select! {
                biased;
                signal = signals.next() => done = self.on_signal(signal, is_idle).await,
                input = self.console.input(is_idle) => done = self.on_input(input).await,
                _ = frames.tick(), if !is_idle || self.jobs.running > 0 => self.draw(),
                Some(patch) = OptionFuture::from(self.diffing.as_mut()) => done = self.show_diff(patch),
                update = update_of(self.side.as_mut().map(|side| &mut side.task)) => done = self.on_side_update(update).await,
                update = update_of(self.turn.as_mut().map(|turn| &mut turn.task)) => done = self.on_update(update).await,
                Some(question) = questions::next(&mut questions, self.asks_from), if self.asked.is_none() => self.ask(question),
            }
            self.report(done);
        }
    }

    fn is_idle(&self) -> bool {
        self.turn.is_none() && self.side.is_none() && self.diffing.is_none()
    }

    /// A message waits for the task, and for a command of the user's whose output should go with it.
    fn next_in_the_queue(&mut self) -> Option<Message> {
        let must_wait = self.turn.is_some() || self.side.as_ref().is_some_and(Side::is_a_command);
        self.queue.pop_front_if(|_| !must_wait)
    }

    async fn take(&mut self, message: Message) {
        let done = match self.command(&message).await {
            Ok(false) => self.send(message).await,
            done => done.map(drop),
        };
        self.report(done);
    }

    fn report(&mut self, done: Result<()>) {
        if let Err(error) = done {
            self.view.say(BAD, &error.message);
            self.exit = error.exit;
        }
    }

    async fn on_input(&mut self, input: Input) -> Result<()> {
        match input {
            Input::Send(line) if self.asked.is_some() && !self.console.has_ui() => self.answer_in_words(line).await,
            Input::Send(message) | Input::ForLater(message) if message.is_blank() => {}
            Input::Send(message) => self.take(message).await,
            Input::ForLater(message) => self.queue.push_back(message),
            Input::TakeBack => self.give_back_unsent(),
            Input::Answer(question, approval) => self.answer(&question, approval),
            Input::Interrupt if self.diffing.is_some() => self.diffing = None,
            Input::Interrupt if let Some(side) = &self.side => side.task.cancel(),
            Input::Interrupt => self.stop(),
            Input::Expand => self.expand(),
            Input::NextMode => self.next_mode().await?,
            Input::Resized => self.draw(),
            Input::Suspend => {
                self.console.with_ui(Ui::step_away);
                system::suspend();
                self.console.with_ui(Ui::come_back);
            }
            Input::End => {
                self.is_leaving = true;
                self.stop();
            }
        }
        Ok(())
    }

    async fn on_signal(&mut self, signal: Signal, is_idle: bool) -> Result<()> {
        match signal {
            Signal::Continued => self.console.with_ui(Ui::restore_modes),
            Signal::Interrupt if !is_idle || self.console.has_ui() => self.on_input(Input::Interrupt).await?,
            Signal::Interrupt | Signal::End => self.on_input(Input::End).await?,
        }
        Ok(())
    }

    fn expand(&self) {
        let blocks = self.view.all_blocks();
        if let Some(mut ui) = self.console.ui().filter(|_| !blocks.is_empty()) {
            ui.page(Pager::new("Transcript", blocks, true));
        }
    }

    async fn end_jobs(&mut self) {
        Jobs::of(&self.conversation).end_all().await.iter().for_each(|sentence| self.view.note("", WARN, sentence));
        self.jobs.ended = Jobs::of(&self.conversation).list().iter().map(|job| job.id).collect();
    }

    async fn leave(mut self) -> Result<Exit> {
        if let Some(side) = self.side.take() {
            side.task.cancel();
            let _ = side.task.await;
        }
        self.end_jobs().await;
        if self.is_stored() {
            self.view
                .say(DIM, &format!("To go on: loopwright -c, or loopwright chat /resume {}", self.conversation.id()));
        }
        self.draw();
        self.session.resources.servers.close().await;
        Ok(if self.console.is_interactive { Exit::Done } else { self.exit })
    }

    /// A conversation is stored from its first message on.
    fn is_stored(&self) -> bool {
        self.session.agent.journal().run(self.conversation.id()).is_ok()
    }
}

/// `None` once the task is over. With no task, it is never ready.
async fn update_of(task: Option<&mut Task>) -> Option<Update> {
    match task {
        Some(task) => task.update().await,
        None => std::future::pending().await,
    }
}
