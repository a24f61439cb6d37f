//! The text of a Seatbelt profile.
//!
//! Of two rules for one operation, the later wins. But a rule for `file-read-data` beats one for `file-read*` wherever
//! it stands, so what is closed and opened again is always named by the same operations.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use crate::system::sandbox::layout::Kind;

/// Names and sizes stay readable, since programs look at each folder above their own.
const READ: &str = "file-read-data file-read-xattr";
const WRITE: &str = "file-write*";

/// Among what it leaves out: `kern.procargs2`, which shows another process's variables, and the services that resolve
/// names, hold the keychain and the clipboard, or start applications.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork file-read* ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "sysctl.")
  (sysctl-name-prefix "vm.") (sysctl-name-prefix "net.routetable.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.max") (sysctl-name-prefix "kern.proc.pid.") (sysctl-name-prefix "kern.proc.pgrp.")
  (sysctl-name "kern.argmax") (sysctl-name "kern.boottime") (sysctl-name "kern.hostname") (sysctl-name "kern.ngroups")
  (sysctl-name "kern.secure_kernel") (sysctl-name "kern.usrstack64") (sysctl-name "kern.version")
  (sysctl-name "kern.ipc.somaxconn") (sysctl-name "security.mac.lockdown_mode_state"))
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership") (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.PowerManagement.control") (global-name "com.apple.trustd.agent"))
(allow file-write* file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx")
  (subpath "/dev/fd"))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
