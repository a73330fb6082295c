//! Whose a run token is, for as long as its run or chat lasts.

use std::path::PathBuf;

use anyhow::Result;
use rusqlite::params;

use super::{Actor, Credential};
use crate::store::Store;

#[derive(Debug, Clone)]
pub struct Identity {
    pub agent: String,
    /// Such as "run 12 of task audit", or "chat 3".
    pub place: String,
    /// The agent's own folder, also while it works in a worktree.
    pub folder: PathBuf,
}

impl Identity {
    pub fn of(store: &Store, token: &str) -> Result<Option<Self>> {
        Self::row_of(store, token)?.map_or(Ok(None), |row| Self::in_row(store, row))
    }

    /// That of the run or chat which is asking, if one is.
    pub fn behind(
        ctx: &crate::context::Context,
        store: &Store,
        actor: Actor,
    ) -> Result<Option<Self>> {
        match actor {
            Actor::Agent(_) => Self::of(store, ctx.env().get(super::RUN_TOKEN).unwrap_or_default()),
            Actor::Caller(Credential::RunToken(row)) => Self::in_row(store, row),
            _ => Ok(None),
        }
    }

    pub(super) fn row_of(store: &Store, token: &str) -> Result<Option<i64>> {
        store.row("SELECT rowid FROM identities WHERE token = ?", [token], |row| row.get(0))
    }

    fn in_row(store: &Store, row: i64) -> Result<Option<Self>> {
        store.row("SELECT agent, place, folder FROM identities WHERE rowid = ?", [row], |row| {
            Ok(Self {
                agent: row.get(0)?,
                place: row.get(1)?,
                folder: row.get::<_, String>(2)?.into(),
            })
        })
    }

    pub fn register(&self, store: &Store, token: &str) -> Result<()> {
        let sql = "REPLACE INTO identities (token, agent, place, folder) VALUES (?, ?, ?, ?)";
        store
            .change(sql, params![token, self.agent, self.place, self.folder.to_string_lossy()])
            .map(drop)
    }

    /// With those of its helpers, which add `.N` to it.
    pub fn retire(store: &Store, token: &str) -> Result<()> {
        store
            .change("DELETE FROM identities WHERE token = ?1 OR token LIKE ?1 || '.%'", [token])
            .map(drop)
    }
}
