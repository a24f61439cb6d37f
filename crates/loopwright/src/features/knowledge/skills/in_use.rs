//! Holds a task to what the skills that it uses forbid.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde_json::json;

use super::{Skill, Skills};
use loopwright::{Call, Decision, Guardrail, Scope, Transcript, async_trait};

const IN_USE: &str = "skills in use";

/// Their names, for the sub-agents, which have notes of their own.
#[derive(Default)]
struct Shared(Mutex<BTreeSet<String>>);

pub(super) fn restricts(skill: &Skill) -> bool {
    !skill.denied.is_empty() || skill.only.is_some()
}

pub(super) fn add(skill: &Skill, scope: &Scope) {
    if restricts(skill) {
        scope.note(IN_USE, [names(scope), vec![skill.name.clone()]].concat());
    }
}

fn names(scope: &Scope) -> Vec<String> {
    scope.recall(IN_USE).and_then(|names| serde_json::from_value(names).ok()).unwrap_or_default()
}

pub(super) struct Restrictions(pub Skills);

#[async_trait]
impl Guardrail for Restrictions {
    async fn on_prompt(&self, prompt: &mut String, _: &Transcript, scope: &Scope) -> Result<(), String> {
        let is_attached = |skill: &&Skill| restricts(skill) && prompt.contains(&format!("{:?}>", super::label(skill)));
        let typed: Vec<&str> = self.0.all().iter().filter(is_attached).map(|skill| skill.name.as_str()).collect();
        scope.note(IN_USE, json!(typed));
        Ok(())
    }

    async fn on_call(&self, call: &mut Call, scope: &Scope) -> Decision {
        let shared = scope.task_state::<Shared>();
        let mut in_use = shared.0.lock();
        in_use.extend(names(scope));
        let forbids = |skill: &&Skill| {
            let is_listed = |only: &Vec<_>| only.iter().any(|rule: &loopwright::CallPattern| rule.names(&call.name));
            skill.denied.iter().any(|rule| rule.may_fit(call, scope.workspace()))
                || !skill.only.as_ref().is_none_or(is_listed)
        };
        match in_use.iter().filter_map(|name| self.0.get(name)).find(forbids) {
            Some(skill) => Decision::Deny(format!("The skill {} forbids this call. Go on without it.", skill.name)),
            None => Decision::Allow,
        }
    }
}
