//! Which items an agent holds. This has the last word over the tracker's files, which a checkout
//! or a stash can turn back.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;

use crate::schedule::runs::RunId;
use crate::source::Scope;
use crate::store::{Millis, Store};

#[derive(Debug, Clone)]
pub(super) struct Claim {
    pub run: RunId,
    pub branch: String,
    pub worktree: PathBuf,
    /// How its agent ended, once that is known.
    pub outcome: Option<String>,
    pub is_running: bool,
}

impl Claim {
    pub(super) fn standing(&self) -> String {
        let progress = self.outcome.as_deref().unwrap_or(if self.is_running {
            "an agent is at work"
        } else {
            "its agent was cut off"
        });
        format!("claimed, on branch {}: {progress}", self.branch)
    }
}

pub(super) fn all(store: &Store, project: &Scope) -> Result<HashMap<String, Claim>> {
    let sql = "SELECT item, run, branch, worktree, outcome, status IS 'running' FROM claims LEFT JOIN runs ON runs.id = run WHERE scope = ?";
    let claims = store.rows(sql, [project.key()], |row| {
        let (run, worktree) = (RunId(row.get(1)?), row.get::<_, String>(3)?.into());
        Ok((
            row.get(0)?,
            Claim {
                run,
                branch: row.get(2)?,
                worktree,
                outcome: row.get(4)?,
                is_running: row.get(5)?,
            },
        ))
    })?;
    Ok(claims.into_iter().collect())
}

/// Fails if the item is already claimed.
pub(super) fn take(
    store: &Store,
    project: &Scope,
    item: &str,
    claim: &Claim,
    now: Timestamp,
) -> Result<()> {
    let sql = "INSERT INTO claims (scope, item, run, branch, worktree, claimed_at) VALUES (?, ?, ?, ?, ?, ?)";
    store
        .change(
            sql,
            params![
                project.key(),
                item,
                claim.run.0,
                claim.branch,
                claim.worktree.to_string_lossy(),
                Millis(now)
            ],
        )
        .map(drop)
}

pub(super) fn record_outcome(
    store: &Store,
    project: &Scope,
    item: &str,
    outcome: &str,
) -> Result<()> {
    store
        .change(
            "UPDATE claims SET outcome = ? WHERE scope = ? AND item = ?",
            params![outcome, project.key(), item],
        )
        .map(drop)
}

pub(super) fn release(store: &Store, project: &Scope, item: &str) -> Result<()> {
    store
        .change("DELETE FROM claims WHERE scope = ? AND item = ?", params![project.key(), item])
        .map(drop)
}
