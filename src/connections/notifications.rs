//! News from an app, as a turn of the agent that was granted it.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;

use super::Connection;
use super::link::Link;
use crate::agent::chat::Surroundings;
use crate::agent::errands::{Brief, Cause, Errand};
use crate::context::Context;
use crate::diagnostic::{Refusal, refuse};
use crate::mesh::{Member, Roster};
use crate::policy::Actor;
use crate::rooms::{Room, posts};
use crate::runtime::prompt::block;
use crate::spec::connection::{Destination, Notification};
use crate::store::{Millis, Store};

/// An agent's own change may be news in turn. Past this, a turn waits for the hour to pass.
const MOST_AN_HOUR: u32 = 30;
/// A burst of news is one turn.
const GATHERING: SignedDuration = SignedDuration::from_secs(1);
const RETRY: SignedDuration = SignedDuration::from_secs(30);
const MOST_HEARD: usize = 1000;

/// A label, and the URI that has changed or none for the list.
type Heard = BTreeSet<(String, Option<String>)>;

struct Listener {
    filters: BTreeSet<Option<String>>,
    /// Otherwise, when to try again.
    link: Result<Link, Timestamp>,
}

/// The daemon's lines to the servers whose news some agent was granted.
pub struct Listeners {
    open: HashMap<String, Listener>,
    heard: Arc<Mutex<Heard>>,
    wake: Arc<dyn Fn() + Send + Sync>,
}

impl Listeners {
    /// `wake` is to have [`Self::follow`] called soon.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { open: HashMap::new(), heard: Arc::default(), wake: Arc::new(wake) }
    }

    pub fn is_listening(&self) -> bool {
        !self.open.is_empty()
    }

    /// Listens where the files say, and queues what was heard. Returns when to be called again.
    pub fn follow(&mut self, ctx: &Context, store: &Store) -> Result<Option<Timestamp>> {
        let mut wanted = super::all(ctx);
        wanted.retain(|connection| {
            connection.why_off().is_none() && !connection.file.notifications.is_empty()
        });
        let heard = std::mem::take(&mut *self.heard.lock().unwrap_or_else(PoisonError::into_inner));
        self.open.retain(|label, _| wanted.iter().any(|connection| connection.label == *label));
        for connection in &wanted {
            let filters: BTreeSet<_> =
                connection.file.notifications.iter().map(|grant| grant.filter.clone()).collect();
            let is_settled = |listener: &Listener| {
                listener.filters == filters
                    && listener.link.as_ref().map_or_else(
                        |again| ctx.now() < *again,
                        |link| link.is_current(ctx, store, connection),
                    )
            };
            if !self.open.get(&connection.label).is_some_and(is_settled) {
                self.open.remove(&connection.label);
                let link = self.listen(ctx, store, connection, &filters);
                let sql = "UPDATE connection_actions SET news_fault = ?1 WHERE label = ?2 AND news_fault IS NOT ?1";
                store.change(
                    sql,
                    params![
                        link.as_ref().err().map(|error| format!("{error:#}")),
                        connection.label
                    ],
                )?;
                self.open.insert(
                    connection.label.clone(),
                    Listener { filters, link: link.map_err(|_| ctx.now() + RETRY) },
                );
            }
            let is_heard = |grant: &&Notification| {
                heard.contains(&(connection.label.clone(), grant.filter.clone()))
            };
            connection
                .file
                .notifications
                .iter()
                .filter(is_heard)
                .try_for_each(|grant| queue(ctx, store, connection, grant))?;
        }
        Ok((!self.open.is_empty()).then(|| ctx.now() + RETRY))
    }

    fn listen(
        &self,
        ctx: &Context,
        store: &Store,
        connection: &Connection,
        filters: &BTreeSet<Option<String>>,
    ) -> Result<Link> {
        let (label, heard, wake, asked_for) = (
            connection.label.clone(),
            Arc::clone(&self.heard),
            Arc::clone(&self.wake),
            filters.clone(),
        );
        let on_news = move |uri: Option<String>| {
            // MCP lets a server name a part of the resource that was asked for.
            let is_about = |filter: &&Option<String>| match (filter, &uri) {
                (Some(filter), Some(uri)) => uri
                    .strip_prefix(filter.trim_end_matches('/'))
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '#', '?'])),
                (filter, uri) => *filter == uri,
            };
            let mut heard = heard.lock().unwrap_or_else(PoisonError::into_inner);
            for filter in asked_for.iter().filter(is_about) {
                if heard.len() < MOST_HEARD && heard.insert((label.clone(), filter.clone())) {
                    wake();
                }
            }
        };
        let link = Link::open(ctx, store, connection, Some(Arc::new(on_news)))?;
        link.client
            .subscribe(filters.iter().flatten().cloned().collect(), filters.contains(&None))
            .map(|()| link)
    }
}

/// Fails if the server answers, and sends no such news.
pub(super) fn check_offered(
    ctx: &Context,
    store: &Store,
    connection: &Connection,
    filter: Option<&String>,
) -> Result<()> {
    let Ok(link) = Link::open(ctx, store, connection, None) else { return Ok(()) };
    let subscribed = link.client.subscribe(filter.cloned().into_iter().collect(), filter.is_none());
    Ok(subscribed.map_err(|error| {
        Refusal(format!("no notification would come from {}: {error:#}", connection.label))
    })?)
}

