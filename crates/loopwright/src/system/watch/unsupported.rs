//! Only Linux lets a plain program watch another's system calls.

use std::io;
use std::path::Path;

use super::Observer;
use crate::system::process::Confine;

const PROBLEM: &str = "only Linux shows a command's changes as they happen";

pub(crate) enum Watch {}

impl Watch {
    pub fn start(_: Vec<Box<dyn Observer>>) -> io::Result<(Self, Confine)> {
        Err(io::Error::other(PROBLEM))
    }

    pub fn release(self) -> io::Result<()> {
        match self {}
    }
}

pub(crate) enum Syscall {}

impl Syscall {
    pub fn has_returned(&self) -> bool {
        match *self {}
    }
}

pub(super) fn probe() -> Result<(), String> {
    Err(PROBLEM.to_owned())
}

pub(crate) fn can_watch_sudo() -> bool {
    false
}

pub(crate) fn is_open_for_writing(_: &Path) -> Option<bool> {
    None
}
