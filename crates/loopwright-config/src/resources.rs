//! What a project brings to an agent beside its settings: instructions, skills, roles, memory and MCP servers.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use loopwright::knowledge::{self, Instructions, Memory, Place, Skill, Skills};
use loopwright::mcp::{Entry, Servers};
use loopwright::report::{Findings, Report};
use loopwright::{CallPattern, Policy, Prompt, Role, Workspace};

use crate::error::{Result, Warn};
use crate::places::{self, COMMANDS, ROLES, SKILLS};
use crate::profile::Profile;
use crate::settings::Settings;
use crate::sources::is_for_an_absent_tool;
use crate::{built_in, servers};

/// What is found or started once, and outlasts a change of model or mode. The default has nothing.
#[derive(Clone, Default)]
pub struct Resources {
    /// The user's and the project's skills and commands.
    pub skills: Skills,
    /// The project's memory.
    pub memory: Option<Memory>,
    /// The MCP servers that are connected.
    pub servers: Servers,
    /// More paths that tools must not read.
    pub private_paths: Vec<PathBuf>,
    /// Whether somebody is there to answer the model's own questions.
    pub is_attended: bool,
    /// The workspace whose instructions are read.
    pub(crate) project: Option<Workspace>,
    pub(crate) own_roles: Arc<[Role]>,
    pub(crate) project_roles: Arc<[Role]>,
    pub(crate) server_files: Vec<PathBuf>,
}

impl Resources {
    /// All but the MCP servers.
    pub fn load(settings: &Settings, warn: Warn) -> Result<Self> {
        let mut findings = Findings::default();
        let resources = Self::find(settings, &mut findings)?;
        findings.warnings().iter().for_each(|warning| warn(warning));
        Ok(resources)
    }

    fn find(settings: &Settings, report: &mut dyn Report) -> Result<Self> {
        let workspace = Workspace::open(&settings.workspace)?;
        let skills = Skills::find(&SKILLS.all(&workspace, settings), report);
        let skills = skills.and_commands(&COMMANDS.all(&workspace, settings), report);
        Ok(Self {
            skills: skills.adjusted(|skill, file| restrict(skill, file, settings, report)),
            project_roles: roles(&ROLES.in_project(&workspace, settings), report),
            own_roles: roles(&ROLES.own(settings), report),
            memory: Some(settings.home.memory(&workspace)),
            project: Some(workspace),
            ..Self::default()
        })
    }

    /// Also starts the servers of the settings, and those in `more`.
    pub async fn start(
        settings: &Settings,
        more: Vec<Entry>,
        open_browser: Option<fn(&str)>,
        warn: Warn<'_>,
    ) -> Result<Self> {
        Self::load(settings, warn)?.with_servers(settings, more, open_browser, warn).await
    }

    /// These, with the servers of the settings and those in `more` started.
    pub async fn with_servers(
        self,
        settings: &Settings,
        more: Vec<Entry>,
        open_browser: Option<fn(&str)>,
        warn: Warn<'_>,
    ) -> Result<Self> {
        let (mut resources, mut problems) = (self, Vec::new());
        let entries = servers::entries(settings, more, &mut problems)?;
        resources.server_files = servers::protected_files(settings, &entries);
        let tools = &settings.options.tools;
        if tools.is_empty() || tools.iter().any(|name| name.contains("__")) {
            resources.servers =
                Servers::connect(entries, servers::options(settings, open_browser), &mut problems).await?;
        }
        problems.extend(servers::idle_rules(settings, &resources.servers).await);
        problems.iter().for_each(|problem| warn(problem));
        Ok(resources)
    }

    /// What came of each file that sets up an agent here, for a model with this window. It starts nothing.
    pub fn survey(settings: &Settings, window: u64) -> Result<Findings> {
        let mut findings = settings.findings();
        servers::entries(settings, Vec::new(), &mut findings)?;
        servers::preview(settings, &mut findings);
        if let Some(instructions) = Self::find(settings, &mut findings)?.all_instructions(settings) {
            instructions.prompt(window, &mut findings);
            instructions.survey(&mut findings);
        }
        Ok(findings)
    }

