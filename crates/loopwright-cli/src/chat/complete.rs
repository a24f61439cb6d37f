//! Tab completes `/COMMAND` and `@FILE`.

use std::path::PathBuf;

use reedline::{Completer, CompletionResult, Span, Suggestion};

use crate::terminal;

const MAX_FILES: usize = 200;

pub struct Completions {
    /// Each with its description.
    pub commands: Vec<(String, String)>,
    pub workspace: PathBuf,
}

impl Completer for Completions {
    fn complete(&mut self, line: &str, cursor: usize) -> CompletionResult {
        let word = line[..cursor].rsplit(char::is_whitespace).next().unwrap_or_default();
        let found = match word.strip_prefix('@') {
            Some(path) => self.files(path).into_iter().map(|file| (file, None)).collect(),
            None if word.len() == cursor => {
                let commands = self.commands.iter().filter(|(name, _)| name.starts_with(word));
                commands.map(|(name, about)| (name.clone(), Some(terminal::one_line(about, 60)))).collect()
            }
            None => Vec::new(),
        };
        let suggestions = found.into_iter().map(|(value, description)| Suggestion {
            append_whitespace: !value.ends_with('/'),
            value: terminal::escape(&value).into_owned(),
            description,
            span: Span::new(cursor - word.len(), cursor),
            ..Suggestion::default()
        });
        CompletionResult::fresh(suggestions.collect::<Vec<_>>())
    }
}

impl Completions {
    fn files(&self, typed: &str) -> Vec<String> {
        let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
        let entries = self.workspace.join(folder).read_dir().into_iter().flatten().flatten();
        let fitting = entries.filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let fits = name.to_lowercase().starts_with(&start.to_lowercase())
                && name.starts_with('.') == start.starts_with('.');
            fits.then(|| format!("@{folder}{name}{}", if entry.path().is_dir() { "/" } else { "" }))
        });
        let mut files: Vec<String> = fitting.take(MAX_FILES).collect();
        files.sort();
        files
    }
}
