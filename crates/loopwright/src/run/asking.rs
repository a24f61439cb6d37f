//! A question from a call that is already running.

use loopwright_core::{Asker, Call, Question};

use super::invocation::Invocation;
use crate::seams::gate::Approval;
use crate::seams::scope::Scope;

impl Scope {
    /// Puts a question to the agent's approver while `call` runs. The task cannot pause in the middle of a call, so
    /// [`Approval::Later`] means that nobody can answer. Where a pause will do, use [`Tool::asks`](crate::Tool::asks).
    pub async fn ask(&self, call: &Call, question: Question) -> Approval {
        let Some(invocation) = self.run().invocation.downcast_ref::<Invocation>() else { return Approval::Later };
        let Some(approver) = &invocation.config().approver else { return Approval::Later };
        let asker = invocation.subagent().map(|agent| Asker { agent: agent.to_owned(), run: self.run_id().to_owned() });
        let asked = async {
            let _turn = invocation.tree.questions.lock().await;
            let question = Question { id: call.id.clone(), asker, ..question };
            approver.approve_for(call, &question, &invocation.spec.session.context).await.approval
        };
        self.stop().run_until_cancelled(asked).await.unwrap_or(Approval::Later)
    }
}
