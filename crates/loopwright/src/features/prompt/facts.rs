//! Where a strong model works. The facts head each request unchanged, so one that changes comes as a message.

use std::sync::LazyLock;

use jiff::tz::TimeZone;
use loopwright::process::shell;
use loopwright::sandbox::BRIEF;
use loopwright::text::one_line;
use loopwright::{Check, Mode, Policy, Scope, Transcript, Verdict, Workspace, async_trait};

use super::{git, test_command};
use crate::features::checks::say;

const MODE: &str = "Mode: ";
const DATE: &str = "Date: ";

/// The workspace, the system, the date, git's state, the likely test command and the mode, one to a line.
pub fn environment(workspace: &Workspace, policy: &Policy) -> String {
    let root = workspace.root();
    let lines = [
        Some(format!("Workspace: {}", one_line(&loopwright::os::slashed(root), 1_000))),
        Some(format!("System: {} on {}, with {:?}", std::env::consts::OS, std::env::consts::ARCH, shell())),
        Some(date()),
        Some(format!("Git, at the start: {}", git::state(root))),
        test_command::likely(root).map(|command| format!("Likely test command: {command}")),
        Some(mode(policy.mode())),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn date() -> String {
    // To name the system's zone, jiff lists all that there are, which takes a tenth of a start.
    static ZONE: LazyLock<TimeZone> = LazyLock::new(|| {
        let rules = std::fs::read("/etc/localtime").ok().filter(|_| std::env::var_os("TZ").is_none());
        rules.and_then(|rules| TimeZone::tzif("Local", &rules).ok()).unwrap_or_else(TimeZone::system)
    });
    format!("{DATE}{}", ZONE.to_datetime(jiff::Timestamp::now()).strftime("%A %Y-%m-%d"))
}

fn mode(mode: Mode) -> String {
    let meaning = match mode {
        Mode::Plan => {
            "You can read, and run commands that only read. Change nothing: investigate, then give a plan, through \
             propose_plan if you have it."
        }
        Mode::Ask => "The user is asked before each change.",
        Mode::Auto => "Work freely in the workspace; the user is asked when a call needs it.",
        Mode::Full => "There is no sandbox, and nobody is asked: take care.",
    };
    let sandbox = if matches!(mode, Mode::Ask | Mode::Auto) && !cfg!(windows) { BRIEF } else { "" };
    format!("{MODE}{mode}. {meaning} {sandbox}").trim_end().to_owned()
}

/// A check that tells the model when the mode or the date is no longer what it was told. It is always told of plan mode.
pub struct News;

#[async_trait]
impl Check for News {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        if transcript.answer().is_some() {
            return Verdict::GoOn;
        }
        let in_force = scope.policy().mode();
        // The last such line, because the project's own instructions come before it.
        let stated = |label| transcript.epoch().surroundings.lines().rfind(|line| line.starts_with(label));
        let has_environment = stated("Git, at the start: ").is_some();
        for (name, label, fact) in [("the mode", MODE, mode(in_force)), ("the date", DATE, date())] {
            let told = transcript.pinned(name).or(stated(label).filter(|_| has_environment));
            if told.map_or(label == MODE && in_force == Mode::Plan, |told| told != fact) {
                scope.pin(name, &fact);
                return say(&format!("news of {name}"), fact);
            }
        }
        Verdict::GoOn
    }

    fn is_inherited(&self) -> bool {
        true
    }
}
