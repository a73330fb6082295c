//! Those who were turned away, so that the person can find their ids, and those who answer for the person.

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;

use super::Link;
use super::inbox::Incoming;
use crate::context::Context;
use crate::policy::{Actor, Credential};
use crate::store::{Millis, Store};

/// Anyone can write to a bot, so only so many are remembered.
const MOST_TURNED_AWAY: u32 = 50;

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TurnedAway {
    pub adapter: String,
    pub user_id: String,
    /// As they call themselves.
    pub name: String,
    pub chat_id: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub reason: String,
}

fn note(
    ctx: &Context,
    store: &Store,
    link: &Link,
    from: &Incoming,
    why: Option<&str>,
) -> Result<i64> {
    let sql = "INSERT INTO relay_people (adapter, user, name, chat, at, turned_away) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
        ON CONFLICT DO UPDATE SET name = ?3, chat = ?4, at = ?5, turned_away = ?6 RETURNING id";
    let values = params![link.id, from.user, from.shown_name(), from.chat, Millis(ctx.now()), why];
    store.row(sql, values, |row| row.get(0))?.context("the sender was not saved")
}

/// They are not told, since an answer would show a stranger that somebody is there.
pub fn turn_away(
    ctx: &Context,
    store: &Store,
    link: &Link,
    from: &Incoming,
    why: &str,
) -> Result<()> {
    let sql = "SELECT 1 FROM relay_people WHERE adapter = ? AND user = ? AND turned_away = ?";
    if store.row(sql, [&link.id, &from.user, why], |_| Ok(()))?.is_none() {
        tracing::info!(
            "relay adapter {} turned away {} in chat {}: {why}",
            link.id,
            from.user,
            from.chat
        );
    }
    note(ctx, store, link, from, Some(why))?;
    let sql = "DELETE FROM relay_people WHERE id IN (SELECT id FROM relay_people WHERE turned_away IS NOT NULL ORDER BY at DESC LIMIT -1 OFFSET ?)";
    store.change(sql, [MOST_TURNED_AWAY]).map(drop)
}

/// Who the sender acts as, if they may answer for the person. If not, they are turned away.
pub fn approver(
    ctx: &Context,
    store: &Store,
    link: &Link,
    from: &Incoming,
) -> Result<Option<Actor>> {
    if !link.has_approver(&from.user) {
        return turn_away(ctx, store, link, from, "not in approverAllowlist").map(|()| None);
    }
    Ok(Some(Actor::Caller(Credential::Approver(note(ctx, store, link, from, None)?))))
}

pub(super) fn let_in(store: &Store, link: &Link, from: &Incoming) -> Result<()> {
    let sql = "DELETE FROM relay_people WHERE adapter = ? AND user = ? AND chat = ?";
    store.change(sql, [&link.id, &from.user, &from.chat]).map(drop)
}

/// The latest first.
pub fn turned_away(store: &Store) -> Result<Vec<TurnedAway>> {
    store.rows(
        "SELECT * FROM relay_people WHERE turned_away IS NOT NULL ORDER BY at DESC",
        [],
        |row| {
            Ok(TurnedAway {
                adapter: row.get("adapter")?,
                user_id: row.get("user")?,
                name: row.get("name")?,
                chat_id: row.get("chat")?,
                at: row.get::<_, Millis>("at")?.0,
                reason: row.get("turned_away")?,
            })
        },
    )
}
