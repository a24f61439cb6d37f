//! The commands that run an agent: `run`, `resume`, `approve`, `deny` and `fork`.

use std::io;
use std::path::PathBuf;
use std::sync::Once;

use futures::future::OptionFuture;
use loopwright::{Agent, Approval, Ending, Event, Journal, Mode, Outcome, Record, Task, Update, Workspace};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::args::Sitting;
use crate::assemble::{self, Kit, models};
use crate::follow::follow;
use crate::input::Draft;
use crate::question::{AskUser, Asked, allow_always, has_terminal};
use crate::report::conclude;
use crate::settings::{Always, Home, OnAsk, Saved, Setting, Settings};
use crate::stop::{Exit, Result, Stop};
use crate::terminal::{self, Screen};
use crate::trace::{Detail, Trace};

pub async fn run(words: &[String], id: Option<String>, sitting: &Sitting, flags: Vec<Setting>) -> Result<Exit> {
    let settings = load(sitting, flags, None)?;
    let prompt = Draft::read(words, &sitting.attach, &settings.options)?;
    let id = id.unwrap_or_else(Journal::new_id);
    let ready = Ready::new(&settings, None, &id).await?;
    let prompt = prompt.finish(&ready.kit).await?;
    ready.follow(&[], sitting, |agent| agent.conversation(id).start(prompt)).await
}

pub async fn resume(id: Option<String>, words: Vec<String>, sitting: &Sitting, flags: Vec<Setting>) -> Result<Exit> {
    let journal = Home::find()?.journal()?;
    let (id, words) = match id {
        // An id has no spaces, so this is a prompt for the latest run.
        Some(first) if first.contains(char::is_whitespace) || first == "-" => {
            (latest_here(&journal, sitting)?, [vec![first], words].concat())
        }
        Some(id) => (id, words),
        None => (latest_here(&journal, sitting)?, words),
    };
    let records = journal.records(&id)?;
    if words.is_empty() {
        without_attachments(sitting)?;
        if let Some(exit) = answer_again(&records, sitting) {
            return exit;
        }
    }
    let settings = load(sitting, flags, Some(&records))?;
    let prompt = (!words.is_empty()).then(|| Draft::read(&words, &sitting.attach, &settings.options)).transpose()?;
    let ready = Ready::new(&settings, Some(journal), &id).await?;
    let prompt = OptionFuture::from(prompt.map(|prompt| prompt.finish(&ready.kit))).await.transpose()?;
    ready
        .follow(&records, sitting, |agent| match prompt {
            Some(prompt) => agent.conversation(id).send(prompt),
            None => agent.conversation(id).resume(),
        })
        .await
}

pub async fn answer(id: &str, approval: Approval, sitting: &Sitting, flags: Vec<Setting>) -> Result<Exit> {
    without_attachments(sitting)?;
    let journal = Home::find()?.journal()?;
    let records = journal.records(id)?;
    let settings = load(sitting, flags, Some(&records))?;
    let ready = Ready::new(&settings, Some(journal), id).await?;
    let approval = match (approval, Outcome::of_records(&records).map(|outcome| outcome.ending)) {
        (Approval::Always, Some(Ending::Waiting { question, .. })) => {
            allow_always(&question, &Always::of(&settings.home, &settings.workspace))
        }
        (approval, _) => approval,
    };
    ready.follow(&records, sitting, |agent| agent.conversation(id).answer(approval)).await
}

pub async fn fork(
    source: &str,
    step: u64,
    words: &[String],
    id: Option<String>,
    sitting: &Sitting,
    flags: Vec<Setting>,
) -> Result<Exit> {
    let (journal, id) = (Home::find()?.journal()?, id.unwrap_or_else(Journal::new_id));
    let changes_settings = !flags.is_empty() || sitting.place.workspace.is_some();
    if words.is_empty() && !changes_settings {
        without_attachments(sitting)?;
        return forked(&journal.fork(source, step, Some(&id))?, sitting);
    }
    // The settings are checked first, so that a mistake in them leaves no run behind.
    let settings = load(sitting, flags, Some(&journal.records(source)?))?;
    if words.is_empty() {
        without_attachments(sitting)?;
        let model = models::connect(&models::choose_or_offer(&settings).await?.name, &settings)?;
        let agent = assemble::agent(&settings, &Kit::without_servers(&settings)?, model)
            .await?
            .journal(journal.clone())
            .build()?;
        agent.conversation(journal.fork(source, step, Some(&id))?).save_settings().await?;
        return forked(&id, sitting);
    }
    let prompt = Draft::read(words, &sitting.attach, &settings.options)?;
    let ready = Ready::new(&settings, Some(journal.clone()), &id).await?;
    let prompt = prompt.finish(&ready.kit).await?;
    let records = journal.records(&journal.fork(source, step, Some(&id))?)?;
    ready.follow(&records, sitting, |agent| agent.conversation(id).send(prompt)).await
}

