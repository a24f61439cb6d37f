//! An agent, built from Python's description of it when a process first needs it.

use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use loopwright::model::{Absent, Effort};
use loopwright::{AgentBuilder, CallPattern, ContextTool, Limits, Mode, Policy, Result, RunLimits, Until, prompt};
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::oneshot;

use crate::bridge::Bridge;
use crate::callbacks::Callback;
use crate::host::{Function, Host};
use crate::journal::Journal;
use crate::json::{parse, usage};
use crate::mcp::Servers;
use crate::model::Model;
use crate::per_process::PerProcess;
use crate::tool::Tool;

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Agent(Arc<Parts>);

struct Parts {
    spec: Spec,
    /// The model, then its fallbacks.
    models: Vec<Model>,
    tools: Vec<Tool>,
    journal: Journal,
    servers: Servers,
    /// Every agent that a conversation can come to by handoffs.
    colleagues: Vec<Agent>,
    built: PerProcess<loopwright::Agent<Host>>,
    last_in_line: Mutex<Option<(&'static Bridge, oneshot::Receiver<()>)>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spec {
    name: String,
    instructions: Vec<String>,
    callbacks: Vec<Callback>,
    /// For each tool, the function that says whether it is offered, if it has one.
    conditions: Vec<Option<Function>>,
    /// Names, and what each agent is for.
    handoffs: Vec<(String, String)>,
    workspace: PathBuf,
    describe_workspace: bool,
    policy: PolicySpec,
    limits: Limits,
    run_limits: RunLimits,
    effort: Option<Effort>,
    context_window: Option<u64>,
    max_output_tokens: Option<u64>,
    until: Option<String>,
    secrets: Vec<String>,
    snapshots: bool,
    hide_tool_errors: bool,
    stream_unchecked: bool,
}

#[derive(Deserialize)]
struct PolicySpec {
    mode: Mode,
    allow: Vec<String>,
    deny: Vec<String>,
    ask: Vec<String>,
    allow_dir: Vec<PathBuf>,
    allow_net: Vec<String>,
    allow_env: Vec<String>,
}

#[pymethods]
impl Agent {
    #[new]
    fn new(
        spec: &[u8],
        models: Vec<Model>,
        tools: Vec<Tool>,
        journal: Journal,
        servers: Servers,
        colleagues: Vec<Self>,
    ) -> PyResult<Self> {
        let spec: Spec = parse(spec)?;
        // What can be refused with no key and no connection is refused now.
        spec.apply(AgentBuilder::new(Absent).context()).and_then(AgentBuilder::build).map_err(usage)?;
        let (built, last_in_line) = Default::default();
        Ok(Self(Arc::new(Parts { spec, models, tools, journal, servers, colleagues, built, last_in_line })))
    }

