//! A folder that instructions, skills or roles are read from, and the fence that its links must stay in.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::project_root;
use loopwright::os::RealPath;
use loopwright::{Workspace, secrets, text};

const LARGEST_FILE: u64 = 1 << 20;
const DEEPEST: usize = 6;

/// A folder to look in.
#[derive(Debug, Clone)]
pub struct Place {
    pub(super) folder: PathBuf,
    /// Links must stay within this.
    pub(super) fence: Option<PathBuf>,
}

/// A file that a [`Place`] has found.
pub(super) struct Found {
    pub path: PathBuf,
    /// The way to it may lead through a link. Only then is it worth the time to ask where it really is.
    is_linked: bool,
}

impl From<PathBuf> for Found {
    fn from(path: PathBuf) -> Self {
        Self { path, is_linked: true }
    }
}

impl Place {
    /// A folder of the user's own, whose links are followed.
    pub fn own(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), fence: None }
    }

    /// The folders of these names in the workspace and above it, up to the top of its repository; the nearest first.
    /// A project may be a stranger's, so a link there must not lead to the user's other files.
    pub fn in_project(workspace: &Workspace, names: &[&str]) -> Vec<Self> {
        let top = project_root(workspace);
        let folders = workspace.root().ancestors().take_while(|folder| folder.starts_with(top));
        let places = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
        places.map(|folder| Self { folder, fence: Some(top.to_owned()) }).collect()
    }

    pub(super) fn join(&self, name: impl AsRef<Path>) -> Self {
        Self { folder: self.folder.join(name), fence: self.fence.clone() }
    }

    /// Whether it lies directly in a folder of one of these names, such as `.cursor`.
    pub(super) fn belongs_to(&self, agents: &str) -> bool {
        self.folder
            .parent()
            .and_then(Path::file_name)
            .is_some_and(|name| text::is_among(&name.to_string_lossy(), agents))
    }

    /// The files with these extensions in it and in its subfolders, sorted. Hidden ones are passed over.
    pub(super) fn files(&self, extensions: &str) -> Vec<Found> {
        let mut files = Vec::new();
        self.visit(&mut |present| {
            files.extend(present.into_iter().filter(|file| has_extension(&file.path, extensions)));
            true
        });
        files.sort_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
        files
    }

    /// Shows `look` the files of each folder, and goes on into its subfolders if that says so.
    pub(super) fn visit(&self, look: &mut dyn FnMut(Vec<Found>) -> bool) {
        // Most places do not exist, and resolving one would ask about each folder on the way before it found that out.
        let Ok(real) = self.folder.metadata().and_then(|_| self.folder.real_path()) else { return };
        let (mut open, mut entered) = (vec![(self.folder.clone(), real != self.folder, 0)], vec![real]);
        while let Some((folder, is_linked, depth)) = open.pop() {
            let (mut files, mut folders) = (Vec::new(), Vec::new());
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
                let target =
                    kind.is_symlink().then(|| path.real_path().ok()).flatten().filter(|target| target.is_dir());
                match target {
                    _ if is_hidden(&path) => {}
                    // A link back up would never end.
                    Some(target) if entered.iter().any(|folder| folder.starts_with(&target)) => {}
                    Some(target) => {
                        entered.push(target);
                        folders.push((path, true, depth + 1));
                    }
                    None if kind.is_dir() => folders.push((path, is_linked, depth + 1)),
                    None => files.push(Found { path, is_linked: is_linked || kind.is_symlink() }),
                }
            }
            if look(files) && depth < DEEPEST {
                folders.sort_by(|one, other| other.0.as_os_str().cmp(one.0.as_os_str()));
                open.extend(folders);
            }
        }
    }

    /// A file's text, with LF line ends. The error says why not.
    pub(super) fn read(&self, file: &Found) -> Result<String, String> {
        let real = if file.is_linked { &file.path.real_path().map_err(|error| error.to_string())? } else { &file.path };
        let is_same_kind = real.extension() == file.path.extension() || has_extension(real, "md mdc");
        if self.fence.as_ref().is_some_and(|top| !real.starts_with(top) || !is_same_kind) || secrets::is_dotenv(real) {
            return Err("it leads out of the project, or to another kind of file".to_owned());
        }
        text::read(real, LARGEST_FILE).map_err(|error| error.to_string())
    }
}

pub(super) fn has_extension(path: &Path, extensions: &str) -> bool {
    path.extension().is_some_and(|own| extensions.split(' ').any(|extension| own.eq_ignore_ascii_case(extension)))
}

/// A file's name without `.md`, and without the `.agent` or `.prompt` that Copilot puts before that.
pub(super) fn stem(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    [".agent", ".prompt", ".chatmode"].iter().find_map(|kind| stem.strip_suffix(kind)).unwrap_or(&stem).to_owned()
}

/// Whether a file is about its folder, for people.
pub(super) fn is_readme(path: &Path) -> bool {
    text::is_among(&stem(path).to_uppercase(), "README CONTRIBUTING LICENSE CHANGELOG AGENTS CLAUDE GEMINI")
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().and_then(OsStr::to_str).is_some_and(|name| name.starts_with('.') || name == "node_modules")
}
