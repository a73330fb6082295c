//! Watches what is blocked on the person, for their devices, whether or not a page is open.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use crate::daemon::Handle;
use crate::notice::escalation;
use crate::store::Store;

/// A burst of changes is looked at once.
const PAUSE: Duration = Duration::from_secs(1);
/// Timers stand still while the machine sleeps.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

fn update(daemon: &Handle) -> Result<Option<Timestamp>> {
    if daemon.look(|live| escalation::patience(live.ctx(), live.store()))?.is_none() {
        return Ok(None);
    }
    let (ctx, needs) = (daemon.ctx(), daemon.needs()?);
    let blocked: Vec<_> =
        needs.iter().filter(|need| need.is_pressing()).map(|need| need.blocked()).collect();
    escalation::update(&ctx, &Store::open(&ctx)?, &blocked)
}

pub(super) async fn keep_devices_told(daemon: Handle) {
    let mut changes = daemon.changes();
    loop {
        let handle = daemon.clone();
        let Ok(next) = tokio::task::spawn_blocking(move || update(&handle)).await else { return };
        let next = next
            .inspect_err(|error| tracing::debug!("devices are not told: {error:#}"))
            .ok()
            .flatten();
        tokio::time::sleep(PAUSE).await;
        let wait =
            next.map(|at| at.duration_since(daemon.ctx().now()).try_into().unwrap_or_default());
        if let Ok(Err(_)) =
            tokio::time::timeout(wait.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT), changes.changed())
                .await
        {
            return;
        }
    }
}
