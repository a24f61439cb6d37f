//! Our tools, and a whole agent, for MCP clients.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use loopwright_core::{Call, CallStatus, Event, Part};
use rmcp::model::{
    self, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ErrorData, Implementation,
};
use rmcp::model::{
    CacheScope, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::calls::Calls;
use crate::agent::{Agent, Task};
use crate::base::error::Result;
use crate::base::outcome::Outcome;
use crate::model::{Absent, Delta};
use crate::run::update::Update;
use crate::seams::tool::Tool;

const TASK_TOOL: &str = "run_task";

/// An MCP server. The same [`Tool`] serves an agent and this, behind the same gate.
///
/// A call that needs an approval goes to the agent's approver, and is refused at once if it has none.
#[derive(Clone)]
pub struct Server {
    calls: Arc<Calls>,
    offers_tasks: bool,
    closing: CancellationToken,
    at_work: TaskTracker,
}

impl Server {
    /// Offers these tools, under the default policy.
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Result<Self> {
        Ok(Self::of_agent(&Agent::builder(Absent).tools(tools).build()?))
    }

    /// Offers an agent's tools, under its policy, rules and hooks.
    pub fn of_agent(agent: &Agent) -> Self {
        let calls = Arc::new(Calls::new(agent));
        Self { calls, offers_tasks: false, closing: CancellationToken::new(), at_work: TaskTracker::new() }
    }

    /// Also offers the agent itself, as the tool `run_task`.
    pub fn with_tasks(self) -> Self {
        Self { offers_tasks: true, ..self }
    }

    /// Serves one client on stdin and stdout. When its input ends, the work stops.
    pub async fn serve_stdio(self) -> io::Result<()> {
        let (mut input, messages) = tokio::io::duplex(64 << 10);
        let closing = self.closing.clone();
        // The library would wait for the calls under way, which nobody is left to hear of.
        tokio::spawn(async move {
            let _ = tokio::io::copy(&mut tokio::io::stdin(), &mut input).await;
            drop(input);
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            closing.cancel();
        });
        let served = match self.clone().serve((messages, tokio::io::stdout())).await {
            Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
            Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(io::Error::other(error)),
        };
        self.close().await;
        served
    }

    /// Serves Streamable HTTP at `/mcp`, to clients that name it as loopback and send `token` as a bearer token.
    pub async fn serve_http(self, listener: TcpListener, token: Option<String>) -> io::Result<()> {
        let port = listener.local_addr()?.port();
        let origins = ["localhost", "127.0.0.1"].map(|host| format!("http://{host}:{port}"));
        let config = StreamableHttpServerConfig::default()
            .with_allowed_origins(origins)
            .with_cancellation_token(self.closing.clone());
        let service =
            StreamableHttpService::new(move || Ok(self.clone()), Arc::new(LocalSessionManager::default()), config);
        // Hashes are compared in constant time.
        let expected = token.map(|token| blake3::hash(format!("Bearer {token}").as_bytes()));
        let guard = middleware::from_fn(move |request: Request, next: Next| async move {
            let given = request.headers().get(header::AUTHORIZATION).map(|value| blake3::hash(value.as_bytes()));
            if expected.is_none() || given == expected {
                return next.run(request).await;
            }
            (
                StatusCode::UNAUTHORIZED,
                [(header::WWW_AUTHENTICATE, "Bearer")],
                "Send the server's token as a bearer token.",
            )
                .into_response()
        });
        axum::serve(listener, Router::new().nest_service("/mcp", service).layer(guard)).await
    }

    /// Stops the calls under way, and waits until that is recorded.
    pub async fn close(&self) {
        self.closing.cancel();
        self.at_work.close();
        self.at_work.wait().await;
    }

    fn tools(&self) -> Vec<model::Tool> {
        let as_listed = |name: &str, description: &str, schema: &Value| {
            model::Tool::new(name.to_owned(), description.to_owned(), schema.as_object().cloned().unwrap_or_default())
        };
        let offered =
            self.calls.agent.0.config.gate.offered().flat_map(|tool| [tool].into_iter().chain(&tool.companions));
        let task = json!({"type": "object", "properties": {"task": {"type": "string"}}, "required": ["task"]});
        let task = self
            .offers_tasks
            .then(|| as_listed(TASK_TOOL, "Give a whole task to an agent that has these tools.", &task));
        offered
            .map(Tool::spec)
            .map(|spec| as_listed(&spec.name, &spec.description, &spec.parameters))
            .chain(task)
            .collect()
    }

    /// Follows a task to its end, with news for the client if it has asked for some.
    async fn follow(
        &self,
        mut task: Task,
        tells_of_steps: bool,
        context: &RequestContext<RoleServer>,
    ) -> Result<Outcome> {
        let (token, mut count) = (context.meta.get_progress_token(), 0.0);
        loop {
            let update = tokio::select! {
                update = task.update() => update,
                () = context.ct.cancelled() => None,
                () = self.closing.cancelled() => None,
            };
            count += 1.0;
            let news = |token| match &update {
                Some(Update::Delta(Delta::Progress { label, done, total: total @ 1.. })) if !tells_of_steps => Some(
                    ProgressNotificationParam::new(token, *done as f64).with_total(*total as f64).with_message(label),
                ),
                Some(Update::Delta(Delta::Progress { label, .. })) => {
                    Some(ProgressNotificationParam::new(token, count).with_message(label))
                }
                Some(Update::Event(record)) if tells_of_steps => {
                    let Event::ModelReplied { parts, .. } = &record.event else { return None };
                    let names: Vec<&str> =
                        parts.iter().filter_map(Part::as_call).map(|call| call.name.as_str()).collect();
                    let doing =
                        if names.is_empty() { "answering".to_owned() } else { format!("calling {}", names.join(", ")) };
                    Some(ProgressNotificationParam::new(token, count).with_message(doing))
                }
                _ => None,
            };
            if let Some(news) = token.clone().and_then(news) {
                let _ = context.peer.notify_progress(news).await;
            }
            if update.is_none() {
                task.cancel();
                return task.await;
            }
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().build();
        ServerConfig::new(capabilities).with_server_info(Implementation::new("loopwright", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools()).with_ttl_ms(0).with_cache_scope(CacheScope::Private))
    }

    fn get_tool(&self, name: &str) -> Option<model::Tool> {
        self.tools().into_iter().find(|tool| tool.name == name)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (_presence, arguments) = (self.at_work.token(), Value::Object(request.arguments.unwrap_or_default()));
        if self.get_tool(&request.name).is_none() {
            return Err(ErrorData::invalid_params(format!("there is no tool named {}", request.name), None));
        }
        let failure = |text: String| CallToolResult::error(vec![ContentBlock::text(text)]);
        let result = if self.offers_tasks && request.name == TASK_TOOL {
            match self
                .follow(self.calls.agent.run(arguments["task"].as_str().unwrap_or_default()), true, &context)
                .await
            {
                Ok(outcome) => match outcome.problem() {
                    None => CallToolResult::success(vec![ContentBlock::text(outcome.text)]),
                    Some(problem) => failure(format!("Run {} stopped: {problem}\n{}", outcome.run, outcome.text)),
                },
                Err(error) => failure(error.to_string()),
            }
        } else {
            let ended = self.follow(self.calls.start(Call::new("", request.name, arguments)), false, &context).await;
            match ended.map(|outcome| self.calls.conclude(&outcome.run).ok_or_else(|| outcome.problem())) {
                Ok(Ok(result)) => {
                    let images = result.images.iter().map(|image| ContentBlock::image(&*image.data, &image.media_type));
                    let content = [ContentBlock::text(&result.text)].into_iter().chain(images).collect();
                    if result.status == CallStatus::Ok {
                        CallToolResult::success(content)
                    } else {
                        CallToolResult::error(content)
                    }
                }
                Ok(Err(problem)) => failure(problem.unwrap_or_default()),
                Err(error) => failure(error.to_string()),
            }
        };
        Ok(result.into())
    }
}
