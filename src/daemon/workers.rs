//! The runs that the daemon has in hand, each on a thread of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle};

use anyhow::Result;
use tracing::{error, info, warn};

use super::Event;
use crate::context::Context;
use crate::reconcile;
use crate::schedule::runs::{self, RunId, Status};
use crate::schedule::{self, Outcome, Owner, Started};
use crate::source::Scope;
use crate::store::Store;

struct Worker {
    thread: JoinHandle<()>,
    /// Flow's agents count against its WIP caps, not against the scheduler's cap.
    is_flow: bool,
}

pub(super) struct Workers {
    busy: HashMap<RunId, Worker>,
    events: Sender<Event>,
    stop: Arc<AtomicBool>,
}

/// Tells the daemon that a run's thread has ended, by a panic too.
struct Farewell(Sender<Event>, RunId);

impl Drop for Farewell {
    fn drop(&mut self) {
        let _ = self.0.send(Event::RunEnded(self.1));
    }
}

impl Workers {
    pub(super) fn new(events: Sender<Event>) -> Self {
        Self { busy: HashMap::new(), events, stop: Arc::default() }
    }

    /// Starts queued runs, oldest first, as far as the cap allows.
    pub(super) fn start_queued(
        &mut self,
        ctx: &Context,
        store: &Store,
        is_watched: impl Fn(&Scope) -> bool,
    ) -> Result<()> {
        let scheduler = &ctx.config().scheduler;
        for flow in [true, false].into_iter().filter(|_| scheduler.enabled) {
            while flow
                || self.busy.values().filter(|worker| !worker.is_flow).count()
                    < scheduler.max_concurrent_runs
            {
                let Some(run) = runs::next_queued(store, flow)? else { break };
                if !is_watched(&run.scope(ctx)) {
                    runs::finish(
                        store,
                        run.id,
                        &Outcome::new(Status::Skipped, "its project is no longer watched"),
                        ctx.now(),
                    )?;
                } else if let Some(started) = Started::take(ctx, store, run)? {
                    self.spawn(ctx.clone(), started, None)?;
                }
            }
        }
        Ok(())
    }

    /// `only` keeps a tick to the gates of one item.
    pub(super) fn spawn(
        &mut self,
        ctx: Context,
        started: Started,
        only: Option<String>,
    ) -> Result<()> {
        let (id, is_flow, stop) = (started.run.id, started.run.is_flow(), Arc::clone(&self.stop));
        let name = format!("{}: run {id} of {}", started.run.scope(&ctx).name(), started.run.task);
        // Flow's loops look every minute, and log for themselves what they do.
        let is_routine = started.run.trigger == runs::Trigger::Loop;
        let farewell = Farewell(self.events.clone(), id);
        let thread = thread::Builder::new().spawn(move || {
            let _farewell = farewell;
            if is_routine {
                tracing::debug!("{name} started")
            } else {
                info!("{name} started")
            }
            match Store::open(&ctx).and_then(|store| {
                reconcile::perform(
                    &ctx,
                    &store,
                    started,
                    &Owner { stop: &stop, observe: &|_| {}, vouched: &[] },
                    only.as_deref(),
                )
            }) {
                Ok(Outcome { status: Status::Completed | Status::Skipped, .. }) if is_routine => {}
                Ok(Outcome {
                    status: status @ (Status::Completed | Status::Skipped),
                    reason,
                    ..
                }) => info!(
                    "{name} {status}{}",
                    reason.map(|why| format!(": {why}")).unwrap_or_default()
                ),
                Ok(Outcome { status, reason, .. }) => {
                    warn!("{name} ended {status}: {}", reason.unwrap_or_default())
                }
                Err(error) => error!("{name} could not be recorded: {error:#}"),
            }
        })?;
        self.busy.insert(id, Worker { thread, is_flow });
        Ok(())
    }

    /// Returns the run that ended.
    pub(super) fn reap(&mut self, ctx: &Context, store: &Store, run: RunId) -> Option<runs::Run> {
        let _ = self.busy.remove(&run).map(|worker| worker.thread.join());
        // If the thread could not record a result, the run would block its task for good.
        if let Err(error) = schedule::end_orphaned_runs(ctx, store)
            .and_then(|()| runs::prune_after(ctx, store, run))
        {
            error!("cannot tidy up after run {run}: {error:#}");
        }
        runs::get(store, run).ok().flatten()
    }

    /// Ends every run, and waits until each is recorded.
    pub(super) fn stop(self) {
        self.stop.store(true, Ordering::Relaxed);
        self.busy.into_values().for_each(|worker| drop(worker.thread.join()));
    }
}
