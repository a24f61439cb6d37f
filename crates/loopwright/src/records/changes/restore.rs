//! Carrying out a plan. All that it replaces is saved first, as changes of its own, so it can be taken back in turn.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::content::SMALL;
use super::database::Database;
use super::folders::PlainFolders;
use super::plan::{CHANGED_BY_OTHERS, Plan, Source, Step};
use super::reader::Reader;
use super::record::{Record, Risk};
use super::version::{Attributes, Content, File, Reason, Stamp, Version};
use super::{Change, Fallible};
use crate::base::os::{self, FileFacts, OpenAs};
use crate::base::storage::remove_all;

/// One name for all, so that the next try finds what a kill has left.
const DRAFT: &str = ".loopwright-rewind";

pub(super) struct Restorer<'a> {
    pub database: &'a Database,
    pub record: &'a Record,
    pub stop: &'a CancellationToken,
}

impl Restorer<'_> {
    /// Leaves in `plan` the steps that were taken. After an error, the same changes can be planned and applied again.
    pub fn apply(&self, plan: &mut Plan) -> Fallible<()> {
        let folders: BTreeSet<&Path> = plan.steps.keys().filter_map(|path| path.parent()).collect();
        folders.iter().for_each(|folder| _ = fs::remove_file(folder.join(DRAFT)));
        let renamed = renamed_straight_back(plan);
        self.database.write(true, || self.save(plan, &renamed))?;

        let mut reader = Reader::new(Some(self.database), &self.record.coverage.data);
        let (mut folders, mut moved_back) = (PlainFolders::default(), Vec::new());
        // These go by a rename, or are folders that have to wait for one.
        let going_later: BTreeSet<&Path> = renamed.values().flat_map(|from| from.ancestors()).collect();
        // A folder's mode may forbid working in it, so it is opened first and set last.
        self.each(plan, false, |path, step| if step.now.is_folder() { open_up(path) } else { Ok(()) })?;
        for cache in
            plan.caches.iter().filter(|cache| cache.parent().is_some_and(|folder| plan.steps.contains_key(folder)))
        {
            // If that fails, so does the removal of its folder, which is reported.
            let _ = remove_all(cache);
        }
        // What is in a folder goes before the folder, and comes after it.
        self.each(plan, true, |path, step| match (&step.now, &step.wanted) {
            (Version::Absent, _) | (Version::Folder(_), Version::Folder(_)) => Ok(()),
            _ if going_later.contains(path) => Ok(()),
            (Version::Folder(_), _) => Ok(fs::remove_dir(path)?),
            (_, Version::Absent | Version::Folder(_)) => {
                unchanged(path, step).and_then(|()| Ok(fs::remove_file(path)?))
            }
            _ => Ok(()),
        })?;
        self.each(plan, false, |path, step| match &step.wanted {
            Version::Absent | Version::Unknown => Ok(()),
            Version::Folder(_) if step.now.is_folder() => Ok(()),
            _ if !folders.holds(path) => Err(conflict("its folder is now a link or a file")),
            Version::Folder(_) => Ok(fs::create_dir(path)?),
            Version::Link(target) => put_in_place(path, step, |draft| Ok(os::symlink(os::path_of(target), draft)?)),
            Version::File(wanted) => match renamed.get(path) {
                Some(from) => rename(from, path).and_then(|()| Ok(wanted.attributes.put_on(path)?)),
                None => self.put_file(path, step, wanted, &mut reader, &mut moved_back),
            },
        })?;
        self.each(plan, true, |path, step| match (&step.now, &step.wanted) {
            (Version::Folder(_), Version::Absent) if going_later.contains(path) => Ok(fs::remove_dir(path)?),
            (_, Version::Folder(attributes)) => Ok(attributes.put_on(path)?),
            _ => Ok(()),
        })?;
        moved_back.iter().try_for_each(|aside| fs::remove_file(aside).or_else(ignore_missing))?;
        // What was linked aside and then stayed must not change along with the user's file.
        for change in self.database.changes("record = ?", [self.record.row.id])? {
            if let Some(File { content: Content::Aside(name), .. }) = change.before.file()
                && plan.conflicts.contains_key(&change.path)
            {
                let _ = self.database.detach(name);
            }
        }
        Ok(())
    }

    /// One round through the steps. What will never work is a conflict; any other failure ends the rewind for now.
    fn each(
        &self,
        plan: &mut Plan,
        backwards: bool,
        mut work: impl FnMut(&Path, &Step) -> Fallible<()>,
    ) -> Fallible<()> {
        let (mut steps, mut refused): (Vec<_>, _) = (plan.steps.iter().collect(), Vec::new());
        if backwards {
            steps.reverse();
        }
        for (path, step) in steps {
            if self.stop.is_cancelled() {
                return Err("it was interrupted".into());
            }
            let Err(error) = work(path, step) else { continue };
            match error.downcast_ref::<io::Error>().map(io::Error::kind) {
                Some(kind) if is_permanent(kind) => refused.push((path.clone(), error.to_string())),
                _ => return Err(format!("{}: {error}", path.display()).into()),
            }
        }
        refused.iter().for_each(|(path, why)| plan.give_up(path, why));
        Ok(())
    }

    fn save(&self, plan: &mut Plan, renamed: &HashMap<PathBuf, PathBuf>) -> Fallible<()> {
        let (renamed_away, mut at): (BTreeSet<&Path>, _) =
            (renamed.values().map(PathBuf::as_path).collect(), self.record.row.id);
        self.database.open_record(&self.record.row)?;
        self.each(plan, false, |path, step| {
            let mut before = step.now.clone();
            if let Version::File(file) = &mut before
                && step.replaces_content()
                && !renamed_away.contains(path)
            {
                file.content = self.keep(path, step, file)?;
            }
            at += 1;
            let after = Some(step.wanted.clone());
            self.database.put(
                self.record.row.id,
                &Change { at, until: at, path: path.to_owned(), before, after, is_certain: true },
            )
        })?;
        self.database.close_record(self.record.row.id)
    }

    fn keep(&self, path: &Path, step: &Step, file: &File) -> Fallible<Content> {
        // Most of what a run wrote was stored for its diffs.
        if let Content::Hashed(hash) = file.content
            && self.database.has_stored(hash)?
        {
            return Ok(Content::Stored(hash));
        }
        unchanged(path, step)?;
        match self.record.keep(self.database, path, &fs::symlink_metadata(path)?, Risk::Unlinked)? {
            Content::NotKept(Reason::NoRoom) => {
                Err("the store has no room to save it first; free some disk space".into())
            }
            Content::NotKept(reason) => Err(conflict(&format!("it cannot be saved first: {}", reason.text()))),
            kept => Ok(kept),
        }
    }

    fn put_file(
        &self,
        path: &Path,
        step: &Step,
        wanted: &File,
        reader: &mut Reader<'_>,
        moved_back: &mut Vec<PathBuf>,
    ) -> Fallible<()> {
        let content = match &step.source {
            Source::None => return unchanged(path, step).and_then(|()| Ok(wanted.attributes.put_on(path)?)),
            Source::Kept(content) => content.clone(),
            Source::Moved(_) => {
                reader.kept(wanted).ok_or_else(|| conflict("the file that was here cannot be moved back"))?
            }
        };
        // A big file that was deleted gets its name back. Any other is written anew, so that builds see a change.
        if let (Content::Aside(name), Version::Absent) = (&content, &step.now)
            && wanted.stamp.is_some_and(|stamp| stamp.size > SMALL)
            && wanted.stamp == Version::at(&self.database.aside(name)).stamp()
            && fs::hard_link(self.database.aside(name), path).is_ok()
        {
            moved_back.push(self.database.aside(name));
            return Ok(wanted.attributes.put_on(path)?);
        }
        let attributes = match step.now.file() {
            Some(now) if wanted.attributes.extended.is_none() => {
                Attributes { mode: wanted.attributes.mode, ..now.attributes.clone() }
            }
            _ => wanted.attributes.clone(),
        };
        let mut fill = |file: &Path, is_new| -> Fallible<()> {
            let mut options = fs::File::options();
            options.write(true).create_new(is_new).truncate(!is_new).with_mode(attributes.mode & 0o777 | 0o600);
            reader.copy(&content, &mut options.as_ordinary_file().open(file)?)?;
            Ok(attributes.put_on(file)?)
        };
        // The run wrote through all of the file's names at once, so that is how it is undone.
        let is_same_file = wanted.stamp.zip(step.now.stamp()).is_some_and(|(wanted, now)| wanted.inode == now.inode);
        if is_same_file && self.has_other_names(path)? {
            return unchanged(path, step).and_then(|()| fill(path, false));
        }
        put_in_place(path, step, |draft| fill(draft, true))
    }

    fn has_other_names(&self, path: &Path) -> Fallible<bool> {
        let is_linked_aside =
            |change: &Change| matches!(change.before.file(), Some(File { content: Content::Aside(_), .. }));
        let saved = || {
            self.database.changes("record = ? AND path = ?", (self.record.row.id, path.as_os_str().as_encoded_bytes()))
        };
        Ok(os::count_names(path, &fs::symlink_metadata(path)?) > 1 && !saved()?.iter().any(is_linked_aside))
    }
}

