//! The repository's state in one line. Git runs outside the sandbox here, so it must start none of the repository's programs.

use std::io::Read;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use loopwright::text::one_line;

/// A huge repository must not hold up the start.
const PATIENCE: Duration = Duration::from_millis(300);
const MOST_BYTES: u64 = 256 << 10;
const FILES_NAMED: usize = 12;

pub(super) fn state(workspace: &Path) -> String {
    if !workspace.ancestors().any(|folder| folder.join(".git").exists()) {
        return "not a repository".to_owned();
    }
    // `git status` passes files through the filters that the repository's own settings name.
    let settings = git(workspace, &["config", "--list", "--show-scope", "--name-only"]);
    let is_safe = |line: &str| !line.contains("\tfilter.") || line.starts_with("global") || line.starts_with("system");
    let status = ["status", "--short", "--branch", "--ignore-submodules", "--no-renames"];
    let is_whole = |names: &String| (names.len() as u64) < MOST_BYTES;
    let status =
        settings.filter(|names| is_whole(names) && names.lines().all(is_safe)).and_then(|_| git(workspace, &status));
    let Some((branch, changes)) = status.as_deref().and_then(|status| status.strip_prefix("## ")?.split_once('\n'))
    else {
        let branch = git(workspace, &["branch", "--show-current"]).filter(|branch| !branch.trim().is_empty());
        return branch.map_or("unknown".to_owned(), |branch| format!("on {}", one_line(&branch, 200)));
    };
    let named: Vec<String> = changes.lines().take(FILES_NAMED).map(|line| one_line(line, 100)).collect();
    let more = if changes.lines().count() > FILES_NAMED { ", and more" } else { "" };
    let changes =
        if named.is_empty() { "clean".to_owned() } else { format!("uncommitted: {}{more}", named.join(", ")) };
    format!("on {}; {changes}", one_line(branch, 200))
}

/// What git prints, if it succeeds in time.
fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    let mut command = loopwright::git::command(folder);
    command.args(["-c", "color.status=false"]).args(arguments).env("LC_ALL", "C");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let (stdout, (sender, output)) = (child.stdout.take()?, std::sync::mpsc::channel());
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        sender.send(stdout.take(MOST_BYTES).read_to_end(&mut bytes).map(|_| bytes))
    });
    let bytes = output.recv_timeout(PATIENCE).inspect_err(|_| _ = child.kill());
    let status = child.wait().ok()?;
    let bytes = bytes.ok()?.ok().filter(|bytes| status.success() || bytes.len() as u64 == MOST_BYTES)?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
