//! Tells the person's devices of what has been blocked on them for too long, once, and quiets
//! them when it has been dealt with.

use std::collections::HashMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;

use super::push::{self, Message};
use crate::context::Context;
use crate::store::{Millis, Store};

/// When no device could be reached.
const RETRY: SignedDuration = SignedDuration::from_mins(1);

/// Something that cannot go on without the person.
#[derive(Debug, Clone)]
pub struct Blocked {
    /// The same for as long as it waits for the same answer.
    pub key: String,
    pub title: String,
    pub urgency: Urgency,
}

/// When the person's phone is told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    AtOnce,
    IfItWaits,
    /// It is mere news.
    Never,
}

impl Urgency {
    pub fn delay(self, patience: SignedDuration) -> Option<SignedDuration> {
        match self {
            Self::AtOnce => Some(SignedDuration::ZERO),
            Self::IfItWaits => Some(patience),
            Self::Never => None,
        }
    }
}

/// How long something waits before devices are told; `None` if there is nobody to tell.
pub fn patience(ctx: &Context, store: &Store) -> Result<Option<SignedDuration>> {
    let minutes = ctx.config().notifications.escalation.phone_after_minutes.as_i64();
    let has_devices = store.row("SELECT 1 FROM devices", [], |_| Ok(()))?.is_some();
    Ok(minutes.filter(|_| has_devices).map(SignedDuration::from_mins))
}

/// Takes in all that is blocked now. Returns when to be called again, if nothing changes before.
pub fn update(ctx: &Context, store: &Store, blocked: &[Blocked]) -> Result<Option<Timestamp>> {
    let Some(patience) = patience(ctx, store)? else { return Ok(None) };
    let now = ctx.now();
    let read = |row: &rusqlite::Row<'_>| {
        Ok((row.get::<_, String>(0)?, (row.get::<_, Millis>(1)?.0, row.get::<_, bool>(2)?)))
    };
    let mut answered: HashMap<_, _> =
        store.rows("SELECT need, since, is_sent FROM escalations", [], read)?.into_iter().collect();
    let known: Vec<_> = blocked.iter().map(|need| (need, answered.remove(&need.key))).collect();
    if !answered.is_empty() || known.iter().any(|(_, known)| known.is_none()) {
        store.atomically(|| {
            for key in answered.keys() {
                store.change("DELETE FROM escalations WHERE need = ?", [key])?;
            }
            known.iter().filter(|(_, known)| known.is_none()).try_for_each(|(need, _)| {
                let sql = "INSERT OR IGNORE INTO escalations (need, since) VALUES (?, ?)";
                store.change(sql, params![need.key, Millis(now)]).map(drop)
            })
        })?;
    }

    let unsent = known.iter().filter_map(|(need, known)| match known.unwrap_or((now, false)) {
        (since, false) => Some((*need, since.min(now + RETRY) + need.urgency.delay(patience)?)),
        (_, true) => None,
    });
    let (due, later): (Vec<_>, Vec<_>) = unsent.partition(|(_, at)| *at <= now);
    let next = later.iter().map(|(_, at)| *at).min();
    let Some((first, _)) = due.first() else {
        let is_any_still_told =
            known.iter().any(|(_, known)| known.is_some_and(|(_, is_sent)| is_sent));
        if answered.values().any(|(_, is_sent)| *is_sent) && !is_any_still_told {
            push::send(
                ctx,
                store,
                &Message {
                    title: "Answered".into(),
                    body: "That has been dealt with.".into(),
                    quiet: true,
                },
            )?;
        }
        return Ok(next);
    };
    let more =
        if blocked.len() > 1 { format!(", and {} more", blocked.len() - 1) } else { String::new() };
    let message = Message {
        title: "dorkos needs you".into(),
        body: format!("{}{more}", first.title),
        quiet: false,
    };
    let is_sent = push::send(ctx, store, &message)? > 0;
    store.atomically(|| {
        due.iter().try_for_each(|(need, _)| {
            let since = if is_sent {
                now
            } else {
                now + RETRY - need.urgency.delay(patience).unwrap_or_default()
            };
            let sql = "UPDATE escalations SET is_sent = ?, since = ? WHERE need = ?";
            store.change(sql, params![is_sent, Millis(since), need.key]).map(drop)
        })
    })?;
    Ok(next.into_iter().chain((!is_sent).then_some(now + RETRY)).min())
}
