//! What a command can ask of the user beyond the sandbox, and the rules that say yes for good: `bash(network: HOST)`,
//! `bash(folder: PATH)`, `bash(secrets: COMMAND)` and `bash(unsandboxed: COMMAND)`.

use std::path::Path;

use loopwright_core::Access;

use super::CallPattern;
use super::by_name::Concern;
use super::ruling::Case;
use crate::base::text::wildcard;
use crate::system::hosts::{Hosts, INTERNET};
use crate::system::shell::{Script, Simple, UNKNOWN};

/// Programs whose first word after the name says what they do.
const WITH_SUBCOMMANDS: &str = "apt apt-get brew bun bundle cargo conda deno docker dotnet gh git glab go gradle helm just kubectl make \
                                mvn npm npx pip pip3 pnpm podman poetry pre-commit rustup systemctl terraform uv uvx yarn";
/// Subcommands that have subcommands, or that run what the next word names.
const WITH_ONE_MORE: &str =
    "-m compose container dlx exec image issue pip pr release remote repo run stash submodule tool workflow x";
/// Programs that do the same whatever their arguments.
const WITH_ONE_JOB: &str = "eslint jest mypy prettier pytest ruff tox tsc vitest";

impl Case<'_> {
    /// Fails if a deny rule forbids one of the command's requests.
    pub(super) fn deny_requests(&self, script: Option<&Script>) -> Result<(), &CallPattern> {
        let commands = || {
            script
                .iter()
                .flat_map(|script| &script.commands)
                .map(Simple::text)
                .chain(script.is_none().then(String::new))
        };
        let mut wanted: Vec<(&str, String)> = self.hosts().map(|host| ("network", host.to_owned())).collect();
        wanted.extend(self.access.writes.iter().map(|folder| ("folder", folder.display().to_string())));
        for (kind, is_wanted) in [("secrets", self.access.secrets), ("unsandboxed", self.access.unsandboxed)] {
            wanted.extend(commands().filter(|_| is_wanted).map(|command| (kind, command)));
        }
        let mut rules = self.policy.denied.iter().filter(|rule| rule.names(&self.call.name));
        rules.find(|rule| wanted.iter().any(|(kind, text)| rule.fits_request(kind, text))).map_or(Ok(()), Err)
    }

    /// Where there is no sandbox, there is nothing to ask it for.
    pub(super) fn about_requests(&self, script: Option<&Script>) -> Vec<Concern> {
        if self.access.unsandboxed {
            let why = "it would run outside the sandbox, with all of your rights and secrets, and could leave a process running";
            return self.about_commands("unsandboxed", why, script);
        }
        let hosts: Vec<&str> = self.hosts().filter(|host| !self.has_host(host)).collect();
        let what = if hosts.contains(&INTERNET) { "the internet".to_owned() } else { hosts.join(", ") };
        let why = format!("commands that ask for it will reach {what} for the rest of this run");
        let about_host = |host: &&str| Concern { why: why.clone(), rule: self.rule("network", host) };
        let mut concerns: Vec<Concern> = hosts.iter().map(about_host).collect();
        if self.access.secrets && !self.approved.iter().any(|approved| approved == Access::SECRETS) {
            let why =
                format!("commands that ask for them will get your secrets for the rest of this run{}", (self.masked)());
            concerns.extend(self.about_commands("secrets", &why, script));
        }
        concerns
    }

    /// Whether a rule grants the folder to commands that ask for it, and else the rule that would.
    pub(super) fn folder_rule(&self, folder: &Path) -> Result<(), Option<String>> {
        let mut around = folder.ancestors().map(|folder| folder.display().to_string());
        if around.any(|folder| self.is_granted("folder", &folder)) {
            Ok(())
        } else {
            Err(self.rule("folder", &folder.display().to_string()))
        }
    }

    fn hosts(&self) -> impl Iterator<Item = &str> {
        self.access.network.iter().flat_map(|hosts| hosts.split(','))
    }

    fn has_host(&self, host: &str) -> bool {
        let mut wanted = Hosts::default();
        wanted.add(host);
        self.approved.iter().any(|approved| approved == host)
            || self.policy.hosts.include(&wanted)
            || self.is_granted("network", host)
    }

    /// A rule must fit each part of the script, but for those that only shorten its output.
    fn about_commands(&self, kind: &str, why: &str, script: Option<&Script>) -> Vec<Concern> {
        let concern = |rule| Concern { why: why.to_owned(), rule };
        let Some(script) = script.filter(|script| script.redirections.is_empty() && !script.commands.is_empty()) else {
            return vec![concern(None)];
        };
        let is_plain = |command: &Simple| command.words.first().is_some_and(|program| !program.contains(UNKNOWN));
        let is_granted =
            |command: &&Simple| is_plain(command) && (only_shortens(command) || self.is_granted(kind, &command.text()));
        let open = script.commands.iter().filter(|command| !is_granted(command));
        open.map(|command| concern(prefix(command).and_then(|prefix| self.rule(kind, &prefix)))).collect()
    }

    fn is_granted(&self, kind: &str, text: &str) -> bool {
        self.allow_rules().any(|rule| rule.fits_request(kind, text))
    }

    fn rule(&self, kind: &str, pattern: &str) -> Option<String> {
        let is_literal = !pattern.strip_suffix(" *").unwrap_or(pattern).contains('*');
        Some(format!("{}({kind}: {pattern})", self.call.name))
            .filter(|rule| is_literal && rule.parse::<CallPattern>().is_ok())
    }
}

impl CallPattern {
    /// A request for the whole internet is granted only by a rule that is as wide.
    fn fits_request(&self, kind: &str, text: &str) -> bool {
        let pattern =
            self.argument().and_then(|argument| argument.strip_prefix(kind)?.strip_prefix(':')).map(str::trim);
        pattern.is_some_and(|pattern| wildcard(pattern, text) || pattern.strip_suffix(" *") == Some(text))
    }
}

/// A pattern for the command and for others that do the same thing, such as `git push *`. Where its words do not tell
/// which those are, it fits only this one.
pub(super) fn prefix(command: &Simple) -> Option<String> {
    let word = |place: usize| command.words.get(place).map_or("", String::as_str);
    let is_among = |place, list: &str| list.split_whitespace().any(|listed| listed == word(place));
    let is_name = |place| word(place).starts_with(|letter: char| letter.is_ascii_alphabetic());
    let has_subcommands = is_among(0, WITH_SUBCOMMANDS) || (word(0).starts_with("python") && word(1) == "-m");
    let length = match () {
        () if !command.assignments.is_empty() => None,
        () if is_among(0, WITH_ONE_JOB) => Some(1),
        () if has_subcommands && is_among(1, WITH_ONE_MORE) => is_name(2).then_some(3),
        () => (has_subcommands && is_name(1)).then_some(2),
    };
    let fixed = length.map_or_else(|| command.text(), |length| command.words[..length].join(" "));
    (!fixed.contains(['*', '\n', UNKNOWN])).then(|| fixed + if length.is_some() { " *" } else { "" })
}

/// As `| tail -n 20` does.
pub(super) fn only_shortens(command: &Simple) -> bool {
    let is_count = |word: &String| word == "-n" || word.trim_start_matches(['-', 'n']).parse::<u32>().is_ok();
    command.assignments.is_empty()
        && matches!(&command.words[..], [program, rest @ ..] if (program == "head" || program == "tail") && rest.iter().all(is_count))
}
