//! `list_files`: one folder, or everything under it that matches a glob.

use ignore::DirEntry;
use loopwright::Access;
use schemars::JsonSchema;
use serde::Deserialize;

use super::glob::Glob;
use super::walk::{self, Walk};
use super::{advice, gather, resolve};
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

/// Lists a folder, and says what it has left out, such as what git ignores.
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
    let glob = Glob::new(arguments.glob.as_deref(), scope, &folder)?;
    let walk = Walk::new(scope, &folder, glob.clone());
    let label = |entry: &DirEntry| walk::label(scope, entry);
    let lines = match &glob {
        None => walk.entries(Some(1)).take(MOST_ENTRIES + 1).map(|entry| label(&entry)).collect(),
        Some(glob) => gather::lines(&walk, MOST_ENTRIES, || {
            |entry: &DirEntry| {
                let is_wanted = (entry.depth() > 0 || !walk::is_folder(entry)) && glob.fits(entry.path());
                is_wanted.then(|| label(entry)).into_iter().collect()
            }
        }),
    };
    blocking::check_stop(scope)?;
    Ok(walk.listing(lines, MOST_ENTRIES, "Give a narrower directory or glob.", || {
        let matching = glob.map(|glob| format!(" matching {}", glob.pattern)).unwrap_or_default();
        format!("No files{matching} in `{}`.", scope.workspace().show(&folder))
    }))
}
