//! Picks one GGUF file among a repository's, by the quantisation in its name.

use serde::Deserialize;

use crate::Error;
use crate::error::Result;
use crate::options::{FAMILIES, is_plain_name};

/// What is taken when none is named, best first. The first two are llama.cpp's choice too.
pub(super) const PREFERRED: [&str; 8] = ["Q4_K_M", "Q8_0", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "BF16", "F16"];

/// What the hub says of a repository, under its names.
#[derive(Deserialize)]
pub(super) struct Listing {
    pub sha: String,
    siblings: Vec<Sibling>,
    gguf: Option<Summary>,
}

#[derive(Deserialize)]
struct Sibling {
    rfilename: String,
}

#[derive(Deserialize)]
struct Summary {
    architecture: Option<String>,
}

impl Listing {
    pub fn has(&self, name: &str) -> bool {
        self.siblings.iter().any(|sibling| sibling.rfilename == name)
    }

    /// The file to download. What is known not to run is refused here, before gigabytes come.
    pub fn choose(&self, repo: &str, tag: Option<&str>) -> Result<String> {
        let names: Vec<_> = self.siblings.iter().map(|sibling| sibling.rfilename.clone()).collect();
        let models: Vec<_> = names.iter().filter(|name| is_model(name)).map(String::as_str).collect();
        let found = match tag {
            Some(tag) => with_tag(&names, tag),
            None => PREFERRED.iter().find_map(|tag| with_tag(&names, tag)).or(models.first().copied()),
        };
        let name = found.ok_or_else(|| match tag {
            Some(tag) if !models.is_empty() => {
                Error::NotFound(format!("{repo} has no GGUF file for {tag}; name one of {}", models.join(", ")))
            }
            _ => Error::NotFound(format!(
                "{repo} has neither a config.json nor a whole model in one GGUF file; check the name"
            )),
        })?;
        if let Some(family) = self.gguf.as_ref().and_then(|summary| summary.architecture.as_deref())
            && !FAMILIES.contains(&family)
        {
            return Err(Error::Unsupported(format!("{repo} is of the family {family:?}, which is not supported")));
        }
        let is_unknown = |word: &str| ["IQ", "TQ"].iter().any(|kind| word.starts_with(kind)) && word.contains('_');
        match name.to_uppercase().split(['-', '.']).find(|word| is_unknown(word)) {
            Some(kind) => Err(Error::quantisation(name, kind)),
            None => Ok(name.to_owned()),
        }
    }
}

/// The file that is named `tag`, or whose name ends in it. `F16` is not the end of `BF16`.
pub(super) fn with_tag<'a>(names: &'a [String], tag: &str) -> Option<&'a str> {
    let tag = tag.to_lowercase();
    let ending = format!("{}.gguf", tag.trim_end_matches(".gguf"));
    let fits = |name: &&String| {
        let name = name.to_lowercase();
        name.strip_suffix(&ending).is_some_and(|rest| rest.is_empty() || rest.ends_with(['-', '.', '_']))
    };
    names.iter().filter(|name| is_model(name)).filter(fits).min_by_key(|name| name.len()).map(String::as_str)
}

/// Repositories also hold image encoders, statistics for quantising, and models in several parts.
fn is_model(name: &str) -> bool {
    let is_other = ["mmproj", "imatrix", "-of-0"].iter().any(|word| name.contains(word));
    is_plain_name(name) && name.ends_with(".gguf") && !is_other
}
