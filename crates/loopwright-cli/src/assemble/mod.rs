//! From settings to an agent.

mod kit;
pub mod models;
pub mod servers;
pub mod tools;

use std::sync::Arc;
use std::time::Duration;

use loopwright::hook::CommandHook;
use loopwright::knowledge::NestedInstructions;
use loopwright::model::Model;
use loopwright::{
    Agent, AgentBuilder, Approval, Call, Mode, Outcome, Policy, Question, Staff, Task, Until, Workspace, prompt,
};

pub use kit::Kit;

use crate::settings::{OnAsk, Options, Settings};
use crate::stop::{Result, Stop};
use crate::telemetry;

/// All of the agent but its journal and who answers its questions.
pub async fn agent(settings: &Settings, kit: &Kit, model: Arc<dyn Model>) -> Result<AgentBuilder> {
    let options = &settings.options;
    let connect = |name: &String| models::connect(name, settings);
    let fallbacks = options.fallback.iter().map(connect).collect::<Result<Vec<_>>>()?;
    let expert = options.expert.as_ref().map(connect).transpose()?;
    if options.max_cost.is_some() {
        models::must_have_prices([vec![model.clone()], fallbacks.clone(), Vec::from_iter(expert.clone())].concat())
            .await?;
    }

    let saved = serde_json::to_value(settings.to_save(model.name()));
    let saved = saved.map_err(|error| Stop::usage(format!("{error}; work from another folder")))?;
    let for_work = tools::for_work(settings, kit, expert);
    let staff = Staff::new(tools::suited_to(model.name(), for_work.clone()), models::cast(kit, model.name(), settings));
    let tools = tools::offered(settings, kit, model.name(), for_work, &staff)?;
    let hooks = hooks(settings)?;
    let policy = kit.server_files.iter().fold(policy(settings, &hooks)?, Policy::guard);
    let mut builder = Agent::builder(model)
        .workspace(&settings.workspace)
        .system(system_prompt(options))
        .policy(kit.hidden.iter().fold(policy, Policy::private))
        .limits(options.limits())
        .toolbox(tools::OfServers::new(settings, kit))
        .check(NestedInstructions)
        .snapshots()
        .settings(saved);
    let (instructions, memory) = (kit.instructions.clone(), kit.memory.clone());
    builder = builder.surroundings(move |_| instructions.clone()).surroundings(move |_| memory.index());
    if !tools.is_empty() {
        builder = builder.tools(tools).surroundings(prompt::surroundings);
    }
    if options.plain == Some(true) {
        builder = builder.plain();
    }
    if options.team == Some(true) {
        builder = builder.team(staff);
    }
    builder = goal(options)?.into_iter().fold(builder, AgentBuilder::check);
    builder = telemetry::get().map(|telemetry| telemetry.watcher()).into_iter().fold(builder, AgentBuilder::watch);
    builder = fallbacks.into_iter().fold(builder, AgentBuilder::fallback);
    builder = hooks.into_iter().fold(builder, AgentBuilder::hook);
    builder = settings.keys().fold(builder, AgentBuilder::secret);
    builder = options.effort.into_iter().fold(builder, AgentBuilder::effort);
    builder = options.context_window.into_iter().fold(builder, AgentBuilder::context_window);
    Ok(options.max_output_tokens.into_iter().fold(builder, AgentBuilder::max_output_tokens))
}

/// With nobody to ask, a question pauses the task, unless `--on-ask` says to refuse.
pub fn unattended(builder: AgentBuilder, options: &Options) -> AgentBuilder {
    match options.on_ask {
        Some(OnAsk::Deny) => {
            builder.approver(|_: &Call, _: &Question| Approval::No(Some("nobody is there to ask".into())))
        }
        Some(OnAsk::Pause) | None => builder,
    }
}

/// Does one task with no terminal and no trace.
pub async fn in_the_background(settings: &Settings, start: impl FnOnce(&Agent) -> Task) -> Result<Outcome> {
    let model = models::connect(&models::choose(settings).await.ok_or_else(models::none_set_up)?.name, settings)?;
    let kit = Kit::gather(settings, Vec::new()).await?;
    let builder = unattended(agent(settings, &kit, model).await?, &settings.options);
    let outcome = start(&builder.journal(settings.home.journal()?).build()?).await;
    kit.servers.close().await;
    Ok(outcome?)
}

fn goal(options: &Options) -> Result<Option<Until>> {
    let Some(command) = &options.until else { return Ok(None) };
    if command.trim().is_empty() {
        return Err(Stop::usage("--until is empty; give the command that checks the work"));
    }
    if let Some(problem) = (options.mode != Some(Mode::Full)).then(loopwright::sandbox::problem).flatten() {
        return Err(Stop::usage(format!(
            "--until needs the sandbox ({problem}); in a throwaway container, use --mode full"
        )));
    }
    Ok(Some(options.until_timeout.map(Duration::from_secs).into_iter().fold(Until::new(command), Until::timeout)))
}

pub fn system_prompt(options: &Options) -> String {
    let has_tools =
        options.tools.is_empty() || options.tools.iter().any(|name| !name.trim().eq_ignore_ascii_case("none"));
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
    let stored = ["trust", "allowed", "schedules", "history"].map(|name| home.data.join(name));
    let own = [home.config.clone(), servers::own_file(home)].into_iter().chain(stored);
    let dotenv = Some(settings.dotenv()).filter(|dotenv| dotenv.is_file());
    let policy = own.chain(dotenv).fold(Policy::new(options.mode.unwrap_or_default()), Policy::private);
    let policy = hooks.iter().flat_map(|hook| hook.scripts(&workspace)).fold(policy, Policy::guard);
    let policy = options.allow.iter().cloned().fold(policy, Policy::allow);
    let policy = options.deny.iter().cloned().fold(policy, Policy::deny);
    let policy = options.allow_dir.iter().try_fold(policy, Policy::allow_dir)?;
    let policy = options.allow_net.iter().try_fold(policy, |policy, host| policy.allow_net(host.trim()))?;
    Ok(options.allow_env.iter().fold(policy, |policy, name| policy.allow_env(name.trim())))
}
