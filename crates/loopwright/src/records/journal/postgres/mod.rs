//! The store in Postgres, for any number of machines.
//!
//! Each change is one statement, so no process holds a transaction open, and one that freezes blocks nobody.

mod lease;
mod pool;
mod sql;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio_postgres::Row;

use super::FORMAT;
use super::store::{Branch, EventId, Filter, Lease, RunInfo, Store, StoredEvent, StoredMail, StoredRun};
use crate::base::error::{Error, Result};
use crate::records::journal::Journal;
use lease::Holder;
use pool::{Pool, typed, values};

/// How to reach a journal in Postgres, version 12 or later.
///
/// Its tables have names that start with `loopwright_`, and are made at first use, in the first schema of the search
/// path. It has a thread of its own, so that a busy runtime does not cost it its leases.
#[derive(Clone)]
#[must_use]
pub struct Postgres {
    url: String,
    connections: usize,
    lease_time: Duration,
    patience: Duration,
}

impl Postgres {
    /// `url` is as for `psql`: `postgres://USER:PASSWORD@HOST/DATABASE?sslmode=verify-full`.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), connections: 8, lease_time: Duration::from_secs(15), patience: Duration::from_secs(30) }
    }

    /// Sets the most connections for queries. The default is 8, and one more keeps the leases.
    pub fn connections(self, most: usize) -> Self {
        Self { connections: most.max(1), ..self }
    }

    /// Sets how long a process may be silent before its runs can be taken over. The default is 15 seconds.
    pub fn lease_time(self, time: Duration) -> Self {
        Self { lease_time: time.max(Duration::from_millis(100)), ..self }
    }

    /// Sets how long a query is tried again while the database is away. The default is 30 seconds.
    pub fn patience(self, time: Duration) -> Self {
        Self { patience: time, ..self }
    }

    /// Connects, and makes the tables if need be. Give the store to [`Journal::new`].
    pub async fn connect(self) -> Result<impl Store> {
        let pool = Pool::start(&self.url, self.connections, self.patience)?;
        if pool.query_once(sql::HAS_TABLES).await?.is_empty() {
            pool.execute_script(sql::tables()).await?;
        }
        let format: Option<i32> = pool.query_once(sql::FORMAT).await?.first().map(|row| row.get(0));
        if format != Some(FORMAT.cast_signed()) {
            let format = format.unwrap_or_default();
            return Err(
                pool.problem(format!("it has format {format}, and this version has {FORMAT}; upgrade loopwright"))
            );
        }
        Ok(Connected { holder: Holder::new(pool.clone(), self.lease_time), pool })
    }

    /// As [`connect`](Self::connect), for code that is not async.
    pub fn connect_and_wait(self) -> Result<impl Store> {
        crate::base::blocking::wait(self.connect())
    }
}

struct Connected {
    pool: Arc<Pool>,
    holder: Arc<Holder>,
}

impl Connected {
    async fn read<T>(
        &self,
        query: &str,
        values: pool::Values,
        read: fn(&Row) -> Result<T, tokio_postgres::Error>,
    ) -> Result<Vec<T>> {
        let rows = self.pool.query(query, values).await?;
        let unreadable = |error| -> Error {
            self.pool.problem(format!("its tables are not loopwright's ({error}); use another schema"))
        };
        rows.iter().map(read).collect::<Result<_, _>>().map_err(unreadable)
    }
}

#[async_trait]
impl Store for Connected {
    fn name(&self) -> &str {
        &self.pool.name
    }

    async fn lease(&self, run: &str) -> Result<Arc<dyn Lease>> {
        self.holder.clone().lease(run).await
    }

    async fn is_leased(&self, run: &str) -> Result<bool> {
        Ok(!self.pool.query(&sql::is_leased(), values![run.to_owned()]).await?.is_empty())
    }

    async fn runs(&self, filter: Filter) -> Result<Vec<StoredRun>> {
        let query = sql::runs(&filter);
        let number = |number: usize| i64::try_from(number).unwrap_or(i64::MAX);
        let values = match filter {
            Filter::Id(text) | Filter::Parent(text) | Filter::Family(text) => values![text],
            Filter::Search(words, places) => {
                values![words.replace('\0', ""), number(places.len()), number(places.start)]
            }
            Filter::Waiting | Filter::Abandoned => values![],
        };
        self.read(&query, values, run_in).await
    }

    async fn events(&self, head: EventId, most: usize) -> Result<Vec<StoredEvent>> {
        let read = |row: &Row| Ok(StoredEvent { id: row.try_get(0)?, parent: row.try_get(1)?, body: row.try_get(2)? });
        self.read(sql::EVENTS, values![head, i64::try_from(most).unwrap_or(i64::MAX)], read).await
    }

    async fn branches(&self, run: &str) -> Result<Vec<Branch>> {
        let read = |row: &Row| Ok(Branch { head: row.try_get(0)?, left_for: row.try_get(1)? });
        self.read(sql::BRANCHES, values![run.to_owned()], read).await
    }

    async fn remove(&self, runs: &[String], events: &[EventId]) -> Result<()> {
        self.pool.query(sql::REMOVE, values![runs.to_vec(), events.to_vec()]).await.map(drop)
    }

    async fn post(&self, run: &str, body: &str) -> Result<()> {
        // The key keeps a second try from adding it again.
        self.pool.query(sql::POST, values![run.to_owned(), body.to_owned(), Journal::new_id()]).await.map(drop)
    }

    async fn mail(&self, run: Option<&str>) -> Result<Vec<StoredMail>> {
        let read = |row: &Row| Ok(StoredMail { id: row.try_get(0)?, run: row.try_get(1)?, body: row.try_get(2)? });
        self.read(sql::MAIL, values![run.map(str::to_owned)], read).await
    }

    async fn check(&self) -> Result<()> {
        self.pool.query_once(sql::FORMAT).await.map(drop)
    }
}

fn run_in(row: &Row) -> Result<StoredRun, tokio_postgres::Error> {
    let count = |column| row.try_get(column).map(i64::unsigned_abs);
    let info = RunInfo {
        id: row.try_get("id")?,
        workspace: row.try_get::<_, String>("workspace")?.into(),
        title: row.try_get("title")?,
        status: RunInfo::status_from(row.try_get("status")?),
        is_waiting: row.try_get("waiting")?,
        steps: count("steps")?,
        tokens: count("tokens")?,
        cost_usd: row.try_get("cost_usd")?,
        updated: count("updated")?,
        parent: row.try_get("parent")?,
    };
    Ok(StoredRun { info, family: row.try_get("family")?, head: row.try_get("head")? })
}
