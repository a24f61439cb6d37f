//! Turns a failure on a file into what the model should try next.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::walk::{self, Walk};
use loopwright::{Scope, ToolError, text};

/// How far the search for a near name goes before it settles for what it has.
const MOST_VISITED: usize = 5000;
const NEAR_ENOUGH: f64 = 0.7;
const MOST_NEAR: usize = 3;
const MOST_NEIGHBOURS: usize = 20;

pub(super) fn explain(scope: &Scope, path: &Path, error: &io::Error) -> ToolError {
    let shown = scope.workspace().show(path);
    ToolError::new(match error.kind() {
        ErrorKind::NotFound => format!("{shown} does not exist. {}", alternatives(scope, path)),
        ErrorKind::IsADirectory => format!("{shown} is a folder. Use list_files to see its files, and name one."),
        ErrorKind::NotADirectory => format!("A part of {shown} is a file, not a folder. Give another path."),
        ErrorKind::PermissionDenied => format!("Cannot use {shown}: {error}. Use another file, or tell the user."),
        _ => format!("Cannot use {shown}: {error}."),
    })
}

pub(super) fn binary(scope: &Scope, path: &Path) -> ToolError {
    let shown = scope.workspace().show(path);
    ToolError::new(format!(
        "{shown} is a binary file, or UTF-16 with no byte-order mark. Use bash with a program that knows its format."
    ))
}

/// Names like the missing one anywhere in the workspace, or else what the nearest folder holds.
fn alternatives(scope: &Scope, missing: &Path) -> String {
    let workspace = scope.workspace();
    let name = |path: &Path| text::folded(&path.file_name().unwrap_or_default().to_string_lossy()).to_lowercase();
    let stem = |path: &Path| path.file_stem().map(|stem| stem.to_ascii_lowercase());
    let likeness = |path: &PathBuf| {
        let spelling = strsim::normalized_damerau_levenshtein(&name(path), &name(missing));
        if stem(path) == stem(missing) { spelling.max(NEAR_ENOUGH) } else { spelling }
    };
    let everything =
        Walk::new(scope, workspace.root(), None).entries(None).take(MOST_VISITED).map(ignore::DirEntry::into_path);
    let mut near: Vec<_> = everything.map(|path| (likeness(&path), path)).filter(|it| it.0 >= NEAR_ENOUGH).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    if !near.is_empty() {
        let names: Vec<_> = near.iter().take(MOST_NEAR).map(|(_, path)| workspace.show(path)).collect();
        let look_alike = text::look_alike(&names[0], &workspace.show(missing));
        let difference = look_alike.map(|(_, difference)| format!(" The name has {difference}.")).unwrap_or_default();
        return format!("Did you mean {}?{difference}", names.join(" or "));
    }

    let inside = |folder: &&Path| folder.starts_with(workspace.root()) && folder.is_dir();
    let folder = missing.ancestors().find(inside).unwrap_or(workspace.root());
    let mut entries = Walk::new(scope, folder, None).entries(Some(1));
    let names: Vec<_> = entries.by_ref().take(MOST_NEIGHBOURS).map(|entry| walk::label(scope, &entry)).collect();
    let more = if entries.next().is_some() { ", and more that list_files shows" } else { "" };
    let holds = if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
    format!("The folder `{}` holds {holds}{more}.", workspace.show(folder))
}
