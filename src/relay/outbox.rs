//! What is to go out, kept until its service has taken it or the person discards it.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::wire;
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::{Actor, Operation, audit};
use crate::spec::relay::AdapterType;
use crate::spec::words;
use crate::store::{self, Millis, Store};
use crate::text::printable;

words! {
    Status { Queued = "queued", Sent = "sent", Failed = "failed" }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    pub adapter: String,
    pub kind: AdapterType,
    pub chat: String,
    pub thread: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    pub value: String,
}

#[derive(Default)]
pub struct Draft<'a> {
    pub text: &'a str,
    pub buttons: Vec<Button>,
    /// The agent that sends it of its own accord.
    pub author: Option<&'a str>,
    pub hops: u32,
}

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Outgoing")]
pub struct Message {
    pub id: i64,
    pub adapter: String,
    pub chat: String,
    pub thread: Option<String>,
    pub text: String,
    pub status: Status,
    pub attempts: u32,
    pub fault: Option<String>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    #[serde(skip)]
    pub buttons: Vec<Button>,
    #[serde(skip)]
    pub hops: u32,
}

impl Message {
    pub(super) fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            adapter: row.get("adapter")?,
            chat: row.get("chat")?,
            thread: row.get("thread")?,
            text: row.get("text")?,
            status: store::word(row, "status")?,
            attempts: row.get("attempts")?,
            fault: row.get("fault")?,
            created_at: row.get::<_, Millis>("created_at")?.0,
            buttons: store::json(row, "buttons")?,
            hops: row.get("hops")?,
        })
    }
}

/// Cuts after a line if it can, or else after a word. Lengths are in UTF-16 units, as Telegram counts.
fn split(mut text: &str, limit: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let mut units = 0;
        let over = text.char_indices().find(|(_, c)| {
            units += c.len_utf16();
            units > limit
        });
        let end = over.map_or(text.len(), |(end, _)| {
            let after = |gap| text[..end].rfind(gap).filter(|at| *at >= end / 2).map(|at| at + 1);
            after('\n').or_else(|| after(' ')).unwrap_or(end)
        });
        parts.push(&text[..end]);
        text = &text[end..];
    }
    // A service refuses a message with nothing to see.
    parts.retain(|part| !part.trim().is_empty());
    parts
}

fn as_sent(ctx: &Context, text: &str) -> String {
    printable(&ctx.settings.secrets().hide_values(&text.replace("\r\n", "\n")))
}

pub fn fits_one_message(ctx: &Context, to: &Address, text: &str) -> bool {
    split(&as_sent(ctx, text), wire::longest_text(to.kind)).len() == 1
}

/// Returns the ids of its parts. The last one has the buttons.
pub fn put(ctx: &Context, store: &Store, to: &Address, draft: &Draft<'_>) -> Result<Vec<i64>> {
    let sql = "INSERT INTO relay_outbox (adapter, chat, thread, text, buttons, author, hops, created_at, not_before) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?8)";
    let text = as_sent(ctx, draft.text);
    let (parts, buttons) =
        (split(&text, wire::longest_text(to.kind)), serde_json::to_string(&draft.buttons)?);
    let insert = |(index, part): (usize, &&str)| {
        let buttons = (index + 1 == parts.len()).then_some(&buttons);
        let values = params![
            to.adapter,
            to.chat,
            to.thread,
            part,
            buttons,
            draft.author,
            draft.hops,
            Millis(ctx.now())
        ];
        store.change(sql, values).map(|_| store.last_insert_rowid())
    };
    store.atomically(|| parts.iter().enumerate().map(insert).collect())
}

pub fn say(ctx: &Context, store: &Store, to: &Address, text: &str) -> Result<()> {
    put(ctx, store, to, &Draft { text, ..Draft::default() }).map(drop)
}

/// Puts other words, and no buttons, in the place of a message. One that has not gone out never does.
pub(super) fn replace(ctx: &Context, store: &Store, id: i64, text: &str) -> Result<()> {
    store.change("DELETE FROM relay_outbox WHERE id = ? AND status = 'failed'", [id])?;
    // It is not deleted, since it may be on its way just now.
    store.change("UPDATE relay_outbox SET is_moot = 1 WHERE id = ?", [id])?;
    let sql = "INSERT INTO relay_outbox (adapter, chat, thread, text, replaces, hops, created_at, not_before)
        SELECT adapter, chat, thread, ?2, id, hops, ?3, ?3 FROM relay_outbox WHERE id = ?1";
    store.change(sql, params![id, as_sent(ctx, text), Millis(ctx.now())]).map(drop)
}

/// Whether we sent that message, or one in its thread.
pub(super) fn has_part_in(store: &Store, adapter: &str, chat: &str, message: &str) -> Result<bool> {
    let sql =
        "SELECT 1 FROM relay_outbox WHERE adapter = ?1 AND chat = ?2 AND ?3 IN (remote_id, thread)";
    Ok(store.row(sql, [adapter, chat, message], |_| Ok(()))?.is_some())
}

/// The oldest first.
pub fn undelivered(store: &Store) -> Result<Vec<Message>> {
    store.rows(
        "SELECT * FROM relay_outbox WHERE status IN ('queued', 'failed') ORDER BY id",
        [],
        Message::read,
    )
}

words! {
    Remedy { Retry = "retry", Discard = "discard" }
}

/// For one message, or else all that have failed. Returns how many.
pub fn remedy(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    remedy: Remedy,
    id: Option<i64>,
) -> Result<usize> {
    const CHOSEN: &str = "(id = ?1 AND status != 'sent') OR (?1 IS NULL AND status = 'failed')";
    actor.require(Operation::ChangeRelay)?;
    let sql = match remedy {
        Remedy::Retry => format!(
            "UPDATE relay_outbox SET status = 'queued', attempts = 0, not_before = 0 WHERE {CHOSEN}"
        ),
        Remedy::Discard => format!("DELETE FROM relay_outbox WHERE {CHOSEN}"),
    };
    match (store.change(&sql, [id])?, id) {
        (0, Some(id)) => refuse!("no message {id} is waiting; see `dorkos relay outbox`"),
        (count @ 1.., _) if remedy == Remedy::Discard => {
            let detail = format!("discarded {}", crate::text::count(count, "message"));
            audit::append_for(ctx, store, actor, audit::Kind::Setting, "relay outbox", &detail)
                .map(|()| count)
        }
        (count, _) => Ok(count),
    }
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn text_is_cut_at_a_line_or_a_word_and_never_inside_a_character() {
        assert_eq!(split("one two\nthree four five", 12), ["one two\n", "three four ", "five"]);
        assert_eq!(split("😀😀😀", 5), ["😀😀", "😀"]);
        assert_eq!(split(" \n ", 2), [""; 0]);
    }
}
