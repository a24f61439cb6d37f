//! `AGENTS.md`, and the files in which other agents' users keep their instructions.

mod documents;
mod imports;
mod later;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{Glob, GlobSet};

use super::{Place, project_root};
use documents::{Reader, When};
use loopwright::os::RealPath;
use loopwright::report::Report;
use loopwright::text::head;
use loopwright::{Policy, Workspace};

/// The most bytes of one file, and of all together.
const LONGEST: usize = 32 << 10;
const LONGEST_IN_ALL: usize = 160 << 10;
/// How many entries of the workspace [`Instructions::survey`] looks at.
const MOST_SURVEYED: usize = 50_000;

/// What a subfolder can hold that, unlike its instructions, is not read from above.
const FOR_A_WORKSPACE: &str =
    ".loopwright .mcp.json .agents/skills .claude/settings.json .claude/skills .claude/agents .claude/commands";

/// A project's instructions, and the user's own.
///
/// Put [`prompt`](Self::prompt) in the agent's [surroundings](loopwright::AgentBuilder::surroundings). As a
/// [`Check`](loopwright::Check), this adds those of a subfolder or for certain files once the model works there.
#[derive(Clone)]
pub struct Instructions {
    workspace: Workspace,
    own: Vec<PathBuf>,
    reads_other_agents: bool,
    more_names: Vec<String>,
    excluded: GlobSet,
    is_open: Arc<dyn Fn(&Path) -> bool + Send + Sync>,
}

impl Instructions {
    /// Those from the top of the repository down. An `@import` gets only what `policy` lets the model read.
    pub fn of(workspace: &Workspace, policy: &Policy) -> Self {
        Self {
            workspace: workspace.clone(),
            own: Vec::new(),
            reads_other_agents: true,
            more_names: Vec::new(),
            excluded: GlobSet::empty(),
            is_open: Arc::new(policy.open_files(workspace)),
        }
    }

    /// Also those in a folder of the user's own settings, such as `~/.claude`. They come before the project's.
    pub fn own(mut self, folder: impl Into<PathBuf>) -> Self {
        self.own.push(folder.into());
        self
    }

    /// Also the files of this name.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.more_names.push(name.into());
        self
    }

    /// Not those whose whole paths fit one of these globs.
    pub fn excluding(self, globs: &[String]) -> Self {
        Self { excluded: GlobSet::new(globs.iter().flat_map(|glob| Glob::new(glob))).unwrap_or_default(), ..self }
    }

    /// Only `AGENTS.md` and `AGENTS.override.md`.
    pub fn without_other_agents(self) -> Self {
        Self { reads_other_agents: false, ..self }
    }

    /// The section for a model with a window of this many tokens. What has no room is named, for the model to read.
    pub fn prompt(&self, window: u64, report: &mut dyn Report) -> String {
        let documents = self.at_start(report).documents;
        let (longest, mut room) =
            (LONGEST.min(window as usize), LONGEST_IN_ALL.min((window as usize).saturating_mul(3) / 2));
        // The project's main files get their room first, then the user's, and then rules and imports.
        let mut by_rank: Vec<usize> = (0..documents.len()).collect();
        let top = project_root(&self.workspace);
        by_rank.sort_by_key(|&place| (documents[place].is_extra, !documents[place].path.starts_with(top)));

        let (mut sections, mut on_demand) = (vec![None; documents.len()], Vec::new());
        for (place, document) in by_rank.into_iter().map(|place| (place, &documents[place])) {
            let (name, size) = (self.workspace.show(&document.path), document.text.len().min(longest));
            match &document.when {
                When::Files(..) => {}
                When::Relevant(about) => on_demand.push(format!("\n- {name}: {about}")),
                When::Always if size > room => {
                    report.warn(&document.path, "the prompt has no room for it, so the model is only told to read it");
                    on_demand.push(format!("\n- {name}: read it before any work"));
                }
                When::Always => {
                    if document.text.len() > longest {
                        report.warn(
                            &document.path,
                            &format!("only the first {longest} bytes are in the prompt; shorten it"),
                        );
                    }
                    room -= size;
                    sections[place] = Some(section(&name, &document.text, longest));
                }
            }
        }
        let index = (!on_demand.is_empty())
            .then(|| format!("Read each of these rules when it fits your task:{}", on_demand.concat()));
        sections.into_iter().chain([index]).flatten().collect::<Vec<_>>().join("\n\n")
    }

    /// Reports on the files in the workspace's subfolders, which a run reads only once it works there.
    pub fn survey(&self, report: &mut dyn Report) {
        let at_start = self.at_start(&mut Vec::new());
        let entries = ignore::WalkBuilder::new(self.workspace.root()).sort_by_file_name(Ord::cmp).build().flatten();
        for folder in
            entries.take(MOST_SURVEYED).skip(1).filter(|entry| entry.file_type().is_some_and(|kind| kind.is_dir()))
        {
            let others = FOR_A_WORKSPACE.split_whitespace().map(|name| folder.path().join(name));
            others
                .filter(|path| path.exists())
                .for_each(|path| report.left(&path, "it counts only when you start in its folder, or below"));
            for document in self.below(&at_start, folder.path(), report) {
                report
                    .taken(&document.path, &format!("once the model works in {}", self.workspace.show(folder.path())));
            }
        }
    }

    fn at_start(&self, report: &mut dyn Report) -> Reader {
        let mut reader = Reader::default();
        self.own.iter().for_each(|folder| reader.read_folder(self, &Place::own(folder), report));
        // Claude Code reads the folders above a project too. Those outside the home folder may be anyone's.
        let home = std::env::home_dir().and_then(|home| home.real_path().ok()).filter(|_| self.reads_other_agents);
        let is_at_home = |folder: &&Path| home.as_ref().is_some_and(|home| folder.starts_with(home));
        let above: Vec<&Path> = project_root(&self.workspace).ancestors().skip(1).take_while(is_at_home).collect();
        above.iter().rev().for_each(|folder| reader.read_above(self, folder, report));
        Place::in_project(&self.workspace, &[""])
            .iter()
            .rev()
            .for_each(|place| reader.read_folder(self, place, report));
        reader
    }
}

fn section(name: &str, text: &str, limit: usize) -> String {
    let cut = if text.len() > limit { "\n[The rest was left out. Read the file if you need it.]" } else { "" };
    format!("Follow these instructions from {name}:\n{}{cut}", head(text, limit))
}
