//! The record of runs. Queued rows are the queue, so a restart loses none.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;

use super::TaskId;
use crate::context::Context;
use crate::runtime::Details;
use crate::runtime::event::Cause;
use crate::source::{RelPath, Scope, layout};
use crate::spec::words;
use crate::store::{self, Millis, Store};

words! {
    Status {
        Queued = "queued", Running = "running", Completed = "completed", NeedsAttention = "needs_attention",
        Failed = "failed", Cancelled = "cancelled", Skipped = "skipped", Missed = "missed",
    }

    Trigger { Schedule = "schedule", Manual = "manual", Commit = "commit", Loop = "loop" }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct RunId(pub i64);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for RunId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl RunId {
    /// Where its transcript is kept, inside the home folder.
    pub fn folder(self) -> String {
        format!("runs/{self}")
    }
}

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    #[schemars(with = "String")]
    pub id: RunId,
    pub task: String,
    #[serde(skip)]
    pub task_id: TaskId,
    /// The project's folder, or the home folder.
    pub project: String,
    #[serde(skip)]
    pub file: RelPath,
    pub status: Status,
    pub reason: Option<String>,
    pub trigger: Trigger,
    #[schemars(with = "Option<String>")]
    pub scheduled_for: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub started_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub finished_at: Option<Timestamp>,
    /// The commit that its project was at.
    pub revision: Option<String>,
    /// The commits that started it, a line each.
    pub commits: Option<String>,
    #[serde(flatten)]
    pub details: Details,
}

/// How a run ended.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub status: Status,
    pub reason: Option<String>,
    /// For a failure of the agent CLI, its kind.
    pub cause: Option<Cause>,
    pub details: Details,
}

impl Outcome {
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: Some(reason.into()), cause: None, details: Details::default() }
    }

    /// Takes in how another part of the same run ended. The worst status stands, and what was used adds up.
    pub fn absorb(&mut self, other: Self) {
        let gravity = |status| {
            [Status::NeedsAttention, Status::Cancelled, Status::Failed]
                .iter()
                .position(|grave| *grave == status)
        };
        let mut usage = self.details.usage;
        usage.add(&other.details.usage);
        if other.details.runtime.is_some() {
            self.details = other.details;
        }
        self.details.usage = usage;
        self.status =
            if gravity(other.status) > gravity(self.status) { other.status } else { self.status };
        self.cause = self.cause.or(other.cause);
        self.reason =
            self.reason.take().into_iter().chain(other.reason).reduce(|all, more| {
                if all.contains(&more) { all } else { format!("{all}; {more}") }
            });
    }
}

pub const STOPPED: &str = "dorkos was stopped";
pub const CANCELLED: &str = "it was cancelled";

pub(super) const NOTHING_TO_DO: &str = "its `when` check found nothing to do";

const SELECT: &str = "SELECT runs.*, scope, file FROM runs JOIN tasks ON tasks.id = runs.task";

impl Run {
    pub fn scope(&self, ctx: &Context) -> Scope {
        let root = Path::new(&self.project);
        if root == ctx.home.root() { ctx.home.scope() } else { Scope::project(root) }
    }

    /// As the audit log and an agent's notes name it.
    pub fn in_words(&self) -> String {
        format!("run {} of task {}", self.id, self.task)
    }

    pub fn is_flow(&self) -> bool {
        self.file.as_str() == layout::FLOW_TASK
    }

    fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        let file = RelPath::new(row.get::<_, String>("file")?);
        Ok(Self {
            id: RunId(row.get("id")?),
            task: layout::skill_name(&file).to_owned(),
            task_id: TaskId(row.get("task")?),
            project: row.get("scope")?,
            file,
            status: store::word(row, "status")?,
            reason: row.get("reason")?,
            trigger: store::word(row, "trigger")?,
            scheduled_for: Millis::column(row, "scheduled_for")?,
            started_at: Millis::column(row, "started_at")?,
            finished_at: Millis::column(row, "finished_at")?,
            revision: row.get("revision")?,
            commits: row.get("commits")?,
            details: store::json(row, "details")?,
        })
    }
}

