//! A project's own settings files. They may be a stranger's, so until `loopwright trust` they can only narrow.

use std::path::{Path, PathBuf};

use loopwright::hook::Dialect;
use loopwright::model::Name;
use loopwright::prompt::ModelClass;
use loopwright::report::{Findings, Report};
use loopwright::{Mode, Workspace};

use super::dotenv::{self, Unusable};
use super::others::{self, Reading, Restrictions};
use super::toml_file;
use crate::error::{Error, Result};
use crate::files;
use crate::home::Home;
use crate::options::Options;
use crate::setting::{MCP_SERVERS, Setting, Source};

/// One of a project's settings files, or one of another agent.
#[derive(Default)]
pub struct ProjectFile {
    /// Where it is, or would be.
    pub path: PathBuf,
    /// What its paths are relative to.
    pub(crate) folder: PathBuf,
    /// What it holds, trusted or not.
    pub settings: Vec<Setting>,
    /// It is a `.env` that git does not track, so most likely the user wrote it.
    is_own: bool,
    /// What is not taken from it, whether it is trusted or not.
    pub(crate) findings: Findings,
    pub(crate) unusable: Vec<Unusable>,
    pub(crate) restrictions: Restrictions,
    /// For another agent's file: the meaning of its hooks, and the project that it is for, unless it is the user's.
    pub(crate) foreign: Option<(Dialect, Option<PathBuf>)>,
}

impl ProjectFile {
    /// `.env` in `folder`, then the `.loopwright/config.toml` and `.mcp.json` of the project that holds `workspace`.
    pub fn all(folder: &Path, workspace: &Path, home: &Home) -> Result<[Self; 3]> {
        let path = folder.join(".env");
        let mut findings = Findings::default();
        let (settings, unusable) = dotenv::read(&path, &mut findings)?;
        let is_own = !settings.is_empty() && !may_be_tracked(folder);
        let dotenv = Self { path, folder: folder.to_owned(), settings, is_own, findings, unusable, ..Self::default() };

        let folder = project_root(workspace).to_owned();
        let path = folder.join(".loopwright/config.toml");
        let settings = if path == home.config { Vec::new() } else { toml_file::read(&path)? };
        Ok([dotenv, Self { path, folder, settings, ..Self::default() }, Self::of_servers(workspace)?])
    }

    /// Other agents' settings files: the project's, and then the user's.
    pub fn of_other_agents(workspace: &Path) -> Result<Vec<Self>> {
        let file = |Reading { path, project, settings, mut restrictions, findings, dialect, .. }| {
            let binds = |setting: &Setting| ["deny", "ask", "mode", "hooks"].contains(&setting.name.as_str());
            if settings.iter().any(binds)
                || !restrictions.ignore_files.is_empty()
                || !restrictions.only_calls.is_empty()
            {
                restrictions.guarded.push(path.clone());
            }
            let (folder, foreign) = (project.clone().unwrap_or(workspace.to_owned()), Some((dialect, project)));
            Self { path, folder, settings, findings, restrictions, foreign, ..Self::default() }
        };
        Ok(others::read_all(&Workspace::open(workspace)?).into_iter().map(file).collect())
    }

    /// The project's `.mcp.json`, as one setting.
    pub fn of_servers(workspace: &Path) -> Result<Self> {
        let top = loopwright::knowledge::project_root(&Workspace::open(workspace)?).to_owned();
        let mut folders = workspace.ancestors().take_while(|folder| folder.starts_with(&top));
        let folder = folders.find(|folder| folder.join(".mcp.json").exists()).unwrap_or(&top).to_owned();
        let path = folder.join(".mcp.json");
        let mut findings = Findings::default();
        let text = path.exists().then(|| files::read_settings(&path).map_err(|why| findings.warn(&path, &why)).ok());
        let text = text.flatten().filter(|text| !text.trim().is_empty());
        let settings = Vec::from_iter(text.map(|text| Setting::new(MCP_SERVERS, text, Source::File(path.clone(), 0))));
        Ok(Self { settings, path, folder, findings, ..Self::default() })
    }

