//! Which model to load, and how.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt, fs};

/// The model that [`Source::default`] names.
///
/// Unless its own weights are on this machine already, a GGUF file of it is downloaded in their
/// place, at a third of their size. That takes [`Precision::Auto`], and a hub that has the file.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM3-3B";

pub(crate) const DEFAULT_MODEL_GGUF: &str = "ggml-org/SmolLM3-3B-GGUF:Q4_K_M";

/// The families that can run. transformers and GGUF call them the same.
pub(crate) const FAMILIES: [&str; 3] = ["llama", "qwen3", "smollm3"];

/// Where a model's files are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A repository on the Hugging Face hub, as `owner/name`. Of a repository of GGUF files,
    /// `owner/name:Q8_0` takes one by its quantisation, and `owner/name:model.gguf` by its name.
    Hub(String),
    /// A folder with the files of a repository in the transformers format.
    Folder(PathBuf),
    /// A GGUF file.
    File(PathBuf),
}

impl Source {
    /// Reads what a user typed. `owner/name` and `hf.co/owner/name` are repositories, unless there
    /// is such a path. Any other file, or any name that ends in `.gguf`, is a file; the rest are folders.
    pub fn parse(text: &str) -> Self {
        // The shell does not expand a tilde in the middle of a word, as in `local:~/model`.
        let path = match (text.strip_prefix("~/"), env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => PathBuf::from(text),
        };
        let name = ["hf.co/", "huggingface.co/"].iter().find_map(|host| text.strip_prefix(host)).unwrap_or(text);
        let (repo, tag) = split_tag(name);
        let is_file = path.is_file() || (text.to_lowercase().ends_with(".gguf") && !path.is_dir());
        if is_repo_name(repo) && !path.exists() && (tag.is_some() || !is_file) {
            Self::Hub(name.to_owned())
        } else if is_file {
            // Absolute, so that its name still finds it from another folder.
            Self::File(std::path::absolute(&path).unwrap_or(path))
        } else {
            Self::Folder(path)
        }
    }
}

impl Default for Source {
    fn default() -> Self {
        Self::Hub(DEFAULT_MODEL.to_owned())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hub(repo) => f.write_str(repo),
            Self::Folder(path) | Self::File(path) => path.display().fmt(f),
        }
    }
}

/// How to load a model. The default reads the hub's settings from the environment.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Tokens that a prompt and its reply may have together: 16,384 unless given, and never more
    /// than the model was trained for. Memory is taken only as the window fills.
    pub window: Option<usize>,
    /// How finely the weights are kept.
    pub precision: Precision,
    /// Where the KV cache of fixed prefixes is kept between processes.
    pub prefix_cache: PrefixCache,
    /// How to reach the hub, and where its cache is.
    pub hub: Hub,
}

/// How finely the weights are kept. Fewer bits are faster and smaller.
/// Those that a GGUF file has quantised already are kept just as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// Four bits from a billion weights up. Eight below that, where four do too much harm,
    /// and for a GGUF file, which was chosen over smaller ones.
    #[default]
    Auto,
    /// Four bits for most weights, and eight for the few that matter most.
    Four,
    /// Eight bits.
    Eight,
    /// Unquantised 32-bit floats, for checks against other implementations.
    Full,
}

/// The disk cache that spares a new process from reading the system text and tools again.
#[derive(Clone, Debug)]
pub struct PrefixCache {
    /// Its folder. Unless given, it lies beside the quantised weights.
    pub folder: Option<PathBuf>,
    /// Its greatest size, 1 GiB by default. The least recently used go first. Zero turns it off.
    pub max_bytes: u64,
}

impl Default for PrefixCache {
    fn default() -> Self {
        Self { folder: None, max_bytes: 1 << 30 }
    }
}

/// The settings that all Hugging Face clients share. The default reads them from the environment.
#[derive(Clone)]
pub struct Hub {
    /// `HF_HUB_CACHE`, else `hub` in `HF_HOME`.
    pub cache: PathBuf,
    /// `HF_ASSETS_CACHE`, else `assets` in `HF_HOME`. A folder's or a file's quantised weights go here.
    pub assets: PathBuf,
    /// `HF_ENDPOINT`.
    pub endpoint: String,
    /// `HF_TOKEN`, else the token that `hf auth login` saved.
    pub token: Option<String>,
    /// `HF_HUB_OFFLINE`.
    pub offline: bool,
    /// `HF_HUB_DOWNLOAD_TIMEOUT`, else a minute: how long the hub may stay silent.
    pub timeout: Duration,
}

impl Default for Hub {
    fn default() -> Self {
        let user_home = env::home_dir().unwrap_or_default();
        let text = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let path = |name| {
            let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
            Some(path.strip_prefix("~").map_or(path.clone(), |rest| user_home.join(rest)))
        };
        let caches = path("XDG_CACHE_HOME").unwrap_or_else(|| user_home.join(".cache"));
        let home = path("HF_HOME").unwrap_or_else(|| caches.join("huggingface"));
        let token_file = path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"));
        let token = text("HF_TOKEN").or_else(|| fs::read_to_string(token_file).ok());
        let timeout = text("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|value| value.parse::<u32>().ok());
        Self {
            timeout: Duration::from_secs(timeout.unwrap_or(60).into()),
            cache: path("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub")),
            assets: path("HF_ASSETS_CACHE").unwrap_or_else(|| home.join("assets")),
            endpoint: text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned()),
            token: token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()),
            offline: text("HF_HUB_OFFLINE")
                .is_some_and(|value| matches!(value.to_lowercase().as_str(), "1" | "on" | "yes" | "true")),
        }
    }
}

// By hand, to keep the token out of logs.
impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub")
            .field("cache", &self.cache)
            .field("assets", &self.assets)
            .field("endpoint", &self.endpoint)
            .field("offline", &self.offline)
            .finish_non_exhaustive()
    }
}

/// The progress of a first start. A model that is ready loads without any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress<'a> {
    /// A file is being downloaded.
    Downloading {
        /// Its name in the repository.
        file: &'a str,
        /// Bytes so far.
        done: u64,
        /// Its size, or zero while that is unknown.
        total: u64,
    },
    /// The weights are being quantised, or those of a GGUF file rearranged.
    Quantising {
        /// Weights so far.
        done: u64,
        /// Weights in the model.
        total: u64,
    },
    /// Another process is doing the same work, and this one waits for the result.
    Waiting,
}

pub(crate) type OnProgress<'a> = dyn FnMut(Progress) -> ControlFlow<()> + 'a;

/// Names from a server become paths, and must not lead out of the cache.
pub(crate) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// A repository's name, and what follows its colon.
pub(crate) fn split_tag(name: &str) -> (&str, Option<&str>) {
    name.split_once(':').map_or((name, None), |(repo, tag)| (repo, Some(tag)))
}

pub(crate) fn is_repo_name(text: &str) -> bool {
    text.split_once('/').is_some_and(|(owner, name)| is_plain_name(owner) && is_plain_name(name))
}
