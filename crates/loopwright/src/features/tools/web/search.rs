//! `web_search`: the same short list of hits from any of three services.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::http::{self, Service, items};
use loopwright::{Scope, Tool, ToolError, text};

const MOST_HITS: usize = 8;
const TITLE_BYTES: usize = 200;
const SNIPPET_BYTES: usize = 400;

/// The service that answers [`web_search`].
#[derive(Clone)]
pub struct SearchService {
    vendor: Vendor,
    base_url: String,
}

#[derive(Clone)]
enum Vendor {
    Brave { key: String },
    Tavily { key: String },
    Searxng,
}

impl SearchService {
    /// Brave's Search API.
    pub fn brave(key: impl Into<String>) -> Self {
        Self { vendor: Vendor::Brave { key: key.into() }, base_url: "https://api.search.brave.com".into() }
    }

    /// Tavily's search API.
    pub fn tavily(key: impl Into<String>) -> Self {
        Self { vendor: Vendor::Tavily { key: key.into() }, base_url: "https://api.tavily.com".into() }
    }

    /// A SearXNG server, which must have `json` among its `search.formats`.
    pub fn searxng(base_url: impl Into<String>) -> Self {
        Self { vendor: Vendor::Searxng, base_url: base_url.into() }
    }

    /// The same service at another address.
    pub fn base_url(self, base_url: impl Into<String>) -> Self {
        Self { base_url: base_url.into(), ..self }
    }

    async fn search(&self, query: &str) -> Result<Vec<String>, ToolError> {
        match &self.vendor {
            Vendor::Brave { key } => brave(&self.base_url, key, query).await,
            Vendor::Tavily { key } => tavily(&self.base_url, key, query).await,
            Vendor::Searxng => searxng(&self.base_url, query).await,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    query: String,
}

/// Searches the web, and gives each hit's title, URL and a snippet.
pub fn web_search(service: SearchService) -> Tool {
    let vendor = service.vendor.clone();
    let service = Arc::new(service);
    let tool =
        Tool::scoped("web_search", "Search the web.", move |arguments, scope| run(service.clone(), arguments, scope));
    match vendor {
        Vendor::Brave { key } | Vendor::Tavily { key } => tool.read_only().secret(key),
        Vendor::Searxng => tool.read_only(),
    }
}

async fn run(service: Arc<SearchService>, arguments: Arguments, scope: Scope) -> Result<String, ToolError> {
    let query = arguments.query.trim();
    if query.is_empty() {
        return Err(ToolError::new("The query is empty. Give a few words to search for."));
    }
    let hits = http::in_time(&scope, service.search(query)).await?;
    Ok(if hits.is_empty() { "No results. Try fewer or other words.".to_owned() } else { hits.join("\n\n") })
}

async fn brave(base_url: &str, key: &str, query: &str) -> Result<Vec<String>, ToolError> {
    if query.chars().count() > 400 || query.split_whitespace().count() > 50 {
        return Err(ToolError::new("The query is too long. Use at most 50 words and 400 characters."));
    }
    let service = Service::at("Brave Search", base_url, "/res/v1/web/search")?;
    let request = service.get().query(&json!({"q": query, "count": MOST_HITS})).header("x-subscription-token", key);
    Ok(hits(&service.ask(request).await?["web"]["results"], "description", without_markup))
}

async fn tavily(base_url: &str, key: &str, query: &str) -> Result<Vec<String>, ToolError> {
    let service = Service::at("Tavily", base_url, "/search")?;
    let request = service.post().bearer_auth(key).json(&json!({"query": query, "max_results": MOST_HITS}));
    Ok(hits(&service.ask(request).await?["results"], "content", str::to_owned))
}

async fn searxng(base_url: &str, query: &str) -> Result<Vec<String>, ToolError> {
    let service = Service::at("SearXNG", base_url, "/search")?;
    let reply = service.ask(service.get().query(&[("q", query), ("format", "json")])).await.map_err(|error| {
        let json_is_off = error.to_string().contains("HTTP 403");
        if json_is_off { service.failure("HTTP 403; its settings must list json in search.formats") } else { error }
    })?;
    let hits = hits(&reply["results"], "content", str::to_owned);
    if hits.is_empty() && !items(&reply["unresponsive_engines"]).is_empty() {
        return Err(service.failure("its search engines did not answer"));
    }
    Ok(hits)
}

/// Brave marks the words that matched, and escapes the rest as HTML.
fn without_markup(html: &str) -> String {
    let markup = [
        ("<strong>", ""),
        ("</strong>", ""),
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&#x27;", "'"),
        ("&#39;", "'"),
        ("&amp;", "&"),
    ];
    markup.iter().fold(html.to_owned(), |text, (from, to)| text.replace(from, to))
}

fn hits(results: &Value, snippet: &str, to_text: fn(&str) -> String) -> Vec<String> {
    let hit = |result: &Value| {
        let field = |name: &str, limit| text::one_line(&to_text(result[name].as_str().unwrap_or_default()), limit);
        let lines = [field("title", TITLE_BYTES), result["url"].as_str()?.to_owned(), field(snippet, SNIPPET_BYTES)];
        Some(lines.join("\n").trim().to_owned())
    };
    items(results).iter().filter_map(hit).take(MOST_HITS).collect()
}