/// The moves that one rename undoes, each from its destination to its source. The others go through the store.
fn renamed_straight_back(plan: &Plan) -> HashMap<PathBuf, PathBuf> {
    let is_plain = |path: &Path| {
        let changes_kind = |step: &Step| {
            step.now != Version::Absent
                && step.wanted != Version::Absent
                && step.now.is_folder() != step.wanted.is_folder()
        };
        !path.ancestors().filter_map(|path| plan.steps.get(path)).any(changes_kind)
    };
    let mut sources = BTreeSet::new();
    let straight = plan.steps.iter().filter_map(|(to, step)| {
        let Source::Moved(from) = &step.source else { return None };
        let is_free = step.now == Version::Absent && plan.steps.get(from)?.wanted == Version::Absent;
        (is_free && is_plain(to) && is_plain(from) && sources.insert(from)).then(|| (to.clone(), from.clone()))
    });
    straight.collect()
}

/// Makes a draft beside `path`, and gives it that name in one step.
fn put_in_place(path: &Path, step: &Step, make: impl FnOnce(&Path) -> Fallible<()>) -> Fallible<()> {
    let draft = path.with_file_name(DRAFT);
    let placed = make(&draft).and_then(|()| match step.now {
        Version::Absent | Version::Folder(_) => rename(&draft, path),
        _ => unchanged(path, step).and_then(|()| Ok(os::rename_over(&draft, path)?)),
    });
    let removed = fs::remove_file(&draft).or_else(ignore_missing);
    placed.and(removed.map_err(Into::into))
}

