//! The commands that only stand for a prompt. A skill of the same name takes the place of one.

use loopwright::Prompt;
use loopwright_config::Resources;

pub struct BuiltInPrompt {
    pub name: &'static str,
    /// What may follow the name.
    pub hint: &'static str,
    pub about: &'static str,
    text: &'static str,
    /// What stands before the user's words.
    lead: &'static str,
}

pub const ALL: [BuiltInPrompt; 2] = [
    BuiltInPrompt {
        name: "init",
        hint: "[WISHES]",
        about: "write this project's AGENTS.md",
        text: "Write AGENTS.md at the root of this project, for a coding agent that has never seen it. First read the \
               README, the build and CI files, and a few typical sources and tests. Give the exact commands that build, \
               lint, run all tests and run one test; where things are; and the conventions and traps that one file would \
               not reveal. State only what you have seen, leave out general advice, and keep it under 60 lines. If \
               AGENTS.md or CLAUDE.md exists, improve that file and keep what is true in it.",
        lead: "Also:",
    },
    BuiltInPrompt {
        name: "review",
        hint: "[WHAT]",
        about: "review the uncommitted changes, a branch or a commit",
        text: "Review code, and change no file. Unless I name something else, review the uncommitted changes, new files \
               included; if there are none, this branch against the main one. Read the diff, and enough of the code \
               round it to judge it. Look for wrong behaviour, lost data, security holes and missing tests, and check \
               each suspicion before you report it. List the findings, the worst first, each with FILE:LINE, the input \
               that goes wrong, and the fix. Leave out matters of taste. If you find nothing, say so.",
        lead: "What to review:",
    },
];

/// The name, the hint and the description of each skill, built-in prompt and MCP prompt that the user can type.
pub async fn on_offer(resources: &Resources) -> Vec<[String; 3]> {
    let skills = resources.skills.all().iter().filter(|skill| skill.is_for_the_user);
    let mut all =
        Vec::from_iter(skills.map(|skill| [&skill.name, &skill.argument_hint, &skill.description].map(String::clone)));
    let free = Vec::from_iter(ALL.iter().filter(|prompt| all.iter().all(|[name, ..]| name != prompt.name)));
    all.extend(free.iter().map(|prompt| [prompt.name, prompt.hint, prompt.about].map(str::to_owned)));
    for prompt in resources.servers.prompts().await {
        all.push([
            format!("{}:{}", prompt.server, prompt.name),
            prompt.arguments.join(" ").to_uppercase(),
            prompt.description,
        ]);
    }
    all
}

/// The prompt that `text` stands for, if it starts with one of these commands.
pub fn expand(text: &str) -> Option<Prompt> {
    let command = text.trim().strip_prefix('/')?;
    let (name, words) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    let BuiltInPrompt { text, lead, .. } = ALL.iter().find(|prompt| prompt.name.eq_ignore_ascii_case(name))?;
    Some(if words.is_empty() { (*text).into() } else { format!("{text}\n\n{lead} {}", words.trim()).into() })
}

/// Whether the user can type a skill of this name.
pub fn has_a_skill(resources: &Resources, name: &str) -> bool {
    resources.skills.get(name).is_some_and(|skill| skill.is_for_the_user)
}
