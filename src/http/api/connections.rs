//! Connections: accounts, who may use them, and the answers to what agents ask and do.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use axum::response::{IntoResponse, Redirect};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Created, Done, Switch};
use crate::connections::edit::{self, Change, NewConnection};
use crate::connections::link::Link;
use crate::connections::listing::{self, Offer, Row};
use crate::connections::requests::{self, Yes};
use crate::connections::{Connection, holds, narrowing, switches};
use crate::diagnostic::{Refusal, refuse};
use crate::http::route::{Call, Nothing};
use crate::http::{Access as Admits, Route};
use crate::mcp_client::NeedsSignIn;
use crate::mcp_client::oauth::Pending;
use crate::policy::Operation::{ChangeConnections, Decide, SeeAccounts};
use crate::spec::connection::{Access, Activity, Level, Notification};
use crate::spec::mcp::Server;
use crate::spec::words;
use crate::text::Digest;

const CALLBACK: &str = "/signed-in";
const MOST_PENDING: usize = 10;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::json(
            "GET /api/connections",
            SeeAccounts,
            "Your accounts, and the apps on offer",
            |call, Nothing {}| overview(call),
        ),
        Route::json(
            "POST /api/connections",
            ChangeConnections,
            "Add an account, and give the page to go on at",
            add,
        ),
        Route::json(
            "GET /api/connections/{label}",
            SeeAccounts,
            "One account",
            |call, Nothing {}| listing::detail(&call.ctx, &call.store, call.param("label")),
        ),
        Route::json(
            "DELETE /api/connections/{label}",
            ChangeConnections,
            "Disconnect an account, and remove its file",
            |call, Nothing {}| {
                edit::remove(&call.ctx, &call.store, call.actor, call.param("label")).map(told)
            },
        ),
        Route::json(
            "POST /api/connections/{label}/connect",
            ChangeConnections,
            "Ask its server for its actions, and give the page to go on at",
            |call, Nothing {}| connect(call, call.param("label")),
        ),
        Route::new("GET /signed-in", Admits::To(ChangeConnections), "", |call| {
            Ok(Redirect::to(&finish_sign_in(call)?).into_response())
        }),
        Route::json(
            "POST /api/connections/{label}/disconnect",
            ChangeConnections,
            "Remove every grant, and end the sign-in",
            |call, Seen { version }| change(call, version, Change::Disconnect),
        ),
        Route::json(
            "PUT /api/connections/{label}/paused",
            ChangeConnections,
            "Pause or resume",
            |call, Switch { on, version }| change(call, version, Change::Pause(on)),
        ),
        Route::json(
            "PUT /api/connections/{label}/name",
            ChangeConnections,
            "Change the name that is shown",
            |call, Named { name, version }| change(call, version, Change::Rename(name)),
        ),
        Route::json(
            "PUT /api/connections/{label}/secrets/{name}",
            ChangeConnections,
            "Give a `${NAME}` of its file a value",
            |call, Secret { value }| {
                let connection = Connection::open(&call.ctx, call.param("label"))?;
                connection
                    .set_secret(&call.ctx, &call.store, call.actor, call.param("name"), &value)
                    .map(|()| Done::noting("Kept."))
            },
        ),
        Route::json(
            "PUT /api/connections/{label}/grants/{agent}",
            ChangeConnections,
            "Set what one agent may do",
            |call, given: Given| {
                change(
                    call,
                    given.version.clone(),
                    Change::Grant { agent: call.param("agent").into(), access: given.access() },
                )
            },
        ),
        Route::json(
            "PUT /api/connections/{label}/every-agent",
            ChangeConnections,
            "Set what every agent may do",
            |call, given: Given| change(call, given.version.clone(), Change::Share(given.access())),
        ),
        Route::json(
            "PUT /api/connections/{label}/exclusions/{agent}",
            ChangeConnections,
            "Leave an agent out of what every agent has",
            |call, Seen { version }| {
                change(
                    call,
                    version,
                    Change::Exclude { agent: call.param("agent").into(), is_excluded: true },
                )
            },
        ),
        Route::json(
            "DELETE /api/connections/{label}/exclusions/{agent}",
            ChangeConnections,
            "Let it back in",
            |call, Seen { version }| {
                change(
                    call,
                    version,
                    Change::Exclude { agent: call.param("agent").into(), is_excluded: false },
                )
            },
        ),
        Route::json(
            "POST /api/connections/{label}/notifications",
            ChangeConnections,
            "Have an agent take a turn when the app has news",
            notify,
        ),
        Route::json(
            "DELETE /api/connections/{label}/notifications/{number}",
            ChangeConnections,
            "Remove a notification, counted from 1",
            |call, Seen { version }| {
                change(
                    call,
                    version,
                    Change::Unnotify(call.number("number")?.try_into().unwrap_or(0)),
                )
            },
        ),
        Route::json(
            "PUT /api/chats/{chat}/connections/{label}",
            ChangeConnections,
            "Switch an account off or on in one chat",
            |call, Switch { on, .. }| {
                switches::set(
                    &call.ctx,
                    &call.store,
                    call.actor,
                    call.number("chat")?,
                    call.param("label"),
                    on,
                )
                .map(|()| Nothing {})
            },
        ),
        Route::json(
            "POST /api/app-requests/{id}",
            ChangeConnections,
            "Answer an agent's request for an app",
            answer,
        ),
        Route::json(
            "POST /api/app-actions/{id}/cancel",
            Decide,
            "Cancel an action that is waiting out its minute",
            |call, Nothing {}| {
                holds::cancel(&call.ctx, &call.store, call.actor, None, call.number("id")?)
                    .map(|_| Done::noting("Cancelled. It will not run."))
            },
        ),
        Route::json(
            "POST /api/app-actions/{id}/dismiss",
            Decide,
            "Set aside the news of how it ended",
            |call, Nothing {}| {
                holds::dismiss(&call.store, call.actor, call.number("id")?).map(|()| Nothing {})
            },
        ),
        Route::json(
            "POST /api/access-taken/{id}/undo",
            ChangeConnections,
            "Give back what one agent took from another",
            |call, Nothing {}| settle(call, true),
        ),
        Route::json(
            "POST /api/access-taken/{id}/keep",
            ChangeConnections,
            "Leave it taken",
            |call, Nothing {}| settle(call, false),
        ),
    ]
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Connections")]
pub(in crate::http) struct Overview {
    pub connections: Vec<Row>,
    pub apps: Vec<Offer>,
}

