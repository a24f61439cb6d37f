//! What the model hears of the sandbox in a command's result: each cause, with its cure.

use std::collections::BTreeMap;
use std::path::Path;

use super::layout::{Kind, Layout};
use super::masks::MARKER;
use crate::system::bounds::Bounds;

const MOST_NAMED: usize = 4;

const NO_LOGIN: &str = "401|403|e401|e403|unauthorized|unauthenticated|authenticat|access denied|invalid token|invalid api key|incorrect api key";
const NO_NETWORK: &str = "network is unreachable|could not resolve|couldn't resolve|unable to resolve|name resolution|\
                          name or service not known|nodename nor servname|\
                          failed to lookup address|getaddrinfo|eai_again|enetunreach|dial udp";
const NO_SERVICE: &str = "connection refused|econnrefused|failed to connect|couldn't connect|could not connect";
const NO_WRITING: &str = "read-only file system|erofs|resource busy|cross-device link";
const NO_READING: &str = "permission denied|eacces|could not write config file";
const NO_RIGHT: &str = "operation not permitted|eperm|no new privileges|must be owned by uid 0";

/// One way in which a command met the sandbox.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    Masked,
    ChangesMasked,
    /// Where a masked file cannot be read at all.
    #[cfg_attr(target_os = "linux", allow(dead_code))]
    HoldsSecrets,
    LeftOutOfGit,
    Closed,
    Private,
    Denied(String),
    OthersTemporary,
    /// With the folder that the user finds it in.
    OwnTemporary(String),
    Outside,
    OnlyReads,
    Guarded,
    /// With the file.
    GitSetting(String),
    Overlay,
    Install,
    Host,
    Network,
    Port,
    Socket,
    Process,
    Unseen,
    Signing,
}

/// The things that each cause was about.
#[derive(Default)]
pub(super) struct Notes {
    always: BTreeMap<Cause, Vec<String>>,
    /// What programs try in passing, and mostly do well without.
    on_failure: BTreeMap<Cause, Vec<String>>,
    /// The masked variables, and the masked settings that a tool has read. Most commands need none of their secrets.
    masked: Vec<String>,
}

impl Notes {
    pub fn add(&mut self, cause: Cause, subject: impl Into<String>) {
        add(&mut self.always, cause, subject.into());
    }

    pub fn add_for_failure(&mut self, cause: Cause, subject: impl Into<String>) {
        add(&mut self.on_failure, cause, subject.into());
    }

    pub fn add_masked(&mut self, subject: String) {
        self.masked.retain(|known| *known != subject);
        // What was read last is the likeliest cause.
        self.masked.insert(0, subject);
    }

    /// The sentences that are due. They are said once.
    pub fn take(&mut self, has_failed: bool, bounds: &Bounds) -> Vec<String> {
        let mut due = std::mem::take(&mut self.always);
        if has_failed {
            for (cause, subjects) in std::mem::take(&mut self.on_failure) {
                subjects.into_iter().for_each(|subject| add(&mut due, cause.clone(), subject));
            }
        }
        due.iter().map(|(cause, subjects)| sentence(cause, subjects, has_failed, bounds)).collect()
    }

