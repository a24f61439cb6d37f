//! Changes by file, each with the calls that made it: what a reviewer asks of a run.

mod renames;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use loopwright_core::Call;
use serde::Serialize;

use super::history::History;
use super::patch::LONGEST_TEXT;
use super::reader::Reader;
use super::version::{Content, Version};
use super::{Change, Fallible, git};
use crate::base::text::{Decoded, decode, fingerprint, with_bytes_escaped};
use renames::MovesByPath;

/// A call that changed a file.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Touch {
    /// The place of its run among [`RunTree::agents`](crate::journal::RunTree::agents).
    pub agent: usize,
    /// The step of that run.
    pub step: u64,
    /// The step of the tree's first run during which it was made. A rewind to the one before takes it back.
    pub main_step: u64,
    /// The call.
    pub call: Call,
}

/// All that the runs of a tree changed. It holds no file's content, and nothing open.
pub struct Changes {
    data: PathBuf,
    family: String,
    private: Vec<PathBuf>,
    /// By path, and then by time.
    edits: Vec<Edit>,
    doubts: Vec<String>,
}

#[derive(Debug, Clone)]
struct Edit {
    change: Change,
    touch: Arc<Touch>,
}

/// What became of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// It is gone.
    Removed,
    /// Its content or its attributes differ.
    Modified,
    /// It came from another path, and may have been changed too.
    Moved,
    /// It was changed, and is again what it was.
    Reverted,
}

/// One file, over some steps.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ChangedFile {
    /// Where it is, or was.
    pub path: PathBuf,
    /// Where it was when it was first changed or made. A later move leaves this as it is.
    pub first_path: PathBuf,
    /// Where it was before, if it was moved.
    pub moved_from: Option<PathBuf>,
    /// What became of it.
    pub kind: ChangeKind,
    /// Its permission bits before and after, if they differ.
    pub modes: Option<(u32, u32)>,
    /// It is or was a symbolic link, whose text is where it leads.
    pub is_link: bool,
    /// Some of the changes were not seen as they happened, and may be someone else's.
    pub is_uncertain: bool,
    /// Differs if the changes do.
    pub version: String,
    /// In the order in which they were made. Wherever someone else changed the file in between, a new one begins.
    pub stretches: Vec<Stretch>,
}

/// Changes of one file that follow one another.
#[derive(Debug, Clone)]
pub struct Stretch(Vec<Move>);

/// From one version to the next, as places among the edits. They differ only where a file changes its name.
#[derive(Debug, Clone)]
struct Move {
    from: usize,
    to: usize,
    touch: Arc<Touch>,
}

impl Stretch {
    /// The call behind each change.
    pub fn touches(&self) -> impl DoubleEndedIterator<Item = &Touch> + ExactSizeIterator {
        self.0.iter().map(|step| &*step.touch)
    }
}

/// Reads the files and texts of some [`Changes`].
pub struct Review<'a> {
    edits: &'a [Edit],
    history: &'a History,
    reader: Reader<'a>,
}

impl Edit {
    /// A folder counts as no file.
    fn ends(&self) -> [&Version; 2] {
        [&self.change.before, self.change.after.as_ref().unwrap_or(&Version::Unknown)]
            .map(|version| if version.is_folder() { &Version::Absent } else { version })
    }
}

impl Changes {
    /// `touches` has one for each of the history's changes.
    pub(crate) fn new(history: History, touches: Vec<Arc<Touch>>) -> Self {
        let (mut doubts, History { family, coverage, changes, .. }) = (history.doubts(), history);
        let edits = changes.into_iter().zip(touches).map(|(change, touch)| Edit { change, touch });
        let is_of_a_file =
            |edit: &Edit| edit.ends() != [&Version::Absent; 2] && git::folder_of(&edit.change.path).is_none();
        let mut edits: Vec<Edit> = edits.filter(is_of_a_file).collect();
        edits.sort_by(|Edit { change: one, .. }, Edit { change: other, .. }| {
            (one.path.as_os_str(), one.at).cmp(&(other.path.as_os_str(), other.at))
        });
        // A write that goes on must not hide the changes before it.
        edits.dedup_by(|Edit { change, .. }, earlier| {
            let is_open = change.after.is_none() && change.path == earlier.change.path;
            doubts.extend(
                is_open.then(|| {
                    format!("a change to {} is left out, as its end has not been seen", change.path.display())
                }),
            );
            is_open
        });
        Self { data: coverage.data, family, private: coverage.private, edits, doubts }
    }

    /// A line on each thing that the record lacks.
    pub fn doubts(&self) -> &[String] {
        &self.doubts
    }