fn forked(id: &str, sitting: &Sitting) -> Result<Exit> {
    match sitting.json {
        true => terminal::print_json(&serde_json::json!({"type": "forked", "run": id}))?,
        false => terminal::print(id)?,
    }
    terminal::note(&format!("To go on: loopwright resume {id} [PROMPT]"));
    Ok(Exit::Done)
}

/// An agent that can start, and the questions that it will have for the terminal.
struct Ready {
    agent: Agent,
    kit: Kit,
    questions: UnboundedReceiver<Asked>,
    lists_changes: bool,
}

impl Ready {
    async fn new(settings: &Settings, journal: Option<Journal>, id: &str) -> Result<Self> {
        let choice = models::choose_or_offer(settings).await?;
        let model = models::connect(&choice.name, settings)?;
        let heading = format!("run {id} · {} ({})", model.name(), choice.reason);
        let kit = Kit::gather(settings, Vec::new()).await?;
        kit.problems.iter().for_each(|problem| terminal::warning(problem));
        let builder = assemble::agent(settings, &kit, model).await?;

        let (sender, questions) = unbounded_channel();
        let builder = match has_terminal() {
            true => builder.approver(AskUser(sender, Always::of(&settings.home, &settings.workspace))),
            false => assemble::unattended(builder, &settings.options),
        };
        let builder = builder.watch(warning_of_no_sandbox(settings));
        let agent = builder.journal(journal.map_or_else(|| settings.home.journal(), Ok)?).build()?;
        terminal::note(&heading);
        if agent.tools().any(|tool| tool.name == "bash") {
            check_the_shell(settings)?;
        }
        Ok(Self { agent, kit, questions, lists_changes: settings.options.until.is_some() })
    }

    async fn follow(self, earlier: &[Record], sitting: &Sitting, start: impl FnOnce(&Agent) -> Task) -> Result<Exit> {
        let followed = follow(|| start(&self.agent), trace_after(earlier), self.questions, sitting.json).await;
        self.kit.servers.close().await;
        let (outcome, is_typed) = followed?;
        let journal = self.agent.journal();
        let changed = self.lists_changes.then(|| journal.changed_files(&outcome.run).ok()).flatten();
        let workspace = journal.run(&outcome.run).map(|run| run.workspace).unwrap_or_default();
        let shown = |path: PathBuf| path.strip_prefix(&workspace).unwrap_or(&path).display().to_string();
        conclude(&outcome, is_typed, changed.map(|paths| paths.into_iter().map(shown).collect()), sitting.json)
    }
}

const WITHOUT_A_SANDBOX: &str = "allow some with --allow 'bash(PATTERN)', leave out the shell with --deny bash, or in a throwaway container use --mode full";

/// Refuses to start if every command would be denied, because the model could still answer as if all were well.
fn check_the_shell(Settings { options, .. }: &Settings) -> Result<()> {
    if options.mode == Some(Mode::Full) {
        if options.deny.iter().any(|rule| rule.is_about_files()) {
            terminal::warning(
                "--mode full has no sandbox, so deny rules on paths stop only commands that name those paths",
            );
        }
        return Ok(());
    }
    let can_be_allowed =
        has_terminal() || options.on_ask != Some(OnAsk::Deny) || options.allow.iter().any(|rule| rule.names("bash"));
    match (!can_be_allowed).then(loopwright::sandbox::problem).flatten() {
        Some(problem) => Err(Stop::usage(format!(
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
                terminal::warning(&format!(
                    "there is no sandbox ({problem}), so every command will be asked about; {WITHOUT_A_SANDBOX}"
                ))
            });
        }
    }
}

fn load(sitting: &Sitting, flags: Vec<Setting>, records: Option<&[Record]>) -> Result<Settings> {
    let settings = Settings::load(flags, sitting.place.workspace.as_deref(), records.map(Saved::of).as_ref())?;
    settings.warnings().iter().for_each(|warning| terminal::warning(warning));
    Ok(settings)
}

fn trace_after(earlier: &[Record]) -> Trace {
    Trace::new(Screen::of(&io::stderr()), Detail::Live).after(earlier)
}

/// A finished run needs no model, key or workspace to give its answer.
fn answer_again(records: &[Record], sitting: &Sitting) -> Option<Result<Exit>> {
    let outcome = Outcome::of_records(records).filter(|outcome| outcome.ending == Ending::Answered)?;
    Some(conclude(&outcome, trace_after(records).is_typed(), None, sitting.json))
}

fn latest_here(journal: &Journal, sitting: &Sitting) -> Result<String> {
    let here = Workspace::open(sitting.place.workspace.as_deref().unwrap_or(".".as_ref()))?;
    let latest = journal.runs()?.into_iter().find(|run| run.workspace == here.root());
    let none = || format!("no run has worked in {}; name one from `loopwright list`", here.root().display());
    latest.map(|run| run.id).ok_or_else(|| Stop::usage(none()))
}

fn without_attachments(sitting: &Sitting) -> Result<()> {
    match sitting.attach.is_empty() {
        true => Ok(()),
        false => Err(Stop::usage("--attach adds to a prompt; give one, or leave it out")),
    }
}
