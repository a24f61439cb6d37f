//! Putting a call to the user: exactly what would happen, and why it is asked.

use loopwright_core::{Access, Call, Question};

use crate::base::secrets::Secrets;
use crate::base::text::one_line;
use crate::records::calls::CallRecord;
use crate::seams::policy::by_name::Concern;
use crate::seams::scope::Scope;
use crate::seams::tool::Tool;

const LONGEST_REASON: usize = 300;
const MOST_APPROVALS: usize = 8;

/// Of the gate's question and the tool's `own`, the first that no approval covers. One covers just what it showed.
pub(super) fn first_unanswered(
    gates: Option<Question>,
    own: Option<Question>,
    call: &Call,
    record: &CallRecord,
    secrets: &Secrets,
) -> Result<Option<Question>, String> {
    let questions = match (gates, own) {
        (Some(gates), Some(own)) if !own.is_open => {
            [Some(Question { action: own.action, reasons: [own.reasons, gates.reasons].concat(), ..gates }), None]
        }
        (gates, own) => [gates, own],
    };
    let is_covered = |question: &Question| {
        let (action, arguments) = secrets.redact_data((question.action.clone(), call.arguments.clone()));
        let is_the_approvers_own = record.edited.as_ref() == Some(&arguments);
        record
            .approved
            .iter()
            .any(|(shown, with)| *with == arguments && (is_the_approvers_own || shown.action == action))
    };
    match questions.into_iter().flatten().find(|question| !is_covered(question)) {
        Some(_) if record.approved.len() >= MOST_APPROVALS => {
            Err("Not run: what this call would do changes after each approval. Tell the user.".to_owned())
        }
        question => Ok(question),
    }
}

pub(super) fn about(call: &Call, access: &Access, tool: &Tool, scope: &Scope, concerns: Vec<Concern>) -> Question {
    let workspace = scope.workspace();
    let shown =
        |paths: &[std::path::PathBuf]| paths.iter().map(|path| workspace.show(path)).collect::<Vec<_>>().join(", ");
    // Nothing is shortened: the harm could be in the part left out.
    let action = match (&access.runs, tool.preview.as_ref().and_then(|preview| preview(&call.arguments, workspace))) {
        (Some(command), _) if access.unsandboxed => format!("run outside the sandbox: {command}"),
        (Some(command), _) if access.writes.is_empty() => format!("run: {command}"),
        (Some(command), _) => format!("run, with leave to write in {}: {command}", shown(&access.writes)),
        (None, _) if let Some(typed) = &access.typed => format!("type into `{}`: {:?}", typed.into, typed.text),
        (None, Some(diff)) => format!("change {}:\n{}", shown(&access.writes), diff.trim_end()),
        (None, None) if !access.changes_things() && access.reads.iter().any(|path| path != workspace.root()) => {
            format!("read {}", shown(&access.reads))
        }
        (None, None) => format!("call {} with {}", call.name, call.arguments),
    };
    // A rule is saved, so it must not hold a key.
    let rule = |concern: &Concern| concern.rule.clone().filter(|rule| !scope.secrets().is_in(rule.as_bytes()));
    let mut rules: Vec<String> = concerns.iter().map(rule).collect::<Option<_>>().unwrap_or_default();
    let mut reasons: Vec<String> =
        concerns.into_iter().map(|concern| concern.why).filter(|why| !why.is_empty()).collect();
    rules.dedup();
    reasons.dedup();
    let reason = call.arguments["reason"].as_str().filter(|reason| access.runs.is_some() && !reason.trim().is_empty());
    reasons.extend(reason.map(|reason| format!("the model says: {}", one_line(reason, LONGEST_REASON))));
    Question { action, reasons, rules, ..Question::default() }
}