    pub(crate) fn review<T>(&self, read: impl FnOnce(&mut Review<'_>) -> T) -> Fallible<T> {
        let mut history = History::open(&self.data, &self.family)?;
        history.coverage.private.clone_from(&self.private);
        Ok(read(&mut Review { edits: &self.edits, history: &history, reader: history.reader() }))
    }
}

impl Review<'_> {
    /// The files that some of the calls touched, by path.
    pub fn files(&mut self, is_wanted: impl Fn(&Touch) -> bool) -> Vec<ChangedFile> {
        let edits = self.edits;
        let wanted: Vec<usize> = (0..edits.len()).filter(|place| is_wanted(&edits[*place].touch)).collect();
        let path = |place: &usize| edits[*place].change.path.as_path();
        let stays = |place: &usize| Move { from: *place, to: *place, touch: edits[*place].touch.clone() };
        let by_path = wanted.chunk_by(|one, other| path(one).as_os_str() == path(other).as_os_str());
        let mut files: MovesByPath<'_> =
            by_path.map(|places| (path(&places[0]), places.iter().map(stays).collect())).collect();
        self.join_renamed(&mut files);
        files.into_iter().map(|(path, moves)| self.file(path, moves)).collect()
    }

    fn file(&mut self, path: &Path, moves: Vec<Move>) -> ChangedFile {
        let edits = self.edits;
        let (first, last) = (&edits[moves[0].from], &edits[moves[moves.len() - 1].to]);
        let ([before, _], [_, after]) = (first.ends(), last.ends());
        let is_uncertain = moves.iter().any(|step| !edits[step.to].change.is_certain);
        let version =
            fingerprint(format!("{} {} {} {after:?}", moves.len(), first.change.at, last.change.at).as_bytes());

        let mut is_next =
            |one: &Move, next: &Move| self.reader.is_same(path, edits[one.to].ends()[1], edits[next.from].ends()[0]);
        let stretches: Vec<Stretch> = moves.chunk_by(&mut is_next).map(|moves| Stretch(moves.to_vec())).collect();
        let first_path = first.change.path.clone();
        let moved_from = Some(first_path.clone()).filter(|from| from != path && *before != Version::Absent);
        let kind = match (before, after) {
            (Version::Absent, Version::Absent) => ChangeKind::Reverted,
            (Version::Absent, _) => ChangeKind::Added,
            (_, Version::Absent) => ChangeKind::Removed,
            _ if moved_from.is_some() => ChangeKind::Moved,
            _ if stretches.len() == 1 && self.reader.is_same(path, before, after) => ChangeKind::Reverted,
            _ => ChangeKind::Modified,
        };
        let modes = before.file().zip(after.file()).map(|(old, new)| (old.attributes.mode, new.attributes.mode));
        let modes = modes.filter(|(old, new)| old != new);
        let is_link = [before, after].iter().any(|version| matches!(version, Version::Link(_)));
        ChangedFile {
            path: path.to_owned(),
            first_path,
            moved_from,
            kind,
            modes,
            is_link,
            is_uncertain,
            version,
            stretches,
        }
    }

    /// The file's text after the first `changes` of a stretch, or why there is none to show. A missing file is empty.
    pub fn text(&mut self, Stretch(moves): &Stretch, changes: usize) -> Result<String, &'static str> {
        let (edit, version) = match changes.min(moves.len()).checked_sub(1) {
            None => (&self.edits[moves[0].from], 0),
            Some(last) => (&self.edits[moves[last].to], 1),
        };
        // A file that was only moved is read where it is now.
        let (version, path) = (edit.ends()[version], &self.edits[moves[moves.len() - 1].to].change.path);
        let is_private = self.history.coverage.is_private(&edit.change.path);
        let path = if is_private { &edit.change.path } else { path };
        let bytes = self.history.bytes(path, version, LONGEST_TEXT, &mut self.reader).ok_or(match version {
            Version::Unknown => "nobody has seen how the change ended",
            Version::File(file) if let Content::NotKept(reason) = file.content => reason.text(),
            _ if version.stamp().is_some_and(|stamp| stamp.size > LONGEST_TEXT) => "it has more than 1 MB",
            _ => "its content was not kept",
        })?;
        Some(text_of(&bytes)).filter(|text| !text.contains('\0')).ok_or("it is not text")
    }
}

/// A byte-order mark stays, so that a diff shows when it comes or goes.
fn text_of(bytes: &[u8]) -> String {
    match (str::from_utf8(bytes), decode(bytes)) {
        (Err(_), Decoded { text: from_utf16, is_exact: true, .. }) => format!("\u{feff}{from_utf16}"),
        _ => with_bytes_escaped(bytes),
    }
}
