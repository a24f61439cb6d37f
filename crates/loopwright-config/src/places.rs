//! Where skills, commands, roles and the user's instructions are kept. Of two with one name, the earlier counts.

use std::path::PathBuf;

use loopwright::Workspace;
use loopwright::knowledge::Place;
use loopwright::os::RealPath;

use crate::settings::Settings;
use crate::sources::at_home;

/// One kind of file, and its folders.
pub(crate) struct Kind {
    /// In `.loopwright`, and beside the user's `config.toml`.
    ours: &'static str,
    /// What all agents share, in a project and at home.
    common: &'static str,
    in_a_project: &'static str,
    at_home: &'static str,
}

pub(crate) const SKILLS: Kind = Kind {
    ours: "skills",
    common: ".agents/skills",
    in_a_project: ".claude/skills .codex/skills .cursor/skills .gemini/skills .github/skills .cline/skills .clinerules/skills .roo/skills",
    at_home: ".claude/skills .codex/skills .cursor/skills .gemini/skills .copilot/skills .cline/skills",
};
pub(crate) const COMMANDS: Kind = Kind {
    ours: "commands",
    common: "",
    in_a_project: ".claude/commands .cursor/commands .gemini/commands .github/prompts .clinerules/workflows .roo/commands .windsurf/workflows",
    at_home: ".claude/commands .codex/prompts .cursor/commands .gemini/commands Documents/Cline/Workflows",
};
pub(crate) const ROLES: Kind = Kind {
    ours: "agents",
    common: "",
    in_a_project: ".claude/agents .codex/agents .cursor/agents .gemini/agents .github/agents",
    at_home: ".claude/agents .codex/agents .cursor/agents .gemini/agents .copilot/agents",
};
const INSTRUCTIONS_AT_HOME: &str = ".agents .claude .codex .gemini .cursor .copilot Documents/Cline";

impl Kind {
    pub fn in_project(&self, workspace: &Workspace, settings: &Settings) -> Vec<Place> {
        // At home, other agents' folders are the user's own.
        let is_home = std::env::home_dir().and_then(|home| home.real_path().ok()).as_deref() == Some(workspace.root());
        let (ours, others) = (format!(".loopwright/{}", self.ours), self.names(self.in_a_project, settings));
        let names: Vec<&str> =
            [ours.as_str()].into_iter().chain(others.filter(|_| !is_home).map(|name| -> &str { name })).collect();
        Place::in_project(workspace, &names)
    }

    pub fn own_folders(&self, settings: &Settings) -> Vec<PathBuf> {
        let ours = settings.home.config_folder().join(self.ours);
        [ours].into_iter().chain(self.names(self.at_home, settings).filter_map(at_home)).collect()
    }

    pub fn own(&self, settings: &Settings) -> Vec<Place> {
        self.own_folders(settings).into_iter().map(Place::own).collect()
    }

    pub fn all(&self, workspace: &Workspace, settings: &Settings) -> Vec<Place> {
        [self.in_project(workspace, settings), self.own(settings)].concat()
    }

    fn names(&self, others: &'static str, settings: &Settings) -> impl Iterator<Item = &'static str> + use<> {
        let others = if settings.options.reads_other_agents() { others } else { "" };
        self.common.split_whitespace().chain(others.split_whitespace())
    }
}

/// The folders of the user's own instructions.
pub(crate) fn own_instructions(settings: &Settings) -> Vec<PathBuf> {
    let others = INSTRUCTIONS_AT_HOME.split(' ').filter(|_| settings.options.reads_other_agents());
    [settings.home.config_folder().to_owned()].into_iter().chain(others.filter_map(at_home)).collect()
}
