//! The slash commands that an editor offers.

use agent_client_protocol::v1::schema as acp;
use loopwright_config::Resources;

/// One that is no prompt for the model.
pub enum Command {
    Compact,
    Retry,
}

const OWN: [(&str, &str); 2] =
    [("compact", "summarise the conversation, to free the window"), ("retry", "go on with a task that stopped")];

impl Command {
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim() {
            "/compact" => Some(Self::Compact),
            "/retry" => Some(Self::Retry),
            _ => None,
        }
    }
}

/// Ours, then the skills, commands and MCP prompts that the user can type.
pub async fn all(resources: &Resources) -> acp::AvailableCommandsUpdate {
    let mut all = Vec::from(OWN.map(|(name, about)| command(name, "", about)));
    let typed = resources.skills.all().iter().filter(|skill| skill.is_for_the_user);
    all.extend(typed.map(|skill| command(&skill.name, &skill.argument_hint, &skill.description)));
    for prompt in resources.servers.prompts().await {
        let name = format!("{}:{}", prompt.server, prompt.name);
        all.push(command(&name, &prompt.arguments.join(" "), &prompt.description));
    }
    acp::AvailableCommandsUpdate::new(all)
}

fn command(name: &str, hint: &str, about: &str) -> acp::AvailableCommand {
    let input = acp::AvailableCommandInput::Unstructured(acp::UnstructuredCommandInput::new(hint));
    acp::AvailableCommand::new(name, about).input((!hint.is_empty()).then_some(input))
}