pub fn get(store: &Store, id: RunId) -> Result<Option<Run>> {
    store.row(&format!("{SELECT} WHERE runs.id = ?"), [id.0], Run::read)
}

/// The newest runs first, of one task or of all.
pub fn list(
    store: &Store,
    task: Option<&super::Task>,
    status: Option<Status>,
    limit: u32,
) -> Result<Vec<Run>> {
    let of_task =
        if task.is_some() { "scope = ?1 AND file = ?2" } else { "?1 IS NULL AND ?2 IS NULL" };
    let of_status = if status.is_some() { "status = ?3" } else { "?3 IS NULL" };
    let sql = format!("{SELECT} WHERE {of_task} AND {of_status} ORDER BY runs.id DESC LIMIT ?4");
    store.rows(
        &sql,
        params![
            task.map(|task| task.scope.key()),
            task.map(|task| task.file.as_str()),
            status.map(Status::as_str),
            limit
        ],
        Run::read,
    )
}

pub fn has_open(store: &Store, task: &super::Task) -> Result<bool> {
    let sql = format!("{SELECT} WHERE scope = ? AND file = ? AND status IN ('queued', 'running')");
    Ok(store.row(&sql, params![task.scope.key(), task.file.as_str()], |_| Ok(()))?.is_some())
}

/// A task's queued or running run, else its newest.
pub fn latest(store: &Store, task: TaskId) -> Result<Option<Run>> {
    let open = "SELECT id FROM runs WHERE task = ?1 AND status IN ('queued', 'running')";
    let sql = format!(
        "{SELECT} WHERE runs.id = coalesce(({open}), (SELECT max(id) FROM runs WHERE task = ?1))"
    );
    store.row(&sql, [task.0], Run::read)
}

/// The newest of those that have ended, less the ticks that found nothing to do.
pub fn ended(store: &Store, limit: u32) -> Result<Vec<Run>> {
    let sql = format!(
        "{SELECT} WHERE finished_at IS NOT NULL AND NOT (trigger = 'loop' AND status = 'skipped') ORDER BY runs.id DESC LIMIT ?"
    );
    store.rows(&sql, [limit], Run::read)
}

/// Those that have ended since then, oldest first, in which an agent worked or something went wrong.
pub fn news_since(store: &Store, since: Timestamp) -> Result<Vec<Run>> {
    let is_news = "status IN ('failed', 'needs_attention') OR (status = 'completed' AND details ->> 'runtime' IS NOT NULL)";
    store.rows(
        &format!("{SELECT} WHERE finished_at > ? AND ({is_news}) ORDER BY finished_at"),
        [Millis(since)],
        Run::read,
    )
}

/// What the runs that have ended since a later and an earlier time are known to have cost, in US dollars.
pub fn cost_since(store: &Store, [later, earlier]: [Timestamp; 2]) -> Result<[f64; 2]> {
    let sql = "SELECT total(details ->> 'costUsd') FROM runs INDEXED BY runs_by_cost
        WHERE finished_at >= ? AND finished_at < ? AND details ->> 'costUsd' IS NOT NULL";
    let between = |from, to| {
        anyhow::Ok(
            store
                .row(sql, [Millis(from), Millis(to)], |row| row.get::<_, f64>(0))?
                .unwrap_or_default(),
        )
    };
    let recent = between(later, Timestamp::MAX)?;
    Ok([recent, recent + between(earlier, later)?])
}

/// The oldest queued run, among flow's ticks or among all others.
pub fn next_queued(store: &Store, flow: bool) -> Result<Option<Run>> {
    let sql = if flow {
        // CROSS JOIN starts from the few flow tasks instead of the whole queue.
        "SELECT runs.*, scope, file FROM scopes CROSS JOIN tasks USING (scope) CROSS JOIN runs ON runs.task = tasks.id
        WHERE file = ? AND status IN ('queued', 'running') AND +status = 'queued' LIMIT 1"
    } else {
        &format!("{SELECT} WHERE status = 'queued' AND file != ? ORDER BY runs.id LIMIT 1")
    };
    store.row(sql, [layout::FLOW_TASK], Run::read)
}

