//! A question that waits. Nothing is selected at first, so Enter alone never answers it.

use loopwright::{Approval, Question};

use super::list::marked;
use crate::chat::line::Line;
use crate::chat::message::answer_in;
use crate::terminal::{BOLD, DIM, PLAIN};

pub struct Dialog {
    pub id: String,
    /// What is asked about. It moves to the scrollback if the screen cannot hold it.
    pub body: Vec<Line>,
    is_open: bool,
    /// Each with what is typed for it, and its words.
    options: Vec<(String, String, Approval)>,
    pub selected: Option<usize>,
    /// The draft was begun before the question came, so it is a message and can never be the answer.
    pub has_older_draft: bool,
}

impl Dialog {
    pub fn new(question: &Question, body: Vec<Line>, has_older_draft: bool) -> Self {
        let option = |key: &str, words: &str, approval| (key.to_owned(), words.to_owned(), approval);
        let options = if question.is_open {
            let numbered = question.options.iter().zip(1..);
            numbered.map(|(words, number)| option(&number.to_string(), words, Approval::Reply(words.clone()))).collect()
        } else {
            let always = format!("Always allow {}", question.rules.join(" and "));
            let always = (!question.rules.is_empty()).then(|| option("a", &always, Approval::Always));
            let no = option("n", "No (or write “no, …” with what to do instead)", Approval::No(None));
            [Some(option("y", "Yes, once", Approval::Yes)), always, Some(no)].into_iter().flatten().collect()
        };
        Self { id: question.id.clone(), body, is_open: question.is_open, options, selected: None, has_older_draft }
    }

    pub fn step(&mut self, by: isize) {
        let count = self.options.len().cast_signed();
        let from = self.selected.map_or(if by > 0 { -1 } else { count }, usize::cast_signed);
        self.selected = (from + by).checked_rem_euclid(count).map(isize::cast_unsigned);
    }

    /// What Enter would answer with this draft, if anything.
    pub fn answer(&self, draft: &str) -> Option<Approval> {
        match self.selected {
            Some(place) => Some(self.options[place].2.clone()),
            None if self.has_older_draft => None,
            None => answer_in(draft, self.is_open),
        }
    }

    pub fn lines(&self, draft: &str) -> Vec<Line> {
        let heading = match (self.is_open, self.options.is_empty()) {
            (false, _) => "Allow?",
            (true, false) => "A number, or your own answer:",
            (true, true) => "Your answer:",
        };
        let answer = self.answer(draft);
        let options = self.options.iter().map(|(key, words, approval)| {
            let is_meant = match (&answer, approval) {
                (Some(Approval::No(_)), Approval::No(_)) => true,
                (Some(Approval::Reply(typed)), _) if typed == key => true,
                (answer, approval) => answer.as_ref() == Some(approval),
            };
            marked(Line::new(PLAIN, words).mark(DIM, &format!("{key}  ")), is_meant)
        });
        [Line::default(), Line::new(BOLD, heading)].into_iter().chain(options).collect()
    }

    pub fn hint(&self, draft: &str) -> &'static str {
        match self.answer(draft) {
            Some(_) => "Enter answers · Esc stops the task",
            None if !draft.trim().is_empty() && self.options.is_empty() => "Enter sends this as a message; then answer",
            None if !draft.trim().is_empty() => "Enter sends this as a message · ↑↓ to answer",
            None if self.options.is_empty() => "Type your answer · Esc stops the task",
            None => "Type or ↑↓, then Enter · Esc stops the task",
        }
    }
}
