//! How a command went, in words for the model.

use std::time::Duration;

use loopwright::process::{Colours, Ending};
use loopwright::sandbox::Output;
use loopwright::{Scope, ToolError};

pub(super) const MOST_SECONDS: u64 = 3600;
const MOST_OUTPUT: usize = 30_000;

/// The exit code, the output and the sandbox's notes. It is an error unless the command succeeded.
pub(crate) fn report(output: Output, limit: Duration, scope: &Scope) -> Result<String, ToolError> {
    let report = with_output(describe_ending(output.ending, limit), &output.text, &notes(&output), scope);
    output.colours.note_for(&report).into_iter().for_each(|note| scope.note(Colours::NOTE, note));
    if output.is_success { Ok(report) } else { Err(ToolError::new(report)) }
}

/// Only the output is cut to make them fit.
pub(super) fn with_output(status: String, output: &str, notes: &str, scope: &Scope) -> String {
    const LABEL: &str = "\noutput:\n";
    if output.is_empty() {
        return status + notes;
    }
    let room = scope.output_limit().min(MOST_OUTPUT).saturating_sub(status.len() + LABEL.len() + notes.len());
    let output = scope.bound(output.to_owned(), room);
    status + LABEL + output.strip_suffix('\n').unwrap_or(&output) + notes
}

/// Each on a line of its own.
pub(super) fn notes(output: &Output) -> String {
    let were_ended = matches!(output.ending, Ending::Exited { left_running: true, .. }).then_some(
        "Its background processes were ended. To keep one for this run, start it with background set. For a service that \
         must outlive the run, use `nohup COMMAND >LOG 2>&1 &`, and set unsandboxed if there is a sandbox."
            .to_owned(),
    );
    let go_on = (!output.detached.is_empty()).then(|| {
        format!("Detached, and will outlive this run: {}. Rewind does not cover what that changes.", processes(output))
    });
    were_ended.iter().chain(&go_on).chain(&output.notes).map(|note| format!("\n[{note}]")).collect()
}

/// Those that it has detached, as in `process 12` and `processes 12 13`.
pub(super) fn processes(Output { detached, .. }: &Output) -> String {
    let noun = if detached.len() == 1 { "process" } else { "processes" };
    detached.iter().fold(noun.to_owned(), |list, id| format!("{list} {id}"))
}

pub(super) fn describe_ending(ending: Ending, limit: Duration) -> String {
    match ending {
        Ending::Exited { status, .. } => {
            let killed = || format!("killed by signal {}", loopwright::os::signal_of(status).unwrap_or_default());
            status.code().map_or_else(killed, |code| format!("exit code {code}"))
        }
        Ending::TimedOut => format!(
            "The command timed out after {} s and was killed. \
             If it needs longer, raise timeout_seconds (at most {MOST_SECONDS}).",
            limit.as_secs()
        ),
        _ => "The command was interrupted and killed. It may have done part of its work.".to_owned(),
    }
}
