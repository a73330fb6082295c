//! API keys, which let the person's scripts act for them, short of what is protected.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;
use schemars::JsonSchema;
use serde::Serialize;

use super::audit::{self, Kind};
use super::{Actor, Operation};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::store::{Millis, Store};
use crate::text::{self, Digest};

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiKey {
    pub name: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// Whether it opens only the A2A gateway.
    pub is_outsiders: bool,
}

/// Returns the key, which cannot be shown again. An outsider's opens the A2A gateway and nothing else.
pub fn create(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    name: &str,
    is_outsiders: bool,
) -> Result<String> {
    actor.require(Operation::ChangeLogin)?;
    if !text::is_slug(name) || name.len() > 60 {
        refuse!("name the key with up to 60 lower-case letters, digits and single hyphens");
    }
    let key = format!("dork_{}", crate::secret::generate()?);
    let sql = "INSERT OR IGNORE INTO api_keys (name, digest, created_at, is_outsiders) VALUES (?, ?, ?, ?)";
    if store.change(sql, params![name, Digest::of(&key).0, Millis(ctx.now()), is_outsiders])? == 0 {
        refuse!("there is a key called `{name}` already");
    }
    audit::append_for(ctx, store, actor, Kind::Setting, &format!("API key {name}"), "created")?;
    Ok(key)
}

pub fn revoke(ctx: &Context, store: &Store, actor: Actor, name: &str) -> Result<()> {
    actor.require(Operation::ChangeLogin)?;
    if store.change("DELETE FROM api_keys WHERE name = ?", [name])? == 0 {
        refuse!("there is no key called `{name}`");
    }
    audit::append_for(ctx, store, actor, Kind::Setting, &format!("API key {name}"), "revoked")
}

pub fn list(store: &Store) -> Result<Vec<ApiKey>> {
    store.rows("SELECT name, created_at, is_outsiders FROM api_keys ORDER BY id", [], |row| {
        Ok(ApiKey {
            name: row.get(0)?,
            created_at: row.get::<_, Millis>(1)?.0,
            is_outsiders: row.get(2)?,
        })
    })
}

pub(super) fn id_of(store: &Store, key: &str) -> Result<Option<i64>> {
    store.row(
        "SELECT id FROM api_keys WHERE digest = ? AND NOT is_outsiders",
        [Digest::of(key).0],
        |row| row.get(0),
    )
}

/// The name of the key with this digest, if it opens the A2A gateway.
pub fn holder(ctx: &Context, store: &Store, digest: &Digest) -> Result<Option<String>> {
    let of_settings = ctx
        .config()
        .mcp
        .api_key
        .as_ref()
        .filter(|key| !key.is_empty() && Digest::of(key) == *digest);
    let made =
        store.row("SELECT name FROM api_keys WHERE digest = ?", [&digest.0], |row| row.get(0))?;
    Ok(made.or(of_settings.map(|_| "mcp.apiKey".into())))
}

pub(super) fn name_of(store: &Store, id: i64) -> Result<Option<String>> {
    store.row("SELECT name FROM api_keys WHERE id = ?", [id], |row| row.get(0))
}
