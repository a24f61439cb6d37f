//! What a run did to the files.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;

use loopwright::journal::{ChangeKind, ChangedFile, Review, Stretch, Touch};
use loopwright::text::with_bytes_escaped;
use loopwright_config::{Error, Result};
use serde_json::{Value, json};

use super::diff;
use super::open::{OpenRun, Scope};
use super::steps::subject;

/// An install can change thousands of files. Those after the first few hundred are read only when they are shown.
pub const FILES_READ: usize = 300;
/// A folder with more changed files comes last, so that an install does not bury an edit.
const CROWDED: usize = 100;
const TOUCHES_LISTED: usize = 8;

/// The page asks for a file by this name, so no two may share one.
pub fn name_in(workspace: &Path, path: &Path) -> String {
    let path = path.strip_prefix(workspace).unwrap_or(path);
    match path.to_str() {
        Some(_) => loopwright::os::slashed(path).into_owned(),
        None => with_bytes_escaped(path.as_os_str().as_encoded_bytes()),
    }
}

fn name(run: &OpenRun, path: &Path) -> String {
    name_in(&run.main().info.workspace, path)
}

/// The calls that changed the file, each once.
pub fn touches(file: &ChangedFile) -> Vec<&Touch> {
    let mut touches: Vec<&Touch> = file.stretches.iter().flat_map(Stretch::touches).collect();
    touches.dedup_by(|one, other| std::ptr::eq(*one, *other));
    touches
}

fn touch_json(run: &OpenRun, touch: &Touch) -> Value {
    let agent = &run.tree.agents()[touch.agent];
    json!({
        "agent": agent.info.id, "name": agent.name().filter(|_| touch.agent > 0), "step": touch.step,
        "main_step": touch.main_step, "tool": touch.call.name, "subject": subject(&touch.call),
    })
}

pub fn files(run: &OpenRun, scope: Scope) -> Result<Value> {
    let (changes, all) = (run.changes()?, run.files(scope)?);
    // A file that one call both made and removed was only its scratch file.
    let mut files: Vec<&ChangedFile> =
        all.iter().filter(|file| file.kind != ChangeKind::Reverted || touches(file).len() > 1).collect();
    let workspace = &run.main().info.workspace;
    let top = |file: &ChangedFile| {
        file.path.strip_prefix(workspace).ok().and_then(|path| path.iter().next()).map(OsStr::to_owned)
    };
    let mut sizes = HashMap::<_, usize>::new();
    files.iter().for_each(|file| *sizes.entry(top(file)).or_default() += 1);
    files.sort_by_cached_key(|file| (file.kind == ChangeKind::Reverted, sizes[&top(file)] > CROWDED));

    let listed = run.journal.review(&changes, |review| {
        let mut known = run.line_counts.lock();
        let mut list = |(place, file): (usize, &ChangedFile)| {
            let counts = (place < FILES_READ)
                .then(|| *known.entry(file.version.clone()).or_insert_with(|| line_counts(review, file)));
            let touches = touches(file);
            let latest = &touches[touches.len().saturating_sub(TOUCHES_LISTED)..];
            json!({
                "path": name(run, &file.path), "from": file.moved_from.as_ref().map(|from| name(run, from)),
                "first_path": name(run, &file.first_path), "kind": file.kind, "modes": file.modes, "is_link": file.is_link,
                "is_uncertain": file.is_uncertain, "version": file.version,
                "counts": counts, "touch_count": touches.len(),
                "touches": latest.iter().map(|touch| touch_json(run, touch)).collect::<Value>(),
            })
        };
        files.into_iter().enumerate().map(&mut list).collect::<Value>()
    })?;
    Ok(json!({"files": listed, "doubts": changes.doubts()}))
}

fn ends(review: &mut Review<'_>, stretch: &Stretch) -> std::result::Result<(String, String), &'static str> {
    Ok((review.text(stretch, 0)?, review.text(stretch, usize::MAX)?))
}

fn line_counts(review: &mut Review<'_>, file: &ChangedFile) -> Option<(usize, usize)> {
    file.stretches.iter().try_fold((0, 0), |(added, removed), stretch| {
        let (old, new) = ends(review, stretch).ok()?;
        let counts = diff::counts(&old, &new);
        Some((added + counts.0, removed + counts.1))
    })
}

fn with_file<T>(
    run: &OpenRun,
    scope: Scope,
    path: &str,
    read: impl FnOnce(&mut Review<'_>, &ChangedFile) -> T,
) -> Result<T> {
    let files = run.files(scope)?;
    let file = files.iter().find(|file| name(run, &file.path) == path);
    let file = file.ok_or_else(|| Error::usage(format!("these steps did not change {path:?}")))?;
    Ok(run.journal.review(&*run.changes()?, |review| read(review, file))?)
}

/// The file's diff, in one part for each stretch, with `context` lines round each change.
pub fn diff(run: &OpenRun, scope: Scope, path: &str, context: usize) -> Result<Value> {
    with_file(run, scope, path, |review, file| {
        let part = |stretch| match ends(review, stretch) {
            Ok((old, new)) => json!({"lines": diff::lines(&old, &new, context)}),
            Err(why) => json!({"problem": why}),
        };
        file.stretches.iter().map(part).collect()
    })
}

/// `authors` has a list for each stretch: for each line of the new text, the place among `touches` of its call.
pub fn history(run: &OpenRun, scope: Scope, path: &str) -> Result<Value> {
    with_file(run, scope, path, |review, file| {
        let all = touches(file);
        let places: HashMap<*const Touch, usize> =
            all.iter().map(|touch| std::ptr::from_ref(*touch)).zip(0..).collect();
        let authors = |stretch: &Stretch| -> Vec<Option<usize>> {
            let own: Vec<usize> = stretch.touches().map(|touch| places[&std::ptr::from_ref(touch)]).collect();
            let authors = diff::authors(own.len(), |changes| review.text(stretch, changes).ok());
            authors.into_iter().map(|change| Some(own[change?])).collect()
        };
        let authors: Vec<_> = file.stretches.iter().map(authors).collect();
        json!({"touches": all.iter().map(|touch| touch_json(run, touch)).collect::<Value>(), "authors": authors})
    })
}
