//! What a project brings to an agent beside its settings: instructions, skills, roles, memory and MCP servers.

use std::path::PathBuf;

use loopwright::knowledge::{self, Memory, Place, Skills};
use loopwright::mcp::{Entry, Servers};
use loopwright::model::Name;
use loopwright::{Prompt, Role, Workspace};

use super::servers;
use crate::settings::Settings;
use crate::stop::Result;

/// It outlasts a change of model or mode.
#[derive(Clone)]
pub struct Kit {
    pub instructions: String,
    pub skills: Skills,
    pub own_roles: Vec<Role>,
    pub project_roles: Vec<Role>,
    pub memory: Memory,
    pub servers: Servers,
    /// The files that say which programs run as servers, and those programs' scripts.
    pub server_files: Vec<PathBuf>,
    /// More paths that tools must not read.
    pub hidden: Vec<PathBuf>,
    /// What was left out, and why.
    pub problems: Vec<String>,
}

impl Kit {
    pub fn without_servers(settings: &Settings) -> Result<Self> {
        let (workspace, own, mut problems) = (Workspace::open(&settings.workspace)?, settings.home.own(), Vec::new());
        let is_small = matches!(settings.options.model.as_deref().map(Name::parse), Some(Ok(Name::Local(_))));
        let window = settings.options.context_window.unwrap_or(if is_small { 8_192 } else { u32::MAX.into() });

        let mut skills = Place::in_project(&workspace, &[".loopwright/skills", ".agents/skills", ".claude/skills"]);
        skills.extend(
            [own.join("skills")]
                .into_iter()
                .chain(std::env::home_dir().map(|home| home.join(".agents/skills")))
                .map(Place::own),
        );
        let roles = Place::in_project(&workspace, &[".loopwright/agents", ".claude/agents"]);
        Ok(Self {
            instructions: knowledge::instructions(&workspace, Some(own), window, &mut problems),
            skills: Skills::find(&skills, &mut problems),
            own_roles: knowledge::roles(&[Place::own(own.join("agents"))], &mut problems),
            project_roles: knowledge::roles(&roles, &mut problems),
            memory: settings.home.memory(&workspace),
            servers: Servers::default(),
            server_files: Vec::new(),
            hidden: Vec::new(),
            problems,
        })
    }

    /// Also starts the servers of the settings, and those in `more`.
    pub async fn gather(settings: &Settings, more: Vec<Entry>) -> Result<Self> {
        let mut kit = Self::without_servers(settings)?;
        let entries = servers::entries(settings, more, &mut kit.problems)?;
        kit.server_files = servers::files(settings, &entries);
        let tools = &settings.options.tools;
        if tools.is_empty() || tools.iter().any(|name| name.contains("__")) {
            kit.servers = Servers::connect(entries, servers::options(settings, false), &mut kit.problems).await?;
        }
        Ok(kit)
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