pub(in crate::http) fn overview(call: &Call) -> Result<Overview> {
    Ok(Overview {
        connections: listing::all(&call.ctx, &call.store)?,
        apps: listing::offers(&call.ctx),
    })
}

#[derive(Deserialize, JsonSchema)]
struct Seen {
    /// The version that was seen. If given, the change is refused once there is a newer one.
    version: Option<Digest>,
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    name: String,
    version: Option<Digest>,
}

#[derive(Deserialize, JsonSchema)]
struct Secret {
    value: String,
}

words! {
    /// `exact` is the listed actions alone, and `none` not even those.
    AccessLevel { None = "none", Exact = "exact", Read = "read", Write = "write" }
}

impl AccessLevel {
    fn level(self) -> Option<Level> {
        self.as_str().parse().ok()
    }
}

#[derive(Deserialize, JsonSchema)]
struct Given {
    level: AccessLevel,
    /// Exact actions, besides those of the level.
    #[serde(default)]
    actions: Vec<String>,
    version: Option<Digest>,
}

impl Given {
    fn access(self) -> Access {
        let actions = if self.level == AccessLevel::None { Vec::new() } else { self.actions };
        Access { level: self.level.level(), actions }
    }
}

fn told(done: String) -> Done {
    Done::noting(done + ".")
}

fn change(call: &Call, seen: Option<Digest>, change: Change) -> Result<Done> {
    let label = call.param("label");
    let done = edit::change(&call.ctx, &call.store, call.actor, label, seen.as_ref(), change)?;
    Ok(Done { version: Some(Connection::open(&call.ctx, label)?.version), ..told(done) })
}