(deny file-read-data (regex #"^/dev/ttys[0-9]+$"))
(allow file-read-data file-write* (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
"#;

pub(super) struct Profile {
    text: String,
    /// Paths are parameters, so that none can end the rule that it stands in.
    parameters: Vec<OsString>,
}

impl Profile {
    pub fn new() -> Self {
        Self { text: BASE.to_owned(), parameters: Vec::new() }
    }

    /// One with every kind of rule, about nothing that exists.
    pub fn sample() -> Self {
        let (mut profile, path) = (Self::new(), Path::new("/nowhere"));
        profile.lay_out([Kind::Closed, Kind::Readable, Kind::Writable].iter().map(|kind| (path, kind)));
        profile.allow_mktemp(path, [Path::new("/nowhere/tmp.a/work")].into_iter());
        profile.deny_hooks(path);
        profile.deny("/nowhere/*.é", false);
        profile.pin([path].into_iter());
        profile.allow_own_servers([1].into_iter());
        profile.allow_port(Some(2));
        profile
    }

    /// Each folder must come before what is in it.
    pub fn lay_out<'a>(&mut self, layout: impl Iterator<Item = (&'a Path, &'a Kind)>) {
        for (path, kind) in layout {
            let within = self.filter("subpath", path);
            // Seatbelt cannot put one file in the place of another.
            let reads = if kind.is_hidden() || matches!(kind, Kind::Masked(_)) { "deny" } else { "allow" };
            let writes = if kind.is_writable() { "allow" } else { "deny" };
            self.rule(reads, READ, &within);
            self.rule(writes, WRITE, &within);
            self.rule(writes, "network-bind network-inbound", &format!("(local unix-socket {within})"));
            self.rule(writes, "network-outbound", &format!("(remote unix-socket {within})"));
        }
    }

    /// Apple's `mktemp` writes in the user's `temporary` folder, and its Bash puts here-documents in the machine's,
    /// whatever `$TMPDIR` says. The folders cannot be listed, so others' random names stay unknown.
    /// What `mktemp` once made for one of `ours`, such as the workspace, keeps its own rules.
    pub fn allow_mktemp<'a>(&mut self, temporary: &Path, ours: impl Iterator<Item = &'a Path>) {
        let made = format!(r"^{}/tmp\.[A-Za-z0-9]+(/.*)?$", escaped(&temporary.to_string_lossy()));
        let mut filter = format!("(require-all {}", self.filter("regex", made));
        let entries = ours.flat_map(Path::ancestors).filter(|entry| entry.parent() == Some(temporary));
        for entry in entries.collect::<BTreeSet<_>>() {
            filter += &format!(" (require-not {})", self.filter("subpath", entry));
        }
        filter += &format!(") {}", self.filter("regex", "^/private/(var/)?tmp/sh-thd[-.0-9A-Za-z]*$"));
        self.rule("allow", &format!("{READ} {WRITE}"), &filter);
    }

    /// In any repository under `folder`. The samples that git copies have a dot in their names.
    pub fn deny_hooks(&mut self, folder: &Path) {
        let hook = format!("/{}/(.*/)?{}/[^./]+$", in_any_case(".git"), in_any_case("hooks"));
        let filter = format!("(require-all {} {})", self.filter("subpath", folder), self.filter("regex", hook));
        self.rule("deny", "file-write-create file-write-data", &filter);
    }

    /// Denies the paths that `form` fits, in which `*` is any text, and all under them.
    pub fn deny(&mut self, form: &str, may_read: bool) {
        let filter = self.filter("regex", regex_of(form));
        self.rule("deny", &if may_read { WRITE.to_owned() } else { format!("{READ} {WRITE}") }, &filter);
    }

    /// These cannot be moved or removed.
    pub fn pin<'a>(&mut self, folders: impl Iterator<Item = &'a Path>) {
        for folder in folders.collect::<BTreeSet<_>>() {
            let filter = self.filter("literal", folder);
            self.rule("deny", "file-write-unlink", &filter);
        }
    }

    /// Opens this machine's TCP ports, but for those of `others`.
    pub fn allow_own_servers(&mut self, others: impl Iterator<Item = u16>) {
        self.allow_port(None);
        others.for_each(|port| self.rule("deny", "network-outbound", &format!("(remote tcp \"localhost:{port}\")")));
    }

    /// `None` stands for all.
    pub fn allow_port(&mut self, port: Option<u16>) {
        let port = port.map_or("*".to_owned(), |port| port.to_string());
        self.rule("allow", "network-outbound", &format!("(remote tcp \"localhost:{port}\")"));
    }

    /// For `sandbox-exec`.
    pub fn arguments(self) -> impl Iterator<Item = OsString> {
        let parameters = self.parameters.into_iter().flat_map(|parameter| ["-D".into(), parameter]);
        parameters.chain(["-p".into(), self.text.into()])
    }

    fn filter(&mut self, kind: &str, value: impl AsRef<OsStr>) -> String {
        let name = format!("P{}", self.parameters.len());
        self.parameters.push(OsString::from_iter([name.as_ref(), "=".as_ref(), value.as_ref()]));
        format!("({kind} (param \"{name}\"))")
    }

    fn rule(&mut self, verdict: &str, operations: &str, filter: &str) {
        self.text += &format!("({verdict} {operations} {filter})\n");
    }
}

/// Seatbelt's expressions have no flags, and ignore a group that does not capture.
fn regex_of(form: &str) -> String {
    let pieces: Vec<String> = form.split('*').map(in_any_case).collect();
    format!("^{}(/.*)?$", pieces.join(".*").replace(".*.*", ".*"))
}

/// With its accents stored either way, too.
fn in_any_case(text: &str) -> String {
    let spellings = |letter: char| {
        let cases = [letter.to_lowercase().to_string(), letter.to_uppercase().to_string()];
        let all: BTreeSet<String> = cases.iter().flat_map(|case| [case.clone(), case.nfd().collect()]).collect();
        match () {
            () if letter.is_ascii_alphabetic() => format!("[{}]", cases.concat()),
            () if all.len() > 1 => format!("({})", Vec::from_iter(all).join("|")),
            () => escaped(&letter.to_string()),
        }
    };
    text.nfc().map(spellings).collect()
}

fn escaped(text: &str) -> String {
    let mark = |letter| r"\.+*?()|[]{}^$".contains(letter).then_some('\\');
    text.chars().flat_map(|letter| mark(letter).into_iter().chain([letter])).collect()
}

#[cfg(test)]
mod tests {
    use regex::Regex;

    use super::*;

    /// The last verdict on `operation` for `path`, among the rules that have one parameter.
    fn verdict(profile: &Profile, operation: &str, path: &str) -> Option<String> {
        let rule = Regex::new(r#"(?m)^\((\w+) ([^(]+) \((\w+) \(param "P(\d+)"\)\)\)$"#).unwrap();
        let rules = rule.captures_iter(&profile.text).map(|found| found.extract().1);
        let fitting = rules.filter(|[_, operations, kind, number]| {
            let parameter = profile.parameters[number.parse::<usize>().unwrap()].to_str().unwrap();
            let value = parameter.split_once('=').unwrap().1;
            operations.split(' ').any(|named| named == operation)
                && match *kind {
                    "subpath" => Path::new(path).starts_with(value),
                    "regex" => Regex::new(value).unwrap().is_match(path),
                    _ => path == value,
                }
        });
        fitting.last().map(|[verdict, ..]| verdict.to_owned())
    }

    #[test]
    fn the_workspace_is_open_within_a_closed_home_and_its_secrets_are_not() {
        let layout = [
            ("/Users/me", Kind::Closed),
            ("/Users/me/.cargo", Kind::Readable),
            ("/Users/me/a\") (allow default", Kind::Writable),
            ("/Users/me/app", Kind::Writable),
            ("/Users/me/app/.env", Kind::Masked(Default::default())),
            ("/Users/me/app/.git/config", Kind::Guarded),
        ];
        let mut profile = Profile::new();
        profile.lay_out(layout.iter().map(|(path, kind)| (Path::new(path), kind)));
        profile.deny("/*/*.pem", false);
        profile.deny("/Users/me/app/Docs", true);
        for (path, rights) in [
            ("/Users/me/notes", "deny deny"),
            ("/Users/me/.cargo/bin/cargo", "allow deny"),
            ("/Users/me/app/main.rs", "allow allow"),
            ("/Users/me/app/.env", "deny deny"),
            ("/Users/me/app/.git/config", "allow deny"),
            ("/Users/me/app/keys/A.PEM", "deny deny"),
            ("/Users/me/app/docs/a.md", "allow deny"),
            ("/Users/me/app/docs2", "allow allow"),
        ] {
            let verdicts = ["file-read-data", WRITE].map(|operation| verdict(&profile, operation, path).unwrap());
            assert_eq!(verdicts.join(" "), rights, "{path}");
        }
        assert!(!profile.text.contains("allow default"));
    }

    #[test]
    fn a_form_fits_every_spelling_of_its_paths_and_no_other() {
        let regex = Regex::new(&regex_of("/a (1)/Clé+/**.key")).unwrap();
        for path in ["/a (1)/Clé+/x.key", "/A (1)/CLE\u{301}+/deep/x.KEY", "/a (1)/clé+/x.key/inside"] {
            assert!(regex.is_match(path), "{path}");
        }
        for path in ["/a 1/Clé+/x.key", "/a (1)/Cléé/x.key", "/a (1)/Clé+/xkey", "/b/a (1)/Clé+/x.key"] {
            assert!(!regex.is_match(path), "{path}");
        }
    }

    #[test]
    fn each_rule_is_closed_and_each_parameter_is_given() {
        let Profile { text, parameters } = Profile::sample();
        let depth = |text: &str| text.matches('(').count() - text.matches(')').count();
        assert!(text.match_indices("\n(").all(|(start, _)| depth(&text[..start]) == 0) && depth(&text) == 0);
        let named: BTreeSet<_> = Regex::new(r"P\d+").unwrap().find_iter(&text).map(|name| name.as_str()).collect();
        let given = parameters.iter().map(|parameter| parameter.to_str().unwrap().split('=').next().unwrap());
        assert_eq!(named, given.collect());
    }
}
