//! Facts that outlast a run, one Markdown file each.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::place::{Found, Place};
use super::project_root;
use loopwright::storage::write_private;
use loopwright::text::best_matches;
use loopwright::text::{fingerprint, one_line};
use loopwright::{Scope, Tool, ToolError, Workspace};

const LONGEST_FACT: usize = 4_000;
const LONGEST_INDEX: usize = 2_000;
const LONGEST_LINE: usize = 240;

/// One project's memory. The user can read, edit and delete its files.
#[derive(Debug, Clone)]
pub struct Memory(Arc<Path>);

#[derive(Deserialize, JsonSchema)]
struct Fact {
    text: String,
    /// Replaces the fact with this topic
    topic: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    query: String,
}

impl Memory {
    /// The memory in `folder`, which is made when the first fact is saved.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into().into())
    }

    /// The memory of the project that holds `workspace`, in its own subfolder of `memories`. The work trees of a
    /// repository share one.
    pub fn of_project(memories: &Path, workspace: &Workspace) -> Self {
        let of = |root: &Path| {
            let name = slug(&root.file_name().unwrap_or_default().to_string_lossy());
            Self::at(memories.join(format!("{name}-{}", fingerprint(root.as_os_str().as_encoded_bytes()))))
        };
        let own = of(project_root(workspace));
        match loopwright::git::main_work_tree(project_root(workspace)).map(|main| of(&main)) {
            Some(shared) if shared.take_over(&own).is_ok() => shared,
            _ => own,
        }
    }

    /// Moves here the facts of a work tree that had a memory of its own. None replaces another.
    fn take_over(&self, old: &Self) -> std::io::Result<()> {
        for file in old.folder().read_dir().into_iter().flatten() {
            let path = file?.path();
            let mut new = self.folder().join(path.file_name().unwrap_or_default());
            if new.exists() {
                let mark = fingerprint(path.as_os_str().as_encoded_bytes());
                new.set_file_name(format!("{}-{}.md", new.file_stem().unwrap_or_default().display(), &mark[..6]));
            }
            loopwright::storage::private_folder(self.folder())?;
            std::fs::rename(path, new)?;
        }
        Ok(())
    }

    /// Where its files are.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Each fact with its topic, the latest first.
    pub fn facts(&self) -> Vec<(String, String)> {
        let place = Place::own(self.folder());
        let mut files = place.files("md");
        files.sort_by_cached_key(|file| std::cmp::Reverse(file.path.metadata().and_then(|file| file.modified()).ok()));
        let fact = |file: &Found| {
            Some((file.path.file_stem()?.to_str()?.to_owned(), place.read(file).ok()?.trim().to_owned()))
        };
        files.iter().filter_map(fact).filter(|(_, text)| !text.is_empty()).collect()
    }

    /// A section for the prompt with the latest facts, of at most about 2 KB.
    pub fn index(&self) -> String {
        let (lines, is_whole) = self.listed();
        let rest = if is_whole { "" } else { "\nThere is more: search it with `recall`." };
        if lines.is_empty() { lines } else { format!("Known facts about this project, the latest first:{lines}{rest}") }
    }

    fn listed(&self) -> (String, bool) {
        let (mut lines, mut is_whole) = (String::new(), true);
        for (topic, text) in self.facts() {
            if lines.len() > LONGEST_INDEX - LONGEST_LINE {
                return (lines, false);
            }
            is_whole &= text.len() <= LONGEST_LINE;
            lines += &format!("\n- [{topic}] {}", one_line(&text, LONGEST_LINE));
        }
        (lines, is_whole)
    }

    /// The tool `remember`.
    pub fn remember(&self) -> Tool {
        let memory = self.clone();
        let save = move |fact, scope: Scope| std::future::ready(memory.save(fact, &scope));
        Tool::scoped("remember", "Save a fact about this project for later runs.", save)
    }

    /// The tool `recall`, if the index does not hold everything.
    pub fn recall(&self) -> Option<Tool> {
        let memory = self.clone();
        let search = move |Search { query }| {
            let facts = memory.facts();
            let found = best_matches(&query, facts.iter(), |(topic, text)| (topic, text));
            let lines: Vec<String> = found.iter().take(8).map(|(topic, text)| format!("[{topic}] {text}")).collect();
            std::future::ready(Ok(if lines.is_empty() {
                "Nothing fits those words.".to_owned()
            } else {
                lines.join("\n")
            }))
        };
        (!self.listed().1).then(|| Tool::new("recall", "Search what you remember of this project.", search).read_only())
    }

    fn save(&self, Fact { text, topic }: Fact, scope: &Scope) -> Result<String, ToolError> {
        let (text, facts) = (scope.secrets().redact(text.trim().to_owned()), self.facts());
        if text.is_empty() || text.len() > LONGEST_FACT {
            return Err(ToolError::new(format!("A fact has 1 to {LONGEST_FACT} bytes. Save the gist.")));
        }
        let given = topic.map(|topic| slug(&scope.secrets().redact(topic))).filter(|topic| !topic.is_empty());
        let is_old_version = |(known, old): &&(String, String)| match &given {
            Some(given) => slug(known) == *given,
            None => says_the_same(old, &text),
        };
        let old = facts.iter().find(is_old_version);
        let topic = old.map(|(topic, _)| topic.clone()).or(given).unwrap_or_else(|| fresh_topic(&text, &facts));

        write_private(&self.folder().join(format!("{topic}.md")), format!("{text}\n").as_bytes())?;

        let related = best_matches(&text, facts.iter(), |(topic, text)| (topic, text)).first().copied();
        Ok(match (old, related) {
            (Some((_, old)), _) => format!("Saved as [{topic}], in place of: {}", one_line(old, LONGEST_LINE)),
            (None, Some((other, its))) => format!(
                "Saved as [{topic}]. If that outdates [{other}] \"{}\", save the right text under that topic too.",
                one_line(its, LONGEST_LINE)
            ),
            (None, None) => format!("Saved as [{topic}]."),
        })
    }
}

/// Whether two facts differ at most in a figure at their end, as in "the port is 80" and "the port is 8080".
fn says_the_same(old: &str, new: &str) -> bool {
    let words =
        |text: &str| text.to_lowercase().trim_end_matches(['.', '。']).split_whitespace().map(str::to_owned).collect();
    let (old, new): (Vec<String>, Vec<String>) = (words(old), words(new));
    let is_figure = |word: &String| word.contains(|letter: char| letter.is_ascii_digit());
    match (old.split_last(), new.split_last()) {
        (Some((was, before)), Some((is, start))) => {
            before == start && (was == is || (start.len() > 1 && is_figure(was) && is_figure(is)))
        }
        _ => false,
    }
}

fn fresh_topic(text: &str, facts: &[(String, String)]) -> String {
    let plain = slug(&text.split_whitespace().take(4).collect::<Vec<_>>().join(" "));
    let is_free = !plain.is_empty() && facts.iter().all(|(topic, _)| slug(topic) != plain);
    if is_free { plain } else { format!("{plain}-{}", &fingerprint(text.as_bytes())[..6]) }
}

/// A safe name for a file.
fn slug(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(48).collect()
}
