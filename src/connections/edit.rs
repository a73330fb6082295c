//! The person's changes to connections, each an edit of one file.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Connection, actions, credentials, link, revocations};
use crate::context::Context;
use crate::diagnostic::{Stale, refuse};
use crate::mesh::Roster;
use crate::policy::approval::{self, Verdict};
use crate::policy::{Actor, Operation, audit, petitions};
use crate::source::json_edit::JsonFile;
use crate::source::{declared, files, layout};
use crate::spec::config::OfferedApp;
use crate::spec::connection::{Access, Destination, LABEL_RULE, Level, Notification, OAuth};
use crate::spec::mcp::{self, Server};
use crate::spec::{FileKind, suggest};
use crate::store::Store;
use crate::text::Digest;

pub(super) fn note(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    label: &str,
    done: &str,
) -> Result<()> {
    audit::append_for(ctx, store, actor, audit::Kind::Setting, &format!("connection {label}"), done)
}

/// `change` sees the file as it is under the lock. It may use the database, but no transaction may be open around this.
pub(super) fn edit<T>(
    ctx: &Context,
    label: &str,
    change: impl FnOnce(&mut JsonFile, &Connection) -> Result<T>,
) -> Result<T> {
    let (path, mut result) = (Connection::open(ctx, label)?.path, None);
    declared::edit_json(
        &ctx.home.scope(),
        &format!("{}/{label}.json", layout::CONNECTIONS),
        FileKind::Connection,
        "",
        |file| {
            let connection = Connection::parse(label, path, &file.text())?;
            change(file, &connection).map(|done| result = Some(done))
        },
    )?;
    result.ok_or_else(|| anyhow::anyhow!("{label} was not read"))
}

#[derive(Default)]
pub struct NewConnection {
    pub label: String,
    pub app: Option<String>,
    pub name: Option<String>,
    pub server: Server,
    pub oauth: Option<OAuth>,
}

impl NewConnection {
    pub fn of_offer(label: String, offer: &OfferedApp) -> Self {
        let server = Server {
            transport: offer.transport,
            url: Some(offer.url.clone()),
            ..Server::default()
        };
        Self {
            label,
            app: Some(offer.slug.clone()),
            name: offer.display_name.clone(),
            server,
            oauth: None,
        }
    }

    /// Another account of the same app, which shares none of the first one's secrets.
    pub fn like(label: String, other: Connection) -> Self {
        let oauth = other.file.oauth.clone();
        Self {
            label,
            app: Some(other.app().into()),
            name: other.file.name,
            server: other.file.server,
            oauth,
        }
    }

    /// Takes out what looks like a secret, and what the person's shell has for each `${NAME}`, which no agent's would.
    fn take_secrets(&mut self, ctx: &Context) -> BTreeMap<String, String> {
        let referred = self.server.variables().into_iter().filter(|name| name != "HOME");
        let mut kept: BTreeMap<_, _> = referred
            .filter_map(|name| Some((name.clone(), ctx.env().get(&name)?.to_owned())))
            .collect();
        let looks_random = |value: &&String| {
            value.len() >= 16
                && value.contains(|c: char| c.is_ascii_digit())
                && !value.starts_with(['/', '~', '.', '$'])
                && !value.contains([' ', ':'])
        };
        let mut found = crate::secret::split_off(&json!(self.server)).1;
        found.extend(
            self.server
                .env
                .values()
                .chain(self.server.headers.values())
                .filter(looks_random)
                .filter(|value| !found.contains(value))
                .cloned()
                .collect::<Vec<_>>(),
        );
        for (number, value) in (1..).zip(found) {
            let value = ["Bearer ", "Basic "]
                .iter()
                .find_map(|scheme| value.strip_prefix(scheme))
                .unwrap_or(&value)
                .to_owned();
            let variable = self
                .server
                .env
                .iter()
                .find(|(_, given)| **given == value)
                .map(|(name, _)| name.clone());
            let name = variable.unwrap_or(format!("SECRET_{number}"));
            // A short one might also stand in the middle of a path.
            let holders =
                self.server.texts_mut().filter(|text| value.len() >= 8 || text.ends_with(&value));
            holders.for_each(|text| *text = text.replace(&value, &format!("${{{name}}}")));
            kept.insert(name, value);
        }
        if let Some(secret) = self
            .oauth
            .as_mut()
            .and_then(|oauth| oauth.client_secret.as_mut())
            .filter(|secret| !secret.starts_with("${"))
        {
            kept.insert(
                "CLIENT_SECRET".into(),
                std::mem::replace(secret, "${CLIENT_SECRET}".into()),
            );
        }
        kept
    }
}

pub fn offer<'a>(ctx: &'a Context, slug: &str) -> Result<&'a OfferedApp> {
    let offers = &ctx.config().connectors.raw_mcp_servers;
    match offers.iter().find(|offer| offer.slug == slug) {
        Some(offer) => Ok(offer),
        None => refuse!(
            "no app `{slug}` is on offer; see `dorkos connection apps`, or give --url or a command after `--`"
        ),
    }
}

