//! A tracker's word that something has changed. It only wakes the loops, which read the tracker
//! themselves, so nothing in a delivery is ever acted on.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use ring::hmac;
use rusqlite::params;

use super::clock;
use crate::context::Context;
use crate::source::Scope;
use crate::spec::flow::{FlowConfig, TrackerKind};
use crate::store::{Millis, Store};
use crate::text::Digest;

/// GitHub offers to send a delivery again for three days.
const REMEMBERED: SignedDuration = SignedDuration::from_hours(7 * 24);
/// As Linear advises.
const FRESH: SignedDuration = SignedDuration::from_mins(1);

/// In rising order, so that of several projects' the greatest is the answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reception {
    Refused,
    Duplicate,
    Taken,
}

pub struct Delivery<'a> {
    pub header: &'a dyn Fn(&str) -> Option<&'a str>,
    pub body: &'a [u8],
}

impl<'a> Delivery<'a> {
    /// Its id, if this project's tracker signed it.
    fn id_if_genuine(&self, ctx: &Context, config: &FlowConfig) -> Option<&'a str> {
        let secret =
            config.webhook_secret(|name| ctx.env().get(name)).filter(|_| config.is_pushed_to())?;
        let header = self.header;
        let (signature, id) = match config.tracker {
            TrackerKind::Github => (
                header("x-hub-signature-256")?.strip_prefix("sha256=")?,
                header("x-github-delivery")?,
            ),
            TrackerKind::Linear => (header("linear-signature")?, header("linear-delivery")?),
            TrackerKind::Files => return None,
        };
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        hmac::verify(&key, self.body, &hex::decode(signature).ok()?).ok()?;
        let is_fresh = || {
            let sent =
                serde_json::from_slice::<serde_json::Value>(self.body).ok()?["webhookTimestamp"]
                    .as_i64()?;
            Some(ctx.now().duration_since(Timestamp::from_millisecond(sent).ok()?).abs() <= FRESH)
        };
        (config.tracker == TrackerKind::Github || is_fresh()?).then_some(id)
    }

    pub fn receive(
        &self,
        ctx: &Context,
        store: &Store,
        project: &Scope,
        config: &FlowConfig,
    ) -> Result<Reception> {
        let Some(id) = self.id_if_genuine(ctx, config) else { return Ok(Reception::Refused) };
        store.atomically(|| {
            store
                .change("DELETE FROM deliveries WHERE at < ?", [Millis(ctx.now() - REMEMBERED)])?;
            // The id is not signed, so a replay could bring a new one.
            for mark in [Digest::of(self.body), Digest::of(id)] {
                let sql = "INSERT OR IGNORE INTO deliveries VALUES (?, ?, ?)";
                if store.change(sql, params![project.key(), mark.0, Millis(ctx.now())])? == 0 {
                    return Ok(Reception::Duplicate);
                }
            }
            clock::wake(store, project, ctx.now()).map(|()| Reception::Taken)
        })
    }
}
