//! An agent's MCP servers.

use std::path::PathBuf;
use std::sync::Arc;

use loopwright::Result;
use loopwright::mcp::{self, Entry};
use pyo3::prelude::*;

use crate::bridge::Bridge;
use crate::json::{parse, usage};
use crate::per_process::PerProcess;

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Servers(Arc<(Vec<Entry>, PathBuf, PerProcess<mcp::Servers>)>);

#[pymethods]
impl Servers {
    /// Takes `{"mcpServers": …}`, and starts nothing yet.
    #[new]
    fn new(json: &[u8], workspace: PathBuf) -> PyResult<Self> {
        let variable = |name: &str| match name {
            "workspaceFolder" => Some(workspace.display().to_string()),
            _ => std::env::var(name).ok().filter(|value| !value.is_empty()),
        };
        let mut problems = Vec::new();
        let entries = Entry::parse_all(&parse(json)?, &variable, &mut problems).map_err(usage)?;
        match problems.is_empty() {
            true => Ok(Self(Arc::new((entries, workspace, PerProcess::default())))),
            false => Err(usage(problems.join("; "))),
        }
    }

    fn close(&self, done: Py<PyAny>) -> PyResult<()> {
        let started = self.0.2.made();
        Bridge::current()?.spawn(done, async move {
            started.unwrap_or_default().close().await;
            Ok(())
        });
        Ok(())
    }
}

impl Servers {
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
