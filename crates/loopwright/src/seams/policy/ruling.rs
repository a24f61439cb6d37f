//! The policy's ruling on one call: deny rules first, then the mode, then what needs the user's word.

use std::path::Path;

use loopwright_core::{Access, Call};

use super::by_name::{Concern, concern, denied, read_only};
use super::pattern::Fit;
use super::{CallPattern, Mode, Policy, requests};
use crate::records::changes::Coverage;
use crate::system::bounds::Bounds;
use crate::system::process::{Shell, shell};
use crate::system::sandbox::Sandbox;
use crate::system::shell::{Harm, Script, Simple, UNKNOWN};

/// One call, and all that the ruling on it depends on.
pub(crate) struct Case<'a> {
    pub call: &'a Call,
    pub access: &'a Access,
    pub policy: &'a Policy,
    pub bounds: &'a Bounds,
    pub coverage: &'a dyn Fn() -> Coverage,
    /// Whether a command's changes are seen and saved as they happen, so that they need not be guessed.
    pub is_watched: bool,
    /// The run's own folder of big results.
    pub spill: Option<&'a Path>,
    pub sandbox: &'a Sandbox,
    /// The end of a sentence that names the masked secrets.
    pub masked: &'a dyn Fn() -> String,
    /// What the user has granted in this run.
    pub approved: &'a [String],
}

