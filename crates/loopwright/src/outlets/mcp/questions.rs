//! Elicitation: a server's questions for the user, in the middle of a call.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use loopwright_core::{Call, Question};
use parking_lot::Mutex;
use rmcp::model::{ElicitResult, ElicitationAction};
use serde_json::{Map, Value, json};

use crate::base::schema::Schema;
use crate::base::text::{head, is_among};
use crate::seams::gate::Approval;
use crate::seams::scope::Scope;

const MOST_TRIES: usize = 3;
const LONGEST_MESSAGE: usize = 4_000;

/// The calls that one server is working on. A question does not say which it belongs to, so the latest takes it.
#[derive(Default)]
pub(super) struct Questions {
    calls: Mutex<Vec<Arc<(Call, Scope)>>>,
    begun: AtomicU64,
    ended: AtomicU64,
}

/// Until it is dropped, the call can take a question.
pub(super) struct Listening<'a>(&'a Questions, Arc<(Call, Scope)>);

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.calls.lock().retain(|call| !Arc::ptr_eq(call, &self.1));
    }
}

/// Counts a question as ended, however that comes about.
struct Open<'a>(&'a AtomicU64);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl Questions {
    pub fn listen(&self, call: Call, scope: Scope) -> Listening<'_> {
        let call = Arc::new((call, scope));
        self.calls.lock().push(call.clone());
        Listening(self, call)
    }

    /// A mark for [`was_asking_since`](Self::was_asking_since).
    pub fn mark(&self) -> u64 {
        self.ended.load(Ordering::Relaxed)
    }

    /// The time that the user takes is not the server's.
    pub fn was_asking_since(&self, mark: u64) -> bool {
        self.begun.load(Ordering::Relaxed) > mark
    }

    /// `request` is the server's, as JSON.
    pub async fn answer(&self, server: &str, request: &Value) -> ElicitResult {
        let Some(latest) = self.calls.lock().last().cloned() else {
            return ElicitResult::new(ElicitationAction::Cancel);
        };
        self.begun.fetch_add(1, Ordering::Relaxed);
        let (_open, (call, scope)) = (Open(&self.ended), &*latest);
        let message = head(request["message"].as_str().unwrap_or_default().trim(), LONGEST_MESSAGE);
        let form = Form { server, message, call, scope };
        let outcome = match request["url"].as_str() {
            Some(url) => form.confirm(&format!("have you open {url}")).await.map(|()| None),
            None => form.fill(&request["requestedSchema"]).await.map(Some),
        };
        match outcome {
            Ok(content) => {
                content.into_iter().fold(ElicitResult::new(ElicitationAction::Accept), ElicitResult::with_content)
            }
            Err(ElicitationAction::Decline) => {
                scope.add_context(format!("The server asked the user, who declined: {message}"));
                ElicitResult::new(ElicitationAction::Decline)
            }
            Err(action) => {
                let url = request["url"].as_str().map(|url| format!(" ({url})")).unwrap_or_default();
                scope.add_context(format!(
                    "The server had a question that the user could not be asked here. Tell them of it: {message}{url}"
                ));
                ElicitResult::new(action)
            }
        }
    }
}

struct Form<'a> {
    server: &'a str,
    message: &'a str,
    call: &'a Call,
    scope: &'a Scope,
}

