//! What is remembered of each adapter's connection.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;

use super::Link;
use crate::context::Context;
use crate::store::{Millis, Store};
use crate::text::one_line;

#[derive(Default)]
pub struct Record {
    pub cursor: Option<String>,
    pub quiet_until: Option<Timestamp>,
    /// Whether the last try at listening failed.
    pub is_down: bool,
    pub fault: Option<String>,
    pub fault_at: Option<Timestamp>,
}

pub fn get(store: &Store, adapter: &str) -> Result<Record> {
    let found = store.row("SELECT * FROM relay_links WHERE adapter = ?", [adapter], |row| {
        Ok(Record {
            cursor: row.get("cursor")?,
            quiet_until: Millis::column(row, "quiet_until")?,
            is_down: row.get("is_down")?,
            fault: row.get("fault")?,
            fault_at: Millis::column(row, "fault_at")?,
        })
    })?;
    Ok(found.unwrap_or_default())
}

/// Writes nothing if it holds that already, since every write wakes the daemon.
fn set(store: &Store, adapter: &str, column: &str, value: impl rusqlite::ToSql) -> Result<bool> {
    let sql = format!(
        "INSERT INTO relay_links (adapter, {column}) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET {column} = ?2 WHERE {column} IS NOT ?2"
    );
    Ok(store.change(&sql, params![adapter, value])? > 0)
}

pub(super) fn set_cursor(store: &Store, adapter: &str, cursor: Option<&str>) -> Result<()> {
    set(store, adapter, "cursor", cursor).map(drop)
}

pub(super) fn keep_quiet(store: &Store, adapter: &str, until: Timestamp) -> Result<()> {
    set(store, adapter, "quiet_until", Millis(until)).map(drop)
}

pub fn set_down(store: &Store, adapter: &str, is_down: bool) -> Result<()> {
    set(store, adapter, "is_down", is_down).map(drop)
}

/// Logs it if it is news, and returns it as it may be shown.
pub fn note_fault(ctx: &Context, store: &Store, link: &Link, fault: &str) -> Result<String> {
    let fault = one_line(&link.hide(fault), 300);
    if set(store, &link.id, "fault", &fault)? {
        tracing::warn!("relay adapter {}: {fault}", link.id);
    }
    set(store, &link.id, "fault_at", Millis(ctx.now())).map(|_| fault)
}
