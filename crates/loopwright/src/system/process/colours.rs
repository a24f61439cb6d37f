//! The colours of a command's output, kept apart from its text: the model gets none, and a page can put them back.
//!
//! Only their places are stored. A second copy of the text could hold a key that a colour code hides from redaction.

use std::collections::HashMap;
use std::sync::LazyLock;

use loopwright_core::Memo;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::plain;
use crate::base::text::fingerprint;

/// More codes than this in force at once come from a program that never resets them.
const MOST_IN_FORCE: usize = 8;

/// Each place in a line where its look changes, with the parameters of the code.
type Marks = Vec<(usize, String)>;

/// The colours of some lines, by the fingerprint of their text.
#[derive(Debug, Default)]
pub struct Colours(HashMap<String, Marks>);

impl Colours {
    /// The key of the note that has the colours of a call's result.
    pub const NOTE: &str = "colours";

    pub(crate) fn of(printed: &str) -> Self {
        static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\[([0-9;:]{0,40})m").expect("it is valid"));
        let (mut lines, mut in_force) = (HashMap::new(), Vec::<&str>::new());
        for line in printed.lines().filter(|_| printed.contains('\x1b')) {
            let last_state = line.rsplit('\r').next().unwrap_or(line);
            let mut marks: Marks = in_force.iter().map(|code| (0, (*code).to_owned())).collect();
            let (mut read, mut place) = (0, 0);
            for found in CODE.captures_iter(last_state) {
                let (whole, code) = (found.get_match(), found.extract::<1>().1[0]);
                (place, read) = (place + plain(&last_state[read..whole.start()]).len(), whole.end());
                marks.push((place, code.to_owned()));
                let is_a_reset = code.trim_matches('0').is_empty() || code == "39";
                in_force.drain(..if is_a_reset { in_force.len() } else { in_force.len() / MOST_IN_FORCE });
                in_force.extend((!is_a_reset).then_some(code));
            }
            lines.extend((!marks.is_empty()).then(|| (fingerprint(plain(line).as_bytes()), marks)));
        }
        Self(lines)
    }

    /// The note for a result that quotes the output, unless none of its lines had a colour.
    pub fn note_for(&self, result: &str) -> Option<Value> {
        let marks = |line: &str| self.0.get(&fingerprint(line.as_bytes()));
        let lines = result.lines().enumerate().filter(|_| !self.0.is_empty());
        let coloured: Vec<Value> =
            lines.filter_map(|(row, line)| Some(json!([row, line.len(), marks(line)?]))).collect();
        (!coloured.is_empty()).then(|| coloured.into())
    }

    /// A result with its colour codes, given what was noted with it. A line that has changed since stays plain.
    pub fn put_back(result: &str, noted: &Memo) -> Option<String> {
        let mut lines: Vec<String> = result.lines().map(str::to_owned).collect();
        for (row, length, marks) in Vec::<(usize, usize, Marks)>::deserialize(noted.get(Self::NOTE)?).ok()? {
            let Some(line) = lines.get_mut(row).filter(|line| line.len() == length) else { continue };
            for (place, code) in marks.iter().rev() {
                line.insert_str(line.floor_char_boundary(*place), &format!("\x1b[{code}m"));
            }
            line.push_str("\x1b[m");
        }
        Some(lines.join("\n"))
    }
}
