//! `rewind`.

use loopwright::Rewound;

use crate::settings::Home;
use crate::stop::{Exit, Result};
use crate::terminal;
use crate::trace::figures;

/// With no `step`, takes back the latest rewind.
pub fn rewind(id: &str, step: Option<u64>) -> Result<Exit> {
    let journal = Home::find()?.journal()?;
    let Rewound { steps, restored, removed, conflicts, gaps } = match step {
        Some(step) => journal.rewind(id, step)?,
        None => journal.undo_rewind(id)?,
    };
    let mut lines = vec![format!("Run {id} now has {}.", figures::plural(steps, "step"))];
    lines.extend(restored.iter().map(|path| format!("restored {}", path.display())));
    lines.extend(removed.iter().map(|path| format!("removed  {}", path.display())));
    terminal::print(&terminal::harmless(&lines.join("\n")))?;
    for (path, why) in &conflicts {
        terminal::warning(&format!("left {} as it is: {why}", path.display()));
    }
    gaps.iter().for_each(|gap| terminal::warning(gap));
    if step.is_some() {
        terminal::note(&format!("To take this back: loopwright rewind {id} --undo"));
    }
    Ok(Exit::Done)
}
