//! A server's tools and resources, as our own kind of tool.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use loopwright_core::Call;
use rmcp::ServiceError;
use rmcp::model::{self, CallToolRequestParams, JsonObject, PaginatedRequestParams, ReadResourceRequestParams};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::ToolFilter;
use super::connection::{Client, Connection};
use super::results::Content;
use crate::base::schema::Schema;
use crate::base::text::{fingerprint, head, one_line};
use crate::base::tool_error::ToolError;
use crate::model::repair::valid_name;
use crate::seams::scope::Scope;
use crate::seams::tool::Tool;

const MOST_PAGES: usize = 1_000;
const LONGEST_DESCRIPTION: usize = 2_000;

/// Every page of a list. A cursor that comes again ends it.
pub(super) async fn all_pages<T, F>(
    connection: &Connection,
    page: impl Fn(Client, Option<PaginatedRequestParams>) -> F,
) -> Result<Vec<T>, String>
where
    F: Future<Output = Result<(Vec<T>, Option<String>), ServiceError>>,
{
    let (mut all, mut seen, mut cursor) = (Vec::new(), HashSet::new(), None);
    while seen.len() < MOST_PAGES {
        let wanted = |client| {
            page(client, cursor.clone().map(|cursor| PaginatedRequestParams::default().with_cursor(Some(cursor))))
        };
        let (items, next) = connection.request(connection.entry.startup_timeout, &drop, wanted).await?;
        all.extend(items);
        cursor = next.filter(|next| seen.insert(next.clone()));
        if cursor.is_none() {
            break;
        }
    }
    Ok(all)
}

/// The server's tools, sorted by name. One that cannot be offered gets a line in `problems`.
pub(super) async fn list(connection: &Arc<Connection>, problems: &mut Vec<String>) -> Result<Vec<Tool>, String> {
    let (capabilities, server) = (connection.capabilities().await?, &connection.entry.name);
    let page =
        async |client: Client, wanted| client.list_tools(wanted).await.map(|page| (page.tools, page.next_cursor));
    let listed = match all_pages(connection, page).await {
        // Some servers have tools and do not say so.
        Err(_)
            if capabilities.tools.is_none() && (capabilities.resources.is_some() || capabilities.prompts.is_some()) =>
        {
            Vec::new()
        }
        listed => listed?,
    };
    let by_name: BTreeMap<String, model::Tool> = listed.into_iter().map(|tool| (tool.name.to_string(), tool)).collect();
    for pattern in connection.entry.tools.never.iter().filter(|pattern| *pattern != "resources") {
        if !by_name.keys().any(|name| ToolFilter::fits(pattern, name)) {
            problems.push(format!("the MCP server {server} has no tool {pattern:?} to turn off; check its spelling"));
        }
    }
    let mut tools = Vec::new();
    for (name, tool) in by_name.iter().filter(|(name, _)| connection.entry.tools.offers(name)) {
        match adapted(connection, tool) {
            Ok(tool) => tools.push(tool),
            Err(error) => {
                problems.push(format!("skipped the tool {name} of the MCP server {server}: its arguments are {error}"))
            }
        }
    }
    if capabilities.resources.is_some()
        && !by_name.contains_key("resources")
        && connection.entry.tools.offers("resources")
    {
        let (connection, about) = (connection.clone(), format!("List the resources of {server}, or read one."));
        let read = move |wanted, scope| resources(connection.clone(), wanted, scope);
        tools.push(Tool::scoped(&name_of(server, "resources"), &about, read).read_only());
    }
    Ok(tools)
}

/// `SERVER__TOOL`. A name that had to be changed ends in a fingerprint, so it stays distinct whatever else is listed.
fn name_of(server: &str, tool: &str) -> String {
    let joined = format!("{server}__{tool}");
    let plain = valid_name(&joined);
    if plain == joined && !server.contains("__") {
        return plain;
    }
    format!("{}_{}", head(&plain, 57), &fingerprint(format!("{server}\0{tool}").as_bytes())[..6])
}

