//! `task logs`.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use anyhow::{Context as _, Result};
use serde_json::json;

use crate::cli::output::Output;
use crate::cli::transcript::Transcript;
use crate::reconcile::Workspace;
use crate::runtime::event::Event;
use crate::schedule::{self, runs};

pub(super) fn logs(
    out: &mut Output,
    workspace: &Workspace<'_>,
    mut run: runs::Run,
    follow: bool,
) -> Result<()> {
    let path = workspace.ctx.home.root().join(run.id.folder()).join("events.jsonl");
    let (mut reader, mut line, mut events, mut transcript) =
        (None, String::new(), Vec::new(), Transcript::default());
    loop {
        reader = reader.or_else(|| std::fs::File::open(&path).ok().map(BufReader::new));
        // A line that is still being written stays in `line` for the next round.
        while reader.as_mut().map_or(Ok(0), |reader| reader.read_line(&mut line))? > 0
            && line.ends_with('\n')
        {
            let event: Event = serde_json::from_str(&std::mem::take(&mut line))?;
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
