//! Tools that come and go, and that the model finds on demand when they are too many to list.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use loopwright_core::{Memo, ToolSpec};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::context::AnyContext;
use crate::base::text::best_matches;
use crate::base::text::one_line;
use crate::base::tool_error::ToolError;
use crate::seams::policy::Policy;
use crate::seams::scope::{Scope, loaded_key};
use crate::seams::tool::Tool;

/// Toolboxes' tools are all listed while they take fewer bytes than this, and than the window has tokens.
const MOST_BYTES_LISTED: usize = 24_000;
const MOST_FOUND: usize = 5;

/// A source of tools that can change during a run, such as MCP servers.
#[async_trait]
pub trait Toolbox: Send + Sync + 'static {
    /// The tools that it has now, always in the same order. This is asked before each step.
    async fn tools(&self) -> Vec<Tool>;

    /// What the loop calls, with the conversation's context.
    async fn tools_for(&self, _context: &AnyContext) -> Vec<Tool> {
        self.tools().await
    }

    /// Keys that must never show in a result, an error or the journal.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The tools of one step. Any of them can be called, listed or not.
#[derive(Default)]
pub(crate) struct Catalogue {
    pub all: Vec<Tool>,
    pub listed: Vec<Arc<ToolSpec>>,
    pub unlisted: Vec<Arc<ToolSpec>>,
}

impl Catalogue {
    /// A tool that is denied whole would only cost tokens. The gate still knows it, to refuse it as denied.
    pub fn gather(own: &[Tool], mut boxed: Vec<Tool>, policy: &Policy, memo: &Memo, window: u64) -> Self {
        let mut catalogue = Self::default();
        let is_loaded = |tool: &Tool| memo.contains_key(&loaded_key(tool.name()));
        let is_denied = |tool: &Tool| policy.rule_against(tool.name()).is_some();
        own.iter().for_each(|tool| catalogue.add(tool.clone(), tool.is_listed && !is_denied(tool)));
        let companions = own.iter().flat_map(|tool| &tool.companions);
        companions.for_each(|companion| catalogue.add(companion.clone(), is_loaded(companion)));
        boxed.retain(|tool| !is_denied(tool) && own.iter().all(|own| own.name() != tool.name()));

        let mut sizes = boxed.iter().map(|tool| tool.spec.description.len() + tool.spec.parameters.to_string().len());
        let room = MOST_BYTES_LISTED.min(window as usize);
        let lists_all = sizes.try_fold(room, usize::checked_sub).is_some();
        if !lists_all {
            catalogue.add(find_tools(boxed.clone()), true);
        }
        for tool in boxed {
            let is_listed = lists_all || is_loaded(&tool);
            catalogue.add(tool, is_listed);
        }
        catalogue
    }

    fn add(&mut self, tool: Tool, is_listed: bool) {
        if is_listed { &mut self.listed } else { &mut self.unlisted }.push(tool.spec.clone());
        self.all.push(tool);
    }
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// A few keywords, or a tool's name
    query: String,
}

fn find_tools(tools: Vec<Tool>) -> Tool {
    let mut groups: BTreeMap<&str, usize> = BTreeMap::new();
    tools.iter().for_each(|tool| *groups.entry(tool.name().split("__").next().unwrap_or_default()).or_default() += 1);
    let groups: Vec<String> = groups.iter().map(|(group, count)| format!("{group} ({count})")).collect();
    let description = format!("Find and load more tools. There are tools for: {}", one_line(&groups.join(", "), 1_000));
    let tools = Arc::new(tools);
    let find = move |Search { query }, scope: Scope| {
        let found = best_matches(&query, tools.iter(), |tool| (tool.name(), &tool.spec.description));
        let lines = found.into_iter().take(MOST_FOUND).map(|tool| {
            scope.load_tool(tool.name());
            format!("- {}: {}", tool.name(), one_line(&tool.spec.description, 200))
        });
        std::future::ready(match lines.collect::<Vec<_>>() {
            none if none.is_empty() => Err(ToolError::new("No tool fits those words. Try others, in English.")),
            lines => Ok(format!("You can now call:\n{}", lines.join("\n"))),
        })
    };
    Tool::scoped("find_tools", &description, find).read_only()
}
