//! Showing changes: as texts, and as a patch.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::history::History;
use super::reader::Reader;
use super::version::{Content, Stamp, Version};
use super::{content, git};
use crate::base::os;
use crate::base::text::diff;

const MOST_TEXTS: usize = 50;
pub(super) const LONGEST_TEXT: u64 = 1 << 20;
const LONGEST_IN_A_PATCH: u64 = 16 << 20;

/// One file that a call changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileChange {
    /// The file.
    pub path: PathBuf,
    /// Its text before and after, where a missing file is empty. `None` if it is not text, has more than 1 MB, was
    /// not kept, or comes after the first 50.
    pub texts: Option<(String, String)>,
}

impl FileChange {
    /// The change as a unified diff, with no heading.
    pub fn diff(&self) -> String {
        self.texts.as_ref().map(|(old, new)| diff(old, new)).unwrap_or_default()
    }
}

/// Changes of one file that follow one another with nobody else's in between. A folder counts as no file.
struct Span<'a> {
    path: &'a Path,
    before: &'a Version,
    after: &'a Version,
}

impl History {
    fn spans(&self, reader: &mut Reader<'_>) -> Vec<Span<'_>> {
        let mut changes: Vec<_> = self.changes.iter().filter(|change| git::folder_of(&change.path).is_none()).collect();
        changes.sort_by_key(|change| (&change.path, change.at));
        let mut spans: Vec<Span<'_>> = Vec::new();
        for change in changes {
            let [before, after] = [&change.before, change.after.as_ref().unwrap_or(&Version::Unknown)]
                .map(|version| if version.is_folder() { &Version::Absent } else { version });
            match spans.last_mut() {
                Some(span) if span.path == change.path && reader.is_same(span.path, span.after, before) => {
                    span.after = after
                }
                _ => spans.push(Span { path: &change.path, before, after }),
            }
        }
        spans.retain(|span| !reader.is_same(span.path, span.before, span.after));
        spans
    }

    /// The files that differ in the end.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = self.spans(&mut self.reader()).iter().map(|span| span.path.to_owned()).collect();
        paths.dedup();
        paths
    }

    pub fn file_changes(&self) -> Vec<FileChange> {
        let mut reader = self.reader();
        let change = |(place, span): (usize, Span<'_>)| {
            let mut text = |version| {
                self.text(span.path, version, LONGEST_TEXT, &mut reader).and_then(|text| String::from_utf8(text).ok())
            };
            let texts = (place < MOST_TEXTS).then(|| text(span.before).zip(text(span.after))).flatten();
            FileChange { path: span.path.to_owned(), texts }
        };
        self.spans(&mut self.reader()).into_iter().enumerate().map(change).collect()
    }

    /// As for git, a file with a NUL is not text.
    fn text(&self, path: &Path, version: &Version, longest: u64, reader: &mut Reader<'_>) -> Option<Vec<u8>> {
        self.bytes(path, version, longest, reader).filter(|bytes| !bytes.contains(&0))
    }

    /// What was not stored is read from the file, if that is still the same.
    pub(super) fn bytes(
        &self,
        path: &Path,
        version: &Version,
        longest: u64,
        reader: &mut Reader<'_>,
    ) -> Option<Vec<u8>> {
        let bytes = match version {
            Version::Absent => Vec::new(),
            Version::Link(target) => target.clone(),
            Version::File(file) if file.stamp.is_none_or(|stamp| stamp.size <= longest) => match reader.kept(file) {
                Some(content) => reader.bytes(&content).ok()?,
                None if matches!(file.content, Content::NotKept(_)) || self.coverage.is_private(path) => return None,
                None if reader.is_same(path, version, &Reader::present(path, &[file.stamp])) => {
                    content::read_start(path, 0).ok()?
                }
                None => return None,
            },
            _ => return None,
        };
        Some(bytes).filter(|bytes| bytes.len() as u64 <= longest)
    }

    /// In git's format, with paths from `root`.
    pub fn patch(&self, root: &Path) -> Vec<u8> {
        let (mut reader, mut patch) = (self.reader(), Vec::new());
        let spans = self.spans(&mut reader);
        let gone = spans.iter().filter(|span| *span.after == Version::Absent);
        let mut gone: HashMap<Stamp, &Span<'_>> = gone.filter_map(|span| Some((span.before.stamp()?, span))).collect();
        let new = spans.iter().filter(|span| *span.before == Version::Absent);
        let moved: HashMap<&Path, &Span<'_>> =
            new.filter_map(|span| Some((span.path, gone.remove(&span.after.stamp()?)?))).collect();
        let sources: HashSet<*const Span<'_>> = moved.values().map(|span| std::ptr::from_ref(*span)).collect();
        for span in spans.iter().filter(|span| !sources.contains(&std::ptr::from_ref(*span))) {
            let name = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
            match moved.get(span.path).filter(|_| *span.before == Version::Absent) {
                Some(source) => {
                    patch.extend(rename(&name(source.path), &name(span.path), source.before, span.after).bytes())
                }
                // Git writes a file that becomes a link as two changes.
                None if matches!(
                    (span.before, span.after),
                    (Version::File(_), Version::Link(_)) | (Version::Link(_), Version::File(_))
                ) =>
                {
                    self.section(&name(span.path), &Span { after: &Version::Absent, ..*span }, &mut reader, &mut patch);
                    self.section(
                        &name(span.path),
                        &Span { before: &Version::Absent, ..*span },
                        &mut reader,
                        &mut patch,
                    );
                }
                None => self.section(&name(span.path), span, &mut reader, &mut patch),
            }
        }
        patch
    }

