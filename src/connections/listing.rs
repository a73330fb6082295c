//! Where each connection stands, for the person.

use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::actions::{self, Action};
use super::calls::{self, Call};
use super::revocations::{self, Unfinished};
use super::{Connection, link, notifications};
use crate::context::Context;
use crate::mesh::Roster;
use crate::policy::approval::Verdict;
use crate::report::{Kind, Resource, State};
use crate::spec::connection::{Access, Notification};
use crate::spec::words;
use crate::store::Store;
use crate::text::Digest;

words! {
    /// The one thing to do next.
    Next { Mend = "mend", Approve = "approve", Connect = "connect", SignIn = "sign-in", Review = "review", Resume = "resume", Grant = "grant", Remove = "remove" }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Connection")]
pub struct Row {
    pub label: String,
    pub app: String,
    pub name: String,
    pub path: PathBuf,
    pub state: State,
    pub reason: Option<String>,
    pub next: Option<Next>,
    /// The agents that have some access.
    pub agents: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentAccess {
    pub agent: String,
    /// What it was given by name.
    pub own: Access,
    pub is_excluded: bool,
    /// With what every agent has.
    pub access: Access,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListedAction {
    #[serde(flatten)]
    pub action: Action,
    pub is_reviewed: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct ListedNotification {
    #[serde(flatten)]
    pub grant: Notification,
    pub chat: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ConnectionDetail")]
pub struct Detail {
    #[serde(flatten)]
    pub row: Row,
    pub version: Digest,
    /// Its command or address, with secrets masked.
    pub server: String,
    pub secrets: Vec<String>,
    pub is_paused: bool,
    pub is_disconnected: bool,
    pub every_agent: Access,
    /// Of every agent that there is.
    pub access: Vec<AgentAccess>,
    pub actions: Vec<ListedAction>,
    pub notifications: Vec<ListedNotification>,
    /// The latest, newest first.
    pub calls: Vec<Call>,
    pub revocations: Vec<Unfinished>,
}

type Standing = (State, Option<String>, Option<Next>);

fn standing(
    ctx: &Context,
    store: &Store,
    roster: &Roster,
    connection: &Connection,
    is_used: bool,
) -> Result<Standing> {
    let (label, file, server) =
        (&connection.label, &connection.file, link::request(ctx, connection));
    let is = |state, why: String, next| Ok((state, Some(why), next));
    let connect = format!("`dorkos connection connect {label}`");
    if file.disconnected {
        let left: String = revocations::unfinished(ctx)
            .iter()
            .filter(|left| left.label == *label)
            .map(|left| format!("; {left}"))
            .collect();
        return is(State::Disabled, format!("it is disconnected{left}"), Some(Next::Connect));
    }
    match link::verdict(store, &server)? {
        None => {
            return is(
                State::PendingApproval,
                "its server waits for your approval; see `dorkos inbox`".into(),
                Some(Next::Approve),
            );
        }
        Some(Verdict::Denied) => {
            return is(
                State::PendingApproval,
                format!(
                    "you denied its server; change it, or run `dorkos approve {}`",
                    server.id()
                ),
                Some(Next::Mend),
            );
        }
        Some(Verdict::Approved) if file.paused => {
            return Ok((State::Paused, None, Some(Next::Resume)));
        }
        Some(Verdict::Approved) => {}
    }
    let Some(seen) = actions::seen(store, label, &server.digest())? else {
        return is(
            State::PendingApproval,
            format!("it has not been asked for its actions yet; run {connect}"),
            Some(Next::Connect),
        );
    };
    if seen.needs_sign_in {
        return is(
            State::Unreachable,
            format!("it needs you to sign in; run {connect}"),
            Some(Next::SignIn),
        );
    }
    if let Some(fault) = seen.fault {
        return is(State::Unreachable, fault, Some(Next::Connect));
    }
    let mut new = 0;
    for action in &seen.actions {
        new += usize::from(!action.is_reviewed(store, connection)?);
    }
    if new > 0 {
        let state = if new == seen.actions.len() { State::PendingApproval } else { State::Active };
        return is(
            state,
            format!(
                "you have not approved {new} of its actions, which no agent gets until then; run {connect}"
            ),
            Some(Next::Review),
        );
    }
    let named = file.grants.iter().map(|grant| (&grant.agent, grant.id.as_deref()));
    let mut named =
        named.chain(file.notifications.iter().map(|grant| (&grant.agent, grant.id.as_deref())));
    let unknown_agent = named.find_map(|(name, id)| {
        roster.listed(name, id).err().map(|error| format!("a grant has no effect: {error}"))
    });
    // A misspelt one leaves in the very agent that was to be left out.
    let unknown_exclusion =
        file.excluded.iter().find(|name| !roster.0.iter().any(|member| member.answers_to(name)));
    let shared = file.shared();
    let mut granted = file.grants.iter().flat_map(|grant| &grant.actions).chain(&shared.actions);
    let unknown_action =
        granted.find(|name| !seen.actions.iter().any(|action| action.name == **name));
    let remarks = [
        unknown_exclusion.map(|name| format!("`{name}` is excluded, and no agent is called that")),
        unknown_agent,
        unknown_action.map(|name| format!("`{name}` is granted, and it has no such action")),
        seen.news_fault
            .filter(|_| !file.notifications.is_empty())
            .map(|fault| format!("no notification comes: {fault}")),
    ];
    let remark = remarks.into_iter().flatten().reduce(|all, more| format!("{all}; {more}"));
    Ok(match remark {
        None if !is_used && file.notifications.is_empty() => (
            State::Active,
            Some(format!("no agent has access; see `dorkos connection grant {label} AGENT`")),
            Some(Next::Grant),
        ),
        remark => (State::Active, remark, None),
    })
}

fn row(ctx: &Context, store: &Store, roster: &Roster, connection: &Connection) -> Result<Row> {
    let users = roster.0.iter().filter(|member| !connection.access_of(roster, member).is_empty());
    let agents: Vec<_> = users.map(|member| member.handle.clone()).collect();
    let (state, reason, next) = standing(ctx, store, roster, connection, !agents.is_empty())?;
    let Connection { label, path, .. } = connection.clone();
    Ok(Row {
        app: connection.app().into(),
        name: connection.name().into(),
        label,
        path,
        state,
        reason,
        next,
        agents,
    })
}

pub fn all(ctx: &Context, store: &Store) -> Result<Vec<Row>> {
    let (labels, roster) = (super::labels(ctx), std::cell::LazyCell::new(|| Roster::load(ctx)));
    let listed = |label: String| match Connection::open(ctx, &label) {
        Ok(connection) => row(ctx, store, &roster, &connection),
        Err(error) => Ok(Row {
            path: Connection::path_of(ctx, &label)?,
            app: label.clone(),
            name: label.clone(),
            state: if labels.contains(&label) { State::Invalid } else { State::Disabled },
            reason: Some(if labels.contains(&label) {
                format!("{error:#}")
            } else {
                format!(
                    "its file is gone and its credentials are kept; put it back, or end them with `dorkos connection remove {label}`"
                )
            }),
            next: Some(if labels.contains(&label) { Next::Mend } else { Next::Remove }),
            label,
            agents: Vec::new(),
        }),
    };
    labels.iter().cloned().chain(super::credentials::stranded(ctx)).map(listed).collect()
}

pub fn resources(ctx: &Context, store: &Store) -> Result<Vec<Resource>> {
    let resource =
        |row: Row| Resource::new(Kind::Connection, row.label, row.path, row.state, row.reason);
    Ok(all(ctx, store)?.into_iter().map(resource).collect())
}

pub fn detail(ctx: &Context, store: &Store, label: &str) -> Result<Detail> {
    let (connection, roster) = (Connection::open(ctx, label)?, Roster::load(ctx));
    let (file, seen) =
        (&connection.file, actions::seen(store, label, &link::request(ctx, &connection).digest())?);
    let access = roster.0.iter().map(|member| {
        let standing = connection.standing(&roster, member);
        AgentAccess {
            agent: member.handle.clone(),
            own: standing.own(),
            is_excluded: !standing.exclusions.is_empty(),
            access: standing.access(),
        }
    });
    let action = |action: Action| {
        Ok(ListedAction { is_reviewed: action.is_reviewed(store, &connection)?, action })
    };
    let notification = |grant: &Notification| {
        let member = roster.listed(&grant.agent, grant.id.as_deref()).ok();
        let chat = member
            .map(|member| notifications::chat_of(store, label, member, grant))
            .transpose()?
            .flatten();
        Ok(ListedNotification { grant: grant.clone(), chat })
    };
    let words = file
        .server
        .url
        .iter()
        .chain(&file.server.command)
        .chain(&file.server.args)
        .map(String::as_str);
    Ok(Detail {
        row: row(ctx, store, &roster, &connection)?,
        version: connection.version.clone(),
        server: crate::secret::mask_assignments(&words.collect::<Vec<_>>().join(" ")),
        secrets: connection.secret_names(),
        is_paused: file.paused,
        is_disconnected: file.disconnected,
        every_agent: file.shared(),
        access: access.collect(),
        actions: seen.unwrap_or_default().actions.into_iter().map(action).collect::<Result<_>>()?,
        notifications: file.notifications.iter().map(notification).collect::<Result<_>>()?,
        calls: calls::latest(store, label, 10)?,
        revocations: revocations::unfinished(ctx)
            .into_iter()
            .filter(|left| left.label == label)
            .collect(),
    })
}

/// An app on offer. Its address may hold a key, and is not shown.
#[derive(Serialize, JsonSchema)]
pub struct Offer {
    pub slug: String,
    pub name: String,
    /// Why it cannot be connected.
    pub problem: Option<&'static str>,
}

pub fn offers(ctx: &Context) -> Vec<Offer> {
    let offer = |app: &crate::spec::config::OfferedApp| Offer {
        slug: app.slug.clone(),
        name: app.display_name.clone().unwrap_or(app.slug.clone()),
        problem: (app.transport == Some(crate::spec::mcp::Transport::Sse))
            .then_some("it uses the old SSE transport, which is not spoken here"),
    };
    ctx.config().connectors.raw_mcp_servers.iter().map(offer).collect()
}