/// Queues a run. `None` if the task already has an open run.
pub(super) fn queue(
    store: &Store,
    task: TaskId,
    trigger: Trigger,
    slot: Option<Timestamp>,
) -> Result<Option<RunId>> {
    let sql = "INSERT OR IGNORE INTO runs (task, status, trigger, scheduled_for) VALUES (?, 'queued', ?, ?)";
    let inserted = store.change(sql, params![task.0, trigger.as_str(), slot.map(Millis)])?;
    Ok((inserted == 1).then(|| RunId(store.last_insert_rowid())))
}

/// Queues a tick for flow's loops, if its task is live and has no open run.
pub fn queue_loops(store: &Store, project: &Scope) -> Result<bool> {
    let sql = "INSERT OR IGNORE INTO runs (task, status, trigger) SELECT id, 'queued', 'loop' FROM tasks WHERE scope = ? AND file = ? AND state = 'active'";
    Ok(store.change(sql, params![project.key(), layout::FLOW_TASK])? == 1)
}

pub(super) fn discard(store: &Store, id: RunId) -> Result<()> {
    store.change("UPDATE tasks SET failures = 0 WHERE failures > 0 AND id = (SELECT task FROM runs WHERE id = ?)", [id.0])?;
    store.change("DELETE FROM runs WHERE id = ?", [id.0]).map(drop)
}

/// Records a slot that gets no run.
pub(super) fn record_unrun(
    store: &Store,
    task: TaskId,
    slot: Timestamp,
    status: Status,
    reason: &str,
    now: Timestamp,
) -> Result<()> {
    let sql = "INSERT OR IGNORE INTO runs (task, status, reason, trigger, scheduled_for, finished_at) VALUES (?, ?, ?, 'schedule', ?, ?)";
    store.change(sql, params![task.0, status.as_str(), reason, Millis(slot), Millis(now)]).map(drop)
}

/// Takes a run off the queue. `false` if someone else already has.
pub(super) fn start(store: &Store, id: RunId, token: &str, now: Timestamp) -> Result<bool> {
    let sql = "UPDATE runs SET status = 'running', token = ?, started_at = ? WHERE id = ? AND status = 'queued'";
    Ok(store.change(sql, params![token, Millis(now), id.0])? == 1)
}

pub(super) fn record_revision(store: &Store, id: RunId, revision: Option<&str>) -> Result<()> {
    store.change("UPDATE runs SET revision = ? WHERE id = ?", params![revision, id.0]).map(drop)
}

pub fn finish(store: &Store, id: RunId, outcome: &Outcome, now: Timestamp) -> Result<()> {
    let sql = "UPDATE runs SET status = ?, reason = ?, details = ?, finished_at = ? WHERE id = ? AND status IN ('queued', 'running')";
    let details = serde_json::to_string(&outcome.details)?;
    store
        .change(sql, params![outcome.status.as_str(), outcome.reason, details, Millis(now), id.0])
        .map(drop)
}

pub fn stop(ctx: &Context, store: &Store, run: &Run) -> Result<()> {
    if run.finished_at.is_some() {
        crate::diagnostic::refuse!(
            "nothing to cancel: run {} of {} has already ended, {}",
            run.id,
            run.task,
            run.status
        );
    }
    cancel(store, run.id, ctx.now())
}

/// Ends a queued run at once, and asks the owner of a running one to end it.
pub fn cancel(store: &Store, id: RunId, now: Timestamp) -> Result<()> {
    store.atomically(|| {
        store.change("UPDATE runs SET status = 'cancelled', reason = ?, finished_at = ? WHERE id = ? AND status = 'queued'", params![CANCELLED, Millis(now), id.0])?;
        store.change("UPDATE runs SET cancel_requested = 1 WHERE id = ?", [id.0]).map(drop)
    })
}

