//! What narrows a run beside its deny rules: rules that ask, lists of the only calls allowed, and ignore files.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::by_name::{Concern, asked_by, beyond};
use super::path_rules::Effect;
use super::requests::only_shortens;
use super::ruling::Case;
use super::{CallPattern, Policy};
use crate::system::shell::{Script, Simple, UNKNOWN};

/// A file such as `.cursorignore`.
#[derive(Debug, Clone)]
pub(crate) struct IgnoreFile {
    pub(super) path: PathBuf,
    patterns: Gitignore,
}

impl IgnoreFile {
    pub(super) fn new(path: PathBuf, text: &str) -> Self {
        let mut builder = GitignoreBuilder::new(path.parent().unwrap_or(&path));
        let _ = builder.case_insensitive(crate::base::os::IGNORES_CASE);
        // As git does, its owners pass over a pattern that is malformed.
        text.lines().for_each(|line| drop(builder.add_line(None, line)));
        Self { patterns: builder.build().unwrap_or_else(|_| Gitignore::empty()), path }
    }
}

impl Policy {
    /// The ignore file that keeps `path` from the model.
    pub(crate) fn ignoring(&self, path: &Path) -> Option<&Path> {
        let fits = |file: &&IgnoreFile| {
            path.starts_with(file.patterns.path())
                && file.patterns.matched_path_or_any_parents(path, path.is_dir()).is_ignore()
        };
        self.ignore_files.iter().find(fits).map(|file| file.path.as_path())
    }
}

impl Case<'_> {
    /// The question that a rule wants asked, or why the call must not run.
    pub(super) fn limits(&self, script: Option<&Script>) -> Result<Option<Concern>, String> {
        // A build must still find what such a file names, which is often `node_modules`.
        let shown =
            script.filter(|script| script.only_reads()).map(|script| script.named_paths(&self.bounds.workspace));
        let shown = shown.into_iter().flatten().map(|(path, _)| path).filter(|path| path.is_file());
        let mut named = self.paths().map(|(path, _)| path.to_owned()).chain(shown);
        if !self.policy.ignore_files.is_empty()
            && let Some((file, path)) = named.find_map(|path| Some((self.policy.ignoring(&path)?, path)))
        {
            return Err(format!(
                "The user keeps {} from you with {}. Go on without it.",
                self.show(&path),
                self.show(file)
            ));
        }
        for list in &self.policy.only {
            let rules: Vec<&CallPattern> = list.iter().filter(|rule| rule.names(&self.call.name)).collect();
            if !rules.is_empty() && !self.is_within(&rules, script) {
                return Err(beyond(&rules));
            }
        }
        let asking = self.policy.asked.iter().find(|rule| rule.may_fit(self.call, &self.bounds.workspace));
        Ok(asking.map(asked_by))
    }

    fn is_within(&self, rules: &[&CallPattern], script: Option<&Script>) -> bool {
        let allows_command = |command: &Simple| {
            let is_plain = command.words.first().is_none_or(|program| !program.contains(UNKNOWN));
            is_plain && (only_shortens(command) || rules.iter().any(|rule| rule.fits_command(&command.text())))
        };
        let allows_path = |(path, _): (&Path, bool)| {
            let mut patterns = rules.iter().flat_map(|rule| rule.path_patterns(&self.bounds.workspace, Effect::Grants));
            patterns.any(|pattern| pattern.covers(path))
        };
        let allows_texts = |rule: &&CallPattern| match CallPattern::subject_of(self.call) {
            Some(name) => rule.fits_name(&self.call.name, name),
            None => Some(rule.fits_texts(self.call, self.access))
                .is_some_and(|fits| !fits.is_empty() && !fits.contains(&false)),
        };
        match &self.access.runs {
            _ if rules.iter().any(|rule| rule.covers_all_of(&self.call.name)) => true,
            Some(_) => script
                .is_some_and(|script| script.written().next().is_none() && script.commands.iter().all(allows_command)),
            None if rules.iter().all(|rule| rule.is_about_files()) => self.paths().all(allows_path),
            None => rules.iter().any(allows_texts),
        }
    }
}
