//! Files that are open in the user's editor, with changes that the disk does not have.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use loopwright::text::fingerprint;
use loopwright::{Scope, ToolError, async_trait};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::document::Document;
use crate::features::tools::blocking::within;

/// How long an editor may take to answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long an editor may take to notice that a file has changed on disk.
const TIME_TO_RELOAD: Duration = Duration::from_secs(1);

/// The user's editor.
#[async_trait]
pub trait Editor: Send + Sync + 'static {
    /// The file's text as the editor has it. `None` if it cannot tell.
    async fn read(&self, path: &Path) -> Option<String>;

    /// Gives the file's buffer this text. The error says why not.
    async fn write(&self, path: &Path, text: &str) -> Result<(), String>;
}

/// As a conversation's [context](loopwright::AgentBuilder::context), has `read_file`, `edit_file` and `write_file`
/// work on an [`Editor`]'s unsaved text. Searches and commands see only the disk.
pub struct Buffers(Box<dyn Editor>);

/// Texts that files have had on disk during this task. A buffer with one of them is behind the disk, not ahead of it.
#[derive(Default)]
struct SavedVersions(Mutex<HashSet<(PathBuf, String)>>);

impl Buffers {
    /// Those of this editor.
    pub fn of(editor: impl Editor) -> Self {
        Self(Box::new(editor))
    }

    async fn unsaved(&self, path: &Path, on_disk: &str, SavedVersions(saved): &SavedVersions) -> Option<String> {
        let version = |text: &str| (path.to_owned(), fingerprint(comparable(text).as_bytes()));
        saved.lock().insert(version(on_disk));
        let read = async || self.0.read(path).await.filter(|text| !saved.lock().contains(&version(text)));
        let text = read().await?;
        let age = path.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        let Some(rest) = age.and_then(|age| TIME_TO_RELOAD.checked_sub(age)) else { return Some(text) };
        tokio::time::sleep(rest).await;
        read().await
    }
}

/// What the file would hold if the user saved it now, unless that is what it holds. It blocks.
pub(super) fn unsaved(scope: &Scope, path: &Path, on_disk: &[u8]) -> Result<Option<Vec<u8>>, ToolError> {
    let Some((buffers, document)) = for_an_editor(scope, on_disk) else { return Ok(None) };
    let (on_disk, saved) = (String::from_utf8_lossy(&document.body), scope.task_state());
    let text = ask(scope, async { Ok(buffers.unsaved(path, &on_disk, &saved).await) })?;
    Ok(text.map(|text| document.rewritten(text.trim_start_matches('\u{feff}'))))
}

/// Puts a change into the file's buffer. Without that, one with unsaved text would be in conflict with the disk, so
/// the change is then refused. It blocks.
pub(super) fn replace(scope: &Scope, path: &Path, content: &[u8], has_unsaved_text: bool) -> Result<(), ToolError> {
    let refusal = match for_an_editor(scope, content) {
        Some((buffers, new)) => {
            ask(scope, async { Ok(buffers.0.write(path, &String::from_utf8_lossy(&new.body)).await.err()) })?
        }
        None => Some("it is not text".to_owned()),
    };
    let Some(why) = refusal.filter(|_| has_unsaved_text) else { return Ok(()) };
    Err(ToolError::new(format!(
        "Not changed: {} has unsaved text in the editor, which does not take the change ({why}). Ask the user to save it.",
        scope.workspace().show(path)
    )))
}

fn for_an_editor(scope: &Scope, content: &[u8]) -> Option<(std::sync::Arc<Buffers>, Document)> {
    Some((scope.context()?, Document::decode(content).filter(|document| document.is_exact)?))
}

fn ask<T>(scope: &Scope, work: impl Future<Output = Result<T, ToolError>>) -> Result<T, ToolError> {
    Handle::current().block_on(within(scope, PATIENCE, "The user's editor does not answer. Tell the user.", work))
}

/// Editors differ in whether they hand over a byte-order mark, the file's line ends and the last of those.
fn comparable(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    text.strip_suffix('\n').unwrap_or(&text).to_owned()
}