pub(super) fn is_cancel_requested(store: &Store, id: RunId) -> bool {
    store
        .row("SELECT 1 FROM runs WHERE id = ? AND cancel_requested", [id.0], |_| Ok(()))
        .is_ok_and(|found| found.is_some())
}

/// The latest run of the same task before this one that got as far as starting an agent CLI.
fn previous(store: &Store, id: RunId) -> Result<Option<Run>> {
    let sql = format!(
        "{SELECT} WHERE task = (SELECT task FROM runs WHERE id = ?1) AND runs.id < ?1 AND details ->> 'runtime' IS NOT NULL ORDER BY runs.id DESC LIMIT 1"
    );
    store.row(&sql, [id.0], Run::read)
}

pub(super) fn previous_ending(store: &Store, id: RunId) -> Result<Option<Status>> {
    Ok(previous(store, id)?.map(|run| run.status))
}

/// The conversation that a sticky task goes on with. One that could not be resumed has no session,
/// so the run after it starts afresh.
pub(super) fn conversation(store: &Store, id: RunId) -> Result<Option<Details>> {
    Ok(previous(store, id)?.map(|run| run.details).filter(|details| details.session.is_some()))
}

/// The runs recorded as running, with their tokens.
pub(super) fn running(store: &Store) -> Result<Vec<(RunId, String)>> {
    store.rows("SELECT id, token FROM runs WHERE status = 'running'", [], |row| {
        Ok((RunId(row.get(0)?), row.get(1)?))
    })
}

/// Applies `scheduler.retentionCount` to every task, and removes transcripts whose run is gone.
pub fn prune(ctx: &Context, store: &Store) -> Result<()> {
    let sql = "SELECT task FROM runs GROUP BY task HAVING count(*) > ?";
    let crowded =
        store.rows(sql, [ctx.config().scheduler.retention_count], |row| row.get(0).map(TaskId))?;
    if !crowded.is_empty() {
        store.atomically(|| crowded.iter().try_for_each(|task| prune_task(ctx, store, *task)))?;
    }
    let Ok(folders) = std::fs::read_dir(ctx.home.root().join("runs")) else { return Ok(()) };
    for folder in folders.flatten() {
        let Some(id) = folder.file_name().to_str().and_then(|name| name.parse::<i64>().ok()) else {
            continue;
        };
        if store.row("SELECT 1 FROM runs WHERE id = ?", [id], |_| Ok(()))?.is_none()
            && !has_owner(ctx, RunId(id))
        {
            std::fs::remove_dir_all(folder.path())?;
        }
    }
    Ok(())
}

/// Applies `scheduler.retentionCount` to the task of a run that just ended.
pub fn prune_after(ctx: &Context, store: &Store, run: RunId) -> Result<()> {
    let task =
        store.row("SELECT task FROM runs WHERE id = ?", [run.0], |row| row.get(0).map(TaskId))?;
    task.map_or(Ok(()), |task| prune_task(ctx, store, task))
}

/// Slots that never ran are counted apart, so that a long sleep does not push out the real runs.
fn prune_task(ctx: &Context, store: &Store, task: TaskId) -> Result<()> {
    let sql = "DELETE FROM runs WHERE id IN (SELECT id FROM (
            SELECT id, row_number() OVER (PARTITION BY status IN ('skipped', 'missed') ORDER BY id DESC) AS age
            FROM runs WHERE task = ? AND finished_at IS NOT NULL
        ) WHERE age > ?)";
    store.change(sql, params![task.0, ctx.config().scheduler.retention_count]).map(drop)
}

/// Whether a living process holds the lock on the run's folder.
pub fn has_owner(ctx: &Context, run: RunId) -> bool {
    std::fs::File::open(ctx.home.root().join(run.folder()))
        .is_ok_and(|lock| lock.try_lock_shared().is_err())
}
