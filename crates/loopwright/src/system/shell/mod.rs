//! What a shell command would do, as far as its text tells. The sandbox is the wall; this only decides what
//! is worth a question.

mod git;
mod harm;
mod parse;
mod reading;
mod respell;

pub(crate) use harm::Harm;

use std::path::PathBuf;

use crate::base::text::is_among;
use crate::base::workspace::Workspace;

/// Stands for what is known only when the command runs, such as `$name`.
pub(crate) const UNKNOWN: char = '\0';

/// Programs that run another, which their arguments name.
const WRAPPERS: &str = "builtin busybox chrt command doas env exec fd find flock ionice nice nohup npx parallel poetry \
                        setsid stdbuf sudo taskset time timeout uv watch xargs";

const EDITORS: &str = "emacs nano nvim pico vi view vim";

/// Git's own options that take the next word as their value.
const GIT_OPTIONS_WITH_VALUES: [&str; 5] = ["-C", "-c", "--git-dir", "--work-tree", "--namespace"];

/// Every simple command of a script, however deep in lists, pipelines, loops and substitutions.
#[derive(Debug, Default)]
pub(crate) struct Script {
    pub commands: Vec<Simple>,
    pub redirections: Vec<Redirection>,
}

/// A program and its arguments, with quotes removed.
#[derive(Debug, Default)]
pub(crate) struct Simple {
    /// Such as `A=1`.
    pub assignments: Vec<String>,
    pub words: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Redirection {
    pub path: String,
    pub kind: Flow,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Read,
    Append,
    Overwrite,
}

/// One command that a [`Simple`] may come down to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Invocation<'a> {
    /// Without its folder.
    pub program: &'a str,
    pub arguments: &'a [String],
    /// More arguments come at run time, as from `xargs`.
    pub is_fed: bool,
}

/// An editor in `script` that would wait for a terminal until its time ran out.
pub fn editor_in(script: &str) -> Option<String> {
    let script = Script::parse(script)?;
    let mut programs = script.commands.iter().flat_map(|command| command.invocations().take(1));
    let waits =
        |first: &Invocation<'_>| is_among(first.program, EDITORS) && !first.has_option("ceE", "batch headless version");
    programs.find(waits).map(|editor| editor.program.to_owned())
}

impl Script {
    /// The files that redirections write to.
    pub fn written(&self) -> impl Iterator<Item = &Redirection> {
        self.redirections.iter().filter(|redirection| redirection.kind != Flow::Read)
    }

    /// The files that its words and redirections name, each with whether it is surely written.
    pub fn named_paths(&self, workspace: &Workspace) -> Vec<(PathBuf, bool)> {
        let arguments = self.commands.iter().flat_map(|command| &command.words).map(|word| (word, false));
        let redirected =
            self.redirections.iter().map(|redirection| (&redirection.path, redirection.kind != Flow::Read));
        let named = arguments.chain(redirected).flat_map(|(word, writes)| {
            self.paths(word, workspace).unwrap_or_default().into_iter().map(move |path| (path, writes))
        });
        named.filter(|(path, writes)| *writes || path.exists()).collect()
    }
}

impl Simple {
    /// As it was written, but for quotes and spacing.
    pub fn text(&self) -> String {
        [self.assignments.as_slice(), &self.words].concat().join(" ")
    }

    /// The command itself and, behind a wrapper, each word that could be the wrapped program. Guessing too many
    /// costs a question at worst, and spares us from knowing every wrapper's options.
    pub fn invocations(&self) -> impl Iterator<Item = Invocation<'_>> {
        let program = |start: usize| self.words[start].rsplit('/').next().unwrap_or_default();
        let wraps = !self.words.is_empty() && is_among(program(0), WRAPPERS);
        let is_fed = wraps && is_among(program(0), "fd find parallel xargs");
        let could_start = move |start: &usize| match program(0) {
            _ if *start == 0 => true,
            "find" | "fd" => is_among(&self.words[start - 1], "-exec -execdir -ok -okdir -x -X --exec --exec-batch"),
            _ => wraps,
        };
        (0..self.words.len()).filter(could_start).map(move |start| Invocation {
            program: program(start),
            arguments: &self.words[start + 1..],
            is_fed: is_fed && start > 0,
        })
    }
}

impl<'a> Invocation<'a> {
    /// The arguments, less the options that git takes before its subcommand.
    pub fn plain_arguments(&self) -> &'a [String] {
        let mut rest = self.arguments;
        while let Some(option) = rest.first().filter(|word| self.program == "git" && word.starts_with('-')) {
            rest = rest.get(1 + usize::from(GIT_OPTIONS_WITH_VALUES.contains(&option.as_str()))..).unwrap_or_default();
        }
        rest
    }

    /// The arguments that are not options.
    fn operands(&self) -> Vec<&'a str> {
        let mut parts = self.arguments.splitn(2, |word| word == "--");
        let mixed = parts.next().unwrap_or_default().iter().filter(|word| !word.starts_with('-'));
        mixed.chain(parts.next().unwrap_or_default()).map(String::as_str).collect()
    }

    /// Whether one of these short options is given, alone or in a cluster, or one of these long ones.
    fn has_option(&self, letters: &str, long: &str) -> bool {
        self.plain_arguments().iter().any(|word| match word.strip_prefix("--") {
            Some(name) => is_among(name.split('=').next().unwrap_or(name), long),
            None => word.starts_with('-') && word.contains(|letter| letters.contains(letter)),
        })
    }
}

/// Whether `script` is known to only read.
pub fn only_reads(script: &str) -> bool {
    Script::parse(script).is_some_and(|script| script.only_reads())
}

/// The words of each simple command in `script`, however deep in lists and pipelines. `None` if it cannot be parsed.
pub fn commands_in(script: &str) -> Option<Vec<Vec<String>>> {
    Some(Script::parse(script)?.commands.into_iter().map(|command| command.words).collect())
}
