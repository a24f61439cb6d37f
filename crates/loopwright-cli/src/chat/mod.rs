//! The chat. It shows a task's updates and passes on what the user types, and has no agent logic of its own.

mod code;
mod commands;
mod complete;
mod console;
mod editor;
mod markdown;
mod view;
mod welcome;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use loopwright::model::Model;
use loopwright::{Agent, Approval, Conversation, Journal, Prompt, Task};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::assemble::{self, Kit, models};
use crate::input::{Attachment, Draft};
use crate::question::{self, AskUser, Asked};
use crate::settings::{Always, Saved, Setting, Settings, Source};
use crate::stop::{Exit, Result, Stop};
use crate::terminal::{BAD, DIM, WARN};
use console::{Console, Input};
use view::View;

const FRAME: Duration = Duration::from_millis(100);

struct Chat {
    flags: Vec<Setting>,
    settings: Settings,
    kit: Kit,
    model: Arc<dyn Model>,
    agent: Agent,
    conversation: Conversation,
    console: Console,
    view: View,
    questions: (UnboundedSender<Asked>, UnboundedReceiver<Asked>),
    /// What the user has typed for later.
    queue: VecDeque<String>,
    signals: [Signal; 3],
    resized: Signal,
    is_leaving: bool,
    /// How the latest task ended, for a script that pipes its messages in.
    exit: Exit,
}

pub async fn chat(first: String, workspace: Option<PathBuf>, mut flags: Vec<Setting>) -> Result<Exit> {
    let mut settings = Settings::load(flags.clone(), workspace.as_deref(), None)?;
    let name = match models::choose(&settings).await {
        Some(choice) => choice.name,
        None => welcome::set_up(&settings.home).await?,
    };
    flags.push(Setting::new("model", &name, Source::Flag));
    settings = Settings::load(flags.clone(), Some(&settings.workspace), None)?;
    let (model, kit, journal) =
        (models::connect(&name, &settings)?, Kit::gather(&settings, Vec::new()).await?, settings.home.journal()?);
    let questions = unbounded_channel();
    let agent = build(&settings, &kit, &model, &journal, &questions.0).await?;

    let listen = |kind| signal(kind).map_err(|error| Stop::failed(format!("cannot listen for signals: {error}")));
    let signals = [listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?, listen(SignalKind::hangup())?];
    let console = Console::open(&settings, commands::completions(&kit).await);
    let view = View::new(console.screen, journal, settings.workspace.clone());
    let (conversation, queue) =
        (agent.conversation(Journal::new_id()), VecDeque::from_iter((!first.is_empty()).then_some(first)));
    let mut chat = Chat {
        flags,
        settings,
        kit,
        model,
        agent,
        conversation,
        console,
        view,
        questions,
        queue,
        signals,
        resized: listen(SignalKind::window_change())?,
        is_leaving: false,
        exit: Exit::Done,
    };
    chat.greet();
    chat.converse().await;

    if chat.agent.journal().run(chat.conversation.id()).is_ok() {
        chat.console.say(DIM, &format!("To go on: loopwright chat /resume {}", chat.conversation.id()));
    }
    chat.kit.servers.close().await;
    Ok(if chat.console.has_a_user { Exit::Done } else { chat.exit })
}

async fn build(
    settings: &Settings,
    kit: &Kit,
    model: &Arc<dyn Model>,
    journal: &Journal,
    questions: &UnboundedSender<Asked>,
) -> Result<Agent> {
    let builder = assemble::agent(settings, kit, model.clone()).await?.journal(journal.clone());
    Ok(match Console::is_attended() {
        true => {
            builder.approver(AskUser(questions.clone(), Always::of(&settings.home, &settings.workspace))).build()?
        }
        false => assemble::unattended(builder, &settings.options).build()?,
    })
}

impl Chat {
    fn greet(&mut self) {
        if self.console.has_a_user {
            let heading = format!("loopwright {} in {}", env!("CARGO_PKG_VERSION"), self.settings.workspace.display());
            self.console.say(DIM, &format!("{heading}\n/help lists the commands and keys."));
        }
        let mut warnings = [self.settings.warnings(), self.kit.problems.clone()].concat();
        let unconfined =
            (self.settings.options.mode != Some(loopwright::Mode::Full)).then(loopwright::sandbox::problem).flatten();
        warnings.extend(
            unconfined.map(|problem| format!("there is no sandbox ({problem}), so every command will be asked about")),
        );
        warnings.iter().for_each(|warning| self.console.say(WARN, warning));
    }

    async fn converse(&mut self) {
        while !self.is_leaving {
            self.draw(None);
            let text = match self.queue.pop_front() {
                Some(text) => {
                    self.console.echo(&text);
                    text
                }
                None => match self.next_input().await {
                    Input::Line(text) => text,
                    Input::ForLater(text) => {
                        self.queue.push_back(text);
                        continue;
                    }
                    Input::Interrupt => continue,
                    Input::End => return,
                },
            };
            if !text.trim().is_empty()
                && let Err(stop) = self.take(&text).await
            {
                self.console.say(BAD, &stop.message);
                self.exit = stop.exit;
            }
        }
    }

    async fn next_input(&mut self) -> Input {
        loop {
            tokio::select! {
                input = listen(&mut self.console, &mut self.signals, true) => return input,
                _ = self.resized.recv() => self.draw(None),
            }
        }
    }

    async fn take(&mut self, text: &str) -> Result<()> {
        if !self.command(text).await? {
            let prompt = self.prompt(text).await?;
            self.follow(self.conversation.send(prompt)).await?;
        }
        Ok(())
    }

