//! Package caches. Each workspace gets its own, so that nothing that a command fetches is ever read by the
//! user's own builds.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Kind, Layout};
use crate::base::storage::private_folder;
use crate::base::text::fingerprint;
use crate::system::bounds::Bounds;

/// These tools install from their cache, so an empty one costs only a download.
const REDIRECTED: [(&str, &str); 9] = [
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("POETRY_CACHE_DIR", "poetry"),
    ("npm_config_cache", "npm"),
    ("npm_config_store_dir", "pnpm"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("GOCACHE", "go-build"),
    ("CCACHE_DIR", "ccache"),
];

/// These build straight from their cache, so a command must see the user's, with its own changes laid over it:
/// the program, the file that marks its projects, the variable that moves the cache, and its usual place.
const OVERLAID: [(&str, &str, &str, &str); 5] = [
    ("cargo", "Cargo.toml", "CARGO_HOME", ".cargo"),
    ("go", "go.mod", "GOPATH", "go"),
    ("mvn", "pom.xml", "MAVEN_USER_HOME", ".m2"),
    ("gradle", "gradlew", "GRADLE_USER_HOME", ".gradle"),
    ("dotnet", "global.json", "NUGET_PACKAGES", ".nuget"),
];

/// The scratch folder of one overlay, which is removed when this is dropped.
pub(super) struct Overlay(TempDir);

impl Drop for Overlay {
    fn drop(&mut self) {
        // The kernel leaves these with no permissions at all.
        for folder in ["work", "work/incompat", "work/incompat/volatile"] {
            let _ = fs::set_permissions(self.0.path().join(folder), Permissions::from_mode(0o700));
        }
    }
}

pub(super) fn set_up(
    bounds: &Bounds,
    script: &str,
    layout: &mut Layout,
    environment: &mut Vec<(OsString, OsString)>,
) -> io::Result<Vec<Overlay>> {
    let root = bounds.workspace.root();
    let caches = bounds.data.join("caches").join(fingerprint(root.as_os_str().as_encoded_bytes()));
    let own = caches.join("own");
    private_folder(&own)?;
    layout.add(&own, Kind::Writable);
    environment.extend(REDIRECTED.map(|(variable, name)| (variable.into(), own.join(name).into())));

    let mut overlays = Vec::new();
    for (program, marker, variable, usual) in OVERLAID {
        // An overlay takes a millisecond to set up, so only those that may be needed are.
        let is_named = script.split(|letter: char| !letter.is_alphanumeric()).any(|word| word == program);
        if !is_named && !root.ancestors().any(|folder| folder.join(marker).exists()) {
            continue;
        }
        let place = std::env::var_os(variable).map(PathBuf::from).or(std::env::home_dir().map(|home| home.join(usual)));
        match place.and_then(|place| place.canonicalize().ok()) {
            Some(real) if bounds.is_inside(&real) || root.starts_with(&real) => {}
            Some(real) if cfg!(target_os = "linux") => overlays.push(overlay(&real, &caches.join(program), layout)?),
            Some(_) => {}
            None => environment.push((variable.into(), own.join(program).into())),
        }
    }
    Ok(overlays)
}

fn overlay(real: &Path, upper: &Path, layout: &mut Layout) -> io::Result<Overlay> {
    private_folder(upper)?;
    let work = TempDir::with_prefix_in("work-", upper.parent().unwrap_or(upper))?;
    layout.add(real, Kind::Overlaid { upper: upper.to_owned(), work: work.path().to_owned() });
    Ok(Overlay(work))
}
