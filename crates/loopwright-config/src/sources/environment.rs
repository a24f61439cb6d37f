//! Environment variables: keys, addresses, and `LOOPWRIGHT_` before any option's name.

use crate::setting::{Setting, Source};
use crate::variables::is_read;

/// The setting that a variable stands for, if any.
pub(super) fn setting_name(variable: &str) -> Option<String> {
    match variable.strip_prefix("LOOPWRIGHT_") {
        Some(option) => Setting::option_names()
            .find(|name| name.eq_ignore_ascii_case(option) && !["hooks", "mcp_config"].contains(name))
            .map(str::to_owned),
        None => is_read(variable).then(|| variable.to_owned()),
    }
}

pub fn settings() -> Vec<Setting> {
    let ours = std::env::vars_os().filter_map(|(name, value)| {
        let (name, value) = (setting_name(name.to_str()?)?, value.to_string_lossy());
        (!value.trim().is_empty()).then(|| Setting::new(name, value.trim(), Source::Environment))
    });
    ours.collect()
}
