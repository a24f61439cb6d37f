//! `AGENTS.md`, or `CLAUDE.md` where there is none.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use loopwright::Verdict;

use super::{Place, project_root};
use crate::features::checks::say;
use loopwright::text::head;
use loopwright::{Check, Scope, Transcript, Workspace};

const LONGEST: usize = 32 << 10;

/// The instructions in the user's folder `own`, then those from the top of the repository down to the workspace.
/// Each file is cut at 32 KB, or at `window` bytes if that is less.
pub fn instructions(workspace: &Workspace, own: Option<&Path>, window: u64, problems: &mut Vec<String>) -> String {
    let places = own.map(Place::own).into_iter().chain(Place::in_project(workspace, &[""]).into_iter().rev());
    let sections = places.filter_map(|place| {
        let path = file_in(&place)?;
        let text = place.read(&path).map_err(|problem| problems.push(problem)).ok()?;
        let limit = LONGEST.min(window as usize);
        if text.len() > limit {
            problems.push(format!("only the first {limit} bytes of {} are in the prompt; shorten it", path.display()));
        }
        section(&workspace.show(&path), &text, limit)
    });
    sections.collect::<Vec<_>>().join("\n\n")
}

fn file_in(place: &Place) -> Option<PathBuf> {
    place.find(&["AGENTS.md", "CLAUDE.md"])
}

fn section(name: &str, text: &str, limit: usize) -> Option<String> {
    let text = text.trim();
    let cut = if text.len() > limit { "\n[The rest was left out. Read the file if you need it.]" } else { "" };
    (!text.is_empty()).then(|| format!("Follow these instructions from {name}:\n{}{cut}", head(text, limit)))
}

/// A [`Check`] that tells the model of the instructions in a subfolder, once it has used a file there.
pub struct NestedInstructions;

#[async_trait]
impl Check for NestedInstructions {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        let workspace = scope.workspace();
        let used =
            transcript.latest_calls().filter_map(|call| workspace.resolve(call.arguments["path"].as_str()?).ok());
        let is_below = |folder: &&Path| folder.starts_with(workspace.root()) && *folder != workspace.root();
        for path in used {
            for folder in path.ancestors().skip(1).take_while(is_below).collect::<Vec<_>>().into_iter().rev() {
                let seen = format!("instructions in {}", workspace.show(folder));
                if scope.recall(&seen).is_some() {
                    continue;
                }
                scope.note(&seen, true);
                let place = Place { folder: folder.to_owned(), fence: Some(project_root(workspace).to_owned()) };
                let Some(file) = file_in(&place).filter(|file| *file != path && scope.may_read(file)) else { continue };
                let limit = LONGEST.min(scope.output_limit());
                if let Some(text) =
                    place.read(&file).ok().and_then(|text| section(&workspace.show(&file), &text, limit))
                {
                    scope.pin(&format!("the {seen}"), &text);
                    return say(&seen, text);
                }
            }
        }
        Verdict::GoOn
    }

    fn is_inherited(&self) -> bool {
        true
    }
}
