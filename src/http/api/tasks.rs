//! Tasks and their runs.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, Switch};
use crate::daemon::control::Request;
use crate::diagnostic::{Missing, refuse};
use crate::http::Route;
use crate::http::route::{Call, Nothing};
use crate::policy::Operation::{Read, RunTask, StopTask};
use crate::runtime::event::Event;
use crate::runtime::transcript;
use crate::schedule::runs::{self, Run, RunId, Status};
use crate::schedule::{self, Listed, Task, TaskId};
use crate::text::Digest;

pub(in crate::http) const PAGE: usize = 50;
/// Of a longer transcript, the end is shown.
const TRANSCRIPT_BYTES: u64 = 512 << 10;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::json("GET /api/tasks", Read, "Tasks, by name", list),
        Route::json(
            "GET /api/timeline",
            Read,
            "Coming slots, open and recent runs, and their cost",
            |call, Nothing {}| timeline(call),
        ),
        Route::json(
            "GET /api/tasks/{task}",
            Read,
            "One task, with its prompt and runs",
            |call, Nothing {}| detail(call),
        ),
        Route::json("POST /api/tasks/{task}/run", RunTask, "Queue a run", run_now),
        Route::json(
            "PUT /api/tasks/{task}/enabled",
            StopTask,
            "Set `enabled` in the task's file",
            set_enabled,
        ),
        Route::json(
            "PUT /api/tasks/{task}/paused",
            StopTask,
            "Hold the task on this machine, or end that",
            set_paused,
        ),
        Route::json(
            "GET /api/runs/{run}",
            Read,
            "One run, with its transcript",
            |call, Nothing {}| run(call),
        ),
        Route::json("POST /api/runs/{run}/stop", StopTask, "End a queued or running run", stop),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::http) struct TaskRow {
    pub id: i64,
    pub project: String,
    #[serde(flatten)]
    pub listed: Listed,
    /// What its file says; absent if that does not load.
    pub enabled: Option<bool>,
    pub can_run: bool,
    /// Of its file; absent if that is not to be edited here.
    pub version: Option<Digest>,
    pub latest_run: Option<Run>,
}

pub(super) fn row(call: &Call, id: TaskId, task: &Task) -> Result<TaskRow> {
    Ok(TaskRow {
        id: id.0,
        project: super::label_of(&task.scope, &call.daemon.info().projects),
        listed: Listed::of(task, call.ctx.now()),
        enabled: task.spec.as_ref().map(|spec| spec.enabled),
        can_run: task.obstacle.is_none(),
        version: version_of(task),
        latest_run: runs::latest(&call.store, id)?,
    })
}

fn version_of(task: &Task) -> Option<Digest> {
    task.tree.snapshot().is_none().then(|| task.tree.text(&task.path()).ok()?.map(Digest::of))?
}

#[derive(Default, Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub(in crate::http) struct TaskQuery {
    /// Text in the name of the task or its project.
    pub q: String,
    pub offset: usize,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::http) struct Tasks {
    pub count: usize,
    /// Up to fifty, from `offset` on.
    pub tasks: Vec<TaskRow>,
}

/// How many match, and some of them.
pub(super) fn matching(
    call: &Call,
    query: TaskQuery,
    limit: usize,
) -> Result<(usize, Vec<(TaskId, Task)>)> {
    call.daemon.look(move |live| {
        let wanted = query.q.trim().to_lowercase();
        let all =
            live.scopes().flat_map(|(_, tasks)| tasks).map(|(id, task)| (task.name(), *id, task));
        let mut found: Vec<_> = all
            .filter(|(.., task)| {
                wanted.is_empty() || task.full_name().to_lowercase().contains(&wanted)
            })
            .collect();
        found.sort_unstable_by_key(|(name, id, _)| (*name, *id));
        Ok((
            found.len(),
            found
                .into_iter()
                .skip(query.offset)
                .take(limit)
                .map(|(_, id, task)| (id, task.clone()))
                .collect(),
        ))
    })
}

pub(in crate::http) fn list(call: &Call, query: TaskQuery) -> Result<Tasks> {
    let (count, tasks) = matching(call, query, PAGE)?;
    Ok(Tasks {
        count,
        tasks: tasks.iter().map(|(id, task)| row(call, *id, task)).collect::<Result<_>>()?,
    })
}

#[derive(Serialize, JsonSchema)]
pub(in crate::http) struct Slot {
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub task: i64,
    pub name: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::http) struct Timeline {
    pub coming: Vec<Slot>,
    pub open: Vec<Run>,
    pub past: Vec<Run>,
    /// In US dollars, of the runs that are still on record and whose agent CLI reports a cost.
    pub cost_of_day: f64,
    pub cost_of_week: f64,
}

