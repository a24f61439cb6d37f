//! The chat's agent and all that it is made from. A change of a setting builds it again.

use std::sync::Arc;

use loopwright::model::Model;
use loopwright::{Agent, Record, Workspace};
use loopwright_config::{Resources, Result, SavedSettings, Setting, Settings, Warn, models};
use tokio::sync::mpsc::UnboundedSender;

use super::welcome;
use crate::args::AgentArgs;
use crate::question::{AskUser, PendingQuestion};
use crate::{setup, telemetry, terminal};

pub struct Session {
    /// The latest first, which is the one that counts.
    flags: Vec<Setting>,
    /// Those of the run that was resumed.
    saved: Option<SavedSettings>,
    pub settings: Settings,
    pub workspace: Workspace,
    pub resources: Resources,
    /// With the name that it was asked for by.
    pub model: (String, Arc<dyn Model>),
    pub agent: Agent,
    asker: UnboundedSender<PendingQuestion>,
}

impl Session {
    /// `earlier` are the events of the run that goes on, if one does.
    pub async fn start(
        args: AgentArgs,
        earlier: Option<&[Record]>,
        asker: UnboundedSender<PendingQuestion>,
    ) -> Result<Self> {
        let (mut settings, saved) = (setup::settings(&args, earlier)?, earlier.map(SavedSettings::of));
        let name = match models::choose(&settings).await {
            Ok(choice) => choice.name,
            Err(none_set_up) => {
                let name = welcome::set_up(&settings.home).await?.ok_or(none_set_up)?;
                settings = Settings::load(args.flags.0.clone(), args.workspace.as_deref(), saved.as_ref())?;
                name.to_owned()
            }
        };
        let model = models::connect(&name, &settings, &terminal::warning)?;
        let resources = setup::resources(&settings, Vec::new()).await?;
        let agent = build(&settings, &resources, &model, &asker, &terminal::warning).await?;
        let workspace = Workspace::open(&settings.workspace)?;
        Ok(Self { flags: args.flags.0, saved, settings, workspace, resources, model: (name, model), agent, asker })
    }

    /// The same with one setting changed, or with those of a stored run.
    pub async fn with(&self, changed: Option<Setting>, saved: Option<SavedSettings>, warn: Warn<'_>) -> Result<Self> {
        let flags: Vec<Setting> = changed.into_iter().chain(self.flags.clone()).collect();
        let saved = saved.or_else(|| self.saved.clone());
        let folder = saved.as_ref().map_or(&self.settings.workspace, |saved| &saved.workspace);
        let settings = Settings::load(flags.clone(), Some(folder), saved.as_ref())?;
        let model =
            match settings.options.model.clone().filter(|name| *name != self.model.0 && name != self.model.1.name()) {
                Some(name) => (name.clone(), models::connect(&name, &settings, warn)?),
                // The local model keeps its weights and its cache.
                None => self.model.clone(),
            };
        let resources = match settings.workspace == self.settings.workspace {
            true => self.resources.clone(),
            false => Resources::start(&settings, Vec::new(), setup::browser(), warn).await?,
        };
        let agent = build(&settings, &resources, &model.1, &self.asker, warn).await?;
        let workspace = Workspace::open(&settings.workspace)?;
        Ok(Self { flags, saved, settings, workspace, resources, model, agent, asker: self.asker.clone() })
    }
}

async fn build(
    settings: &Settings,
    resources: &Resources,
    model: &Arc<dyn Model>,
    asker: &UnboundedSender<PendingQuestion>,
    warn: Warn<'_>,
) -> Result<Agent> {
    let mut resources = resources.clone();
    resources.is_attended = terminal::is_interactive();
    let mut builder = telemetry::watch(loopwright_config::agent(settings, &resources, model.clone(), warn).await?);
    if terminal::is_interactive() {
        builder = builder.approver(AskUser(asker.clone(), settings.allowed_rules()));
    }
    Ok(builder.journal(settings.home.journal()?).build()?)
}
