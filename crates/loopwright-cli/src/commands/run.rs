//! The commands that run an agent: `run`, `resume`, `approve`, `deny` and `fork`.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};

use futures::future::OptionFuture;
use loopwright::tools::Jobs;
use loopwright::{
    Agent, Answer, Approval, Conversation, Ending, Event, Journal, Mode, Outcome, Record, Task, Update, Workspace,
};
use loopwright_config::{Error, Exit, Home, OnAsk, Resources, Result, Settings, models};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::args::{AgentArgs, RunArgs};
use crate::follow::follow;
use crate::input::UserInput;
use crate::question::{AskUser, PendingQuestion, allow_always, awaits_a_reply, commands_for, has_terminal, signed};
use crate::report::conclude;
use crate::setup;
use crate::terminal::{self, Screen, warning};
use crate::trace::{Detail, Trace};
use crate::work::Work;

pub async fn run(words: &[String], id: Option<String>, args: &RunArgs) -> Result<Exit> {
    let settings = setup::settings(&args.agent, None)?;
    let prompt = UserInput::read(words, &args.attach, &settings.options)?;
    let id = id.unwrap_or_else(setup::short_id);
    let runner = Runner::new(&settings, &id).await?;
    let prompt = prompt.into_prompt(&runner.resources).await?;
    runner.follow(&[], args, |run| run.start(prompt)).await
}

pub async fn resume(id: Option<String>, words: Vec<String>, args: &RunArgs) -> Result<Exit> {
    let journal = Home::find()?.journal()?;
    let (id, words) = match id {
        // An id has no spaces, so this is a prompt for the latest run.
        Some(first) if first.contains(char::is_whitespace) || first == "-" => {
            (latest_here(&journal, &args.agent)?, [vec![first], words].concat())
        }
        Some(id) => (id, words),
        None => (latest_here(&journal, &args.agent)?, words),
    };
    let records = journal.records(&id)?;
    if words.is_empty() {
        without_attachments(args)?;
        if let Some(exit) = answer_again(&journal, &records, args) {
            return exit;
        }
    }
    if !words.is_empty()
        && args.attach.is_empty()
        && Outcome::of_records(&records).is_some_and(|last| awaits_a_reply(&last))
    {
        return answer(&id, signed(Approval::Reply(words.join(" ")), None, None), args).await;
    }
    let settings = setup::settings(&args.agent, Some(&records))?;
    let prompt = (!words.is_empty()).then(|| UserInput::read(&words, &args.attach, &settings.options)).transpose()?;
    let runner = Runner::new(&settings, &id).await?;
    let prompt = OptionFuture::from(prompt.map(|prompt| prompt.into_prompt(&runner.resources))).await.transpose()?;
    let start = |run: &Conversation| match prompt {
        Some(prompt) => run.send(prompt),
        None => run.resume(),
    };
    runner.follow(&records, args, start).await
}

pub async fn answer(id: &str, mut answer: Answer, args: &RunArgs) -> Result<Exit> {
    without_attachments(args)?;
    let records = Home::find()?.journal()?.records(id)?;
    let settings = setup::settings(&args.agent, Some(&records))?;
    let runner = Runner::new(&settings, id).await?;
    // The command that paused the run has printed its question, so the user has seen what waits.
    let waiting = runner.run.waiting().await?;
    if answer.approval == Approval::Always {
        // No rule is saved for an answer that will be refused.
        let name = loopwright::replica::question_for(&answer, &records)?;
        if let Some(pending) = waiting.iter().find(|pending| Some(&pending.call) == name.as_ref()) {
            answer.approval = allow_always(&pending.question, &settings.allowed_rules());
        }
    }
    runner.follow(&records, args, |run| run.answer(answer)).await
}

pub async fn fork(source: &str, step: u64, words: &[String], id: Option<String>, args: &RunArgs) -> Result<Exit> {
    let (journal, id) = (Home::find()?.journal()?, id.unwrap_or_else(setup::short_id));
    let changes_settings = !args.agent.flags.0.is_empty() || args.agent.workspace.is_some();
    if words.is_empty() && !changes_settings {
        without_attachments(args)?;
        return forked(&journal.fork(source, step, Some(&id))?, args);
    }
    // The settings are checked first, so that a mistake in them leaves no run behind.
    let settings = setup::settings(&args.agent, Some(&journal.records(source)?))?;
    if words.is_empty() {
        without_attachments(args)?;
        let model = models::connect(&setup::choose_model(&settings).await?.name, &settings, &warning)?;
        let agent = setup::agent(&settings, &Resources::load(&settings, &warning)?, model).await?.build()?;
        agent.conversation(journal.fork(source, step, Some(&id))?).save_settings().await?;
        return forked(&id, args);
    }
    let prompt = UserInput::read(words, &args.attach, &settings.options)?;
    let runner = Runner::new(&settings, &id).await?;
    let prompt = prompt.into_prompt(&runner.resources).await?;
    let records = journal.records(&journal.fork(source, step, Some(&id))?)?;
    runner.follow(&records, args, |run| run.send(prompt)).await
}

fn forked(id: &str, args: &RunArgs) -> Result<Exit> {
    match args.json {
        true => terminal::print_json(&serde_json::json!({"type": "forked", "run": id}))?,
        false => terminal::print(id)?,
    }
    terminal::note(&format!("To go on: loopwright resume {id} [PROMPT]"));
    Ok(Exit::Done)
}

/// An agent that can start, and the questions that it will have for the terminal.
struct Runner {
    agent: Agent,
    run: Conversation,
    resources: Resources,
    questions: UnboundedReceiver<PendingQuestion>,
    until: Option<String>,
    deny_rules: loopwright_config::DenyRules,
    has_worked: Arc<AtomicBool>,
}

