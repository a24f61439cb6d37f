//! The rules that the user has answered "always" to: one file for each workspace, kept outside it.

use std::path::{Path, PathBuf};

use super::{Home, Setting, Source, checked, write_private};
use crate::input::read_settings_file;
use crate::stop::{Result, Stop};

#[derive(Clone)]
pub struct Always(PathBuf);

impl Always {
    pub fn of(home: &Home, workspace: &Path) -> Self {
        let name = &blake3::hash(workspace.as_os_str().as_encoded_bytes()).to_hex()[..32];
        Self(home.data.join("allowed").join(name).with_extension("txt"))
    }

    pub(super) fn settings(&self) -> Result<Vec<Setting>> {
        let text = read_settings_file(&self.0)?.unwrap_or_default();
        let rules = text.lines().map(str::trim).zip(1..).filter(|(rule, _)| !rule.is_empty() && !rule.starts_with('#'));
        checked(
            rules
                .map(|(rule, line)| Setting::new("allow", rule, Source::File { path: self.0.clone(), line }))
                .collect(),
        )
    }

    /// Adds the rules, and says where they can be taken out again.
    pub fn add(&self, rules: &[String]) -> Result<String> {
        let text = read_settings_file(&self.0)?.unwrap_or_default();
        let lines: Vec<&str> = text.lines().chain(rules.iter().map(String::as_str)).collect();
        let written = write_private(&self.0, &(lines.join("\n") + "\n"));
        written.map_err(|error| Stop::failed(format!("the rule could not be saved: {error}")).at(self.0.display()))?;
        Ok(format!("Saved {} in {}", rules.join(", "), self.0.display()))
    }
}
