//! What each pass changed, and the revision that each scope is at.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;

use crate::context::Context;
use crate::policy::View;
use crate::report::Change;
use crate::source::Scope;
use crate::store::{self, Millis, Store};

const PASSES_KEPT: u32 = 1000;

#[derive(Debug, Serialize)]
pub struct Entry {
    pub at: Timestamp,
    pub project: String,
    pub revision: Option<String>,
    pub changes: Vec<Change>,
}

/// The revision of the last pass; `None` if there was no pass.
pub fn applied_revision(store: &Store, scope: &Scope) -> Result<Option<Option<String>>> {
    store.row("SELECT revision FROM scopes WHERE scope = ?", [scope.key()], |row| row.get(0))
}

/// Notes a pass, unless it changed nothing and found the same revision.
pub(super) fn record(ctx: &Context, store: &Store, view: &View, changes: &[Change]) -> Result<()> {
    let (scope, revision) = (view.scope().key(), view.revision());
    let applied = applied_revision(store, view.scope())?;
    let is_news = !changes.is_empty() || applied.clone().flatten().as_deref() != revision;
    if !is_news && applied.is_some() {
        return Ok(());
    }
    // A diff may quote a person's own settings file, which is no thing to keep.
    let changes: Vec<_> =
        changes.iter().map(|change| Change { diff: None, ..change.clone() }).collect();
    store.atomically(|| {
        store.change(
            "REPLACE INTO scopes (scope, revision) VALUES (?, ?)",
            params![scope, revision],
        )?;
        if is_news {
            let sql = "INSERT INTO passes (scope, at, revision, changes) VALUES (?, ?, ?, ?)";
            store.change(
                sql,
                params![scope, Millis(ctx.now()), revision, serde_json::to_string(&changes)?],
            )?;
            store
                .change("DELETE FROM passes WHERE id <= last_insert_rowid() - ?", [PASSES_KEPT])?;
        }
        Ok(())
    })
}

/// The newest passes first.
pub fn list(store: &Store, limit: u32) -> Result<Vec<Entry>> {
    store.rows("SELECT * FROM passes ORDER BY id DESC LIMIT ?", [limit], |row| {
        Ok(Entry {
            at: row.get::<_, Millis>("at")?.0,
            project: row.get("scope")?,
            revision: row.get("revision")?,
            changes: store::json(row, "changes")?,
        })
    })
}