    fn section(
        &self,
        name: &Path,
        Span { path, before, after }: &Span<'_>,
        reader: &mut Reader<'_>,
        patch: &mut Vec<u8>,
    ) {
        let is_same_content =
            before.file().zip(after.file()).is_some_and(|(old, new)| reader.is_same_content(path, old, new));
        let modes = mode_lines(before, after);
        if is_same_content && modes.is_empty() {
            return;
        }
        let [old_name, new_name] = [("a/", before), ("b/", after)].map(|(side, version)| {
            if **version == Version::Absent { "/dev/null".to_owned() } else { quoted(side, name) }
        });
        patch.extend(format!("diff --git {} {}\n{modes}", quoted("a/", name), quoted("b/", name)).bytes());
        let mut text = |version| self.text(path, version, LONGEST_IN_A_PATCH, reader);
        match (!is_same_content).then(|| text(before).zip(text(after))) {
            Some(Some((old, new))) if old != new => {
                // `patch` needs the tab to find the end of a name with spaces.
                let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
                patch.extend(format!("--- {old_name}{}\n+++ {new_name}{}\n", end(&old_name), end(&new_name)).bytes());
                hunks(&old, &new, patch);
            }
            Some(None) => patch.extend(format!("Binary files {old_name} and {new_name} differ\n").bytes()),
            _ => {}
        }
    }
}

fn hunks(old: &[u8], new: &[u8], patch: &mut Vec<u8>) {
    // Only a line feed ends a line in a patch, whatever the encoding.
    let [old, new] = [old, new].map(|text| text.split_inclusive(|byte| *byte == b'\n').collect::<Vec<_>>());
    let deadline = Instant::now() + Duration::from_secs(5);
    let steps = similar::capture_diff_slices_deadline(similar::Algorithm::Myers, &old, &new, Some(deadline));
    for group in similar::group_diff_ops(steps, 3) {
        patch.extend(format!("{}\n", similar::udiff::UnifiedHunkHeader::new(&group)).bytes());
        for line in group.iter().flat_map(|step| step.iter_changes(&old, &new)) {
            patch.extend(line.tag().to_string().bytes().chain(line.value().iter().copied()));
            if !line.value().ends_with(b"\n") {
                patch.extend(b"\n\\ No newline at end of file\n");
            }
        }
    }
}

fn rename(from: &Path, to: &Path, before: &Version, after: &Version) -> String {
    let heading = format!("diff --git {} {}\n{}", quoted("a/", from), quoted("b/", to), mode_lines(before, after));
    format!("{heading}similarity index 100%\nrename from {}\nrename to {}\n", quoted("", from), quoted("", to))
}

fn mode_lines(before: &Version, after: &Version) -> String {
    let mode = |version: &Version| match version {
        Version::Absent => None,
        Version::Link(_) => Some("120000"),
        Version::File(file) if file.attributes.mode & 0o100 != 0 => Some("100755"),
        _ => Some("100644"),
    };
    match (mode(before), mode(after)) {
        (None, Some(new)) => format!("new file mode {new}\n"),
        (Some(old), None) => format!("deleted file mode {old}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
        _ => String::new(),
    }
}

/// As git quotes a name that could be misread.
fn quoted(side: &str, name: &Path) -> String {
    let name = os::without_root(name);
    let name = name.to_str().map_or(name.clone(), |_| os::slashed(&name).into_owned().into());
    let is_odd = |letter: char| letter.is_control() || "\"\\".contains(letter);
    if let Some(plain) = name.to_str().filter(|name| !name.contains(is_odd)) {
        return format!("{side}{plain}");
    }
    let escaped = name.as_os_str().as_encoded_bytes().iter().fold(String::new(), |mut text, byte| {
        let _ = if byte.is_ascii() && !is_odd(char::from(*byte)) {
            text.write_char(char::from(*byte))
        } else {
            write!(text, "\\{byte:03o}")
        };
        text
    });
    format!("\"{side}{escaped}\"")
}
