//! Downloads into the cache that all Hugging Face clients share, in its layout and under its locks.
//!
//! ```text
//! models--OWNER--NAME/refs/main              the commit in use
//!                     blobs/ETAG             a file's content
//!                     snapshots/COMMIT/FILE  a link to its blob
//!                     .no_exist/COMMIT/FILE  a note that there is no such file
//! ```
//!
//! The hf-hub crate would not resume a broken download, nor check its hash.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use reqwest::blocking::Response;
use reqwest::{Method, StatusCode};
use sha2::{Digest, Sha256};

use super::listing::{Listing, PREFERRED, with_tag};
use super::lock::lock;
use super::transfer::{read_chunk, request};
use super::{CONFIG, read_json};
use crate::error::{Result, proceed};
use crate::options::{OnProgress, is_plain_name, is_repo_name};
use crate::{Error, Hub, Progress};

/// Requests for one file before a download that keeps breaking off is given up.
const ATTEMPTS: usize = 4;

const BRANCH: &str = "main";
const MAX_LISTING: usize = 1 << 24;

/// One commit of a repository. Once cached it stays in use, so that a start needs no network.
pub(super) struct Snapshot {
    pub root: PathBuf,
    pub commit: String,
    repo: String,
    hub: Hub,
}

/// What the hub says of a file.
struct Remote<'a> {
    name: &'a str,
    commit: String,
    etag: String,
    size: u64,
}

impl Snapshot {
    /// Asks the hub nothing. Without a commit in the cache, one of the next two functions must find one.
    pub fn open(repo: &str, hub: &Hub) -> Result<Self> {
        if !is_repo_name(repo) {
            return Err(Error::NotFound(format!("{repo:?} is no repository; name one as owner/name")));
        }
        let root = hub.cache.join(folder_name(repo));
        let cached = fs::read_to_string(root.join("refs").join(BRANCH)).unwrap_or_default();
        let commit = Some(cached.trim()).filter(|commit| is_plain_name(commit)).unwrap_or(BRANCH).to_owned();
        Ok(Self { root, commit, repo: repo.to_owned(), hub: hub.clone() })
    }

    /// Whether the repository is in the transformers format.
    pub fn has_config(&mut self, on_progress: &mut OnProgress) -> Result<bool> {
        if self.commit == BRANCH {
            let Some(config) = self.describe(CONFIG, on_progress)? else { return Ok(false) };
            self.pin(config.commit)?;
        }
        Ok(self.folder().join(CONFIG).is_file() || self.download(CONFIG, on_progress)?.is_some())
    }

    /// The name of the GGUF file that `tag` asks for.
    pub fn choose_gguf(&mut self, tag: Option<&str>, on_progress: &mut OnProgress) -> Result<String> {
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        let cached: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        match with_tag(&cached, tag.unwrap_or(PREFERRED[0])) {
            Some(name) => Ok(name.to_owned()),
            None => self.listing(on_progress)?.choose(&self.repo, tag),
        }
    }

    /// Kept, so that later starts need no network.
    fn listing(&mut self, on_progress: &mut OnProgress) -> Result<Listing> {
        let saved = self.root.join("loopwright").join("listing.json");
        if let Some(listing) = read_json::<Listing>(&saved).ok().filter(|listing| listing.sha == self.commit) {
            return Ok(listing);
        }
        let (name, address) = ("the list of files", format!("api/models/{}/revision/{}", self.repo, self.commit));
        let Some(reply) = self.ask(Method::GET, name, &address, on_progress)? else {
            return Err(Error::NotFound(format!("the hub has no model {}; check the name", self.repo)));
        };
        let (mut bytes, mut body) = (Vec::new(), Some(reply));
        while let Some(response) = body.filter(|_| bytes.len() < MAX_LISTING) {
            let more;
            (more, body) = read_chunk(response, &mut || waiting_for(name, on_progress))?;
            bytes.extend(more);
        }
        let listing = serde_json::from_slice::<Listing>(&bytes).ok().filter(|listing| is_plain_name(&listing.sha));
        let listing = listing.ok_or_else(|| self.no_hub())?;
        write_atomically(&saved, &String::from_utf8_lossy(&bytes)).map_err(Error::io(&saved))?;
        self.pin(listing.sha.clone())?;
        if !listing.has(CONFIG) {
            write_atomically(&self.absence(CONFIG), "").map_err(Error::io(&self.root))?;
        }
        Ok(listing)
    }

