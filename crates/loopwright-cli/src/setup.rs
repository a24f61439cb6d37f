//! `loopwright_config`, with its warnings and questions on the terminal.

use std::process::{Command, Stdio};
use std::sync::Arc;

use loopwright::mcp::Entry;
use loopwright::model::{Local, Model};
use loopwright::{Agent, AgentBuilder, Outcome, Record, Task};
use loopwright_config::models::{self, Choice};
use loopwright_config::{Resources, Result, SavedSettings, Settings};

use crate::args::AgentArgs;
use crate::terminal::{self, warning};
use crate::{question, telemetry};

/// `earlier` are the events of the run that goes on, if one does.
pub fn settings(args: &AgentArgs, earlier: Option<&[Record]>) -> Result<Settings> {
    let saved = earlier.map(SavedSettings::of);
    let settings = Settings::load(args.flags.0.clone(), args.workspace.as_deref(), saved.as_ref())?;
    settings.warnings().iter().for_each(|text| warning(text));
    Ok(settings)
}

/// An id for a new run that is short enough to type. Give it only to what refuses a run that exists.
pub fn short_id() -> String {
    loopwright::Journal::new_id()[..8].to_owned()
}

/// With no model set up, the user is offered the local one.
pub async fn choose_model(settings: &Settings) -> Result<Choice> {
    let choice = models::choose(settings).await;
    if choice.is_err() && question::has_terminal() {
        let download = if Local::new("")?.is_downloaded() { "" } else { " It is a download of 2 GB, once." };
        let offer = format!("No model is set up. Run SmolLM3-3B on this machine?{download} [y/N] ");
        if question::ask(&offer).await.is_some_and(|answer| ["y", "yes"].contains(&&*answer.to_lowercase())) {
            return Ok(Choice {
                name: "local".into(),
                reason: "set LOOPWRIGHT_MODEL=local to skip the question".into(),
            });
        }
    }
    choice
}

/// Starts the MCP servers too, and those in `more`.
pub async fn resources(settings: &Settings, more: Vec<Entry>) -> Result<Resources> {
    Resources::start(settings, more, browser(), &warning).await
}

pub async fn agent(settings: &Settings, resources: &Resources, model: Arc<dyn Model>) -> Result<AgentBuilder> {
    let builder = loopwright_config::agent(settings, resources, model, &warning).await?;
    Ok(telemetry::watch(builder).journal(settings.home.journal()?))
}

/// Does one task with no trace, and nobody to ask.
pub async fn run_unattended(settings: &Settings, start: impl FnOnce(&Agent) -> Task) -> Result<Outcome> {
    let model = models::connect_chosen(settings, &warning).await?;
    let resources = resources(settings, Vec::new()).await?;
    let outcome = start(&agent(settings, &resources, model).await?.build()?).await;
    resources.servers.close().await;
    Ok(outcome?)
}

/// The way to sign in to an MCP server, if somebody is there to do it.
pub fn browser() -> Option<fn(&str)> {
    (question::has_terminal() || std::env::var_os("BROWSER").is_some()).then_some(open_browser)
}

pub fn open_browser(url: &str) {
    terminal::note(&format!("Sign in at {url}"));
    let usual = loopwright::os::BROWSER;
    let browser = std::env::var("BROWSER").unwrap_or(usual.to_owned());
    let mut words = browser.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or(usual));
    command.args(words).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // If no browser opens, the user still has the address.
    std::thread::spawn(move || command.status());
}
