//! Journals, and what can be asked of one.

use std::path::PathBuf;
use std::sync::Arc;

use loopwright::journal::Rewound;
use loopwright::{Error, Result, testing};
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::bridge::{Bridge, Callee, blocking};
use crate::json::{parse, usage};
use crate::per_process::PerProcess;

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Journal(Arc<Place>);

enum Place {
    /// It holds no connection, so a fork's child can go on with its copy.
    Memory(loopwright::Journal),
    Folder(PathBuf, PerProcess<loopwright::Journal>),
    Postgres(String, PerProcess<loopwright::Journal>),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Query {
    Runs,
    Abandoned,
    Waiting,
    Events { run_id: String },
    Delete { run_id: String },
    Fork { run_id: String, step: u64, new_id: Option<String> },
    Rewind { run_id: String, step: u64 },
    CrashAfter { events: u32 },
}

#[pymethods]
impl Journal {
    #[staticmethod]
    fn in_memory() -> PyResult<Self> {
        Ok(Self(Place::Memory(loopwright::Journal::in_memory().map_err(usage)?).into()))
    }

    #[staticmethod]
    fn in_folder(folder: PathBuf) -> Self {
        Self(Place::Folder(folder, PerProcess::default()).into())
    }

    #[staticmethod]
    fn in_postgres(url: String) -> Self {
        Self(Place::Postgres(url, PerProcess::default()).into())
    }

    fn ask(&self, query: &[u8], done: Callee) -> PyResult<()> {
        let (query, bridge, this) = (parse::<Query>(query)?, Bridge::current()?, self.clone());
        bridge.spawn(done, async move { query.put_to(this.get(bridge).await?).await });
        Ok(())
    }

    /// Prepares for a fork.
    fn disconnect(&self) {
        if let Place::Folder(_, journal) = &*self.0 {
            journal.made().iter().for_each(|journal| journal.store().disconnect());
        }
    }
}

impl Journal {
    pub async fn get(&self, bridge: &'static Bridge) -> Result<loopwright::Journal> {
        match &*self.0 {
            Place::Memory(journal) => Ok(journal.clone()),
            Place::Folder(folder, journal) => {
                let folder = folder.clone();
                journal.get(bridge, blocking(move || loopwright::Journal::open(folder))).await
            }
            Place::Postgres(url, journal) => journal.get(bridge, loopwright::Journal::postgres(url)).await,
        }
    }
}

impl Query {
    async fn put_to(self, journal: loopwright::Journal) -> Result<Value> {
        match self {
            Self::Runs => to_json(blocking(move || journal.runs()).await?),
            Self::Abandoned => to_json(journal.abandoned().await?),
            Self::Waiting => to_json(journal.waiting().await?),
            Self::Events { run_id } => to_json(journal.load(&run_id).await?),
            Self::Delete { run_id } => to_json(journal.remove(&run_id).await?),
            Self::Fork { run_id, step, new_id } => {
                to_json(blocking(move || journal.fork(&run_id, step, new_id.as_deref())).await?)
            }
            Self::Rewind { run_id, step } => Ok(rewound(blocking(move || journal.rewind(&run_id, step)).await?)),
            Self::CrashAfter { events } => {
                testing::crash_after(&journal, events);
                Ok(Value::Null)
            }
        }
    }
}

fn to_json(value: impl Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(|error| Error::Usage(error.to_string()))
}

fn rewound(Rewound { restored, removed, uncertain, conflicts, gaps, .. }: Rewound) -> Value {
    let shown = |paths: Vec<PathBuf>| paths.iter().map(|path| path.display().to_string()).collect::<Value>();
    let conflicts: Value = conflicts.into_iter().map(|(path, why)| (path.display().to_string(), why)).collect();
    json!({
        "restored": shown(restored), "removed": shown(removed), "uncertain": shown(uncertain),
        "conflicts": conflicts, "gaps": gaps,
    })
}
