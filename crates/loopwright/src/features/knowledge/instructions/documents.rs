//! Which files of a folder hold instructions, and when each applies.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};

use super::super::place::{Found, Place};
use super::{Instructions, imports};
use crate::features::front_matter::{self, Fields};
use loopwright::os::RealPath;
use loopwright::report::Report;
use loopwright::text::{is_among, one_line};

const OVERRIDE: &str = "AGENTS.override.md";
const AGENTS: &str = "AGENTS.md";
const OTHERS_FILES: &str = "CLAUDE.md .claude/CLAUDE.md CLAUDE.local.md GEMINI.md .github/copilot-instructions.md \
                            .cursorrules .clinerules .windsurfrules .roorules";
const OTHERS_FOLDERS: &str =
    ".claude/rules .cursor/rules .github/instructions .clinerules .cline/rules .windsurf/rules .roo/rules";
/// In a folder of the user's own settings.
const OWN_FILES: &str = "CLAUDE.md GEMINI.md copilot-instructions.md";
const OWN_FOLDERS: &str = "rules Rules instructions";
/// A shorter paragraph, such as a heading, can be the same by chance.
const SHORTEST_REPEAT: usize = 30;

#[derive(Clone)]
pub(super) struct Document {
    pub path: PathBuf,
    pub text: String,
    pub when: When,
    /// A rule or an import, which gives way to the main files where room is short.
    pub is_extra: bool,
}

#[derive(Clone)]
pub(super) enum When {
    Always,
    /// For work on files that fit, counted from the folder.
    Files(PathBuf, GlobSet),
    /// The model is told what it is for, and reads it if need be.
    Relevant(String),
}

/// Reads folders in turn, and leaves out what an earlier file has said. Tools often write one text for each agent.
#[derive(Clone, Default)]
pub(super) struct Reader {
    pub documents: Vec<Document>,
    /// The real paths of the files that always apply.
    given: HashSet<PathBuf>,
    /// Their paragraphs, each with the first file that has it.
    said: HashMap<String, PathBuf>,
}

impl Reader {
    pub fn read_folder(&mut self, setup: &Instructions, place: &Place, report: &mut dyn Report) {
        let (files, folders) = match (&place.fence, setup.reads_other_agents) {
            (_, false) => ("", ""),
            (None, true) => (OWN_FILES, OWN_FOLDERS),
            (Some(_), true) => (OTHERS_FILES, OTHERS_FOLDERS),
        };
        let more = setup.more_names.iter().map(String::as_str).filter(|name| *name != AGENTS);
        let files: Vec<&str> = [OVERRIDE, AGENTS].into_iter().chain(files.split_whitespace()).chain(more).collect();
        self.read(setup, place, &files, folders, report);
    }

    /// For a folder between the user's home and the project.
    pub fn read_above(&mut self, setup: &Instructions, folder: &Path, report: &mut dyn Report) {
        let place = Place { folder: folder.to_owned(), fence: Some(folder.to_owned()) };
        self.read(setup, &place, &["CLAUDE.md", "CLAUDE.local.md"], "", report);
    }

    fn read(&mut self, setup: &Instructions, place: &Place, files: &[&str], folders: &str, report: &mut dyn Report) {
        let present: Vec<_> =
            place.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
        // In any letter case, but the exact spelling first.
        let find = |name: &str| {
            let (first, rest) = name.split_once('/').unwrap_or((name, ""));
            let own =
                present.iter().filter(|own| own.eq_ignore_ascii_case(first)).min_by_key(|own| (*own != first, *own))?;
            let path = if rest.is_empty() { place.folder.join(own) } else { place.folder.join(own).join(rest) };
            path.symlink_metadata().is_ok().then_some(path)
        };

        let mut is_overridden = false;
        for &name in files {
            let Some(path) = find(name).filter(|path| !path.is_dir()) else { continue };
            match place.read(&path.clone().into()) {
                Ok(_) if name == AGENTS && is_overridden => report.left(&path, &format!("{OVERRIDE} takes its place")),
                Ok(_) if setup.more_names.iter().any(|more| more == name) && !(setup.is_open)(&path) => {
                    report.warn(&path, "it is closed to the model");
                }
                Ok(text) => {
                    is_overridden |= name == OVERRIDE && !text.trim().is_empty();
                    self.add(setup, place, Document { path, text, when: When::Always, is_extra: false }, report);
                }
                Err(why) => report.warn(&path, &why),
            }
        }
        let mut folders: Vec<PathBuf> = folders.split_whitespace().filter_map(find).collect();
        folders.dedup();
        let base = if place.fence.is_some() { &place.folder } else { super::project_root(&setup.workspace) };
        for rules in folders.iter().map(|folder| place.join(folder)) {
            for file in rules.files("md mdc txt").into_iter().filter(|file| is_a_rule(&file.path, &rules.folder)) {
                match rule(&rules, &file, base) {
                    Ok(Some(document)) => self.add(setup, place, document, report),
                    Ok(None) => report.left(&file.path, "it applies only where you name it, as with @ in the chat"),
                    Err(why) => report.warn(&file.path, &why),
                }
            }
        }
    }

