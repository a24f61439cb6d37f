//! What stands in for `files.rs` without the cargo feature. Nothing can rule on a path or a command, so none is allowed.

use std::ffi::OsString;

use loopwright_core::{Access, Call};

use super::Permissions;
use crate::base::secrets;
use crate::seams::policy::by_name::Concern;

impl Permissions {
    pub fn with_own_tmp(self) -> Self {
        self
    }

    /// To read the workspace as a whole is only a place in the order of calls, as a sub-agent takes.
    pub(super) fn ruling_on_files(
        &self,
        call: &Call,
        access: &Access,
        approved: &[String],
    ) -> Result<Vec<Concern>, String> {
        if *access == Access::reads(self.workspace.root()) && !self.policy().hides_files() {
            return self.policy().ruling_by_name(call, access, approved);
        }
        Err("Not run: this program was built without loopwright's cargo feature `files`. Tell the user.".to_owned())
    }

    pub fn in_the_sandbox(&self, access: Access) -> Access {
        access
    }

    pub fn masked_names(&self, _: bool) -> Option<String> {
        None
    }

    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let is_plain = |(name, value): &(OsString, OsString)| {
            secrets::in_variable(&name.to_string_lossy(), &value.to_string_lossy()).is_empty()
                && !self.secrets.is_in(value.as_encoded_bytes())
        };
        std::env::vars_os().filter(is_plain).collect()
    }
}
