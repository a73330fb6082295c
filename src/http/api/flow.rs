//! Flow's board, its gates, and the trackers' webhook.

use anyhow::Result;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tasks::{self, TaskRow};
use super::{Done, Switch, id_of};
use crate::daemon::Live;
use crate::daemon::control::Request;
use crate::diagnostic::Missing;
use crate::flow::overview::{self, Account, Column};
use crate::flow::status::{self, Item};
use crate::flow::tracker::NewItem;
use crate::flow::webhook::{Delivery, Reception};
use crate::flow::{self, Desk, hand};
use crate::http::route::{Call, Nothing, Rejection};
use crate::http::{Access, Route};
use crate::policy::Operation::{ChangeBacklog, ClearGate, Read, StopTask};
use crate::policy::View;
use crate::schedule::{Task, TaskId};
use crate::spec::flow::TrackerKind;

/// GitHub sends no more.
const LARGEST_DELIVERY: u64 = 25 << 20;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::json(
            "GET /api/flow",
            Read,
            "The projects that have flow set up",
            |call, Nothing {}| projects(call),
        ),
        Route::json("GET /api/flow/{project}", Read, "The board", |call, Nothing {}| {
            board(call, call.param("project"))
        }),
        Route::json(
            "PUT /api/flow/{project}/enabled",
            StopTask,
            "As `flow resume` and `flow pause`",
            switch,
        ),
        Route::json("POST /api/flow/{project}/items", ChangeBacklog, "Add an item", add),
        Route::json(
            "GET /api/flow/{project}/items/{item}",
            Read,
            "One item, with its diff",
            |call, Nothing {}| item(call),
        ),
        Route::json(
            "POST /api/flow/{project}/items/{item}/reply",
            ClearGate,
            "Answer, or ask for changes",
            reply,
        ),
        Route::json(
            "POST /api/flow/{project}/items/{item}/approve",
            ClearGate,
            "Approve its plan or its commit",
            approve,
        ),
        Route::json(
            "POST /api/flow/{project}/items/{item}/release",
            ChangeBacklog,
            "Give it back to the queue",
            release,
        ),
        Route::new(
            "POST /api/hooks/flow",
            Access::Signed,
            "The webhook for GitHub and Linear",
            receive,
        )
        .with_largest_body(|_| LARGEST_DELIVERY),
    ]
}

/// Each project that has flow, with its task.
fn drains<'a>(live: &'a Live<'_>) -> impl Iterator<Item = (&'a View, TaskId, &'a Task)> {
    live.scopes().filter_map(|(view, tasks)| {
        tasks.iter().find(|(_, task)| task.is_flow()).map(|(id, task)| (view, *id, task))
    })
}

fn drain_of<'a>(live: &'a Live<'_>, project: &str) -> Result<(&'a View, TaskId, &'a Task)> {
    let found = drains(live).find(|(view, ..)| id_of(view.scope().root()) == project);
    Ok(found.ok_or_else(|| Missing(format!("project {project} with flow")))?)
}

fn drain(call: &Call) -> Result<Task> {
    let project = call.param("project").to_owned();
    call.daemon.look(move |live| Ok(drain_of(live, &project)?.2.clone()))
}

