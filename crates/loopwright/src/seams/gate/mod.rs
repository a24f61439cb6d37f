//! The gate that every call passes. On the way in: schema, hooks, schema again, rules, approval, sandbox. On the
//! way out: redaction and a bound.

mod approval;
mod question;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use loopwright_core::{Access, Call, CallStatus, Event, Memo, Question};
use parking_lot::RwLock;

pub use approval::{Approval, Approver, Decision, Rule};

use crate::agent::Setup;
use crate::base::secrets;
use crate::base::secrets::looks_secret;
use crate::base::text::clip;
use crate::base::workspace::Workspace;
use crate::features::hook::{self, HookReply, Moment, Place};
use crate::records::snapshot::Coverage;
use crate::records::spill::SpillStore;
use crate::seams::policy::ruling::{Case, Concern};
use crate::seams::policy::{Mode, Policy};
use crate::seams::tool::Tool;
use crate::seams::tool::toolbox::Catalogue;
use crate::system::bounds::Bounds;
use crate::system::sandbox::{self, Sandbox};
use crate::system::shell::Script;

/// Room for the line that stands in for what was cut.
const GAP_NOTE_BYTES: usize = 300;

/// The most bytes that hooks add at one moment.
pub(crate) const LONGEST_CONTEXT: usize = 10_000;

pub(crate) struct Gate {
    setup: Arc<Setup>,
    run: String,
    spill: SpillStore,
    data: PathBuf,
    /// The setup's, and what the user has since said to allow always.
    policy: RwLock<Arc<(Policy, OnceLock<Bounds>)>>,
    coverage: Coverage,
    catalogue: RwLock<Arc<Catalogue>>,
    pub sandbox: Sandbox,
}

/// The result of a call that does not get through.
pub(crate) struct Refusal {
    pub status: CallStatus,
    pub text: String,
}

impl Refusal {
    fn malformed(text: impl Into<String>) -> Self {
        Self { status: CallStatus::Failed, text: text.into() }
    }

    fn denied(text: String) -> Self {
        Self { status: CallStatus::Denied, text }
    }
}

impl Gate {
    /// `data` is the journal's folder.
    pub fn new(setup: Arc<Setup>, run: String, spill: SpillStore, data: PathBuf) -> Self {
        let policy = RwLock::new(Arc::new((setup.policy.clone(), OnceLock::new())));
        let coverage = Coverage::new(setup.workspace.clone(), data.clone(), setup.secrets.clone());
        Self { setup, run, spill, data, policy, coverage, catalogue: RwLock::default(), sandbox: Sandbox::default() }
    }

    /// The tools of this step.
    pub fn catalogue(&self) -> Arc<Catalogue> {
        self.catalogue.read().clone()
    }

    pub async fn refresh_tools(&self, memo: &Memo, window: u64) -> Arc<Catalogue> {
        let catalogue = Arc::new(Catalogue::gather(&self.setup, memo, window).await);
        *self.catalogue.write() = catalogue.clone();
        catalogue
    }

    /// The event that lets a call through, or that has a question about it. `approved` are the hosts that the
    /// user has agreed to in this run.
    pub async fn judge(&self, asked: &Call, approved: &[String]) -> Result<Event, Refusal> {
        self.declared(asked)?;
        let blocked = |problem| {
            Refusal::denied(format!("Not run, because a hook that guards it failed: {problem}. Tell the user."))
        };
        let HookReply { decision, context, mut arguments } =
            self.hooks(Moment::BeforeCall(asked)).await.map_err(blocked)?;
        let call = &Call { arguments: arguments.clone().unwrap_or_else(|| asked.arguments.clone()), ..asked.clone() };
        let (tool, access) = self.declared(call)?;

        let mut decisions = vec![decision];
        for rule in &self.setup.rules {
            decisions.push(rule.decide(call, &access).await);
        }
        let mut concerns = self.ruling(call, &access, approved).map_err(Refusal::denied)?;
        for decision in decisions {
            match decision {
                Decision::Allow => {}
                Decision::Ask(why) => concerns.push(Concern { why: self.redact(why), rule: None }),
                Decision::Deny(text) => return Err(Refusal::denied(text)),
            }
        }
        let question =
            (!concerns.is_empty()).then(|| question::about(call, &access, &tool, self.workspace(), concerns));
        let question = question.map(|question| Question { action: self.redact(question.action), ..question });
        let context = context.map(|context| self.bound(context, LONGEST_CONTEXT));
        arguments.iter_mut().for_each(|arguments| self.setup.secrets.redact_json(arguments));
        Ok(Event::CallJudged { call: call.id.clone(), access, question, arguments, context })
    }

