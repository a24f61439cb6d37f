//! What came of each file that an agent is set up from.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

const MOST_ALIKE: usize = 4;

/// One thing to say about one file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// The file.
    pub path: PathBuf,
    /// What came of it.
    pub fate: Fate,
    /// What was taken, or what was not and why.
    pub text: String,
}

/// What came of a file, or of a part of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// It is in force.
    Taken,
    /// It is not, and a run is none the worse.
    Left,
    /// It is not, and the user must hear of that before a run: a restriction, or a file that is broken.
    Warning,
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.path.display(), self.text)
    }
}

/// Where [`Finding`]s go. A `Vec<String>` keeps only the warnings.
pub trait Report {
    /// Takes one.
    fn add(&mut self, finding: Finding);

    /// Notes what is [in force](Fate::Taken).
    fn taken(&mut self, path: &Path, text: &str) {
        self.add(Finding { path: path.to_owned(), fate: Fate::Taken, text: text.to_owned() });
    }

    /// Notes what is [left](Fate::Left).
    fn left(&mut self, path: &Path, text: &str) {
        self.add(Finding { path: path.to_owned(), fate: Fate::Left, text: text.to_owned() });
    }

    /// Notes a [warning](Fate::Warning).
    fn warn(&mut self, path: &Path, text: &str) {
        self.add(Finding { path: path.to_owned(), fate: Fate::Warning, text: text.to_owned() });
    }
}

impl Report for Vec<String> {
    fn add(&mut self, finding: Finding) {
        self.extend((finding.fate == Fate::Warning).then(|| finding.to_string()));
    }
}

/// A [`Report`] that keeps everything.
#[derive(Debug, Clone, Default)]
pub struct Findings(pub Vec<Finding>);

impl Report for Findings {
    fn add(&mut self, finding: Finding) {
        self.0.push(finding);
    }
}

impl Findings {
    /// A line for each warning. Of many that differ only in their file, the first few stand for all.
    pub fn warnings(&self) -> Vec<String> {
        let warnings = || self.0.iter().filter(|finding| finding.fate == Fate::Warning);
        let mut seen = HashMap::<&str, usize>::new();
        let lines = warnings().filter_map(|finding| {
            let times = seen.entry(&finding.text).and_modify(|times| *times += 1).or_default();
            let others = || warnings().filter(|other| other.text == finding.text).count() - MOST_ALIKE;
            match (*times).cmp(&MOST_ALIKE) {
                Ordering::Less => Some(finding.to_string()),
                Ordering::Equal => {
                    Some(format!("{} more, which `loopwright doctor` names: {}", others(), finding.text))
                }
                Ordering::Greater => None,
            }
        });
        lines.collect()
    }
}
