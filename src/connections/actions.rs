//! What a connection's server offers, what each action does, and which of them the person has reviewed.

use std::path::PathBuf;

use anyhow::Result;
use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Connection;
use crate::mcp_client::{NeedsSignIn, Tool};
use crate::policy::approval::{self, Request, SubjectKind};
use crate::spec::words;
use crate::store::{self, Store};
use crate::text::{Digest, count, one_line};

/// Whatever a server says of an action with one of these in its name, it cannot be taken back.
const FINAL: &[&str] =
    &["send", "reply", "forward", "delete", "purge", "destroy", "publish", "pay", "transfer"];
const HARMLESS: &[&str] = &["draft", "drafts", "label", "labels"];
const CREATING: &[&str] = &["create", "add", "insert", "new"];
const GUESTS: &[&str] = &["attendee", "guest", "invitee", "participant"];

words! {
    /// `calendar` may tell guests of an event, and `high-risk` cannot be taken back.
    Effect { Reads = "reads", Changes = "changes", Calendar = "calendar", HighRisk = "high-risk" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AppAction")]
pub struct Action {
    pub name: String,
    pub title: String,
    pub description: String,
    pub effect: Effect,
    pub input_schema: Value,
    /// Of all that the server says of it.
    pub digest: Digest,
}

/// `sendEmail`, `SEND_EMAIL` and `send-email` give the same.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    crate::text::slug(&spaced).split('-').map(Into::into).collect()
}

fn is_named(name: &str, wanted: &[&str]) -> bool {
    words_of(name).iter().any(|word| wanted.contains(&word.as_str()))
}

fn has_guests(input: &Value) -> bool {
    let is_given = |value: &Value| ![json!(null), json!([]), json!("")].contains(value);
    match input {
        Value::Object(keys) => keys.iter().any(|(key, value)| {
            (GUESTS.iter().any(|word| key.to_lowercase().contains(word)) && is_given(value))
                || has_guests(value)
        }),
        Value::Array(items) => items.iter().any(has_guests),
        _ => false,
    }
}

impl Action {
    pub fn of(tool: Tool) -> Self {
        let (name, hints) = (&*tool.name, tool.annotations.clone().unwrap_or_default());
        let effect = match hints.destructive_hint {
            _ if hints.read_only_hint == Some(true) => Effect::Reads,
            _ if is_named(name, FINAL) => Effect::HighRisk,
            Some(true) => Effect::HighRisk,
            Some(false) if is_named(name, &["event", "events", "meeting"]) => Effect::Calendar,
            Some(false) => Effect::Changes,
            None if is_named(name, HARMLESS) => Effect::Changes,
            // MCP takes a tool for destructive unless it says otherwise.
            None => Effect::HighRisk,
        };
        let mut said = json!([name, tool.title, tool.description, tool.input_schema, hints]);
        said.sort_all_objects();
        Self {
            name: name.into(),
            title: one_line(tool.title.as_deref().or(hints.title.as_deref()).unwrap_or(name), 80),
            description: tool.description.unwrap_or_default().into(),
            effect,
            input_schema: json!(tool.input_schema),
            digest: Digest::of(said.to_string()),
        }
    }

    /// Whether this use of it could tell other people of something.
    pub(super) fn reaches_guests(&self, input: &Value) -> bool {
        self.effect == Effect::Calendar && (!is_named(&self.name, CREATING) || has_guests(input))
    }

    /// Stored approvals hold these lines, so their form must never change.
    fn line(&self) -> String {
        format!(
            "{} {}: {} ({})",
            self.effect,
            json!(self.name),
            json!(one_line(&self.description, usize::MAX)),
            &self.digest.0[..32]
        )
    }

    pub fn is_reviewed(&self, store: &Store, connection: &Connection) -> Result<bool> {
        approval::has_approved_line(store, &subject(connection), &self.line())
    }
}

fn subject(connection: &Connection) -> PathBuf {
    connection.path.with_extension("json#actions")
}

/// What a server last said.
#[derive(Default)]
pub struct Seen {
    pub actions: Vec<Action>,
    pub fault: Option<String>,
    pub needs_sign_in: bool,
    pub news_fault: Option<String>,
}

/// `None` if this server has not been asked yet.
pub fn seen(store: &Store, label: &str, server: &Digest) -> Result<Option<Seen>> {
    store.row(
        "SELECT * FROM connection_actions WHERE label = ? AND server = ?",
        [label, &server.0],
        |row| {
            Ok(Seen {
                actions: store::json(row, "actions")?,
                fault: row.get("fault")?,
                needs_sign_in: row.get("needs_sign_in")?,
                news_fault: row.get("news_fault")?,
            })
        },
    )
}

/// A fault keeps what the same server offered before. Nothing is written if nothing is new.
pub(super) fn record(
    store: &Store,
    label: &str,
    server: &Digest,
    answer: Result<&[Action], &anyhow::Error>,
) -> Result<()> {
    let sql = "INSERT INTO connection_actions (label, server, actions, fault, needs_sign_in) VALUES (?1, ?2, ?3, ?4, ?5)
        ON CONFLICT DO UPDATE SET server = ?2, actions = coalesce(?3, iif(server = ?2, actions, NULL)), fault = ?4, needs_sign_in = ?5
        WHERE (server, actions, fault) IS NOT (?2, coalesce(?3, actions), ?4)";
    let (actions, fault) = (answer.ok().map(|actions| json!(actions).to_string()), answer.err());
    let needs_sign_in = fault.is_some_and(anyhow::Error::is::<NeedsSignIn>);
    store
        .change(
            sql,
            params![
                label,
                server.0,
                actions,
                fault.map(|fault| format!("{fault:#}")),
                needs_sign_in
            ],
        )
        .map(drop)
}

pub(super) fn forget(store: &Store, label: &str) -> Result<()> {
    store.change("DELETE FROM connection_actions WHERE label = ?", [label]).map(drop)
}

/// The list for the person to review, and whether it waits for that.
pub fn review(
    store: &Store,
    connection: &Connection,
    server: &Digest,
) -> Result<Option<(Request, bool)>> {
    let actions = seen(store, &connection.label, server)?.unwrap_or_default().actions;
    let mut new = 0;
    for action in &actions {
        new += usize::from(!action.is_reviewed(store, connection)?);
    }
    let reading = actions.iter().filter(|action| action.effect == Effect::Reads).count();
    let request = Request {
        kind: SubjectKind::ConnectionActions,
        name: format!("{}/actions", connection.label),
        subject: subject(connection),
        summary: format!(
            "{} of {}; a Read grant covers the {reading} marked `reads`, and Read and write covers all",
            count(actions.len(), "action"),
            connection.name()
        ),
        content: actions.iter().map(|action| action.line() + "\n").collect(),
    };
    let waits = new > 0 && super::link::verdict(store, &request)?.is_none();
    Ok((!actions.is_empty()).then_some((request, waits)))
}
