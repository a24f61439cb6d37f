//! `doctor`.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use loopwright::mcp::Servers;
use loopwright::model::{Local, Name};
use loopwright::report::{Fate, Finding};
use loopwright::{Agent, Ending, Limits};
use loopwright_config::{Error, Exit, Resources, Result, Settings, Source, models, servers};

use crate::args::AgentArgs;
use crate::setup;
use crate::terminal::{self, BAD, GOOD, Screen, WARN, warning};
use crate::trace::figures;

const TRIAL_SECONDS: u64 = 60;
/// Files are listed before a model is chosen. What a smaller window cuts is said with its tools.
const USUAL_WINDOW: u64 = 200_000;
const LONGEST_FINDING: usize = 8_000;

pub async fn doctor(offline: bool, args: AgentArgs) -> Result<Exit> {
    let mut findings = Findings(Exit::Done);
    findings.add("version", Ok(env!("CARGO_PKG_VERSION").to_owned()))?;
    let settings = match Settings::load(args.flags.0, args.workspace.as_deref(), None) {
        Ok(settings) => settings,
        Err(error) => return findings.add("settings", Err(error)).map(|()| findings.0),
    };
    findings.add("workspace", Ok(settings.workspace.display().to_string()))?;
    findings.add("settings", Ok(in_force(&settings)))?;
    if lacks_bash() {
        line(WARN, "note", "shell", "bash is not on the PATH, so no command can run; install it")?;
    }
    match loopwright::sandbox::tier() {
        Ok(tier) => line(GOOD, "ok", "sandbox", &tier.account())?,
        Err(problem) => line(WARN, "note", "sandbox", &format!("none, so every command is asked about: {problem}"))?,
    }
    match loopwright::journal::recording_problem() {
        None => line(GOOD, "ok", "rewind", "sees each change as it happens")?,
        Some(problem) => {
            line(WARN, "note", "rewind", &format!("scans for changes, and cannot tell whose they are: {problem}"))?
        }
    }
    findings.add("runs", stored_runs(&settings))?;
    match Resources::survey(&settings, settings.options.context_window.unwrap_or(USUAL_WINDOW)) {
        Ok(found) => files(found, &settings)?,
        Err(error) => findings.add("files", Err(error))?,
    }
    let servers = match offline {
        true => Ok(Servers::default()),
        false => start_servers(&settings).await,
    };
    match servers {
        Ok(servers) => {
            for (server, tools) in servers.by_server().await {
                line(GOOD, "ok", "mcp", &format!("{server} has {}", figures::plural(tools.len() as u64, "tool")))?;
            }
            servers.close().await;
        }
        Err(error) => findings.add("mcp", Err(error))?,
    }

    match models::choose(&settings).await {
        Ok(choice) => {
            let trial = try_model(&choice.name, &settings, offline).await;
            let works = trial.is_ok();
            findings.add("model", trial.map(|trial| format!("{trial} ({})", choice.reason)))?;
            if works {
                findings.add("tools", tools(&choice.name, &settings).await)?;
            }
        }
        Err(error) => findings.add("model", Err(error))?,
    }
    let fallbacks = settings.options.fallback.iter().map(|name| ("fallback", name));
    for (role, name) in fallbacks.chain(settings.options.expert.iter().map(|name| ("expert", name))) {
        findings.add(role, try_model(name, &settings, offline).await)?;
    }
    Ok(findings.0)
}

/// As on Alpine. Windows has PowerShell to fall back on.
fn lacks_bash() -> bool {
    let has_bash = |path| std::env::split_paths(&path).any(|folder| folder.join("bash").is_file());
    cfg!(unix) && !std::env::var_os("PATH").is_none_or(has_bash)
}

/// Prints findings, and keeps the exit code of the first that is a fault.
struct Findings(Exit);

impl Findings {
    fn add(&mut self, subject: &str, finding: Result<String>) -> Result<()> {
        match finding {
            Ok(text) => line(GOOD, "ok", subject, &text),
            Err(error) => {
                self.0 = if self.0 == Exit::Done { error.exit } else { self.0 };
                line(BAD, "FAIL", subject, &error.message)
            }
        }
    }
}

