//! A file of tasks, as JSON Lines.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use loopwright_temporal::Submission;

/// All of its tasks, or an error for the first line that is wrong. Folders are counted from the file.
pub fn read(file: &Path) -> Result<Vec<Submission>> {
    let text =
        std::fs::read_to_string(file).with_context(|| format!("cannot read {} as UTF-8 text", file.display()))?;
    let mut ids = HashSet::new();
    let mut task = |line: &str| {
        let mut task: Submission = serde_json::from_str(line).context(r#"write {"id": …, "prompt": …}"#)?;
        task.files = task.files.map(|folder| file.with_file_name("").join(folder));
        ensure!(ids.insert(task.id.clone()), "the id {:?} is on an earlier line too", task.id);
        task.check().map(|()| task)
    };
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines()).filter(|(_, line)| !line.trim().is_empty());
    lines
        .map(|(number, line)| task(line).with_context(|| format!("{}:{number}: nothing was started", file.display())))
        .collect()
}
