//! The JSON that command hooks read and write.

use serde_json::{Value, json};

use super::{HookReply, Moment, Place};
use loopwright::{Call, CallPattern, CallStatus, Decision, Mode};

/// For a tool of ours: other agents' name for an argument, and ours.
const ARGUMENTS: [(&str, &str, &str); 9] = [
    ("_file", "file_path", "path"),
    ("_file", "old_string", "old"),
    ("_file", "new_string", "new"),
    ("list_files", "path", "directory"),
    ("list_files", "pattern", "glob"),
    ("bash", "run_in_background", "background"),
    ("delegate", "prompt", "task"),
    ("delegate", "subagent_type", "agent"),
    ("load_skill", "skill", "name"),
];

/// Whose meaning a file of hooks has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// A hook that fails blocks, and has 60 s by default.
    Own,
    /// Claude Code's and Codex's: only exit 2 blocks, and a hook has 600 s.
    ClaudeCode,
    /// As Claude Code's, with other names for events and tools, and timeouts in milliseconds.
    GeminiCli,
}

impl Dialect {
    /// The names that a matcher may have for a tool, the usual one first: scripts compare with that.
    pub(super) fn names_of(self, tool: &str) -> Vec<String> {
        let aliases =
            CallPattern::ALIASES.iter().filter(|(_, ours)| *ours == tool).map(|(alias, _)| (*alias).to_owned());
        let mut names: Vec<String> = aliases.collect();
        names.extend(tool.contains("__").then(|| format!("mcp__{tool}")));
        names.extend((tool == "write_file").then(|| "apply_patch".to_owned()));
        names.push(tool.to_owned());
        if self == Self::GeminiCli {
            names.extend((tool == "list_files").then(|| "glob".to_owned()));
            names.retain(|name| {
                !name.starts_with(char::is_uppercase) && name != "apply_patch" && !name.starts_with("mcp__")
            });
            names.splice(0..0, tool.contains("__").then(|| format!("mcp_{}", tool.replacen("__", "_", 1))));
        }
        names
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum HookEvent {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    SubagentStop,
    Stop,
}

impl HookEvent {
    pub const ALL: [Self; 7] = [
        Self::SessionStart,
        Self::UserPromptSubmit,
        Self::PreToolUse,
        Self::PostToolUse,
        Self::PostToolUseFailure,
        Self::SubagentStop,
        Self::Stop,
    ];

    pub fn named(name: &str) -> Option<Self> {
        let name = name.replace(['_', '-', ' '], "");
        let names = |event: Self| [Dialect::Own, Dialect::GeminiCli].map(|dialect| event.name_in(dialect));
        Self::ALL.into_iter().find(|event| names(*event).iter().any(|its| its.eq_ignore_ascii_case(&name)))
    }

    fn name_in(self, dialect: Dialect) -> String {
        match (dialect, self) {
            (Dialect::GeminiCli, Self::UserPromptSubmit) => "BeforeAgent".to_owned(),
            (Dialect::GeminiCli, Self::PreToolUse) => "BeforeTool".to_owned(),
            (Dialect::GeminiCli, Self::PostToolUse) => "AfterTool".to_owned(),
            (Dialect::GeminiCli, Self::Stop) => "AfterAgent".to_owned(),
            _ => format!("{self:?}"),
        }
    }

    pub fn is_for(self, moment: Moment<'_>) -> bool {
        match moment {
            Moment::TaskStart { .. } => matches!(self, Self::SessionStart | Self::UserPromptSubmit),
            Moment::Summarized => self == Self::SessionStart,
            Moment::BeforeCall(_) => self == Self::PreToolUse,
            Moment::AfterCall(_, result) if result.status == CallStatus::Ok => self == Self::PostToolUse,
            Moment::AfterCall(..) => self == Self::PostToolUseFailure,
            Moment::SubagentEnd { .. } => self == Self::SubagentStop,
            Moment::TaskEnd { .. } => self == Self::Stop,
        }
    }
}

/// What a hook reads. `subject` is what its matcher has matched.
pub(super) fn input(event: HookEvent, dialect: Dialect, subject: &str, place: Place<'_>, moment: Moment<'_>) -> Value {
    let about = |call: &Call| {
        let mut arguments = call.arguments.clone();
        for (_, theirs, ours) in ARGUMENTS.into_iter().filter(|(tool, ..)| call.name.ends_with(tool)) {
            let Some(value) = call.arguments.get(ours) else { continue };
            let absolute =
                value.as_str().filter(|_| ours == "path").and_then(|path| place.workspace.resolve(path).ok());
            arguments[theirs] = absolute.map_or(value.clone(), |path| json!(path));
        }
        json!({"tool_name": subject, "loopwright_tool": call.name, "tool_input": arguments, "tool_use_id": call.id})
    };
    let mut input = match moment {
        Moment::TaskStart { prompt, .. } if event == HookEvent::UserPromptSubmit => json!({"prompt": prompt}),
        Moment::TaskStart { .. } | Moment::Summarized => json!({"source": subject}),
        Moment::BeforeCall(call) => about(call),
        Moment::AfterCall(call, result) => {
            let (mut input, text) = (about(call), &result.text);
            let (key, response) = match dialect {
                _ if result.status != CallStatus::Ok => ("error", json!(text)),
                Dialect::Own => ("tool_response", json!(text)),
                Dialect::GeminiCli => ("tool_response", json!({"llmContent": text, "returnDisplay": text})),
                Dialect::ClaudeCode => {
                    let file = &input["tool_input"]["file_path"];
                    ("tool_response", json!({"success": true, "stdout": text, "stderr": "", "filePath": file}))
                }
            };
            input[key] = response;
            input
        }
        Moment::TaskEnd { answer, was_denied } => {
            json!({"stop_hook_active": was_denied, "last_assistant_message": answer})
        }
        Moment::SubagentEnd { answer, was_denied } => {
            json!({"stop_hook_active": was_denied, "last_assistant_message": answer, "agent_type": subject})
        }
    };
    input["hook_event_name"] = json!(event.name_in(dialect));
    input["session_id"] = json!(place.run);
    input["cwd"] = json!(place.workspace.root());
    // Scripts count on these fields. The journal is not in the form that they would read.
    input["transcript_path"] = json!("/dev/null");
    input["permission_mode"] = json!(match place.scope.policy().mode() {
        Mode::Plan => "plan",
        Mode::Ask => "default",
        Mode::Auto => "acceptEdits",
        Mode::Full => "bypassPermissions",
    });
    input
}

pub(super) fn reply(
    event: HookEvent,
    call: Option<&Call>,
    exit_code: Option<i32>,
    stdout: &str,
    stderr: &str,
) -> Result<HookReply, String> {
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
        // A refusal holds, whatever else has gone wrong.
        Some(_)
            if let Ok(refusal @ HookReply { decision: Decision::Deny(_), .. }) =
                reply(event, call, Some(0), stdout, stderr) =>
        {
            return Ok(refusal);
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
        _ if halts && matches!(event, HookEvent::Stop | HookEvent::SubagentStop) => Decision::Allow,
        verdict if halts || matches!(verdict, Some("deny" | "block")) => {
            Decision::Deny(format!("A hook objects: {why}"))
        }
        Some("ask" | "defer") => Decision::Ask(format!("a hook asks: {why}")),
        None | Some("allow" | "approve") => Decision::Allow,
        Some(other) => return Err(format!("gave the unknown decision {other:?}")),
    };
    let arguments = call.and_then(|call| {
        // Gemini CLI's hooks give only what changes.
        let merged = || {
            Some(
                call.arguments
                    .as_object()?
                    .clone()
                    .into_iter()
                    .chain(specific["tool_input"].as_object()?.clone())
                    .collect(),
            )
        };
        let mut arguments = specific["updatedInput"].as_object().cloned().or_else(merged)?;
        for (_, theirs, ours) in ARGUMENTS.into_iter().filter(|(tool, ..)| call.name.ends_with(tool)) {
            arguments.shift_remove(theirs).and_then(|value| arguments.insert(ours.to_owned(), value));
        }
        Some(Value::Object(arguments))
    });
    Ok(HookReply { decision, context: specific["additionalContext"].as_str().map(str::to_owned), arguments })
}
