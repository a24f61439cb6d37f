//! `prune`.

use std::time::{Duration, SystemTime};

use loopwright_config::{Home, Result};

use crate::args::Prune;
use crate::terminal;
use crate::trace::figures;

const DEFAULT_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

pub fn prune(Prune { older_than, max_size, dry_run }: &Prune) -> Result<()> {
    let journal = Home::find()?.journal()?;
    let greatest_age = older_than.or(max_size.is_none().then_some(DEFAULT_AGE));
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let sizes = journal.run_sizes()?;
    let (mut total, mut count, mut freed) = (sizes.values().sum::<u64>(), 0, 0);
    for run in journal.runs()?.iter().rev() {
        let is_too_old = greatest_age.is_some_and(|age| now.saturating_sub(Duration::from_millis(run.updated)) > age);
        if !is_too_old && max_size.is_none_or(|most| total <= most.0) {
            break;
        }
        let done = match dry_run {
            false => journal.delete(&run.id).map(|()| "deleted"),
            true if journal.is_live(&run.id)? => Err(loopwright::Error::Busy(run.id.clone())),
            true => Ok("would delete"),
        };
        if matches!(done, Err(loopwright::Error::Busy(_))) {
            terminal::warning(&format!("run {} is running, so it stays", run.id));
            continue;
        }
        let size = sizes.get(&run.id).copied().unwrap_or_default();
        terminal::print_escaped(&format!("{} {} ({})", done?, run.id, figures::bytes(size)))?;
        (total, count, freed) = (total - size, count + 1, freed + size);
    }
    if !dry_run {
        journal.remove_leftovers()?;
    }
    let (runs, [freed, total]) = (figures::plural(count, "run"), [freed, total].map(figures::bytes));
    terminal::note(&format!(
        "{} {runs} of {freed}; the others take {total}.",
        if *dry_run { "Would delete" } else { "Deleted" }
    ));
    Ok(())
}
