//! Teams: a lead starts named teammates, and they work through a board of tasks.
//!
//! A team is some tools and two checks round the same loop. Each change to the board is noted with the event that
//! makes it, so the board is the fold of its members' journals and survives a crash with them.

mod board;
mod lead;
mod merge;
mod state;
mod tasks;
mod teammate;
mod tools;
mod worktree;

use loopwright::AgentBuilder;

use super::subagent::Staff;

/// Makes an agent the lead of a team, whose teammates are made from `staff`.
pub(crate) fn lead<C>(builder: AgentBuilder<C>, staff: Staff) -> AgentBuilder<C> {
    builder.tools(tools::for_the_lead(&staff)).check(lead::Lead(staff))
}
