//! `list_files`: one folder, or everything under it that matches a glob.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use loopwright::Access;
use schemars::JsonSchema;
use serde::Deserialize;

use super::walk::{self, Listing};
use super::{advice, resolve};
use crate::features::tools::blocking;
use loopwright::{Scope, Tool, ToolError};

const MOST_ENTRIES: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
struct Arguments {
    #[serde(alias = "path")]
    directory: Option<String>,
    /// Like *.py; also looks in subfolders
    #[serde(alias = "pattern")]
    glob: Option<String>,
}

impl Arguments {
    fn directory(&self) -> &str {
        self.directory.as_deref().unwrap_or(".")
    }
}

/// Lists a folder, leaving out what git ignores.
pub fn list_files() -> Tool {
    blocking::tool("list_files", "List the files in a folder.", list)
        .access(|arguments: Arguments, workspace| Ok(Access::reads(resolve(workspace, arguments.directory())?)))
}

fn list(arguments: Arguments, scope: &Scope) -> Result<String, ToolError> {
    let folder = resolve(scope.workspace(), arguments.directory())?;
    if !folder.is_file() {
        // The walk passes over what it cannot open, which would make a missing folder look empty.
        folder.read_dir().map_err(|error| advice::explain(scope, &folder, &error))?;
    }
    let pattern = arguments.glob.as_deref().map(str::trim).filter(|pattern| !pattern.is_empty());
    let glob = pattern.map(compile).transpose()?;
    // Models write a glob from the folder, from the workspace or from the root of the disk.
    let bases = [&folder, scope.workspace().root(), Path::new("")];
    let matches = |glob: &GlobMatcher, path: &Path| {
        bases.iter().any(|base| path.strip_prefix(base).is_ok_and(|relative| glob.is_match(relative)))
    };

    let mut listing = Listing::new(scope, MOST_ENTRIES);
    for entry in walk::entries(scope, &folder, glob.is_none().then_some(1)) {
        let wanted = glob.as_ref().is_none_or(|glob| matches(glob, entry.path()));
        if wanted && !listing.push(walk::label(scope, &entry)) {
            break;
        }
    }
    blocking::check_stop(scope)?;
    Ok(listing.finish("Give a narrower directory or glob.").unwrap_or_else(|| {
        let matching = pattern.map(|pattern| format!(" matching {pattern}")).unwrap_or_default();
        format!("No files{matching} in `{}`, apart from any that git ignores.", scope.workspace().show(&folder))
    }))
}

fn compile(pattern: &str) -> Result<GlobMatcher, ToolError> {
    let pattern = pattern.trim_end_matches('/');
    let anchored =
        if pattern.contains('/') { pattern.trim_start_matches("./").to_owned() } else { format!("**/{pattern}") };
    match GlobBuilder::new(&anchored).literal_separator(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => Err(ToolError::new(format!("Bad glob: {}. Write one like *.py or src/**/*.rs.", error.kind()))),
    }
}