fn settle(call: &Call, is_undone: bool) -> Result<Done> {
    narrowing::settle(&call.ctx, &call.store, call.actor, call.number("id")?, is_undone).map(told)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct NewAccount {
    label: String,
    /// With no `server`, an app on offer.
    app: String,
    /// An address, or a command line.
    server: String,
    /// Sent to an address as a bearer token.
    key: String,
    /// In place of `server`, the label of an account whose server is used.
    like: String,
}

fn add(call: &Call, NewAccount { label, app, server, key, like }: NewAccount) -> Result<Created> {
    let (label, line) = (label.trim().to_owned(), server.trim());
    let mut new = if !like.is_empty() {
        let other = Connection::open(&call.ctx, &like)?;
        NewConnection::like(label, other)
    } else if line.is_empty() {
        NewConnection::of_offer(label, edit::offer(&call.ctx, &app)?)
    } else {
        let mut words = shlex::split(line)
            .ok_or(Refusal("a quote in the command is never closed".into()))?
            .into_iter();
        let server = match line.contains("://") && words.len() == 1 {
            true => Server { url: Some(line.into()), ..Server::default() },
            false => Server { command: words.next(), args: words.collect(), ..Server::default() },
        };
        NewConnection {
            label,
            app: Some(app).filter(|app| !app.is_empty()),
            server,
            ..NewConnection::default()
        }
    };
    if !key.trim().is_empty() {
        if new.server.url.is_none() {
            refuse!(
                "a key is sent only to an address; a program takes one from `env` in the account's file"
            );
        }
        new.server.headers.insert("Authorization".into(), format!("Bearer {}", key.trim()));
    }
    let label = edit::add(&call.ctx, &call.store, call.actor, new)?.label;
    // Its page says what is wrong.
    Ok(connect(call, &label).unwrap_or(Created { id: page_of(&label) }))
}

fn page_of(label: &str) -> String {
    format!("/connections/{}", crate::text::uri_path(label))
}

/// Sign-ins whose browser has not come back yet, each with its label.
fn pending() -> MutexGuard<'static, Vec<(String, Pending)>> {
    static PENDING: Mutex<Vec<(String, Pending)>> = Mutex::new(Vec::new());
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The id that it gives is an address: of the service's sign-in, or of the account's own page.
fn connect(call: &Call, label: &str) -> Result<Created> {
    let Call { ctx, store, actor, .. } = call;
    if Connection::open(ctx, label)?.file.disconnected {
        edit::change(ctx, store, *actor, label, None, Change::Reconnect)?;
    }
    let connection = Connection::open(ctx, label)?;
    match Link::open(ctx, store, &connection, None) {
        Err(error) if error.is::<NeedsSignIn>() => {
            let back = format!("{}{CALLBACK}", call.knock.header("origin").unwrap_or_default());
            let (begun, mut all) =
                (connection.begin_sign_in(ctx, store, *actor, &back)?, pending());
            let (id, older) = (begun.page().into(), all.len().saturating_sub(MOST_PENDING));
            all.drain(..older);
            all.push((label.into(), begun));
            Ok(Created { id })
        }
        opened => opened.map(|_| Created { id: page_of(label) }),
    }
}

fn finish_sign_in(call: &Call) -> Result<String> {
    let address = format!("http://console{}", call.uri);
    let found = pending().extract_if(.., |(_, begun)| begun.is_answered_by(&address)).next();
    let Some((label, begun)) = found else {
        refuse!("no sign-in waits for that; start it again from Connections")
    };
    let connection = Connection::open(&call.ctx, &label)?;
    connection.finish_sign_in(&call.ctx, &call.store, call.actor, begun, &address)?;
    let _ = Link::open(&call.ctx, &call.store, &connection, None);
    call.daemon.note_change();
    Ok(page_of(&label))
}

#[derive(Deserialize, JsonSchema)]
struct NewNotification {
    agent: String,
    /// The URI of the resource to watch. Without one, the list of resources.
    #[serde(default)]
    resource: String,
    /// `chat`, `room:NAME` or `relay:BINDING`.
    destination: String,
    version: Option<Digest>,
}

fn notify(
    call: &Call,
    NewNotification { agent, resource, destination, version }: NewNotification,
) -> Result<Done> {
    let filter = Some(resource.trim().to_owned()).filter(|uri| !uri.is_empty());
    let activity =
        if filter.is_some() { Activity::ResourceUpdated } else { Activity::ResourcesChanged };
    change(
        call,
        version,
        Change::Notify(Notification { activity, filter, agent, id: None, destination }),
    )
}

#[derive(Deserialize, JsonSchema)]
struct RequestAnswer {
    /// `yes` or `no`.
    #[schemars(extend("enum" = ["yes", "no"]))]
    answer: String,
    /// The app's only one, unless given.
    account: Option<String>,
    /// As asked, unless given.
    level: Option<Level>,
    #[serde(default)]
    updates: bool,
}

fn answer(
    call: &Call,
    RequestAnswer { answer, account, level, updates }: RequestAnswer,
) -> Result<Done> {
    let yes = match &*answer {
        "yes" => Some(Yes { account, level, with_updates: updates }),
        "no" => None,
        _ => refuse!("the answer is `yes` or `no`"),
    };
    let done = if yes.is_some() {
        "Allowed. The agent is told what it got."
    } else {
        "The agent is told no."
    };
    requests::answer(&call.ctx, &call.store, call.actor, call.number("id")?, yes)
        .map(|_| Done::noting(done))
}