    fn ruling(&self, call: &Call, access: &Access, approved: &[String]) -> Result<Vec<Concern>, String> {
        self.with_policy(|policy, bounds| {
            let (coverage, spill) = (&self.coverage, self.spill.folder());
            let mut concerns = Case { call, access, policy, bounds, coverage, spill, approved }.ruling()?;
            if access.sandboxed && !self.sandbox.can_enforce_rules(bounds) {
                let why = "there are too many folders for the sandbox to enforce the deny rules on paths".to_owned();
                concerns.push(Concern { why, rule: None });
            }
            Ok(concerns)
        })
    }

    /// The tool to run, unless things have changed since the call was judged, which may be days ago.
    pub fn admit(&self, call: &Call, judged: Option<&Access>) -> Result<(Tool, Access), Refusal> {
        let (tool, access) = self.declared(call)?;
        if Some(&access) != judged {
            return Err(Refusal::malformed("What this call touches changed after it was checked. Call it again."));
        }
        if !self.setup.policy.denied.is_empty() || self.setup.policy.mode == Mode::Plan {
            self.ruling(call, &access, &[]).map_err(Refusal::denied)?;
        }
        Ok((tool, access))
    }

    fn declared(&self, call: &Call) -> Result<(Tool, Access), Refusal> {
        if let Some(problem) = &call.problem {
            return Err(Refusal::malformed(problem));
        }
        let catalogue = self.catalogue();
        let found = catalogue.all.iter().find(|tool| tool.name() == call.name);
        let tool = found.ok_or_else(|| unknown(&call.name, &catalogue, &self.setup.policy))?;
        if let Some(problems) = tool.schema.problems(&call.arguments) {
            let schema = tool.schema.json();
            return Err(Refusal::malformed(format!(
                "Bad arguments: {problems}. Call again with this schema: {schema}"
            )));
        }
        let access = (tool.declare)(&call.arguments, self.workspace()).map_err(|error| Refusal::malformed(error.0))?;
        Ok((tool.clone(), if tool.uses_sandbox { self.in_the_sandbox(access) } else { access }))
    }

    /// The sandbox holds a command that is known to only read to just that, so it can run beside others.
    pub fn in_the_sandbox(&self, access: Access) -> Access {
        if self.setup.policy.mode == Mode::Full || sandbox::problem().is_some() {
            return access;
        }
        let asks_for_more = access.network.is_some() || !access.writes.is_empty();
        if asks_for_more || !access.runs.as_deref().and_then(Script::parse).is_some_and(|script| script.only_reads()) {
            return Access { sandboxed: true, ..access };
        }
        let reads = self.with_policy(|_, bounds| bounds.open_folders().map(Path::to_owned).collect());
        Access { sandboxed: true, unlisted: false, reads, ..access }
    }

    /// What the hooks say, taken together.
    pub async fn hooks(&self, moment: Moment<'_>) -> Result<HookReply, String> {
        // A sub-agent's task is not the user's, and its answer is not the end.
        let is_about_a_call = matches!(moment, Moment::BeforeCall(_) | Moment::AfterCall(..));
        if self.setup.hooks.is_empty() || (self.setup.depth > 0 && !is_about_a_call) {
            return Ok(HookReply::default());
        }
        let place = Place { run: &self.run, workspace: self.workspace(), environment: &self.environment() };
        hook::ask_all(&self.setup.hooks, place, moment).await
    }

