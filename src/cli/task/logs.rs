//! `task logs`.

use std::time::Duration;

use anyhow::{Context as _, Result};
use serde_json::json;

use crate::cli::output::Output;
use crate::cli::transcript::Transcript;
use crate::reconcile::Workspace;

use crate::schedule::{self, runs};

pub(super) fn logs(
    out: &mut Output,
    workspace: &Workspace<'_>,
    mut run: runs::Run,
    follow: bool,
) -> Result<()> {
    let folder = workspace.ctx.home.root().join(run.id.folder());
    let (mut read, mut events, mut transcript) = (0, Vec::new(), Transcript::default());
    loop {
        let new;
        (new, read) = crate::runtime::transcript::read_from(&folder, read)?;
        for event in new {
            if out.is_json() { events.push(event) } else { transcript.show(out, &event) }
        }
        if !follow || run.finished_at.is_some() {
            break;
        }
        std::thread::sleep(Duration::from_millis(100));
        schedule::end_orphaned_runs(workspace.ctx, &workspace.store)?;
        run = runs::get(&workspace.store, run.id)?.context("the run's record is gone")?;
    }
    out.answer(&json!({ "run": run, "events": events }), |out| super::show_ending(out, &run));
    Ok(())
}