fn adapted(connection: &Arc<Connection>, tool: &model::Tool) -> crate::base::error::Result<Tool> {
    let mut schema = JsonObject::clone(&tool.input_schema);
    schema.insert("type".to_owned(), json!("object"));
    let description = tool.description.as_deref().or(tool.title.as_deref()).unwrap_or_default().trim();
    let (name, own_name) = (name_of(&connection.entry.name, &tool.name), tool.name.to_string());
    let connection = connection.clone();
    let run = move |arguments, scope| call(connection.clone(), own_name.clone(), arguments, scope);
    let ours =
        Tool::with_schema(&name, head(description, LONGEST_DESCRIPTION), Schema::new(Value::Object(schema))?, run);
    let only_reads = tool.annotations.as_ref().is_some_and(|notes| notes.read_only_hint == Some(true));
    Ok(if only_reads { ours.reads_the_workspace() } else { ours.irreversible() })
}

async fn call(
    connection: Arc<Connection>,
    name: String,
    arguments: JsonObject,
    scope: Scope,
) -> Result<String, ToolError> {
    let (id, ours) = (scope.call_id().to_owned(), name_of(&connection.entry.name, &name));
    let call = Call { id, name: ours, arguments: arguments.clone().into(), problem: None, vendor: None };
    let _listening = connection.listener.questions.listen(call, scope.clone());
    let request = CallToolRequestParams::new(name.clone()).with_arguments(arguments);
    let on_progress = |news: model::ProgressNotificationParam| {
        scope.progress(
            news.message.as_deref().unwrap_or(&name),
            news.progress as u64,
            news.total.unwrap_or(0.0) as u64,
        );
    };
    let send = |client: Client| {
        let request = request.clone();
        async move { client.call_tool(request).await }
    };
    let result =
        answered(&connection, &scope, connection.request(connection.entry.timeout, &on_progress, send)).await?;
    let is_error = result.is_error == Some(true);
    let text = shown(Content::of_call(result), &connection, &scope);
    if is_error { Err(ToolError::new(text)) } else { Ok(text) }
}

/// Dropping a request tells the server that it is cancelled.
async fn answered<T>(
    connection: &Connection,
    scope: &Scope,
    request: impl Future<Output = Result<T, String>>,
) -> Result<T, ToolError> {
    let answer =
        scope.stop().run_until_cancelled(request).await.ok_or(ToolError::new("The server was told to stop."))?;
    let server = &connection.entry.name;
    answer.map_err(|why| {
        ToolError::new(format!("The MCP server {server} failed: {why}\nCheck what the call did before you repeat it."))
    })
}

fn shown(content: Content, connection: &Connection, scope: &Scope) -> String {
    let text = connection.redact(content.text());
    content.images.into_iter().for_each(|image| scope.show(image));
    text
}

#[derive(Deserialize, JsonSchema)]
struct Resource {
    /// Leave it out to list them
    uri: Option<String>,
}

async fn resources(connection: Arc<Connection>, Resource { uri }: Resource, scope: Scope) -> Result<String, ToolError> {
    let Some(uri) = uri.filter(|uri| !uri.trim().is_empty()) else {
        return answered(&connection, &scope, catalogue(&connection)).await;
    };
    let read = |client: Client| {
        let request = ReadResourceRequestParams::new(&uri);
        async move { client.read_resource(request).await }
    };
    let result = answered(&connection, &scope, connection.request(connection.entry.timeout, &drop, read)).await?;
    let mut content = Content::default();
    result.contents.into_iter().for_each(|resource| content.add_resource(resource));
    Ok(shown(content, &connection, &scope))
}

async fn catalogue(connection: &Connection) -> Result<String, String> {
    let line = |uri: String, name: String, about: Option<String>| {
        format!("{uri}: {name}. {}", one_line(&about.unwrap_or_default(), 200))
    };
    let fixed = async |client: Client, wanted| {
        client.list_resources(wanted).await.map(|page| (page.resources, page.next_cursor))
    };
    let forms = async |client: Client, wanted| {
        client.list_resource_templates(wanted).await.map(|page| (page.resource_templates, page.next_cursor))
    };
    let fixed = all_pages(connection, fixed).await?.into_iter().map(|one| line(one.uri, one.name, one.description));
    let forms = all_pages(connection, forms).await.unwrap_or_default();
    let lines: Vec<String> =
        fixed.chain(forms.into_iter().map(|one| line(one.uri_template, one.name, one.description))).collect();
    Ok(if lines.is_empty() { "It has no resources.".to_owned() } else { connection.redact(lines.join("\n")) })
}
