//! Notices when a change has made a file unreadable to the programs that parse it.

#[cfg(feature = "syntax")]
mod code;

use std::path::Path;

use serde::de::IgnoredAny;

/// A bigger file is data that a program wrote, and would be slow to parse at each edit.
const LARGEST: usize = 2 << 20;

/// The first fault in a text, with its place.
type Fault = fn(&str) -> Option<String>;

/// The file's language and the fault in `new`, if `old` had none.
pub(super) fn newly_broken(path: &Path, old: &[u8], new: &[u8]) -> Option<(&'static str, String)> {
    let (language, fault): (_, Fault) = match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "json" => ("JSON", json),
        _ if new.len() > LARGEST => return None,
        "toml" => ("TOML", toml),
        "yaml" | "yml" => ("YAML", yaml),
        #[cfg(feature = "syntax")]
        extension => {
            return code::newly_broken(extension, &String::from_utf8_lossy(old), &String::from_utf8_lossy(new));
        }
        #[cfg(not(feature = "syntax"))]
        _ => return None,
    };
    let found = fault(&String::from_utf8_lossy(new))?;
    fault(&String::from_utf8_lossy(old)).is_none().then_some((language, found))
}

fn json(text: &str) -> Option<String> {
    serde_json::from_str::<IgnoredAny>(text).err().map(|error| error.to_string())
}

fn toml(text: &str) -> Option<String> {
    let error = toml::de::DeTable::parse(text).err()?;
    let before = loopwright::text::head(text, error.span().map_or(0, |span| span.start));
    Some(format!("{} at line {}", error.message(), before.matches('\n').count() + 1))
}

fn yaml(text: &str) -> Option<String> {
    let error = serde_saphyr::from_multiple::<IgnoredAny>(text).err()?;
    Some(error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter))
}
