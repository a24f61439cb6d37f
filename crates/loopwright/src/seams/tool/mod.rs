//! Tools: an async function, and the schema of its argument type.

mod context_tool;
pub(crate) mod toolbox;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use loopwright_core::{Access, Question, ToolSpec};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use context_tool::ContextTool;
pub use toolbox::Toolbox;

use crate::base::schema::Schema;
use crate::base::tool_error::ToolError;
use crate::base::workspace::Workspace;
use crate::seams::scope::Scope;

type Declare = dyn Fn(&Value, &Scope) -> Result<Access, ToolError> + Send + Sync;
type Preview = dyn Fn(&Value, &Workspace) -> Option<String> + Send + Sync;
type Ask = dyn Fn(&Value, &Scope) -> Option<Question> + Send + Sync;
type Run = dyn Fn(Value, Scope) -> BoxFuture<'static, Result<String, ToolError>> + Send + Sync;

/// Something that a model can call.
///
/// Unless it says otherwise with [`read_only`](Self::read_only) or [`access`](Self::access), a tool is
/// taken to change anything: it runs alone, and is not run again after a crash.
///
/// ```
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Words {
///     /// The text to count.
///     text: String,
/// }
///
/// let count = loopwright::Tool::new("count_words", "Count the words of a text.", async |words: Words| {
///     Ok(words.text.split_whitespace().count())
/// });
/// assert_eq!(count.read_only().spec().parameters["required"][0], "text");
/// ```
#[derive(Clone)]
pub struct Tool {
    spec: Arc<ToolSpec>,
    pub(crate) schema: Schema,
    pub(crate) declare: Arc<Declare>,
    pub(crate) run: Arc<Run>,
    pub(crate) preview: Option<Arc<Preview>>,
    pub(crate) question: Option<Arc<Ask>>,
    pub(crate) uses_sandbox: bool,
    pub(crate) is_listed: bool,
    pub(crate) is_idempotent: bool,
    secrets: Vec<String>,
    pub(crate) companions: Vec<Tool>,
    pub(crate) partners: Vec<Tool>,
}

impl Tool {
    /// A tool whose schema is derived from `A`. The model sees a string as it is, and other values as JSON.
    ///
    /// Each call gets a clone of `run`, so that `async move |…|` can use what it has captured, such as a pool.
    pub fn new<A, T, F>(name: &str, description: &str, run: impl FnOnce(A) -> F + Clone + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        T: Serialize,
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
    {
        Self::scoped(name, description, move |arguments, _| run(arguments))
    }

    /// As [`new`](Self::new), for a function that also needs the call's [`Scope`].
    pub fn scoped<A, T, F>(
        name: &str,
        description: &str,
        run: impl FnOnce(A, Scope) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        T: Serialize,
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
    {
        Self::with_schema(name, description, Schema::of_arguments::<A>(), move |arguments, scope| {
            run.clone()(arguments, scope)
        })
    }

    /// As [`scoped`](Self::scoped), with a schema that is given and not derived.
    pub fn with_schema<A, T, F>(
        name: &str,
        description: &str,
        schema: Schema,
        run: impl Fn(A, Scope) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        T: Serialize,
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
    {
        let run = move |arguments: Value, scope: Scope| {
            let running = parse(&arguments).map(|arguments| run(arguments, scope));
            async move { to_text(running?.await?) }.boxed()
        };
        let spec = ToolSpec { name: name.into(), description: description.into(), parameters: schema.json().clone() };
        Self {
            spec: Arc::new(spec),
            schema: schema.read_as::<A>(),
            declare: Arc::new(|_, _| Ok(Access::unlisted())),
            run: Arc::new(run),
            preview: None,
            question: None,
            uses_sandbox: false,
            is_listed: true,
            is_idempotent: false,
            secrets: Vec::new(),
            companions: Vec::new(),
            partners: Vec::new(),
        }
    }

    /// Declares that the tool changes nothing, so it needs no approval and runs beside others.
    pub fn read_only(self) -> Self {
        Self { declare: Arc::new(|_, _| Ok(Access::default())), ..self }
    }

    /// As [`read_only`](Self::read_only), for a tool that looks at the workspace: it waits for changes before it.
    pub fn reads_the_workspace(self) -> Self {
        Self { declare: Arc::new(|_, scope| Ok(Access::reads(scope.workspace().root()))), ..self }
    }

    /// As [`read_only`](Self::read_only), for tools that share the run's own state: such calls run one after another.
    pub fn in_order(self) -> Self {
        Self { declare: Arc::new(|_, _| Ok(Access { in_order: true, ..Access::default() })), ..self }
    }

    /// Declares that no rewind could undo what the tool does, so the user is asked before each call. Once a call has
    /// started, no cancel cuts it short.
    pub fn irreversible(self) -> Self {
        Self { declare: Arc::new(|_, _| Ok(Access::irreversible())), ..self }
    }

    /// Promises that two calls with the same [`Scope::idempotency_key`] do the work once. A call that a crash has cut
    /// short is then run again, where otherwise its outcome would be unknown.
    pub fn idempotent(self) -> Self {
        Self { is_idempotent: true, ..self }
    }

    /// Declares what a call touches. Paths must come from [`Workspace::resolve`].
    pub fn access<A: DeserializeOwned>(
        self,
        declare: impl Fn(A, &Workspace) -> Result<Access, ToolError> + Send + Sync + 'static,
    ) -> Self {
        self.scoped_access(move |arguments, scope| declare(arguments, scope.workspace()))
    }

    /// As [`access`](Self::access), where that depends on the conversation's state. It is asked again just before the
    /// call runs, which is refused if the answer has changed.
    pub fn scoped_access<A: DeserializeOwned>(
        self,
        declare: impl Fn(A, &Scope) -> Result<Access, ToolError> + Send + Sync + 'static,
    ) -> Self {
        Self { declare: Arc::new(move |arguments, scope| declare(parse(arguments)?, scope)), ..self }
    }

    /// Gives the diff of a call's change, for when the user is asked about it.
    pub fn preview<A: DeserializeOwned>(
        self,
        diff: impl Fn(A, &Workspace) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { preview: Some(Arc::new(move |arguments, workspace| diff(parse(arguments).ok()?, workspace))), ..self }
    }

    /// Has each call put a question to the user first, in every mode. It pauses the task as any approval does. On a
    /// yes the tool runs; words in answer to an [open](Question::is_open) question are the call's result.
    pub fn asks<A: DeserializeOwned>(self, question: impl Fn(A, &Scope) -> Question + Send + Sync + 'static) -> Self {
        Self { question: Some(Arc::new(move |arguments, scope| Some(question(parse(arguments).ok()?, scope)))), ..self }
    }

    /// Keeps it from the model's list. The gate still knows it, so a call that was made earlier can be finished.
    pub fn unlisted(self) -> Self {
        Self { is_listed: false, ..self }
    }

    /// Promises that all it does is to give the command that it declares to [`Scope::shell`]. The gate then counts on
    /// the sandbox, and does not ask about each command.
    pub fn sandboxed(self) -> Self {
        Self { uses_sandbox: true, ..self }
    }

    /// Adds a tool that is of use only after some call of this one, which then [loads](Scope::load_tool) it.
    pub fn companion(mut self, tool: Tool) -> Self {
        self.companions.push(tool);
        self
    }

    /// Adds a tool that is listed wherever this one is, from the first step, so that the prompt's cache holds.
    pub fn partner(mut self, tool: Tool) -> Self {
        self.partners.push(tool);
        self
    }

    /// Names a key that the tool uses, which is then kept out of results and the journal.
    pub fn secret(mut self, key: impl Into<String>) -> Self {
        self.secrets.push(key.into());
        self
    }

    /// The keys that it uses.
    pub fn secrets(&self) -> &[String] {
        &self.secrets
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// What the model is told of it.
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }
}

fn parse<A: DeserializeOwned>(arguments: &Value) -> Result<A, ToolError> {
    A::deserialize(arguments)
        .map_err(|error| ToolError::new(format!("Bad arguments: {error}. Fix them and call again.")))
}

fn to_text(output: impl Serialize) -> Result<String, ToolError> {
    Ok(match serde_json::to_value(output)? {
        Value::String(text) => text,
        Value::Null => String::new(),
        value => value.to_string(),
    })
}