    pub(crate) fn all_instructions(&self, settings: &Settings) -> Option<Instructions> {
        let (workspace, restrictions) = (self.project.as_ref()?, &settings.restrictions);
        let private = settings.home.private_paths().into_iter().chain(self.private_paths.clone());
        let policy = private.fold(settings.restricted(Policy::default()), Policy::private);
        let instructions = Instructions::of(workspace, &policy).excluding(&restrictions.excluded_instructions);
        let instructions = places::own_instructions(settings).into_iter().fold(instructions, Instructions::own);
        let instructions = restrictions.instruction_names.iter().fold(instructions, Instructions::named);
        Some(if settings.options.reads_other_agents() { instructions } else { instructions.without_other_agents() })
    }

    /// The instructions that a run starts with, cut to what the model has room for.
    pub fn instructions(&self, settings: &Settings, profile: Profile, warn: Warn) -> String {
        let mut findings = Findings::default();
        let text =
            self.all_instructions(settings).map(|instructions| instructions.prompt(profile.window, &mut findings));
        findings.warnings().iter().for_each(|warning| warn(warning));
        text.unwrap_or_default()
    }

    /// The prompt that `/SKILL WORDS`, `/COMMAND WORDS` or `/SERVER:PROMPT VALUES` stands for, if `text` is one of those.
    pub async fn expand(&self, text: &str) -> Result<Option<Prompt>> {
        let Some(command) = text.trim().strip_prefix('/') else { return Ok(None) };
        let (name, rest) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        if let Some(prompt) = self.skills.prompt(name, rest) {
            return Ok(Some(prompt));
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

/// Turns off what the settings turn off.
fn restrict(skill: &mut Skill, file: &Path, settings: &Settings, report: &mut dyn Report) {
    warn_of_misspelt(skill.denied(), file, report);
    let is_named = |name: &str| {
        name.eq_ignore_ascii_case(&skill.name)
            || file.starts_with(name)
            || file.parent().is_some_and(|folder| folder.ends_with(name))
    };
    let off = settings
        .restrictions
        .skills_off
        .iter()
        .filter(|(name, _)| is_named(name))
        .map(|(_, may_be_typed)| *may_be_typed)
        .min();
    if off.is_some() || settings.options.deny.iter().any(|rule| rule.fits_name("load_skill", &skill.name)) {
        (skill.is_for_the_model, skill.is_for_the_user) = (false, skill.is_for_the_user && off != Some(false));
        report.left(file, "your settings keep it from the model");
    }
}

fn roles(places: &[Place], report: &mut dyn Report) -> Arc<[Role]> {
    let found = knowledge::roles_with_files(places, report);
    for (role, file) in &found {
        let lacking = unknown(role.tools.as_deref().unwrap_or_default());
        if !lacking.is_empty() {
            report.left(file, &format!("the tools {}: there are none such here", lacking.join(", ")));
        }
        warn_of_misspelt(&role.denied, file, report);
        if let Some(model) = role.model_name.as_ref().filter(|model| !model.contains(':')) {
            report.left(file, &format!("the model {model}, unless the run has one of its family"));
        }
    }
    found.into_iter().map(|(role, _)| role).collect()
}

/// Those of `rules` that name none of our tools.
fn unknown(rules: &[CallPattern]) -> Vec<String> {
    static OURS: LazyLock<HashSet<&str>> = LazyLock::new(|| built_in::names().into_iter().collect());
    let is_ours = |rule: &str| rule.split('(').next().is_some_and(|tool| OURS.contains(tool) || tool.contains('*'));
    rules
        .iter()
        .filter(|rule| !rule.is_about_servers())
        .map(ToString::to_string)
        .filter(|rule| !is_ours(rule))
        .collect()
}

fn warn_of_misspelt(denied: &[CallPattern], file: &Path, report: &mut dyn Report) {
    for rule in unknown(denied).iter().filter(|rule| !is_for_an_absent_tool(rule)) {
        report.warn(file, &format!("it forbids {rule}, which is no tool; check its spelling"));
    }
}
