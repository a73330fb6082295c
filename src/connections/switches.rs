//! Keeps an agent away from an app in one chat. Only what is off is recorded, so a switch never adds access.

use anyhow::Result;
use rusqlite::params;
use schemars::JsonSchema;
use serde::Serialize;

use crate::agent::chat;
use crate::context::Context;
use crate::mesh::Roster;
use crate::policy::{Actor, Operation};
use crate::store::Store;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AppSwitch")]
pub struct Switch {
    pub label: String,
    pub name: String,
    pub is_on: bool,
}

pub(super) fn is_off(store: &Store, chat: Option<i64>, label: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM connection_switches WHERE chat = ? AND label = ?";
    Ok(store.row(sql, params![chat, label], |_| Ok(()))?.is_some())
}

/// One for each app that the chat's agent was given.
pub fn of_chat(ctx: &Context, store: &Store, chat: &chat::Listed) -> Result<Vec<Switch>> {
    let connections = super::all(ctx);
    let roster = if connections.is_empty() { Roster(Vec::new()) } else { Roster::load(ctx) };
    let Ok(member) = roster.at(&chat.folder) else { return Ok(Vec::new()) };
    let given =
        connections.iter().filter(|connection| !connection.access_of(&roster, member).is_empty());
    given
        .map(|connection| {
            let is_on = !is_off(store, Some(chat.id), &connection.label)?;
            Ok(Switch { label: connection.label.clone(), name: connection.name().into(), is_on })
        })
        .collect()
}

pub fn set(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    chat: i64,
    label: &str,
    is_on: bool,
) -> Result<()> {
    actor.require(Operation::ChangeConnections)?;
    let (chat, label) = (chat::get(store, chat)?.id, super::Connection::open(ctx, label)?.label);
    let sql = if is_on {
        "DELETE FROM connection_switches WHERE chat = ? AND label = ?"
    } else {
        "REPLACE INTO connection_switches VALUES (?, ?)"
    };
    store.change(sql, params![chat, label])?;
    super::edit::note(
        ctx,
        store,
        actor,
        &label,
        &format!("switched {} in chat {chat}", if is_on { "on" } else { "off" }),
    )
}
