//! Standing permissions: one yes that covers one action of one agent for a set time.
//!
//! They last only while login and `approvals.standingGrants` have both stayed on. Of an edit to
//! config.json that nobody watched, that cannot be known, so such an edit ends them too.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;
use schemars::JsonSchema;
use serde::Serialize;

use super::audit::{self, Kind, Role, Who};
use super::{Actor, Operation, login};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::store::{Millis, Store};
use crate::text::{self, Digest};

/// What a standing permission would be for.
#[derive(Debug, Clone)]
pub struct Deed {
    pub(super) agent: String,
    /// As it is shown, which may be without its secrets.
    pub(super) action: String,
    /// Of the agent, its folder and all of the action.
    pub(super) digest: Digest,
}

impl Deed {
    pub fn new(ctx: &Context, agent: &str, folder: &Path, action: &str) -> Self {
        Self {
            agent: agent.into(),
            action: text::one_line(&ctx.settings.secrets().hide_all(action), 500),
            digest: Digest::of(
                serde_json::json!([agent, folder.to_string_lossy(), action]).to_string(),
            ),
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Permission {
    pub id: i64,
    pub agent: String,
    pub action: String,
    #[schemars(with = "String")]
    pub ends_at: Timestamp,
}

/// How long a new one would last, if they are on.
pub fn window(ctx: &Context, store: &Store) -> Result<Option<SignedDuration>> {
    let approvals = &ctx.config().approvals;
    let is_on = approvals.standing_grants && login::is_on(ctx, store)?;
    Ok(is_on.then(|| SignedDuration::from_mins(approvals.trust_window_minutes.into())))
}

/// Differs after any write to config.json, also one that puts its old text back.
fn settings_stamp(ctx: &Context) -> String {
    let stamp =
        |file: std::fs::Metadata| format!("{} {}.{}", file.ino(), file.ctime(), file.ctime_nsec());
    ctx.home.config_file().metadata().map(stamp).unwrap_or_default()
}

/// The stamp comes first, so that an edit in between leaves it out of date.
fn stamp_and_window(ctx: &Context, store: &Store) -> Result<(String, Option<SignedDuration>)> {
    Ok((settings_stamp(ctx), window(&ctx.reloaded()?, store)?))
}

pub fn grant(ctx: &Context, store: &Store, actor: Actor, deed: &Deed) -> Result<()> {
    actor.require(Operation::GrantMore)?;
    let (stamp, Some(window)) = stamp_and_window(ctx, store)? else {
        refuse!("standing permissions need both login and approvals.standingGrants to be on");
    };
    let (now, Deed { agent, action, digest }) = (ctx.now(), deed);
    let sql = "REPLACE INTO standing_permissions (digest, agent, action, granted_at, ends_at, settings) VALUES (?, ?, ?, ?, ?, ?)";
    store
        .change(sql, params![digest.0, agent, action, Millis(now), Millis(now + window), stamp])?;
    let detail = format!("standing permission for {agent}, until {:.0}", now + window);
    audit::append_for(ctx, store, actor, Kind::Approval, action, &detail)
}

/// Whether the deed needs no further yes. Each use is audited.
pub fn covers(ctx: &Context, store: &Store, who: &Who, deed: &Deed) -> Result<bool> {
    let is_covered = standing(ctx, store)?.iter().any(|(_, digest)| *digest == deed.digest);
    if is_covered {
        audit::append(ctx, store, who, Kind::Approval, &deed.action, "used a standing permission")?;
    }
    Ok(is_covered)
}

pub fn list(ctx: &Context, store: &Store) -> Result<Vec<Permission>> {
    Ok(standing(ctx, store)?.into_iter().map(|(permission, _)| permission).collect())
}

fn standing(ctx: &Context, store: &Store) -> Result<Vec<(Permission, Digest)>> {
    let void_before = ctx.config().approvals.standing_grants_void_before.as_deref();
    let void_before = void_before.and_then(crate::spec::item::parse_time).unwrap_or_default();
    let sql = "SELECT * FROM standing_permissions WHERE settings = ?1 AND ?2 BETWEEN granted_at AND ends_at AND granted_at >= ?3 ORDER BY id";
    store.rows(sql, params![settings_stamp(ctx), Millis(ctx.now()), Millis(void_before)], |row| {
        let ends_at = row.get::<_, Millis>("ends_at")?.0;
        let permission = Permission {
            id: row.get("id")?,
            agent: row.get("agent")?,
            action: row.get("action")?,
            ends_at,
        };
        Ok((permission, Digest(row.get("digest")?)))
    })
}

pub fn revoke(ctx: &Context, store: &Store, actor: Actor, id: i64) -> Result<()> {
    actor.require(Operation::Decide)?;
    let sql = "DELETE FROM standing_permissions WHERE id = ? RETURNING action";
    let Some(action) = store.row(sql, [id], |row| row.get::<_, String>(0))? else {
        refuse!("there is no standing permission {id}");
    };
    audit::append_for(ctx, store, actor, Kind::Denial, &action, "ended its standing permission")
}

/// For whoever is about to watch config.json, or to change it.
pub fn end_if_unwatched(ctx: &Context, store: &Store) -> Result<()> {
    end_all_but(
        ctx,
        store,
        Some(&settings_stamp(ctx)),
        "config.json was edited while no daemon watched",
    )
}

/// For whoever has seen every change to config.json since [`end_if_unwatched`].
pub fn follow_settings(ctx: &Context, store: &Store) -> Result<()> {
    let sql = "SELECT 1 FROM standing_permissions WHERE settings != ?";
    if store.row(sql, [settings_stamp(ctx)], |_| Ok(()))?.is_none() {
        return Ok(());
    }
    match stamp_and_window(ctx, store)? {
        (stamp, Some(_)) => {
            store.change("UPDATE standing_permissions SET settings = ?", [stamp]).map(drop)
        }
        (_, None) => end_all_but(ctx, store, None, "they or login were switched off"),
    }
}

fn end_all_but(ctx: &Context, store: &Store, stamp: Option<&str>, why: &str) -> Result<()> {
    let sql = "DELETE FROM standing_permissions WHERE settings IS NOT ?1 OR ends_at < ?2 RETURNING ends_at >= ?2";
    if store.rows(sql, params![stamp, Millis(ctx.now())], |row| row.get(0))?.contains(&true) {
        audit::append(
            ctx,
            store,
            &Role::Dorkos.into(),
            Kind::Denial,
            "standing permissions",
            &format!("ended, since {why}"),
        )?;
    }
    Ok(())
}