    fn as_tool(&self, name: String, description: String) -> Tool {
        let this = self.clone();
        Tool::lazy(async move |bridge| Ok(this.get(bridge).await?.as_tool(&name, &description)))
    }
}

impl Agent {
    pub fn get(&self, bridge: &'static Bridge) -> BoxFuture<'_, Result<loopwright::Agent<Host>>> {
        self.0.built.get(bridge, async move { Box::pin(self.0.build(bridge)).await }).boxed()
    }

    /// Resolves once all who have called this earlier have dropped what they got. So a cancel or a join finds the task
    /// that Python started before it, although neither has waited for the other.
    pub fn turn(&self, bridge: &'static Bridge) -> impl Future<Output = oneshot::Sender<()>> + use<> {
        let (mine, after_me) = oneshot::channel();
        let before_me = self.0.last_in_line.lock().replace((bridge, after_me));
        async move {
            if let Some((_, before_me)) = before_me.filter(|(owner, _)| std::ptr::eq(*owner, bridge)) {
                let _ = before_me.await;
            }
            mine
        }
    }
}

impl Parts {
    async fn build(&self, bridge: &'static Bridge) -> Result<loopwright::Agent<Host>> {
        let mut builder = loopwright::Agent::builder(self.models[0].get(bridge).await?).context::<Host>();
        for fallback in &self.models[1..] {
            builder = builder.fallback(fallback.get(bridge).await?);
        }
        for colleague in &self.colleagues {
            builder = builder.handoff(&colleague.get(bridge).await?, "");
        }
        // It must know them all, but may hand off only to those that it names.
        builder = self.spec.apply(builder.retain_tools(|_| false))?;

        let mut conditional = Vec::new();
        for (tool, condition) in self.tools.iter().zip(&self.spec.conditions) {
            match (tool.get(bridge).await?, *condition) {
                (tool, Some(condition)) => conditional.push((tool, condition)),
                (tool, None) => builder = builder.tool(tool),
            }
        }
        if !conditional.is_empty() {
            builder = builder.context_tools(move |host| offered(conditional, host));
        }
        if !self.servers.is_empty() {
            let servers = self.servers.get(bridge).await?;
            let instructions = servers.instructions(|_| true).await;
            builder = builder.toolbox(servers).surroundings(move |_| instructions.clone());
        }
        builder.journal(self.journal.get(bridge).await?).build()
    }
}

async fn offered(tools: Vec<(loopwright::Tool, Function)>, host: Arc<Host>) -> Vec<ContextTool<Host>> {
    let answers = join_all(tools.iter().map(|(_, condition)| host.call(*condition, json!([]), None))).await;
    let chosen = tools
        .into_iter()
        .zip(answers)
        .filter_map(|((tool, _), answer)| answer.returned().unwrap_or(false).then_some(tool));
    chosen.map(Into::into).collect()
}

impl Spec {
    fn apply(&self, builder: AgentBuilder<Host>) -> Result<AgentBuilder<Host>> {
        let mut builder = builder
            .name(&self.name)
            .workspace(&self.workspace)
            .policy(self.policy.to_policy()?)
            .limits(self.limits)
            .run_limits(self.run_limits);
        builder = self.instructions.iter().fold(builder, AgentBuilder::system);
        builder = self.callbacks.iter().fold(builder, |builder, callback| callback.add_to(builder));
        builder = self.handoffs.iter().fold(builder, |builder, (name, about)| builder.handoff_to(name, about));
        builder = self.secrets.iter().fold(builder, AgentBuilder::secret);
        builder = self.until.iter().map(Until::new).fold(builder, AgentBuilder::check);
        builder = self.effort.into_iter().fold(builder, AgentBuilder::effort);
        builder = self.context_window.into_iter().fold(builder, AgentBuilder::context_window);
        builder = self.max_output_tokens.into_iter().fold(builder, AgentBuilder::max_output_tokens);
        if self.describe_workspace {
            builder = builder.surroundings(prompt::surroundings);
        }
        if self.snapshots {
            builder = builder.snapshots();
        }
        if self.hide_tool_errors {
            builder = builder.hide_tool_errors();
        }
        Ok(if self.stream_unchecked { builder.stream_unchecked() } else { builder })
    }
}

impl PolicySpec {
    fn to_policy(&self) -> Result<Policy> {
        let patterns = |rules: &[String]| rules.iter().map(|rule| rule.parse()).collect::<Result<Vec<CallPattern>>>();
        let mut policy = patterns(&self.allow)?.into_iter().fold(Policy::new(self.mode), Policy::allow);
        policy = patterns(&self.deny)?.into_iter().fold(policy, Policy::deny);
        policy = patterns(&self.ask)?.into_iter().fold(policy, Policy::ask);
        policy = self.allow_dir.iter().try_fold(policy, Policy::allow_dir)?;
        policy = self.allow_net.iter().try_fold(policy, |policy, host| policy.allow_net(host))?;
        Ok(self.allow_env.iter().fold(policy, Policy::allow_env))
    }
}
