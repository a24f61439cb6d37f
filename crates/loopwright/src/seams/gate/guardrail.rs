//! Guardrails: a program's code that sees, and can change or refuse, each prompt, call and result.

use async_trait::async_trait;
use loopwright_core::{Call, ToolResult};

use super::Decision;
use crate::records::transcript::Transcript;
use crate::seams::scope::Scope;

/// Code at the gate that can rewrite or refuse. Sub-agents are under their parent's guardrails too.
///
/// Each sees what those before it have left, and can add text for the model with [`Scope::add_context`]. To object
/// to an answer, use a [`Check`](crate::Check).
#[async_trait]
#[expect(unused_variables, reason = "the names are for the reader")]
pub trait Guardrail: Send + Sync + 'static {
    /// A task is given. On an error nothing is recorded, and the caller gets its text.
    async fn on_prompt(&self, prompt: &mut String, earlier: &Transcript, scope: &Scope) -> Result<(), String> {
        Ok(())
    }

    /// A call is about to be judged. Only its arguments can be changed, and they are then checked like any others.
    ///
    /// A key that is put into them is not stored, so this is asked again when that call runs, and must say the same.
    async fn on_call(&self, call: &mut Call, scope: &Scope) -> Decision {
        Decision::Allow
    }

    /// A call has run. Its result is redacted and cut to size afterwards.
    async fn on_result(&self, call: &Call, result: &mut ToolResult, scope: &Scope) {}
}
