//! Relay's threads: a clerk, and for each adapter a courier and a listener. With no adapter in use there are none.
//!
//! None is waited for at the end, since all that they hold is in the database.

mod clerk;

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::Handle;
use crate::context::Context;
use crate::relay::wire::{self, Ear, Trouble};
use crate::relay::{Link, Setup, courier, links};
use crate::store::Store;

/// Timers stand still while the machine sleeps.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const AFTER_A_FAULT: Duration = Duration::from_secs(5);
/// A connection that has lasted this long was a sound one.
const STEADY: Duration = Duration::from_secs(30);

struct Shared {
    daemon: Handle,
    /// The setup in force, and a count of the times that anything may have changed.
    state: Mutex<(Arc<Setup>, u64)>,
    moved: Condvar,
}

pub(super) struct Relay {
    shared: Arc<Shared>,
    clerk: Option<JoinHandle<()>>,
    couriers: HashMap<String, JoinHandle<()>>,
    listeners: Vec<(Link, JoinHandle<()>)>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, (Arc<Setup>, u64)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn setup(&self) -> Arc<Setup> {
        Arc::clone(&self.lock().0)
    }

    /// Does `step` after each change and whenever it asks, for as long as `is_wanted`.
    fn repeat(
        &self,
        is_wanted: impl Fn(&Setup) -> bool,
        step: impl Fn(&Context, &Store, &Setup) -> Result<Option<Timestamp>>,
    ) {
        let mut store = None;
        loop {
            let ((setup, seen), ctx) = (self.lock().clone(), self.daemon.ctx());
            if !is_wanted(&setup) {
                return;
            }
            let opened = store.take().map_or_else(|| Store::open(&ctx), Ok);
            match opened.and_then(|opened| step(&ctx, store.insert(opened), &setup)) {
                Ok(next) => {
                    let wait = next.map_or(LONGEST_WAIT, |at| {
                        at.duration_since(ctx.now()).try_into().unwrap_or_default()
                    });
                    drop(self.moved.wait_timeout_while(
                        self.lock(),
                        wait.min(LONGEST_WAIT),
                        |state| state.1 == seen,
                    ));
                }
                Err(error) => {
                    // Not at once, since it is also how the daemon's end looks from here.
                    thread::sleep(AFTER_A_FAULT);
                    tracing::error!("Relay is held up: {error:#}");
                }
            }
        }
    }

    fn deliver(&self, adapter: &str) {
        let client = wire::client();
        self.repeat(
            |setup| setup.link(adapter).is_some(),
            |ctx, store, setup| courier::step(ctx, store, &client, setup.require_link(adapter)?),
        );
    }

    fn listen(&self, link: &Link) -> Result<()> {
        let (client, store, mut failures) = (wire::client(), Store::open(&self.daemon.ctx())?, 0);
        // Slack does not keep a message for long, so it is stored even while a file is broken.
        let is_wanted = || {
            let setup = self.setup();
            let is_held = setup.fault.is_some() && self.daemon.ctx().config().relay.enabled;
            is_held || setup.links().any(|now| now.connects_as(link))
        };
        let on_heard =
            || links::set_down(&store, &link.id, false).map(|()| self.daemon.note_write());
        while is_wanted() {
            let (ctx, since) = (self.daemon.ctx(), Instant::now());
            let ended = wire::listen(
                &Ear { ctx: &ctx, store: &store, link, is_wanted: &is_wanted, on_heard: &on_heard },
                &client,
            );
            failures = if since.elapsed() > STEADY { 0 } else { failures };
            let mut pause = courier::pause_after(failures).unsigned_abs().min(LONGEST_WAIT);
            failures += 1;
            if let Some(error) = ended.err().filter(|_| is_wanted()) {
                links::note_fault(&ctx, &store, link, &format!("{error:#}"))?;
                links::set_down(&store, &link.id, true)?;
                if let Some(Trouble::Throttled(wait)) = error.downcast_ref() {
                    pause = pause.max(wait.unsigned_abs());
                }
            }
            thread::sleep(pause);
        }
        Ok(())
    }
}

impl Relay {
    pub(super) fn new(daemon: Handle) -> Self {
        let shared = Shared { daemon, state: Mutex::default(), moved: Condvar::new() };
        Self { shared: shared.into(), clerk: None, couriers: HashMap::new(), listeners: Vec::new() }
    }

    /// Has every thread look again, with this setup.
    pub(super) fn follow(&self, setup: Setup) {
        let mut state = self.shared.lock();
        *state = (setup.into(), state.1 + 1);
        self.shared.moved.notify_all();
    }

    /// Starts the threads that the setup calls for. Each ends by itself when it no longer does.
    pub(super) fn staff(&mut self) -> Result<()> {
        let spawn = |work: Box<dyn FnOnce(&Shared) + Send>| {
            let shared = Arc::clone(&self.shared);
            thread::Builder::new().name("relay".into()).spawn(move || work(&shared))
        };
        self.couriers.retain(|_, thread| !thread.is_finished());
        self.listeners.retain(|(_, thread)| !thread.is_finished());
        for link in self.shared.setup().links() {
            if self.clerk.as_ref().is_none_or(JoinHandle::is_finished) {
                self.clerk = Some(spawn(Box::new(|shared| {
                    let is_wanted = |setup: &Setup| setup.links().next().is_some();
                    shared.repeat(is_wanted, |ctx, store, setup| {
                        clerk::step(&shared.daemon, ctx, store, setup)
                    });
                }))?);
            }
            if !self.couriers.contains_key(&link.id) {
                let id = link.id.clone();
                self.couriers
                    .insert(id.clone(), spawn(Box::new(move |shared| shared.deliver(&id)))?);
            }
            if link.kind.is_chat_app()
                && !self.listeners.iter().any(|(old, _)| old.connects_as(link))
            {
                let own = link.clone();
                let listen = move |shared: &Shared| {
                    if let Err(error) = shared.listen(&own) {
                        tracing::error!("relay adapter {} cannot listen: {error:#}", own.id);
                        thread::sleep(AFTER_A_FAULT);
                    }
                };
                self.listeners.push((link.clone(), spawn(Box::new(listen))?));
            }
        }
        Ok(())
    }
}
