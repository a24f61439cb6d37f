//! Tools: Python functions, the built-in ones, and agents and models as tools.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use loopwright::model::Absent;
use loopwright::tools::{self, SearchService, WeatherService};
use loopwright::{AgentBuilder, CancellationToken, Question, Result, Schema, Scope, ToolError};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::bridge::Bridge;
use crate::host::{Function, Host, Reply};
use crate::json::{parse, usage};
use crate::model::Model;

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Tool(Arc<Make>);

type Make = dyn Fn(&'static Bridge) -> BoxFuture<'static, Result<loopwright::Tool>> + Send + Sync;

#[derive(Deserialize)]
struct FunctionSpec {
    function: Function,
    name: String,
    description: String,
    parameters: Value,
    read_only: bool,
    irreversible: bool,
    idempotent: bool,
    /// Words the question that each call puts first.
    question: Option<Function>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum BuiltIn {
    Standard,
    Small,
    AskUser,
    WebFetch,
    GetWeather,
    Brave(String),
    Tavily(String),
    Searxng(String),
}

#[pymethods]
impl Tool {
    #[staticmethod]
    fn function(spec: &[u8]) -> PyResult<Self> {
        let tool = parse::<FunctionSpec>(spec)?.into_tool().map_err(usage)?;
        // The builder knows what makes a tool unusable, and the mistake should be reported where it is made.
        AgentBuilder::new(Absent).tool(tool.clone()).build().map_err(usage)?;
        Ok(Self::ready(tool))
    }

    /// The tools of one set, with their names.
    #[staticmethod]
    fn built_in(which: &[u8]) -> PyResult<Vec<(String, Self)>> {
        let tools = match parse(which)? {
            BuiltIn::Standard => tools::standard(),
            BuiltIn::Small => tools::small(),
            BuiltIn::AskUser => vec![tools::ask_user()],
            BuiltIn::WebFetch => vec![tools::web_fetch()],
            BuiltIn::GetWeather => vec![tools::get_weather(WeatherService::default())],
            BuiltIn::Brave(key) => vec![tools::web_search(SearchService::brave(key))],
            BuiltIn::Tavily(key) => vec![tools::web_search(SearchService::tavily(key))],
            BuiltIn::Searxng(address) => vec![tools::web_search(SearchService::searxng(address))],
        };
        Ok(tools.into_iter().map(|tool| (tool.name().to_owned(), Self::ready(tool))).collect())
    }

    #[staticmethod]
    fn expert(model: Model) -> Self {
        Self::lazy(async move |bridge| Ok(tools::ask_cloud_expert(model.get(bridge).await?)))
    }
}

impl Tool {
    /// One that needs a connection, so that each process makes it for itself.
    pub fn lazy<F>(make: impl FnOnce(&'static Bridge) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<loopwright::Tool>> + Send + 'static,
    {
        Self(Arc::new(move |bridge| make.clone()(bridge).boxed()))
    }

    fn ready(tool: loopwright::Tool) -> Self {
        Self::lazy(move |_| std::future::ready(Ok(tool)))
    }

    pub async fn get(&self, bridge: &'static Bridge) -> Result<loopwright::Tool> {
        self.0(bridge).await
    }
}

impl FunctionSpec {
    fn into_tool(self) -> Result<loopwright::Tool> {
        let Self { function, irreversible, .. } = self;
        let run = move |arguments, scope| call(function, arguments, scope, irreversible);
        let mut tool =
            loopwright::Tool::with_schema(&self.name, &self.description, Schema::derived(self.parameters)?, run);
        if self.read_only {
            tool = tool.read_only();
        }
        if irreversible {
            tool = tool.irreversible();
        }
        if self.idempotent {
            tool = tool.idempotent();
        }
        let name = self.name;
        Ok(match self.question {
            Some(word) => tool.asks(move |arguments: Value, scope| {
                let worded = Host::of(scope).call_and_wait(word, json!([arguments]), Some(scope));
                let action = worded.flatten().unwrap_or_else(|| format!("call {name} with {arguments}"));
                Question { action, ..Question::default() }
            }),
            None => tool,
        })
    }
}

async fn call(function: Function, arguments: Value, scope: Scope, must_finish: bool) -> Result<String, ToolError> {
    let stop = if must_finish { CancellationToken::new() } else { scope.stop().clone() };
    match Host::of(&scope).call_until(function, Value::Array(vec![arguments]), Some(&scope), &stop).await {
        Reply::<(String, Vec<_>)>::Returned((text, images)) => {
            images.into_iter().for_each(|image| scope.show(image));
            Ok(text)
        }
        Reply::Retry(advice) => Err(ToolError::new(advice)),
        Reply::Failed(error) => Err(error.into()),
        Reply::Aborted => Err(ToolError::new("It gave no result.")),
    }
}
