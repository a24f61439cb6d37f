//! From the path in a rule, in any of its common spellings, to the files that it is about.

use std::path::Path;

use globset::{GlobBuilder, GlobSet};

use super::CallPattern;
use crate::base::os::IGNORES_CASE;
use crate::base::workspace::Workspace;
use crate::system::bounds::PathPattern;

const MOST_ALTERNATIVES: usize = 256;
const GLOB_MARKS: [char; 3] = ['?', '[', '\\'];

/// Which way a rule cuts. Where a spelling has two readings, a restriction takes both, and a grant the narrower.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Grants,
    Restricts,
}

impl CallPattern {
    pub(super) fn path_patterns(&self, workspace: &Workspace, effect: Effect) -> Vec<PathPattern> {
        let written = self.argument().unwrap_or("*");
        let mut spellings = alternatives(written).unwrap_or_default();
        // A name can have braces in it.
        spellings.extend((spellings != [written]).then(|| written.to_owned()));
        if effect == Effect::Restricts {
            // As in `.gitignore`, other agents count one leading slash from the project.
            let from_project = |path: &String| {
                let rest = path.strip_prefix('/').filter(|rest| !rest.starts_with('/'))?;
                let is_on_disk = Path::new("/").join(rest.split('/').next()?).exists();
                (self.has_foreign_name || !is_on_disk).then(|| format!("./{rest}"))
            };
            spellings.extend(spellings.iter().filter_map(from_project).collect::<Vec<_>>());
        }
        let ignores_case = IGNORES_CASE && effect == Effect::Restricts;
        spellings.iter().map(|path| self.path_pattern(path, workspace, effect, ignores_case)).collect()
    }

    /// A pattern with no `/` fits a name at any depth: in the workspace for a grant, and anywhere for a restriction.
    fn path_pattern(&self, pattern: &str, workspace: &Workspace, effect: Effect, ignores_case: bool) -> PathPattern {
        let anywhere = if effect == Effect::Grants { workspace.root() } else { Path::new("/") };
        let pattern = pattern
            .strip_suffix("/**")
            .or(pattern.strip_suffix('/'))
            .filter(|rest| !rest.is_empty())
            .unwrap_or(pattern);
        let name = pattern
            .strip_prefix("**/")
            .or((!pattern.contains('/') && !["~", ".", ".."].contains(&pattern)).then_some(pattern));
        let is_glob = effect == Effect::Restricts && pattern.contains(GLOB_MARKS);
        let first_mark = pattern.find(|letter| letter == '*' || (is_glob && GLOB_MARKS.contains(&letter)));
        let (start, rest) = pattern
            .split_at(first_mark.map_or(pattern.len(), |mark| pattern[..mark].rfind('/').map_or(0, |slash| slash + 1)));
        let resolved = workspace.resolve(start).unwrap_or_else(|_| workspace.root().join(start));

        let mut parts = vec![(resolved.as_path(), rest.to_owned()), (&resolved, rest.replace("**/", ""))];
        parts.extend(name.into_iter().flat_map(|name| [(anywhere, name.to_owned()), (anywhere, format!("*/{name}"))]));
        parts.dedup();
        let under = |folder: &str, rest: &str| match rest {
            "" => folder.to_owned(),
            rest => format!("{}/{rest}", folder.trim_end_matches('/')),
        };
        let forms = parts.iter().map(|(folder, rest)| under(&PathPattern::spelled(folder), rest)).collect();
        // In other agents' rules `*` stays within one name. That is worth a glob only where it changes what fits.
        let inner = rest.trim_start_matches(['*', '/']).trim_end_matches('*');
        let is_exact = self.has_foreign_name
            && name.is_none()
            && if effect == Effect::Grants { rest.contains('*') } else { rest.contains("**") && inner.contains('*') };
        let as_globs = |(folder, rest): &(&Path, String)| {
            let literal = rest.split('*').map(globset::escape).collect::<Vec<_>>().join("*");
            let spellings = [is_glob.then(|| rest.clone()), is_exact.then_some(literal)].into_iter().flatten();
            let folder = globset::escape(&PathPattern::spelled(folder));
            spellings.filter_map(move |rest| {
                GlobBuilder::new(&under(&folder, &rest))
                    .literal_separator(is_exact)
                    .case_insensitive(ignores_case)
                    .build()
                    .ok()
            })
        };
        let globs = (is_glob || is_exact).then(|| GlobSet::new(parts.iter().flat_map(as_globs)).ok()).flatten();
        let is_exact = is_exact && globs.as_ref().is_some_and(|globs| !globs.is_empty());
        PathPattern { forms, globs, is_exact, ignores_case, start: resolved.clone(), rule: self.to_string() }
    }
}

/// Why a path in a rule could never fit a file.
pub(super) fn flaw(path: &str) -> Option<&'static str> {
    let mut after_backslashes = path.split('\\').skip(1);
    match () {
        () if path.starts_with('!') => Some("a rule cannot make an exception with `!`"),
        () if path.starts_with("$HOME") || path.starts_with("${") => {
            Some("variables are not filled in, so use ~ or ./")
        }
        () if after_backslashes.any(|rest| rest.starts_with(char::is_alphanumeric)) => Some("folders are parted by /"),
        () if alternatives(path).is_none() => Some("its braces make too many patterns"),
        () => None,
    }
}

/// Each pattern that `{a,b}` stands for.
fn alternatives(pattern: &str) -> Option<Vec<String>> {
    let (mut done, mut open) = (Vec::new(), vec![pattern.to_owned()]);
    while let Some(pattern) = open.pop() {
        let innermost = pattern.match_indices('}').find_map(|(end, _)| {
            let start = pattern[..end].rfind('{')?;
            let inside = &pattern[start + 1..end];
            (inside.contains(',') && !inside.contains('}')).then(|| (&pattern[..start], inside, &pattern[end + 1..]))
        });
        match innermost {
            Some((before, inside, after)) => {
                open.extend(inside.split(',').map(|one| [before, one.trim(), after].concat()))
            }
            None => done.push(pattern),
        }
        if done.len() + open.len() > MOST_ALTERNATIVES {
            return None;
        }
    }
    Some(done)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn where_case_is_ignored_a_restriction_fits_every_spelling() {
        let folder = tempfile::tempdir().unwrap();
        let workspace = Workspace::open(folder.path()).unwrap();
        for (rule, path) in [
            ("read_file(*.pem)", "keys/A.PEM"),
            ("read_file(Clé/)", "CLE\u{301}/a"),
            ("Read(k?.key)", "deep/K1.KEY"),
            ("Read(src/**/a*.rs)", "SRC/deep/AB.RS"),
        ] {
            let (rule, path): (CallPattern, _) = (rule.parse().unwrap(), workspace.root().join(path));
            let pattern = |ignores| rule.path_pattern(rule.argument().unwrap(), &workspace, Effect::Restricts, ignores);
            assert_eq!([true, false].map(|ignores| pattern(ignores).covers(&path)), [true, false], "{rule}");
        }
    }
}
