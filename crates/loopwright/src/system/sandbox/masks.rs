//! Files of settings keep all that is no secret. Each secret is replaced by a marker, unless git tracks the file:
//! then it is only redacted from results.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::scratch::Scratch;
use crate::base::os::{FileFacts, RealPath};
use crate::base::secrets::{self, Found, Secret, is_dotenv};
use crate::base::text::fingerprint;
use crate::system::bounds::Bounds;
use crate::system::git::programs::{self, Role};
use crate::system::git::{self, Status};

/// Fit for a URL, a header and any format of settings, so that it reaches whatever checks the secret.
pub(crate) const MARKER: &str = "MASKED_BY_SANDBOX_ask_for_secrets";

/// What is looked for before a command starts. Any other file is judged when it is opened.
const USUAL_NAMES: &str = ".env .env.local .env.development .env.development.local .env.production .env.production.local .env.test \
                           .env.test.local .envrc .npmrc";
const TEMPLATES: [&str; 4] = [".env.example", ".env.sample", ".env.template", ".env.dist"];

/// A file as commands see it.
pub(crate) struct Masked {
    pub text: String,
    pub names: Vec<String>,
    /// Git would add it, marker and all.
    pub is_unignored: bool,
}

/// The inode, size and time of change.
type Stamp = (u64, u64, i64);
type Judged = (Stamp, Option<Arc<Masked>>);

#[derive(Default)]
pub(super) struct Masks {
    files: Mutex<HashMap<PathBuf, Judged>>,
    pub found: Found,
}

impl Masks {
    /// The file of settings at `path` with its secrets masked; `None` if commands get the real one.
    pub fn of(&self, path: &Path, bounds: &Bounds, scratch: &Scratch) -> Option<Arc<Masked>> {
        let file = path
            .metadata()
            .ok()
            .filter(|file| file.is_file() && !scratch.holds(path) && !bounds.is_opened(path, path))?;
        let stamp = (file.inode(), file.len(), file.changed_at());
        if let Some((_, known)) = self.files.lock().get(path).filter(|(known, _)| *known == stamp) {
            return known.clone();
        }
        let masked = self.judge(path, bounds, scratch).map(Arc::new);
        self.files.lock().insert(path.to_owned(), (stamp, masked.clone()));
        masked
    }

    fn judge(&self, path: &Path, bounds: &Bounds, scratch: &Scratch) -> Option<Masked> {
        let text = git::text_of(path);
        let templates: Vec<String> =
            TEMPLATES.iter().filter_map(|name| git::text_of(&path.with_file_name(name))).collect();
        let (text, mut secrets) = match text.filter(|text| !text.contains('\0')) {
            Some(text) => (text.clone(), secrets_in(path, &text)),
            // Too big, or in UTF-16.
            None => (MARKER.to_owned(), vec![whole(MARKER)]),
        };
        secrets.retain(|secret| {
            let is_example = templates.iter().any(|template| template.contains(&text[secret.with_name.clone()]));
            !is_example && !scratch.knows(&own_secret(&text[secret.place.clone()]))
        });
        if secrets.is_empty() {
            return None;
        }
        let is_in_reach = bounds.is_inside(path) || bounds.repository_folders().any(|folder| path.starts_with(folder));
        // `rm -r` of a clone may take its `.git` first, so what git was seen to track is known by its content.
        let committed = format!("tracked {}", fingerprint(text.as_bytes()));
        let status = match () {
            () if !is_in_reach => Status::Ignored,
            () if scratch.knows(&committed) => Status::Tracked,
            () => git::status(path),
        };
        if status == Status::Tracked && text != MARKER {
            scratch.remember(committed);
        }
        if text != MARKER {
            self.found.add(&text, &secrets, status == Status::Tracked);
        }
        let mut names: Vec<String> = secrets.iter().map(|secret| secret.name.clone()).collect();
        names.dedup();
        let text = secrets::replaced(&text, &secrets, |_| MARKER.to_owned());
        (status != Status::Tracked).then_some(Masked { text, names, is_unignored: status == Status::Untracked })
    }

    /// The masked files at the usual places of the project and of the home folder.
    pub fn usual(&self, bounds: &Bounds, scratch: &Scratch) -> Vec<(PathBuf, Arc<Masked>)> {
        let root = bounds.workspace.root();
        let top = bounds.repository.as_ref().map(|repository| repository.top.as_path()).filter(|top| *top != root);
        bounds
            .repository
            .iter()
            .for_each(|repository| self.learn_if_git_settings(&repository.git_folder.join("config")));
        let in_project = top
            .into_iter()
            .chain([root])
            .flat_map(|folder| USUAL_NAMES.split_whitespace().map(|name| folder.join(name)));
        let paths = in_project.filter(|path| path.is_file()).filter_map(|path| path.real_path().ok());
        let paths = paths.chain(bounds.shared().settings.iter().cloned());
        paths.filter_map(|path| self.of(&path, bounds, scratch).map(|masked| (path, masked))).collect()
    }

    /// The masked files under `top`, each with whether git would add it.
    pub fn under(&self, top: &Path) -> Vec<(PathBuf, bool)> {
        let files = self.files.lock().clone();
        let masked = files.into_iter().filter(|(path, _)| path.starts_with(top) && path.exists());
        // It may have been put in a `.gitignore` since.
        let with_status = |(path, (_, masked)): (PathBuf, Judged)| {
            let is_unignored = masked?.is_unignored && git::status(&path) == Status::Untracked;
            Some((path, is_unignored))
        };
        masked.filter_map(with_status).collect()
    }

    /// What a command wrote is no secret from commands, as after `cp .env.example .env`.
    pub fn adopt(&self, path: &Path, before: &str, scratch: &Scratch) {
        let text = git::text_of(path).unwrap_or_default();
        let values = secrets_in(path, &text).into_iter().map(|secret| &text[secret.place]);
        values
            .filter(|value| !self.found.has(value) && !before.contains(value))
            .for_each(|value| scratch.remember(own_secret(value)));
    }

    /// Git needs the password in a remote's address, so a repository's settings are only redacted.
    pub fn learn_if_git_settings(&self, path: &Path) {
        if programs::role(path).is_some_and(|(_, role)| role == Role::Settings) {
            let text = git::text_of(path).unwrap_or_default();
            let secrets = secrets::in_settings(&text);
            if !secrets.is_empty() {
                self.found.add(&text, &secrets, true);
            }
        }
    }
}

/// A `.env` with no setting in it can be a note of any kind, and no program needs it.
fn secrets_in(path: &Path, text: &str) -> Vec<Secret> {
    let has_no_setting = !text.trim().is_empty() && !text.contains(['=', ':']);
    if !has_no_setting || !(is_dotenv(path) || path.ends_with(".npmrc")) {
        return secrets::in_settings(text);
    }
    let note = whole(text.trim_end());
    vec![Secret { place: usize::from(text.starts_with(['#', ';']))..note.place.end, ..note }]
}

fn whole(text: &str) -> Secret {
    Secret { name: "all of it".to_owned(), place: 0..text.len(), with_name: 0..text.len() }
}

fn own_secret(value: &str) -> String {
    format!("wrote {}", fingerprint(value.as_bytes()))
}
