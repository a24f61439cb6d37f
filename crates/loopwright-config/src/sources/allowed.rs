//! The rules that the user has answered "always" to: one file for each workspace, kept outside it.

use std::path::{Path, PathBuf};

use loopwright::{Approval, Question};

use crate::error::Result;
use crate::files;
use crate::home::Home;
use crate::setting::{Setting, Source, checked};

/// The file of one workspace's "always" rules.
#[derive(Clone)]
pub struct AllowedRules(PathBuf);

impl AllowedRules {
    pub(crate) fn of(home: &Home, workspace: &Path) -> Self {
        let name = &blake3::hash(workspace.as_os_str().as_encoded_bytes()).to_hex()[..32];
        Self(home.data.join("allowed").join(name).with_extension("txt"))
    }

    pub(crate) fn settings(&self) -> Result<Vec<Setting>> {
        let text = files::read_if_exists(&self.0)?.unwrap_or_default();
        let rules = text.lines().map(str::trim).zip(1..).filter(|(rule, _)| !rule.is_empty() && !rule.starts_with('#'));
        let setting = |(rule, line)| Setting::new("allow", rule, Source::File(self.0.clone(), line));
        checked(rules.map(setting).collect())
    }

    /// Saves the rules that `question` offers, and says what came of it. The call is approved even if none is saved.
    pub fn save(&self, question: &Question) -> (Approval, String) {
        if question.rules.is_empty() {
            return (Approval::Yes, "No rule can allow this for good, so it is allowed once.".to_owned());
        }
        (
            Approval::Always,
            self.add(&question.rules).unwrap_or_else(|error| format!("the rule could not be saved: {error}")),
        )
    }

    fn add(&self, rules: &[String]) -> Result<String> {
        let text = files::read_if_exists(&self.0)?.unwrap_or_default();
        let lines: Vec<&str> = text.lines().chain(rules.iter().map(String::as_str)).collect();
        files::write_private(&self.0, &(lines.join("\n") + "\n"))?;
        Ok(format!("Saved {} in {}", rules.join(", "), self.0.display()))
    }
}
