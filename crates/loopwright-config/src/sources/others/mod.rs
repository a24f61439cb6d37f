//! Other agents' settings. A restriction in them is obeyed or warned of; what widens rights or starts a program
//! waits for trust; and nothing in them stops a run.

mod claude;
mod codex;
mod cursor;
mod gemini;
mod reading;
mod rules;

use std::path::{Path, PathBuf};

use loopwright::hook::Dialect;
use loopwright::report::Report;
use loopwright::{Workspace, knowledge};
use serde_json::{Map, Value, value::RawValue};

pub(crate) use reading::{Reading, Restrictions};
pub(crate) use rules::is_for_an_absent_tool;

use crate::files;

/// Claude Code keeps much else in `~/.claude.json`.
const LARGEST_STATE: u64 = 32 << 20;

#[derive(Clone, Copy)]
enum Kind {
    Settings(fn(&mut Reading, &mut Map<String, Value>)),
    Servers,
    ClaudeState,
    Ignore,
    /// It restricts, in a form that we do not have. With what to do instead.
    Unobeyed(&'static str),
    Unread(&'static str),
}

const AS_HOOKS: &str = "its hooks do not run; write them as in .claude/settings.json";
const AS_RULES: &str = "its rules are not obeyed; write them as `deny` and `ask` in config.toml";

const IN_A_PROJECT: [(&str, Kind); 25] = [
    (".claude/settings.local.json", Kind::Settings(claude::read)),
    (".claude/settings.json", Kind::Settings(claude::read)),
    (".codex/config.toml", Kind::Settings(codex::read)),
    (".codex/hooks.json", Kind::Settings(codex::read)),
    (".codex/rules", Kind::Unobeyed(AS_RULES)),
    (".cursor/cli.json", Kind::Settings(cursor::read)),
    (".cursor/hooks.json", Kind::Unobeyed(AS_HOOKS)),
    (".cursor/mcp.json", Kind::Servers),
    (".gemini/settings.json", Kind::Settings(gemini::read)),
    (".gemini/policies", Kind::Unobeyed(AS_RULES)),
    (".github/hooks", Kind::Unobeyed(AS_HOOKS)),
    (".clinerules/hooks", Kind::Unobeyed(AS_HOOKS)),
    (".vscode/mcp.json", Kind::Servers),
    (".roo/mcp.json", Kind::Servers),
    (".cursorignore", Kind::Ignore),
    (".clineignore", Kind::Ignore),
    (".rooignore", Kind::Ignore),
    (".geminiignore", Kind::Ignore),
    (".aiexclude", Kind::Ignore),
    ("opencode.json", Kind::Settings(cursor::read_opencode)),
    (".opencode", Kind::Unread("OpenCode's agents and commands are not read; copy them to .loopwright")),
    (".roomodes", Kind::Unread("Roo Code's modes are not read; write them as roles")),
    (".github/chatmodes", Kind::Unread("chat modes are not read; move them to .github/agents")),
    (".kiro", Kind::Unread("Kiro's files are not read; import its steering files in AGENTS.md")),
    (".claude/output-styles", Kind::Unread("output styles are not read; give one to --append-system")),
];

const AT_HOME: [(&str, Kind); 11] = [
    (".claude/settings.json", Kind::Settings(claude::read)),
    (".claude.json", Kind::ClaudeState),
    (".codex/config.toml", Kind::Settings(codex::read)),
    (".codex/hooks.json", Kind::Settings(codex::read)),
    (".codex/rules", Kind::Unobeyed(AS_RULES)),
    (".cursor/cli-config.json", Kind::Settings(cursor::read)),
    (".cursor/hooks.json", Kind::Unobeyed(AS_HOOKS)),
    (".cursor/mcp.json", Kind::Servers),
    (".gemini/settings.json", Kind::Settings(gemini::read)),
    (".gemini/policies", Kind::Unobeyed(AS_RULES)),
    (".cline/data/settings/cline_mcp_settings.json", Kind::Servers),
];

/// Where a file of the user's own is, such as `.claude/skills`. Claude Code and Codex can be told of other folders.
pub(crate) fn at_home(name: &str) -> Option<PathBuf> {
    let moved = |variable| std::env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let elsewhere = match name.split_once('/').unwrap_or((name, "")) {
        (".claude.json", _) => moved("CLAUDE_CONFIG_DIR").map(|folder| folder.join(name)),
        (".claude", rest) => moved("CLAUDE_CONFIG_DIR").map(|folder| folder.join(rest)),
        (".codex", rest) => moved("CODEX_HOME").map(|folder| folder.join(rest)),
        _ => None,
    };
    elsewhere.or_else(|| Some(std::env::home_dir()?.join(name)))
}

/// Each file that is there: the project's, the nearest first, and then the user's.
pub(crate) fn read_all(workspace: &Workspace) -> Vec<Reading> {
    let (here, top) = (workspace.root(), knowledge::project_root(workspace));
    let own: Vec<_> = AT_HOME.iter().filter_map(|(name, kind)| Some((at_home(name)?, None, *kind))).collect();
    let folders = here.ancestors().take_while(|folder| folder.starts_with(top));
    let projects =
        folders.flat_map(|folder| IN_A_PROJECT.map(|(name, kind)| (folder.join(name), Some(folder.to_owned()), kind)));
    let projects: Vec<_> = projects.filter(|(path, ..)| own.iter().all(|(own, ..)| own != path)).collect();
    let present = projects.into_iter().chain(own).filter(|(path, ..)| path.exists());
    let mut all: Vec<Reading> =
        present.map(|(path, project, kind)| read(Reading::new(path, project, here), kind)).collect();
    claude::obey_disable_all_hooks(&mut all);
    all
}

fn read(mut file: Reading, kind: Kind) -> Reading {
    let path = file.path.clone();
    let text = || files::read_settings(&path);
    let outcome = match kind {
        Kind::Settings(read) => text().and_then(|text| files::parse_settings(&path, &text)).map(|mut fields| {
            read(&mut file, &mut fields);
            file.leave_the_rest(&fields, "");
        }),
        Kind::Servers => text().and_then(|text| files::parse_settings(&path, &text)).map(|mut fields| {
            file.servers(fields.remove("mcpServers").or(fields.remove("servers")));
        }),
        Kind::ClaudeState => state(&path, &file.workspace).map(|mut fields| claude::read_state(&mut file, &mut fields)),
        Kind::Ignore => text().map(|text| {
            file.findings.taken(&path, "what it names is kept from the file tools, and from commands that only read");
            file.restrictions.ignore_files.push((path.clone(), text));
        }),
        Kind::Unobeyed(why) => {
            let files = path
                .read_dir()
                .map_or(vec![path.clone()], |entries| entries.flatten().map(|entry| entry.path()).collect());
            files.iter().for_each(|one| unobeyed(&mut file, one, why));
            Ok(())
        }
        Kind::Unread(why) => {
            file.findings.left(&path, why);
            Ok(())
        }
    };
    if let Err(why) = outcome {
        file.findings.warn(&path, &format!("nothing in it is obeyed: {why}"));
    }
    if file.is_in(".gemini") {
        file.dialect = Dialect::GeminiCli;
    }
    file
}

/// Most files of rules hold only the answers "always allow", which are no loss.
fn unobeyed(file: &mut Reading, path: &Path, why: &str) {
    let has = |text: &String| ["forbidden", "prompt", "deny", "ask_user"].iter().any(|word| text.contains(word));
    let only_allows = why == AS_RULES && files::read_settings(path).is_ok_and(|text| !has(&text));
    if only_allows || path.extension().is_some_and(|extension| extension == "md") || path.is_dir() {
        file.findings.left(path, "it is not read, and restricts nothing");
    } else {
        file.findings.warn(path, why);
    }
}

/// The servers in `~/.claude.json`: those for this project, over those for all. The rest is skipped unparsed.
fn state(path: &Path, workspace: &Path) -> Result<Map<String, Value>, String> {
    type Unparsed<'a> = std::collections::HashMap<String, &'a RawValue>;
    let text = loopwright::text::read(path, LARGEST_STATE).map_err(|error| error.to_string())?;
    let all: Unparsed<'_> = serde_json::from_str(&text).map_err(|error| error.to_string())?;
    let projects: Unparsed<'_> =
        all.get("projects").and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
    let parsed = |raw: Option<&&RawValue>| {
        raw.and_then(|raw| serde_json::from_str::<Map<_, _>>(raw.get()).ok()).unwrap_or_default()
    };
    let mut project = parsed(workspace.ancestors().find_map(|folder| projects.get(folder.to_str()?)));
    let mut servers = parsed(all.get("mcpServers"));
    servers.extend(project.get("mcpServers").and_then(Value::as_object).cloned().unwrap_or_default());
    project.insert("mcpServers".to_owned(), servers.into());
    Ok(project)
}
