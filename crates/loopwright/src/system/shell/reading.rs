//! Which commands are known to only read. The sandbox holds them to it, so a slip here costs only an error.

use super::{Invocation, Script, Simple, UNKNOWN, is_among};

/// No short option of theirs writes a file or starts a program.
const PLAIN_READERS: &str = ": [ basename cat cd cksum cmp comm cut df diff dirname du echo egrep exit false fgrep grep head \
                             id jq ls md5sum nl od paste printf pwd readlink realpath rev seq sha1sum sha256sum sleep \
                             stat tac tail test tr true type uname wc which whoami";

const PLAIN_LONG_OPTIONS: &str = "abbrev-ref after-context all before-context bytes cached color context count date decorate \
                                  exclude exclude-dir extended-regexp files files-with-matches fixed-strings format glob \
                                  graph help hidden human-readable ignore-case include line-number lines list max-count \
                                  max-depth name-only name-status no-color no-heading no-merges numeric-sort numstat oneline \
                                  others patch porcelain pretty recursive reverse short show-current show-toplevel since \
                                  staged stat summarize type unified unique verbose verify version word-regexp";

const FIND_TESTS: &str = "-a -and -depth -empty -executable -iname -ipath -iregex -ls -maxdepth -mindepth -mmin -mtime -name \
                          -newer -not -o -or -path -perm -print -print0 -printf -prune -quit -regex -size -type";

const GIT_READERS: &str = "blame cat-file describe diff log ls-files ls-tree rev-list rev-parse shortlog show status";

impl Script {
    pub fn only_reads(&self) -> bool {
        self.written().next().is_none() && self.commands.iter().all(Simple::only_reads)
    }
}

impl Simple {
    pub fn only_reads(&self) -> bool {
        // Variables in upper case, such as `PATH`, steer programs.
        let is_local = |assignment: &String| {
            assignment
                .split('=')
                .next()
                .is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'))
        };
        let is_on_the_path = self.words.first().is_none_or(|program| !program.contains('/'));
        self.assignments.iter().all(is_local) && is_on_the_path && self.invocations().take(1).all(only_reads)
    }
}

fn only_reads(invocation: Invocation<'_>) -> bool {
    let Invocation { program, arguments, .. } = invocation;
    let operands = invocation.operands();
    match program {
        "echo" => true,
        _ if is_among(program, PLAIN_READERS) => has_only(arguments, |_| true),
        _ if arguments.iter().any(|word| word.contains(UNKNOWN)) => false,
        "find" => {
            arguments.iter().all(|word| !word.starts_with('-') || is_among(word, FIND_TESTS) || is_number(&word[1..]))
        }
        "sort" => has_only(arguments, among("bdfghkMnrstuVz,.")),
        "uniq" => operands.len() < 2 && has_only(arguments, among("cdiu")),
        "rg" => has_only(arguments, among("ABCFHINSceghilmnostuvw")),
        "file" => has_only(arguments, among("biL")),
        "tree" => has_only(arguments, among("aCdFfIiL")),
        "date" => operands.iter().all(|format| format.starts_with('+')) && has_only(arguments, among("IRu")),
        "sed" => {
            let prints_lines = |script: &&str| {
                script.strip_suffix('p').is_some_and(|lines| is_number(&lines.replace([',', '$'], "0")))
            };
            operands.first().is_some_and(prints_lines) && has_only(arguments, among("n"))
        }
        "git" => git_only_reads(arguments.strip_prefix(&["--no-pager".to_owned()]).unwrap_or(arguments)),
        _ => false,
    }
}

fn git_only_reads(arguments: &[String]) -> bool {
    let Some((subcommand, rest)) = arguments.split_first() else { return false };
    match subcommand.as_str() {
        // With a name, these make something.
        "branch" | "remote" | "tag" => rest.iter().all(|word| word.starts_with('-')) && has_only(rest, among("alrv")),
        _ => is_among(subcommand, GIT_READERS) && has_only(rest, among("abnpqrsuwzCLMU")),
    }
}

/// Whether every option is known: the short ones by `is_known`, the long ones from the common list.
fn has_only(arguments: &[String], is_known: impl Fn(char) -> bool) -> bool {
    arguments.iter().take_while(|word| *word != "--").all(|word| match word.strip_prefix("--") {
        Some(name) => is_among(name.split('=').next().unwrap_or(name), PLAIN_LONG_OPTIONS),
        None => word
            .strip_prefix('-')
            .is_none_or(|letters| letters.chars().all(|letter| letter.is_ascii_digit() || is_known(letter))),
    })
}

fn among(letters: &'static str) -> impl Fn(char) -> bool {
    move |letter| letters.contains(letter)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