impl Form<'_> {
    async fn confirm(&self, what: &str) -> Result<(), ElicitationAction> {
        let action = format!("{what}, for the MCP server {}: {}", self.server, self.message);
        match self.scope.ask(self.call, Question { action, ..Question::default() }).await {
            Approval::Yes | Approval::Always => Ok(()),
            refusal => Err(action_for(&refusal)),
        }
    }

    /// Asks for each field in turn.
    async fn fill(&self, schema: &Value) -> Result<Value, ElicitationAction> {
        let fields = schema["properties"].as_object().cloned().unwrap_or_default();
        let is_required = |name: &str| schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        // Elsewhere an empty answer declines. Here it would only skip a field.
        if !fields.iter().any(|(name, field)| is_required(name) && field.get("default").is_none()) {
            self.confirm(if fields.is_empty() { "go on" } else { "ask you" }).await?;
        }
        let mut content = Map::new();
        for (name, field) in &fields {
            let value = self.ask_for(name, field, is_required(name)).await?;
            content.extend(value.map(|value| (name.clone(), value)));
        }
        Ok(content.into())
    }

    async fn ask_for(&self, name: &str, field: &Value, is_required: bool) -> Result<Option<Value>, ElicitationAction> {
        let (choices, default) = (choices(field), field.get("default"));
        let about = field["description"].as_str().map(|about| format!(" ({about})")).unwrap_or_default();
        let if_empty = default.map_or_else(
            || if is_required { "to decline" } else { "to skip" }.to_owned(),
            |value| format!("for {value}"),
        );
        let several = if field["type"] == "array" { "Part several with commas. " } else { "" };
        let label = field["title"].as_str().unwrap_or(name);
        let mut problem = String::new();
        for _ in 0..MOST_TRIES {
            let action = format!(
                "For the MCP server {}: {}\n{problem}{label}{about}? {several}Leave it empty {if_empty}.",
                self.server, self.message
            );
            let options = choices.iter().map(|(shown, _)| shown.clone()).collect();
            let words = match self
                .scope
                .ask(self.call, Question { action, options, is_open: true, ..Question::default() })
                .await
            {
                Approval::Reply(words) => words,
                Approval::Yes => "yes".to_owned(),
                Approval::No(None) if default.is_some() || !is_required => return Ok(default.cloned()),
                refusal => return Err(action_for(&refusal)),
            };
            let value = typed(words.trim(), field, &choices);
            match Schema::new(field.clone()).ok().and_then(|schema| schema.problems(&value)) {
                Some(problems) => problem = format!("That will not do: {problems}.\n"),
                None => return Ok(Some(value)),
            }
        }
        Err(ElicitationAction::Cancel)
    }
}

/// Only the user declines. A program that says no for them gives its reason.
fn action_for(refusal: &Approval) -> ElicitationAction {
    if *refusal == Approval::No(None) { ElicitationAction::Decline } else { ElicitationAction::Cancel }
}

/// What is shown for each value that the field, or each of its items, can have.
fn choices(field: &Value) -> Vec<(String, Value)> {
    let field = field.get("items").unwrap_or(field);
    let shown = |title: &Value, value: &Value| {
        (title.as_str().or(value.as_str()).unwrap_or_default().to_owned(), value.clone())
    };
    match (field["enum"].as_array(), field["oneOf"].as_array().or(field["anyOf"].as_array())) {
        _ if field["type"] == "boolean" => vec![("yes".to_owned(), json!(true)), ("no".to_owned(), json!(false))],
        (Some(values), _) => {
            values.iter().enumerate().map(|(place, value)| shown(&field["enumNames"][place], value)).collect()
        }
        (_, titled) => titled.into_iter().flatten().map(|one| shown(&one["title"], &one["const"])).collect(),
    }
}

/// The value that the user's words stand for.
fn typed(words: &str, field: &Value, choices: &[(String, Value)]) -> Value {
    let one = |words: &str| {
        let by_name = choices.iter().find(|(shown, _)| shown.eq_ignore_ascii_case(words));
        let by_number = || choices.get(words.parse::<usize>().ok()?.checked_sub(1)?);
        by_name.or_else(by_number).map(|(_, value)| value.clone())
    };
    match field["type"].as_str() {
        Some("array") => words.split(',').map(str::trim).map(|word| one(word).unwrap_or(json!(word))).collect(),
        Some("boolean") if is_among(&words.to_lowercase(), "y n true false") => {
            json!(words.starts_with(['y', 'Y', 't', 'T']))
        }
        Some("number" | "integer") => serde_json::from_str(words).unwrap_or(json!(words)),
        _ => one(words).unwrap_or(json!(words)),
    }
}
