//! Package caches. Each workspace gets its own, so that nothing that a command fetches is ever read by the
//! user's own builds.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::layout::{Kind, Layout};
use crate::base::os::RealPath;
use crate::base::storage::private_folder;
use crate::base::text::fingerprint;
use crate::system::bounds::Bounds;
use crate::system::home::CACHED_TOOLS;

/// These tools install from their cache, so an empty one costs only a download.
const REDIRECTED: [(&str, &str); 9] = [
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("npm_config_cache", "npm"),
    ("pnpm_config_store_dir", "pnpm"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("YARN_GLOBAL_FOLDER", "yarn-berry"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("GOCACHE", "go-build"),
    ("CCACHE_DIR", "ccache"),
];

/// These build straight from their cache, so a command must see the user's, with its own changes laid over it:
/// the program, the variable that moves the cache, its usual place, and what a stand-in for it must keep.
const OVERLAID: [(&str, &str, &str, &[&str]); 6] = [
    ("cargo", "CARGO_HOME", ".cargo", &["config", "config.toml", "bin"]),
    ("go", "GOMODCACHE", "go/pkg/mod", &[]),
    ("mvn", "MAVEN_USER_HOME", ".m2", &["settings.xml"]),
    ("gradle", "GRADLE_USER_HOME", ".gradle", &["gradle.properties", "init.d"]),
    ("dotnet", "NUGET_PACKAGES", ".nuget/packages", &[]),
    ("pre-commit", "PRE_COMMIT_HOME", ".cache/pre-commit", &[]),
];

/// A cache of the user's, and the folder that takes the changes to it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Overlay {
    pub real: PathBuf,
    pub changes: PathBuf,
}

fn folder(bounds: &Bounds) -> PathBuf {
    bounds.data.join("caches").join(fingerprint(bounds.workspace.root().as_os_str().as_encoded_bytes()))
}

fn place(bounds: &Bounds, variable: &str, usual: &str) -> Option<PathBuf> {
    let home = bounds.home.as_ref();
    let in_home = home.map(|home| {
        usual.strip_prefix(".cache/").map_or_else(|| home.path().join(usual), |name| home.cache().join(name))
    });
    std::env::var_os(variable).map(PathBuf::from).or(in_home).filter(|place| place.exists())?.real_path().ok()
}

pub(super) fn overlays(bounds: &Bounds) -> Vec<Overlay> {
    let overlay = |(program, variable, usual, _)| {
        let real = place(bounds, variable, usual).filter(|real| !bounds.workspace.root().starts_with(real))?;
        Some(Overlay { real, changes: folder(bounds).join(program) })
    };
    OVERLAID.into_iter().filter_map(overlay).collect()
}

/// `view` tells where a cache can be seen with its overlay, if it has one.
pub(super) fn set_up(
    bounds: &Bounds,
    view: impl Fn(&Path) -> Option<PathBuf>,
    may_download: bool,
    layout: &mut Layout,
    environment: &mut Vec<(OsString, OsString)>,
) -> io::Result<()> {
    let own = folder(bounds).join("own");
    private_folder(&own)?;
    layout.add(&own, Kind::Writable);
    environment.extend(REDIRECTED.map(|(variable, name)| (variable.into(), own.join(name).into())));

    for (program, variable, usual, kept) in OVERLAID {
        let (real, stand_in) = (place(bounds, variable, usual), own.join(program));
        match real.as_ref().map(|real| (real, view(real))) {
            Some((real, _)) if *layout.at(real) == Kind::Writable => {}
            Some((real, Some(view))) => layout.add(real, Kind::Redirected(view)),
            // With no overlay, the user's cache serves read-only until something must be added to it.
            Some(_) if !may_download && !stand_in.exists() && program != "pre-commit" => {}
            Some((real, None)) => {
                link_all(real, &stand_in, kept)?;
                environment.push((variable.into(), stand_in.into()));
            }
            None => environment.push((variable.into(), stand_in.into())),
        }
    }
    Ok(())
}

/// A new cache folder starts with the browsers, environments and models that the user has downloaded.
pub(super) fn seed(bounds: &Bounds, cache: &Path) -> io::Result<()> {
    bounds.home.iter().try_for_each(|home| link_all(&home.cache(), cache, &CACHED_TOOLS))
}

fn link_all(real: &Path, stand_in: &Path, names: &[&str]) -> io::Result<()> {
    // Commands can write in a folder that exists, and could have left a link for us to follow.
    if stand_in.symlink_metadata().is_ok() {
        return Ok(());
    }
    private_folder(stand_in)?;
    for name in names.iter().filter(|name| real.join(name).exists()) {
        let link = stand_in.join(name);
        private_folder(link.parent().unwrap_or(stand_in))?;
        crate::base::os::symlink(&real.join(name), &link)?;
    }
    Ok(())
}
