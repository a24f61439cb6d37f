//! What a project brings to an agent beside its settings: instructions, skills, roles, memory and MCP servers.

use std::path::PathBuf;

use loopwright::knowledge::{self, Memory, Place, Skills};
use loopwright::mcp::{Entry, Servers};
use loopwright::{Prompt, Role, Workspace};

use crate::error::{Result, Warn};
use crate::profile::Profile;
use crate::servers;
use crate::settings::Settings;

/// What is found or started once, and outlasts a change of model or mode. The default has nothing.
#[derive(Clone, Default)]
pub struct Resources {
    /// The user's and the project's skills.
    pub skills: Skills,
    /// The project's memory.
    pub memory: Option<Memory>,
    /// The MCP servers that are connected.
    pub servers: Servers,
    /// More paths that tools must not read.
    pub private_paths: Vec<PathBuf>,
    /// Whether somebody is there to answer the model's own questions.
    pub is_attended: bool,
    /// The workspace whose `AGENTS.md` files are read.
    pub(crate) project: Option<Workspace>,
    pub(crate) own_roles: Vec<Role>,
    pub(crate) project_roles: Vec<Role>,
    pub(crate) server_files: Vec<PathBuf>,
}

impl Resources {
    /// All but the MCP servers.
    pub fn load(settings: &Settings, warn: Warn) -> Result<Self> {
        let (workspace, own) = (Workspace::open(&settings.workspace)?, settings.home.config_folder());
        let mut skills = Place::in_project(&workspace, &[".loopwright/skills", ".agents/skills", ".claude/skills"]);
        skills.push(Place::own(own.join("skills")));
        skills.extend(std::env::home_dir().map(|home| Place::own(home.join(".agents/skills"))));
        let roles = Place::in_project(&workspace, &[".loopwright/agents", ".claude/agents"]);
        let mut problems = Vec::new();
        let resources = Self {
            skills: Skills::find(&skills, &mut problems),
            own_roles: knowledge::roles(&[Place::own(own.join("agents"))], &mut problems),
            project_roles: knowledge::roles(&roles, &mut problems),
            memory: Some(settings.home.memory(&workspace)),
            project: Some(workspace),
            ..Self::default()
        };
        problems.iter().for_each(|problem| warn(problem));
        Ok(resources)
    }

    /// Also starts the servers of the settings, and those in `more`.
    pub async fn start(
        settings: &Settings,
        more: Vec<Entry>,
        open_browser: Option<fn(&str)>,
        warn: Warn<'_>,
    ) -> Result<Self> {
        let (mut resources, mut problems) = (Self::load(settings, warn)?, Vec::new());
        let entries = servers::entries(settings, more, &mut problems)?;
        resources.server_files = servers::protected_files(settings, &entries);
        let tools = &settings.options.tools;
        if tools.is_empty() || tools.iter().any(|name| name.contains("__")) {
            resources.servers =
                Servers::connect(entries, servers::options(settings, open_browser), &mut problems).await?;
        }
        problems.iter().for_each(|problem| warn(problem));
        Ok(resources)
    }

    /// The text of the `AGENTS.md` files, cut to what the model has room for.
    pub fn instructions(&self, settings: &Settings, profile: Profile, warn: Warn) -> String {
        let Some(workspace) = &self.project else { return String::new() };
        let mut problems = Vec::new();
        let text =
            knowledge::instructions(workspace, Some(settings.home.config_folder()), profile.window, &mut problems);
        problems.iter().for_each(|problem| warn(problem));
        text
    }

    /// The prompt that `/SKILL WORDS` or `/SERVER:PROMPT VALUES` stands for, if `text` is one of those.
    pub async fn expand(&self, text: &str) -> Result<Option<Prompt>> {
        let Some(command) = text.trim().strip_prefix('/') else { return Ok(None) };
        let (name, rest) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        if let Some(skill) = self.skills.get(name) {
            let task = if rest.is_empty() { format!("Follow the skill {name}.") } else { rest.to_owned() };
            return Ok(Some(Prompt::new(task).attach(format!("skill {name}"), skill.text())));
        }
        let prompts = if name.contains(':') { self.servers.prompts().await } else { Vec::new() };
        let Some(prompt) = prompts.iter().find(|prompt| format!("{}:{}", prompt.server, prompt.name) == name) else {
            return Ok(None);
        };
        // The last argument takes the rest of the line.
        let values =
            rest.trim().splitn(prompt.arguments.len().max(1), char::is_whitespace).filter(|value| !value.is_empty());
        Ok(Some(self.servers.prompt(prompt, &values.map(str::to_owned).collect::<Vec<_>>()).await?))
    }
}
