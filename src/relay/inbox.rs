//! What has arrived, kept until it has been acted on.

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::outbox::Address;
use super::{Link, Setup};
use crate::context::Context;
use crate::store::{self, Millis, Store};
use crate::text::{one_line, printable};

/// A message, or the press of a button, in the same terms for every service.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Incoming {
    pub chat: String,
    /// Where in the chat an answer belongs.
    pub thread: Option<String>,
    pub user: String,
    /// Theirs to choose, so it is only ever shown.
    pub name: String,
    pub text: String,
    /// What the button carried.
    pub pressed: Option<String>,
    /// The message that this one answers, or whose thread it is in.
    pub reply_to: Option<String>,
    pub is_direct: bool,
    pub mentions_us: bool,
    /// How many agents it has passed through.
    pub hops: u32,
}

impl Incoming {
    pub fn shown_name(&self) -> String {
        one_line(&printable(&self.name), 60)
    }

    pub fn origin(&self, link: &Link) -> Address {
        link.address(&self.chat, self.thread.as_deref())
    }
}

/// Returns whether it is new. `mark` is the same for each delivery of one thing.
pub(super) fn put(
    ctx: &Context,
    store: &Store,
    adapter: &str,
    mark: &str,
    incoming: Option<&Incoming>,
) -> Result<bool> {
    let sql = "INSERT OR IGNORE INTO relay_inbox (adapter, mark, at, content) VALUES (?, ?, ?, ?)";
    let content = incoming.map(serde_json::to_string).transpose()?;
    Ok(store.change(sql, params![adapter, mark, Millis(ctx.now()), content])? > 0)
}

pub(super) fn has(store: &Store, adapter: &str, mark: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM relay_inbox WHERE adapter = ? AND mark = ?";
    Ok(store.row(sql, [adapter, mark], |_| Ok(()))?.is_some())
}

/// The oldest first. Those of an adapter that is not in use go on waiting.
pub fn unread<'a>(store: &Store, setup: &'a Setup) -> Result<Vec<(i64, &'a Link, Incoming)>> {
    let rows = store.rows(
        "SELECT * FROM relay_inbox WHERE content IS NOT NULL ORDER BY id",
        [],
        |row| {
            let (id, incoming) = (row.get("id")?, store::json(row, "content")?);
            Ok(setup.link(row.get_ref("adapter")?.as_str()?).map(|link| (id, link, incoming)))
        },
    )?;
    Ok(rows.into_iter().flatten().collect())
}

pub fn mark_read(store: &Store, id: i64) -> Result<()> {
    store.change("UPDATE relay_inbox SET content = NULL WHERE id = ?", [id]).map(drop)
}
