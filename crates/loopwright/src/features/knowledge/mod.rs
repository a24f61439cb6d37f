//! What an agent knows of a project beyond its files: instructions, skills, roles and memory.
//!
//! Nothing is read unless a program asks for it. A file that is broken costs only itself, and a line in `problems`.

mod instructions;
mod memory;
mod skills;

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

pub use instructions::{NestedInstructions, instructions};
pub use memory::Memory;
pub use skills::{Skill, Skills};

use loopwright::Workspace;

use crate::features::role::Role;

const LARGEST_FILE: u64 = 1 << 20;

/// A folder to look in.
#[derive(Debug, Clone)]
pub struct Place {
    folder: PathBuf,
    /// Links must stay within this.
    fence: Option<PathBuf>,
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

    /// What is in the folder, sorted.
    fn entries(&self) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> =
            self.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }

    /// The first of these files that is there, in any letter case. The exact spelling comes first.
    fn find(&self, names: &[&str]) -> Option<PathBuf> {
        let present = self.folder.read_dir().ok()?.flatten().map(|entry| entry.file_name());
        let ranked = present.filter_map(|own| {
            let rank = names.iter().position(|name| own.eq_ignore_ascii_case(name))?;
            Some((rank, own != names[rank], own))
        });
        ranked.min().map(|(.., own)| self.folder.join(own))
    }

    /// A file's text, with LF line ends. The error is a whole line for the user.
    fn read(&self, path: &Path) -> Result<String, String> {
        let read = || {
            let real = path.canonicalize()?;
            let is_foreign = |top: &PathBuf| !real.starts_with(top) || real.extension() != path.extension();
            if self.fence.as_ref().is_some_and(is_foreign) || loopwright::secrets::is_dotenv(&real) {
                return Err(std::io::Error::other("it leads out of the project, or to another kind of file"));
            } else if !real.is_file() {
                return Err(ErrorKind::InvalidInput.into());
            }
            let mut bytes = Vec::new();
            File::open(real)?.take(LARGEST_FILE).read_to_end(&mut bytes)?;
            let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n");
            if text.contains('\0') { Err(std::io::Error::other("it is not text; save it as UTF-8")) } else { Ok(text) }
        };
        read().map_err(|error| skipped(path, &error))
    }
}

fn skipped(path: &Path, why: &dyn std::fmt::Display) -> String {
    format!("skipped {}: {why}", path.display())
}

/// The top of the repository that holds the workspace, or else the workspace.
pub fn project_root(workspace: &Workspace) -> &Path {
    let (root, home) = (workspace.root(), std::env::home_dir());
    // A repository of dotfiles does not make every folder under the home folder one project.
    let mut folders = root.ancestors().take_while(|folder| Some(*folder) != home.as_deref());
    folders.find(|folder| folder.join(".git").exists()).unwrap_or(root)
}

/// The roles in the Markdown files of `places`. Of two with one name, the earlier counts.
pub fn roles(places: &[Place], problems: &mut Vec<String>) -> Vec<Role> {
    let mut roles: Vec<Role> = Vec::new();
    for place in places {
        for path in place.entries().iter().filter(|path| is_markdown(path)) {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            match place.read(path).and_then(|text| Role::parse(&name, &text).map_err(|error| skipped(path, &error))) {
                Ok(role) if roles.iter().any(|known| known.name.eq_ignore_ascii_case(&role.name)) => {}
                Ok(role) => roles.push(role),
                Err(problem) => problems.push(problem),
            }
        }
    }
    roles
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}
