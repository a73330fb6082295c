//! An agent's request for an app, and the person's answer. Nothing that the agent hears depends on
//! which accounts there are, until it is given one.

use std::path::PathBuf;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::edit::{self, Change};
use super::{Asker, Connection, Door};
use crate::context::Context;
use crate::diagnostic::{Missing, refuse};
use crate::mesh::Roster;
use crate::policy::{Actor, Operation, audit};
use crate::spec::connection::{Activity, Level, Notification};
use crate::store::{self, Millis, Store};
use crate::text::{one_line, slug};

const LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);
/// How long a turn in a chat waits for the answer.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
/// For how long after an answer its chat is taken up again.
const FRESH: SignedDuration = SignedDuration::from_hours(1);
const MOST_IN_TEN_MINUTES: u32 = 3;
const MOST_OPEN: u32 = 10;

#[derive(Deserialize, JsonSchema)]
pub struct Wish {
    /// The app's name, such as `gmail`.
    pub app: String,
    /// `read` is to look at things there, and `write` also to change them.
    pub level: Level,
    /// Why you need it, in a sentence or two, for the person.
    pub reason: String,
    /// Whether you also want to be told when something is new there.
    #[serde(default)]
    pub updates: bool,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AppRequest")]
pub struct Request {
    pub id: i64,
    #[serde(skip)]
    pub folder: PathBuf,
    pub agent: String,
    pub chat: Option<i64>,
    pub app: String,
    pub level: Level,
    pub reason: String,
    pub wants_updates: bool,
    #[schemars(with = "String")]
    pub at: Timestamp,
}

impl Request {
    fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            folder: row.get::<_, String>("folder")?.into(),
            agent: row.get("agent")?,
            chat: row.get("chat")?,
            app: row.get("app")?,
            level: store::word(row, "level")?,
            reason: row.get("reason")?,
            wants_updates: row.get("wants_updates")?,
            at: row.get::<_, Millis>("at")?.0,
        })
    }
}

impl Connection {
    pub fn is_of(&self, app: &str) -> bool {
        !self.file.disconnected
            && [self.app(), self.name(), &self.label].iter().any(|name| slug(name) == slug(app))
    }
}

fn expire(ctx: &Context, store: &Store) -> Result<()> {
    let sql = "UPDATE connection_requests SET outcome = 'Your request for ' || app || ' got no answer in a week, and has ended. You have no new access.'
        WHERE outcome IS NULL AND at <= ?";
    store.change(sql, [Millis(ctx.now() - LIFETIME)]).map(drop)
}

pub fn open(ctx: &Context, store: &Store) -> Result<Vec<Request>> {
    store.rows(
        "SELECT * FROM connection_requests WHERE outcome IS NULL AND at > ? ORDER BY id",
        [Millis(ctx.now() - LIFETIME)],
        Request::read,
    )
}

/// Returns what the agent is told. In a chat that is the answer, if one comes soon.
pub fn ask(
    ctx: &Context,
    store: &Store,
    asker: &Asker,
    door: &dyn Door,
    wish: &Wish,
) -> Result<String> {
    let (app, reason, roster) = (
        slug(&wish.app),
        ctx.settings.secrets().hide_values(wish.reason.trim()),
        Roster::load(ctx),
    );
    if !(1..=64).contains(&app.len()) || !(1..=500).contains(&reason.chars().count()) {
        refuse!(
            "a request names an app in up to 64 letters and digits, and gives a reason of up to 500 characters"
        );
    }
    let (member, folder) = (roster.at(&asker.folder)?, asker.folder.to_string_lossy());
    let has_it = |connection: &Connection| {
        connection.is_of(&app) && connection.access_of(&roster, member).level >= Some(wish.level)
    };
    if let Some(connection) = super::all(ctx).into_iter().find(has_it).filter(|_| !wish.updates) {
        return Ok(format!("You have that already, in the account `{}`.", connection.label));
    }
    ctx.home.private_folder(crate::source::layout::CONNECTIONS)?;
    let filed = store.atomically(|| {
        expire(ctx, store)?;
        let sql = "SELECT count(*) FILTER (WHERE outcome IS NULL AND app = ?1), count(*) FILTER (WHERE outcome IS NULL), count(*) FILTER (WHERE at > ?2)
            FROM connection_requests WHERE folder = ?3";
        let values = params![app, Millis(ctx.now() - SignedDuration::from_mins(10)), folder];
        match store.row(sql, values, |row| <(u32, u32, u32)>::try_from(row))?.unwrap_or_default() {
            (1.., ..) => return Ok(None),
            (_, MOST_OPEN.., _) | (.., MOST_IN_TEN_MINUTES..) => refuse!("you are asking faster than the person could answer; try again later"),
            _ => {}
        }
        let sql = "INSERT INTO connection_requests (folder, agent, chat, app, level, reason, wants_updates, at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let values = params![folder, member.handle, asker.chat(), app, wish.level.as_str(), one_line(&reason, 500), wish.updates, Millis(ctx.now())];
        store.change(sql, values).map(|_| Some(store.last_insert_rowid()))
    })?;
    let Some(id) = filed else {
        return Ok(format!(
            "You have asked for {app} already, and that request still waits for the person."
        ));
    };
    // In a terminal there is no card, and the person would wait for the agent as it waits for them.
    let is_shown = door.announce()
        && asker.chat().is_some_and(|chat| crate::agent::chat::is_hosted(ctx, chat));
    let since = ctx.now();
    while is_shown && ctx.now().duration_since(since) < PATIENCE && door.wait() {
        if let Some(outcome) = take_outcome(store, id)? {
            return Ok(outcome);
        }
    }
    Ok(format!(
        "Your request for {app} waits for the person, in `dorkos inbox`. It grants nothing yet. `app_list` will tell you the answer."
    ))
}