    /// Where the note lies that there is no such file.
    fn absence(&self, name: &str) -> PathBuf {
        self.root.join(".no_exist").join(&self.commit).join(name)
    }

    fn pin(&mut self, commit: String) -> Result<()> {
        let reference = self.root.join("refs").join(BRANCH);
        self.commit = commit;
        write_atomically(&reference, &self.commit).map_err(Error::io(&reference))
    }

    pub fn folder(&self) -> PathBuf {
        self.root.join("snapshots").join(&self.commit)
    }

    /// Returns `None` if the repository has no such file.
    pub fn download(&self, name: &str, on_progress: &mut OnProgress) -> Result<Option<PathBuf>> {
        let absent = self.absence(name);
        if absent.exists() {
            return Ok(None);
        }
        let Some(remote) = self.describe(name, on_progress)? else {
            write_atomically(&absent, "").map_err(Error::io(&absent))?;
            return Ok(None);
        };
        let locks = self.hub.cache.join(".locks").join(folder_name(&self.repo));
        let _lock = lock(&locks.join(format!("{}.lock", remote.etag)), on_progress)?;
        let (path, blobs) = (self.folder().join(name), self.root.join("blobs"));
        if path.is_file() {
            return Ok(Some(path));
        }
        let blob = blobs.join(&remote.etag);
        if !blob.is_file() {
            fs::create_dir_all(&blobs).map_err(Error::io(&blobs))?;
            let partial = blobs.join(format!("{}.incomplete", remote.etag));
            self.fetch(&remote, &partial, on_progress)?;
            fs::rename(&partial, &blob).map_err(Error::io(&blob))?;
        }
        link(&blob, &remote.etag, &path).map_err(Error::io(&path))?;
        Ok(Some(path))
    }

    /// Returns `None` if the hub has nothing at `address`. `name` is what the user is told of.
    fn ask(&self, method: Method, name: &str, address: &str, on_progress: &mut OnProgress) -> Result<Option<Response>> {
        if self.hub.offline {
            return Err(Error::NotFound(format!(
                "{name} of {} is not cached and HF_HUB_OFFLINE is set; unset it to download the model",
                self.repo
            )));
        }
        let reply = request(&self.hub, method, address, 0, &mut || waiting_for(name, on_progress))?;
        if reply.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        self.check(reply.status()).map(|()| Some(reply))
    }

