//! From settings to an agent.

pub mod models;
pub mod tools;

use std::sync::Arc;

use loopwright::hook::CommandHook;
use loopwright::model::Model;
use loopwright::{Agent, AgentBuilder, Policy, Workspace, prompt};

use crate::settings::{Options, Settings};
use crate::stop::{Result, Stop};

/// All of the agent but its journal and who answers its questions.
pub async fn agent(settings: &Settings, model: Arc<dyn Model>) -> Result<AgentBuilder> {
    let options = &settings.options;
    let connect = |name: &String| models::connect(name, settings);
    let fallbacks = options.fallback.iter().map(connect).collect::<Result<Vec<_>>>()?;
    let expert = options.expert.as_ref().map(connect).transpose()?;
    if options.max_cost.is_some() {
        models::must_have_prices([&model].into_iter().chain(&fallbacks).chain(&expert)).await?;
    }

    let saved = serde_json::to_value(settings.to_save(model.name()));
    let saved = saved.map_err(|error| Stop::usage(format!("{error}; work from another folder")))?;
    let tools = tools::offered(settings, model.name(), expert)?;
    let hooks = hooks(settings)?;
    let mut builder = Agent::builder(model)
        .workspace(&settings.workspace)
        .system(system_prompt(options, !tools.is_empty()))
        .policy(policy(settings, &hooks)?)
        .limits(options.limits())
        .snapshots()
        .settings(saved);
    if !tools.is_empty() {
        builder = builder.tools(tools).surroundings(prompt::surroundings);
    }
    builder = fallbacks.into_iter().fold(builder, AgentBuilder::fallback);
    builder = hooks.into_iter().fold(builder, AgentBuilder::hook);
    builder = settings.keys().fold(builder, AgentBuilder::secret);
    builder = options.effort.into_iter().fold(builder, AgentBuilder::effort);
    builder = options.context_window.into_iter().fold(builder, AgentBuilder::context_window);
    Ok(options.max_output_tokens.into_iter().fold(builder, AgentBuilder::max_output_tokens))
}

pub fn system_prompt(options: &Options, has_tools: bool) -> String {
    let usual = if has_tools { prompt::STANDARD } else { "Answer briefly, in the user's language." };
    let sections = [options.system.as_deref().unwrap_or(usual), options.append_system.as_deref().unwrap_or_default()];
    sections.map(str::trim).into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n")
}

pub fn hooks(settings: &Settings) -> Result<Vec<CommandHook>> {
    let mut hooks = Vec::new();
    for setting in settings.in_force().filter(|setting| setting.name == "hooks") {
        for text in &setting.values {
            let json =
                serde_json::from_str(text).map_err(|error| Stop::usage(format!("the hooks are not JSON: {error}")));
            hooks.extend(
                json.and_then(|json| Ok(CommandHook::parse_all(&json)?)).map_err(|stop| stop.at(&setting.source))?,
            );
        }
    }
    Ok(hooks)
}

fn policy(settings: &Settings, hooks: &[CommandHook]) -> Result<Policy> {
    let (options, home, workspace) = (&settings.options, &settings.home, Workspace::open(&settings.workspace)?);
    let own = [home.config.clone(), home.data.join("trust"), home.data.join("allowed")];
    let dotenv = Some(settings.dotenv()).filter(|dotenv| dotenv.is_file());
    let policy = own.into_iter().chain(dotenv).fold(Policy::new(options.mode.unwrap_or_default()), Policy::private);
    let policy = hooks.iter().flat_map(|hook| hook.scripts(&workspace)).fold(policy, Policy::guard);
    let policy = options.allow.iter().cloned().fold(policy, Policy::allow);
    let policy = options.deny.iter().cloned().fold(policy, Policy::deny);
    let policy = options.allow_dir.iter().try_fold(policy, Policy::allow_dir)?;
    let policy = options.allow_net.iter().try_fold(policy, |policy, host| policy.allow_net(host.trim()))?;
    Ok(options.allow_env.iter().fold(policy, |policy, name| policy.allow_env(name.trim())))
}
