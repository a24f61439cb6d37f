//! The hooks of all sources.

use std::path::PathBuf;

use loopwright::hook::{CommandHook, Dialect};
use loopwright::report::{Fate, Finding, Report};

use crate::error::{Error, Result};
use crate::files;
use crate::setting::Setting;

/// A file of another agent, with the meaning of its hooks and the project that they are for.
pub(crate) type OthersFile = (PathBuf, Dialect, Option<PathBuf>);

/// A mistake in our own `config.toml` is an error. Any other file may hold what is for another program.
pub(crate) fn all<'a>(
    settings: impl Iterator<Item = &'a Setting>,
    others: &[OthersFile],
    report: &mut dyn Report,
) -> Result<Vec<CommandHook>> {
    let mut all = Vec::new();
    for (setting, text) in settings
        .filter(|setting| setting.name == "hooks")
        .flat_map(|setting| setting.values.iter().map(move |text| (setting, text)))
    {
        let json = files::parse_json("the hooks", text).map_err(|error| error.at(&setting.source))?;
        let file = setting.source.file();
        let hooks = match others.iter().find(|(path, ..)| file == Some(path)) {
            Some((path, dialect, project)) => {
                let hooks = CommandHook::read_all(&json, *dialect, &mut |fate, text| {
                    report.add(Finding { path: path.clone(), fate, text })
                });
                hooks.into_iter().map(|hook| project.iter().fold(hook, CommandHook::of_project)).collect()
            }
            None if file.is_some() => {
                CommandHook::parse_all(&json).map_err(|error| Error::from(error).at(&setting.source))?
            }
            None => {
                let mut warn = |_: Fate, text: String| report.warn("--hooks".as_ref(), &text);
                if json.get("hooks").is_some() && json.get("permissions").is_some() {
                    warn(
                        Fate::Warning,
                        "only hooks are taken from this file; its `permissions` count in .claude/settings.json"
                            .to_owned(),
                    );
                }
                CommandHook::read_all(&json, Dialect::Own, &mut warn)
            }
        };
        for hook in hooks {
            all.extend((!all.contains(&hook)).then_some(hook));
        }
    }
    Ok(all)
}
