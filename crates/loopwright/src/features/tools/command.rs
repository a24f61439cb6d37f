//! How a command went, in words for the model.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use loopwright::process::Ending;
use loopwright::sandbox::Output;
use loopwright::{Scope, ToolError};

pub(super) const MOST_SECONDS: u64 = 3600;
pub(super) const MOST_OUTPUT: usize = 30_000;
/// Room for the status and the labels.
const FRAME: usize = 300;

/// The exit code, both streams and the sandbox's notes. It is an error unless the command succeeded.
pub(crate) fn report(output: Output, limit: Duration, scope: &Scope) -> Result<String, ToolError> {
    // Each stream has half of the room, and whatever the other leaves of its half.
    let room = scope.output_limit().min(MOST_OUTPUT).saturating_sub(FRAME);
    let share = room - output.stdout.len().min(output.stderr.len()).min(room / 2);

    let mut report = describe_ending(output.ending, limit);
    for ((name, text), dropped) in
        [("stdout", output.stdout), ("stderr", output.stderr)].into_iter().zip(output.dropped)
    {
        if !text.is_empty() {
            let text = scope.bound(text, share);
            let loss = if dropped > 0 {
                format!(" ({dropped} more bytes from the middle were not kept)")
            } else {
                String::new()
            };
            report += &format!("\n{name}{loss}:\n{}", text.strip_suffix('\n').unwrap_or(&text));
        }
    }
    let report = with_notes(report, &output.notes);
    if output.is_success { Ok(report) } else { Err(ToolError::new(report)) }
}

pub(super) fn with_notes(report: String, notes: &[String]) -> String {
    notes.iter().fold(report, |report, note| format!("{report}\n[{note}]"))
}

pub(super) fn describe_ending(ending: Ending, limit: Duration) -> String {
    match ending {
        Ending::Exited { status, left_running } => {
            let killed = || format!("killed by signal {}", status.signal().unwrap_or_default());
            let status = status.code().map_or_else(killed, |code| format!("exit code {code}"));
            let ended = "\nIts background processes were ended. To keep one, start it with background set.";
            status + if left_running { ended } else { "" }
        }
        Ending::TimedOut => format!(
            "The command timed out after {} s and was killed. \
             If it needs longer, raise timeout_seconds (at most {MOST_SECONDS}).",
            limit.as_secs()
        ),
        _ => "The command was interrupted and killed. It may have done part of its work.".to_owned(),
    }
}
