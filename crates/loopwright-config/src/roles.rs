//! The roles that a run has, each with its model.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use loopwright::Role;
use loopwright::model::{Model, Name};

use crate::error::{Error, Warn};
use crate::models::connect_beside;
use crate::settings::Settings;
use crate::sources::share_a_provider;

/// The project's outrank the user's. One that a rule denies is left out.
pub(crate) fn with_models(own: &[Role], project: &[Role], main: &str, settings: &Settings, warn: Warn) -> Vec<Role> {
    let (mut names, mut models) = (HashSet::new(), HashMap::<(String, bool), Option<Arc<dyn Model>>>::new());
    let is_denied = |role: &Role| {
        settings
            .options
            .deny
            .iter()
            .any(|rule| !rule.covers_all_of("delegate") && rule.fits_name("delegate", &role.name))
    };
    let all = project.iter().map(|role| (role, false)).chain(own.iter().map(|role| (role, true)));
    let with_model = |(role, is_own): (&Role, bool)| {
        let name = role.model_name.as_deref().and_then(|name| in_full(name, main)).filter(|name| name != main);
        let connect = |(name, _): &(String, bool)| {
            let model = match is_own || share_a_provider(name, main) {
                true => connect_beside(main, name, settings, warn),
                false => Err(Error::usage(format!("a project's role cannot choose {name}, of another provider"))),
            };
            model.map_err(|error| warn(&format!("the role {} uses {main}: {error}", role.name))).ok()
        };
        Role {
            model: name.and_then(|name| models.entry((name, is_own)).or_insert_with_key(connect).clone()),
            ..role.clone()
        }
    };
    all.filter(|(role, _)| names.insert(role.name.to_lowercase()) && !is_denied(role)).map(with_model).collect()
}

/// Other agents name a model without its provider. That counts only where the run has a model of the same family.
fn in_full(written: &str, main: &str) -> Option<String> {
    if written.contains(':') || Name::parse(written).is_ok() {
        return Some(written.to_owned());
    }
    let (name, (provider, running)) = (written.to_lowercase(), main.split_once(':')?);
    match name.as_str() {
        "sonnet" | "opus" | "haiku" if provider == "anthropic" => {
            Some(format!("anthropic:claude-{name}-{}", if name == "haiku" { "5-5" } else { "5-6" }))
        }
        _ => (name.split('-').next() == running.split('-').next() && !name.contains(' '))
            .then(|| format!("{provider}:{name}")),
    }
}
