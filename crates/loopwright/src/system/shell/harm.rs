//! A guess at what a script would delete or overwrite. It is needed only where commands cannot be watched.

use std::path::{Path, PathBuf};

use super::{Flow, Invocation, Redirection, Script, Simple, UNKNOWN, is_among};
use crate::base::os::{self, RealPath};
use crate::base::workspace::Workspace;

/// A script that changes folder more often than this could be anywhere.
const MOST_FOLDERS: usize = 32;
const MOST_MATCHES: usize = 10_000;

#[derive(Debug, PartialEq)]
pub(crate) enum Harm {
    /// This path, and all under it, may be lost.
    Loses(PathBuf),
    /// The program's name is worked out at run time.
    CannotTell,
}

impl Script {
    pub fn harms_of(&self, command: &Simple, workspace: &Workspace) -> Vec<Harm> {
        if command.invocations().take(1).any(|first| first.program.contains(UNKNOWN)) {
            return vec![Harm::CannotTell];
        }
        let places = Places::of(self, workspace);
        command.invocations().flat_map(|invocation| harms_of(invocation, &places)).collect()
    }

    pub fn harms_of_writing(&self, redirection: &Redirection, workspace: &Workspace) -> Vec<Harm> {
        match redirection.kind {
            Flow::Overwrite => Places::of(self, workspace).overwritten(&redirection.path),
            Flow::Append | Flow::Read => Vec::new(),
        }
    }

    /// Where `word` could lead, after whichever of the script's `cd`s. `None` if that is not known.
    pub fn paths(&self, word: &str, workspace: &Workspace) -> Option<Vec<PathBuf>> {
        let folders = Places::of(self, workspace).folders.filter(|_| !word.contains([UNKNOWN, '*', '?', '[']))?;
        folders.iter().map(|folder| workspace.resolve(from_folder(folder, word)?).ok()).collect()
    }
}

fn harms_of(invocation: Invocation<'_>, places: &Places<'_>) -> Vec<Harm> {
    let unknown = UNKNOWN.to_string();
    let mut operands = invocation.operands();
    if invocation.is_fed {
        operands.retain(|operand| !is_among(operand, "{} ; +"));
        operands.insert(0, &unknown);
    }
    let overwritten = |words: &[&str]| words.iter().flat_map(|word| places.overwritten(word)).collect();
    let deleted = |words: &[&str]| words.iter().flat_map(|word| places.existing(word)).map(Harm::Loses).collect();
    match (invocation.program, operands.as_slice()) {
        ("rm" | "unlink" | "shred", paths) => deleted(paths),
        ("truncate", paths) => overwritten(paths),
        ("tee", paths) if !invocation.has_option("a", "append") => overwritten(paths),
        ("sed" | "perl", [_, paths @ ..]) if invocation.has_option("i", "in-place") => overwritten(paths),
        ("dd", settings) => {
            overwritten(&settings.iter().filter_map(|setting| setting.strip_prefix("of=")).collect::<Vec<_>>())
        }
        ("rsync", [.., target]) if invocation.has_option("", "delete") => deleted(&[target]),
        ("cp" | "mv" | "install" | "ln" | "rsync", [sources @ .., target]) => {
            let name = |source: &str| source.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned();
            let within = sources.iter().flat_map(|source| places.existing(&format!("{target}/{}", name(source))));
            within.map(Harm::Loses).chain(places.overwritten(target)).collect()
        }
        ("find", _) if invocation.arguments.iter().any(|word| word == "-delete") => {
            let starts: Vec<&str> = invocation
                .arguments
                .iter()
                .map(String::as_str)
                .take_while(|word| !word.starts_with(['-', '(', '!']))
                .collect();
            deleted(if starts.is_empty() { &["."] } else { &starts })
        }
        ("git", _) => match invocation.plain_arguments().first().map_or("", String::as_str) {
            name if name.contains(UNKNOWN) => vec![Harm::CannotTell],
            "clean" if !invocation.has_option("n", "dry-run") && invocation.has_option("xX", "") => deleted(&["."]),
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

/// The folders that a script could be in at any point.
struct Places<'a> {
    workspace: &'a Workspace,
    /// `None` if one of them is not known.
    folders: Option<Vec<PathBuf>>,
}

impl<'a> Places<'a> {
    fn of(script: &Script, workspace: &'a Workspace) -> Self {
        let moves = script.commands.iter().flat_map(|command| command.invocations().take(1));
        let folders = moves.filter(|first| is_among(first.program, "cd pushd")).try_fold(
            vec![workspace.root().to_owned()],
            |mut folders, cd| {
                let target = cd.operands().pop().unwrap_or(".");
                let reached: Vec<_> =
                    folders.iter().filter_map(|folder| workspace.resolve(from_folder(folder, target)?).ok()).collect();
                folders.extend(reached);
                folders.sort();
                folders.dedup();
                (folders.len() <= MOST_FOLDERS && !target.contains([UNKNOWN, '*'])).then_some(folders)
            },
        );
        Self { workspace, folders }
    }

    /// What exists and `word` could name. Where that could be anything, it is the whole workspace.
    fn existing(&self, word: &str) -> Vec<PathBuf> {
        let found = self.matches(word).filter(|_| !word.starts_with(UNKNOWN));
        found.unwrap_or_else(|| vec![self.workspace.root().to_owned()])
    }

    /// The files that writing to `word` could replace.
    fn overwritten(&self, word: &str) -> Vec<Harm> {
        let Some(found) = self.matches(word) else { return vec![Harm::Loses(self.workspace.root().to_owned())] };
        found.iter().filter_map(|path| path.real_path().ok()).filter(|path| path.is_file()).map(Harm::Loses).collect()
    }

    fn matches(&self, word: &str) -> Option<Vec<PathBuf>> {
        let mut found = Vec::new();
        for folder in self.folders.as_ref()? {
            let mut paths = vec![PathBuf::new()];
            for part in from_folder(folder, &word.replace(UNKNOWN, "*"))?.components() {
                paths =
                    paths.iter().flat_map(|path| expand(path, part.as_os_str().to_str().unwrap_or_default())).collect();
                (paths.len() <= MOST_MATCHES).then_some(())?;
            }
            // Deleting a link leaves its target alone, so only the folder is resolved.
            found.extend(paths.iter().filter_map(|path| match path.parent().zip(path.file_name()) {
                Some((folder, name)) if !word.ends_with('/') => Some(folder.real_path().ok()?.join(name)),
                _ => path.real_path().ok(),
            }));
        }
        Some(found)
    }
}

fn from_folder(folder: &Path, word: &str) -> Option<PathBuf> {
    let path = os::spelled_natively(word.as_ref(), folder).ok()?;
    let from_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
    Some(from_home.map_or_else(|| folder.join(&path), |(rest, home)| home.join(rest)))
}

/// The entries of `folder` that `pattern` names, as a shell would match them.
fn expand(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let literal = Some(folder.join(pattern)).filter(|path| path.symlink_metadata().is_ok());
    let glob = globset::Glob::new(pattern).ok().filter(|_| literal.is_none() && pattern.contains(['*', '?', '[']));
    let Some(glob) = glob.map(|glob| glob.compile_matcher()) else { return literal.into_iter().collect() };
    let names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let is_shown = |name: &std::ffi::OsString| pattern.starts_with('.') || !name.as_encoded_bytes().starts_with(b".");
    names.filter(|name| is_shown(name) && glob.is_match(name)).map(|name| folder.join(name)).collect()
}
