//! Working out how to take changes back, without touching anything.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::coverage::Coverage;
use super::folders::PlainFolders;
use super::reader::Reader;
use super::version::{Content, File, Nanos, Reason, Stamp, Version};
use super::{Change, git};

pub(super) const CHANGED_BY_OTHERS: &str = "someone else has changed it too";

/// What a rewind, or its undoing, did or would do.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rewound {
    /// The steps that the run now has.
    pub steps: u64,
    /// Files and folders that were put back. A git folder stands for all that was put back in it.
    pub restored: Vec<PathBuf>,
    /// Those that were taken away.
    pub removed: Vec<PathBuf>,
    /// Those of either kind whose changes may have been someone else's, as when they were found by a scan.
    pub uncertain: Vec<PathBuf>,
    /// Those that the run changed and that were not put back, or only part of the way, each with the reason.
    pub conflicts: Vec<(PathBuf, String)>,
    /// Where the record falls short, and what else stays, one line each.
    pub gaps: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub(super) steps: BTreeMap<PathBuf, Step>,
    pub(super) conflicts: BTreeMap<PathBuf, String>,
    /// The conflicts that are folders with something left in them.
    pub(super) crowded: BTreeSet<PathBuf>,
    /// Expendable folders that arose in a folder that the run made, and go with it.
    pub(super) caches: BTreeSet<PathBuf>,
    /// Files whose content the changes do not hold, because they were only moved.
    unread: HashSet<Stamp>,
    pub gaps: Vec<String>,
}

pub(super) struct Step {
    pub now: Version,
    pub wanted: Version,
    pub source: Source,
    /// When the earliest change that it undoes was made.
    pub since: Nanos,
    pub is_certain: bool,
}

/// Where a wanted file's content comes from.
#[derive(Clone, PartialEq)]
pub(super) enum Source {
    /// It is no file, or only its attributes differ.
    None,
    Kept(Content),
    /// The file itself is at this path, which it is to leave.
    Moved(PathBuf),
}

impl Plan {
    /// `changes` are in the order in which they were made.
    pub(super) fn new(changes: &[Change], reader: &mut Reader<'_>, coverage: &Coverage) -> Self {
        let mut histories: BTreeMap<&Path, Vec<&Change>> = BTreeMap::new();
        changes.iter().for_each(|change| histories.entry(&change.path).or_default().push(change));
        let (mut plan, mut folders, mut stranded) = (Self::default(), PlainFolders::default(), HashSet::new());
        let befores = changes.iter().filter_map(|change| change.before.file());
        plan.unread = befores.filter(|file| file.content == Content::Unread).filter_map(|file| file.stamp).collect();
        for (path, history) in &histories {
            plan.go_back(path, history, reader, &mut folders);
            stranded.extend(history[0].before.stamp().filter(|_| plan.conflicts.contains_key(*path)));
        }
        plan.find_sources(reader, &stranded, coverage);
        plan.check_folders(&mut folders);
        plan.keep_git_whole();
        plan.check_folders(&mut folders);
        plan
    }

    /// Undoes one path's changes, the latest first, as long as each is found just as it was left.
    fn go_back(&mut self, path: &Path, history: &[&Change], reader: &mut Reader<'_>, folders: &mut PlainFolders) {
        let versions = history.iter().flat_map(|change| [&change.before].into_iter().chain(&change.after));
        let stamps: Vec<Option<Stamp>> = versions.filter_map(Version::file).map(|file| file.stamp).collect();
        // Through a link, the path names some other file than the one that was changed.
        let now = if folders.holds(path) { Reader::present(path, &stamps) } else { Version::Absent };
        let (mut wanted, mut left, mut is_certain) = (&now, history, true);
        while let Some((latest, earlier)) = left.split_last() {
            if latest.after.as_ref().is_some_and(|after| reader.is_same(path, after, wanted)) {
                (wanted, left) = (&latest.before, earlier);
                is_certain &= latest.is_certain;
            } else if let Some(undone) = left.iter().position(|change| reader.is_same(path, &change.before, wanted)) {
                // An earlier rewind got this far.
                left = &left[..undone];
            } else {
                let why = match latest.after.as_ref().map(|after| after.file().map(|file| &file.content)) {
                    None => "a command that has not ended has it open, or had when its process was killed",
                    Some(Some(Content::NotKept(reason))) if !latest.is_certain => reason.text(),
                    _ if left.len() < history.len() => "it goes back only to what someone else made of it meanwhile",
                    _ => CHANGED_BY_OTHERS,
                };
                self.conflicts.insert(path.to_owned(), why.to_owned());
                break;
            }
        }
        if left.len() < history.len()
            && (is_needed_elsewhere(&self.unread, wanted, &now) || !reader.is_same(path, wanted, &now))
        {
            let mut step =
                Step { wanted: wanted.clone(), now, source: Source::None, since: history[left.len()].at, is_certain };
            // The keys that the run knew are not known here, but its record says which files hold one.
            let mut written = history.iter().filter_map(|change| change.after.as_ref()?.file());
            if let Version::File(now) = &mut step.now
                && written.any(|file| file.stamp == now.stamp && file.content == Content::NotKept(Reason::Private))
            {
                now.content = Content::NotKept(Reason::Private);
            }
            self.steps.insert(path.to_owned(), step);
        }
    }