/// Its server is approved as it is made. No agent has access yet.
pub fn add(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    mut new: NewConnection,
) -> Result<Connection> {
    actor.require(Operation::ChangeConnections)?;
    let secrets = new.take_secrets(ctx);
    let NewConnection { label, app, name, server, oauth } = new;
    if !mcp::is_name(&label) {
        refuse!("a label has {LABEL_RULE}");
    }
    if let Some(known) = super::labels(ctx).iter().find(|known| known.eq_ignore_ascii_case(&label))
    {
        refuse!("there is already a connection `{known}`; give this account another label");
    }
    let mut file = json!({
        "$schema": "../schemas/connection.schema.json", "app": app, "name": name, "server": server, "oauth": oauth,
        "grants": [], "everyAgent": null, "excluded": [], "paused": false,
    });
    file.as_object_mut()
        .into_iter()
        .for_each(|keys| keys.retain(|key, value| !value.is_null() || key == "everyAgent"));
    let text = format!("{file:#}\n");
    let connection = Connection::parse(&label, Connection::path_of(ctx, &label)?, &text)?;
    ctx.home.private_folder(layout::CONNECTIONS)?;
    crate::source::state_folder::refresh_schemas(&ctx.home.scope())?;
    // An earlier account of this label may have been deleted by hand.
    forget(ctx, store, &label)?;
    credentials::keep(ctx, &label, secrets)?;
    approval::decide(ctx, store, actor, &link::request(ctx, &connection), Verdict::Approved)?;
    files::create(&connection.path, files::Mode::Private, &text)?;
    Ok(connection)
}

/// Returns whether it had secrets.
fn forget(ctx: &Context, store: &Store, label: &str) -> Result<bool> {
    actions::forget(store, label)?;
    petitions::withdraw(store, &Connection::path_of(ctx, label)?, "")?;
    credentials::retire(ctx, label)
}

pub enum Change {
    /// With no access, the grant is removed.
    Grant {
        agent: String,
        access: Access,
    },
    Share(Access),
    Exclude {
        agent: String,
        is_excluded: bool,
    },
    Pause(bool),
    Rename(String),
    Notify(Notification),
    /// By its number, from 1.
    Unnotify(usize),
    Disconnect,
    Reconnect,
}

fn check_actions(
    ctx: &Context,
    store: &Store,
    connection: &Connection,
    access: &Access,
) -> Result<()> {
    if connection.file.disconnected && !access.is_empty() {
        refuse!(
            "{0} is disconnected; `dorkos connection connect {0}` comes first",
            connection.label
        );
    }
    let seen = actions::seen(store, &connection.label, &link::request(ctx, connection).digest())?
        .unwrap_or_default();
    let names: Vec<_> = seen.actions.iter().map(|action| action.name.as_str()).collect();
    match access.actions.iter().find(|name| !names.is_empty() && !names.contains(&name.as_str())) {
        Some(unknown) => refuse!(
            "{} has no action `{unknown}`; {}",
            connection.label,
            suggest::advice(unknown, &names)
        ),
        None => Ok(()),
    }
}