    pub fn allow_from_now_on(&self, rules: &[String]) {
        let mut policy = self.policy.write();
        let widened = rules.iter().filter_map(|rule| rule.parse().ok()).fold(policy.0.clone(), Policy::allow);
        *policy = Arc::new((widened, OnceLock::new()));
    }

    pub fn policy(&self) -> Policy {
        self.policy.read().0.clone()
    }

    pub fn with_policy<T>(&self, work: impl FnOnce(&Policy, &Bounds) -> T) -> T {
        let current = self.policy.read().clone();
        work(&current.0, current.1.get_or_init(|| current.0.bounds(self.workspace().clone(), self.data.clone())))
    }

    /// Redacts `text` and cuts it to about `limit` bytes. The whole of it stays readable on the spill.
    pub fn bound(&self, text: String, limit: usize) -> String {
        let text = self.redact(text);
        if text.len() <= limit {
            return text;
        }
        let rest = match self.spill.put(&text) {
            Ok(()) => self.spill.directions(&text),
            Err(error) => format!("; they could not be saved: {error}"),
        };
        clip(&text, limit.saturating_sub(GAP_NOTE_BYTES), |left_out| format!("{left_out} bytes left out{rest}"))
    }

    pub fn redact(&self, text: String) -> String {
        self.setup.secrets.redact(text)
    }

    pub fn mentions_redaction(&self, text: &str) -> bool {
        text.contains(secrets::MARK)
    }

    /// The variables that a child process gets.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let Setup { policy, secrets, .. } = &*self.setup;
        let passes = |(name, value): &(OsString, OsString)| {
            let name = name.to_string_lossy();
            let looks_secret = looks_secret(&name, &value.to_string_lossy());
            let is_withheld = secrets.is_in(value.as_encoded_bytes()) || (policy.mode != Mode::Full && looks_secret);
            !is_withheld || policy.variables.iter().any(|allowed| *allowed == name)
        };
        std::env::vars_os().filter(passes).collect()
    }

    /// Whether a file that was found under a folder that a call may read is itself open to it.
    pub fn may_read(&self, path: &Path) -> bool {
        self.spill.holds(path)
            || self.with_policy(|policy, bounds| {
                bounds.rule_against(path, false).is_none() && (policy.mode == Mode::Full || !bounds.is_private(path))
            })
    }

    /// Whether a host may be reached although its address is private.
    pub fn allows_private_host(&self, host: &str, port: u16) -> bool {
        self.setup.policy.hosts.name(host, port)
    }

    /// Whether a redirect may be followed as part of the call that met it. `approved` is that call's host.
    pub fn may_follow(&self, redirect: &Call, access: &Access, approved: &[String]) -> bool {
        let is_same_host = access.network.as_ref().is_some_and(|host| approved.contains(host));
        let has_no_other_judge = self.setup.rules.is_empty() && self.setup.hooks.is_empty();
        (is_same_host || has_no_other_judge)
            && self.ruling(redirect, access, approved).is_ok_and(|concerns| concerns.is_empty())
    }

    pub fn workspace(&self) -> &Workspace {
        &self.setup.workspace
    }

    pub fn spill(&self) -> &SpillStore {
        &self.spill
    }
}

fn unknown(name: &str, catalogue: &Catalogue, policy: &Policy) -> Refusal {
    if let Some(rule) = policy.denied.iter().find(|rule| rule.covers_all_of(name)) {
        return Refusal::denied(format!("The user's rule denies this: {rule}. Find another way or say what you need."));
    }
    let names: Vec<&str> = catalogue.specs().map(|tool| tool.name.as_str()).collect();
    Refusal::malformed(match names.as_slice() {
        [] => format!("There is no tool named {name}, nor any other. Answer without tools."),
        names => format!("There is no tool named {name}. Use one of: {}.", names.join(", ")),
    })
}
