//! What a task's calls have shown of its files, and the call that changes one.

use loopwright::{Call, CallStatus, ToolResult};
use serde_json::json;

use super::step::Step;
use super::toolset::Toolset;

#[derive(Debug, Clone)]
pub(super) struct File {
    pub path: String,
    /// As it was last read. It is empty if the task made the file.
    pub original: String,
    pub current: String,
    /// Whether the text is all of the file, and not its first page.
    pub is_whole: bool,
    /// Whether `original` holds edits of this task, which can no longer be undone.
    pub is_edited: bool,
}

#[derive(Debug, Default)]
pub(super) struct Files(Vec<File>);

impl Files {
    pub fn after(steps: &[Step], tools: Toolset) -> Self {
        let (mut files, mut edited_unseen) = (Self::default(), Vec::new());
        for (call, result) in
            steps.iter().flat_map(|step| &step.calls).filter(|(_, result)| result.status == CallStatus::Ok)
        {
            let text = |name: &str| call.arguments[name].as_str().unwrap_or_default();
            let path = tidy(text("path"));
            match (call.name.as_str(), files.0.iter_mut().find(|file| file.path == path)) {
                ("read_file", _)
                    if !call.arguments["offset"].is_null() || !result.images.is_empty() || is_masked(result) => {}
                ("read_file", Some(file)) => {
                    let (content, is_whole) = content_of(&result.text, tools);
                    // What someone else has changed is never undone.
                    if content != file.current {
                        file.is_edited |= file.original != file.current;
                        (file.original, file.current, file.is_whole) = (content.clone(), content, is_whole);
                    }
                }
                ("read_file", None) => {
                    let ((content, is_whole), is_edited) =
                        (content_of(&result.text, tools), edited_unseen.contains(&path));
                    files.0.push(File { path, original: content.clone(), current: content, is_whole, is_edited });
                }
                ("edit_file", Some(file)) => file.current = file.current.replacen(text("old"), text("new"), 1),
                ("edit_file", None) => edited_unseen.push(path),
                ("write_file", Some(file)) => file.current = text("content").to_owned(),
                ("write_file", None) => {
                    let current = text("content").to_owned();
                    files.0.push(File { path, original: String::new(), current, is_whole: true, is_edited: false });
                }
                _ => {}
            }
        }
        files
    }

    pub fn get(&self, path: &str) -> Option<&File> {
        self.0.iter().find(|file| file.path == tidy(path))
    }

    pub fn iter(&self) -> impl Iterator<Item = &File> {
        self.0.iter()
    }
}

impl File {
    /// The call after which the file holds `new`, unless it does already. An edit fails if the file has changed
    /// meanwhile, and leaves alone what was not read.
    pub fn change_to(&self, new: &str, tools: Toolset) -> Option<Call> {
        if self.current == new {
            return None;
        }
        if self.current.is_empty() || !tools.has("edit_file") {
            return Some(write(&self.path, new));
        }
        let [old, new] = [&*self.current, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let mut before = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        let mut after = old[before..].iter().rev().zip(new[before..].iter().rev()).take_while(|(a, b)| a == b).count();
        let between = |lines: &[&str], before: usize, after: usize| lines[before..lines.len() - after].concat();
        let is_unique = |text: String| !text.is_empty() && self.current.find(&text) == self.current.rfind(&text);
        while !is_unique(between(&old, before, after)) {
            (before, after) = (before.saturating_sub(1), after.saturating_sub(1));
        }
        let [old, new] = [old, new].map(|lines| between(&lines, before, after));
        Some(Call::new("", "edit_file", json!({"path": self.path, "old": old, "new": new})))
    }
}

pub(super) fn write(path: &str, content: &str) -> Call {
    Call::new("", "write_file", json!({"path": path, "content": content}))
}

pub(super) fn read(path: &str) -> Call {
    Call::new("", "read_file", json!({"path": path}))
}

/// Whether a compaction has taken the result's text away.
pub(super) fn is_masked(result: &ToolResult) -> bool {
    result.text == loopwright::context::MASK
}

pub(super) fn tidy(path: &str) -> String {
    path.trim_start_matches("./").to_owned()
}

/// The text in a result of `read_file`, and whether that is the whole file.
pub(super) fn content_of(result: &str, tools: Toolset) -> (String, bool) {
    if result == "[The file is empty.]" {
        return (String::new(), true);
    }
    let mut lines: Vec<&str> = result.split_inclusive('\n').collect();
    let is_whole = lines.pop_if(|last| last.starts_with("[Line") && last.contains("call read_file")).is_none();
    if tools.get("read_file").is_some_and(|tool| tool.description.contains("number")) {
        lines.iter_mut().for_each(|line| *line = line.split_once('\t').map_or(*line, |(_, rest)| rest));
    }
    (lines.concat().replace("\r\n", "\n"), is_whole)
}