fn at_desk<T>(call: &Call, work: impl FnOnce(&Desk<'_>) -> Result<T>) -> Result<T> {
    call.answerer().at_desk(&drain(call)?, work)
}

#[derive(Serialize, JsonSchema)]
pub(in crate::http) struct FlowProject {
    pub id: String,
    pub name: String,
}

pub(in crate::http) fn projects(call: &Call) -> Result<Vec<FlowProject>> {
    let roots = call.daemon.info().projects;
    call.daemon.look(move |live| {
        Ok(drains(live)
            .map(|(view, ..)| FlowProject {
                id: id_of(view.scope().root()),
                name: super::label_of(view.scope(), &roots),
            })
            .collect())
    })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::http) struct Board {
    pub tracker: TrackerKind,
    /// flow-drain, which runs the ticks.
    pub task: TaskRow,
    pub tokens_spent: u64,
    pub columns: Vec<Column>,
}

pub(in crate::http) fn board(call: &Call, project: &str) -> Result<Board> {
    let project = project.to_owned();
    let (id, task, tracker, (columns, tokens_spent)) = call.daemon.look(move |live| {
        let (view, id, task) = drain_of(live, &project)?;
        let config = view.flow_config()?;
        Ok((id, task.clone(), config.tracker, overview::board(live.store(), view, &config)?))
    })?;
    Ok(Board { tracker, task: tasks::row(call, id, &task)?, tokens_spent, columns })
}

#[derive(Serialize, JsonSchema)]
pub(in crate::http) struct ItemDetail {
    pub id: String,
    pub title: String,
    /// With the built-in tracker, its description and comments.
    pub text: Option<String>,
    /// Absent if flow has never taken it up.
    pub item: Option<Item>,
    #[serde(flatten)]
    pub account: Account,
}

pub(in crate::http) fn item(call: &Call) -> Result<ItemDetail> {
    let (Call { ctx, store, .. }, id) = (call, call.param("item"));
    let view = flow::view(ctx, store, &drain(call)?.scope)?;
    let item = status::item(ctx, store, view.scope(), id)?;
    let written = if view.flow_config()?.tracker == TrackerKind::Files {
        overview::written(&Desk::open(ctx, store, &view)?, id)?
    } else {
        None
    };
    let (title, text) = written.unzip();
    let title = title
        .or(item.as_ref().map(|item| item.title.clone()))
        .ok_or_else(|| Missing(format!("item {id}")))?;
    Ok(ItemDetail {
        id: id.into(),
        title,
        text,
        account: overview::account(ctx, store, &view, item.as_ref())?,
        item,
    })
}

fn switch(call: &Call, Switch { on, version }: Switch) -> Result<Nothing> {
    hand::switch(&call.ctx, &call.store, call.actor, &drain(call)?, on, version.as_ref())?;
    call.daemon.ask(Request::Apply).map(|_| Nothing {})
}

#[derive(Deserialize, JsonSchema)]
struct Capture {
    title: String,
    #[serde(default)]
    description: String,
    /// Whether it skips triage.
    #[serde(default)]
    ready: bool,
}

fn add(call: &Call, Capture { title, description, ready }: Capture) -> Result<Done> {
    let id = at_desk(call, |desk| {
        hand::add(
            desk,
            call.actor,
            NewItem { title, description, ..NewItem::default() },
            ready,
            &[],
        )
    })?;
    Ok(Done::noting(format!("Added {id}.")))
}

#[derive(Deserialize, JsonSchema)]
struct Reply {
    text: String,
}

fn reply(call: &Call, Reply { text }: Reply) -> Result<Done> {
    call.answerer().reply(&drain(call)?, call.param("item"), &text).map(Done::noting)
}

#[derive(Deserialize, JsonSchema)]
struct Approval {
    /// The item's `gate`, as it was seen. If given, nothing later is approved.
    gate: Option<String>,
}

fn approve(call: &Call, Approval { gate }: Approval) -> Result<Done> {
    call.answerer().approve(&drain(call)?, call.param("item"), gate.as_deref()).map(Done::noting)
}

fn release(call: &Call, _: Nothing) -> Result<Done> {
    at_desk(call, |desk| hand::release(desk, call.actor, &desk.find(call.param("item"))?.item.id))
        .map(|()| Done::noting("It is ready again."))
}

fn receive(call: &Call) -> Result<Response> {
    let projects = call.daemon.look(|live| {
        Ok(drains(live)
            .filter_map(|(view, _, task)| Some((view.scope().clone(), task.dials.clone()?)))
            .collect::<Vec<_>>())
    })?;
    let (delivery, mut best) = (
        Delivery { header: &|name| call.knock.header(name), body: &call.body },
        Reception::Refused,
    );
    for (project, config) in projects {
        best = best.max(delivery.receive(&call.ctx, &call.store, &project, &config)?);
    }
    if best == Reception::Refused {
        return Err(Rejection(
            StatusCode::UNAUTHORIZED,
            "no project takes a webhook with that signature".into(),
        )
        .into());
    }
    Ok(axum::Json(serde_json::json!({"duplicate": best == Reception::Duplicate})).into_response())
}
