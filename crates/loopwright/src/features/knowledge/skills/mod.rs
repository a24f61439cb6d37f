//! Agent Skills, which are folders with a `SKILL.md`, and slash commands, which are single files. Only names and
//! descriptions are in the prompt until one is loaded.

mod arguments;
mod in_use;
mod skill;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

pub use skill::Skill;

use super::place::{Found, Place, is_readme, stem};
use crate::features::menu;
use loopwright::os::RealPath;
use loopwright::report::{Finding, Report};
use loopwright::{Guardrail, Prompt, Scope, Tool, ToolError, text};

/// The skills and commands that were found.
#[derive(Debug, Clone, Default)]
pub struct Skills(Arc<Vec<Skill>>);

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    name: String,
    /// One of its other files
    file: Option<String>,
    /// What the user would type after its name
    arguments: Option<String>,
}

impl Skills {
    /// The skills in the subfolders of `places`, at any depth. Of two with one name, the earlier counts.
    pub fn find(places: &[Place], report: &mut dyn Report) -> Self {
        let mut files = Vec::new();
        for place in places {
            place.visit(&mut |present| {
                let is_skill =
                    |file: &Found| file.path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"));
                let found = present.into_iter().filter(is_skill).min_by(|one, other| one.path.cmp(&other.path));
                // What lies below a skill is its own.
                let goes_on = found.as_ref().is_none_or(|file| file.path.parent() == Some(&place.folder));
                files.extend(found.map(|file| (place, file, None)));
                goes_on
            });
        }
        Self::default().with(files, report)
    }

    /// These, and the commands in the files of `places`. One in a subfolder is named `FOLDER:NAME`.
    pub fn and_commands(self, places: &[Place], report: &mut dyn Report) -> Self {
        let files = places.iter().flat_map(|place| {
            place.files("md toml").into_iter().filter(|file| !is_readme(&file.path)).map(move |file| {
                let within = file.path.parent().and_then(|folder| folder.strip_prefix(&place.folder).ok());
                let folders = within.into_iter().flatten().map(|folder| folder.to_string_lossy().into_owned());
                let name = folders.chain([stem(&file.path)]).collect::<Vec<_>>().join(":").replace(' ', "-");
                (place, file, Some(name))
            })
        });
        self.with(files.collect(), report)
    }

    fn with(self, files: Vec<(&Place, Found, Option<String>)>, report: &mut dyn Report) -> Self {
        let mut skills = Arc::unwrap_or_clone(self.0);
        let mut by_name: HashMap<String, usize> =
            skills.iter().map(|skill| skill.name.to_lowercase()).zip(0..).collect();
        for (place, file, command) in files {
            let (mut notes, path) = (Vec::new(), &file.path);
            let mut note = |fate, text: &str| notes.push(Finding { path: path.clone(), fate, text: text.to_owned() });
            match Skill::read(place, &file, command, &mut note) {
                Ok(skill) if let Some(&first) = by_name.get(&skill.name.to_lowercase()) => {
                    report.left(path, &format!("{} is already in {}", skill.name, skills[first].file.display()));
                }
                Ok(mut skill) => {
                    skill.is_for_the_model &= skill.is_command || !is_explicit_only(skill.folder());
                    let kind = if skill.is_command { "the command /" } else { "the skill " };
                    let only = if skill.is_command || skill.is_for_the_model { "" } else { ", only when you type it" };
                    report.taken(path, &format!("{kind}{}{only}", skill.name));
                    notes.into_iter().for_each(|note| report.add(note));
                    by_name.insert(skill.name.to_lowercase(), skills.len());
                    skills.push(skill);
                }
                Err(why) => report.warn(path, &why),
            }
        }
        Self(skills.into())
    }

    /// These, as `change` leaves each. It is given the skill's file too.
    pub fn adjusted(self, mut change: impl FnMut(&mut Skill, &Path)) -> Self {
        let mut skills = Arc::unwrap_or_clone(self.0);
        skills.iter_mut().for_each(|skill| change(skill, &skill.file.clone()));
        Self(skills.into())
    }

    /// All of them.
    pub fn all(&self) -> &[Skill] {
        &self.0
    }

