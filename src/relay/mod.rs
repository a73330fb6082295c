//! Relay: messages between agents and people elsewhere, by Telegram, Slack or a signed webhook.
//!
//! Whatever arrives is put in the `inbox` before it is acknowledged, and whatever is to go out waits
//! in the `outbox` until its service has taken it. Only `wire` knows one service from another.

pub mod asks;
pub mod courier;
pub mod edit;
pub mod inbox;
pub mod links;
pub mod listing;
pub mod outbox;
pub mod people;
pub mod send;
mod setup;
pub mod turns;
pub mod wire;

use anyhow::Result;
use jiff::SignedDuration;

pub use self::setup::{Link, Setup};
use crate::context::Context;
use crate::store::{Millis, Store};

/// Longer than a nonce must be remembered, and than any service repeats a delivery.
const KEPT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Forgets what is done with. What was not delivered, or not answered, stays.
pub fn prune(ctx: &Context, store: &Store) -> Result<()> {
    [
        "DELETE FROM relay_inbox WHERE at < ? AND content IS NULL",
        "DELETE FROM relay_asks WHERE closed_at < ?",
        "DELETE FROM relay_outbox WHERE status = 'sent' AND sent_at < ? AND id NOT IN (SELECT message FROM relay_asks)",
        "DELETE FROM relay_people WHERE at < ?",
        "DELETE FROM relay_results WHERE at < ? AND run != 0",
    ]
    .into_iter()
    .try_for_each(|sql| store.change(sql, [Millis(ctx.now() - KEPT)]).map(drop))
}
