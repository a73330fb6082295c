//! Joins the three reconcilers into one pass, and answers the questions that span them.

pub mod compare;
pub mod errands;
pub mod history;
pub mod inbox;
mod launches;
pub mod needs;
mod pass;
pub mod relay;
pub mod status;
pub mod validate;
mod workspace;

use anyhow::Result;
pub use pass::{Applied, Pass, Report, projections};
pub use workspace::Workspace;

use crate::context::Context;
use crate::flow;
use crate::schedule::{Outcome, Owner, Started};
use crate::store::Store;

/// Carries a run through to its recorded result: a tick for flow's task, an agent for any other.
/// `only` keeps a tick to the review gate of one item.
pub fn perform(
    ctx: &Context,
    store: &Store,
    run: Started,
    owner: &Owner<'_>,
    only: Option<&str>,
) -> Result<Outcome> {
    run.perform(ctx, store, owner, |hand| {
        if hand.job.task.is_flow() {
            flow::tick(hand, only)
        } else {
            crate::schedule::run_prompt(hand)
        }
    })
}
