//! What agents and the person say of an item. It is stored at once, and acted on by whoever holds the item.

use std::collections::HashSet;

use anyhow::Result;
use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::source::Scope;
use crate::spec::flow::SizeWord;
use crate::spec::words;
use crate::store::{self, Store};

words! {
    /// How a stage ended. Triage ends in `simple`, `complex` or `reject`; `failed` is for verify.
    Verdict { Done = "done", Failed = "failed", Blocked = "blocked", Simple = "simple", Complex = "complex", Reject = "reject" }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub outcome: Verdict,
    /// What the stage came to, in Markdown. The person and every later stage read this, and nothing else that you said.
    pub summary: String,
    /// In triage, your estimate.
    pub size: Option<SizeWord>,
    /// In triage, from 1, urgent, to 4, low.
    pub priority: Option<u8>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Subtask {
    pub title: String,
    /// Enough for someone who has not read the rest, with how to tell that it is done.
    #[serde(default)]
    pub description: String,
    pub size: SizeWord,
    /// The titles of earlier subtasks that must be finished first.
    #[serde(default)]
    pub after: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Signal {
    Report(Report),
    Question(String),
    Assumption(String),
    Subtask(Subtask),
    Answer(String),
    /// Of this commit, or with none, of the plan.
    Approval(Option<String>),
}

impl Signal {
    pub(super) fn is_persons(&self) -> bool {
        matches!(self, Self::Answer(_) | Self::Approval(_))
    }
}

pub(super) fn send(store: &Store, project: &Scope, item: &str, signal: &Signal) -> Result<()> {
    store
        .change(
            "INSERT INTO flow_signals (scope, item, signal) VALUES (?, ?, ?)",
            params![project.key(), item, serde_json::to_string(signal)?],
        )
        .map(drop)
}

/// Oldest first, of one item or of all.
pub(super) fn waiting(
    store: &Store,
    project: &Scope,
    item: Option<&str>,
) -> Result<Vec<(i64, Signal)>> {
    let sql = "SELECT id, signal FROM flow_signals WHERE scope = ?1 AND (?2 IS NULL OR item = ?2) ORDER BY id";
    let rows = store.rows(sql, params![project.key(), item], |row| {
        Ok(Some(row.get(0)?).zip(store::json(row, "signal")?))
    })?;
    Ok(rows.into_iter().flatten().collect())
}

pub(super) fn heard(store: &Store, project: &Scope, item: &str) -> Result<HashSet<String>> {
    Ok(store
        .rows(
            "SELECT id FROM flow_heard WHERE scope = ? AND item = ?",
            params![project.key(), item],
            |row| row.get(0),
        )?
        .into_iter()
        .collect())
}

pub(super) fn hear(store: &Store, project: &Scope, item: &str, id: &str) -> Result<()> {
    store
        .change(
            "INSERT OR IGNORE INTO flow_heard (scope, item, id) VALUES (?, ?, ?)",
            params![project.key(), item, id],
        )
        .map(drop)
}
