//! The shell and the system's own programs. The `bash.exe` in Windows' own folder starts Linux, so Bash is found by Git.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tokio::process::Command;

use crate::system::process::Shell;

/// Holds the script. As an argument, Git Bash would cut it at 8 KB and halve its backslashes, and PowerShell would
/// take its quotes away.
const SCRIPT: &str = "LOOPWRIGHT_SCRIPT";
const BASH: [&str; 2] = ["-c", r#"export -n LOOPWRIGHT_SCRIPT; eval -- "$LOOPWRIGHT_SCRIPT""#];
/// By itself it would print in the machine's old code page, and exit with 1 for any program's failure.
const POWERSHELL: [&str; 3] = [
    "-NoProfile",
    "-Command",
    "$OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false); \
     $ProgressPreference = 'SilentlyContinue'; \
     $loopwright = $env:LOOPWRIGHT_SCRIPT + [char]10 + [char]10 + '$loopwright = $?'; $env:LOOPWRIGHT_SCRIPT = $null; \
     try { . ([ScriptBlock]::Create($loopwright)) | Out-Default } catch { $_ | Out-String | Out-Default; exit 1 }; \
     if ($loopwright) { exit 0 } elseif ($LASTEXITCODE) { exit $LASTEXITCODE } else { exit 1 }",
];

/// The folder of Git for Windows: a usual one, or else that of the git on the `PATH`.
static GIT: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let usual = [("ProgramFiles", "Git"), ("LOCALAPPDATA", r"Programs\Git")];
    let usual = usual.into_iter().filter_map(|(base, rest)| Some(variable(base)?.join(rest)));
    let on_the_path = std::iter::once("git.exe").filter_map(|git| which::which_global(git).ok()).flat_map(|git| {
        let above: Vec<PathBuf> = git.ancestors().skip(2).take(2).map(Path::to_owned).collect();
        // Scoop's is a stand-in, beside the folder of its programs.
        above.first().map(|scoop| scoop.join(r"apps\git\current")).into_iter().chain(above)
    });
    usual.chain(on_the_path).find(|git| git.join(r"cmd\git.exe").is_file())
});

static SHELL: LazyLock<PathBuf> = LazyLock::new(|| {
    let git_bash = || GIT.as_ref().map(|git| git.join(r"bin\bash.exe")).filter(|bash| bash.is_file());
    let newer = || which::which_global("pwsh.exe").ok();
    let built_in =
        || variable("SystemRoot").unwrap_or_default().join(r"System32\WindowsPowerShell\v1.0\powershell.exe");
    variable("LOOPWRIGHT_SHELL").or_else(git_bash).or_else(newer).unwrap_or_else(built_in)
});

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The path of a program in the system's folders, or else its plain name.
pub fn system_program(name: &str) -> PathBuf {
    let mut places =
        GIT.iter().flat_map(|git| ["cmd", "bin"].map(|folder| git.join(folder).join(format!("{name}.exe"))));
    places.find(|program| program.is_file()).unwrap_or_else(|| name.into())
}

/// The language that commands are written in on this machine.
pub fn shell() -> Shell {
    let name = SHELL.file_stem().unwrap_or_default().to_ascii_lowercase();
    if name == "pwsh" || name == "powershell" { Shell::PowerShell } else { Shell::Bash }
}

/// A command that runs `script` with just these variables. The shell is `_on_unix`, or on Windows that of [`shell`].
pub fn shell_command(_on_unix: impl AsRef<OsStr>, script: &str, environment: Vec<(OsString, OsString)>) -> Command {
    let mut command = Command::new(&*SHELL);
    command.args(if shell() == Shell::PowerShell { &POWERSHELL[..] } else { &BASH });
    // Into a pipe, Python too would print in the old code page.
    command.env_clear().env("PYTHONIOENCODING", "utf-8").envs(environment).env(SCRIPT, script);
    command
}

/// A command that starts in `folder` the program that a user means by `name`.
// Windows itself adds only `.exe`, and `npx` is `npx.cmd`.
pub fn program_command(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(which::which_in(name, std::env::var_os("PATH"), folder).unwrap_or(name.into()));
    command.current_dir(folder);
    command
}
