//! Guardrails: a program's code that sees, and can change or refuse, each prompt, call, result and answer.

use async_trait::async_trait;
use loopwright_core::{Call, ToolResult};

use super::Decision;
use crate::records::transcript::Transcript;
use crate::seams::scope::Scope;

/// Code at the gate that can rewrite or refuse. Sub-agents are under their parent's guardrails too.
///
/// Each sees what those before it have left, and can add text for the model with [`Scope::add_context`]. To send
/// an answer back to the model, use a [`Check`](crate::Check).
#[async_trait]
#[expect(unused_variables, reason = "the names are for the reader")]
pub trait Guardrail: Send + Sync + 'static {
    /// A task is given. On an error nothing is recorded, and the caller gets its text.
    async fn on_prompt(&self, prompt: &mut String, earlier: &Transcript, scope: &Scope) -> Result<(), String> {
        Ok(())
    }

    /// A call is about to be judged. Only its arguments can be changed, and they are then checked like any others.
    ///
    /// It is asked again after an approval. A key that is put into the arguments is not stored, so it is also asked
    /// again when such a call runs, and must then say the same.
    async fn on_call(&self, call: &mut Call, scope: &Scope) -> Decision {
        Decision::Allow
    }

    /// A call has run. Its result is redacted and cut to size afterwards. On an error the model gets only that text.
    async fn on_result(&self, call: &Call, result: &mut ToolResult, scope: &Scope) -> Result<(), String> {
        Ok(())
    }

    /// The checks have accepted an answer, of which nothing has been streamed. On an error the task ends as
    /// [`Refused`](crate::Ending::Refused).
    async fn on_answer(&self, answer: &mut String, transcript: &Transcript, scope: &Scope) -> Result<(), String> {
        Ok(())
    }
}
