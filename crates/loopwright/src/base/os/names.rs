//! One file can have many spellings on macOS and Windows, and a rule about it must hold for all of them.
//!
//! This is all about text, so it is tested on every system.

use std::path::Path;

use unicode_normalization::UnicodeNormalization;

/// Windows opens a device for these names, in any folder and with any ending.
const DEVICES: &str = "con prn aux nul conin$ conout$";
const PROGRAM_ENDINGS: [&str; 4] = [".exe", ".com", ".cmd", ".bat"];

/// The same for all texts that differ only in case, or in how accents are stored.
pub(crate) fn caseless(text: &str) -> String {
    // By way of capitals, so that `ſ` meets `s`, and letter by letter, since `Σ` would depend on its place.
    text.to_uppercase().chars().flat_map(char::to_lowercase).nfc().collect()
}

/// As [`Path::starts_with`], for paths that may not exist, and so have no stored spelling.
pub(crate) fn is_within(path: &Path, folder: &Path, ignores_case: bool) -> bool {
    let plain = |path: &Path| caseless(&path.to_string_lossy());
    path.starts_with(folder) || (ignores_case && Path::new(&plain(path)).starts_with(plain(folder)))
}

/// Where case is ignored, `GIT` and `git.exe` both start git.
pub(crate) fn program_name(typed: &str) -> String {
    let name = caseless(typed.rsplit('\\').next().unwrap_or(typed));
    PROGRAM_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name).to_owned()
}

/// A path as Windows' own programs write it, from the long form or from that of Git Bash, whose `/tmp` is `temporary`.
#[cfg_attr(not(windows), allow(dead_code))]
pub(super) fn for_windows(path: &str, temporary: impl FnOnce() -> String) -> String {
    let text = path.replace('/', "\\");
    if let Some(rest) = text.strip_prefix(r"\\?\UNC\") {
        return format!(r"\\{rest}");
    }
    if let Some(rest) = text.strip_prefix(r"\\?\").filter(|rest| rest.get(1..2) == Some(":")) {
        return rest.to_owned();
    }
    let from_root = text.trim_start_matches('\\');
    match from_root.split_once('\\').unwrap_or((from_root, "")) {
        _ if !path.starts_with('/') => text,
        (drive, rest) if drive.len() == 1 && drive.starts_with(|letter: char| letter.is_ascii_alphabetic()) => {
            format!(r"{}:\{rest}", drive.to_uppercase())
        }
        ("tmp", rest) => format!(r"{}\{rest}", temporary().trim_end_matches('\\')),
        _ => text,
    }
}

/// Why Windows would not take `name` for a file of just that name.
#[cfg_attr(not(windows), allow(dead_code))]
pub(super) fn flaw_on_windows(name: &str) -> Option<&'static str> {
    let stem = name.split('.').next().unwrap_or(name).trim_end().to_lowercase();
    let port = stem.strip_prefix("com").or(stem.strip_prefix("lpt"));
    let is_port = port.is_some_and(|number| number.chars().count() == 1 && "123456789¹²³".contains(number));
    match () {
        () if name.contains(':') => Some("on Windows a name cannot hold a colon; choose another"),
        () if name.ends_with(['.', ' ']) => Some("on Windows a name cannot end in a dot or a space; choose another"),
        () if is_port || DEVICES.split(' ').any(|device| device == stem) => {
            Some("on Windows that is the name of a device; choose another")
        }
        () => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_accents_make_no_difference_where_case_is_ignored() {
        assert_eq!(caseless(".SſH/E\u{301}\u{212a}"), ".ssh/ék");
        assert!(is_within(Path::new("/Users/Me/.ZSHRC"), Path::new("/Users/me/.zshrc"), true));
        assert!(!is_within(Path::new("/Users/Me/.ZSHRC"), Path::new("/Users/me/.zshrc"), false));
        assert!(!is_within(Path::new("/Users/me/.sshd"), Path::new("/Users/me/.ssh"), true));
        assert_eq!(["GIT", r"C:\Git\git.EXE", "npm.cmd", "a.sh"].map(program_name), ["git", "git", "npm", "a.sh"]);
    }

    #[test]
    fn each_spelling_of_a_windows_path_comes_to_the_usual_one() {
        for (typed, usual) in [
            (r"\\?\C:\work\a", r"C:\work\a"),
            (r"\\?\UNC\host\share\a", r"\\host\share\a"),
            (r"\\?\Volume{1}\a", r"\\?\Volume{1}\a"),
            ("C:/work/a", r"C:\work\a"),
            ("/c/work/a", r"C:\work\a"),
            ("//c/work/a", r"C:\work\a"),
            ("/d", r"D:\"),
            ("/tmp/a", r"C:\Temp\a"),
            (r"\c\a", r"\c\a"),
            ("/etc/a", r"\etc\a"),
            ("c/a", r"c\a"),
        ] {
            assert_eq!(for_windows(typed, || r"C:\Temp\".to_owned()), usual, "{typed}");
        }
    }

    #[test]
    fn a_name_that_windows_reads_as_another_has_a_flaw() {
        for name in [".env::$DATA", ".env.", ".git ", "NUL", "con.txt", "Com1", "lpt².log", "CONIN$"] {
            assert!(flaw_on_windows(name).is_some(), "{name}");
        }
        for name in [".env", "null", "console.rs", "com", "com10", "a b.txt"] {
            assert_eq!(flaw_on_windows(name), None, "{name}");
        }
    }
}