fn rename(from: &Path, to: &Path) -> Fallible<()> {
    if to.symlink_metadata().is_ok() { Err(conflict(CHANGED_BY_OTHERS)) } else { Ok(fs::rename(from, to)?) }
}

/// The user may have taken their time over the plan.
fn unchanged(path: &Path, step: &Step) -> Fallible<()> {
    let is_unchanged = match step.now.stamp() {
        Some(stamp) => fs::symlink_metadata(path).is_ok_and(|now| Stamp::of(path, &now) == stamp),
        None => Version::at(path).is_still(&step.now),
    };
    if is_unchanged { Ok(()) } else { Err(conflict(CHANGED_BY_OTHERS)) }
}

fn open_up(folder: &Path) -> Fallible<()> {
    let mode = fs::symlink_metadata(folder)?.mode_bits();
    Ok(if mode & 0o700 == 0o700 { Ok(()) } else { os::set_mode(folder, mode | 0o700) }?)
}

fn conflict(why: &str) -> Box<dyn std::error::Error + Send + Sync> {
    io::Error::new(ErrorKind::AlreadyExists, why).into()
}

fn is_permanent(kind: ErrorKind) -> bool {
    use ErrorKind::*;
    matches!(
        kind,
        AlreadyExists
            | NotFound
            | PermissionDenied
            | DirectoryNotEmpty
            | NotADirectory
            | IsADirectory
            | ResourceBusy
            | CrossesDevices
    )
}

fn ignore_missing(error: io::Error) -> io::Result<()> {
    if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }
}
