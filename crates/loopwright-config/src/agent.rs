//! From settings to an agent.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use loopwright::hook::CommandHook;
use loopwright::knowledge::Skill;
use loopwright::model::Model;
use loopwright::tools::JobReminder;
use loopwright::{Agent, AgentBuilder, Approval, Call, Policy, Question, Staff, Until, Workspace};

use crate::error::{Error, Result, Warn};
use crate::options::{OnAsk, Options};
use crate::places::SKILLS;
use crate::profile::Profile;
use crate::resources::Resources;
use crate::settings::Settings;
use crate::{models, roles, tools, variables};

/// All of the agent but its journal. Unless it is given an approver, a question pauses it or is refused, by `--on-ask`.
pub async fn agent(
    settings: &Settings,
    resources: &Resources,
    model: Arc<dyn Model>,
    warn: Warn<'_>,
) -> Result<AgentBuilder> {
    let (options, name) = (&settings.options, &model.name().to_owned());
    let connect = |name: &String| models::connect_beside(model.name(), name, settings, warn);
    let fallbacks = options.fallback.iter().map(connect).collect::<Result<Vec<_>>>()?;
    let expert = options.expert.as_ref().map(connect).transpose()?;
    if options.max_cost.is_some() {
        models::require_prices([&model].into_iter().chain(&fallbacks).chain(&expert).cloned().collect()).await?;
    }

    let profile = Profile::of(&*model, options).await;
    let shared = tools::shared(settings, resources, profile, expert);
    let roles = roles::with_models(&resources.own_roles, &resources.project_roles, name, settings, warn);
    let staff = Staff::new(profile.suited(shared.clone()), roles).for_window(profile.window);
    let tools = tools::offered(settings, resources, profile, shared, &staff)?;
    let (hooks, instructions) = (settings.hooks(&mut Vec::new())?, resources.instructions(settings, profile, warn));
    let policy = policy(settings, resources, &hooks)?;
    let mut builder = Agent::builder(model)
        .workspace(&settings.workspace)
        .system(profile.system_prompt(options))
        .surroundings(move |_| instructions.clone())
        .policy(policy.clone())
        .stream_unchecked()
        .limits(options.limits(profile.class))
        .toolbox(tools::McpTools::new(resources.servers.clone(), &options.tools));
    if resources.project.is_some() {
        let saved = serde_json::to_value(settings.to_save(name));
        let saved = saved.map_err(|error| Error::usage(format!("{error}; work from another folder")))?;
        builder = builder.snapshots().settings(saved);
    }
    builder = resources.all_instructions(settings).into_iter().fold(builder, AgentBuilder::check);
    builder = resources.skills.restrictions().into_iter().fold(builder, AgentBuilder::guardrail);
    let of_servers = tools::McpTools::new(resources.servers.clone(), &options.tools).instructions(&options.deny).await;
    builder = builder.surroundings(move |_| of_servers.clone());
    if let Some(memory) = resources.memory.clone() {
        builder = builder.surroundings(move |_| memory.index());
    }
    if !tools.is_empty() {
        builder = profile.orient(builder.tools(tools), policy, options);
    }
    builder = match options.plain {
        Some(true) => builder.plain(),
        _ => profile.remind(
            profile.guide(builder, name, options).check(JobReminder),
            options,
            resources.project.is_some(),
        ),
    };
    if options.team == Some(true) {
        builder = builder.team(staff);
    }
    if options.on_ask == Some(OnAsk::Deny) {
        builder = builder.approver(|_: &Call, _: &Question| Approval::No(Some("nobody is there to ask".into())));
    }
    builder = goal(options)?.into_iter().fold(builder, AgentBuilder::check);
    builder = fallbacks.into_iter().fold(builder, AgentBuilder::fallback);
    builder = hooks.into_iter().fold(builder, AgentBuilder::hook);
    builder = settings.keys().fold(builder, AgentBuilder::secret);
    builder = options.effort.into_iter().fold(builder, AgentBuilder::effort);
    builder = options.context_window.into_iter().fold(builder, AgentBuilder::context_window);
    Ok(options.max_output_tokens.into_iter().fold(builder, AgentBuilder::max_output_tokens))
}

fn goal(options: &Options) -> Result<Option<Until>> {
    let Some(command) = &options.until else { return Ok(None) };
    if command.trim().is_empty() {
        return Err(Error::usage("--until is empty; give the command that checks the work"));
    }
    if let Some(problem) = options.sandbox_problem() {
        return Err(Error::usage(format!(
            "--until needs the sandbox ({problem}); in a throwaway container, use --mode full"
        )));
    }
    Ok(Some(options.until_timeout.map(Duration::from_secs).into_iter().fold(Until::new(command), Until::timeout)))
}

fn policy(settings: &Settings, resources: &Resources, hooks: &[CommandHook]) -> Result<Policy> {
    let (options, workspace) = (&settings.options, Workspace::open(&settings.workspace)?);
    let private = settings.home.private_paths().into_iter().chain(resources.private_paths.clone());
    let scripts = hooks.iter().flat_map(|hook| hook.scripts(&workspace)).chain(resources.server_files.clone());
    let policy =
        scripts.fold(private.fold(Policy::new(options.mode.unwrap_or_default()), Policy::private), Policy::guard);
    let policy = skill_folders(settings, resources).into_iter().fold(policy, Policy::allow_read);
    let policy = variables::all().fold(policy, Policy::guard_variable);
    let policy = options.allow.iter().cloned().fold(policy, Policy::allow);
    let policy = settings.restricted(policy);
    let policy = options.allow_dir.iter().try_fold(policy, Policy::allow_dir)?;
    let policy = options.allow_net.iter().try_fold(policy, |policy, host| policy.allow_net(host.trim()))?;
    Ok(options.allow_env.iter().fold(policy, |policy, name| policy.allow_env(name.trim())))
}

/// The folders of the user's own skills. One grant serves all that lie in one place, but a link leads elsewhere.
fn skill_folders(settings: &Settings, resources: &Resources) -> BTreeSet<PathBuf> {
    let places = SKILLS.own_folders(settings);
    let granted = |folder: &Path| {
        let place = places.iter().find(|place| folder.starts_with(place));
        let is_linked = |place: &&PathBuf| folder.ancestors().take_while(|above| above != place).any(Path::is_symlink);
        place.filter(|place| !is_linked(place)).cloned().unwrap_or(folder.to_owned())
    };
    resources.skills.all().iter().filter_map(Skill::own_folder).map(granted).collect()
}
