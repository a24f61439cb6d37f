//! The policy's ruling on a call that names no file and runs no command: by its tool, its texts and its host.

use loopwright_core::{Access, Call};

use super::{CallPattern, Mode, Policy};
use crate::system::hosts::INTERNET;

/// One reason for a question.
pub(crate) struct Concern {
    /// Empty where the mode is reason enough.
    pub why: String,
    /// The narrow rule that would settle it for good, if a rule can.
    pub rule: Option<String>,
}

pub(super) fn concern(why: impl Into<String>, rule: Option<String>) -> Concern {
    // In a rule, `*` would mean more than this one case. A zero stands for what a command knows only when it runs.
    let is_narrow = |rule: &String| !rule.contains(['*', '\n', '\0']) && rule.parse::<CallPattern>().is_ok();
    Concern { why: why.into(), rule: rule.filter(is_narrow) }
}

pub(super) fn denied(rule: &dyn std::fmt::Display) -> String {
    format!("The user's rule denies this: {rule}. Do not try to get round it; find another way or say what you need.")
}

pub(super) fn read_only(Call { name, .. }: &Call) -> String {
    format!(
        "This run is read-only (plan mode), and this {name} call could change something. Describe the change instead."
    )
}

pub(super) fn beyond(only: &[&CallPattern]) -> String {
    let rules: Vec<String> = only.iter().map(ToString::to_string).collect();
    format!("Not run: you may only use {}. Say what else you need.", rules.join(", "))
}

pub(super) fn asked_by(rule: &CallPattern) -> Concern {
    Concern { why: format!("your rule asks about {rule}"), rule: None }
}

impl Policy {
    /// What to ask about, if anything; or why the call must not run. `approved` is what was granted in this run.
    pub(crate) fn ruling_by_name(
        &self,
        call: &Call,
        access: &Access,
        approved: &[String],
    ) -> Result<Vec<Concern>, String> {
        let fits_subject =
            |rule: &CallPattern| CallPattern::subject_of(call).map(|name| rule.fits_name(&call.name, name));
        let fits_in_part = |rule: &&CallPattern| {
            let fits = || fits_subject(rule) == Some(true) || rule.fits_texts(call, access).contains(&true);
            rule.covers_all_of(&call.name) || (rule.names(&call.name) && fits())
        };
        if let Some(rule) = self.denied.iter().find(fits_in_part) {
            return Err(denied(rule));
        }
        for list in &self.only {
            let rules: Vec<&CallPattern> = list.iter().filter(|rule| rule.names(&call.name)).collect();
            let admits = |rule: &&CallPattern| fits_subject(rule).unwrap_or_else(|| fits_whole(rule, call, access));
            if !rules.is_empty() && !rules.iter().any(admits) {
                return Err(beyond(&rules));
            }
        }
        let asked = self.asked.iter().find(fits_in_part).map(asked_by).into_iter();
        match self.mode {
            Mode::Full => Ok(asked.collect()),
            Mode::Plan if access.changes_things() => Err(read_only(call)),
            _ => Ok(asked
                .chain(self.about_network(call, access, approved))
                .chain(self.about_the_tool(call, access))
                .collect()),
        }
    }

    pub(super) fn about_the_tool(&self, call: &Call, access: &Access) -> Option<Concern> {
        let why = match self.mode {
            _ if access.irreversible => "rewind could not undo what this tool does",
            Mode::Ask if access.unlisted => "",
            _ => return None,
        };
        (!self.allows(call, access)).then(|| concern(why, Some(call.name.clone())))
    }

    pub(super) fn about_network(&self, call: &Call, access: &Access, approved: &[String]) -> Option<Concern> {
        let wanted = access.network.as_ref().filter(|wanted| !approved.contains(wanted))?;
        if wanted == INTERNET {
            let is_granted = self.hosts.cover(INTERNET, 443);
            return (!is_granted)
                .then(|| concern("commands that ask for it will reach the internet for the rest of this run", None));
        }
        let (host, port) =
            wanted.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?))).unwrap_or((wanted, 0));
        let rule = format!("{}({})", call.name, if port == 443 { host } else { wanted });
        (!self.hosts.cover(host, port) && !self.allows(call, access))
            .then(|| concern(format!("it is this run's first fetch from {host}"), Some(rule)))
    }

    fn allows(&self, call: &Call, access: &Access) -> bool {
        self.allowed.iter().any(|rule| rule.names(&call.name) && fits_whole(rule, call, access))
    }
}

/// A rule that lets a call through must fit all of its texts.
fn fits_whole(rule: &CallPattern, call: &Call, access: &Access) -> bool {
    let fits = rule.fits_texts(call, access);
    rule.covers_all_of(&call.name) || (!fits.is_empty() && !fits.contains(&false))
}
