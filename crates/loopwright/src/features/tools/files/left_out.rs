//! What a search or a listing has passed over, so that "no matches" never means "did not look".

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use loopwright::text;

const MOST_NAMED: usize = 5;
const LONGEST_NAME: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Why {
    NotUtf8,
    Unreadable,
    Ignored,
    Binary,
    Link,
    /// Such files are counted, and never named.
    Closed,
}

/// For each reason, how many there were and the first few by name.
#[derive(Default)]
pub(super) struct LeftOut(Mutex<BTreeMap<Why, (usize, BTreeSet<String>)>>);

impl LeftOut {
    pub fn add(&self, why: Why, name: Option<String>) {
        let mut all = self.0.lock();
        let (count, names) = all.entry(why).or_default();
        *count += 1;
        names.extend(name);
        if names.len() > MOST_NAMED {
            names.pop_last();
        }
    }

    /// One line for each reason.
    pub fn notes(&self) -> Vec<String> {
        let note = |(why, (count, names)): (&Why, &(usize, BTreeSet<String>))| {
            let mut which = names.iter().map(|name| text::head(name, LONGEST_NAME)).collect::<Vec<_>>().join(", ");
            if *count > names.len() {
                which += &format!(" and {} more", count - names.len());
            }
            match why {
                Why::NotUtf8 => format!("[Not UTF-8, so only ASCII can be found in: {which}. Use iconv with grep.]"),
                Why::Unreadable => format!("[Left out, as unreadable or with a huge line: {which}.]"),
                Why::Ignored => format!("[Left out, as ignored by git: {which}. Name one to look in it.]"),
                Why::Binary => format!("[Left out, as binary: {which}.]"),
                Why::Link => format!("[Links not followed: {which}.]"),
                Why::Closed => format!("[Left out, as closed to you: {count}.]"),
            }
        };
        self.0.lock().iter().map(note).collect()
    }
}