    /// `stranded` are files that cannot go back to where they were. If the run moved one, it stays where it is.
    fn find_sources(&mut self, reader: &mut Reader<'_>, stranded: &HashSet<Stamp>, coverage: &Coverage) {
        let leaving: HashMap<Stamp, PathBuf> =
            self.steps.iter().filter_map(|(path, step)| Some((step.now.stamp()?, path.clone()))).collect();
        let mut obstacles = Vec::new();
        for (path, step) in &mut self.steps {
            match (&step.wanted, &step.now) {
                (Version::File(wanted), Version::File(now))
                    if !is_needed_elsewhere(&self.unread, &step.wanted, &step.now)
                        && reader.is_same_content(path, wanted, now) => {}
                (Version::File(wanted), _) => {
                    let moved = || Some(Source::Moved(leaving.get(&wanted.stamp?)?.clone()));
                    match reader.kept(wanted).map(Source::Kept).or_else(moved) {
                        Some(source) => step.source = source,
                        None => obstacles.push((path.clone(), why_not_kept(wanted))),
                    }
                }
                (Version::Unknown, _) => obstacles.push((path.clone(), "what was there is not known")),
                _ => {}
            }
        }
        let moved: HashSet<&PathBuf> = self
            .steps
            .values()
            .filter_map(|step| if let Source::Moved(from) = &step.source { Some(from) } else { None })
            .collect();
        for (path, step) in self.steps.iter().filter(|(path, step)| step.replaces_content() && !moved.contains(path)) {
            let Some(File { stamp: Some(stamp), content, .. }) = step.now.file() else { continue };
            if step.wanted == Version::Absent && stranded.contains(stamp) {
                obstacles.push((path.clone(), "it was moved here, and its old place is taken"));
            } else if *content == Content::NotKept(Reason::Private) || (stamp.size > 0 && coverage.is_private(path)) {
                obstacles.push((path.clone(), "it may hold keys, so it cannot be saved first"));
            }
        }
        obstacles.into_iter().rev().for_each(|(path, why)| self.give_up(&path, why));
    }

    pub(super) fn give_up(&mut self, path: &Path, why: &str) {
        self.conflicts.insert(path.to_owned(), why.to_owned());
        if let Some(Step { source: Source::Moved(from), .. }) = self.steps.remove(path) {
            self.give_up(&from, "it was moved here, and cannot go back");
        }
    }

    /// Leaves `path` as it is, with no word.
    pub(super) fn leave(&mut self, path: &Path) {
        self.steps.remove(path);
        self.conflicts.remove(path);
    }

    pub fn summary(&self) -> Rewound {
        let mut summary = Rewound { gaps: self.gaps.clone(), ..Rewound::default() };
        summary.conflicts = self.conflicts.iter().map(|(path, why)| (path.clone(), why.clone())).collect();
        for (path, step) in &self.steps {
            let shown = git::folder_of(path).unwrap_or(path);
            let is_removed = self.steps.get(shown).is_some_and(|step| step.wanted == Version::Absent);
            let list = if is_removed { &mut summary.removed } else { &mut summary.restored };
            for list in [list].into_iter().chain((!step.is_certain).then_some(&mut summary.uncertain)) {
                if list.last().is_none_or(|last| last != shown) {
                    list.push(shown.to_owned());
                }
            }
        }
        summary.removed.extend(self.caches.iter().cloned());
        summary.removed.sort();
        summary
    }
}

impl Step {
    /// Whether a file is there now whose content will not be.
    pub fn replaces_content(&self) -> bool {
        self.now.file().is_some() && (self.wanted.file().is_none() || self.source != Source::None)
    }
}

/// A file that was moved over its twin must leave, although the content is right, or it could not go back.
fn is_needed_elsewhere(unread: &HashSet<Stamp>, wanted: &Version, now: &Version) -> bool {
    now.stamp().is_some_and(|stamp| unread.contains(&stamp)) && now.stamp() != wanted.stamp()
}

fn why_not_kept(file: &File) -> &'static str {
    match file.content {
        Content::NotKept(reason) => reason.text(),
        _ => "the run only moved it or added to it, and someone else has changed it since",
    }
}
