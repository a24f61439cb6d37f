//! From what a command is about to do, to the changes that must be opened first.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::coverage::KnownFolders;
use super::git;
use super::ledger::Hand;
use super::record::{Record, Risk};
use super::recording::{HEARTBEAT, Objection, Recording};
use super::version::Nanos;
use crate::records::snapshot::{CACHE_TAG, has_cache_tag, is_expendable};
use crate::system::watch::{Action, Attempt, Observer, Verdict};

const SOONEST_TICK: Duration = Duration::from_millis(5);

/// One path that an action touches.
struct Touch {
    path: PathBuf,
    risk: Risk,
    /// Where the file that arrives there comes from.
    source: Option<PathBuf>,
}

fn touch(path: &Path, risk: Risk) -> Touch {
    Touch { path: path.to_owned(), risk, source: None }
}

pub(super) struct CommandObserver {
    recording: Recording,
    record: Arc<Record>,
    /// History that is older than this is guarded.
    guards_history_before: Option<Nanos>,
    folders: KnownFolders,
    /// The hard links that the command has made, each with the recorded file that it is another name for.
    aliases: HashMap<PathBuf, PathBuf>,
    last_action: Instant,
    last_heartbeat: Instant,
}

impl Observer for CommandObserver {
    fn before(&mut self, attempt: &Attempt) -> Verdict {
        if !self.record.is_open() {
            return Verdict::NOT_PERMITTED;
        }
        if self.recording.objection().is_none()
            && let Err(objection) = self.prepare_for(attempt)
        {
            self.recording.object(objection);
        }
        if self.recording.objection().is_some() { Verdict::NOT_PERMITTED } else { Verdict::Allow }
    }

    fn tick(&mut self) -> Option<Duration> {
        let beats = self.last_heartbeat.elapsed() >= HEARTBEAT;
        if beats {
            self.last_heartbeat = Instant::now();
        }
        // A file that stays open is looked at less and less often.
        self.recording.settle(beats).then(|| self.last_action.elapsed().clamp(SOONEST_TICK, HEARTBEAT))
    }
}

impl CommandObserver {
    pub fn new(recording: Recording, record: Arc<Record>, guards_history_before: Option<Nanos>) -> Self {
        let (folders, aliases, now) = (KnownFolders::default(), HashMap::new(), Instant::now());
        Self { recording, record, guards_history_before, folders, aliases, last_action: now, last_heartbeat: now }
    }

    fn prepare_for(&mut self, Attempt { action, syscall }: &Attempt) -> Result<(), Objection> {
        if let Some(folder) = self.history_lost_by(action) {
            return Err(Objection::History(folder.to_owned()));
        }
        let touches = self.touches_of(action);
        let written = if let Action::Write { path, .. } = action { Some(path) } else { None };
        written.iter().for_each(|path| self.recording.before_writing(path));
        if touches.is_empty() {
            return Ok(());
        }
        self.last_action = Instant::now();
        let opened = self.recording.write(false, |ledger, database| {
            for Touch { path, risk, source } in &touches {
                let hand = Hand { database, record: &self.record, syscall: Some(syscall) };
                if let Err(reason) = ledger.touch(hand, path, *risk)? {
                    return Ok(Err(Objection::Loss(path.clone(), reason)));
                }
                source.iter().for_each(|source| ledger.arrives(path, source));
            }
            // The sandbox writes git's settings on git's behalf, after the lock, where no observer sees it.
            for settings in touches.iter().filter_map(|touch| git::settings_locked_by(&touch.path)) {
                let _ =
                    ledger.touch(Hand { database, record: &self.record, syscall: None }, &settings, Risk::Appended)?;
            }
            Ok(Ok(()))
        });
        match opened {
            Ok(verdict) => verdict,
            Err(_) if self.record.may_lose => Ok(()),
            Err(problem) => Err(Objection::Store(problem)),
        }
    }