impl Change {
    /// Returns what it did, in words.
    pub(super) fn make(
        self,
        ctx: &Context,
        store: &Store,
        file: &mut JsonFile,
        connection: &Connection,
    ) -> Result<String> {
        let (roster, label) = (Roster::load(ctx), &connection.label);
        Ok(match self {
            Self::Grant { agent, access } => {
                check_actions(ctx, store, connection, &access)?;
                // A grant may outlive its agent.
                if access.is_empty()
                    && roster.named(&agent).is_err()
                    && connection.file.grants.iter().any(|grant| grant.agent == agent)
                {
                    ["grants", "notifications"]
                        .iter()
                        .for_each(|key| file.remove_items(&[key], |grant| grant["agent"] == agent));
                    return Ok(format!("{agent} is no longer named in {label}"));
                }
                let member = roster.named(&agent)?;
                let before = connection.standing(&roster, member);
                let after = before.clone().with_own(member, access);
                before.replace(file, &after)?;
                let shared =
                    if after.access() == after.own() { "" } else { ", with what every agent has" };
                petitions::withdraw(store, &connection.path, &format!("\nby {}\n", member.handle))?;
                let had = if before.own().is_empty() {
                    String::new()
                } else {
                    format!(" (its grant was: {})", before.own())
                };
                format!(
                    "{} now has this in {label}{shared}: {}{had}",
                    member.handle,
                    after.access()
                )
            }
            Self::Share(access) => {
                check_actions(ctx, store, connection, &access)?;
                file.set(
                    &["everyAgent"],
                    &if access.is_empty() { Value::Null } else { json!(access) },
                )?;
                let excepted = if connection.file.excluded.is_empty() || access.is_empty() {
                    ""
                } else {
                    " but those that are left out"
                };
                format!(
                    "every agent{excepted} now has this in {label}, besides its own grant: {access}"
                )
            }
            Self::Exclude { agent, is_excluded } => {
                let member = roster.named(&agent)?;
                let before = connection.standing(&roster, member);
                let after = before.clone().with_exclusion(member, is_excluded);
                before.replace(file, &after)?;
                format!(
                    "{} is {} what every agent has in {label}, and now has: {}",
                    member.handle,
                    if is_excluded { "left out of" } else { "let into" },
                    after.access()
                )
            }
            Self::Pause(is_paused) => {
                check_actions(ctx, store, connection, &Level::Read.into())?;
                file.set(&["paused"], &is_paused.into())?;
                format!("{label} is {}", if is_paused { "paused" } else { "no longer paused" })
            }
            Self::Rename(name) => file
                .set(&["name"], &name.trim().into())
                .map(|()| format!("{label} is now called {}", name.trim()))?,
            Self::Notify(notification) => {
                check_actions(ctx, store, connection, &Level::Read.into())?;
                let member = roster.named(&notification.agent)?;
                let destination = match notification.destination() {
                    Destination::Room(name) => {
                        format!("room:{}", crate::rooms::Room::open(ctx, name)?.name)
                    }
                    _ => notification.destination.clone(),
                };
                let notification = Notification {
                    agent: member.handle.clone(),
                    id: Some(member.id.clone()),
                    destination,
                    ..notification
                };
                super::notifications::check_destination(ctx, member, &notification)?;
                if !connection.file.notifications.contains(&notification) {
                    file.push(&["notifications"], &json!(notification))?;
                }
                format!(
                    "{} is told of {} in {label}, and answers in {}",
                    member.handle, notification.activity, notification.destination
                )
            }
            Self::Unnotify(number) => {
                let Some(gone) = number
                    .checked_sub(1)
                    .and_then(|index| connection.file.notifications.get(index))
                else {
                    refuse!(
                        "{label} has no notification {number}; see `dorkos connection show {label}`"
                    );
                };
                let mut numbers = 1..;
                file.remove_items(&["notifications"], |_| numbers.next() == Some(number));
                format!("{} is no longer told of {} in {label}", gone.agent, gone.activity)
            }
            Self::Disconnect => {
                ["grants", "notifications"]
                    .iter()
                    .for_each(|key| file.remove_items(&[key], |_| true));
                file.set(&["everyAgent"], &Value::Null)?;
                file.set(&["disconnected"], &true.into())?;
                format!("{label} is disconnected, and no agent has access")
            }
            Self::Reconnect => {
                file.remove(&["disconnected"]);
                format!("{label} is no longer disconnected")
            }
        })
    }
}

/// With `seen`, only in the file that has that digest. Returns what was done, in words.
pub fn change(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    label: &str,
    seen: Option<&Digest>,
    change: Change,
) -> Result<String> {
    actor.require(Operation::ChangeConnections)?;
    if let Change::Notify(grant) = &change {
        super::notifications::check_offered(
            ctx,
            store,
            &Connection::open(ctx, label)?,
            grant.filter.as_ref(),
        )?;
    }
    let is_disconnecting = matches!(change, Change::Disconnect);
    let mut done = edit(ctx, label, |file, connection| {
        Stale::check(&connection.path, &file.text(), seen)?;
        change.make(ctx, store, file, connection)
    })?;
    note(ctx, store, actor, label, &done)?;
    if is_disconnecting {
        done += &end_credentials(ctx, store, label)?;
    }
    Ok(done)
}

/// Returns what is left to do, to follow a sentence.
fn end_credentials(ctx: &Context, store: &Store, label: &str) -> Result<String> {
    let had_keys = forget(ctx, store, label)?;
    revocations::try_due(ctx)?;
    let unfinished = revocations::unfinished(ctx)
        .into_iter()
        .filter(|left| left.label == label)
        .map(|left| format!("; {left}"));
    Ok(unfinished
        .chain(had_keys.then(|| {
            "; its keys are forgotten here, and only you can end them at the service".into()
        }))
        .collect())
}

/// It need not load. The file is kept in a backup.
pub fn remove(ctx: &Context, store: &Store, actor: Actor, label: &str) -> Result<String> {
    actor.require(Operation::ChangeConnections)?;
    let path = Connection::path_of(ctx, label)?;
    if path.exists() {
        crate::context::Backups::new(&ctx.home, ctx.now(), "connection")
            .save(&path, format!("{label}.json"))?;
    } else if !credentials::stranded(ctx).contains(label) {
        Connection::open(ctx, label)?;
    }
    files::remove_tree(&path)?;
    store.change("DELETE FROM connection_calls WHERE label = ? AND NOT is_news", [label])?;
    note(ctx, store, actor, label, "removed")?;
    Ok(format!("{label} is removed{}", end_credentials(ctx, store, label)?))
}
