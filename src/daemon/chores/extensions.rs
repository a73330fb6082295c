//! Keeps the allowed extensions running, and notices when the files of one change.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::{Chore, Context, Handle, Store};
use crate::extensions::{self, Standing};

#[derive(Default)]
pub(super) struct Extensions {
    /// What was last seen of each.
    seen: Vec<(String, Standing)>,
}

impl Chore for Extensions {
    const TO_DO: &str = "look after the extensions";

    fn is_needed(&self, ctx: &Context) -> bool {
        !ctx.config().extensions.approved_to_run.is_empty() || !self.seen.is_empty()
    }

    fn step(&mut self, daemon: &Handle, ctx: &Context, store: &Store) -> Result<Option<Timestamp>> {
        let (scopes, since) = (daemon.scopes()?, Instant::now());
        let all = extensions::all(ctx, store, &scopes)?;
        // A watch on every folder of every extension would cost more than a look now and then.
        let pause = (since.elapsed() * 1000).clamp(Duration::from_secs(2), Duration::from_secs(60));
        let handle = daemon.clone();
        daemon.extensions.follow(ctx, store, &all, move || handle.note_change())?;
        let seen: Vec<_> = all
            .into_iter()
            .filter(|one| one.standing.is_on())
            .map(|one| (one.key, one.standing))
            .collect();
        if std::mem::replace(&mut self.seen, seen) != self.seen {
            daemon.note_change();
        }
        Ok((!self.seen.is_empty()).then(|| ctx.now() + pause))
    }
}
