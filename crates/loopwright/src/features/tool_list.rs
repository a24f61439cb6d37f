//! A list of tools in front matter, in the words of any agent.

use super::front_matter::{Fields, split_outside_brackets};
use loopwright::CallPattern;
use loopwright::text::is_among;

/// Copilot's sets of tools, and their members.
const SETS: [(&str, &str); 9] = [
    ("edit editFiles createFile createDirectory new", "edit_file write_file"),
    ("search codebase usages", "search_files list_files read_file"),
    ("read readFile", "read_file"),
    ("fileSearch listDirectory", "list_files"),
    ("textSearch", "search_files"),
    ("execute shell terminal runCommands runInTerminal", "bash"),
    ("web fetch", "web_fetch web_search"),
    ("agent runSubagent custom-agent", "delegate"),
    ("todo todos", "update_plan"),
];
/// Such a name before a `/` is that of a set. Any other is an MCP server's.
const SET_NAMES: &str = "edit search read execute web agent vscode runCommands runTasks runNotebooks";

/// What a field lists.
#[derive(Default)]
pub(crate) struct ToolList {
    pub patterns: Vec<CallPattern>,
    /// From a map such as `{write: false}`.
    pub turned_off: Vec<CallPattern>,
    /// The entries that make no sense, each with the reason.
    pub malformed: Vec<String>,
    pub is_a_map: bool,
}

impl ToolList {
    pub fn of(fields: &Fields, name: &str) -> Option<Self> {
        let mut list = Self::default();
        let items = fields.list(name)?;
        let entries = items.iter().flat_map(|item| {
            let inside = item.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            split_outside_brackets(inside.unwrap_or(item), |letter| letter == ',')
        });
        for entry in entries {
            match entry.rsplit_once(':').map(|(tool, value)| (tool.trim().trim_matches(['"', '\'']), value.trim())) {
                Some((tool, value @ ("true" | "false"))) => {
                    list.is_a_map = true;
                    let patterns = list.read(tool);
                    list.turned_off.extend(patterns.into_iter().filter(|_| value == "false"));
                }
                _ if is_among(&entry.to_lowercase().replace(' ', "-"), "all all-tools inherit") => list.add("*"),
                _ if entry.eq_ignore_ascii_case("none") => {}
                _ => {
                    split_outside_brackets(&entry.replace(" (", "("), char::is_whitespace).for_each(|one| list.add(one))
                }
            }
        }
        Some(list)
    }

    /// In Copilot's files, a bare word that is none of its own tools is an MCP server, or a tool of one.
    pub fn bare_names_of_servers(fields: &Fields) -> Vec<CallPattern> {
        let is_its_own = |word: &str| is_among(word, SET_NAMES) || SETS.iter().any(|(names, _)| is_among(word, names));
        let words = fields
            .list("tools")
            .into_iter()
            .flatten()
            .filter(|word| !word.contains(['/', '*', '(']) && !is_its_own(word));
        words
            .flat_map(|word| [format!("mcp__{word}"), format!("mcp__*__{word}")])
            .flat_map(|rule| rule.parse())
            .collect()
    }

    fn add(&mut self, entry: &str) {
        let patterns = self.read(entry);
        self.patterns.extend(patterns);
    }

    fn read(&mut self, entry: &str) -> Vec<CallPattern> {
        let (set, member) = entry.split_once('/').filter(|_| !entry.contains('(')).unwrap_or(("", entry));
        let member = if member == "*" && is_among(set, SET_NAMES) { set } else { member };
        let ours = match SETS.iter().find(|(names, _)| is_among(member, names)) {
            _ if !set.is_empty() && !is_among(set, SET_NAMES) => vec![format!("mcp__{set}__{member}")],
            Some((_, tools)) => tools.split(' ').map(str::to_owned).collect(),
            None if member.contains('.') && !member.contains('(') && !member.ends_with('.') => {
                vec![format!("mcp__{member}")]
            }
            None => vec![member.to_owned()],
        };
        let parsed =
            ours.iter().map(|rule| rule.parse().map_err(|error| self.malformed.push(format!("{entry} ({error})"))));
        parsed.flatten().collect()
    }
}
