//! The slash commands, and `!`.

mod context;
mod copy;
mod diff;
mod export;
mod help;
mod jobs;
mod rewind;
mod runs;
mod settings;

use std::path::Path;

use loopwright::Journal;
use loopwright::text::is_among;
use loopwright_config::{Error, Result};

pub use diff::Diffing;

use super::Chat;
use super::message::{Message, is_for_the_shell, name_in};
use super::ui::{Choice, Input};
use crate::commands::stored;
use crate::prompts;
use crate::terminal::{DIM, PLAIN};
use crate::trace::figures;

/// Whether a command can run during a task. One that cannot waits for its end.
#[derive(Clone, Copy, PartialEq)]
enum When {
    Always,
    /// With no argument it only looks.
    IfBare,
    Idle,
}

const COMMANDS: [(&str, &str, When); 21] = [
    ("/help", "commands and keys", When::Always),
    ("/diff", "all that this conversation has changed", When::Always),
    ("/context", "what fills the window", When::Always),
    ("/btw QUESTION", "a side question, which stays out of the conversation", When::Always),
    ("/jobs [N|stop N]", "the commands in the background", When::Always),
    ("/model [PROVIDER:NAME]", "choose the model", When::IfBare),
    ("/effort [LEVEL]", "choose how much the model reasons", When::IfBare),
    ("/mode [plan|ask|auto|full]", "choose what needs your approval", When::Always),
    ("/allow [net|dir|env WHAT]", "grant a host, folder, variable or rule until you leave", When::IfBare),
    ("/compact [WHAT TO KEEP]", "summarise the conversation, to free the window", When::Idle),
    ("/rewind [STEP|undo]", "put back the conversation and the files", When::Idle),
    ("/resume [ID]", "open an earlier conversation", When::Idle),
    ("/retry", "go on with a task that stopped", When::Idle),
    ("/fork [STEP]", "go on in a copy of this conversation", When::Idle),
    ("/copy [code]", "copy the last answer, or its last block of code", When::Always),
    ("/export [FILE]", "save the conversation as Markdown, or as a page (.html)", When::Always),
    ("/cost", "tokens and money so far", When::Always),
    ("/tools", "what the model is offered", When::Always),
    ("/memory", "what is remembered of this project", When::Always),
    ("/clear", "start a new conversation", When::Idle),
    ("/quit", "leave", When::Always),
];

/// A skill takes the place of these. The others are always the chat's, so no project can take over `/mode` or `/quit`.
const REPLACEABLE: &str = "/diff /context /btw /jobs /effort /allow /copy /export";
/// Before a name, this always means the chat's own command.
const OWN_PREFIX: &str = "/chat:";

impl Chat {
    fn is_replaced(&self, name: &str) -> bool {
        is_among(name, REPLACEABLE) && prompts::has_a_skill(&self.session.resources, name)
    }

    /// What must be typed for one of the chat's own commands, which `usage` starts with.
    fn own_spelling(&self, usage: &str) -> String {
        let is_replaced = name_in(usage).is_some_and(|name| self.is_replaced(name));
        if is_replaced { usage.replacen('/', OWN_PREFIX, 1) } else { usage.to_owned() }
    }

    /// The chat's own command that a typed name means, if any.
    fn own_command(&self, typed: &str) -> Option<(&'static str, When)> {
        let name = match typed.strip_prefix(OWN_PREFIX) {
            Some(name) => name,
            None if self.is_replaced(typed) => return None,
            None if typed == "/exit" => "quit",
            None => &typed[1..],
        };
        let mut own = COMMANDS.into_iter().filter_map(|(usage, _, when)| Some((name_in(usage)?, when)));
        own.find(|(own, _)| own[1..].eq_ignore_ascii_case(name))
    }

    /// The chat's own, then those that stand for a prompt.
    pub(super) async fn all_commands(&self) -> Vec<Choice> {
        let own = |(usage, about, _): (&str, &str, When)| {
            let usage = self.own_spelling(usage);
            Choice::new(&usage, about, name_in(&usage).unwrap_or_default())
        };
        let mut choices = Vec::from(COMMANDS.map(own));
        for [name, hint, about] in prompts::on_offer(&self.session.resources).await {
            // In brackets, the menu takes it as something that may be left out.
            let hint = if hint.is_empty() || hint.starts_with('[') { hint } else { format!("[{hint}]") };
            let name = format!("/{name}");
            if choices.iter().all(|earlier| earlier.value != name) {
                choices.push(Choice::new(format!("{name} {hint}").trim_end(), about, name));
            }
        }
        choices
    }

    /// Does what `message` says if it is one of the chat's own commands, and tells whether it was.
    pub(super) async fn command(&mut self, message: &Message) -> Result<bool> {
        let (typed, text) = (message.typed(), message.text());
        // A line of a pipe could be from any file, and must never run unasked.
        if is_for_the_shell(&typed) && self.console.is_interactive {
            return self.run_in_the_shell(text[1..].trim()).map(|()| true);
        }
        let Some(name) = name_in(&typed).filter(|name| text.starts_with(name)) else { return Ok(false) };
        let (rest, own) = (text[name.len()..].trim(), self.own_command(name));
        if own.is_none() && !self.all_commands().await.iter().any(|known| known.value.eq_ignore_ascii_case(name)) {
            let unknown =
                format!("there is no command {name}; /help lists them, and a space before it makes it a message");
            return if Path::new(name).exists() { Ok(false) } else { Err(Error::usage(unknown)) };
        }
        let can_run_now =
            own.is_some_and(|(_, when)| when == When::Always || (when == When::IfBare && rest.is_empty()));
        if self.turn.is_some() && !can_run_now {
            self.queue.push_back(message.clone());
            return Ok(true);
        }
        let Some((name, _)) = own else { return Ok(false) };
        // What a picker gives is shown instead.
        let opens_a_picker = rest.is_empty() && is_among(name, "/model /effort /mode /rewind /resume");
        if !opens_a_picker && !is_among(name, "/btw /quit") {
            self.view.message(typed.clone(), text.clone(), Vec::new());
            self.draw();
        }
        self.perform(name, rest).await.map(|()| true)
    }

    async fn perform(&mut self, name: &str, rest: &str) -> Result<()> {
        match name {
            "/compact" | "/retry" | "/rewind" | "/fork" | "/export" if !self.is_stored() => {
                return Err(Error::usage("nothing has been said yet"));
            }
            "/help" => self.help().await,
            "/diff" => self.begin_diff(),
            "/context" => self.context().await?,
            "/btw" => self.ask_aside(rest).await?,
            "/jobs" => self.jobs(rest)?,
            "/model" | "/effort" | "/mode" => self.set(&name[1..], rest).await?,
            "/allow" => self.allow(rest).await?,
            "/compact" => self.follow(self.conversation.compact_with(rest)),
            "/rewind" => self.rewind(rest)?,
            "/resume" => self.resume(rest).await?,
            "/retry" => self.follow(self.conversation.resume()),
            "/fork" => self.fork(rest).await?,
            "/copy" => self.copy(rest)?,
            "/export" => self.export(rest)?,
            "/cost" => self.view.say(PLAIN, &figures::bill(&self.view.meter.bill)),
            "/tools" => self.tools().await,
            "/memory" => {
                self.view.say(PLAIN, &String::from_iter(self.session.resources.memory.iter().map(stored::remembered)))
            }
            "/clear" => {
                self.open(Journal::new_id(), &[], true).await;
                self.view.say(DIM, "This is a new conversation. /resume opens an earlier one.");
            }
            _ => Box::pin(self.on_input(Input::End)).await?,
        }
        Ok(())
    }
}