    /// The one of this name.
    pub fn get(&self, name: &str) -> Option<&Skill> {
        let name = name.trim().trim_start_matches('/').replace('/', ":").replace(' ', "-");
        let by_alias = || self.0.iter().find(|skill| skill.alias.eq_ignore_ascii_case(&name));
        self.0.iter().find(|skill| skill.name.eq_ignore_ascii_case(&name)).or_else(by_alias)
    }

    /// The prompt that `/NAME WORDS` stands for, if the user may type that.
    pub fn prompt(&self, name: &str, words: &str) -> Option<Prompt> {
        let skill = self.get(name).filter(|skill| skill.is_for_the_user)?;
        let task = format!("Follow the attached skill {}.\n{}", skill.name, words.trim());
        Some(Prompt::new(task.trim_end()).attach(label(skill), skill.text_with(words.trim())))
    }

    /// What enforces `disallowed-tools` while a skill is in use. `None` if no skill forbids anything.
    pub fn restrictions(&self) -> Option<impl Guardrail + use<>> {
        self.0.iter().any(in_use::restricts).then(|| in_use::Restrictions(self.clone()))
    }

    /// The tool `load_skill`, whose description lists them. `None` if there are none for the model.
    pub fn tool(&self) -> Option<Tool> {
        self.tool_for(u64::MAX)
    }

    /// As [`tool`](Self::tool), for a model with this window. Those that it has no room to list are found by keywords.
    pub fn tool_for(&self, window: u64) -> Option<Tool> {
        let listed = Some(self.listed()).filter(|listed| !listed.is_empty())?;
        let (menu, skills) = (menu::of(&listed, menu::room(window), 1_024, "name"), self.clone());
        let load = move |arguments, scope: Scope| std::future::ready(skills.load(arguments, &scope));
        let description = format!("Load a skill's instructions before a task that it fits:{menu}");
        Some(Tool::scoped("load_skill", &description, load).read_only())
    }

    fn listed(&self) -> Vec<(&str, &str)> {
        self.0.iter().filter(|skill| skill.is_for_the_model).map(|skill| (&*skill.name, &*skill.description)).collect()
    }

    fn load(&self, Arguments { name, file, arguments }: Arguments, scope: &Scope) -> Result<String, ToolError> {
        let Some(skill) = self.get(&name) else {
            let found =
                menu::search(&self.listed(), &name).map(|lines| format!("Load one of these by its name:{lines}"));
            return found
                .ok_or_else(|| ToolError::new(format!("There is no skill named {name}, nor one for those words.")));
        };
        let Some(file) = file.filter(|file| !file.trim().is_empty()) else {
            if !skill.is_for_the_model {
                return Err(ToolError::new(format!("Only the user can start that skill, by typing /{}.", skill.name)));
            }
            let text = arguments.map_or_else(|| skill.text(), |words| skill.text_with(&words));
            scope.pin(&format!("the skill {}", skill.name), &text);
            in_use::add(skill, scope);
            return Ok(text);
        };
        let folder = skill.folder().real_path()?;
        let is_its_own = |path: &std::path::PathBuf| {
            path.starts_with(&folder) && skill.file.real_path().is_ok_and(|own| own != *path)
        };
        let path = folder.join(&file).real_path().ok().filter(|path| !skill.is_command && is_its_own(path));
        let path = path.filter(|path| skill.place.fence.is_none() || scope.may_read(path));
        let missing =
            || ToolError::new(format!("The skill has no file {file}. Load it without `file` to see its files."));
        skill
            .place
            .read(&path.ok_or_else(missing)?.into())
            .map_err(|why| ToolError::new(format!("Cannot read {file}: {why}.")))
    }
}

fn label(skill: &Skill) -> String {
    format!("skill {}", skill.name)
}

/// Codex keeps a skill from the model with a file beside it.
fn is_explicit_only(folder: &Path) -> bool {
    let policy = text::read(&folder.join("agents/openai.yaml"), 1 << 20).ok();
    let policy = policy.and_then(|text| serde_saphyr::from_str::<serde_json::Value>(&text).ok());
    policy.is_some_and(|file| file["policy"]["allow_implicit_invocation"] == false)
}
