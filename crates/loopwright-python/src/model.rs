//! Models: by name, from a script, or as a Python function.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use loopwright::core::ToolSpec;
use loopwright::model::{self, Deltas, Name, Repair, Request};
use loopwright::testing::Scripted;
use loopwright::{CancellationToken, Error, Failure, FailureKind, Message, Part, Result, async_trait};
use loopwright_config::{Home, Setting, Settings, Source, models};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::bridge::{Bridge, Callee, blocking};
use crate::host::{Function, Host, Reply};
use crate::json::{parse, usage};
use crate::per_process::PerProcess;

/// The process that has loaded a local model. Its pool of threads is global, and no fork has a copy of those.
static WITH_A_LOCAL_MODEL: OnceLock<u32> = OnceLock::new();

type AnyModel = Arc<dyn model::Model>;

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Model(Arc<Kind>);

enum Kind {
    Named(Named, PerProcess<AnyModel>),
    Scripted(Scripted),
    Function { name: String, function: Function, host: Callee },
}

#[derive(Clone, Deserialize)]
struct Named {
    /// Without one, it is chosen as the command would.
    name: Option<String>,
    base_url: Option<String>,
    api_key: Option<String>,
    temperature: Option<f64>,
    headers: BTreeMap<String, String>,
    extra_body: Option<serde_json::Map<String, Value>>,
}

#[derive(Deserialize)]
struct Asked {
    system: String,
    messages: Vec<Arc<Message>>,
    tools: Vec<ToolSpec>,
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn named(spec: &[u8]) -> PyResult<Self> {
        let named: Named = parse(spec)?;
        named.check().map_err(usage)?;
        Ok(Self(Kind::Named(named, PerProcess::default()).into()))
    }

    #[staticmethod]
    fn scripted(name: String, script: &[u8]) -> PyResult<Self> {
        let script: Vec<Result<Vec<Part>, Failure>> = parse(script)?;
        let script = script.into_iter().map(|step| step.map(|parts| model::Reply { parts, ..Default::default() }));
        Ok(Self(Kind::Scripted(script.fold(Scripted::new().named(name), Scripted::then)).into()))
    }

    #[staticmethod]
    fn function(name: String, function: &[u8], host: Callee) -> PyResult<Self> {
        Ok(Self(Kind::Function { name, function: parse(function)?, host }.into()))
    }

    /// What a scripted model has been asked.
    fn requests(&self) -> String {
        let requests = if let Kind::Scripted(model) = &*self.0 { model.requests() } else { Vec::new() };
        requests.iter().map(describe).collect::<Value>().to_string()
    }

    /// Makes one attempt, outside any run.
    fn reply(&self, asked: &[u8], done: Callee) -> PyResult<()> {
        let (Asked { system, messages, tools }, bridge, this) = (parse(asked)?, Bridge::current()?, self.clone());
        bridge.spawn(done, async move {
            let model: AnyModel = Arc::new(Repair::new(this.get(bridge).await?));
            let model::Profile { window, max_output: max_output_tokens, .. } = model.profile().await;
            let request = Request { system, messages, tools, window, max_output_tokens, ..Request::default() };
            let replied = model.reply(&request, &Deltas::ignore()).await;
            Ok(replied.map(|reply| reply.parts).map_err(|failure| (failure.likely_cause(), failure.message)))
        });
        Ok(())
    }
}

impl Model {
    pub async fn get(&self, bridge: &'static Bridge) -> Result<AnyModel> {
        Ok(match &*self.0 {
            Kind::Named(named, model) => model.get(bridge, named.connect(bridge)).await?,
            Kind::Scripted(model) => Arc::new(model.clone()),
            Kind::Function { name, function, host } => {
                let host = Host::new(bridge, host.clone(), CancellationToken::new());
                Arc::new(FunctionModel { name: name.clone(), function: *function, host })
            }
        })
    }
}

