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
use std::sync::Arc;
use std::time::Duration;

use loopwright::model::Model;
use loopwright::tools::Jobs;
use loopwright::{Agent, Approval, Conversation, Ending, Journal, Outcome, Prompt, Question, Task};
use loopwright_config::{Exit, Resources, Result, SavedSettings, Setting, Settings, Source, Warn, models};
use tokio::signal::unix::{Signal, SignalKind};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::args::AgentArgs;
use crate::input::{Attachment, UserInput};
use crate::question::{self, AskUser, PendingQuestion};
use crate::terminal::{self, BAD, DIM, WARN};
use crate::work::Work;
use crate::{setup, signals, telemetry};
use console::Console;
use editor::Input;
use view::View;

const FRAME: Duration = Duration::from_millis(100);

struct Chat {
    flags: Vec<Setting>,
    settings: Settings,
    resources: Resources,
    model: Arc<dyn Model>,
    agent: Agent,
    conversation: Conversation,
    console: Console,
    view: View,
    questions: (UnboundedSender<PendingQuestion>, UnboundedReceiver<PendingQuestion>),
    /// What the user has typed for later.
    queue: VecDeque<String>,
    signals: [Signal; 3],
    resized: Signal,
    is_leaving: bool,
    /// How the latest task ended, while the next message could be the answer to that.
    stopped: Option<Outcome>,
    /// How the latest task ended, for a script that pipes its messages in.
    exit: Exit,
}

pub async fn chat(first: String, mut args: AgentArgs) -> Result<Exit> {
    let settings = Settings::load(args.flags.0.clone(), args.workspace.as_deref(), None)?;
    let name = match models::choose(&settings).await {
        Ok(choice) => choice.name,
        Err(none_set_up) => welcome::set_up(&settings.home).await?.ok_or(none_set_up)?.to_owned(),
    };
    args.flags.0.push(Setting::new("model", &name, Source::Flag));
    let settings = setup::settings(&args, None)?;
    let model = models::connect(&name, &settings, &terminal::warning)?;
    let (resources, questions) = (setup::resources(&settings, Vec::new()).await?, unbounded_channel());
    let agent = build(&settings, &resources, &model, &questions.0, &terminal::warning).await?;

    let listen = signals::listen;
    let signals = [listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?, listen(SignalKind::hangup())?];
    let console = Console::open(&settings, commands::completions(&resources).await);
    let view = View::new(console.screen, agent.journal().clone(), settings.workspace.clone());
    let (conversation, queue) =
        (agent.conversation(Journal::new_id()), VecDeque::from_iter((!first.is_empty()).then_some(first)));
    let mut chat = Chat {
        flags: args.flags.0,
        settings,
        resources,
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
        stopped: None,
        exit: Exit::Done,
    };
    chat.greet();
    chat.converse().await;
    chat.end_jobs(&chat.conversation).await;

    if chat.agent.journal().run(chat.conversation.id()).is_ok() {
        chat.console.say(DIM, &format!("To go on: loopwright chat /resume {}", chat.conversation.id()));
    }
    chat.resources.servers.close().await;
    Ok(if chat.console.is_interactive { Exit::Done } else { chat.exit })
}

async fn build(
    settings: &Settings,
    resources: &Resources,
    model: &Arc<dyn Model>,
    questions: &UnboundedSender<PendingQuestion>,
    warn: Warn<'_>,
) -> Result<Agent> {
    let mut resources = resources.clone();
    resources.is_attended = terminal::is_interactive();
    let mut builder = telemetry::watch(loopwright_config::agent(settings, &resources, model.clone(), warn).await?);
    if terminal::is_interactive() {
        builder = builder.approver(AskUser(questions.clone(), settings.allowed_rules()));
    }
    Ok(builder.journal(settings.home.journal()?).build()?)
}

