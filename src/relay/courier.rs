//! Takes one adapter's messages from the outbox to its service, in order within each chat.
//!
//! A message counts as sent only once the service has said so. A kill in between repeats it.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;

use super::outbox::{Message, Status};
use super::wire::{self, Receipt, Trouble};
use super::{Link, links};
use crate::context::Context;
use crate::store::{Millis, Store};

const LONGEST_PAUSE_SECONDS: i64 = 300;
/// With those pauses, about a day.
const MOST_ATTEMPTS: u32 = 300;

struct Next {
    message: Message,
    due: Timestamp,
    replaces: Option<Receipt>,
    is_moot: bool,
}

/// Of the first in line in each chat, the one that may go soonest.
fn next(store: &Store, link: &Link) -> Result<Option<Next>> {
    let sql = "SELECT next.*, old.remote_chat AS old_chat, old.remote_id AS old_id,
            (SELECT max(sent_at) FROM relay_outbox WHERE adapter = ?1 AND chat = next.chat) AS last_sent
        FROM relay_outbox AS next LEFT JOIN relay_outbox AS old ON old.id = next.replaces
        WHERE next.id IN (SELECT min(id) FROM relay_outbox WHERE status = 'queued' AND adapter = ?1 GROUP BY chat)";
    let heads = store.rows(sql, [&link.id], |row| {
        let message = Message::read(row)?;
        let paced =
            Millis::column(row, "last_sent")?.map(|at| at + wire::pace(link.kind, &message.chat));
        let due = row.get::<_, Millis>("not_before")?.0.max(paced.unwrap_or(Timestamp::MIN));
        let replaces = Option::zip(row.get("old_chat")?, row.get("old_id")?)
            .map(|(chat, id)| Receipt { chat, id });
        let has_nothing_to_replace =
            row.get::<_, Option<i64>>("replaces")?.is_some() && replaces.is_none();
        Ok(Next {
            message,
            due,
            replaces,
            is_moot: row.get::<_, bool>("is_moot")? || has_nothing_to_replace,
        })
    })?;
    Ok(heads.into_iter().min_by_key(|next| (!next.is_moot, next.due, next.message.id)))
}

/// Makes at most one attempt. Returns when to be called again, if anything may be waiting.
pub fn step(
    ctx: &Context,
    store: &Store,
    client: &ureq::Agent,
    link: &Link,
) -> Result<Option<Timestamp>> {
    let Some(Next { mut message, due, replaces, is_moot }) = next(store, link)? else {
        return Ok(None);
    };
    if is_moot {
        return store
            .change("DELETE FROM relay_outbox WHERE id = ?", [message.id])
            .map(|_| Some(ctx.now()));
    }
    let due = due.max(links::get(store, &link.id)?.quiet_until.unwrap_or(due));
    if due > ctx.now() {
        return Ok(Some(due));
    }
    message.text = link.hide(&message.text);
    let sent = wire::send(ctx, client, link, &message, replaces.as_ref());
    let now = ctx.now();
    store.atomically(|| match sent {
        Ok(Receipt { chat, id }) => {
            let sql = "UPDATE relay_outbox SET status = 'sent', fault = NULL, sent_at = ?, remote_chat = ?, remote_id = ? WHERE id = ?";
            store.change(sql, params![Millis(now), chat, id, message.id])
        }
        Err(trouble) => {
            let fault = links::note_fault(ctx, store, link, &trouble.to_string())?;
            let (mut attempts, mut again) = (message.attempts + 1, now + pause_after(message.attempts));
            // Being asked to wait is no failure of this message, and holds for every chat.
            if let Trouble::Throttled(wait) = trouble {
                (attempts, again) = (message.attempts, now + wait);
                links::keep_quiet(store, &link.id, again)?;
            }
            let is_over = matches!(trouble, Trouble::Refused(_)) || attempts >= MOST_ATTEMPTS;
            if is_over {
                crate::notice::tell(ctx, &format!("a message to {} was not delivered", link.id), &fault);
            }
            let status = if is_over { Status::Failed } else { Status::Queued };
            let sql = "UPDATE relay_outbox SET status = ?, attempts = ?, not_before = ?, fault = ? WHERE id = ?";
            store.change(sql, params![status.as_str(), attempts, Millis(again), fault, message.id])
        }
    })?;
    Ok(Some(now))
}

/// Twice as long after each failure in a row.
pub fn pause_after(failures: u32) -> SignedDuration {
    SignedDuration::from_secs((1 << failures.min(16)).min(LONGEST_PAUSE_SECONDS))
}
