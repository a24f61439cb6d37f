//! One skill, or one command: a skill that is a single file.

use std::path::{Path, PathBuf};

use super::super::place::{Found, Place, has_extension};
use super::arguments;
use crate::features::front_matter::{self, Fields};
use crate::features::tool_list::ToolList;
use loopwright::CallPattern;
use loopwright::report::Fate;
use loopwright::text::{is_among, one_line};

const MOST_FILES_NAMED: usize = 30;
const RUN_THESE: &str = "The commands written as !`…`, !{…} or in a ```! block have not been run. Run them with bash \
                         first, and read their output in their place.";

/// The fields that have no effect here, and how much that matters.
const UNUSED: [(&str, Fate, &str); 5] = [
    ("hooks", Fate::Warning, "a skill's own hooks do not run; move them to your settings"),
    ("allowedtools", Fate::Left, "`allowed-tools` skips no question here; as elsewhere, it is no restriction"),
    ("context", Fate::Left, "it is followed in the main conversation, unless the model delegates it"),
    ("model", Fate::Left, "it is followed by the run's model"),
    ("effort", Fate::Left, "it is followed with the run's effort"),
];

/// One skill or command.
#[derive(Debug, Clone)]
pub struct Skill {
    /// What it is loaded by.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// What to type after its name.
    pub argument_hint: String,
    /// Whether the model is told of it, and may load it.
    pub is_for_the_model: bool,
    /// Whether `/NAME` loads it.
    pub is_for_the_user: bool,
    /// Its folder's name, or a command's without the subfolder. It counts where no other has it as its name.
    pub(super) alias: String,
    pub(super) file: PathBuf,
    pub(super) place: Place,
    pub(super) is_command: bool,
    /// While it is in use, no call may fit these, and each must fit `only`.
    pub(super) denied: Vec<CallPattern>,
    pub(super) only: Option<Vec<CallPattern>>,
    argument_names: Vec<String>,
    body: String,
}

impl Skill {
    /// Its folder, if it is one of the user's own. Tools need [leave to read](loopwright::Policy::allow_read) that.
    pub fn own_folder(&self) -> Option<&Path> {
        (self.place.fence.is_none() && !self.is_command).then_some(self.folder())
    }

    /// The calls that are refused while it is in use.
    pub fn denied(&self) -> &[CallPattern] {
        &self.denied
    }

    /// Its instructions, and the names of its other files.
    pub fn text(&self) -> String {
        self.filled(None)
    }

    /// As [`text`](Self::text), with `$ARGUMENTS`, `$1` and their like filled in from what was typed after its name.
    pub fn text_with(&self, typed: &str) -> String {
        self.filled(Some(typed))
    }

    fn filled(&self, typed: Option<&str>) -> String {
        let project = self.place.fence.as_deref().unwrap_or(Path::new("."));
        let mut text = arguments::fill(&self.body, typed, &self.argument_names, self.folder(), project);
        if arguments::has_commands(&self.body) {
            text += &format!("\n\n{RUN_THESE}");
        }
        let files = self.other_files();
        if files.is_empty() {
            text
        } else {
            format!("{text}\n\nThis skill's files are in {}: {files}", self.folder().display())
        }
    }

    pub(super) fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    fn other_files(&self) -> String {
        let mut walk = ignore::WalkBuilder::new(self.folder());
        let entries = walk.parents(false).max_depth(self.is_command.then_some(0)).sort_by_file_name(Ord::cmp).build();
        let files = entries.flatten().filter(|entry| entry.path().is_file() && entry.path() != self.file);
        let names =
            files.filter_map(|entry| Some(entry.path().strip_prefix(self.folder()).ok()?.display().to_string()));
        names.take(MOST_FILES_NAMED).collect::<Vec<_>>().join(", ")
    }

    /// `command` is the name of a command. `note` is told of each field that has no effect.
    pub(super) fn read(
        place: &Place,
        file: &Found,
        command: Option<String>,
        note: &mut dyn FnMut(Fate, &str),
    ) -> Result<Self, String> {
        let text = place.read(file)?;
        let (fields, body) = if has_extension(&file.path, "toml") {
            let fields = Fields::of_toml(&text)?;
            let prompt = fields.text("prompt").ok_or("it has no `prompt`; add one")?;
            (fields, prompt)
        } else {
            let (fields, body) = front_matter::split(&text)?;
            (fields.unwrap_or_default(), body.trim().to_owned())
        };
        if body.is_empty() && !fields.has("description") {
            return Err("it is empty; write its instructions, or remove it".to_owned());
        }
        UNUSED.iter().filter(|(field, ..)| fields.has(field)).for_each(|(_, fate, why)| note(*fate, why));
        let mut denied = ToolList::of(&fields, "disallowedtools").unwrap_or_default();
        if let Some(entry) = denied.malformed.first() {
            return Err(format!("disallowed-tools has {entry}"));
        }
        let agent = fields.text("agent").or(fields.text("mode")).unwrap_or_default();
        if is_among(&agent.to_lowercase(), "ask plan explore") {
            denied.patterns.extend(["write_file", "edit_file"].map(str::parse).into_iter().flatten());
        }

        let folder = file.path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let (name, alias) = match &command {
            Some(name) => (name.clone(), name.rsplit(':').next().unwrap_or(name).to_owned()),
            None => {
                (one_line(&fields.text("name").unwrap_or(folder.to_string()), 64).replace(' ', "-"), folder.to_string())
            }
        };
        // Only Claude Code lets the model run a command.
        let is_described = fields.has("description") && place.belongs_to(".claude .loopwright loopwright");
        Ok(Self {
            description: description(&fields, &body),
            argument_hint: fields.text("argumenthint").unwrap_or_default(),
            is_for_the_model: (command.is_none() || is_described) && !fields.restricts("disablemodelinvocation"),
            is_for_the_user: fields.flag("userinvocable") != Some(false),
            file: file.path.clone(),
            place: place.clone(),
            is_command: command.is_some(),
            denied: denied.patterns,
            // In Copilot's prompts, `tools` is all that may be used.
            only: ToolList::of(&fields, "tools")
                .filter(|_| file.path.to_string_lossy().ends_with(".prompt.md"))
                .map(|list| [list.patterns, ToolList::bare_names_of_servers(&fields)].concat()),
            argument_names: fields
                .list("arguments")
                .unwrap_or_default()
                .join(" ")
                .split_whitespace()
                .map(str::to_owned)
                .collect(),
            name,
            alias,
            body,
        })
    }
}

fn description(fields: &Fields, body: &str) -> String {
    let purpose = fields.text("description").or_else(|| Some(front_matter::first_words(body).to_owned()));
    let files = fields.list("paths").map(|globs| format!("Only for work on {}.", globs.join(", ")));
    one_line(&[purpose, fields.text("whentouse"), files].into_iter().flatten().collect::<Vec<_>>().join(" "), 1_536)
}
