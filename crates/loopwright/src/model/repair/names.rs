//! Near-miss tool names.

use loopwright_core::{Call, ToolSpec};

use super::{Repairs, refuse};

const LONGEST_NAME: usize = 64;
/// In a shorter name, one wrong letter can be another word.
const SHORTEST_FOR_TYPOS: usize = 6;

/// Finds the tool that a call means, and leaves the call with a name that services accept.
pub(super) fn resolve<'a>(call: &mut Call, tools: &[&'a ToolSpec], repairs: &mut Repairs) -> Option<&'a ToolSpec> {
    let found = find(&call.name, tools);
    let name = found.map_or_else(|| valid_name(&call.name), |tool| tool.name.clone());
    if found.is_some() && name != call.name {
        repairs.note(format!("took the tool name {:?} for {name}", call.name));
    } else if found.is_none() && tools.iter().any(|tool| tool.name == name) {
        refuse(call, "That name could mean more than one tool. Call again with the exact name.");
    }
    call.name = name;
    found
}

/// The one tool that `name` can mean.
pub(super) fn find<'a>(name: &str, tools: &[&'a ToolSpec]) -> Option<&'a ToolSpec> {
    if let Some(exact) = tools.iter().find(|tool| tool.name == name) {
        return Some(*exact);
    }
    if name.len() > 2 * LONGEST_NAME {
        return None;
    }
    let prefixes = ["functions.", "functions:", "function.", "tools.", "tool.", "default_api."];
    let bare = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    // Some servers let a marker token such as `<|channel|>` run into the name.
    let wanted = letters(bare.split('<').next().unwrap_or(bare));
    let within = |distance: usize| {
        let mut near = tools.iter().filter(|tool| strsim::osa_distance(&letters(&tool.name), &wanted) <= distance);
        near.next().copied().filter(|_| near.next().is_none())
    };
    within(0).or_else(|| within(1).filter(|_| wanted.len() >= SHORTEST_FOR_TYPOS))
}

fn letters(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// `name` in the form that every service accepts.
pub(crate) fn valid_name(name: &str) -> String {
    let plain = |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
    if name.is_empty() { "unnamed".to_owned() } else { name.chars().take(LONGEST_NAME).map(plain).collect() }
}