    /// Not every refusal can be seen as it happens, so the command's `errors` are read for the rest.
    pub fn read(&mut self, errors: &str, layout: &Layout, is_watched: bool) -> Vec<String> {
        let paths = errors.split(|letter: char| letter.is_whitespace() || "\"'`‘’:,()".contains(letter));
        for path in paths
            .filter(|word| word.starts_with('/'))
            .map(Path::new)
            .take(100)
            .filter(|_| self.always.is_empty())
            .collect::<Vec<_>>()
        {
            let is_unseen = match layout.entry(path) {
                (_, Kind::Closed) => path.is_file() && errors.contains("ermission denied"),
                (folder, Kind::Redirected(own)) if folder == "/tmp" => {
                    path.exists() && path.strip_prefix(folder).is_ok_and(|rest| !own.join(rest).exists())
                }
                _ => false,
            };
            if is_unseen {
                self.add(
                    if path.starts_with("/tmp") { Cause::OthersTemporary } else { Cause::Closed },
                    path.to_string_lossy(),
                );
            }
        }
        let errors = errors.to_lowercase();
        let has = |signs: &str| {
            signs
                .split('|')
                .any(|sign| errors.match_indices(sign).any(|(at, _)| !errors[..at].ends_with(char::is_alphabetic)))
        };
        if has(NO_NETWORK) && !self.always.contains_key(&Cause::Host) {
            self.add(Cause::Network, "");
        }
        if has(NO_LOGIN) && !self.always.contains_key(&Cause::Host) {
            self.masked.iter().for_each(|subject| add(&mut self.always, Cause::Masked, subject.clone()));
        }
        let guesses = [
            (
                has(NO_SERVICE) && !is_watched,
                "The sandbox reaches only the run's own servers. To ask for one of this machine, call again with \"network\": \"localhost:PORT\" (the user's option is --allow-net).",
            ),
            (
                has(NO_WRITING) || (has(NO_READING) && !is_watched),
                "The sandbox may be the cause: it keeps /tmp on a file system of its own, and limits reading and writing outside the workspace. To ask for a folder, call again with \"folder\": PATH (the user's option is --allow-dir).",
            ),
            (
                has(NO_RIGHT),
                "The sandbox may be the cause: it gives no privileges, raw sockets or other programs' processes. To ask the user, call again with \"unsandboxed\": true.",
            ),
        ];
        guesses
            .iter()
            .filter(|(fits, _)| *fits && self.always.is_empty())
            .map(|(_, guess)| (*guess).to_owned())
            .collect()
    }

    pub fn explain_marker(&mut self, output: &str) {
        if output.contains(MARKER) && !self.always.contains_key(&Cause::Masked) {
            self.add(Cause::Masked, "variables or settings");
        }
    }
}

fn add(notes: &mut BTreeMap<Cause, Vec<String>>, cause: Cause, subject: String) {
    let subjects = notes.entry(cause).or_default();
    if subjects.len() <= MOST_NAMED && !subjects.contains(&subject) {
        subjects.push(subject);
    }
}

