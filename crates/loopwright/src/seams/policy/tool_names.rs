//! What other agents call our tools, and how they spell the tools of MCP servers.

use crate::base::text::wildcard;

/// Claude Code's names come first, because hooks are told those. Then come Codex's, Gemini CLI's and Cursor's.
pub(super) const ALIASES: &[(&str, &str)] = &[
    ("Task", "delegate"),
    ("Agent", "delegate"),
    ("Bash", "bash"),
    ("Read", "read_file"),
    ("Write", "write_file"),
    ("Edit", "edit_file"),
    ("MultiEdit", "edit_file"),
    ("Glob", "list_files"),
    ("LS", "list_files"),
    ("Grep", "search_files"),
    ("WebFetch", "web_fetch"),
    ("WebSearch", "web_search"),
    ("TodoWrite", "update_plan"),
    ("TaskCreate", "update_plan"),
    ("TaskUpdate", "update_plan"),
    ("Skill", "load_skill"),
    ("SlashCommand", "load_skill"),
    ("AskUserQuestion", "ask_user"),
    ("ExitPlanMode", "propose_plan"),
    ("BashOutput", "job"),
    ("TaskOutput", "job"),
    ("TaskStop", "job"),
    ("KillShell", "job"),
    ("KillBash", "job"),
    ("ToolSearch", "find_tools"),
    ("SendMessage", "send_message"),
    ("apply_patch", "edit_file"),
    ("run_shell_command", "bash"),
    ("ShellTool", "bash"),
    ("ReadFileTool", "read_file"),
    ("read_many_files", "read_file"),
    ("WriteFileTool", "write_file"),
    ("replace", "edit_file"),
    ("EditTool", "edit_file"),
    ("list_directory", "list_files"),
    ("LSTool", "list_files"),
    ("GlobTool", "list_files"),
    ("grep_search", "search_files"),
    ("search_file_content", "search_files"),
    ("GrepTool", "search_files"),
    ("WebFetchTool", "web_fetch"),
    ("google_web_search", "web_search"),
    ("write_todos", "update_plan"),
    ("activate_skill", "load_skill"),
    ("save_memory", "remember"),
    ("Shell", "bash"),
];

/// Our pattern for the tools that a rule calls `written`; `None` if that is no name.
pub(super) fn ours(written: &str) -> Option<String> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-*".contains(letter);
    if let Some((_, ours)) = ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(written)) {
        return Some((*ours).to_owned());
    }
    let name = match written.strip_prefix("mcp__") {
        Some("") => return None,
        Some(tool) if tool.contains("__") => tool.to_owned(),
        Some(server) => format!("{server}__*"),
        None => written.to_owned(),
    };
    // A server may have any name, and its tools get a `_` for each character that vendors refuse.
    let is_name = !name.is_empty() && (name.chars().all(is_plain) || (name.contains("__") && !name.contains(',')));
    is_name.then(|| name.replace(|letter| !is_plain(letter), "_").to_lowercase())
}

/// Whether a pattern from [`ours`] fits a tool's name.
pub(super) fn fits(pattern: &str, tool: &str) -> bool {
    let tool = tool.to_lowercase();
    if !tool.contains("__") {
        return wildcard(pattern, &tool);
    }
    let is_fingerprint = |end: &str| end.len() == 6 && end.bytes().all(|byte| byte.is_ascii_hexdigit());
    let unmarked = tool.rsplit_once('_').filter(|(_, end)| is_fingerprint(end)).map_or(&*tool, |(name, _)| name);
    let as_in_gemini = format!("mcp_{}", unmarked.replacen("__", "_", 1));
    wildcard(pattern, &tool)
        || wildcard(pattern, unmarked)
        || (pattern.starts_with("mcp_") && wildcard(pattern, &as_in_gemini))
}
