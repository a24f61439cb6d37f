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
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), "")) {
            ("/compact", wishes) => Some(Self::Compact(wishes.to_owned())),
            ("/retry", "") => Some(Self::Retry),
            _ => None,
        }
    }
}

pub async fn all(resources: &Resources) -> acp::AvailableCommandsUpdate {
    let all = OWN.into_iter().map(|own| own.map(str::to_owned)).chain(prompts::on_offer(resources).await);
    acp::AvailableCommandsUpdate::new(Vec::from_iter(all.map(|[name, hint, about]| {
        let input = (!hint.is_empty()).then(|| acp::UnstructuredCommandInput::new(hint));
        acp::AvailableCommand::new(name, about).input(input.map(acp::AvailableCommandInput::Unstructured))
    })))
}
