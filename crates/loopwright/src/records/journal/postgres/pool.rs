//! Connections, on a thread of their own. A query is tried again while the database is away, so each must bear that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio_postgres::config::Host;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::base::error::{Error, Result};
use crate::base::text::{one_line, with_causes};

const LONGEST_ATTEMPT: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(200);
/// How the codes of errors start that may heal: the connection, a shutdown, too many clients, a deadlock, a failover.
const MAY_HEAL: [&str; 5] = ["08", "57P", "53300", "40", "25006"];

/// With their types given, a query needs no prepared statement, so it takes one round trip and passes any pooler.
pub(super) type Values = Vec<(Box<dyn ToSql + Send + Sync>, Type)>;

pub(super) trait Value: ToSql + Send + Sync + 'static {
    const TYPE: Type;
}

macro_rules! types {
    ($($rust:ty => $sql:ident),*) => { $(impl Value for $rust { const TYPE: Type = Type::$sql; })* };
}
types!(String => TEXT, i64 => INT8, f64 => FLOAT8, bool => BOOL, Vec<String> => TEXT_ARRAY, Vec<i64> => INT8_ARRAY);

impl<T: Value> Value for Option<T> {
    const TYPE: Type = T::TYPE;
}

pub(super) fn typed<T: Value>(value: T) -> (Box<dyn ToSql + Send + Sync>, Type) {
    (Box::new(value), T::TYPE)
}

macro_rules! values {
    ($($value:expr),*) => { vec![$(typed($value)),*] };
}
pub(super) use values;

pub(super) struct Pool {
    pub name: String,
    pub runtime: Handle,
    config: Config,
    tls: MakeRustlsConnect,
    idle: Mutex<Vec<Client>>,
    turns: Semaphore,
    patience: Duration,
    /// Dropping it ends the thread.
    _alive: oneshot::Sender<()>,
}

pub(super) struct Failure {
    pub message: String,
    may_heal: bool,
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            // Its detail can quote a row.
            Some(error) => {
                let may_heal = MAY_HEAL.iter().any(|start| error.code().code().starts_with(start));
                Self { message: error.message().to_owned(), may_heal }
            }
            None => Self { message: with_causes(&error), may_heal: true },
        }
    }
}

impl Pool {
    pub fn start(url: &str, connections: usize, patience: Duration) -> Result<Arc<Self>> {
        let (mut config, tls) = super::tls::configure(url)?;
        if config.get_application_name().is_none() {
            config.application_name("loopwright");
        }
        let no_thread = |error| Error::usage(format!("cannot start a thread for Postgres: {error}"));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(no_thread)?;
        let (handle, (_alive, ended)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new()
            .name("loopwright-postgres".into())
            .spawn(move || runtime.block_on(ended))
            .map_err(no_thread)?;
        let (name, idle, turns) = (name_of(&config), Mutex::default(), Semaphore::new(connections));
        Ok(Arc::new(Self { name, runtime: handle, config, tls, idle, turns, patience, _alive }))
    }

    pub async fn query(self: &Arc<Self>, query: &str, values: Values) -> Result<Vec<Row>> {
        self.query_patiently(query, values, self.patience).await
    }

    /// For the start, where a database that is away more likely has a wrong address.
    pub async fn query_once(self: &Arc<Self>, query: &str) -> Result<Vec<Row>> {
        self.query_patiently(query, Vec::new(), Duration::ZERO).await
    }

    /// It starts at once, and goes on if the future is dropped.
    pub fn query_patiently(
        self: &Arc<Self>,
        query: &str,
        values: Values,
        patience: Duration,
    ) -> impl Future<Output = Result<Vec<Row>>> + use<> {
        let (pool, query, began) = (self.clone(), query.to_owned(), Instant::now());
        self.on_its_thread(async move {
            let _turn = pool.turns.acquire().await;
            loop {
                let mut connection = pool.idle.lock().pop();
                let is_old = connection.is_some();
                let done = pool.attempt(&mut connection, &query, &values).await;
                pool.idle.lock().extend(connection);
                match done {
                    // A connection that was idle may have died long ago.
                    Err(failure) if failure.may_heal && is_old => {}
                    Err(failure) if failure.may_heal && began.elapsed() < patience => tokio::time::sleep(PAUSE).await,
                    done => return done,
                }
            }
        })
    }

    pub async fn execute_script(self: &Arc<Self>, script: String) -> Result<()> {
        let pool = self.clone();
        self.on_its_thread(within_the_limit(async move { Ok(pool.connect().await?.batch_execute(&script).await?) }))
            .await
    }

    pub async fn pause(&self, time: Duration) {
        let _ = self.runtime.spawn(async move { tokio::time::sleep(time).await }).await;
    }

    /// One try, on the pool's thread. A connection that fails is given up.
    pub async fn attempt(
        &self,
        connection: &mut Option<Client>,
        query: &str,
        values: &Values,
    ) -> Result<Vec<Row>, Failure> {
        within_the_limit(async {
            let client = match connection.take() {
                Some(client) => client,
                None => self.connect().await?,
            };
            let values =
                Vec::from_iter(values.iter().map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone())));
            let rows = client.query_typed(query, &values).await?;
            *connection = Some(client);
            Ok(rows)
        })
        .await
    }

    async fn connect(&self) -> Result<Client, Failure> {
        let (client, connection) = self.config.connect(self.tls.clone()).await?;
        self.runtime.spawn(connection);
        Ok(client)
    }

    fn on_its_thread<T: Send + 'static, W: Future<Output = Result<T, Failure>> + Send + 'static>(
        self: &Arc<Self>,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W> {
        let (pool, running) = (self.clone(), self.runtime.spawn(work));
        async move {
            let done =
                running.await.unwrap_or_else(|crash| Err(Failure { message: crash.to_string(), may_heal: false }));
            done.map_err(|Failure { message, may_heal }| {
                let advice = if may_heal {
                    "check that it runs, and its address"
                } else {
                    "check the user, its rights and the database"
                };
                pool.problem(format!("{}; {advice}", one_line(&message, 300)))
            })
        }
    }

    pub fn problem(&self, problem: String) -> Error {
        Error::Store { path: self.name.clone().into(), problem }
    }
}

async fn within_the_limit<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let silent = |_| Err(Failure { message: format!("no reply in {LONGEST_ATTEMPT:?}"), may_heal: true });
    tokio::time::timeout(LONGEST_ATTEMPT, work).await.unwrap_or_else(silent)
}

fn name_of(config: &Config) -> String {
    let host = config.get_hosts().first().map(|host| match host {
        Host::Tcp(name) => name.clone(),
        #[cfg(unix)]
        Host::Unix(folder) => folder.display().to_string(),
    });
    let port = config.get_ports().first().map(|port| format!(":{port}")).unwrap_or_default();
    format!(
        "the Postgres database {} at {}{port}",
        config.get_dbname().or(config.get_user()).unwrap_or_default(),
        host.unwrap_or_default()
    )
}
