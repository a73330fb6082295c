//! The record of each use of a connection. What was sent is kept only of one that is held.

use std::path::PathBuf;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;
use schemars::JsonSchema;
use serde::Serialize;

use super::gateway::Admitted;
use crate::context::Context;
use crate::spec::words;
use crate::store::{self, Millis, Store};

const KEPT: SignedDuration = SignedDuration::from_hours(30 * 24);
const NEWS: SignedDuration = SignedDuration::from_hours(24);

words! {
    /// One that is held goes from `waiting` to `checking` to `sending`, and can be cancelled before the last.
    CallState {
        Waiting = "waiting", Checking = "checking", Sending = "sending",
        Ran = "ran", Failed = "failed", MayHaveRun = "may_have_run", Cancelled = "cancelled", Dropped = "dropped",
    }
}

impl CallState {
    pub fn can_be_cancelled(self) -> bool {
        matches!(self, Self::Waiting | Self::Checking)
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AppCall")]
pub struct Call {
    pub id: i64,
    pub label: String,
    pub app: String,
    #[serde(skip)]
    pub folder: PathBuf,
    pub agent: String,
    pub chat: Option<i64>,
    pub action: String,
    pub state: CallState,
    /// Who cancelled it, or why it did not run.
    pub detail: Option<String>,
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub input: Option<String>,
    #[schemars(with = "Option<String>")]
    pub runs_at: Option<Timestamp>,
}

impl Call {
    fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            label: row.get("label")?,
            app: row.get("app")?,
            folder: row.get::<_, String>("folder")?.into(),
            agent: row.get("agent")?,
            chat: row.get("chat")?,
            action: row.get("action")?,
            state: store::word(row, "state")?,
            detail: row.get("detail")?,
            at: row.get::<_, Millis>("at")?.0,
            input: row.get("input")?,
            runs_at: Millis::column(row, "runs_at")?,
        })
    }

    pub fn in_words(&self) -> String {
        let Self { agent, action, app, .. } = self;
        let what = match self.state {
            CallState::Waiting | CallState::Checking => "will run",
            CallState::Sending => "is running",
            CallState::Ran => "ran",
            CallState::Failed => "failed to run",
            CallState::MayHaveRun => "may have run",
            CallState::Cancelled | CallState::Dropped => "did not run",
        };
        format!("{agent} {what} “{action}” in {app}")
    }
}

/// With `held`, what it will send and when.
pub(super) fn add(
    store: &Store,
    admitted: &Admitted,
    chat: Option<i64>,
    state: CallState,
    held: Option<(&str, Timestamp)>,
) -> Result<i64> {
    let Admitted { ctx, connection, member, action, .. } = admitted;
    let sql = "INSERT INTO connection_calls (label, app, folder, agent, chat, action, state, at, input, runs_at, is_news) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let (input, runs_at) = held.unzip();
    let values = params![
        connection.label,
        connection.name(),
        member.path.to_string_lossy(),
        member.handle,
        chat,
        action.title,
        state.as_str(),
        Millis(ctx.now()),
        input,
        runs_at.map(Millis),
        held.is_some()
    ];
    store.change(sql, values).map(|_| store.last_insert_rowid())
}

/// Returns whether it was in one of the states `from`. So of two who move it, one does.
pub(super) fn advance(
    store: &Store,
    id: i64,
    from: &[CallState],
    to: CallState,
    detail: Option<&str>,
) -> Result<bool> {
    let sql = "UPDATE connection_calls SET state = ?, detail = ?, is_news = runs_at IS NOT NULL WHERE id = ? AND state IN (SELECT value FROM json_each(?))";
    Ok(store.change(sql, params![to.as_str(), detail, id, serde_json::to_string(from)?])? == 1)
}

pub fn get(store: &Store, id: i64) -> Result<Call> {
    let found = store.row("SELECT * FROM connection_calls WHERE id = ?", [id], Call::read)?;
    Ok(found.ok_or_else(|| crate::diagnostic::Missing(format!("action {id}")))?)
}

/// The newest first.
pub fn latest(store: &Store, label: &str, limit: u32) -> Result<Vec<Call>> {
    store.rows(
        "SELECT * FROM connection_calls WHERE label = ? ORDER BY id DESC LIMIT ?",
        params![label, limit],
        Call::read,
    )
}

/// Those that are held, and those that were, until the person has dismissed them.
pub fn news(store: &Store) -> Result<Vec<Call>> {
    store.rows("SELECT * FROM connection_calls WHERE is_news ORDER BY id", [], Call::read)
}

pub(super) fn dismiss(store: &Store, id: i64) -> Result<bool> {
    let sql = "UPDATE connection_calls SET is_news = 0 WHERE id = ? AND state NOT IN ('waiting', 'checking', 'sending')";
    Ok(store.change(sql, [id])? == 1)
}

/// That one may have run stays news until it is dismissed.
pub fn prune(ctx: &Context, store: &Store) -> Result<()> {
    let sql = "UPDATE connection_calls SET is_news = 0 WHERE is_news AND at < ? AND state IN ('ran', 'failed', 'cancelled', 'dropped')";
    store.change(sql, [Millis(ctx.now() - NEWS)])?;
    let sql = "DELETE FROM connection_calls WHERE NOT is_news AND id < coalesce((SELECT id FROM connection_calls WHERE at >= ? ORDER BY id LIMIT 1), 1e18)";
    store.change(sql, [Millis(ctx.now() - KEPT)]).map(drop)
}