fn sentence(cause: &Cause, subjects: &[String], has_failed: bool, bounds: &Bounds) -> String {
    let first = subjects.first().map_or("", String::as_str);
    let all = subjects.iter().take(MOST_NAMED).cloned().collect::<Vec<_>>().join(", ")
        + if subjects.len() > MOST_NAMED { " and more" } else { "" };
    // Programs try much that they do well without, and a model does what it is told.
    let when = if has_failed { "To ask the user" } else { "Only if the task needs it" };
    let ask = |argument: &str| format!("{when}, call again with {argument}");
    let (folder, unsandboxed) = (|path: &str| ask(&format!("\"folder\": \"{path}\"")), ask("\"unsandboxed\": true"));
    let secrets = ask("\"secrets\": true");
    let open = || match folder_around(subjects, bounds) {
        Some(around) => folder(&around) + " (the user's option is --allow-dir)",
        None => format!("{unsandboxed} (the user can open a folder with --allow-dir)"),
    };
    match cause {
        Cause::Masked => format!("The sandbox gave the command a marker in place of the secrets in {all}. {secrets}."),
        Cause::HoldsSecrets => format!("The sandbox blocked {all}, which holds secrets. {secrets}."),
        Cause::ChangesMasked => format!("The sandbox blocked changing {all}, whose secrets it masks. {secrets}."),
        Cause::LeftOutOfGit => format!(
            "The sandbox has git leave out {all}, which is untracked and holds secrets. It belongs in .gitignore. If git stopped at it, run the command again; to add it all the same, use \"secrets\": true."
        ),
        Cause::Closed => format!(
            "The sandbox blocked reading {all}: of the home folder, only toolchains and their settings are open. {}.",
            open()
        ),
        Cause::Private => format!("The sandbox blocked {all}, which may hold keys or stored runs. {unsandboxed}."),
        Cause::Denied(rule) => {
            format!("The sandbox blocked {all}, because the user's rule denies it: {rule}. Do not try to get round it.")
        }
        Cause::OthersTemporary => format!(
            "The sandbox keeps this machine's temporary files from commands, and so {all}. Use $TMPDIR for your own. {}.",
            open()
        ),
        Cause::OwnTemporary(real) => {
            format!("The sandbox gives this run a /tmp of its own, so the user finds {all} in {real}.")
        }
        Cause::Outside => format!("The sandbox blocked writing {all}, outside the workspace. {}.", open()),
        Cause::OnlyReads => format!(
            "The sandbox lets this command only read, and blocked writing {all}. Outside plan mode, put `command` before it to let it write."
        ),
        Cause::Guarded => format!(
            "The sandbox blocked changing {all}, which could run a program later, outside it. {}.",
            folder(first)
        ),
        Cause::GitSetting(file) => format!(
            "The sandbox blocked the git setting {all}, which would run a program later, outside it. For one command, use git -c. {}.",
            folder(file)
        ),
        Cause::Overlay => format!(
            "The sandbox keeps what was written under {all} to this workspace: it is not installed for the user. {}.",
            folder(first)
        ),
        Cause::Install => format!("The sandbox blocked installing a program for the user, at {first}. {unsandboxed}."),
        Cause::Host => format!(
            "The sandbox blocked the network to {all}. {} (the user's option is --allow-net {first}).",
            ask(&format!("\"network\": \"{first}\""))
        ),
        Cause::Network => format!(
            "The sandbox blocks the network. {}, or \"*\" for any (the user's option is --allow-net HOST). A program that ignores HTTPS_PROXY, such as ssh, needs \"unsandboxed\": true.",
            ask("\"network\": HOST")
        ),
        Cause::Port => format!(
            "The sandbox blocked {all}, a server that this run did not start. {} (the user's option is --allow-net {first}).",
            ask(&format!("\"network\": \"{first}\""))
        ),
        Cause::Socket => format!("The sandbox blocked the socket {all}, which this run did not open. {unsandboxed}."),
        Cause::Process => {
            format!("The sandbox blocked a signal to process {all}, which this run did not start. {unsandboxed}.")
        }
        Cause::Signing => format!("The sandbox had this signed outside it, which failed: {all}. {unsandboxed}."),
        Cause::Unseen => format!("The sandbox blocked what it could not check: {all}. {unsandboxed}."),
    }
}

/// The folder to ask for: the one that holds all of these paths, or else the first of them. It is never as wide as home.
fn folder_around(paths: &[String], bounds: &Bounds) -> Option<String> {
    let homes =
        bounds.home.iter().flat_map(|home| [".config", ".local/share", ".cache"].map(|name| home.path().join(name)));
    let wide: Vec<_> = homes.chain(bounds.closed_folders().iter().cloned()).collect();
    let is_narrow = |folder: &&Path| !wide.iter().any(|wide| wide.starts_with(folder));
    let first = Path::new(paths.first()?);
    let start = if first.is_dir() { first } else { first.parent()? };
    let common = start.ancestors().find(|folder| paths.iter().all(|path| Path::new(path).starts_with(folder)));
    // A file that programs replace, as they do `~/.gitconfig`, cannot be opened alone.
    let is_plain = first.is_dir()
        || (!first.file_name()?.as_encoded_bytes().starts_with(b".")
            && (first.exists() || first.extension().is_none()));
    common
        .filter(is_narrow)
        .or(Some(start).filter(is_narrow))
        .or(is_plain.then_some(first))
        .map(|folder| folder.display().to_string())
}
