//! Pauses: the person's, and those that keep a failing task from failing all night.

use std::collections::HashMap;

use anyhow::Result;
use rusqlite::params;

use super::runs::{self, Outcome, Run, Status, Trigger};
use super::{Task, plan};
use crate::context::Context;
use crate::notice;
use crate::policy::audit::{self, Kind};
use crate::policy::{Actor, Operation};
use crate::runtime::event::Cause;
use crate::source::Scope;
use crate::store::Store;

const FAILURES_BEFORE_PAUSE: u32 = 3;
pub(super) const BY_PERSON: &str = "it was paused with `task pause`";

/// Why each paused task of a scope is paused, by its file.
pub(super) fn pauses(store: &Store, scope: &Scope) -> Result<HashMap<String, String>> {
    let sql = "SELECT file, paused FROM tasks INDEXED BY paused_tasks WHERE scope = ? AND paused IS NOT NULL";
    Ok(store.rows(sql, [scope.key()], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().collect())
}

/// Holds a task on this machine, whatever its file says.
pub fn pause(ctx: &Context, store: &Store, actor: Actor, task: &Task) -> Result<()> {
    actor.require(Operation::StopTask)?;
    store.change(
        "UPDATE tasks SET paused = ? WHERE id = ?",
        params![BY_PERSON, plan::row_of(store, task)?.0],
    )?;
    audit::append_for(ctx, store, actor, Kind::Setting, &format!("task {}", task.name()), "paused")
}

pub fn resume(ctx: &Context, store: &Store, actor: Actor, task: &Task) -> Result<()> {
    actor.require(Operation::ResumeTask)?;
    store.change(
        "UPDATE tasks SET paused = NULL, failures = 0 WHERE id = ?",
        [plan::row_of(store, task)?.0],
    )?;
    audit::append_for(ctx, store, actor, Kind::Setting, &format!("task {}", task.name()), "resumed")
}

pub fn is_paused(store: &Store, task: &Task) -> Result<bool> {
    Ok(pauses(store, &task.scope)?.contains_key(task.file.as_str()))
}

/// A pause holds against agents, while the person may try the task to see whether it is mended.
pub(super) fn check_may_run(store: &Store, actor: Actor, task: &Task) -> Result<()> {
    if is_paused(store, task)? {
        actor.require(Operation::ResumeTask)?;
    }
    Ok(())
}

/// Records how a run ended, pauses its task if going on is pointless, and tells the person once.
pub(super) fn conclude(ctx: &Context, store: &Store, run: &Run, outcome: &Outcome) -> Result<()> {
    const ITS_TASK: &str = "id = (SELECT task FROM runs WHERE id = ?1)";
    let reason = outcome.reason.as_deref().unwrap_or_default();
    let news = store.atomically(|| {
        let earlier = runs::previous_ending(store, run.id)?;
        runs::finish(store, run.id, outcome, ctx.now())?;
        if reason == runs::NOTHING_TO_DO || (run.is_flow() && outcome.status == Status::Completed) {
            store.change(&format!("UPDATE tasks SET failures = 0 WHERE {ITS_TASK}"), [run.id.0])?;
        }
        if outcome.status != Status::Failed {
            // A run that reached its agent shows that whatever paused the task is mended.
            if outcome.details.session.is_some() && outcome.status != Status::Cancelled {
                store.change(&format!("UPDATE tasks SET failures = 0, paused = nullif(iif(paused = ?2, paused, ''), '') WHERE {ITS_TASK}"), params![run.id.0, BY_PERSON])?;
            }
            return Ok((outcome.status == Status::NeedsAttention && earlier != Some(Status::NeedsAttention)).then_some("needs attention"));
        }
        let failures: Option<u32> = store.row(&format!("UPDATE tasks SET failures = failures + 1 WHERE {ITS_TASK} RETURNING failures"), [run.id.0], |row| row.get(0))?;
        let why = match outcome.cause {
            Some(Cause::Login) => "its login was rejected",
            Some(Cause::Quota) => "its quota is spent",
            // An outage ends by itself, and costs nothing meanwhile.
cause if cause != Some(Cause::Outage) && failures >= Some(FAILURES_BEFORE_PAUSE) => "it failed three times in a row",
            _ => return Ok((failures == Some(1)).then_some("failed")),
        };
        let sql = format!("UPDATE tasks SET paused = ?2 WHERE {ITS_TASK} AND paused IS NULL");
        Ok((store.change(&sql, params![run.id.0, format!("{why} ({reason})")])? == 1).then_some("is paused"))
    })?;
    // Whoever runs a task by hand in a terminal is told there.
    if let Some(news) = news.filter(|_| run.trigger != Trigger::Manual || ctx.is_daemon) {
        notice::tell(ctx, &format!("{} {news}", run.task), reason);
    }
    Ok(())
}
