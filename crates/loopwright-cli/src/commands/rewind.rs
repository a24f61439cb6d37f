//! `rewind` and `diff`.

use std::io::{self, IsTerminal};
use std::path::Path;

use loopwright::journal::Rewound;
use loopwright_config::{Error, Exit, Home, Result};

use crate::args::Rewind;
use crate::signals::on_interrupt;
use crate::terminal;
use crate::trace::figures;

pub fn rewind(Rewind { id, to, dry_run, yes, .. }: &Rewind) -> Result<Exit> {
    let journal = Home::find()?.journal()?;
    let plan = to.map_or_else(|| journal.plan_undo(id), |step| journal.plan_rewind(id, step))?;
    let planned = plan.summary();
    if *dry_run {
        return show(id, &planned, Tense::Would).map(|()| Exit::Done);
    }
    if is_doubtful(&planned) && !yes && terminal::is_interactive() {
        show(id, &planned, Tense::Would)?;
        terminal::to_stderr("Go ahead? [y/N] ");
        let answer = io::stdin().lines().next().and_then(|line| line.ok()).unwrap_or_default();
        if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
            return Err(Error::failed("nothing was changed"));
        }
    }
    let stop = on_interrupt()?;
    let exit = || if stop.is_cancelled() { Exit::Interrupted } else { Exit::Failed };
    let rewound = plan.apply(&stop).map_err(|error| Error { exit: exit(), ..error.into() })?;
    show(id, &rewound, Tense::Did)?;
    if to.is_some() {
        terminal::note(&format!("To take this back: loopwright rewind {id} --undo"));
    }
    if is_doubtful(&rewound) {
        terminal::note(&format!("For every version of the files that is kept: loopwright diff {id} --export DIR"));
    }
    Ok(Exit::Done)
}

pub fn is_doubtful(rewound: &Rewound) -> bool {
    !(rewound.uncertain.is_empty() && rewound.conflicts.is_empty() && rewound.gaps.is_empty())
}

fn show(id: &str, rewound: &Rewound, tense: Tense) -> Result<()> {
    let (lines, warnings) = account(id, rewound, tense);
    terminal::print_escaped(&lines)?;
    warnings.iter().for_each(|warning| terminal::warning(warning));
    Ok(())
}

#[derive(Clone, Copy)]
pub enum Tense {
    Would,
    Did,
}

/// What is done, and the warnings.
pub fn account(id: &str, rewound: &Rewound, tense: Tense) -> (String, Vec<String>) {
    let [has, restored, removed] = match tense {
        Tense::Would => ["would have", "would restore", "would remove "],
        Tense::Did => ["now has", "restored", "removed "],
    };
    let line = |verb: &str, path: &Path| {
        let is_uncertain = rewound.uncertain.binary_search_by(|other| other.as_path().cmp(path)).is_ok();
        format!("{verb} {}{}", path.display(), if is_uncertain { " (uncertain)" } else { "" })
    };
    let mut lines = vec![format!("Run {id} {has} {}.", figures::plural(rewound.steps, "step"))];
    lines.extend(rewound.restored.iter().map(|path| line(restored, path)));
    lines.extend(rewound.removed.iter().map(|path| line(removed, path)));

    let left = rewound.conflicts.iter().map(|(path, why)| format!("not put back: {}: {why}", path.display()));
    let uncertain = "what is marked uncertain was not seen as it happened, and may be someone else's work; \
                     it is saved first, and undoing the rewind brings it back";
    let uncertain = (!rewound.uncertain.is_empty()).then(|| uncertain.to_owned());
    (lines.join("\n"), left.chain(rewound.gaps.clone()).chain(uncertain).collect())
}

pub fn diff(id: &str, export: Option<&Path>) -> Result<()> {
    let journal = Home::find()?.journal()?;
    if let Some(folder) = export {
        if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::usage(format!("{} is not empty; name a new folder", folder.display())));
        }
        return journal
            .export_files(id, folder)?
            .iter()
            .try_for_each(|copy| terminal::print_escaped(&copy.to_string_lossy()));
    }
    let (patch, doubts) = journal.patch(id)?;
    match patch.strip_suffix(b"\n") {
        None => terminal::note(&format!("Run {id} has no change to a file on record.")),
        Some(patch) if io::stdout().is_terminal() => terminal::print_escaped(&String::from_utf8_lossy(patch))?,
        // A patch must reach `git apply` byte for byte.
        Some(patch) => terminal::print_bytes(patch)?,
    }
    doubts.iter().for_each(|doubt| terminal::warning(doubt));
    Ok(())
}