    fn history_lost_by<'a>(&mut self, action: &'a Action) -> Option<&'a Path> {
        let (Action::Remove(path) | Action::Rename { from: path, .. }) = action else { return None };
        let folder = git::history_lost_with(path, self.guards_history_before?)?;
        let goes = match action {
            Action::Rename { to, .. } => !self.covers(to, false),
            // Git tries to remove a file's folders, and counts on that to fail unless they are empty.
            _ => !path.read_dir().is_ok_and(|mut entries| entries.next().is_some()),
        };
        (goes && self.covers(path, false)).then_some(folder)
    }

    fn covers(&mut self, path: &Path, may_be_folder: bool) -> bool {
        self.folders.covers(&self.record.coverage, path, may_be_folder)
    }

    fn touches_of(&mut self, action: &Action) -> Vec<Touch> {
        let mut touches = Vec::new();
        match action {
            Action::Write { path, .. } | Action::Create(path) if self.tags_own_folder(path) => {}
            Action::Write { path, only_appends } => {
                let risk = if *only_appends { Risk::Appended } else { Risk::Overwritten };
                touches.extend(self.aliases.get(path).map(|other| touch(other, risk)));
                touches.extend(self.covers(path, false).then(|| touch(path, risk)));
            }
            Action::Create(path) if self.covers(path, true) && !exists(path) => touches.push(touch(path, Risk::None)),
            Action::Link { from, to } if !exists(to) => {
                if self.covers(from, false) {
                    self.aliases.insert(to.clone(), from.clone());
                }
                touches.extend(
                    self.covers(to, false).then(|| Touch { source: Some(from.clone()), ..touch(to, Risk::None) }),
                );
            }
            Action::Remove(path) if self.covers(path, is_folder(path)) && exists(path) => {
                self.aliases.remove(path);
                touches.push(touch(path, Risk::Unlinked));
            }
            Action::SetAttributes(path) if self.covers(path, false) => touches.push(touch(path, Risk::None)),
            Action::Rename { from, to, swaps } if from != to => {
                self.moves(from, to, *swaps, &mut touches);
                if *swaps {
                    self.moves(to, from, true, &mut touches);
                }
            }
            Action::Unseen(why) => self.record.add_gap((*why).to_owned()),
            _ => {}
        }
        touches
    }

    /// A folder that the command has made and now tags as a cache is one from here on.
    fn tags_own_folder(&mut self, path: &Path) -> bool {
        let own = path.parent().filter(|folder| path.ends_with(CACHE_TAG) && self.recording.has_made(folder));
        own.map(|folder| self.folders.expendable.insert(folder.to_owned(), true)).is_some()
    }

    fn moves(&mut self, from: &Path, to: &Path, swaps: bool, touches: &mut Vec<Touch>) {
        let [is_in_sight, stays_in_sight] = [from, to].map(|path| self.covers(path, false));
        let Some(metadata) = (is_in_sight || stays_in_sight).then(|| fs::symlink_metadata(from).ok()).flatten() else {
            return;
        };
        let (leaves, arrives) = match metadata.is_dir() {
            true => (self.covers(from, true), self.covers(to, true) && !has_cache_tag(from)),
            false => (is_in_sight, stays_in_sight),
        };
        let mut add = |from: &Path, to: &Path, moving, replaced| {
            touches.extend(leaves.then(|| touch(from, if arrives { moving } else { Risk::Unlinked })));
            touches.extend(arrives.then(|| Touch { source: Some(from.to_owned()), ..touch(to, replaced) }));
        };
        add(from, to, Risk::Moved, if swaps { Risk::Moved } else { Risk::Unlinked });
        if metadata.is_dir() && (leaves || arrives) {
            let is_wanted = |entry: &walkdir::DirEntry| !entry.file_type().is_dir() || !is_expendable(entry.path());
            for entry in walkdir::WalkDir::new(from).min_depth(1).into_iter().filter_entry(is_wanted).flatten() {
                add(
                    entry.path(),
                    &to.join(entry.path().strip_prefix(from).unwrap_or(entry.path())),
                    Risk::None,
                    Risk::None,
                );
            }
            self.folders.expendable.retain(|folder, _| !folder.starts_with(from) && !folder.starts_with(to));
        }
    }
}

fn exists(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

fn is_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir())
}
