//! The slash commands that an editor offers.

use agent_client_protocol::v1::schema as acp;
use loopwright_config::Resources;

use crate::prompts;

/// One that is no prompt for the model.
pub enum Command {
    /// With what the summary must keep.
    Compact(String),
    Retry,
}

const OWN: [[&str; 3]; 2] = [
    ["compact", "[WHAT TO KEEP]", "summarise the conversation, to free the window"],
    ["retry", "", "go on with a task that stopped"],
];

impl Command {
    /// A skill of the same name takes its place.
    pub fn parse(text: &str, resources: &Resources) -> Option<Self> {
        match text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), "")) {
            (name, _) if prompts::has_a_skill(resources, name) => None,
            ("/compact", wishes) => Some(Self::Compact(wishes.to_owned())),
            ("/retry", "") => Some(Self::Retry),
            _ => None,
        }
    }
}

pub async fn all(resources: &Resources) -> acp::AvailableCommandsUpdate {
    let own = OWN.into_iter().filter(|[name, ..]| !prompts::has_a_skill(resources, name));
    let all = own.map(|own| own.map(str::to_owned)).chain(prompts::on_offer(resources).await);
    acp::AvailableCommandsUpdate::new(Vec::from_iter(all.map(|[name, hint, about]| {
        let input = (!hint.is_empty()).then(|| acp::UnstructuredCommandInput::new(hint));
        acp::AvailableCommand::new(name, about).input(input.map(acp::AvailableCommandInput::Unstructured))
    })))
}
