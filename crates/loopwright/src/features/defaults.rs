//! What every agent starts with.

use loopwright::model::{Model, PromptedTools, Repair};
use loopwright::{AgentBuilder, Stage};

use super::checks::{COMPACTION, Compact, REPLY_CHECKS};

/// The loop, with repair, tools through the prompt, the checks of a reply, and compaction. A model in the process is guided.
pub fn standard(model: impl Model) -> AgentBuilder {
    let builder = AgentBuilder::new(model).wrap_models(PromptedTools);
    #[cfg(feature = "shell")]
    let builder = builder.wrap_models(super::guided::if_local);
    let builder = builder.wrap_models(Repair::new);
    let builder =
        REPLY_CHECKS.into_iter().fold(builder, |builder, (name, check)| builder.named_check(name, Stage::Reply, check));
    builder.named_check(COMPACTION, Stage::Request, Compact)
}
