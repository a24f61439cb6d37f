//! Remembers what each file held when the model last saw it, so that it cannot overwrite what it has not seen.

use std::path::Path;

use loopwright::Scope;
use loopwright::text::fingerprint;

pub(super) fn record(scope: &Scope, path: &Path, content: &[u8]) {
    scope.note(key(scope, path), fingerprint(content));
}

/// Whether the model saw the file with this content; `None` if it never saw it.
pub(super) fn is_current(scope: &Scope, path: &Path, content: &[u8]) -> Option<bool> {
    scope.recall(&key(scope, path)).map(|seen| seen == fingerprint(content))
}

fn key(scope: &Scope, path: &Path) -> String {
    format!("f{}", &fingerprint(scope.workspace().show(path).as_bytes())[..10])
}
