//! When each loop last ran, and so when the daemon must start a tick.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;

use crate::schedule::runs;
use crate::source::Scope;
use crate::spec::flow::{FlowConfig, LoopId, TrackerKind, millis};
use crate::store::{Millis, Store};

/// The last read of the tracker, with what it looked like.
pub(super) const POLL: &str = "poll";
/// Something has happened that no tick has looked at.
pub(super) const WAKE: &str = "wake";
/// The first pass of the inbox. Older comments are not answered.
pub(super) const FIRST_INBOX: &str = "first inbox";
pub(super) const LAST_INBOX: &str = "last inbox";
pub(super) const RATE_LIMIT: &str = "rate limit";

/// It only catches the deliveries that were lost.
const POLL_BESIDE_WEBHOOK: SignedDuration = SignedDuration::from_mins(15);

pub(super) fn get(
    store: &Store,
    project: &Scope,
    name: &str,
) -> Result<Option<(Timestamp, Option<String>)>> {
    let sql = "SELECT at, note FROM flow_clock WHERE scope = ? AND name = ?";
    store
        .row(sql, params![project.key(), name], |row| Ok((row.get::<_, Millis>(0)?.0, row.get(1)?)))
}

pub(super) fn set(
    store: &Store,
    project: &Scope,
    name: &str,
    at: Timestamp,
    note: Option<&str>,
) -> Result<()> {
    store
        .change(
            "REPLACE INTO flow_clock (scope, name, at, note) VALUES (?, ?, ?, ?)",
            params![project.key(), name, Millis(at), note],
        )
        .map(drop)
}

pub(super) fn wake(store: &Store, project: &Scope, now: Timestamp) -> Result<()> {
    set(store, project, WAKE, now, None)
}

/// Whether there was a call to wake, which is now answered.
pub(super) fn take_wake(store: &Store, project: &Scope) -> Result<bool> {
    Ok(get(store, project, WAKE)?.is_some()
        && store.change(
            "DELETE FROM flow_clock WHERE scope = ? AND name = ?",
            params![project.key(), WAKE],
        )? == 1)
}

/// What runs on an interval: each loop that is on and, where no file event tells of a change, the poll.
fn timers(config: &FlowConfig) -> Vec<(Option<LoopId>, SignedDuration)> {
    let shortest = if config.is_pushed_to() { POLL_BESIDE_WEBHOOK } else { SignedDuration::ZERO };
    let poll = (config.tracker != TrackerKind::Files)
        .then(|| (None, millis(config.ingestion.poll_interval_ms).max(shortest)));
    config
        .loops
        .in_order()
        .into_iter()
        .map(|(id, interval)| (Some(id), interval))
        .chain(poll)
        .collect()
}

/// When each timer is next due; `None` stands for the poll.
pub(super) fn coming(
    store: &Store,
    project: &Scope,
    config: &FlowConfig,
    now: Timestamp,
) -> Result<Vec<(Option<LoopId>, Timestamp)>> {
    // `min`, so that a clock which was once far ahead does not stop the loops.
    let next = |(id, interval): (Option<LoopId>, _)| {
        Ok((
            id,
            get(store, project, id.map_or(POLL, LoopId::as_str))?
                .map_or(Timestamp::UNIX_EPOCH, |(at, _)| at.min(now) + interval),
        ))
    };
    timers(config).into_iter().map(next).collect()
}

/// The daemon's hold on a project whose seat it is.
pub struct Seat {
    pub config: std::sync::Arc<FlowConfig>,
    /// A tick that could not begin leaves its loops due, and must not be tried again every second.
    pub queued_at: Option<Timestamp>,
}

impl Seat {
    pub fn queue_if_due(&mut self, store: &Store, project: &Scope, now: Timestamp) -> Result<()> {
        // A new seat looks at everything, so that what a kill cut off need not wait for recovery's interval.
        if self.queued_at.is_none() {
            set(store, project, POLL, now, None)?;
            wake(store, project, now)?;
        }
        let is_since = |at| self.queued_at.is_none_or(|queued| at > queued);
        let is_rested = timers(&self.config).into_iter().any(|(_, interval)| {
            self.queued_at.is_none_or(|queued| now.duration_since(queued).abs() >= interval)
        });
        let is_due = coming(store, project, &self.config, now)?
            .into_iter()
            .any(|(_, at)| at <= now && (is_since(at) || is_rested));
        let is_woken = get(store, project, WAKE)?.is_some_and(|(at, _)| is_since(at));
        if (is_due || is_woken) && runs::queue_loops(store, project)? {
            self.queued_at = Some(now);
        }
        Ok(())
    }
}