    /// `@FILE` attaches that file.
    async fn prompt(&self, text: &str) -> Result<Prompt> {
        let named = text.split_whitespace().filter_map(|word| word.strip_prefix('@'));
        let files = named.filter_map(|name| {
            let bare = name.trim_end_matches([',', '.', ';', ':', '?', '!', ')']);
            [name, bare].into_iter().find(|name| self.settings.workspace.join(name).is_file())
        });
        let attachments =
            files.map(|name| Attachment::of_file(&self.settings.workspace.join(name)).map(|file| file.named(name)));
        Draft::new(text.to_owned(), attachments.collect::<Result<_>>()?, &self.settings.options)?
            .finish(&self.kit)
            .await
    }

    async fn follow(&mut self, mut task: Task) -> Result<()> {
        let (mut asked, mut frames): (Option<Asked>, _) = (None, tokio::time::interval(FRAME));
        loop {
            tokio::select! {
                biased;
                _ = frames.tick() => {
                    asked.take_if(|asked| asked.reply.is_closed());
                    self.draw(Some(asked.as_ref()));
                }
                input = listen(&mut self.console, &mut self.signals, false) => self.while_working(input, &task, &mut asked),
                update = task.update() => match update {
                    Some(update) => self.console.print(self.view.show(&update)),
                    None => break,
                },
                Some(question) = self.questions.1.recv(), if asked.is_none() => {
                    self.console.print(question::shown(&question.question, self.console.screen).lines().map(str::to_owned).collect());
                    self.console.ask(&question::choices(&question.question));
                    asked = Some(question);
                }
            }
        }
        let late = self.conversation.inbox().take_back();
        late.into_iter().rev().for_each(|text| self.queue.push_front(text));
        let outcome = task.await?;
        self.exit = outcome.status().into();
        self.console.print(self.view.ended(&outcome));
        Ok(())
    }

    fn while_working(&mut self, input: Input, task: &Task, asked: &mut Option<Asked>) {
        match (input, asked.take()) {
            (Input::Line(answer), Some(Asked { question, always, reply })) => {
                let mut approval = question::approval(&answer);
                if approval == Approval::Always {
                    let said;
                    (approval, said) = question::save_rules(&question, &always);
                    self.console.say(DIM, &format!("  {said}"));
                }
                let _ = reply.send(approval);
            }
            (Input::Line(text), None) if text.trim().is_empty() => {}
            (Input::Line(text), None) if !text.starts_with('/') => self.conversation.inbox().steer(text),
            (Input::Line(text) | Input::ForLater(text), question) => {
                self.queue.push_back(text);
                *asked = question;
            }
            (stop, question) => {
                // It must not be answered as put off while the task is still being told to stop.
                *asked = question;
                self.is_leaving |= matches!(stop, Input::End);
                let unsent: Vec<String> =
                    self.conversation.inbox().take_back().into_iter().chain(self.queue.drain(..)).collect();
                unsent.iter().for_each(|text| self.console.say(DIM, &format!("  not sent: {text}")));
                task.cancel();
            }
        }
    }

    /// `working` is `None` between tasks, and otherwise holds the question that waits, if one does.
    fn draw(&mut self, working: Option<Option<&Asked>>) {
        let mut rows = match working {
            Some(Some(asked)) => self.view.asking(&question::choices(&asked.question)),
            Some(None) => self.view.at_work(),
            None => Vec::new(),
        };
        let steering = self.conversation.inbox().steering();
        let waiting = steering
            .iter()
            .map(|text| ("at the next step", text))
            .chain(self.queue.iter().map(|text| ("afterwards", text)));
        rows.extend(
            waiting.filter(|_| working.is_some()).map(|(when, text)| self.view.row(DIM, &format!("{when}: {text}"))),
        );
        rows.push(self.view.status(
            self.model.name(),
            self.settings.options.mode.unwrap_or_default(),
            working.is_some(),
        ));
        self.console.draw(rows);
    }

    /// Builds the agent again, with one setting changed or for a stored run. A mistake changes nothing.
    async fn rebuild(&mut self, changed: Option<Setting>, saved: Option<Saved>) -> Result<()> {
        let flags: Vec<Setting> = changed.into_iter().chain(self.flags.clone()).collect();
        let workspace = saved.as_ref().map_or(&self.settings.workspace, |saved| &saved.workspace).clone();
        let settings = Settings::load(flags.clone(), Some(&workspace), saved.as_ref())?;
        let name = settings.options.model.clone().unwrap_or_default();
        // The local model keeps its weights and its cache.
        let model = if settings.options.model == self.settings.options.model {
            self.model.clone()
        } else {
            models::connect(&name, &settings)?
        };
        let kit = if workspace == self.settings.workspace {
            self.kit.clone()
        } else {
            Kit::gather(&settings, Vec::new()).await?
        };
        self.agent = build(&settings, &kit, &model, self.agent.journal(), &self.questions.0).await?;
        self.conversation = self.conversation.with_agent(&self.agent);
        (self.flags, self.settings, self.model, self.kit) = (flags, settings, model, kit);
        Ok(())
    }
}

async fn listen(console: &mut Console, [interrupt, terminate, hangup]: &mut [Signal; 3], is_idle: bool) -> Input {
    let has_editor = console.has_editor();
    tokio::select! {
        input = console.input(is_idle) => input,
        _ = interrupt.recv() => if is_idle && !has_editor { Input::End } else { Input::Interrupt },
        _ = terminate.recv() => Input::End,
        _ = hangup.recv() => Input::End,
    }
}
