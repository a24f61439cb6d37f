//! A figure from one command is often wrong, and a wrong command most often prints 0 or nothing. So the model writes
//! the command afresh until two agree, and then sees only the one that won.

use loopwright::CallStatus;
use loopwright::sandbox::commands_in;
use loopwright::text::is_among;

use super::step::{Step, command_of};

const MOST_LOOKS: usize = 4;
const READERS: &str = "awk bc cat cut du echo expr find grep head ls paste sort stat tail tr uniq wc xargs";

/// Whether `command` seems to change nothing. This only decides if it is worth another try: the gate still judges it.
pub(super) fn is_a_look(command: &str) -> bool {
    let only_reads = |words: &Vec<String>| {
        let started = words.windows(2).filter(|pair| pair[0].starts_with("-exec")).map(|pair| &pair[1]);
        let fed = words.iter().skip(1).find(|word| words[0] == "xargs" && !word.starts_with(['-', '{']));
        let mut programs = words.first().into_iter().chain(started).chain(fed);
        programs.all(|program| is_among(program, READERS)) && !words.iter().any(|word| word == "-delete")
    };
    !command.replace("2>/dev/null", "").contains('>')
        && commands_in(command).is_some_and(|all| all.iter().all(only_reads))
}

/// The model's first steps, as long as each is a command that only looks.
pub(super) struct Looks<'a> {
    /// What each printed, if that is one number. Nothing counts as 0.
    figures: Vec<Option<&'a str>>,
}

impl<'a> Looks<'a> {
    /// They count only if the first gave a figure.
    pub fn among(steps: &[Step<'a>]) -> Self {
        let figure = |step: &Step<'a>| {
            let [(call, result)] = step.calls[..] else { return None };
            command_of(call).filter(|command| is_a_look(command) && step.said.is_empty() && !step.is_a_chore())?;
            let printed = result.text.split_once("\noutput:\n").map_or("0", |(_, output)| output.trim());
            Some(Some(printed).filter(|printed| printed.parse::<f64>().is_ok() && result.status != CallStatus::Denied))
        };
        let mut figures: Vec<_> = steps.iter().map_while(figure).take(MOST_LOOKS).collect();
        if figures.first().is_some_and(Option::is_none) {
            figures.clear();
        }
        // Once two agree, what follows is the task's next part.
        let agree = |count: &usize| {
            (0..*count - 1).any(|other| is_something(figures[other]) && figures[other] == figures[count - 1])
        };
        figures.truncate((1..=figures.len()).find(agree).unwrap_or(MOST_LOOKS));
        Self { figures }
    }

    pub fn len(&self) -> usize {
        self.figures.len()
    }

    fn votes(&self, place: usize) -> usize {
        self.figures.iter().filter(|other| is_something(**other) && **other == self.figures[place]).count()
    }

    pub fn need_another(&self) -> bool {
        (1..MOST_LOOKS).contains(&self.len()) && (0..self.len()).all(|place| self.votes(place) < 2)
    }

    /// The place of the first with the most votes.
    pub fn winner(&self) -> usize {
        (0..self.len()).rev().max_by_key(|place| self.votes(*place)).unwrap_or_default()
    }

    pub fn have_found_something(&self) -> bool {
        self.figures.iter().any(|figure| is_something(*figure))
    }
}

fn is_something(figure: Option<&str>) -> bool {
    figure.is_some_and(|figure| figure != "0")
}
