//! Windows has no sandbox, so each command there is asked about.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::process::Command;

use super::layout::Layout;
use super::scratch::Scratch;
use super::{Confinement, Start, Tier};
use crate::system::bounds::Bounds;
use crate::system::process::Confine;

const PROBLEM: &str = "only Linux, WSL 2 and macOS have one";

pub(super) fn probe() -> Result<Tier, String> {
    Err(PROBLEM.to_owned())
}

#[derive(Default)]
pub(super) struct Shared;

pub(super) struct Running;

impl Shared {
    pub fn root(&self) -> Option<PathBuf> {
        None
    }

    pub fn add_temporary(&self, _: &mut Layout, _: &Bounds, _: &Scratch, _: bool) -> io::Result<PathBuf> {
        Err(io::Error::other(PROBLEM))
    }

    pub fn overlay(&self, _: &Path) -> Option<PathBuf> {
        None
    }

    pub fn deeper_settings(&self, _: &Bounds) -> &[PathBuf] {
        &[]
    }
}

pub(super) fn confine(_: &Arc<Confinement>, _: Start<'_>) -> io::Result<(Command, Option<Confine>, Running)> {
    Err(io::Error::other(PROBLEM))
}

pub(super) fn explain(_: &Confinement, _: &str) {}
