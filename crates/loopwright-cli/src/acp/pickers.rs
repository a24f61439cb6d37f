//! What an editor lets its user choose for a session: the mode, the model and the effort.

use agent_client_protocol::v1::schema as acp;
use agent_client_protocol::v1::schema::{SessionConfigOptionCategory as Category, SessionConfigSelectOption as Choice};
use loopwright::Mode;
use loopwright::model::{Effort, KnownModel};
use serde_json::json;

pub const MODE: &str = "mode";
pub const MODEL: &str = "model";
pub const EFFORT: &str = "effort";
/// The effort that leaves it to the model.
pub const DEFAULT: &str = "default";

const MODES: [(&str, &str); 4] = [
    ("plan", "Read only"),
    ("ask", "Ask before each change"),
    ("auto", "Ask for what is risky"),
    ("full", "No sandbox and no questions"),
];

/// For editors that know no config options.
pub fn modes(current: Mode) -> acp::SessionModeState {
    let modes = MODES.map(|(id, description)| acp::SessionMode::new(id, id).description(description));
    acp::SessionModeState::new(current.to_string(), modes.into())
}

pub fn mode(current: Mode) -> acp::SessionConfigOption {
    let choices = MODES.map(|(id, description)| Choice::new(id, id).description(description));
    acp::SessionConfigOption::select(MODE, "Mode", current.to_string(), Vec::from(choices)).category(Category::Mode)
}

pub fn model(current: &str, on_offer: &[String]) -> acp::SessionConfigOption {
    let choices = Vec::from_iter(on_offer.iter().map(|name| Choice::new(name.clone(), name)));
    acp::SessionConfigOption::select(MODEL, "Model", current.to_owned(), choices).category(Category::Model)
}

/// `None` for a model that is known to have no levels.
pub fn effort(model: &str, current: Option<Effort>) -> Option<acp::SessionConfigOption> {
    let known = model.split_once(':').and_then(|(provider, name)| KnownModel::find(provider, name));
    let levels = known.and_then(|known| known.efforts.filter(|levels| !levels.is_empty() || !known.takes_a_budget));
    let mut levels = levels.unwrap_or(vec![Effort::Low, Effort::Medium, Effort::High]);
    levels.extend(current.filter(|current| !levels.contains(current)));
    let name = |level: Option<Effort>| json!(level).as_str().unwrap_or(DEFAULT).to_owned();
    let choices = [None].into_iter().chain(levels.iter().copied().map(Some));
    let choices = Vec::from_iter(choices.map(|level| Choice::new(name(level), name(level))));
    let picker = acp::SessionConfigOption::select(EFFORT, "Effort", name(current), choices);
    (!levels.is_empty()).then(|| picker.category(Category::ThoughtLevel))
}
