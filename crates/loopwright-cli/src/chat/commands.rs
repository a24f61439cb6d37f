//! The slash commands.

use loopwright::{CancellationToken, Event, Journal, core::State};
use loopwright_config::{Error, Resources, Result, SavedSettings, Setting, Source};

use super::Chat;
use crate::commands::rewind::{self, Tense};
use crate::commands::{stored, tools};
use crate::terminal::{self, DIM, PLAIN, WARN};
use crate::trace::figures;

const COMMANDS: [(&str, &str); 14] = [
    ("/help", "this list"),
    ("/model [PROVIDER:NAME]", "show or change the model"),
    ("/mode [plan|ask|auto|full]", "show or change what needs your approval"),
    ("/allow [net|dir|env] WHAT", "grant a host, folder, variable or rule until you leave"),
    ("/compact", "summarise the conversation, to free the window"),
    ("/cost", "tokens and money so far"),
    ("/retry", "go on with a task that stopped"),
    ("/rewind [STEP|undo]", "put back conversation and files; by default, to before the last task"),
    ("/fork [STEP]", "go on in a copy of this conversation"),
    ("/resume [ID]", "list this folder's conversations, or open one"),
    ("/tools", "what the model is offered"),
    ("/memory", "what is remembered of this project"),
    ("/clear", "start a new conversation"),
    ("/quit", "leave"),
];

const GRANTS: &str = "\
/allow net HOST[:PORT]   a host, or localhost:PORT
/allow dir DIR           a folder, to read and write
/allow env NAME          a variable's secret
/allow RULE              such as read_file(.env), or bash(unsandboxed: git push *)";

const KEYS: &str = "\
Enter sends; during a task, the model gets it at its next step. Ctrl-Q keeps it for when the task is done.
Esc or Ctrl-C stops the task. Ctrl-D leaves.
Alt-Enter, Ctrl-J or a final \\ starts a new line. Up and Ctrl-R find earlier messages.
Tab completes /COMMAND, and @FILE, which attaches that file.";

/// Each command's usage and description, with those of skills and MCP prompts.
async fn all(resources: &Resources) -> Vec<(String, String)> {
    let mut all = COMMANDS.map(|(usage, about)| (usage.to_owned(), about.to_owned())).to_vec();
    let typed = resources.skills.all().iter().filter(|skill| skill.is_for_the_user);
    all.extend(typed.map(|skill| (format!("/{} {}", skill.name, skill.argument_hint), skill.description.clone())));
    for prompt in resources.servers.prompts().await {
        let arguments = prompt.arguments.join(" ").to_uppercase();
        all.push((format!("/{}:{} {arguments}", prompt.server, prompt.name), prompt.description));
    }
    all
}

/// Each command's name, with its description.
pub async fn completions(resources: &Resources) -> Vec<(String, String)> {
    let name = |usage: String| usage.split(' ').next().unwrap_or_default().to_owned();
    all(resources).await.into_iter().map(|(usage, about)| (name(usage), about)).collect()
}

