//! What differs by the model's class: the prompt, the tools and the reminders.

use std::sync::Arc;

use loopwright::checks::{AlteredTests, Claims, MaskWhenCheaper, NearLimit, Verify, idle_talk, repetition_warning};
use loopwright::model::{Model, Name, Repair};
use loopwright::prompt::{self, ModelClass, News};
use loopwright::{AgentBuilder, Check, Guided, Policy, Scope, Tool, Transcript, Verdict, async_trait};

use crate::options::Options;

/// A small model calls these instead of doing the work. `--tools` can still name them.
const NOT_FOR_SMALL_MODELS: [&str; 2] = ["update_plan", "delegate"];

/// How the agent is fitted to its model.
#[derive(Debug, Clone, Copy)]
pub struct Profile {
    /// That of `--profile`, or else the model's own.
    pub class: ModelClass,
    /// The model's window in tokens.
    pub window: u64,
}

impl Profile {
    /// The profile for `model`. A server of one's own is asked for its window.
    pub async fn of(model: &dyn Model, options: &Options) -> Self {
        match options.context_window {
            Some(window) => Self::known(model.name(), window, options),
            None => Self::known(model.name(), model.profile().await.window, options),
        }
    }

    /// The profile for a model whose window is known.
    pub fn known(model: &str, window: u64, options: &Options) -> Self {
        let class = if options.plain == Some(true) { ModelClass::Small } else { ModelClass::of(model, window) };
        Self { class: options.profile.unwrap_or(class), window }
    }

    pub(crate) fn is_strong(self) -> bool {
        self.class == ModelClass::Strong
    }

    /// The system prompt that the options ask for.
    pub fn system_prompt(self, options: &Options) -> String {
        let has_tools =
            options.tools.is_empty() || options.tools.iter().any(|name| !name.trim().eq_ignore_ascii_case("none"));
        let usual = match self.class {
            _ if !has_tools => "Answer briefly, in the user's language.",
            ModelClass::Strong => prompt::STRONG,
            ModelClass::Small => prompt::STANDARD,
        };
        let sections =
            [options.system.as_deref().unwrap_or(usual), options.append_system.as_deref().unwrap_or_default()];
        sections.map(str::trim).into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    /// Those of `tools` that the model is offered by default.
    pub(crate) fn suited(self, mut tools: Vec<Tool>) -> Vec<Tool> {
        tools.retain(|tool| self.is_strong() || !NOT_FOR_SMALL_MODELS.contains(&tool.name()));
        tools
    }

    /// Tells a model that has tools where it works.
    pub(crate) fn orient(self, builder: AgentBuilder, policy: Policy, options: &Options) -> AgentBuilder {
        let builder = builder.surroundings(prompt::surroundings);
        match self.class {
            ModelClass::Strong => builder.surroundings(move |workspace| prompt::environment(workspace, &policy)),
            ModelClass::Small if options.plain == Some(true) => builder,
            ModelClass::Small => match options.until.clone() {
                Some(command) => builder.surroundings(move |_| prompt::goal(&command)),
                None => builder.surroundings(prompt::tests),
            },
        }
    }

    /// Guides each small model that the user may be serving. A cloud's own calls are checked by the cloud, and a small
    /// window, which a strong model may be given, is a sign of a small model only on a server that is known to be one's own.
    pub(crate) fn guide(self, builder: AgentBuilder, main: &str, options: &Options) -> AgentBuilder {
        let is_self_hosted = matches!(Name::parse(main), Ok(Name::Remote(provider, _)) if !provider.needs_key);
        let (chosen, main) = (options.profile, (is_self_hosted && !self.is_strong()).then(|| main.to_owned()));
        let temperature = options.temperature.unwrap_or_default();
        builder.wrap_models(move |model| -> Arc<dyn Model> {
            let name = model.name();
            let is_in_a_cloud = matches!(Name::parse(name), Ok(Name::Remote(provider, _)) if provider.needs_key && provider.name != "openai-chat");
            let is_small = main.as_deref() == Some(name) || ModelClass::of(name, u64::MAX) == ModelClass::Small;
            match chosen.map_or(is_small && !is_in_a_cloud, |class| class == ModelClass::Small) {
                true => Arc::new(Repair::new(Guided::new(model).temperature(temperature))),
                false => model,
            }
        })
    }

    /// Adds the checks that speak to the model. `can_verify` is false where a command cannot check its work.
    pub(crate) fn remind(self, builder: AgentBuilder, options: &Options, can_verify: bool) -> AgentBuilder {
        // `--until` is a check of the user's own choice.
        let (has_goal, can_verify) = (can_verify && options.until.is_some(), can_verify && options.until.is_none());
        let builder = builder.check(Reminders { chosen: options.profile }).check(News);
        match self.class {
            ModelClass::Small if can_verify => builder.check(Claims),
            ModelClass::Small if has_goal => builder.check(AlteredTests),
            ModelClass::Small => builder,
            _ if can_verify => builder.check(Verify).check(NearLimit).check(MaskWhenCheaper),
            _ => builder.check(NearLimit).check(MaskWhenCheaper),
        }
    }
}

/// Goes by the model that has replied, because a fallback or a sub-agent can be of another class than the main one.
struct Reminders {
    chosen: Option<ModelClass>,
}

#[async_trait]
impl Check for Reminders {
    async fn check(&self, transcript: &Transcript, _: &Scope) -> Verdict {
        let window = transcript.window();
        let class = || self.chosen.unwrap_or_else(|| ModelClass::of(window.model(), window.configured()));
        match repetition_warning(transcript) {
            Verdict::GoOn if class() == ModelClass::Small => idle_talk(transcript),
            verdict => verdict,
        }
    }

    fn is_inherited(&self) -> bool {
        true
    }
}