impl Case<'_> {
    /// What to ask about, if anything; or why the call must not run.
    pub fn ruling(&self) -> Result<Vec<Concern>, String> {
        let script = self.access.runs.as_deref().and_then(Script::parse);
        let may_be_denied = self.denials(script.as_ref())?;
        let asked = self.limits(script.as_ref())?;
        if self.policy.mode == Mode::Full {
            return may_be_denied.map_or(Ok(Vec::from_iter(asked)), |why| {
                Err(format!("Not run: {why}. Write the command out plainly."))
            });
        }
        if let Some((path, _)) = self.paths().find(|(path, _)| self.bounds.is_private(path)) {
            return Err(format!(
                "{0} may hold keys or stored runs, so tools cannot use it. Go on without it. Only the user can open it, \
                 with --allow 'read_file({0})' or --allow-dir.",
                self.show(path)
            ));
        }
        let is_masked =
            |path: &&std::path::PathBuf| self.access.runs.is_none() && self.sandbox.masked(path, self.bounds).is_some();
        if let Some(path) = self.access.writes.iter().find(is_masked) {
            return Err(format!(
                "{} holds secrets that are masked, which an edit would destroy. To ask the user, change it with bash and \"secrets\": true.",
                self.show(path)
            ));
        }
        let is_known_reader = script.as_ref().is_some_and(Script::only_reads) && !self.access.asks_for_more();
        if self.policy.mode == Mode::Plan && self.access.changes_things() && !is_known_reader {
            return Err(read_only(self.call));
        }

        let mut concerns: Vec<Concern> = may_be_denied.map(|why| concern(why, None)).into_iter().chain(asked).collect();
        concerns.extend(self.paths().filter_map(|(path, writes)| self.about_path(path, writes)));
        match self.access.runs {
            Some(_) if self.access.sandboxed || self.access.unsandboxed => {
                concerns.extend(self.about_requests(script.as_ref()))
            }
            Some(_) => {}
            None => concerns.extend(self.policy.about_network(self.call, self.access, self.approved)),
        }
        match &self.access.runs {
            Some(_) if self.is_allowed_whole() || (self.policy.mode == Mode::Plan && self.access.sandboxed) => {}
            Some(text) => {
                concerns.extend(script.map_or_else(|| self.about_unparsed(text), |script| self.about_script(&script)))
            }
            None => concerns.extend(self.policy.about_the_tool(self.call, self.access)),
        }
        Ok(concerns)
    }

    /// The paths that the call names, each with whether it writes there.
    pub(super) fn paths(&self) -> impl Iterator<Item = (&Path, bool)> {
        let is_spilled = |path: &&std::path::PathBuf| self.spill.is_some_and(|spill| path.starts_with(spill));
        let reads = self.access.reads.iter().filter(move |path| !is_spilled(path)).map(|path| (path.as_path(), false));
        let paths = reads.chain(self.access.writes.iter().map(|path| (path.as_path(), true)));
        // The run's temporary files are its own.
        paths.filter(|(path, writes)| {
            self.bounds.is_inside(path) && !path.starts_with(&self.bounds.data)
                || !self.sandbox.owns(path, self.bounds, *writes)
        })
    }

    pub(super) fn show(&self, path: &Path) -> String {
        self.bounds.workspace.show(path)
    }

    /// Fails if a deny rule fits. If one might, says so.
    pub(super) fn denials(&self, script: Option<&Script>) -> Result<Option<String>, String> {
        let mut named: Vec<_> = self.paths().map(|(path, writes)| (path.to_owned(), writes)).collect();
        // The sandbox enforces these rules whatever the command says, but there may be none.
        if let Some(script) =
            script.filter(|_| !self.bounds.unreadable.is_empty() || !self.bounds.unwritable.is_empty())
        {
            named.extend(script.named_paths(&self.bounds.workspace));
        }
        if let Some(rule) = named.iter().find_map(|(path, writes)| self.bounds.rule_against(path, *writes)) {
            return Err(denied(&rule));
        }

        if self.access.runs.is_some() {
            self.deny_requests(script).map_err(|rule| denied(rule))?;
        }

        let mut doubt = None;
        for rule in self.policy.denied.iter().filter(|rule| rule.names(&self.call.name)) {
            let fit = match (&self.access.runs, script) {
                _ if rule.covers_all_of(&self.call.name) => Fit::Yes,
                (Some(text), script) => rule.fit_of_script(text, script),
                _ if CallPattern::subject_of(self.call).is_some_and(|name| rule.fits_name(&self.call.name, name)) => {
                    Fit::Yes
                }
                _ if rule.is_about_files() && self.paths().next().is_some() => Fit::No,
                _ if rule.fits_texts(self.call, self.access).contains(&true) => Fit::Yes,
                _ => Fit::No,
            };
            match fit {
                Fit::Yes => return Err(denied(rule)),
                Fit::Maybe => doubt = Some(format!("it cannot be checked against the deny rule {rule}")),
                Fit::No => {}
            }
        }
        Ok(doubt)
    }

    pub(super) fn allow_rules(&self) -> impl Iterator<Item = &CallPattern> {
        self.policy.allowed.iter().filter(|rule| rule.names(&self.call.name))
    }

    pub(super) fn is_allowed_whole(&self) -> bool {
        self.allow_rules().any(|rule| rule.covers_all_of(&self.call.name))
    }

    /// A rule for the whole tool reaches no further than the workspace. One that names the path does.
    fn about_path(&self, path: &Path, writes: bool) -> Option<Concern> {
        let (shown, is_inside) = (self.show(path), self.bounds.is_inside(path));
        let rule = format!(
            "{}({}{shown})",
            if writes { "write_file" } else { "read_file" },
            if Path::new(&shown).has_root() { "" } else { "./" }
        );
        if writes && self.bounds.is_guarded(path) {
            return Some(concern(
                format!("{shown} can start programs or change permissions outside the sandbox"),
                None,
            ));
        }
        // A command has its own rule, and gets a folder only as a whole.
        let rule = if self.access.runs.is_some() { self.folder_rule(path).err()? } else { Some(rule) };
        let why = match () {
            // Commands can read it too.
            () if !writes && !is_inside && !self.bounds.is_closed(path) => return None,
            () if self.bounds.is_allowed_by_rule(path, writes) => return None,
            () if !is_inside => format!("{shown} is outside the workspace"),
            () if !writes || self.is_allowed_whole() || self.access.runs.is_some() => return None,
            () if self.policy.mode == Mode::Ask => String::new(),
            () => format!("rewind could not restore {shown}: {}", (self.coverage)().obstacle_at(path)?.text()),
        };
        Some(concern(why, rule))
    }

    fn allows_command(&self, command: &Simple) -> bool {
        let is_plain = command.words.first().is_none_or(|program| !program.contains(UNKNOWN));
        is_plain && self.allow_rules().any(|rule| rule.fits_command(&command.text()))
    }

    /// Whether the user has allowed the call's command, whatever it destroys.
    pub fn trusts_command(&self) -> bool {
        let is_allowed = |script: Script| {
            script.written().next().is_none() && script.commands.iter().all(|one| self.allows_command(one))
        };
        let script = || self.allow_rules().next().and(self.access.runs.as_deref()).and_then(Script::parse);
        self.policy.mode == Mode::Full || self.is_allowed_whole() || script().is_some_and(is_allowed)
    }

    fn about_unparsed(&self, text: &str) -> Vec<Concern> {
        // No record holds what a forced push discards.
        let is_safe = self.is_watched && self.access.sandboxed && !(text.contains("git") && text.contains("push"));
        let why = match shell() {
            Shell::Bash => "it cannot be parsed, as when a quote or bracket is left open",
            Shell::PowerShell => {
                "it would run with no sandbox, and no rule can fit PowerShell with variables or brackets"
            }
        };
        (!is_safe || self.policy.mode == Mode::Ask).then(|| concern(why, None)).into_iter().collect()
    }

    pub(super) fn about_script(&self, script: &Script) -> Vec<Concern> {
        let workspace = &self.bounds.workspace;
        let unsaved = |harms: &dyn Fn() -> Vec<Harm>| {
            if self.is_watched { None } else { harms().iter().find_map(|harm| self.about_harm(harm)) }
        };
        let rule_for = |pattern: String| format!("{}({pattern})", self.call.name);
        // One that asks to leave the sandbox has a question of its own.
        let asks_always = !self.access.unsandboxed && (self.policy.mode == Mode::Ask || !self.access.sandboxed);
        let why_always = if self.access.sandboxed { "" } else { "it would run with no sandbox" };

        let mut concerns = Vec::new();
        for command in script.commands.iter().filter(|command| !self.allows_command(command)) {
            let history = command.discards_git_history().then(|| "it discards git history".to_owned());
            let harm = history.or_else(|| unsaved(&|| script.harms_of(command, workspace)));
            let is_free = !asks_always || (self.access.sandboxed && command.only_reads());
            // What does harm is allowed only in its very words.
            let for_harm = harm.map(|why| concern(why, Some(rule_for(command.text()))));
            let rule = || requests::prefix(command).map(rule_for).filter(|rule| rule.parse::<CallPattern>().is_ok());
            concerns
                .extend(for_harm.or_else(|| (!is_free).then(|| Concern { why: why_always.to_owned(), rule: rule() })));
        }
        for redirection in script.written() {
            let paths = script.paths(&redirection.path, workspace);
            let is_allowed =
                |path: &std::path::PathBuf| self.bounds.is_allowed_by_rule(path, true) && !self.bounds.is_guarded(path);
            if paths.is_none_or(|paths| !paths.iter().all(is_allowed)) {
                let harm = unsaved(&|| script.harms_of_writing(redirection, workspace));
                concerns.extend(harm.or(asks_always.then(|| why_always.to_owned())).map(|why| concern(why, None)));
            }
        }
        concerns
    }

    fn about_harm(&self, harm: &Harm) -> Option<String> {
        match harm {
            Harm::CannotTell => Some("what it runs is known only at run time".to_owned()),
            Harm::Loses(path) => {
                let (lost, why) = (self.coverage)().gap_in_scan(path)?;
                Some(format!("rewind could not restore {}: {why}", self.show(&lost)))
            }
        }
    }
}