/// Whoever gets it is the one who tells the agent.
pub fn take_outcome(store: &Store, id: i64) -> Result<Option<String>> {
    let sql = "UPDATE connection_requests SET is_told = 1 WHERE id = ? AND outcome IS NOT NULL AND NOT is_told RETURNING outcome";
    store.row(sql, [id], |row| row.get(0))
}

/// The answers that an agent has not heard yet.
pub fn take_outcomes(ctx: &Context, store: &Store, asker: &Asker) -> Result<Vec<String>> {
    expire(ctx, store)?;
    let sql = "UPDATE connection_requests SET is_told = 1 WHERE folder = ? AND outcome IS NOT NULL AND NOT is_told RETURNING outcome";
    store.rows(sql, [asker.folder.to_string_lossy()], |row| row.get(0))
}

/// Each request that the person has just answered and whose turn is over, with the chat to go on in.
pub fn to_continue(ctx: &Context, store: &Store) -> Result<Vec<(i64, i64)>> {
    let sql = "SELECT connection_requests.id, chat FROM connection_requests JOIN chats ON chats.id = chat WHERE NOT is_told AND answered_at > ? AND purpose IS NULL";
    store.rows(sql, [Millis(ctx.now() - FRESH)], |row| row.try_into())
}

pub struct Yes {
    /// Without one, the app's only account.
    pub account: Option<String>,
    /// Without one, as asked.
    pub level: Option<Level>,
    pub with_updates: bool,
}

fn only_account(ctx: &Context, app: &str) -> Result<String> {
    let labels: Vec<_> = super::all(ctx)
        .into_iter()
        .filter(|connection| connection.is_of(app))
        .map(|connection| connection.label)
        .collect();
    match &labels[..] {
        [only] => Ok(only.clone()),
        [] => refuse!(
            "no account of {app} is connected; add one with `dorkos connection add`, or name another with --account"
        ),
        _ => refuse!("name the account with --account: {}", labels.join(", ")),
    }
}

/// `None` is a no. Returns what the agent is told.
pub fn answer(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    id: i64,
    yes: Option<Yes>,
) -> Result<String> {
    actor.require(if yes.is_some() { Operation::ChangeConnections } else { Operation::Decide })?;
    let gone = || Missing(format!("open request {id}"));
    let request =
        open(ctx, store)?.into_iter().find(|request| request.id == id).ok_or_else(gone)?;
    let close = |outcome: String| {
        let sql = "UPDATE connection_requests SET outcome = ?, answered_at = ? WHERE id = ? AND outcome IS NULL";
        if store.change(sql, params![outcome, Millis(ctx.now()), id])? == 1 {
            anyhow::Ok(outcome)
        } else {
            Err(gone().into())
        }
    };
    let kind = if yes.is_some() { audit::Kind::Approval } else { audit::Kind::Denial };
    let outcome = match yes {
        None => close(format!(
            "The person said no to your request for {}. You have no new access, so go on without it.",
            request.app
        ))?,
        Some(Yes { account, level, with_updates }) => {
            let (label, roster) =
                (account.map_or_else(|| only_account(ctx, &request.app), Ok)?, Roster::load(ctx));
            let member = roster.at(&request.folder)?;
            let with_updates = with_updates
                && super::notifications::check_offered(
                    ctx,
                    store,
                    &Connection::open(ctx, &label)?,
                    None,
                )
                .is_ok();
            edit::edit(ctx, &label, |file, connection| {
                let access = connection
                    .standing(&roster, member)
                    .own()
                    .with(level.unwrap_or(request.level).into());
                let level = access.clone().with(connection.access_of(&roster, member)).level;
                Change::Grant { agent: member.handle.clone(), access }
                    .make(ctx, store, file, connection)?;
                if with_updates {
                    let (agent, destination) = (member.handle.clone(), "chat".into());
                    let notification = Notification {
                        activity: Activity::ResourcesChanged,
                        filter: None,
                        agent,
                        id: None,
                        destination,
                    };
                    Change::Notify(notification).make(ctx, store, file, connection)?;
                }
                let name = connection.name();
                let can = if level == Some(Level::Write) {
                    format!("read {name} and change things in it")
                } else {
                    format!("read {name}, but not change anything in it")
                };
                let updates = match (with_updates, request.wants_updates) {
                    (true, _) => " You will be told when its list of resources changes.",
                    (false, true) => " You will not be told when something is new there.",
                    (false, false) => "",
                };
                close(format!(
                    "The person has answered your request: you can {can}. The account is `{label}`, and `app_list` shows its actions.{updates}"
                ))
            })?
        }
    };
    audit::append_for(
        ctx,
        store,
        actor,
        kind,
        &format!("connection request {id} of {}", request.agent),
        &outcome,
    )
    .map(|()| outcome)
}
