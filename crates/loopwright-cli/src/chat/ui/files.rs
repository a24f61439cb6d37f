//! The files and folders that fit what follows an `@`.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use loopwright::Workspace;
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use crate::chat::mentions;

const MOST_INDEXED: usize = 300_000;
const MOST_FOUND: usize = 50;
/// The agent and the user make files all the time, so the index lasts only while one name is being typed.
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Files {
    index: Vec<String>,
    /// Whose index it is, and when it was last searched.
    used: Option<(Workspace, Instant)>,
}

impl Files {
    /// The best first. A folder ends in `/`.
    pub fn search(&mut self, typed: &str, workspace: &Workspace) -> Vec<String> {
        let (folder, name) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
        // The index has nothing that is ignored or outside, but a folder that is spelled out shows all that it holds.
        let entries = workspace.resolve(folder).and_then(|path| path.read_dir()).into_iter().flatten().flatten();
        let mut nearby: Vec<String> = entries
            .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path().is_dir())))
            .filter(|(entry, _)| name.starts_with('.') || !entry.starts_with('.'))
            .map(|(entry, is_folder)| format!("{folder}{entry}{}", if is_folder { "/" } else { "" }))
            .collect();
        nearby.sort();
        if name.is_empty() && !nearby.is_empty() {
            return nearby;
        }
        if !self.used.as_ref().is_some_and(|(indexed, at)| indexed == workspace && at.elapsed() < PAUSE) {
            self.index = mentions::walk(workspace.root()).take(MOST_INDEXED).collect();
        }
        let found = best(typed, nearby.iter().chain(&self.index));
        self.used = Some((workspace.clone(), Instant::now()));
        found
    }
}

fn best<'a>(typed: &str, paths: impl Iterator<Item = &'a String>) -> Vec<String> {
    let pattern = Pattern::new(typed, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut letters) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
    let mut score = |text: &str| pattern.score(Utf32Str::new(text, &mut letters), &mut matcher);
    let mut found: Vec<_> = paths
        .filter_map(|path| {
            // A match within the file's own name counts twice.
            let name = path.trim_end_matches('/').rsplit('/').next()?;
            Some((Reverse(score(path)? + score(name).unwrap_or(0)), path.len(), path))
        })
        .collect();
    found.sort_unstable();
    found.dedup();
    found.into_iter().take(MOST_FOUND).map(|(.., path)| path.clone()).collect()
}
