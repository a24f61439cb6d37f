//! The gate that every call passes: schema, rules and approval on the way in; redaction and a bound on
//! the way out.

mod approval;
mod policy;
mod secrets;
mod shelf;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use loopwright_core::{Access, Call, CallStatus};

pub use approval::{Approval, Approver, Decision, Rule};
pub use policy::{Mode, Policy};
pub(crate) use secrets::{Secrets, is_dotenv};
pub(crate) use shelf::Shelf;

use crate::agent::Setup;
use crate::text::clip;
use crate::{Tool, Workspace};

/// Room for the line that stands in for what was cut.
const GAP_NOTE_BYTES: usize = 300;

pub(crate) struct Gate {
    setup: Arc<Setup>,
    shelf: Shelf,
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
}

impl Gate {
    pub fn new(setup: Arc<Setup>, shelf: Shelf) -> Self {
        Self { setup, shelf }
    }

    /// What the call touches, and the question that the user must answer first, if any.
    pub async fn judge(&self, call: &Call) -> Result<(Access, Option<String>), Refusal> {
        let (_, access) = self.declared(call)?;
        let mut decision = self.setup.policy.decide(call, &access, self);
        for rule in &self.setup.rules {
            decision = decision.or_stricter(rule.decide(call, &access).await);
        }
        match decision {
            Decision::Allow => Ok((access, None)),
            Decision::Ask(question) => Ok((access, Some(self.redact(question)))),
            Decision::Deny(text) => Err(Refusal { status: CallStatus::Denied, text }),
        }
    }

    /// The tool to run, unless a path now leads elsewhere than when the call was judged, perhaps days ago.
    pub fn admit(&self, call: &Call, judged: Option<&Access>) -> Result<&Tool, Refusal> {
        let (tool, access) = self.declared(call)?;
        if Some(&access) != judged {
            return Err(Refusal::malformed("What this call touches changed after it was checked. Call it again."));
        }
        Ok(tool)
    }

    fn declared(&self, call: &Call) -> Result<(&Tool, Access), Refusal> {
        if let Some(problem) = &call.problem {
            return Err(Refusal::malformed(problem));
        }
        let tools = &self.setup.tools;
        let tool = tools.iter().find(|tool| tool.spec().name == call.name).ok_or_else(|| unknown(&call.name, tools))?;
        if let Some(problems) = tool.schema.problems(&call.arguments) {
            let schema = tool.schema.json();
            return Err(Refusal::malformed(format!(
                "Bad arguments: {problems}. Call again with this schema: {schema}"
            )));
        }
        let access = (tool.declare)(&call.arguments, self.workspace()).map_err(|error| Refusal::malformed(error.0))?;
        Ok((tool, access))
    }

    /// Redacts `text` and cuts it to about `limit` bytes. The whole of it stays readable on the shelf.
    pub fn bound(&self, text: String, limit: usize) -> String {
        let text = self.redact(text);
        if text.len() <= limit {
            return text;
        }
        let rest = match self.shelf.put(&text) {
            Ok(()) => self.shelf.directions(&text),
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
            let is_withheld = secrets.is_in(value.as_encoded_bytes())
                || (policy.mode() != Mode::Full && secrets::names_a_secret(&name));
            !is_withheld || policy.allows_variable(&name)
        };
        std::env::vars_os().filter(passes).collect()
    }

    pub fn may_read(&self, path: &Path) -> bool {
        self.shelf.holds(path) || self.setup.policy.reaches(path, self.workspace())
    }

    /// Whether a host may be reached although its address is private.
    pub fn allows_host(&self, host: &str, port: u16) -> bool {
        self.setup.policy.allows_host(host, port)
    }

    /// Whether a redirect to this host would have got through as a call of its own.
    pub fn may_fetch(&self, _host: &str, _port: u16) -> bool {
        self.setup.rules.is_empty()
    }

    pub fn workspace(&self) -> &Workspace {
        &self.setup.workspace
    }

    pub fn shelf(&self) -> &Shelf {
        &self.shelf
    }
}

fn unknown(name: &str, tools: &[Tool]) -> Refusal {
    let names: Vec<&str> = tools.iter().map(|tool| tool.spec().name.as_str()).collect();
    Refusal::malformed(match names.as_slice() {
        [] => format!("There is no tool named {name}, nor any other. Answer without tools."),
        names => format!("There is no tool named {name}. Use one of: {}.", names.join(", ")),
    })
}
