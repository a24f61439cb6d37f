//! `@path` in a file of instructions brings that file in.

use std::path::{Path, PathBuf};

use super::super::place::{Place, has_extension};
use super::Instructions;
use super::documents::Document;
use loopwright::os::RealPath;
use loopwright::report::Report;
use loopwright::secrets::is_dotenv;

const DEEPEST: usize = 5;

/// The files that `document` imports. `depth` is how many imports away it is itself.
pub(super) fn of(
    setup: &Instructions,
    place: &Place,
    document: &Document,
    depth: usize,
    report: &mut dyn Report,
) -> Vec<Document> {
    let mut imported = Vec::new();
    let names = if depth == 0 || is_prose(&document.path) { mentions(&document.text) } else { Vec::new() };
    for name in names {
        let mut refuse = |why: &str| report.warn(&document.path, &format!("@{name} is not brought in: {why}"));
        match locate(setup, &document.path, &name) {
            // A person or a package.
            None if !is_prose(Path::new(&name)) => {}
            None => report.left(&document.path, &format!("@{name} is not brought in: there is no such file")),
            Some(_) if depth == DEEPEST => refuse(&format!("imports go only {DEEPEST} deep")),
            Some(path) if !may_import(setup, place, &path) => {
                refuse("it is closed to the model, or outside the project and your agents' settings")
            }
            Some(path) => match Place::own("").read(&path.clone().into()) {
                Ok(text) => imported.push(Document { path, text, when: document.when.clone(), is_extra: true }),
                Err(why) => refuse(&why),
            },
        }
    }
    imported
}

pub(super) fn is_prose(path: &Path) -> bool {
    has_extension(path, "md mdc markdown txt")
}

/// Each line, with whether it is part of a block of code.
fn lines(text: &str) -> impl Iterator<Item = (&str, bool)> {
    let mut open: Option<&str> = None;
    text.lines().map(move |line| {
        let start = line.trim_start();
        let fence = &start[..start.len() - start.trim_start_matches(['`', '~']).len()];
        let was_open = open.is_some();
        match open {
            None if fence.len() >= 3 && !start[fence.len()..].contains('`') => open = Some(fence),
            Some(opening) if fence.starts_with(opening) => open = None,
            _ => {}
        }
        (line, was_open || open.is_some())
    })
}

/// `text` without the HTML comments that stand alone, which are for its maintainers.
pub(super) fn without_comments(text: &str) -> String {
    let (mut kept, mut is_in_comment) = (Vec::new(), false);
    let last_end = text.lines().enumerate().filter(|(_, line)| line.contains("-->")).last().map(|(number, _)| number);
    for (number, (line, is_code)) in lines(text).enumerate() {
        is_in_comment |= !is_code && line.trim_start().starts_with("<!--") && last_end >= Some(number);
        match line.split_once("-->") {
            Some((_, after)) if is_in_comment => {
                kept.push(after);
                is_in_comment = false;
            }
            _ if is_in_comment => {}
            _ => kept.push(line.trim_end()),
        }
    }
    kept.join("\n")
}

/// What follows each `@` that starts a word outside code.
fn mentions(text: &str) -> Vec<String> {
    let prose = lines(text)
        .filter(|(line, is_code)| !is_code && line.contains('@'))
        .flat_map(|(line, _)| line.split('`').step_by(2));
    let mut names: Vec<String> = Vec::new();
    for part in prose.map(|part| part.replace("\\ ", "\0")) {
        let words = part.split(|letter: char| letter.is_whitespace() || "()[]<>\"，。、：（）".contains(letter));
        let found = words.filter_map(|word| word.trim_start_matches(['*', '_', '\'']).strip_prefix('@'));
        let bare = found.map(|name| {
            name.split('#').next().unwrap_or(name).trim_end_matches(['.', ',', ';', ':', '!', '?', '*', '_', '\''])
        });
        names.extend(bare.filter(|name| !name.is_empty()).map(|name| name.replace('\0', " ")));
    }
    names
}

/// A path counts from the file that names it. In Cursor's rules it counts from the project.
fn locate(setup: &Instructions, from: &Path, name: &str) -> Option<PathBuf> {
    if let Some(rest) = name.strip_prefix("~/") {
        return Some(std::env::home_dir()?.join(rest)).filter(|path| path.is_file());
    }
    let real = from.real_path().ok()?;
    let folders = [from.parent()?, real.parent()?, super::project_root(&setup.workspace)];
    let found = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file())?;
    // The folder is resolved, so that `..` hides nothing. The file may still be a link.
    let (folder, file) = (found.parent()?, found.file_name()?);
    let is_plain = found.components().all(|part| part != std::path::Component::ParentDir);
    Some(if is_plain { found.components().collect() } else { folder.real_path().ok()?.join(file) })
}

/// A stranger's file must not reach the user's keys, nor what other projects have left among the user's settings.
fn may_import(setup: &Instructions, importer: &Place, path: &Path) -> bool {
    let Ok(real) = path.real_path() else { return false };
    let is_own_note = |folder: &PathBuf| {
        let forms =
            [path.strip_prefix(folder).ok(), folder.real_path().ok().and_then(|folder| real.strip_prefix(folder).ok())];
        let is_stored = |within: &Path| {
            within.iter().any(|part| ["..", "projects", "memory", "plans", "files"].iter().any(|name| part == *name))
        };
        forms.into_iter().flatten().any(|within| importer.fence.is_none() || !is_stored(within))
    };
    let is_in_project = real.starts_with(super::project_root(&setup.workspace)) && (setup.is_open)(&real);
    !is_dotenv(&real) && (is_in_project || (is_prose(&real) && setup.own.iter().any(is_own_note)))
}