/// Each file that was found, with what was taken from it, and what was not and why.
fn files(found: loopwright::report::Findings, settings: &Settings) -> Result<()> {
    let mut by_file: BTreeMap<PathBuf, Vec<(Fate, String)>> = BTreeMap::new();
    for Finding { path, fate, text } in found.0 {
        by_file.entry(path).or_default().push((fate, terminal::one_line(&text, LONGEST_FINDING)));
    }
    by_file.into_iter().try_for_each(|(path, mut parts)| {
        parts.sort_by_key(|(fate, _)| *fate);
        parts.dedup();
        let name = path.strip_prefix(&settings.workspace).unwrap_or(&path).display().to_string();
        let lead = |fate: &Fate| if *fate == Fate::Taken { "taken" } else { "not taken" };
        let text = parts.iter().fold(name, |lines, (fate, text)| format!("{lines}\n  {}: {text}", lead(fate)));
        match parts.iter().any(|(fate, _)| *fate == Fate::Warning) {
            true => line(WARN, "note", "file", &text),
            false => line(GOOD, "ok", "file", &text),
        }
    })
}

async fn start_servers(settings: &Settings) -> Result<Servers> {
    let (entries, mut problems) = (servers::entries(settings, Vec::new(), &mut Vec::new())?, Vec::new());
    let servers = Servers::connect(entries, servers::options(settings, setup::browser()), &mut problems).await?;
    problems.iter().try_for_each(|problem| line(WARN, "note", "mcp", problem))?;
    Ok(servers)
}

fn note(problem: &str) {
    let _ = line(WARN, "note", "model", problem);
}

fn line(style: anstyle::Style, verdict: &str, subject: &str, text: &str) -> Result<()> {
    let verdict = Screen::of(&io::stdout()).paint(style, &format!("{verdict:4}"));
    let text = terminal::escape(text).replace('\n', &format!("\n{:17}", ""));
    terminal::print(&format!("{verdict}  {subject:10} {text}"))
}

fn in_force(settings: &Settings) -> String {
    let config = &settings.home.config;
    let place = if config.exists() { "in" } else { "not written yet; they go in" };
    let heading = format!("yours are {place} {}", config.display());
    // Those of files are listed with their files.
    let others = settings.in_force().filter(|setting| !matches!(setting.source, Source::File(..)));
    others.fold(heading, |lines, setting| format!("{lines}\n{setting} (from {})", setting.source))
}

fn stored_runs(settings: &Settings) -> Result<String> {
    let journal = settings.home.journal()?;
    journal.check()?;
    let (runs, sizes) = (figures::plural(journal.runs()?.len() as u64, "run"), journal.sizes()?);
    let total = figures::bytes(sizes.iter().map(|(_, size)| size).sum());
    let heading = format!("{runs} in {}, taking {total}; `loopwright prune` makes room", settings.home.data.display());
    Ok(sizes
        .iter()
        .filter(|(_, size)| *size > 0)
        .fold(heading, |lines, (kind, size)| format!("{lines}\n{:>9} {kind}", figures::bytes(*size))))
}

async fn try_model(name: &str, settings: &Settings, offline: bool) -> Result<String> {
    let model = models::connect(name, settings, &warning)?;
    let label = model.name().to_owned();
    if let Ok(Name::Local(source)) = Name::parse(name) {
        let state =
            if Local::new(source)?.is_downloaded() { "is on this machine" } else { "will be downloaded at first use" };
        return Ok(format!("{label} {state}"));
    }
    if offline {
        return Ok(format!("{label}, not tried"));
    }
    let profile = model.profile().await;
    let limits = Limits { steps: 1, seconds: Some(TRIAL_SECONDS), retries: 0, ..Limits::default() };
    let trial = Agent::builder(model).limits(limits).max_output_tokens(16).build()?.run("Say OK.").await?;
    match (&trial.ending, trial.steps) {
        (Ending::Failed { reason }, 0) => Err(Error::failed(reason.clone()).at(label)),
        (_, 0) => Err(Error::failed(format!("no reply in {TRIAL_SECONDS} seconds; check the server")).at(label)),
        _ => Ok(format!(
            "{label} replied in {}; its window is {} tokens and its price {}",
            figures::time(trial.millis),
            figures::count(settings.options.context_window.unwrap_or(profile.window)),
            if trial.bill.cost_usd().is_some() { "is known" } else { "unknown" },
        )),
    }
}

async fn tools(model: &str, settings: &Settings) -> Result<String> {
    let (resources, model) = (Resources::load(settings, &|_| {})?, models::connect(model, settings, &|_| {})?);
    let agent = loopwright_config::agent(settings, &resources, model, &note).await?.build()?;
    let names: Vec<&str> = agent.tools().map(|tool| tool.name.as_str()).collect();
    Ok(if names.is_empty() { "none".to_owned() } else { names.join(", ") })
}
