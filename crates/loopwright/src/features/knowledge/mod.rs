//! What an agent knows of a project beyond its files: instructions, skills, commands, roles and memory.
//!
//! Nothing is read unless a program asks for it. A file that is broken costs only itself, and a warning in the
//! [`Report`](loopwright::report::Report).

mod instructions;
mod memory;
mod place;
mod roles;
mod skills;

use std::path::Path;

pub use instructions::Instructions;
pub use memory::Memory;
pub use place::Place;
pub use roles::{roles, roles_with_files};
pub use skills::{Skill, Skills};

use loopwright::Workspace;

/// The top of the repository that holds the workspace, or else the workspace.
pub fn project_root(workspace: &Workspace) -> &Path {
    loopwright::git::top_of(workspace.root()).unwrap_or(workspace.root())
}
