//! The JSON that command hooks read and write.

use loopwright::CallStatus;
use serde_json::{Value, json};

use super::{HookReply, Moment, Place};
use loopwright::Decision;

/// Other agents' names for our file tools' arguments.
const ARGUMENTS: [(&str, &str); 3] = [("file_path", "path"), ("old_string", "old"), ("new_string", "new")];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum HookEvent {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    Stop,
}

impl HookEvent {
    const ALL: [Self; 6] = [
        Self::SessionStart,
        Self::UserPromptSubmit,
        Self::PreToolUse,
        Self::PostToolUse,
        Self::PostToolUseFailure,
        Self::Stop,
    ];

    pub fn named(name: &str) -> Result<Self, String> {
        let found = Self::ALL
            .into_iter()
            .find(|event| format!("{event:?}").eq_ignore_ascii_case(&name.replace(['_', '-'], "")));
        found.ok_or_else(|| format!("there is no event named {name:?}; use one of {:?}", Self::ALL))
    }
}

/// What a hook for `event` reads at this moment; `None` if it is not its moment, or not its tool.
pub(super) fn input(
    event: HookEvent,
    place: Place<'_>,
    moment: Moment<'_>,
    name_for: impl Fn(&str) -> Option<String>,
) -> Option<Value> {
    let about = |call: &loopwright::Call| {
        let mut arguments = call.arguments.clone();
        for (theirs, ours) in ARGUMENTS.into_iter().filter(|_| call.name.ends_with("_file")) {
            let Some(text) = call.arguments[ours].as_str() else { continue };
            let absolute = place.workspace.resolve(text).ok().filter(|_| ours == "path");
            arguments[theirs] = absolute.map_or(json!(text), |path| json!(path));
        }
        Some(
            json!({"tool_name": name_for(&call.name)?, "loopwright_tool": call.name, "tool_input": arguments, "tool_use_id": call.id}),
        )
    };
    let mut input = match (event, moment) {
        (HookEvent::SessionStart, Moment::TaskStart { is_first: true, .. }) => json!({"source": "startup"}),
        (HookEvent::UserPromptSubmit, Moment::TaskStart { prompt, .. }) => json!({"prompt": prompt}),
        (HookEvent::PreToolUse, Moment::BeforeCall(call)) => about(call)?,
        (HookEvent::PostToolUse | HookEvent::PostToolUseFailure, Moment::AfterCall(call, result))
            if (result.status == CallStatus::Ok) == (event == HookEvent::PostToolUse) =>
        {
            let mut input = about(call)?;
            input[if result.status == CallStatus::Ok { "tool_response" } else { "error" }] = json!(result.text);
            input
        }
        (HookEvent::Stop, Moment::TaskEnd { answer, was_denied }) => {
            json!({"stop_hook_active": was_denied, "last_assistant_message": answer})
        }
        _ => return None,
    };
    input["hook_event_name"] = json!(format!("{event:?}"));
    input["session_id"] = json!(place.run);
    input["cwd"] = json!(place.workspace.root());
    Some(input)
}

pub(super) fn reply(event: HookEvent, exit_code: Option<i32>, stdout: &str, stderr: &str) -> Result<HookReply, String> {
    let reason = |texts: &[Option<&str>]| {
        texts.iter().flatten().find(|text| !text.is_empty()).unwrap_or(&"no reason given").to_string()
    };
    match exit_code {
        Some(0) => {}
        Some(2) => {
            return Ok(HookReply {
                decision: Decision::Deny(format!("A hook objects: {}", reason(&[Some(stderr), Some(stdout)]))),
                ..HookReply::default()
            });
        }
        Some(code) => return Err(format!("exited with code {code}: {}", reason(&[Some(stderr)]))),
        None => return Err("was killed by a signal".to_owned()),
    }
    if !stdout.starts_with('{') {
        let adds_context = matches!(event, HookEvent::SessionStart | HookEvent::UserPromptSubmit) && !stdout.is_empty();
        return Ok(HookReply { context: adds_context.then(|| stdout.to_owned()), ..HookReply::default() });
    }
    let output: Value =
        serde_json::from_str(stdout).map_err(|error| format!("printed JSON that is malformed: {error}"))?;
    let specific = &output["hookSpecificOutput"];
    let why =
        reason(&[&specific["permissionDecisionReason"], &output["reason"], &output["stopReason"]].map(Value::as_str));
    let halts = output["continue"] == false;
    let decision = match specific["permissionDecision"].as_str().or(output["decision"].as_str()) {
        _ if halts && event == HookEvent::Stop => Decision::Allow,
        verdict if halts || matches!(verdict, Some("deny" | "block")) => {
            Decision::Deny(format!("A hook objects: {why}"))
        }
        Some("ask" | "defer") => Decision::Ask(format!("a hook asks: {why}")),
        None | Some("allow" | "approve") => Decision::Allow,
        Some(other) => return Err(format!("gave the unknown decision {other:?}")),
    };
    let arguments = specific["updatedInput"].as_object().cloned().map(|mut arguments| {
        for (theirs, ours) in ARGUMENTS {
            arguments.shift_remove(theirs).and_then(|value| arguments.insert(ours.to_owned(), value));
        }
        Value::Object(arguments)
    });
    Ok(HookReply { decision, context: specific["additionalContext"].as_str().map(str::to_owned), arguments })
}
