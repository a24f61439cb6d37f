//! Finding which new file is an old one under another name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::{Move, Review, Stretch};
use crate::records::changes::version::{Stamp, Version};

/// With more candidates than this, as after an install, only renames that left the content alone are found.
const MOST_COMPARED: usize = 100;

pub(super) type MovesByPath<'a> = BTreeMap<&'a Path, Vec<Move>>;

/// Files, each with the change that removed or made it.
type Candidates<'a> = Vec<(&'a Path, Move)>;

impl Review<'_> {
    /// Puts the history of each file that was renamed before that of its new name.
    pub(super) fn join_renamed(&mut self, files: &mut MovesByPath<'_>) {
        self.join_by_stamp(files);
        self.join_by_text(files);
    }

    /// The files that were removed, and those that were made, the earliest first.
    fn gone_and_new<'a>(&self, files: &MovesByPath<'a>) -> (Candidates<'a>, Candidates<'a>) {
        let (mut gone, mut new) = (Vec::new(), Vec::new());
        for (path, moves) in files {
            let (first, last) = (&moves[0], &moves[moves.len() - 1]);
            if let [_, Version::Absent] = self.edits[last.to].ends() {
                gone.push((*path, last.clone()));
            }
            if let [Version::Absent, _] = self.edits[first.from].ends() {
                new.push((*path, first.clone()));
            }
        }
        new.sort_by_key(|(_, making)| self.edits[making.from].change.at);
        (gone, new)
    }

    /// A rename keeps a file's stamp.
    fn join_by_stamp(&self, files: &mut MovesByPath<'_>) {
        let (gone, new) = self.gone_and_new(files);
        let gone: HashMap<Stamp, &Path> = gone
            .iter()
            .filter_map(|(path, removal)| Some((self.edits[removal.to].ends()[0].stamp()?, *path)))
            .collect();
        for (path, making) in new {
            if let Some(source) = self.edits[making.from].ends()[1].stamp().and_then(|stamp| gone.get(&stamp)) {
                join(files, source, path);
            }
        }
    }

    /// A call that renames a file and edits it leaves a new stamp, but most of the lines.
    fn join_by_text(&mut self, files: &mut MovesByPath<'_>) {
        let (mut gone, mut new) = self.gone_and_new(files);
        keep_those_of_the_same_calls(&mut gone, &new);
        keep_those_of_the_same_calls(&mut new, &gone);
        if gone.len() + new.len() > MOST_COMPARED {
            return;
        }
        let mut text = |change: &Move, changes| self.text(&Stretch(vec![change.clone()]), changes).unwrap_or_default();
        let old_texts: Vec<String> = gone.iter().map(|(_, removal)| text(removal, 0)).collect();
        let old_lines: Vec<HashSet<&str>> = old_texts.iter().map(|text| lines_of(text)).collect();
        for (path, making) in new {
            let new_text = text(&making, 1);
            let new_lines = lines_of(&new_text);
            let sources = gone.iter().zip(&old_lines).filter(|((source, removal), _)| {
                *source != path && files.contains_key(source) && Arc::ptr_eq(&removal.touch, &making.touch)
            });
            let scored = sources.map(|((source, _), old_lines)| (percent_shared(old_lines, &new_lines), *source));
            if let Some((50.., source)) = scored.max() {
                join(files, source, path);
            }
        }
    }
}

fn keep_those_of_the_same_calls(files: &mut Candidates<'_>, others: &Candidates<'_>) {
    let calls: HashSet<_> = others.iter().map(|(_, change)| Arc::as_ptr(&change.touch)).collect();
    files.retain(|(_, change)| calls.contains(&Arc::as_ptr(&change.touch)));
}

fn lines_of(text: &str) -> HashSet<&str> {
    text.lines().filter(|line| !line.is_empty()).collect()
}

fn percent_shared(old: &HashSet<&str>, new: &HashSet<&str>) -> usize {
    100 * old.intersection(new).count() / old.len().max(new.len()).max(1)
}

fn join(files: &mut MovesByPath<'_>, source: &Path, path: &Path) {
    if source != path
        && files.contains_key(path)
        && let Some(mut earlier) = files.remove(source)
        && let Some((removal, moves)) = earlier.pop().zip(files.get_mut(path))
    {
        moves[0].from = removal.from;
        moves.splice(..0, earlier);
    }
}
