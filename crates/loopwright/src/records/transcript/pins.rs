//! Texts that outlast compaction, such as a loaded skill or a folder's instructions.

use std::sync::Arc;

use loopwright_core::Event;

use super::estimate::text_weight;

/// The start of the key of a note that pins a text.
pub(crate) const PINNED: &str = "pinned ";

/// A text that a tool or a check has [pinned](crate::Scope::pin).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Pin {
    /// What it is, as in `the skill release`.
    pub name: String,
    /// The text.
    pub text: Arc<str>,
    /// The call whose result holds it, if one does.
    pub call: Option<String>,
}

/// The latest comes last.
#[derive(Debug, Clone, Default)]
pub(super) struct Pins(Vec<Pin>);

impl Pins {
    pub fn apply(&mut self, event: &Event) {
        let call = if let Event::CallFinished { result, .. } = event { Some(&result.call) } else { None };
        for (key, text) in event.memo().into_iter().flatten() {
            let name = if key == "plan" { Some("your plan") } else { key.strip_prefix(PINNED) };
            if let Some((name, text)) = name.zip(text.as_str()) {
                self.0.retain(|pin| pin.name != name);
                self.0.push(Pin { name: name.to_owned(), text: text.into(), call: call.cloned() });
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&Pin> {
        self.0.iter().find(|pin| pin.name == name)
    }

    /// Those that fit in this weight, and the rest. The later are preferred.
    pub fn within(&self, mut room: usize) -> (Vec<&Pin>, Vec<&Pin>) {
        let fits = |pin: &&Pin| room.checked_sub(text_weight(&pin.text)).inspect(|left| room = *left).is_some();
        let (mut kept, dropped): (Vec<&Pin>, _) = self.0.iter().rev().partition(fits);
        kept.reverse();
        (kept, dropped)
    }
}
