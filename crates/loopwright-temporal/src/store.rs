//! The object storage that all workers share.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use loopwright::replica::Depot;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;

/// Where tasks, events and workspaces are kept. Nothing in it is ever changed: a name stands for its content.
///
/// Each run has an area of its own, `runs/NAMESPACE/RUN/…`, which holds its sub-agents too.
#[derive(Clone)]
pub struct Store(Arc<dyn ObjectStore>);

impl Store {
    /// A folder, or `s3://BUCKET/PREFIX` with the usual `AWS_*` variables.
    pub fn open(place: &str) -> Result<Self> {
        let open = || -> Result<Arc<dyn ObjectStore>> {
            if place.contains("://") {
                let variables = std::env::vars().filter(|(name, _)| name.starts_with("AWS_"));
                let options = variables.map(|(name, value)| (name.to_lowercase(), value));
                let (store, prefix) = object_store::parse_url_opts(&url::Url::parse(place)?, options)?;
                return Ok(Arc::new(PrefixStore::new(store, prefix)));
            }
            loopwright::storage::private_folder(place.as_ref())?;
            Ok(Arc::new(LocalFileSystem::new_with_prefix(place)?.with_fsync(true).with_automatic_cleanup(true)))
        };
        open().map(Self).with_context(|| format!("cannot open the store {place}; name a folder or s3://BUCKET/PREFIX"))
    }

    pub(crate) fn within(&self, area: &Option<String>) -> Self {
        area.as_ref().map_or(self.clone(), |area| Self(Arc::new(PrefixStore::new(self.0.clone(), area.as_str()))))
    }

    /// Deletes all that it holds.
    pub(crate) async fn clear(&self) -> Result<()> {
        let paths = self.0.list(None).map_ok(|object| object.location).try_collect::<Vec<_>>().await?;
        let deleted = self.0.delete_stream(futures::stream::iter(paths).map(Ok).boxed()).try_collect::<Vec<_>>();
        deleted.await.map(drop).context("cannot delete from the store")
    }

    /// The names of the areas in it.
    pub(crate) async fn areas(&self) -> Result<Vec<String>> {
        let listed = self.0.list_with_delimiter(None).await.context("cannot list the store")?;
        let decoded = |name: &str| url::form_urlencoded::parse(name.as_bytes()).map(|(name, _)| name).collect();
        Ok(listed.common_prefixes.iter().filter_map(|path| path.filename()).map(decoded).collect())
    }

    /// Whether nothing has been written to it for this long.
    pub(crate) async fn has_rested(&self, time: Duration) -> Result<bool> {
        let is_old = |object: object_store::ObjectMeta| {
            std::future::ready(SystemTime::from(object.last_modified).elapsed().unwrap_or_default() >= time)
        };
        self.0.list(None).try_all(is_old).await.context("cannot list the store")
    }

    fn path(name: &str) -> object_store::path::Path {
        format!("{}/{name}", name.get(..2).unwrap_or_default()).into()
    }

    pub(crate) async fn get(&self, name: &str) -> Result<Vec<u8>> {
        let read = async { self.0.get(&Self::path(name)).await?.bytes().await };
        Ok(read.await.context("cannot read from the store; all workers and clients must name the same one, and the run must not be deleted")?.into())
    }

    pub(crate) async fn put(&self, name: &str, content: Vec<u8>) -> Result<()> {
        self.0.put(&Self::path(name), content.into()).await.map(drop).context("cannot write to the store")
    }

    pub(crate) async fn load<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        Ok(serde_json::from_slice(&self.get(name).await?)?)
    }

    /// Gives its name.
    pub(crate) async fn save(&self, value: &impl Serialize) -> Result<String> {
        let json = serde_json::to_vec(value)?;
        let name = fingerprint(&json);
        self.put(&name, json).await.map(|()| name)
    }

    /// Does `work` on a thread that may block, with this store as its depot.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Depot) -> T + Send + 'static,
    ) -> Result<T> {
        let depot = Blocking(self.clone(), Handle::current());
        Ok(tokio::task::spawn_blocking(move || work(&depot)).await?)
    }
}

pub(crate) fn fingerprint(content: &[u8]) -> String {
    blake3::hash(content).to_hex()[..32].to_owned()
}

struct Blocking(Store, Handle);

impl Depot for Blocking {
    fn get(&self, name: &str) -> io::Result<Vec<u8>> {
        self.1.block_on(self.0.get(name)).map_err(|error| io::Error::other(format!("{error:#}")))
    }

    fn put(&self, name: &str, content: Vec<u8>) -> io::Result<()> {
        self.1.block_on(self.0.put(name, content)).map_err(|error| io::Error::other(format!("{error:#}")))
    }
}