impl Chat {
    fn greet(&mut self) {
        if self.console.is_interactive {
            let heading = format!("loopwright {} in {}", env!("CARGO_PKG_VERSION"), self.settings.workspace.display());
            self.console.say(DIM, &format!("{heading}\n/help lists the commands and keys."));
        }
        if let Some(problem) = self.settings.options.sandbox_problem() {
            self.console.say(WARN, &format!("there is no sandbox ({problem}), so every command will be asked about"));
        }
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
            let before = self.conversation.clone();
            Jobs::of(&before).keep_between_tasks();
            if !text.trim().is_empty()
                && let Err(error) = self.handle(&text).await
            {
                self.console.say(BAD, &error.message);
                self.exit = error.exit;
            }
            if !Arc::ptr_eq(&Jobs::of(&before), &Jobs::of(&self.conversation)) {
                self.end_jobs(&before).await;
            }
        }
    }

    async fn end_jobs(&self, conversation: &Conversation) {
        Jobs::of(conversation).end_all().await.iter().for_each(|sentence| self.console.say(WARN, sentence));
    }

    async fn next_input(&mut self) -> Input {
        let jobs = Jobs::of(&self.conversation);
        loop {
            tokio::select! {
                input = listen(&mut self.console, &mut self.signals, true) => return input,
                _ = self.resized.recv() => self.draw(None),
                news = jobs.next_end() => self.console.say(DIM, &news),
            }
        }
    }

    async fn handle(&mut self, text: &str) -> Result<()> {
        if self.command(text).await? {
            return Ok(());
        }
        let prompt = self.prompt(text).await?;
        let task = match (
            self.stopped.take().map(|outcome| outcome.ending),
            question::parse_answer(text, &Question::default()),
        ) {
            (Some(Ending::Waiting { call, question }), _) if question.is_open => {
                self.conversation.answer(question::signed(Approval::Reply(text.to_owned()), Some(call), None))
            }
            // Each task has the limits afresh.
            (Some(Ending::Limit { .. }), Approval::Yes) => self.conversation.send("Go on."),
            (Some(Ending::Limit { .. }), Approval::No(None)) => return Ok(()),
            _ => self.conversation.send(prompt),
        };
        self.follow(task).await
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
        let input = UserInput::new(text.to_owned(), attachments.collect::<Result<_>>()?, &self.settings.options)?;
        input.into_prompt(&self.resources).await
    }

    async fn follow(&mut self, mut task: Task) -> Result<()> {
        let (mut asked, mut frames): (Option<PendingQuestion>, _) = (None, tokio::time::interval(FRAME));
        let (mode, mut has_worked) = (self.settings.options.mode, false);
        loop {
            tokio::select! {
                biased;
                _ = frames.tick() => {
                    asked.take_if(|asked| asked.reply.is_closed());
                    self.draw(Some(asked.as_ref()));
                }
                input = listen(&mut self.console, &mut self.signals, false) => self.while_working(input, &task, &mut asked),
                update = task.update() => match update {
                    Some(update) => {
                        has_worked |= Work::is_begun_by(&update);
                        self.settings.options.mode = question::switched_mode(&update).or(self.settings.options.mode);
                        self.console.print(self.view.show(&update));
                    }
                    None => break,
                },
                Some(question) = self.questions.1.recv(), if asked.is_none() => {
                    self.console.print_text(&question::shown(&question.question, self.console.screen));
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
        if has_worked {
            let work = Work::of(self.agent.journal(), &outcome, self.settings.options.until.as_ref());
            work.lines().iter().for_each(|line| self.console.say(DIM, line));
        }
        self.stopped = Some(outcome);
        match self.settings.options.mode.filter(|_| self.settings.options.mode != mode) {
            Some(switched) => self.rebuild(Some(Setting::new("mode", switched.to_string(), Source::Flag)), None).await,
            None => Ok(()),
        }
    }

    fn while_working(&mut self, input: Input, task: &Task, asked: &mut Option<PendingQuestion>) {
        match (input, asked.take()) {
            (Input::Line(answer), Some(PendingQuestion { question, always, reply })) => {
                let mut approval = question::parse_answer(&answer, &question);
                if approval == Approval::Always {
                    let said;
                    (approval, said) = always.save(&question);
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
                // Dropping the question now would pause the task before the cancel reaches it.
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
    fn draw(&mut self, working: Option<Option<&PendingQuestion>>) {
        let mut rows = match working {
            Some(Some(asked)) => self.view.asking(&question::choices(&asked.question)),
            Some(None) => self.view.at_work(),
            None => Vec::new(),
        };
        if working.is_some() {
            let steering = self.conversation.inbox().steering();
            rows.extend(steering.iter().map(|text| self.view.row(DIM, &format!("at the next step: {text}"))));
            rows.extend(self.queue.iter().map(|text| self.view.row(DIM, &format!("afterwards: {text}"))));
        }
        let mode = self.settings.options.mode.unwrap_or_default();
        rows.push(self.view.status(self.model.name(), mode, working.is_some()));
        self.console.draw(rows);
    }

    /// Builds the agent again, with one setting changed or for a stored run. A mistake changes nothing.
    async fn rebuild(&mut self, changed: Option<Setting>, saved: Option<SavedSettings>) -> Result<()> {
        let flags: Vec<Setting> = changed.into_iter().chain(self.flags.clone()).collect();
        let workspace = saved.as_ref().map_or(&self.settings.workspace, |saved| &saved.workspace).clone();
        let settings = Settings::load(flags.clone(), Some(&workspace), saved.as_ref())?;
        let name = settings.options.model.clone().unwrap_or_default();
        let warn = &|text: &str| self.console.say(WARN, text);
        // The local model keeps its weights and its cache.
        let model = match settings.options.model == self.settings.options.model {
            true => self.model.clone(),
            false => models::connect(&name, &settings, warn)?,
        };
        let resources = match workspace == self.settings.workspace {
            true => self.resources.clone(),
            false => Resources::start(&settings, Vec::new(), setup::browser(), warn).await?,
        };
        self.agent = build(&settings, &resources, &model, &self.questions.0, warn).await?;
        self.conversation = self.conversation.with_agent(&self.agent);
        (self.flags, self.settings, self.model, self.resources) = (flags, settings, model, resources);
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
