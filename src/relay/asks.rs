//! What has been put to the person in a chat, and which answers it takes there.

use std::collections::HashMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::Link;
use super::inbox::Incoming;
use super::outbox::{self, Address, Button, Draft};
use crate::context::Context;
use crate::store::{self, Millis, Store};
use crate::text::one_line;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Offer {
    /// Names exactly what was shown.
    pub version: String,
    pub takes_yes: bool,
    pub takes_no: bool,
    pub takes_reply: bool,
}

pub struct Question {
    /// The key of what is blocked.
    pub need: String,
    pub title: String,
    /// All that a yes would cover.
    pub body: String,
    pub offer: Offer,
}

/// One question in one chat.
pub struct Ask {
    pub need: String,
    pub offer: Offer,
    pub is_open: bool,
}

pub enum Answer {
    Yes,
    No,
    Reply(String),
}

impl Ask {
    fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        let is_open = Millis::column(row, "closed_at")?.is_none();
        Ok(Self { need: row.get("need")?, offer: store::json(row, "offer")?, is_open })
    }

    /// A client can send a button that it was never given.
    pub fn takes(&self, answer: &Answer) -> bool {
        match answer {
            Answer::Yes => self.offer.takes_yes,
            Answer::No => self.offer.takes_no,
            Answer::Reply(_) => self.offer.takes_reply,
        }
    }
}

/// Takes in the keys of all that is blocked now, and closes the rest. Returns since when each has waited.
pub fn follow(
    ctx: &Context,
    store: &Store,
    blocked: &[&str],
) -> Result<HashMap<String, Timestamp>> {
    let read = |row: &rusqlite::Row<'_>| Ok((row.get::<_, String>(0)?, row.get::<_, Millis>(1)?.0));
    let mut gone: HashMap<_, _> =
        store.rows("SELECT need, since FROM relay_waits", [], read)?.into_iter().collect();
    let (known, now) = (gone.len(), ctx.now());
    let waits: HashMap<_, _> =
        blocked.iter().map(|key| (key.to_string(), gone.remove(*key).unwrap_or(now))).collect();
    if !gone.is_empty() || waits.len() != known {
        store.atomically(|| {
            for key in gone.keys() {
                store.change("DELETE FROM relay_waits WHERE need = ?", [key])?;
                close(ctx, store, key, "This no longer waits for an answer.")?;
            }
            let sql = "INSERT OR IGNORE INTO relay_waits VALUES (?, ?)";
            waits.keys().try_for_each(|key| store.change(sql, params![key, Millis(now)]).map(drop))
        })?;
    }
    Ok(waits)
}

pub fn is_put(store: &Store, need: &str, to: &Address) -> Result<bool> {
    let sql = "SELECT 1 FROM relay_asks WHERE need = ? AND adapter = ? AND chat = ? AND closed_at IS NULL";
    Ok(store.row(sql, [need, &to.adapter, &to.chat], |_| Ok(()))?.is_some())
}

/// How many that were put to a chat in the last hour are still open.
pub fn recent(ctx: &Context, store: &Store, to: &Address) -> Result<u32> {
    let sql = "SELECT count(*) FROM relay_asks WHERE adapter = ? AND chat = ? AND at > ? AND closed_at IS NULL";
    let values = params![to.adapter, to.chat, Millis(ctx.now() - SignedDuration::from_hours(1))];
    Ok(store.row(sql, values, |row| row.get(0))?.unwrap_or_default())
}

/// As one message. What does not fit in one cannot be approved from there.
pub fn put(ctx: &Context, store: &Store, to: &Address, question: &Question) -> Result<()> {
    let Question { need, title, body, offer } = question;
    let (title, mut offer) = (
        one_line(title, 200),
        if to.kind.is_chat_app() { offer.clone() } else { Offer::default() },
    );
    let hint = if offer.takes_reply { "\n\nReply to this message to answer." } else { "" };
    let mut text = format!("{title}\n\n{}{hint}", body.trim_end());
    if !outbox::fits_one_message(ctx, to, &text) {
        offer.takes_yes = false;
        let start: String = crate::text::printable(body).chars().take(1000).collect();
        text = format!(
            "{title}\n\n{start}…\n\nThat is only its start, so it cannot be approved here. The console has all of it.{hint}"
        );
    }
    let token = ulid::Ulid::generate().to_string();
    let buttons = [(offer.takes_yes, "Approve", "yes"), (offer.takes_no, "Deny", "no")]
        .into_iter()
        .filter(|(is_taken, ..)| *is_taken);
    let buttons = buttons
        .map(|(_, label, word)| Button { label: label.into(), value: format!("{word}:{token}") })
        .collect();
    store.atomically(|| {
        let message = outbox::put(ctx, store, to, &Draft { text: &text, buttons, ..Draft::default() })?.pop();
        let sql = "INSERT INTO relay_asks (token, need, adapter, chat, title, offer, message, at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let values = params![token, need, to.adapter, to.chat, title, serde_json::to_string(&offer)?, message, Millis(ctx.now())];
        store.change(sql, values).map(drop)
    })
}

/// Puts the outcome in the place of the question, in every chat that has it.
pub fn close(ctx: &Context, store: &Store, need: &str, outcome: &str) -> Result<()> {
    let sql = "UPDATE relay_asks SET closed_at = ? WHERE need = ? AND closed_at IS NULL RETURNING message, title";
    store.atomically(|| {
        let closed: Vec<(i64, String)> =
            store.rows(sql, params![Millis(ctx.now()), need], |row| {
                Ok((row.get(0)?, row.get(1)?))
            })?;
        closed.iter().try_for_each(|(message, title)| {
            outbox::replace(ctx, store, *message, &format!("{title}\n\n{outcome}"))
        })
    })
}

/// The question that a press or a reply is meant for, if it is meant for one.
pub fn answered_by(
    store: &Store,
    link: &Link,
    incoming: &Incoming,
) -> Result<Option<(Ask, Answer)>> {
    if let Some((word, token)) = incoming.pressed.as_ref().and_then(|value| value.split_once(':')) {
        let ask = store.row(
            "SELECT * FROM relay_asks WHERE token = ? AND adapter = ?",
            [token, &link.id],
            Ask::read,
        )?;
        return Ok(ask.map(|ask| (ask, if word == "yes" { Answer::Yes } else { Answer::No })));
    }
    let sql = "SELECT relay_asks.* FROM relay_asks JOIN relay_outbox AS sent ON sent.id = message
        WHERE sent.adapter = ? AND remote_chat = ? AND remote_id = ?";
    let ask = store.row(sql, params![link.id, incoming.chat, incoming.reply_to], Ask::read)?;
    Ok(ask
        .filter(|ask| ask.offer.takes_reply)
        .map(|ask| (ask, Answer::Reply(incoming.text.clone()))))
}
