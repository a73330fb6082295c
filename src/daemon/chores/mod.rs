//! Work that follows every change but may be slow, so that no pass waits for it.
//!
//! None is waited for at the end, since all that they hold is in files or the database.

mod connections;
mod devices;
mod extensions;
mod sharing;

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::Handle;
use crate::context::Context;
use crate::store::Store;

/// A burst of changes is looked at once.
const PAUSE: Duration = Duration::from_millis(200);
/// Timers stand still while the machine sleeps.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const AFTER_A_FAULT: Duration = Duration::from_secs(5);

trait Chore: Send + 'static {
    /// What it does, to follow "cannot".
    const TO_DO: &str;

    /// Asked after every change, so it has to be quick. Most chores have nothing to do on most machines.
    fn is_needed(&self, _ctx: &Context) -> bool {
        true
    }

    /// Returns when to be called again, if nothing changes before.
    fn step(&mut self, daemon: &Handle, ctx: &Context, store: &Store) -> Result<Option<Timestamp>>;
}

async fn repeat<C: Chore>(daemon: Handle, mut chore: C) -> Option<()> {
    let (mut changes, mut store) = (daemon.changes(), None);
    loop {
        let (ctx, mut wait) = (changes.borrow_and_update().clone(), LONGEST_WAIT);
        if chore.is_needed(&ctx) {
            let (daemon, of_step) = (daemon.clone(), ctx.clone());
            let step = move || {
                let opened = store.take().map_or_else(|| Store::open(&of_step), Ok);
                let next =
                    opened.and_then(|opened| chore.step(&daemon, &of_step, store.insert(opened)));
                daemon.note_write();
                (chore, store, next)
            };
            let next;
            (chore, store, next) = tokio::task::spawn_blocking(step).await.ok()?;
            match next {
                Ok(next) => {
                    wait = next.map_or(wait, |at| {
                        at.duration_since(ctx.now()).try_into().unwrap_or_default()
                    })
                }
                Err(error) => {
                    // Not at once, since it is also how the daemon's end looks from here.
                    tokio::time::sleep(AFTER_A_FAULT).await;
                    tracing::error!("cannot {}: {error:#}", C::TO_DO);
                }
            }
        }
        tokio::time::sleep(PAUSE).await;
        if let Ok(Err(_)) =
            tokio::time::timeout(wait.min(LONGEST_WAIT).saturating_sub(PAUSE), changes.changed())
                .await
        {
            return None;
        }
    }
}

pub(super) fn start(daemon: &Handle) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    runtime.spawn(repeat(daemon.clone(), devices::Devices));
    runtime.spawn(repeat(daemon.clone(), connections::Notices::default()));
    runtime.spawn(repeat(daemon.clone(), connections::Servers::new(daemon.clone())));
    runtime.spawn(repeat(daemon.clone(), extensions::Extensions::default()));
    runtime.spawn(repeat(daemon.clone(), sharing::Cloud::default()));
    runtime.spawn(repeat(daemon.clone(), sharing::Telemetry));
    std::thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(())
}
