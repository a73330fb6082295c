//! The minute that a high-risk action waits on Trusted.
//!
//! Only the process that was asked ever sends an action, once, and after it has recorded that it
//! is sending. Nobody takes one up after a kill, so none runs twice.

use std::fs::File;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::calls::CallState::{Cancelled, Checking, Dropped, MayHaveRun, Sending, Waiting};
use super::calls::{self, Call};
use super::gateway::Admitted;
use super::{Asker, Door};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::mesh::Roster;
use crate::policy::{Actor, Forbidden, Operation, audit};
use crate::store::Store;

pub const WAIT: SignedDuration = SignedDuration::from_secs(60);
const CHAT_STOPPED: &str = "its chat was stopped";
const RESTARTED: &str = "dorkos was restarted while it waited";

pub(super) struct Hold {
    pub id: i64,
    runs_at: Timestamp,
    /// Shows that its process is alive.
    lock: File,
}

fn lock_file(ctx: &Context, id: i64) -> Result<std::path::PathBuf> {
    Ok(ctx.home.private_folder("holds")?.join(id.to_string()))
}

impl Hold {
    /// `None` if it cannot be recorded or shown.
    pub(super) fn begin(
        store: &Store,
        door: &dyn Door,
        admitted: &Admitted,
        chat: Option<i64>,
        input: &str,
    ) -> Option<Self> {
        let (ctx, runs_at) = (&admitted.ctx, admitted.ctx.now() + WAIT);
        let record = || {
            let id = calls::add(store, admitted, chat, Waiting, Some((input, runs_at)))?;
            let lock = File::create(lock_file(ctx, id)?)?;
            lock.lock()?;
            Ok(Self { id, runs_at, lock })
        };
        let hold = store.atomically(record).ok()?;
        if !door.announce() {
            let _ = store.change("DELETE FROM connection_calls WHERE id = ?", [hold.id]);
            hold.release(ctx);
            return None;
        }
        Some(hold)
    }

    /// Returns what `check` gives once it is on record as being sent, and otherwise why it never will be.
    pub(super) fn wait_out<T>(
        &self,
        ctx: &Context,
        store: &Store,
        door: &dyn Door,
        check: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let end = |state, why: &str| {
            calls::advance(store, self.id, &[Waiting, Checking], state, Some(why))
        };
        while ctx.now() < self.runs_at && calls::get(store, self.id)?.state == Waiting {
            if !door.wait() {
                end(Cancelled, CHAT_STOPPED)?;
            }
        }
        if calls::advance(store, self.id, &[Waiting], Checking, None)? {
            // Without a daemon, nobody may have seen it for most of the minute.
            match (door.announce(), check()) {
                (false, _) => _ = end(Dropped, "dorkos was stopped while it waited")?,
                (_, Err(error)) => {
                    _ = end(Dropped, &format!("it no longer qualified to run unasked: {error:#}"))?
                }
                (_, Ok(checked)) => {
                    if calls::advance(store, self.id, &[Checking], Sending, None)? {
                        return Ok(checked);
                    }
                }
            }
        }
        let why = calls::get(store, self.id)?.detail.unwrap_or_default();
        Err(Forbidden(format!("the action did not run: {why}")).into())
    }

    pub(super) fn release(self, ctx: &Context) {
        let _ = lock_file(ctx, self.id).map(std::fs::remove_file);
        let _ = self.lock.unlock();
    }
}

/// Those that can still be cancelled.
pub fn waiting(store: &Store) -> Result<Vec<Call>> {
    Ok(calls::news(store)?.into_iter().filter(|call| call.state.can_be_cancelled()).collect())
}

/// `agent` is who asks, unless it is the person or someone who answers for them.
pub fn cancel(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    agent: Option<&Asker>,
    id: i64,
) -> Result<Call> {
    actor.require(if agent.is_some() { Operation::NarrowAccess } else { Operation::Decide })?;
    let call = calls::get(store, id)?;
    let who = match agent {
        Some(agent) if agent.folder == call.folder => {
            return Err(Forbidden("an agent cannot cancel its own action".into()).into());
        }
        Some(agent) => format!("the agent {}", Roster::load(ctx).at(&agent.folder)?.handle),
        None => "the person".into(),
    };
    store.atomically(|| {
        if !calls::advance(
            store,
            id,
            &[Waiting, Checking],
            Cancelled,
            Some(&format!("{who} cancelled it")),
        )? {
            refuse!("action {id} no longer waits, and what has been sent cannot be taken back");
        }
        if agent.is_none() {
            calls::dismiss(store, id)?;
        }
        audit::append_for(
            ctx,
            store,
            actor,
            audit::Kind::Denial,
            &format!("connection {}", call.label),
            &format!("cancelled “{}” of {}", call.action, call.agent),
        )?;
        calls::get(store, id)
    })
}

/// Sets aside the news of how one ended.
pub fn dismiss(store: &Store, actor: Actor, id: i64) -> Result<()> {
    actor.require(Operation::Decide)?;
    if !calls::dismiss(store, calls::get(store, id)?.id)? {
        refuse!("action {id} has not ended");
    }
    Ok(())
}

/// Ends those whose process has gone, and as a daemon starts all that wait. Returns whether any is still open.
pub fn end_orphans(ctx: &Context, store: &Store, is_restart: bool) -> Result<bool> {
    let mut is_any_open = false;
    for call in
        calls::news(store)?.iter().filter(|call| [Waiting, Checking, Sending].contains(&call.state))
    {
        let (id, file) = (call.id, lock_file(ctx, call.id)?);
        let is_orphan = File::open(&file).map_or(true, |lock| {
            lock.try_lock()
                .and_then(|()| lock.unlock().map_err(std::fs::TryLockError::Error))
                .is_ok()
        });
        if is_restart || is_orphan {
            let (state, why) =
                if is_restart { (Dropped, RESTARTED) } else { (Cancelled, CHAT_STOPPED) };
            calls::advance(store, id, &[Waiting, Checking], state, Some(why))?;
        }
        if is_orphan {
            let what = if is_restart { "dorkos was restarted" } else { CHAT_STOPPED };
            calls::advance(
                store,
                id,
                &[Sending],
                MayHaveRun,
                Some(&format!("{what} just as it was being sent; check {}", call.app)),
            )?;
            crate::source::files::remove_tree(&file)?;
        }
        is_any_open |= !is_orphan;
    }
    Ok(is_any_open)
}
