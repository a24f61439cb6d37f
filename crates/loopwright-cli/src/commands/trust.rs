//! `trust`.

use std::path::PathBuf;

use loopwright::Workspace;
use loopwright_config::{Home, ProjectFile, Result, current_folder, user_options};

use crate::terminal;

pub fn trust(workspace: Option<PathBuf>, trusted: bool) -> Result<()> {
    let (home, here) = (Home::find()?, current_folder()?);
    let workspace = Workspace::open(workspace.as_ref().unwrap_or(&here))?;
    let user = user_options(&home)?;
    let mut lines = Vec::new();
    let others = ProjectFile::of_other_agents(workspace.root())?;
    for file in ProjectFile::all(&here, workspace.root(), &home)?.into_iter().chain(others) {
        file.set_trust(trusted && !file.settings.is_empty(), &user, &home)?;
        if !file.settings.is_empty() {
            lines.push(format!("{} {}", if trusted { "Trusted" } else { "No longer trusted:" }, file.path.display()));
            let covered = file.settings.iter().filter(|setting| trusted && file.is_covered_by_trust(setting, &user));
            lines.extend(covered.map(|setting| format!("  {setting}")));
        }
    }
    if lines.is_empty() {
        lines.push("This project has no settings, so there is nothing to trust.".to_owned());
    }
    terminal::print_escaped(&lines.join("\n"))
}
