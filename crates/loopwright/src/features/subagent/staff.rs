//! The tools and roles from which sub-agents are made, and the tool `delegate`.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{DEEPEST, Role, adopted, run_child};
use crate::agent::Setup;
use loopwright::text::one_line;
use loopwright::{Limits, Mode, Policy, Scope, Tool, ToolError, Toolbox};

const BRIEF: &str = "You are a sub-agent. Your answer goes to the agent that gave you the task, which sees nothing \
                     else of your work.";

/// What sub-agents are made from. Their tools need not be those that their parent is shown.
#[derive(Clone)]
pub struct Staff {
    tools: Arc<[Tool]>,
    roles: Arc<[Role]>,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// All that it needs to know: it sees nothing else
    task: String,
    agent: Option<String>,
}

impl Staff {
    /// Sub-agents with these tools, their parent's toolboxes, and one of these roles or none.
    pub fn new(tools: impl IntoIterator<Item = Tool>, roles: impl IntoIterator<Item = Role>) -> Self {
        Self { tools: tools.into_iter().collect(), roles: roles.into_iter().collect() }
    }

    /// The tool `delegate`, which gives a task to a sub-agent.
    pub fn delegate(&self) -> Tool {
        let description = format!("Give a big, separate task to a sub-agent. Several can run at once.{}", self.menu());
        let staff = self.clone();
        let mut schema = loopwright::Schema::of_arguments::<Arguments>().json().clone();
        if self.roles.is_empty() {
            schema["properties"].as_object_mut().map(|properties| properties.shift_remove("agent"));
        }
        let run = move |Arguments { task, agent }, scope: Scope| {
            let staff = staff.clone();
            async move {
                let role = staff.role(agent.as_deref())?;
                let mut setup = staff.setup(&role, scope.seat().setup(), scope.gate().policy(), BRIEF.to_owned());
                if setup.depth < DEEPEST && role.offers("delegate") {
                    setup.tools.push(staff.delegate());
                }
                run_child(&role.name, setup, task, &scope).await
            }
        };
        let tool = Tool::with_schema("delegate", &description, loopwright::Schema::unchecked(schema), run);
        self.keys().into_iter().fold(tool.reads_the_workspace(), Tool::secret)
    }

    pub(crate) fn keys(&self) -> Vec<String> {
        let of_models = self.roles.iter().flat_map(|role| &role.model).flat_map(|model| model.secrets());
        of_models.chain(self.tools.iter().flat_map(|tool| tool.secrets.clone())).collect()
    }

    /// The end of a tool's description.
    pub(crate) fn menu(&self) -> String {
        let lines = self.roles.iter().map(|role| format!("\n- {}: {}", role.name, one_line(&role.description, 300)));
        let lines: String = lines.collect();
        if lines.is_empty() { lines } else { format!(" `agent` can name one of:{lines}") }
    }

    pub(crate) fn role(&self, name: Option<&str>) -> Result<Role, ToolError> {
        let Some(name) = name.map(str::trim).filter(|name| !name.is_empty()) else {
            return Ok(Role { name: "helper".to_owned(), ..Role::default() });
        };
        self.roles.iter().find(|role| role.name.eq_ignore_ascii_case(name)).cloned().ok_or_else(|| {
            let names: String = self.roles.iter().map(|role| format!(", or use {}", role.name)).collect();
            ToolError::new(format!("There is no agent named {name}. Leave `agent` out{names}."))
        })
    }

    /// A sub-agent in this role. `brief` tells it where it stands.
    pub(crate) fn setup(&self, role: &Role, parent: &Setup, policy: Policy, brief: String) -> Setup {
        let only_its_own =
            |toolbox: &Arc<dyn Toolbox>| Arc::new(Only(toolbox.clone(), role.clone())) as Arc<dyn Toolbox>;
        let mut own = Setup {
            system: format!("{}\n\n{}", parent.system, role.system).trim().to_owned(),
            tools: self.tools.iter().filter(|tool| role.offers(tool.name())).cloned().collect(),
            toolboxes: parent.toolboxes.iter().map(only_its_own).collect(),
            policy: Policy::new(Mode::Full).narrowed(role.mode.unwrap_or(Mode::Full), &role.denied),
            limits: Limits { steps: role.max_steps.unwrap_or(parent.limits.steps), ..parent.limits },
            rules: Vec::new(),
            hooks: Vec::new(),
            checks: Vec::new(),
            ..parent.clone()
        };
        // The last of a sub-agent's surroundings is its own brief.
        own.surroundings.truncate(parent.surroundings.len().saturating_sub(usize::from(parent.depth > 0)));
        own.surroundings.push(Arc::new(move |_| brief.clone()));
        if let Some(model) = &role.model {
            (own.models, own.context_window, own.max_output_tokens) = (vec![model.clone()], None, None);
        }
        adopted(own, parent, policy)
    }
}

/// The part of a toolbox that a role is offered.
struct Only(Arc<dyn Toolbox>, Role);

#[async_trait]
impl Toolbox for Only {
    async fn tools(&self) -> Vec<Tool> {
        self.0.tools().await.into_iter().filter(|tool| self.1.offers(tool.name())).collect()
    }
}
