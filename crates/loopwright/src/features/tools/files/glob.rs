//! The `glob` argument of `list_files` and `search_files`.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use loopwright::text::composed;
use loopwright::{Scope, ToolError};

#[derive(Clone)]
pub(super) struct Glob {
    pub pattern: String,
    matcher: GlobMatcher,
    /// Models write a glob from the folder, from the workspace or from the root of the disk.
    bases: [PathBuf; 3],
}

impl Glob {
    /// For files under `folder`. An empty pattern is none, and one that starts with `!` fits all that the rest does not.
    pub fn new(pattern: Option<&str>, scope: &Scope, folder: &Path) -> Result<Option<Self>, ToolError> {
        let Some(pattern) = pattern.map(str::trim).filter(|pattern| !pattern.is_empty()) else { return Ok(None) };
        let bare = pattern.trim_start_matches('!').trim_end_matches('/');
        let anchored = if bare.contains('/') { bare.trim_start_matches("./").to_owned() } else { format!("**/{bare}") };
        let glob = GlobBuilder::new(&composed(&anchored)).literal_separator(true).build().map_err(|error| {
            ToolError::new(format!("Bad glob: {}. Write one like *.py or src/**/*.rs.", error.kind()))
        })?;
        let bases = [folder, scope.workspace().root(), Path::new("")].map(Path::to_owned);
        Ok(Some(Self { pattern: pattern.to_owned(), matcher: glob.compile_matcher(), bases }))
    }

    pub fn fits(&self, path: &Path) -> bool {
        let is_match = |relative: &Path| self.matcher.is_match(&*composed(&relative.to_string_lossy()));
        let fits_from = |base| path.strip_prefix(base).is_ok_and(is_match);
        self.bases.iter().any(fits_from) != self.pattern.starts_with('!')
    }
}