    /// Adds a document, and then all that it imports.
    fn add(&mut self, setup: &Instructions, place: &Place, first: Document, report: &mut dyn Report) {
        let (mut open, mut visited) = (vec![(first, 0)], HashSet::new());
        while let Some((mut document, depth)) = open.pop() {
            let path = document.path.clone();
            let real = path.real_path().unwrap_or(path.clone());
            if setup.excluded.is_match(&path) || setup.excluded.is_match(&real) {
                report.left(&path, "your settings exclude it");
            } else if self.given.contains(&real) || !visited.insert(real.clone()) {
                if depth == 0 && real != path {
                    report.left(&path, "it is a link to a file that is already read");
                }
            } else {
                document.text = if depth == 0 || imports::is_prose(&path) {
                    imports::without_comments(&document.text)
                } else {
                    document.text
                };
                let imported = match document.when {
                    When::Relevant(_) => Vec::new(),
                    _ => imports::of(setup, place, &document, depth, report),
                };
                open.extend(imported.into_iter().rev().map(|import| (import, depth + 1)));
                self.keep(document, real, report);
            }
        }
    }

    fn keep(&mut self, mut document: Document, real: PathBuf, report: &mut dyn Report) {
        let paragraphs: Vec<&str> = document
            .text
            .split("\n\n")
            .map(|one| one.trim_matches('\n').trim_end())
            .filter(|one| !one.is_empty())
            .collect();
        let (old, new): (Vec<&str>, Vec<&str>) =
            paragraphs.iter().partition(|paragraph| self.said.contains_key(**paragraph));
        let earlier =
            old.iter().max_by_key(|paragraph| paragraph.len()).map(|longest| self.said[*longest].display().to_string());
        let mut taken = match &document.when {
            When::Always => "instructions".to_owned(),
            When::Files(..) => "instructions, for work on the files that it names".to_owned(),
            When::Relevant(_) => "its description, so that the model reads it when it fits".to_owned(),
        };
        let text = match earlier {
            None if new.is_empty() => return report.left(&document.path, "it is empty"),
            Some(earlier) if new.is_empty() => {
                return report.left(&document.path, &format!("it only repeats {earlier}"));
            }
            Some(earlier) if old.concat().len() > new.concat().len() => {
                taken += &format!(", but for what repeats {earlier}");
                let is_kept =
                    |paragraph: &&str| paragraph.len() < SHORTEST_REPEAT || !self.said.contains_key(*paragraph);
                paragraphs.iter().copied().filter(is_kept).collect::<Vec<_>>().join("\n\n")
            }
            _ => document.text.trim().to_owned(),
        };
        if let When::Always = document.when {
            self.given.insert(real);
            self.said.extend(new.into_iter().map(|paragraph| (paragraph.to_owned(), document.path.clone())));
        }
        report.taken(&document.path, &taken);
        document.text = text;
        self.documents.push(document);
    }
}

/// Cline keeps its workflows, hooks and skills among its rules.
fn is_a_rule(path: &Path, folder: &Path) -> bool {
    let first = path.strip_prefix(folder).ok().and_then(|within| within.iter().next()).unwrap_or_default();
    let is_other = folder.ends_with(".clinerules") && is_among(&first.to_string_lossy(), "workflows hooks skills");
    !is_other && !path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("README"))
}

/// `None` for a rule that its owner applies by hand.
fn rule(place: &Place, file: &Found, base: &Path) -> Result<Option<Document>, String> {
    let text = place.read(file)?;
    let (fields, body) = front_matter::split(&text)?;
    let when = match &fields {
        None => Some(When::Always),
        Some(fields) => when(fields, base, place)?,
    };
    Ok(when.map(|when| Document { path: file.path.clone(), text: body.to_owned(), when, is_extra: true }))
}

fn when(fields: &Fields, base: &Path, place: &Place) -> Result<Option<When>, String> {
    let trigger = fields.text("trigger").unwrap_or_default();
    let globs = ["paths", "globs", "applyto"].into_iter().find_map(|field| Some((field, fields.list(field)?)));
    let globs = globs.filter(|(field, globs)| *field == "paths" || !globs.is_empty());
    // Cursor's and Copilot's rules apply only where they say so, and the others' unless they say otherwise.
    let is_opt_in = place.belongs_to(".cursor .github .copilot") || !trigger.is_empty();
    Ok(match globs {
        _ if fields.flag("alwaysapply") == Some(true) || trigger == "always_on" => Some(When::Always),
        _ if trigger == "manual" => None,
        Some((_, globs)) if globs.iter().any(|glob| is_among(glob, "** **/*")) => Some(When::Always),
        Some((field, globs)) => Some(When::Files(base.to_owned(), glob_set(&globs, field != "paths")?)),
        None if is_opt_in || fields.has("alwaysapply") => {
            fields.text("description").map(|about| When::Relevant(one_line(&about, 300)))
        }
        None => Some(When::Always),
    })
}

/// Each glob fits files, or a folder with all in it.
fn glob_set(globs: &[String], names_fit_anywhere: bool) -> Result<GlobSet, String> {
    let forms = globs.iter().filter(|glob| !glob.starts_with('!')).flat_map(|glob| {
        let glob = glob.trim_start_matches("./").trim_matches('/');
        let glob = if names_fit_anywhere && !glob.contains('/') { format!("**/{glob}") } else { glob.to_owned() };
        [format!("{glob}/**"), glob]
    });
    let globs: Result<Vec<_>, _> = forms.map(|glob| GlobBuilder::new(&glob).literal_separator(true).build()).collect();
    globs.and_then(GlobSet::new).map_err(|error| format!("one of its globs is malformed ({}); fix it", error.kind()))
}
