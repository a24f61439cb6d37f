//! From another agent's rule to ours that mean the same.

use std::path::Path;

use loopwright::CallPattern;
use loopwright::text::is_among;

use super::Reading;
use crate::options;

/// Other agents' tools that we lack, so that a rule against one has nothing to forbid.
const ABSENT: &str = "PowerShell LSP NotebookRead TodoRead TaskGet TaskList TeamCreate TeamDelete Artifact CronCreate CronDelete CronList Monitor Workflow Cd \
                      EnterPlanMode EnterWorktree ExitWorktree ListAgents ListMcpResourcesTool ReadMcpResourceTool PushNotification \
                      RemoteTrigger ScheduleWakeup SendUserFile Computer get_internal_docs enter_plan_mode";
/// Claude Code's rules can name these, as in `Agent(model:opus)`.
const PARAMETERS: &str = "command run_in_background timeout dangerouslyDisableSandbox description model isolation subagent_type \
                          file_path url prompt";

impl Reading {
    /// Adds rules to the option `allow`, `ask` or `deny`.
    pub(super) fn rules(&mut self, option: &str, written: impl IntoIterator<Item = String>) {
        for rule in written {
            match self.translated(&rule, option != "allow") {
                Ok(ours) => ours.into_iter().for_each(|ours| self.set(option, ours)),
                Err(_) if is_for_an_absent_tool(&rule) => {
                    self.left(&format!("the {option} rule {rule}: there is no such tool here"));
                }
                Err(why) if option == "allow" || rule.contains("(!") => {
                    self.left(&format!("the {option} rule {rule}: {why}"))
                }
                Err(why) => self.warn(&format!("the {option} rule {rule} is not obeyed: {why}")),
            }
        }
    }

    fn translated(&mut self, written: &str, restricts: bool) -> Result<Vec<String>, String> {
        // Spaces round an operator make a rule of ours an error, because no grant can have one. A restriction can.
        let tight = [(" && ", "&&"), (" || ", "||"), (" | ", "|"), ("; ", ";")]
            .iter()
            .fold(written.to_owned(), |rule, (wide, tight)| rule.replace(wide, tight));
        let rule = options::rule(if restricts { &tight } else { written })?;
        let ours = rule.to_string();
        let (tool, argument) = ours.strip_suffix(')').and_then(|ours| ours.split_once('(')).unwrap_or((&ours, ""));
        if argument.split_once(':').is_some_and(|(name, _)| is_among(name.trim(), PARAMETERS)) {
            return Err("a rule cannot name one argument of a call".to_owned());
        } else if !restricts && tool.split("__").next().is_some_and(|start| start.contains('*')) {
            return Err("a grant must name its tool or its server".to_owned());
        }
        let tools = match (tool, argument) {
            ("read_file", "") if restricts => vec!["read_file", "search_files"],
            ("edit_file", "") => vec!["edit_file", "write_file"],
            _ if rule.is_about_files() && argument != "*" => {
                return Ok(self.paths(argument, &rule, restricts).iter().map(|path| spelled(&rule, path)).collect());
            }
            _ => vec![ours.as_str()],
        };
        Ok(tools.into_iter().map(str::to_owned).collect())
    }

    /// As in `.gitignore`, a path counts from the folder that the file is for. Only `//` is the root of the disk.
    fn paths(&mut self, path: &str, rule: &CallPattern, restricts: bool) -> Vec<String> {
        // Trust covers a grant as it is written, so that must not depend on which subfolder is the workspace.
        let in_full = self.project.as_ref().filter(|_| !restricts).map(|folder| folder.display().to_string());
        let project = in_full.unwrap_or_else(|| self.way_to_project());
        let Some(rest) = path.strip_prefix('/') else {
            let name = if restricts { path.trim_end_matches("/**") } else { path }.trim_end_matches('/');
            return vec![match () {
                () if path.starts_with('~') => path.to_owned(),
                () if name.contains('/') || name.starts_with("**") || name == "." => {
                    format!("{project}/{}", path.trim_start_matches("./"))
                }
                () => format!("{project}/**/{path}"),
            }];
        };
        if rest.starts_with('/') {
            return vec![rest.to_owned()];
        }
        let folder = self.project.as_deref().or(self.path.parent()).unwrap_or(Path::new("/"));
        let meant =
            if self.project.is_some() { format!("{project}{path}") } else { format!("{}{path}", folder.display()) };
        let fixed: Vec<&str> = rest.split('/').take_while(|part| !part.is_empty() && !part.contains('*')).collect();
        let is_mistaken =
            fixed.first().is_some_and(|first| Path::new("/").join(first).exists() && !folder.join(first).exists());
        match () {
            () if !restricts || !is_mistaken => vec![meant],
            // To hide all of `/usr` or `/etc` would stop every command.
            () if fixed.len() == 1 && rule.names("read_file") => {
                self.warn(&format!(
                    "the rule {rule} counts from {}, as in Claude Code; for the root of the disk write /{path}",
                    folder.display()
                ));
                vec![meant]
            }
            () => vec![meant, path.to_owned()],
        }
    }

    /// As a relative path, so that a rule also holds in a teammate's copy of the workspace.
    fn way_to_project(&self) -> String {
        let below = self.project.as_ref().and_then(|project| self.workspace.strip_prefix(project).ok());
        Some(vec![".."; below.map_or(0, |below| below.iter().count())].join("/"))
            .filter(|way| !way.is_empty())
            .unwrap_or(".".to_owned())
    }
}

/// Under Claude Code's names, which give a path its meaning there.
fn spelled(rule: &CallPattern, path: &str) -> String {
    let tool =
        if ["read_file", "list_files", "search_files"].iter().any(|tool| rule.names(tool)) { "Read" } else { "Edit" };
    format!("{tool}({}{path})", if path.starts_with('/') { "/" } else { "" })
}

/// Whether a rule is about a tool of another agent that we lack.
pub(crate) fn is_for_an_absent_tool(rule: &str) -> bool {
    let tool = rule.split('(').next().unwrap_or_default().trim();
    ABSENT.split_whitespace().any(|absent| absent.eq_ignore_ascii_case(tool))
}

/// In Gemini CLI and Cursor, a command in a rule stands for all that start with it.
pub(super) fn with_prefix(rule: String) -> String {
    let is_a_command = rule.parse::<CallPattern>().is_ok_and(|rule| rule.names("bash"));
    match rule.strip_suffix(')').filter(|start| is_a_command && !start.ends_with('*')) {
        Some(start) => format!("{start} *)"),
        None => rule,
    }
}