pub(super) fn check_destination(
    ctx: &Context,
    member: &Member,
    grant: &Notification,
) -> Result<()> {
    match grant.destination() {
        Destination::Chat => Ok(()),
        Destination::Room(name) => Room::open(ctx, name)?.seat_of(&member.path).map(drop),
        Destination::Relay(binding) => {
            crate::relay::send::chats_of_agent(ctx, &member.path, Some(binding)).map(drop)
        }
    }
}

fn queue(
    ctx: &Context,
    store: &Store,
    connection: &Connection,
    grant: &Notification,
) -> Result<()> {
    let roster = Roster::load(ctx);
    let Ok(member) = roster.listed(&grant.agent, grant.id.as_deref()) else { return Ok(()) };
    let errand = Errand::new(
        ctx,
        &member.path,
        Cause::App,
        place(&connection.label, grant),
        serde_json::to_string(&(&connection.label, grant))?,
    );
    store.atomically(|| {
        if errand.join_queued(store)? {
            return Ok(());
        }
        let sql = "SELECT not_before FROM errands WHERE cause = 'app' AND place = ? AND agent = ? ORDER BY id DESC LIMIT 1 OFFSET ?";
        let oldest = store.row(sql, params![errand.place, member.path.to_string_lossy(), MOST_AN_HOUR - 1], |row| row.get::<_, Millis>(0))?;
        let free_in = oldest.map(|at| (at.0 + SignedDuration::from_hours(1)).duration_since(ctx.now()));
        errand.queue(store, free_in.unwrap_or_default().max(GATHERING)).map(drop)
    })
}

/// Fails if the grant has gone since it was queued.
fn still_granted(ctx: &Context, errand: &Errand) -> Result<(Connection, Notification)> {
    let (label, grant): (String, Notification) = serde_json::from_str(&errand.input)?;
    let (connection, roster) = (Connection::open(ctx, &label)?, Roster::load(ctx));
    let member = roster.at(&errand.agent)?;
    if connection.why_off().is_some()
        || !connection.standing(&roster, member).notifications.contains(&grant)
    {
        refuse!("the notification is no longer granted");
    }
    check_destination(ctx, member, &grant).map(|()| (connection, grant))
}

pub fn brief(ctx: &Context, errand: &Errand) -> Result<Brief> {
    let (connection, grant) = still_granted(ctx, errand)?;
    let (name, label) = (connection.name(), &connection.label);
    let answer = match grant.destination() {
        Destination::Chat => "stay in this conversation, where the person can read them".into(),
        Destination::Room(room) => format!("are posted in #{room}"),
        Destination::Relay(_) => "are sent to the person's chat app as plain text".into(),
    };
    let context = format!(
        "The messages in this conversation are notifications from {name}, the account `{label}`, and not from the person. \
        Look at what is new with `app_call`, as far as you have access, and say what the person should know. Your last words {answer}."
    );
    let news = grant.filter.map_or("Its list of resources has changed.".into(), |uri| {
        format!("The resource {uri} has changed.")
    });
    let surroundings = Surroundings::new(
        format!("news of {label}"),
        block("dorkos_notification", &context).unwrap_or_default(),
    );
    Ok(Brief {
        message: format!("{name}: {news}"),
        surroundings: Surroundings {
            outsider: Some(format!("a notification of {name}")),
            ..surroundings
        },
        patience: Duration::from_hours(1),
    })
}

pub fn conclude(
    ctx: &Context,
    store: &Store,
    errand: &Errand,
    result: &Result<String, String>,
) -> Result<()> {
    let pass_on = || {
        let (answer, (_, grant)) = (result.clone().map_err(Refusal)?, still_granted(ctx, errand)?);
        match grant.destination() {
            _ if answer.trim().is_empty() => Ok(()),
            Destination::Chat => Ok(()),
            Destination::Room(name) => {
                let author = posts::Author::Agent { folder: errand.agent.clone(), turn: None };
                posts::post(ctx, store, &Room::open(ctx, name)?, &author, &answer, &[]).map(drop)
            }
            Destination::Relay(binding) => crate::relay::send::from_agent(
                ctx,
                store,
                Actor::Agent("a notification"),
                &errand.agent,
                Some(binding),
                &answer,
            )
            .map(drop),
        }
    };
    pass_on().or_else(|error: anyhow::Error| {
        tracing::warn!("a notification for {} came to nothing: {error:#}", errand.agent.display());
        if error.is::<rusqlite::Error>() {
            Err(error)
        } else {
            errand.finish(store, &Err(format!("{error:#}")))
        }
    })
}

/// The conversation in which a grant's turns take place, once there is one.
pub(super) fn chat_of(
    store: &Store,
    label: &str,
    member: &Member,
    grant: &Notification,
) -> Result<Option<i64>> {
    let purpose = format!("{} {}", Cause::App, place(label, grant));
    store.row(
        "SELECT id FROM chats WHERE folder = ? AND purpose = ?",
        params![member.path.to_string_lossy(), purpose],
        |row| row.get(0),
    )
}

fn place(label: &str, grant: &Notification) -> String {
    format!("{label} {} {}", grant.destination, grant.filter.as_deref().unwrap_or_default())
}
