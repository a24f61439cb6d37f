//! The variables that keep a command from waiting for a person who is not there.

use std::ffi::OsString;

use crate::system::process::Input;

/// Git's editor. A variable outranks every other way to name one, so this one looks for what the command itself chose.
/// The user's own could be a window. With none, git keeps what it prepared, but never passes that off as an edit.
const GIT_EDITOR: &str = r#"edit() {
    for editor in "$(git config --show-scope core.editor | grep ^command | cut -f2-)" "$VISUAL" "$EDITOR"; do
        case $editor in '' | false) ;; *) eval "$editor \"\$@\""; return ;; esac
    done
    case $1 in
    *git-rebase-todo) grep -qE '^(fixup|squash|exec) ' "$1" && return ;;
    *) echo 'There is no editor, so git keeps the text that it prepared.' >&2; return ;;
    esac
    echo 'There is no editor. Set GIT_SEQUENCE_EDITOR, or run this with tty.' >&2; return 1
}; edit"#;

const ALWAYS: [(&str, &str); 11] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("GIT_EDITOR", GIT_EDITOR),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("NO_COLOR", "1"),
    // What a script has printed would otherwise wait in its buffer.
    ("PYTHONUNBUFFERED", "1"),
    // The newer REPL indents by itself, which breaks code that is typed with its indentation.
    ("PYTHON_BASIC_REPL", "1"),
];
const WITH_A_TERMINAL: [(&str, &str); 3] = [("EDITOR", "vi"), ("TERM", "xterm"), ("GIT_TERMINAL_PROMPT", "1")];
const WITHOUT_ONE: [(&str, &str); 3] = [("EDITOR", "false"), ("TERM", "dumb"), ("GIT_TERMINAL_PROMPT", "0")];
/// These describe the user's terminal, or would outrank an editor that the command chooses.
const REMOVED: [&str; 4] = ["VISUAL", "GIT_SEQUENCE_EDITOR", "COLUMNS", "LINES"];

pub(super) fn adjust(environment: &mut Vec<(OsString, OsString)>, input: Input) {
    environment.retain(|(name, _)| !REMOVED.iter().any(|removed| name == removed));
    let own = if input == Input::Terminal { WITH_A_TERMINAL } else { WITHOUT_ONE };
    environment.extend(ALWAYS.into_iter().chain(own).map(|(name, value)| (name.into(), value.into())));
}