pub(in crate::http) fn timeline(call: &Call) -> Result<Timeline> {
    let coming = call.daemon.look(|live| {
        let slot = |(at, id): (_, TaskId)| {
            Some(Slot { at, task: id.0, name: live.task(id)?.name().into() })
        };
        Ok(live.coming(5).into_iter().filter_map(slot).collect())
    })?;
    let (store, ago) = (&call.store, |hours| call.ctx.now() - SignedDuration::from_hours(hours));
    let open = [
        runs::list(store, None, Some(Status::Queued), 5)?,
        runs::list(store, None, Some(Status::Running), 20)?,
    ]
    .concat();
    let [cost_of_day, cost_of_week] = runs::cost_since(store, [ago(24), ago(7 * 24)])?;
    Ok(Timeline { coming, open, past: runs::ended(store, 15)?, cost_of_day, cost_of_week })
}

fn task(call: &Call) -> Result<(TaskId, Task)> {
    let id = TaskId(call.number("task")?);
    call.daemon.look(move |live| {
        Ok((id, live.task(id).cloned().ok_or_else(|| Missing(format!("task {}", id.0)))?))
    })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::http) struct TaskDetail {
    #[serde(flatten)]
    pub row: TaskRow,
    pub is_paused: bool,
    /// What its approval allows.
    pub summary: Option<String>,
    pub prompt: Option<String>,
    #[schemars(with = "Vec<String>")]
    pub coming: Vec<Timestamp>,
    pub runs: Vec<Run>,
}

pub(in crate::http) fn detail(call: &Call) -> Result<TaskDetail> {
    let (id, task) = task(call)?;
    let row = row(call, id, &task)?;
    let cadence = task.cadence().filter(|_| row.listed.next_run.is_some());
    Ok(TaskDetail {
        row,
        is_paused: schedule::is_paused(&call.store, &task)?,
        summary: task.request().ok().map(|request| request.summary),
        prompt: task.read().ok().map(|full| full.prompt),
        coming: cadence
            .iter()
            .flat_map(|cadence| cadence.slots_after(call.ctx.now()))
            .take(3)
            .collect(),
        runs: runs::list(&call.store, Some(&task), None, 100)?,
    })
}

#[derive(Serialize, JsonSchema)]
struct Queued {
    /// The run's.
    id: String,
}

fn run_now(call: &Call, _: Nothing) -> Result<Queued> {
    if !call.ctx.config().scheduler.enabled {
        refuse!("the scheduler is off (scheduler.enabled, or --no-tasks)");
    }
    Ok(Queued {
        id: schedule::request_run(&call.ctx, &call.store, call.actor, &task(call)?.1)?.to_string(),
    })
}

fn set_enabled(call: &Call, Switch { on, version }: Switch) -> Result<Done> {
    let (_, task) = task(call)?;
    schedule::switch(&call.ctx, &call.store, call.actor, &task, on, version.as_ref())?;
    let version = version_of(&task);
    call.daemon.read_again(task.scope, task.file)?;
    Ok(Done { note: None, version })
}

fn set_paused(call: &Call, Switch { on, .. }: Switch) -> Result<Nothing> {
    let act = if on { schedule::pause } else { schedule::resume };
    act(&call.ctx, &call.store, call.actor, &task(call)?.1)?;
    call.daemon.ask(Request::Decided).map(|_| Nothing {})
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::http) struct Transcript {
    pub events: Vec<Event>,
    /// Whether its beginning is left out.
    pub is_cut: bool,
    /// Where `/api/events` goes on.
    pub next: u64,
}

impl Transcript {
    pub(super) fn of(folder: &std::path::Path) -> Result<Self> {
        let start = transcript::length(folder).saturating_sub(TRANSCRIPT_BYTES);
        let (events, next) = transcript::read_from(folder, start)?;
        Ok(Self { events, is_cut: start > 0, next })
    }
}

#[derive(Serialize, JsonSchema)]
pub(in crate::http) struct RunDetail {
    pub run: Run,
    pub transcript: Transcript,
}

fn recorded(call: &Call) -> Result<Run> {
    let id = RunId(call.number("run")?);
    Ok(runs::get(&call.store, id)?.ok_or_else(|| Missing(format!("run {id}")))?)
}

pub(in crate::http) fn run(call: &Call) -> Result<RunDetail> {
    let run = recorded(call)?;
    Ok(RunDetail { transcript: Transcript::of(&call.ctx.home.root().join(run.id.folder()))?, run })
}

fn stop(call: &Call, _: Nothing) -> Result<Done> {
    runs::stop(&call.ctx, &call.store, &recorded(call)?).map(|()| Done::noting("Stopping it."))
}
