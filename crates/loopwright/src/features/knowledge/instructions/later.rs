//! The instructions that arrive during the work: a subfolder's, and the rules for certain files.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::super::place::Place;
use super::documents::{Document, Reader, When};
use super::{Instructions, LONGEST, project_root, section};
use crate::features::checks::say;
use loopwright::text::fingerprint;
use loopwright::{Call, Check, Scope, Transcript, Verdict, Workspace, async_trait};

/// A long script is mostly text that it writes.
const MOST_WORDS: usize = 200;

/// What has been read for this task.
#[derive(Default)]
struct Loaded {
    at_start: Option<Reader>,
    /// Each subfolder's documents, and the warnings about those that cannot be read.
    below: HashMap<PathBuf, (Vec<Document>, Vec<String>)>,
}

#[async_trait]
impl Check for Instructions {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        let workspace = scope.workspace();
        let used: BTreeSet<PathBuf> = transcript.latest_calls().flat_map(|call| paths_in(call, workspace)).collect();
        let state = scope.task_state::<Mutex<Loaded>>();
        let (Loaded { at_start, below }, mut news) = (&mut *state.lock(), Vec::new());
        let mut tell = |key: String, name: Option<String>, text: String| {
            if scope.recall(&key).is_none() {
                scope.note(key, true);
                name.into_iter().for_each(|name| scope.pin(&format!("the instructions in {name}"), &text));
                news.push(text);
            }
        };
        for within in used.iter().filter_map(|path| path.strip_prefix(workspace.root()).ok()) {
            // A teammate works in a copy of the workspace.
            let path = self.workspace.root().join(within);
            let at_start = at_start.get_or_insert_with(|| self.at_start(&mut Vec::new()));
            let mut folders: Vec<&Path> =
                path.ancestors().take_while(|folder| *folder != self.workspace.root()).collect();
            folders.reverse();
            for folder in folders.iter().filter(|folder| folder.is_dir()) {
                below.entry(folder.to_path_buf()).or_insert_with(|| {
                    let mut warnings = Vec::new();
                    (self.below(at_start, folder, &mut warnings), warnings)
                });
            }
            let theirs = folders.iter().filter_map(|folder| below.get(*folder));
            for warning in theirs.clone().flat_map(|(_, warnings)| warnings) {
                tell(warning.clone(), None, format!("Tell the user that these instructions were not read. {warning}."));
            }
            let ruled = at_start.documents.iter().filter(|document| matches!(document.when, When::Files(..)));
            let nested = theirs.flat_map(|(documents, _)| documents).filter(|document| scope.may_read(&document.path));
            for document in ruled.chain(nested).filter(|document| document.path != path) {
                let name = self.workspace.show(&document.path);
                let (key, text) = match &document.when {
                    When::Files(base, globs) if !path.strip_prefix(base).is_ok_and(|within| globs.is_match(within)) => {
                        continue;
                    }
                    // Tools write the same rule for each agent.
                    When::Files(..) => (fingerprint(document.text.as_bytes()), None),
                    When::Always => (name.clone(), None),
                    When::Relevant(about) => (name.clone(), Some(format!("Read {name} if it fits your task: {about}"))),
                };
                let text = text.unwrap_or_else(|| section(&name, &document.text, LONGEST.min(scope.output_limit())));
                tell(format!("instructions in {key}"), Some(name), text);
            }
        }
        if news.is_empty() { Verdict::GoOn } else { say("instructions for these files", news.join("\n\n")) }
    }

    fn is_inherited(&self) -> bool {
        true
    }
}

impl Instructions {
    /// The documents of a subfolder, less what was said at the start.
    pub(super) fn below(
        &self,
        at_start: &Reader,
        folder: &Path,
        report: &mut dyn loopwright::report::Report,
    ) -> Vec<Document> {
        let place = Place { folder: folder.to_owned(), fence: Some(project_root(&self.workspace).to_owned()) };
        let mut reader = at_start.clone();
        reader.documents.clear();
        reader.read_folder(self, &place, report);
        reader.documents
    }
}

/// The files and folders that a call works on. For a command, those are the ones that its words name.
fn paths_in(call: &Call, workspace: &Workspace) -> Vec<PathBuf> {
    let argument = |name: &str| call.arguments[name].as_str();
    let named = ["path", "directory", "workdir"].into_iter().filter_map(argument);
    let mut paths: Vec<PathBuf> = named.filter_map(|path| workspace.resolve(path).ok()).collect();
    let Some(command) = argument("command") else { return paths };

    let mut here = paths.last().cloned().unwrap_or(workspace.root().to_owned());
    let spaced = command.replace([';', '|', '&', '(', ')', '<', '>', '='], " ");
    let words = shlex::split(&spaced).unwrap_or_else(|| spaced.split_whitespace().map(str::to_owned).collect());
    let mut previous = "";
    for word in words.iter().take(MOST_WORDS) {
        let is_path =
            |path: &PathBuf| path.exists() || (word.contains(['/', '.']) && path.parent().is_some_and(Path::is_dir));
        if let Some(path) = workspace.resolve(here.join(word)).ok().filter(is_path) {
            if ["cd", "pushd"].contains(&previous) {
                here = path.clone();
            }
            paths.push(path);
        }
        previous = word;
    }
    paths
}