impl Runner {
    async fn new(settings: &Settings, id: &str) -> Result<Self> {
        let choice = setup::choose_model(settings).await?;
        let model = models::connect(&choice.name, settings, &warning)?;
        let heading = format!("run {id} · {} ({})", model.name(), choice.reason);
        let mut resources = setup::resources(settings, Vec::new()).await?;
        resources.is_attended = has_terminal();
        let mut builder = setup::agent(settings, &resources, model).await?;
        let (sender, questions) = unbounded_channel();
        if has_terminal() {
            builder = builder.approver(AskUser(sender, settings.allowed_rules()));
        }
        let has_worked = Arc::new(AtomicBool::new(false));
        let seen = has_worked.clone();
        let builder = builder.watch(move |_, update| _ = seen.fetch_or(Work::is_begun_by(update), Relaxed));
        let agent = builder.watch(warning_of_no_sandbox(settings)).build()?;
        terminal::note(&heading);
        if agent.tools().any(|tool| tool.name == "bash") {
            check_the_shell(settings)?;
        }
        Ok(Self {
            run: agent.conversation(id),
            agent,
            resources,
            questions,
            until: settings.options.until.clone(),
            deny_rules: settings.deny_rules(),
            has_worked,
        })
    }

    async fn follow(
        self,
        earlier: &[Record],
        args: &RunArgs,
        start: impl FnOnce(&Conversation) -> Task,
    ) -> Result<Exit> {
        let followed = follow(|| start(&self.run), trace_after(earlier), self.questions, args.json).await;
        Jobs::of(&self.run).end_all().await.iter().for_each(|sentence| warning(sentence));
        self.resources.servers.close().await;
        let (outcome, is_typed) = followed?;
        self.deny_rules.explain(&outcome.denied).iter().for_each(|line| warning(line));
        let work = match self.has_worked.load(Relaxed) || self.until.is_some() || !earlier.is_empty() {
            true => Work::of(self.agent.journal(), &outcome, self.until.as_ref()),
            false => Work::none(),
        };
        if self.agent.journal().run(&outcome.run).is_ok_and(|run| run.is_waiting) {
            for pending in self.run.waiting().await?.iter().filter(|pending| pending.is_deferred) {
                let (action, commands) = (&pending.question.action, commands_for(&outcome.run, &pending.call));
                warning(&format!("still waiting to {}: {commands}", terminal::one_line(action, 200)));
            }
        }
        conclude(&outcome, is_typed, &work, args.json)
    }
}

const WITHOUT_A_SANDBOX: &str = "allow some with --allow 'bash(PATTERN)', leave out the shell with --deny bash, or in a throwaway container use --mode full";

/// Refuses to start if every command would be denied, because the model could still answer as if all were well.
fn check_the_shell(Settings { options, .. }: &Settings) -> Result<()> {
    if options.mode == Some(Mode::Full) {
        if options.deny.iter().any(|rule| rule.is_about_files()) {
            warning("--mode full has no sandbox, so deny rules on paths stop only commands that name those paths");
        }
        return Ok(());
    }
    let can_be_allowed =
        has_terminal() || options.on_ask != Some(OnAsk::Deny) || options.allow.iter().any(|rule| rule.names("bash"));
    match (!can_be_allowed).then(loopwright::sandbox::problem).flatten() {
        Some(problem) => Err(Error::usage(format!(
            "there is no sandbox ({problem}) and nobody to ask, so no command could run; {WITHOUT_A_SANDBOX}"
        ))),
        None => Ok(()),
    }
}

/// Trying the sandbox takes some milliseconds, so it waits for the first command.
fn warning_of_no_sandbox(settings: &Settings) -> impl Fn(&str, &Update) + use<> {
    let (is_confined, once) = (settings.options.mode != Some(Mode::Full), Once::new());
    move |_, update| {
        let own = if let Update::Child(child) = update { &child.update } else { update };
        if let Update::Event(record) = own
            && matches!(&record.event, Event::CallJudged { access, .. } if is_confined && access.runs.is_some())
            && let Some(problem) = loopwright::sandbox::problem()
        {
            once.call_once(|| {
                warning(&format!(
                    "there is no sandbox ({problem}), so every command will be asked about; {WITHOUT_A_SANDBOX}"
                ))
            });
        }
    }
}

fn trace_after(earlier: &[Record]) -> Trace {
    Trace::new(Screen::of(&io::stderr()), Detail::Live).after(earlier)
}

/// A finished run needs no model, key or workspace to give its answer.
fn answer_again(journal: &Journal, records: &[Record], args: &RunArgs) -> Option<Result<Exit>> {
    let outcome = Outcome::of_records(records).filter(|outcome| outcome.ending == Ending::Answered)?;
    Some(conclude(&outcome, trace_after(records).is_typed(), &Work::of(journal, &outcome, None), args.json))
}

pub fn latest_here(journal: &Journal, args: &AgentArgs) -> Result<String> {
    let here = Workspace::open(args.workspace.as_deref().unwrap_or(".".as_ref()))?;
    let latest = journal.runs()?.into_iter().find(|run| run.workspace == here.root());
    let none = || format!("no run has worked in {}; name one from `loopwright list`", here.root().display());
    latest.map(|run| run.id).ok_or_else(|| Error::usage(none()))
}

fn without_attachments(args: &RunArgs) -> Result<()> {
    match args.attach.is_empty() {
        true => Ok(()),
        false => Err(Error::usage("--attach adds to a prompt; give one, or leave it out")),
    }
}