    /// Whether a setting could widen what the `user`'s own settings allow, or send something elsewhere.
    pub(crate) fn needs_trust(&self, setting: &Setting, user: &Options) -> bool {
        let given = Setting::parse([setting]).unwrap_or_default();
        let (limits, usual) = (given.limits(ModelClass::Small), user.limits(ModelClass::Small));
        let raises = |cap: Option<f64>, usual: Option<f64>| cap > usual && usual.is_some();
        let count = |cap: Option<u64>| cap.map(|cap| cap as f64);
        match setting.name.as_str() {
            _ if !setting.is_option() => !self.is_own,
            _ if setting.reads_a_file() => true,
            "model" => !self.is_own && user.model.as_deref().is_some_and(|own| !share_a_provider(own, setting.value())),
            "fallback" | "expert" | "price" => !self.is_own,
            "mode" => given.mode > Some(user.mode.unwrap_or(Mode::Auto)),
            "other_agents" => given.reads_other_agents() != user.reads_other_agents(),
            "tools" => {
                !user.tools.is_empty() && given.tools.iter().any(|tool| tool != "none" && !user.tools.contains(tool))
            }
            "max_steps" => !self.is_own && limits.steps > usual.steps,
            "max_tokens" => raises(count(limits.tokens), count(usual.tokens)),
            "max_seconds" => raises(count(limits.seconds), count(usual.seconds)),
            "max_cost" if user.max_cost.is_none() && self.is_own => false,
            "max_cost" => raises(limits.cost_usd, usual.cost_usd),
            "deny" | "ask" | "effort" | "max_output_tokens" | "context_window" | "system" | "append_system"
            | "on_ask" | "max_retries" | "first_byte_timeout" | "idle_timeout" | "team" | "profile" | "temperature"
            | "until_timeout" => false,
            _ => true,
        }
    }

    /// Whether the user trusted this file, and what needs trust in it has not changed since.
    pub fn is_trusted(&self, user: &Options, home: &Home) -> bool {
        std::fs::read_to_string(self.record(user, home)).is_ok_and(|trusted| trusted == self.digest(user))
    }

    /// Trusts the file as it is now, or takes the trust back.
    pub fn set_trust(&self, trusted: bool, user: &Options, home: &Home) -> Result<()> {
        let record = self.record(user, home);
        match trusted {
            true => files::write_private(&record, &self.digest(user)),
            false if record.exists() => std::fs::remove_file(&record)
                .map_err(|error| Error::failed(format!("{error}; check the permissions there")).at(record.display())),
            false => Ok(()),
        }
    }

    fn record(&self, user: &Options, home: &Home) -> PathBuf {
        let mut name = self.path.clone().into_os_string();
        // That file has other servers for each project, and to trust those of one must not untrust the next.
        if self.path.ends_with(".claude.json") {
            name.push(self.digest(user));
        }
        home.data.join("trust").join(blake3::hash(name.as_encoded_bytes()).to_string())
    }

    /// Addresses count even in the user's own `.env`: trust lets them have keys from other sources.
    pub fn is_covered_by_trust(&self, setting: &Setting, user: &Options) -> bool {
        !setting.is_option() || self.needs_trust(setting, user)
    }

    fn digest(&self, user: &Options) -> String {
        let covered = self.settings.iter().filter(|setting| self.is_covered_by_trust(setting, user));
        let mut covered: Vec<_> = covered.map(|setting| (&setting.name, &setting.values)).collect();
        covered.sort();
        blake3::hash(serde_json::json!(covered).to_string().as_bytes()).to_hex().to_string()
    }
}

/// The nearest folder with a `.loopwright`, from `workspace` up to the top of its repository; else `workspace`.
fn project_root(workspace: &Path) -> &Path {
    let levels = workspace.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    workspace.ancestors().take(levels + 1).find(|folder| folder.join(".loopwright").is_dir()).unwrap_or(workspace)
}

/// A variable that is none of ours, from the `.env` in `folder`, unless that came with the project.
pub fn own_variable(folder: &Path, name: &str) -> Result<Option<String>> {
    let path = folder.join(".env");
    let variables = loopwright::dotenv::variables(&dotenv::text_of(&path, &mut Vec::new()));
    let found =
        variables.into_iter().rfind(|found| found.name.eq_ignore_ascii_case(name) && found.value.as_deref() != Ok(""));
    let Some(found) = found.filter(|_| !may_be_tracked(folder)) else { return Ok(None) };
    found
        .value
        .map(Some)
        .map_err(|problem| Error::usage(format!("{name} {problem}")).at(Source::File(path, found.line)))
}

fn may_be_tracked(folder: &Path) -> bool {
    if !folder.ancestors().any(|folder| folder.join(".git").exists()) {
        return false;
    }
    let listed = loopwright::git::command(folder).args(["ls-files", "--", ":(icase).env"]).output();
    !listed.is_ok_and(|listed| listed.status.success() && listed.stdout.is_empty())
}

pub fn share_a_provider(one: &str, other: &str) -> bool {
    match (Name::parse(one), Name::parse(other)) {
        (Ok(Name::Remote(one, _)), Ok(Name::Remote(other, _))) => one.base_url_variable == other.base_url_variable,
        (Ok(Name::Local(_)), Ok(Name::Local(_))) => true,
        (Err(_), Err(_)) => {
            one.split(':').next().map(str::to_lowercase) == other.split(':').next().map(str::to_lowercase)
        }
        _ => false,
    }
}
