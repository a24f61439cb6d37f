//! Leases. A process says now and then that it is alive, once for all the runs that it holds.
//!
//! A process that is frozen does not know it, so no write trusts the process: each checks its lease in the database.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::pool::{Pool, Values, typed, values};
use super::sql;
use crate::base::error::{Error, Result};
use crate::records::journal::Journal;
use crate::records::journal::store::{EventId, Lease, StoredRun, Write};

/// This process, as the holder of leases.
pub(super) struct Holder {
    pool: Arc<Pool>,
    id: String,
    lease_time: Duration,
    /// The latest token, and those in use.
    tokens: Mutex<(i64, HashSet<i64>)>,
    /// A process that only reads writes nothing, so the heartbeat starts with the first lease.
    heartbeat: tokio::sync::OnceCell<()>,
}

impl Holder {
    pub fn new(pool: Arc<Pool>, lease_time: Duration) -> Arc<Self> {
        let (tokens, heartbeat) = Default::default();
        Arc::new(Self { pool, id: Journal::new_id(), lease_time, tokens, heartbeat })
    }

    pub async fn lease(self: Arc<Self>, run: &str) -> Result<Arc<dyn Lease>> {
        let start = || async {
            self.pool.query(sql::HEARTBEAT, self.sign_of_life()).await?;
            self.pool.runtime.spawn(beat(Arc::downgrade(&self), self.lease_time / 5));
            Ok::<_, Error>(())
        };
        self.heartbeat.get_or_try_init(start).await?;
        let token = {
            let (latest, in_use) = &mut *self.tokens.lock();
            *latest += 1;
            in_use.insert(*latest);
            *latest
        };
        // Made first, so that it is let go even if the reply never comes.
        let lease = PostgresLease { holder: self, run: run.to_owned(), token, writes: 0.into(), is_over: false.into() };
        if lease.holder.pool.query(&sql::take_lease(), lease.key()).await?.is_empty() {
            lease.is_over.store(true, Ordering::Relaxed);
            return Err(Error::Busy(run.to_owned()));
        }
        Ok(Arc::new(lease))
    }

    fn sign_of_life(&self) -> Values {
        let (latest, in_use) = &*self.tokens.lock();
        values![self.id.clone(), self.lease_time.as_secs_f64(), *latest, Vec::from_iter(in_use.iter().copied())]
    }
}

/// It has a connection of its own, so that it never queues behind the runs' work.
async fn beat(holder: Weak<Holder>, pause: Duration) {
    let mut connection = None;
    loop {
        tokio::time::sleep(pause).await;
        let Some(holder) = holder.upgrade() else { return };
        if let Err(failure) = holder.pool.attempt(&mut connection, sql::HEARTBEAT, &holder.sign_of_life()).await {
            tracing::warn!(error = failure.message, "the leases could not be renewed");
        }
    }
}

struct PostgresLease {
    holder: Arc<Holder>,
    run: String,
    token: i64,
    writes: AtomicI64,
    is_over: AtomicBool,
}

impl PostgresLease {
    fn key(&self) -> Values {
        values![self.run.clone(), self.holder.id.clone(), self.token]
    }
}

#[async_trait]
impl Lease for PostgresLease {
    async fn write(&self, Write { run, after, events, leaves_a_branch, read_mail, .. }: Write) -> Result<EventId> {
        let (pool, number) = (&self.holder.pool, self.writes.fetch_add(1, Ordering::Relaxed) + 1);
        let numbered = |more: Values| self.key().into_iter().chain(values![number]).chain(more).collect();
        let (StoredRun { info, family, head }, big) = (run, |count: u64| i64::try_from(count).unwrap_or(i64::MAX));
        let change = values![
            after,
            events,
            head.filter(|_| leaves_a_branch),
            read_mail,
            family,
            info.parent.clone(),
            info.workspace.to_string_lossy().into_owned(),
            info.title.clone(),
            info.status_word(),
            info.is_waiting,
            big(info.steps),
            big(info.tokens),
            info.cost_usd,
            big(info.updated)
        ];
        let mut written = pool.query(sql::WRITE, numbered(change)).await?;
        if written.is_empty() {
            written = pool.query(sql::WRITTEN, numbered(values![])).await?;
        }
        written.first().map(|row| row.get(0)).ok_or_else(|| Error::Lost(self.run.clone()))
    }

    async fn is_held(&self) -> bool {
        let Holder { pool, lease_time, .. } = &*self.holder;
        for _ in 0..50 {
            let asked = Instant::now();
            match pool.query(sql::IS_HELD, self.key()).await.as_deref() {
                Ok([row]) if row.get(0) && asked.elapsed() < *lease_time / 4 => return true,
                // It is still ours, and will be safely so after the next heartbeat.
                Ok([_]) => pool.pause(*lease_time / 10).await,
                _ => break,
            }
        }
        false
    }

    async fn release(&self) {
        self.is_over.store(true, Ordering::Relaxed);
        // If this fails, the next heartbeat does it.
        let _ = self.holder.pool.query_patiently(sql::RELEASE, self.key(), Duration::ZERO).await;
    }
}

impl Drop for PostgresLease {
    fn drop(&mut self) {
        self.holder.tokens.lock().1.remove(&self.token);
        if !*self.is_over.get_mut() {
            drop(self.holder.pool.query_patiently(sql::RELEASE, self.key(), Duration::ZERO));
        }
    }
}