impl Named {
    /// Refuses what is wrong whatever the keys are, since those may be set later.
    fn check(&self) -> loopwright_config::Result<()> {
        self.options().iter().try_for_each(Setting::check)?;
        self.variables()?;
        let has_options = self.temperature.is_some() || self.extra_body.is_some() || !self.headers.is_empty();
        if has_options && matches!(self.name.as_deref().map(Name::parse), Some(Ok(Name::Local(_)))) {
            return Err(loopwright_config::Error::usage(
                "a local model takes no headers or extra_body, and its temperature is an option of a task",
            ));
        }
        let Some((name, Err(unknown))) = self.name.as_ref().map(|name| (name, Name::parse(name))) else {
            return Ok(());
        };
        let provider = name.split(':').next().unwrap_or_default().trim().to_lowercase();
        if models::own_providers(&self.settings()?).contains(&provider) { Ok(()) } else { Err(unknown.into()) }
    }

    async fn connect(&self, bridge: &'static Bridge) -> Result<AnyModel> {
        let connected = async {
            let this = self.clone();
            let settings = blocking(move || this.settings()).await?;
            let name = match &self.name {
                Some(name) => name.clone(),
                None => models::choose(&settings).await?.name,
            };
            let is_local = matches!(Name::parse(&name), Ok(Name::Local(_)));
            if is_local && *WITH_A_LOCAL_MODEL.get_or_init(std::process::id) != std::process::id() {
                return Err(loopwright_config::Error::usage(
                    "a local model was used before this process was forked; use it only after the fork",
                ));
            }
            blocking(move || models::connect(&name, &settings, &|text| bridge.warn(text))).await
        };
        connected.await.map_err(|error| Error::Usage(error.message))
    }

    /// With an address or a key of the program's own, no file is read: none may send that key elsewhere.
    fn settings(&self) -> loopwright_config::Result<Settings> {
        let (variables, options) = (self.variables()?, self.options());
        match Home::find() {
            Ok(_) if variables.is_empty() => Settings::load(options, None, None),
            // A service's user often has no home.
            home => Settings::without_files([variables, options].concat(), home.unwrap_or(Home::at(".".into()))),
        }
    }

    fn options(&self) -> Vec<Setting> {
        let headers = self.headers.iter().map(|(name, value)| ("header", format!("{name}:{value}")));
        headers
            .chain(self.temperature.map(|temperature| ("temperature", temperature.to_string())))
            .chain(self.extra_body.as_ref().map(|fields| ("extra_body", json!(fields).to_string())))
            .chain([("other_agents", false.to_string())])
            .map(|(name, value)| Setting::new(name, value, Source::Flag))
            .collect()
    }

    fn variables(&self) -> Result<Vec<Setting>> {
        if self.base_url.is_none() && self.api_key.is_none() {
            return Ok(Vec::new());
        }
        let Some(Name::Remote(provider, _)) = self.name.as_deref().map(Name::parse).transpose()? else {
            return Err(Error::Usage("base_url and api_key need a model on a server, such as openai-chat:NAME".into()));
        };
        if self.api_key.is_some() && provider.key_variables.is_empty() {
            return Err(Error::Usage(format!("{} takes no api_key; put yours in headers", provider.name)));
        }
        let address = self.base_url.as_ref().map(|address| (&provider.base_url_variable, address));
        let variables = address.into_iter().chain(provider.key_variables.first().zip(self.api_key.as_ref()));
        Ok(variables.map(|(name, value)| Setting::new(*name, value, Source::Flag)).collect())
    }
}

struct FunctionModel {
    name: String,
    function: Function,
    host: Host,
}

#[async_trait]
impl model::Model for FunctionModel {
    fn name(&self) -> &str {
        &self.name
    }

    async fn reply(&self, request: &Request, deltas: &Deltas) -> Result<model::Reply, Failure> {
        let parts = match self.host.call(self.function, json!([describe(request)]), None).await {
            Reply::<Result<Vec<Part>, Failure>>::Returned(replied) => replied?,
            Reply::Retry(why) => return Err(Failure::new(FailureKind::Transient, why)),
            Reply::Failed(why) => return Err(Failure::new(FailureKind::Permanent, why)),
            Reply::Aborted => return Err(Failure::new(FailureKind::Permanent, "the model's function gave no reply")),
        };
        deltas.text(&Part::text_of(&parts));
        Ok(model::Reply { parts, ..Default::default() })
    }
}

fn describe(request: &Request) -> Value {
    json!({"system": request.system_text(), "messages": request.messages, "tools": request.tools})
}