impl Chat {
    /// Does what `text` says if it is one of the chat's own commands, and tells whether it was.
    pub(super) async fn command(&mut self, text: &str) -> Result<bool> {
        let (name, rest) = text.trim().split_once(' ').map_or((text.trim(), ""), |(name, rest)| (name, rest.trim()));
        let (journal, id) = (self.agent.journal().clone(), self.conversation.id().to_owned());
        match (name, rest) {
            ("/help", _) => {
                for (usage, about) in all(&self.resources).await {
                    self.console.say(PLAIN, &format!("{usage:27} {}", terminal::one_line(&about, 80)));
                }
                self.console.say(PLAIN, &format!("\n{KEYS}"));
            }
            ("/model", "") => self.console.say(PLAIN, self.model.name()),
            ("/mode", "") => self.console.say(PLAIN, &self.settings.options.mode.unwrap_or_default().to_string()),
            ("/model" | "/mode", value) => {
                let setting = Setting::new(&name[1..], value, Source::Flag);
                setting.check()?;
                self.rebuild(Some(setting), None).await?;
            }
            ("/allow", "") => {
                let grants = self.settings.in_force().filter(|setting| setting.name.starts_with("allow"));
                let grants: String = grants.map(|setting| format!("{setting}\n")).collect();
                self.console.say(PLAIN, &(grants + GRANTS));
            }
            ("/allow", grant) => {
                let setting = match grant.split_once(' ').unwrap_or((grant, "")) {
                    ("net" | "dir" | "env", "") => return Err(Error::usage(GRANTS)),
                    (kind @ ("net" | "dir" | "env"), value) => {
                        Setting::new(format!("allow_{kind}"), value.trim(), Source::Flag)
                    }
                    _ => Setting::new("allow", grant, Source::Flag),
                };
                setting.check()?;
                self.rebuild(Some(setting.clone()), None).await?;
                self.console.say(DIM, &format!("Granted from the next message on: {setting}"));
            }
            ("/cost", _) => self.console.say(PLAIN, &figures::bill(&self.view.bill)),
            ("/tools", _) => {
                for tool in self.agent.epoch().await.tools {
                    self.console.print_text(&tools::describe(&tool, self.console.screen));
                }
            }
            ("/memory", _) => {
                self.console.say(PLAIN, &String::from_iter(self.resources.memory.iter().map(stored::remembered)))
            }
            ("/clear", _) => self.open(Journal::new_id(), &[]),
            ("/quit" | "/exit", _) => self.is_leaving = true,
            ("/resume", "") => self.list(&journal)?,
            ("/resume", id) => {
                let records = journal.records(id)?;
                self.rebuild(None, Some(SavedSettings::of(&records))).await?;
                self.open(id.to_owned(), &records);
            }
            ("/compact" | "/retry" | "/rewind" | "/fork", _) if journal.run(&id).is_err() => {
                return Err(Error::usage("nothing has been said yet"));
            }
            ("/compact", _) => self.follow(self.conversation.compact()).await?,
            ("/retry", _) => self.follow(self.conversation.resume()).await?,
            ("/rewind", step) => {
                self.rewind(&journal, &id, step)?;
                self.stopped = None;
            }
            ("/fork", step) => {
                self.stopped = None;
                let fork = journal.fork(&id, parsed(step)?.unwrap_or(journal.run(&id)?.steps), None)?;
                self.conversation = self.agent.conversation(&fork);
                self.view.load(&journal.records(&fork)?);
                self.console.say(DIM, &format!("This is now {fork}. To go back: /resume {id}"));
            }
            // A path such as /etc/hosts starts a message, not a command.
            _ if name.strip_prefix('/').is_none_or(|name| name.contains('/')) => return Ok(false),
            _ if completions(&self.resources).await.iter().any(|(known, _)| known.eq_ignore_ascii_case(name)) => {
                return Ok(false);
            }
            _ => return Err(Error::usage(format!("there is no command {name}; /help lists them"))),
        }
        Ok(true)
    }

    fn open(&mut self, id: String, records: &[loopwright::Record]) {
        self.conversation = self.agent.conversation(id);
        self.stopped = loopwright::Outcome::of_records(records).filter(crate::question::awaits_a_reply);
        self.view.workspace.clone_from(&self.settings.workspace);
        self.console.print(self.view.load(records));
    }

    fn list(&self, journal: &Journal) -> Result<()> {
        let runs = journal.runs()?.into_iter().filter(|run| run.workspace == self.settings.workspace).take(15);
        let rows = runs.map(|run| {
            Ok(self.view.row(PLAIN, &format!("{} · {} · {}", run.id, figures::run_status(journal, &run)?, run.title)))
        });
        let rows = rows.collect::<Result<Vec<_>>>()?;
        let advice = if rows.is_empty() { "This folder has no conversations yet." } else { "To open one: /resume ID" };
        self.console.print(rows);
        self.console.say(DIM, advice);
        Ok(())
    }

    fn rewind(&mut self, journal: &Journal, id: &str, step: &str) -> Result<()> {
        let records = journal.records(id)?;
        let last_task =
            records.iter().rposition(|record| matches!(record.event, Event::TaskStarted { .. })).unwrap_or(0);
        let (step, is_confirmed) = step.strip_suffix("yes").map_or((step, false), |step| (step.trim(), true));
        let plan = match step {
            "undo" => journal.plan_undo(id)?,
            step => journal.plan_rewind(id, parsed(step)?.unwrap_or(State::fold(&records[..last_task]).steps()))?,
        };
        let (done, warnings) = if is_confirmed || !rewind::is_doubtful(&plan.summary()) {
            rewind::account(id, &plan.apply(&CancellationToken::new())?, Tense::Did)
        } else {
            let (planned, mut warnings) = rewind::account(id, &plan.summary(), Tense::Would);
            warnings.push(format!("Nothing was changed. To go ahead: /rewind {}", format!("{step} yes").trim()));
            (planned, warnings)
        };
        self.console.say(DIM, &done);
        warnings.iter().for_each(|warning| self.console.say(WARN, warning));
        Ok(())
    }
}

fn parsed(step: &str) -> Result<Option<u64>> {
    (!step.is_empty())
        .then(|| step.parse().map_err(|_| Error::usage(format!("{step:?} is no step; write a number"))))
        .transpose()
}
