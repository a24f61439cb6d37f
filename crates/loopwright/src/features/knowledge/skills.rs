//! Agent Skills: folders with a `SKILL.md`. Only names and descriptions are in the prompt until one is loaded.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Place, skipped};
use crate::features::front_matter;
use loopwright::text::one_line;
use loopwright::{Scope, Tool, ToolError};

const LONGEST_INDEX: usize = 16_000;
const MOST_FILES_NAMED: usize = 30;

/// One skill.
#[derive(Debug, Clone)]
pub struct Skill {
    /// What it is loaded by.
    pub name: String,
    /// When to use it.
    pub description: String,
    body: String,
    place: Place,
}

impl Skill {
    /// Its folder, if it is one of the user's own. Tools need [leave to read](loopwright::Policy::allow_read) that.
    pub fn own_folder(&self) -> Option<&Path> {
        self.place.fence.is_none().then_some(&self.place.folder)
    }

    /// Its instructions, and the names of its other files.
    pub fn text(&self) -> String {
        let folder = &self.place.folder;
        let entries = ignore::WalkBuilder::new(folder).parents(false).sort_by_file_name(Ord::cmp).build().flatten();
        let files =
            entries.filter(|entry| entry.path().is_file() && !entry.file_name().eq_ignore_ascii_case("SKILL.md"));
        let names = files.filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.display().to_string()));
        match names.take(MOST_FILES_NAMED).collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => self.body.clone(),
            names => format!("{}\n\nThis skill's files are in {}: {names}", self.body, folder.display()),
        }
    }

    fn read(place: Place, file: &Path) -> Result<Self, String> {
        let (fields, body) = front_matter::split(&place.read(file)?).map_err(|why| skipped(file, &why))?;
        let folder = place.folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self {
            name: one_line(&fields.text("name").unwrap_or(folder), 64),
            description: one_line(&fields.required("description").map_err(|why| skipped(file, &why))?, 1_024),
            body: body.trim().to_owned(),
            place,
        })
    }
}

/// The skills that were found.
#[derive(Debug, Clone, Default)]
pub struct Skills(Arc<[Skill]>);

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    name: String,
    /// One of its other files
    file: Option<String>,
}

impl Skills {
    /// The skills in the subfolders of `places`. Of two with one name, the earlier counts.
    pub fn find(places: &[Place], problems: &mut Vec<String>) -> Self {
        let mut skills: Vec<Skill> = Vec::new();
        let folders =
            places.iter().flat_map(|place| place.entries().into_iter().map(|folder| Place { folder, ..place.clone() }));
        for place in folders {
            match place.find(&["SKILL.md"]).map(|file| Skill::read(place, &file)) {
                Some(Ok(skill)) if !skills.iter().any(|known| known.name.eq_ignore_ascii_case(&skill.name)) => {
                    skills.push(skill)
                }
                Some(Err(problem)) => problems.push(problem),
                _ => {}
            }
        }
        Self(skills.into())
    }

    /// All of them.
    pub fn all(&self) -> &[Skill] {
        &self.0
    }

    /// The one of this name.
    pub fn get(&self, name: &str) -> Option<&Skill> {
        self.0.iter().find(|skill| skill.name.eq_ignore_ascii_case(name.trim()))
    }

    /// The tool `load_skill`, whose description lists them. `None` if there are none.
    pub fn tool(&self) -> Option<Tool> {
        let share = LONGEST_INDEX.checked_div(self.0.len())?;
        let index: String =
            self.0.iter().map(|skill| format!("\n- {}: {}", skill.name, one_line(&skill.description, share))).collect();
        let (description, skills) =
            (format!("Load a skill's instructions before a task that it fits:{index}"), self.clone());
        let load = move |arguments, scope: Scope| std::future::ready(skills.load(arguments, &scope));
        Some(Tool::scoped("load_skill", &description, load).read_only())
    }

    fn load(&self, Arguments { name, file }: Arguments, scope: &Scope) -> Result<String, ToolError> {
        let unknown =
            || ToolError::new(format!("There is no skill named {name}. Use one from this tool's description."));
        let skill = self.get(&name).ok_or_else(unknown)?;
        let Some(file) = file.filter(|file| !file.trim().is_empty()) else {
            let text = skill.text();
            scope.pin(&format!("the skill {}", skill.name), &text);
            return Ok(text);
        };
        let folder = skill.place.folder.canonicalize()?;
        let path = folder.join(&file).canonicalize().ok().filter(|path| path.starts_with(&folder));
        let path = path.filter(|path| skill.place.fence.is_none() || scope.may_read(path));
        let missing =
            || ToolError::new(format!("The skill has no file {file}. Load it without `file` to see its files."));
        skill.place.read(&path.ok_or_else(missing)?).map_err(ToolError::new)
    }
}
