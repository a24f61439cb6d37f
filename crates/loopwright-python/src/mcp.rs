//! An agent's MCP servers.

use std::path::PathBuf;
use std::sync::Arc;

use loopwright::Result;
use loopwright::mcp::{self, Entry};
use loopwright_config::files;
use pyo3::prelude::*;
use serde_json::Value;

use crate::bridge::{Bridge, Callee};
use crate::json::{parse, usage};
use crate::per_process::PerProcess;

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Servers(Arc<(Vec<Entry>, PathBuf, PerProcess<mcp::Servers>)>);

#[pymethods]
impl Servers {
    /// Takes `{"mcpServers": …}`, or the path of a file with that. It starts nothing yet.
    #[new]
    fn new(json: &[u8], workspace: PathBuf) -> PyResult<Self> {
        let variable = |name: &str| match name {
            "workspaceFolder" => Some(workspace.display().to_string()),
            _ => std::env::var(name).ok().filter(|value| !value.is_empty()),
        };
        let json = match parse(json)? {
            Value::String(path) => {
                files::read_text(path.as_ref()).and_then(|text| files::parse_json(path, &text)).map_err(usage)?
            }
            json => json,
        };
        let mut problems = Vec::new();
        let mut entries = Entry::parse_all(&json, &variable, &mut problems).map_err(usage)?;
        // Nobody reads a program's warnings, so it must not go on without a server unless it has said so.
        entries.iter_mut().for_each(|entry| entry.is_required = json["mcpServers"][&entry.name]["required"] != false);
        match problems.is_empty() {
            true => Ok(Self(Arc::new((entries, workspace, PerProcess::default())))),
            false => Err(usage(problems.join("; "))),
        }
    }

    fn close(&self, done: Callee) -> PyResult<()> {
        let started = self.0.2.made();
        Bridge::current()?.spawn(done, async move {
            started.unwrap_or_default().close().await;
            Ok(())
        });
        Ok(())
    }
}

impl Servers {
    pub fn is_empty(&self) -> bool {
        self.0.0.is_empty()
    }

    pub async fn get(&self, bridge: &'static Bridge) -> Result<mcp::Servers> {
        let (entries, folder, servers) = &*self.0;
        let connect = async {
            let (options, mut problems) = (mcp::Options { folder: folder.clone(), ..Default::default() }, Vec::new());
            let connected = mcp::Servers::connect(entries.clone(), options, &mut problems).await;
            problems.iter().for_each(|problem| bridge.warn(problem));
            connected
        };
        servers.get(bridge, connect).await
    }
}