    fn describe<'a>(&self, name: &'a str, on_progress: &mut OnProgress) -> Result<Option<Remote<'a>>> {
        let Some(reply) = self.ask(Method::HEAD, name, &self.address(name), on_progress)? else { return Ok(None) };
        let header = |name: &str| reply.headers().get(name)?.to_str().ok();
        let describe = || {
            let etag = header("x-linked-etag").or(header("etag"))?.trim_start_matches("W/").trim_matches('"');
            let size = header("x-linked-size").or(header("content-length"))?.parse().ok()?;
            Some(Remote { name, commit: header("x-repo-commit")?.to_owned(), etag: etag.to_owned(), size })
        };
        let remote = describe().filter(|remote| is_plain_name(&remote.etag) && is_plain_name(&remote.commit));
        remote.map(Some).ok_or_else(|| self.no_hub())
    }

    fn no_hub(&self) -> Error {
        let endpoint = &self.hub.endpoint;
        Error::Network(format!("{endpoint} does not answer like a model hub; check HF_ENDPOINT and any proxy"))
    }

    /// Completes the file at `partial`, keeping what an earlier attempt left there.
    fn fetch(&self, remote: &Remote, partial: &Path, on_progress: &mut OnProgress) -> Result<()> {
        let failed = Error::io(partial);
        let mut file = File::options().create(true).append(true).open(partial).map_err(&failed)?;
        let mut done = file.metadata().map_err(&failed)?.len();
        let mut report =
            |done| proceed(on_progress(Progress::Downloading { file: remote.name, done, total: remote.size }));
        for _ in 0..ATTEMPTS {
            if done >= remote.size {
                break;
            }
            let address = self.address(remote.name);
            let reply = request(&self.hub, Method::GET, &address, done, &mut || report(done))?;
            self.check(reply.status())?;
            if done > 0 && reply.status() != StatusCode::PARTIAL_CONTENT {
                // The server ignored the range, and sends the file from its start.
                File::create(partial).map_err(&failed)?;
                done = 0;
            }
            let mut body = Some(reply);
            while let Some(response) = body.filter(|_| done <= remote.size) {
                let bytes;
                (bytes, body) = read_chunk(response, &mut || report(done))?;
                file.write_all(&bytes).map_err(&failed)?;
                done += bytes.len() as u64;
            }
        }
        if done < remote.size {
            return Err(Error::Network(format!(
                "the download of {} broke off at {done} of {} bytes; run again to resume it",
                remote.name, remote.size
            )));
        }
        // Big files are named for their SHA-256; small ones have a shorter hash of git's.
        let is_hashed = remote.etag.len() == 64;
        if done > remote.size || (is_hashed && sha256(partial, &mut || report(done))? != remote.etag) {
            fs::remove_file(partial).map_err(&failed)?;
            return Err(Error::Network(format!("{} arrived damaged; run again to download it anew", remote.name)));
        }
        file.sync_all().map_err(&failed)
    }

    fn address(&self, name: &str) -> String {
        format!("{}/resolve/{}/{name}", self.repo, self.commit)
    }

    fn check(&self, status: StatusCode) -> Result<()> {
        match status.as_u16() {
            200..=399 => Ok(()),
            // The hub does not tell a private repository from a missing one.
            401 | 403 => Err(Error::NotFound(format!(
                "the hub has no model {} that you may read ({status}); check the name, and set HF_TOKEN if it is private or gated",
                self.repo
            ))),
            _ => Err(Error::Network(format!("{} answered {status}; try again later", self.hub.endpoint))),
        }
    }
}

fn waiting_for(file: &str, on_progress: &mut OnProgress) -> Result<()> {
    proceed(on_progress(Progress::Downloading { file, done: 0, total: 0 }))
}

fn folder_name(repo: &str) -> String {
    format!("models--{}", repo.replace('/', "--"))
}

fn sha256(path: &Path, tick: &mut dyn FnMut() -> Result<()>) -> Result<String> {
    let file = File::open(path).map_err(Error::io(path))?;
    let mut hash = Sha256::new();
    while io::copy(&mut (&file).take(1 << 24), &mut hash).map_err(Error::io(path))? > 0 {
        tick()?;
    }
    Ok(format!("{:x}", hash.finalize()))
}

fn write_atomically(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // Not a private temporary file, as the cache may be shared between users.
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}

fn link(blob: &Path, etag: &str, path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    // A link may be left over from a blob that was deleted.
    let _ = fs::remove_file(path);
    let target = Path::new("../../blobs").join(etag);
    #[cfg(unix)]
    let linked = std::os::unix::fs::symlink(target, path);
    #[cfg(windows)]
    let linked = std::os::windows::fs::symlink_file(target, path);
    // Where links are not allowed, the snapshot holds the file itself.
    linked.or_else(|_| fs::rename(blob, path))
}
