//! Sub-agents: a task for a child with a fresh context and its own run. Only its answer comes back.

use std::sync::Arc;

use loopwright::subagent::DEEPEST;
use loopwright::{Agent, AgentBuilder, Limits, Mode, Policy, Schema, Scope, Spawner, Tool, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

#[cfg(feature = "files")]
use super::menu;
#[cfg(feature = "files")]
use super::role::Role;

const BRIEF: &str = "You are a sub-agent. Your answer goes to the agent that gave you the task, which sees nothing \
                     else of your work.";

/// What sub-agents are made from. Their tools need not be those that their parent is shown.
#[cfg(feature = "files")]
#[derive(Clone)]
pub struct Staff {
    tools: Arc<[Tool]>,
    roles: Arc<[Role]>,
    /// The bytes that the list of roles may take.
    room: usize,
}

#[derive(Deserialize, JsonSchema)]
struct Brief {
    /// All that it needs to know: it sees nothing else
    task: String,
}

#[derive(Deserialize, JsonSchema)]
struct BriefForRole {
    /// All that it needs to know: it sees nothing else
    task: String,
    agent: Option<String>,
}

/// `agent` as a tool for another.
pub(crate) fn as_tool<C: Send + Sync + 'static>(agent: &Agent<C>, name: &str, description: &str) -> Tool {
    let (child, role) = (agent.clone(), name.to_owned());
    let run = move |Brief { task }, scope: Scope| {
        let (child, role) = (child.clone(), role.clone());
        async move { Spawner::of(&scope).delegate(&child, &role, task).await }
    };
    agent.secrets().keys().fold(Tool::scoped(name, description, run).reads_the_workspace(), Tool::secret)
}

#[cfg(feature = "files")]
impl Staff {
    /// Sub-agents with these tools, their parent's toolboxes, and one of these roles or none.
    pub fn new(tools: impl IntoIterator<Item = Tool>, roles: impl IntoIterator<Item = Role>) -> Self {
        Self { tools: tools.into_iter().collect(), roles: roles.into_iter().collect(), room: menu::room(u64::MAX) }
    }

    /// For a model with this window. The roles that it has no room to list are found by keywords.
    pub fn for_window(self, window: u64) -> Self {
        Self { room: menu::room(window), ..self }
    }

    /// The tool `delegate`, which gives a task to a sub-agent.
    pub fn delegate(&self) -> Tool {
        let description = format!("Give a big, separate task to a sub-agent. Several can run at once.{}", self.menu());
        let staff = self.clone();
        let schema = if self.roles.is_empty() {
            Schema::of_arguments::<Brief>()
        } else {
            Schema::of_arguments::<BriefForRole>()
        };
        let run = move |BriefForRole { task, agent }, scope: Scope| {
            let (staff, spawner) = (staff.clone(), Spawner::of(&scope));
            async move {
                let role = staff.role(agent.as_deref())?;
                let may_delegate = spawner.depth() + 1 < DEEPEST && role.offers("delegate");
                let child =
                    staff.builder(&role, &scope, BRIEF.to_owned()).tools(may_delegate.then(|| staff.delegate()));
                spawner.delegate(&child.build()?, &role.name, task).await
            }
        };
        let tool = Tool::with_schema("delegate", &description, schema, run);
        self.keys().into_iter().fold(tool.reads_the_workspace(), Tool::secret)
    }

    pub(crate) fn keys(&self) -> Vec<String> {
        let of_models = self.roles.iter().flat_map(|role| &role.model).flat_map(|model| model.secrets());
        of_models.chain(self.tools.iter().flat_map(|tool| tool.secrets().to_vec())).collect()
    }

    /// The end of a tool's description.
    pub(crate) fn menu(&self) -> String {
        let lines = menu::of(&self.listed(), self.room, 300, "agent");
        if lines.is_empty() { lines } else { format!(" `agent` can name one of:{lines}") }
    }

    fn listed(&self) -> Vec<(&str, &str)> {
        self.roles.iter().map(|role| (&*role.name, &*role.description)).collect()
    }

    pub(crate) fn role(&self, name: Option<&str>) -> Result<Role, ToolError> {
        let Some(name) = name.map(str::trim).filter(|name| !name.is_empty()) else {
            return Ok(Role { name: "helper".to_owned(), ..Role::default() });
        };
        self.roles.iter().find(|role| role.name.eq_ignore_ascii_case(name)).cloned().ok_or_else(|| {
            let found = menu::search(&self.listed(), name).map(|lines| format!(", or name one of these:{lines}"));
            ToolError::new(format!(
                "There is no agent named {name}. Leave `agent` out{}",
                found.as_deref().unwrap_or(".")
            ))
        })
    }

    /// A sub-agent in this role, under the agent of `scope`. `brief` tells it where it stands.
    pub(crate) fn builder(&self, role: &Role, scope: &Scope, brief: String) -> AgentBuilder {
        let (spawner, offering) = (Spawner::of(scope), role.clone());
        let policy = scope.policy().narrowed(role.mode.unwrap_or(Mode::Full), &role.denied);
        let builder = spawner
            .builder()
            .system(&role.system)
            .surroundings(move |_| brief.clone())
            .tools(self.tools.iter().cloned())
            .retain_tools(move |tool| offering.offers(tool))
            .policy(role.tools.clone().into_iter().fold(policy, Policy::only))
            .limits(Limits { steps: role.max_steps.unwrap_or(spawner.limits().steps), ..spawner.limits() });
        role.model.clone().into_iter().fold(builder, AgentBuilder::model)
    }
}
