//! The servers of a run, as one [`Toolbox`].

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use futures::future::join_all;
use rmcp::model::GetPromptRequestParams;
use tokio::sync::Mutex;

use super::connection::{Client, Connection};
use super::results::Content;
use super::{Entry, tools};
use crate::agent::Prompt;
use crate::base::error::{Error, Result};
use crate::base::text::clip;
use crate::seams::tool::{Tool, Toolbox};

const LONGEST_INSTRUCTIONS: usize = 4_000;

type OpenBrowser = dyn Fn(&str) + Send + Sync;

/// What all servers of a run have in common.
#[derive(Clone, Default)]
pub struct Options {
    /// Where programs start. The default is the current folder.
    pub folder: PathBuf,
    /// The folder that keeps OAuth tokens. Without one they last as long as the program.
    pub tokens: Option<PathBuf>,
    /// Sends the user to a sign-in page. Without it, a server that wants a sign-in fails.
    pub open_browser: Option<Arc<OpenBrowser>>,
}

/// Connected servers. Give a clone to [`AgentBuilder::toolbox`](crate::AgentBuilder::toolbox).
///
/// Their programs are killed when the last clone is dropped; [`close`](Self::close) asks them first.
#[derive(Clone, Default)]
pub struct Servers(Arc<[Connected]>);

struct Connected {
    connection: Arc<Connection>,
    tools: Mutex<Vec<Tool>>,
    instructions: Option<String>,
}

/// A prompt that a server offers.
#[derive(Debug, Clone)]
pub struct PromptInfo {
    /// Its server.
    pub server: String,
    /// Its name there.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The names of its arguments, in order.
    pub arguments: Vec<String>,
}

impl Servers {
    /// Starts them side by side. One that fails is left out, with a line in `problems`, unless it is required.
    pub async fn connect(mut entries: Vec<Entry>, mut options: Options, problems: &mut Vec<String>) -> Result<Self> {
        options.folder = std::path::Path::new(".").join(options.folder);
        entries.sort_by(|one, other| one.name.cmp(&other.name));
        let start = async |entry| {
            let (connection, mut problems) = (Arc::new(Connection::new(entry, options.clone())), Vec::new());
            let connected = connection.capabilities().await;
            connection.listener.has_other_tools.store(false, Ordering::Relaxed);
            let tools = if let Err(why) = connected { Err(why) } else { tools::list(&connection, &mut problems).await };
            (connection, tools, problems)
        };
        let mut servers = Vec::new();
        for (connection, tools, its_problems) in join_all(entries.into_iter().map(start)).await {
            let name = &connection.entry.name;
            problems.extend(its_problems);
            match tools {
                Ok(tools) => {
                    let instructions = connection.instructions().await;
                    servers.push(Connected { connection, tools: Mutex::new(tools), instructions });
                }
                Err(why) if connection.entry.is_required => {
                    return Err(Error::usage(format!("the required MCP server {name} failed: {why}")));
                }
                Err(why) => problems.push(format!("going on without the MCP server {name}: {why}")),
            }
        }
        Ok(Self(servers.into()))
    }

    /// The name of each server that is connected, and its tools.
    pub async fn by_server(&self) -> Vec<(String, Vec<Tool>)> {
        join_all(self.0.iter().map(async |server| (server.connection.entry.name.clone(), server.tools().await))).await
    }

    /// What the servers say of how to use them, for the system prompt. One counts if `is_offered` takes a tool of it.
    pub async fn instructions(&self, is_offered: impl Fn(&str) -> bool) -> String {
        let mut sections = Vec::new();
        for server in self.0.iter() {
            let is_used = server.tools().await.iter().any(|tool| is_offered(tool.name()));
            if let Some(text) = server.instructions.as_ref().filter(|_| is_used) {
                let text = clip(text, LONGEST_INSTRUCTIONS, |left_out| format!("{left_out} bytes left out"));
                sections.push(format!("The MCP server {} says of its tools:\n{text}", server.connection.entry.name));
            }
        }
        sections.join("\n\n")
    }

    /// The prompts that they offer.
    pub async fn prompts(&self) -> Vec<PromptInfo> {
        join_all(self.0.iter().map(Connected::prompts)).await.concat()
    }

    /// Fetches a prompt, with values for its first arguments.
    pub async fn prompt(&self, prompt: &PromptInfo, values: &[String]) -> Result<Prompt> {
        let server = self.0.iter().find(|server| server.connection.entry.name == prompt.server);
        let connection =
            &server.ok_or_else(|| Error::usage(format!("no MCP server is named {}", prompt.server)))?.connection;
        let arguments =
            prompt.arguments.iter().cloned().zip(values.iter().map(|value| value.as_str().into())).collect();
        let request = GetPromptRequestParams::new(&prompt.name).with_arguments(arguments);
        let get = |client: Client| {
            let request = request.clone();
            async move { client.get_prompt(request).await }
        };
        let result = connection.request(connection.entry.timeout, &drop, get).await;
        let refused =
            |why| Error::usage(format!("the prompt {}({}) failed: {why}", prompt.name, prompt.arguments.join(", ")));
        let mut content = Content::default();
        result.map_err(refused)?.messages.into_iter().for_each(|message| content.add(message.content));
        let text = connection.redact(content.text());
        Ok(content.images.into_iter().fold(Prompt::new(text), Prompt::image))
    }

    /// Closes each connection, and ends each program with all that it has started.
    pub async fn close(&self) {
        join_all(self.0.iter().map(|server| server.connection.close())).await;
    }
}

impl Connected {
    /// If a new list cannot be had, the old one stands.
    async fn tools(&self) -> Vec<Tool> {
        let mut tools = self.tools.lock().await;
        if self.connection.listener.has_other_tools.swap(false, Ordering::Relaxed)
            && let Ok(new) = tools::list(&self.connection, &mut Vec::new()).await
        {
            *tools = new;
        }
        tools.clone()
    }

    async fn prompts(&self) -> Vec<PromptInfo> {
        if !self.connection.capabilities().await.is_ok_and(|has| has.prompts.is_some()) {
            return Vec::new();
        }
        let page = async |client: Client, wanted| {
            client.list_prompts(wanted).await.map(|page| (page.prompts, page.next_cursor))
        };
        let prompts =
            tools::all_pages(&self.connection, page).await.unwrap_or_default().into_iter().map(|prompt| PromptInfo {
                server: self.connection.entry.name.clone(),
                name: prompt.name,
                description: prompt.description.unwrap_or_default(),
                arguments: prompt.arguments.into_iter().flatten().map(|argument| argument.name).collect(),
            });
        prompts.collect()
    }
}

#[async_trait]
impl Toolbox for Servers {
    async fn tools(&self) -> Vec<Tool> {
        join_all(self.0.iter().map(Connected::tools)).await.concat()
    }

    fn secrets(&self) -> Vec<String> {
        self.0.iter().flat_map(|server| server.connection.secrets()).collect()
    }
}
