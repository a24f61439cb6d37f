//! What the user is told of their settings: what is in force, what is not, and why a call was denied.

use std::path::{Path, PathBuf};

use loopwright::model::{Name, Provider};
use loopwright::report::{Findings, Report};
use loopwright::{Call, CallPattern, Mode, Workspace};

use crate::options::CUMULATIVE;
use crate::setting::{MCP_SERVERS, Setting};
use crate::settings::Settings;
use crate::{hooks, variables};

/// The deny rules of a run, each with its source.
pub struct DenyRules {
    rules: Vec<Setting>,
    workspace: PathBuf,
}

impl DenyRules {
    /// A line for each rule that fits one of the `denied` calls. Rules come from many files, so it says from which.
    pub fn explain(&self, denied: &[Call]) -> Vec<String> {
        let Ok(workspace) = Workspace::open(&self.workspace) else { return Vec::new() };
        let fits = |rule: CallPattern| denied.iter().any(|call| rule.may_fit(call, &workspace));
        let rules =
            self.rules.iter().flat_map(|setting| setting.values.iter().map(move |rule| (rule, &setting.source)));
        let fitting = rules.filter(|(rule, _)| !denied.is_empty() && rule.parse().is_ok_and(fits));
        fitting.map(|(rule, source)| format!("denied by the rule {rule}, from {source}")).collect()
    }
}

impl Settings {
    /// The deny rules that are in force.
    pub fn deny_rules(&self) -> DenyRules {
        DenyRules { rules: self.all_named("deny").cloned().collect(), workspace: self.workspace.clone() }
    }

    /// What the user must hear before a run: the settings that wait for trust, and the restrictions that do not hold.
    pub fn warnings(&self) -> Vec<String> {
        let is_missed = |setting: &&Setting| !variables::is_read(&setting.name) || self.lacks(&setting.name);
        let missed: Vec<&Setting> = self.files.ignored.iter().filter(is_missed).collect();
        let warning = |settings: &[&Setting]| {
            let names: Vec<&str> = settings.iter().map(|setting| setting.name.as_str()).collect();
            let file = settings[0].source.file().unwrap_or(Path::new("")).display();
            format!(
                "ignored {} in {file}, which is not trusted; read it, then run `loopwright trust`",
                names.join(", ")
            )
        };
        let by_file = missed.chunk_by(|one, other| one.source.file() == other.source.file());
        by_file.map(warning).chain(self.problems().warnings()).collect()
    }

    /// Whether the run could use a key or an address that no source gives it. An app's `.env` holds many that it cannot.
    fn lacks(&self, variable: &str) -> bool {
        let is_of =
            |provider: &Provider| provider.base_url_variable == variable || provider.key_variables.contains(&variable);
        let mut named = self.options.model.iter().chain(&self.options.fallback).chain(&self.options.expert);
        let is_of_a_model =
            named.any(|name| !matches!(Name::parse(name), Ok(Name::Remote(provider, _)) if !is_of(provider)));
        self.get(variable).is_none()
            && (self.options.model.is_none() || is_of_a_model || !Provider::all().iter().any(is_of))
    }

    /// What is wrong with a `.env`, for when no model could be chosen.
    pub(crate) fn unusable_variables(&self) -> impl Iterator<Item = &str> {
        self.files.unusable.iter().map(|line| line.message.as_str())
    }

    fn problems(&self) -> Findings {
        let mut findings = self.files.findings.clone();
        // An error in our own hooks is for whoever builds the agent.
        let _ = self.hooks(&mut findings);
        for file in self.restrictions.against_full_mode.iter().filter(|_| self.options.mode == Some(Mode::Full)) {
            findings.warn(file, "it forbids working with no sandbox or no questions, which the mode full overrules");
        }
        findings
    }

    /// What came of each file of settings.
    pub(crate) fn findings(&self) -> Findings {
        let mut findings = self.problems();
        let _ = hooks::all(self.files.ignored.iter(), &self.files.others, &mut findings);
        let of_files = |setting: &&Setting| setting.name != MCP_SERVERS;
        for (setting, file) in
            self.all.iter().filter(of_files).filter_map(|setting| Some((setting, setting.source.file()?)))
        {
            match self.get(&setting.name).filter(|best| *best != setting && !CUMULATIVE.contains(&&*setting.name)) {
                Some(best) => findings.left(file, &format!("{}: {} outranks it", setting.name, best.source)),
                None => findings.taken(file, &setting.to_string()),
            }
        }
        for (setting, file) in self.files.ignored.iter().filter_map(|setting| Some((setting, setting.source.file()?))) {
            findings.warn(file, &format!("{}: it waits for `loopwright trust`", setting.name));
        }
        findings
    }
}
