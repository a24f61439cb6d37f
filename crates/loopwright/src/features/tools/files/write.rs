//! `write_file`: a whole file, but never over content that the model has not seen.

use std::path::Path;

use bstr::ByteSlice;
use loopwright::Access;
use schemars::JsonSchema;
use serde::Deserialize;

use super::document::Document;
use super::{changed, counted, disk, preview, resolve, seen};
use crate::features::tools::blocking;
use loopwright::secrets::MARK;
use loopwright::{Scope, Tool, ToolError};

/// Other programs may count on a file's encoding, so the model is not told to convert it for good.
pub(super) const THROUGH_ICONV: &str = "For other changes, convert a copy with iconv, edit that, and convert it back.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
struct Arguments {
    path: String,
    content: String,
}

/// Creates a file and its folders, or replaces one that the model has read.
pub fn write_file() -> Tool {
    blocking::tool("write_file", "Create or replace a file. Makes missing folders.", write)
        .access(|arguments: Arguments, workspace| Ok(Access::writes(resolve(workspace, &arguments.path)?)))
        .preview(|arguments: Arguments, workspace| {
            Some(preview::diff(&preview::present(workspace, &arguments.path), &arguments.content))
        })
}

fn write(Arguments { path, content }: Arguments, scope: &Scope) -> Result<String, ToolError> {
    if path.ends_with('/') {
        return Err(ToolError::new(format!("{path} names a folder. Write a file in it, which also makes the folder.")));
    }
    let path = resolve(scope.workspace(), &path)?;
    let mut warning = None;
    let written = disk::update(scope, &path, |old| match old {
        None | Some([]) => Ok(content.clone().into_bytes()),
        Some(old) => rewrite(scope, &path, old, &content).inspect(|_| {
            warning = Document::decode(old).map(|old| {
                changed::warnings(&path, &old.body, content.trim_start_matches('\u{feff}').as_bytes(), &content)
            });
        }),
    })?;
    seen::record(scope, &path, &written);
    // Said aloud, or a model that set out to convert the file would believe that it had.
    let kept = if written == content.as_bytes() { "" } else { " It keeps its old line ends and encoding." };
    let (shown, length) = (scope.workspace().show(&path), counted(content.lines().count(), "line"));
    Ok(format!("Wrote {shown} ({length}).{kept}{}", warning.unwrap_or_default()))
}

/// The bytes that take the place of `old`.
fn rewrite(scope: &Scope, path: &Path, old: &[u8], content: &str) -> Result<Vec<u8>, ToolError> {
    let document = Document::decode(old);
    let new = document.as_ref().map_or_else(|| content.into(), |document| document.rewritten(content));
    if new == old {
        return Ok(new);
    }
    let shown = scope.workspace().show(path);
    if document.as_ref().is_some_and(|document| !document.is_exact) {
        return Err(ToolError::new(format!(
            "Not written: {shown} is not UTF-8, and would lose its encoding. Change its ASCII with edit_file. {THROUGH_ICONV}"
        )));
    }
    match seen::is_current(scope, path, old) {
        None => {
            return Err(ToolError::new(format!("Not written: {shown} already exists. Read it with read_file first.")));
        }
        Some(false) => {
            let reason =
                format!("Not written: {shown} has changed since you read it. Read it again with read_file first.");
            return Err(ToolError::new(reason));
        }
        Some(true) => {}
    }
    if let Some(document) = &document {
        refuse_stand_ins(document, content)?;
    }
    Ok(new)
}

/// What the model read may hold marks in place of keys and of bad bytes. Written back, they would destroy both.
pub(super) fn refuse_stand_ins(document: &Document, text: &str) -> Result<(), ToolError> {
    let stood_for = if text.contains(MARK) && !document.body.contains_str(MARK) {
        "a redaction mark, which stands for a secret"
    } else if text.contains(char::REPLACEMENT_CHARACTER) && !document.is_exact {
        "\u{fffd}, which stands for bytes that are not UTF-8"
    } else {
        return Ok(());
    };
    Err(ToolError::new(format!(
        "Nothing was changed: your text holds {stood_for}. Use edit_file on the text around it."
    )))
}
