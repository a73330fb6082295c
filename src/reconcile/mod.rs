//! Joins the three reconcilers into one pass, and answers the questions that span them.

pub mod compare;
pub mod history;
pub mod inbox;
mod pass;
pub mod status;
pub mod validate;
mod workspace;

use anyhow::Result;
pub use pass::{Applied, Pass, Report};
pub use workspace::Workspace;

use crate::context::Context;
use crate::flow;
use crate::schedule::{Outcome, Owner, Started};
use crate::store::Store;

/// Carries a run through to its recorded result: a tick for flow's task, an agent for any other.
pub fn perform(ctx: &Context, store: &Store, run: Started, owner: &Owner<'_>) -> Result<Outcome> {
    run.perform(ctx, store, owner, |job| {
        if job.task.is_flow() { flow::tick(job) } else { job.run_prompt() }
    })
}
