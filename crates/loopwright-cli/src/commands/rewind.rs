//! `rewind`.

use loopwright::journal::Rewound;
use loopwright_config::{Exit, Home, Result};

use crate::terminal;
use crate::trace::figures;

/// With no `step`, takes back the latest rewind.
pub fn rewind(id: &str, step: Option<u64>) -> Result<Exit> {
    let journal = Home::find()?.journal()?;
    let rewound = step.map_or_else(|| journal.undo_rewind(id), |step| journal.rewind(id, step))?;
    let (done, warnings) = account(id, &rewound);
    terminal::print_escaped(&done)?;
    warnings.iter().for_each(|warning| terminal::warning(warning));
    if step.is_some() {
        terminal::note(&format!("To take this back: loopwright rewind {id} --undo"));
    }
    Ok(Exit::Done)
}

/// What was done, and what could not be.
pub fn account(id: &str, Rewound { steps, restored, removed, conflicts, gaps }: &Rewound) -> (String, Vec<String>) {
    let mut lines = vec![format!("Run {id} now has {}.", figures::plural(*steps, "step"))];
    lines.extend(restored.iter().map(|path| format!("restored {}", path.display())));
    lines.extend(removed.iter().map(|path| format!("removed  {}", path.display())));
    let left = conflicts.iter().map(|(path, why)| format!("left {} as it is: {why}", path.display()));
    (lines.join("\n"), left.chain(gaps.clone()).collect())
}
