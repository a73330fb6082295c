//! How a door inside the daemon's process reaches what the daemon holds.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, mpsc};

use anyhow::{Context as _, Result, anyhow};
use jiff::Timestamp;
use tokio::sync::watch;

use super::control::{Info, Request};
use super::{Daemon, Event};
use crate::agent::hosted::Chats;
use crate::context::Context;
use crate::policy::{Actor, View};
use crate::reconcile::needs::{self, Need};
use crate::schedule::{Started, Task, TaskId};
use crate::source::{RelPath, Scope};
use crate::store::Store;

#[derive(Clone)]
pub struct Handle {
    pub(super) events: mpsc::Sender<Event>,
    /// The settings in force. It is sent again whenever anything that a page shows may have changed.
    pub(super) changes: watch::Receiver<Context>,
    pub(super) info: Arc<Mutex<Info>>,
    pub chats: Arc<Chats>,
    pub extensions: Arc<crate::extensions::Supervisor>,
}

/// The daemon's state, between two passes.
pub struct Live<'a>(&'a mut Daemon);

impl Handle {
    pub fn ctx(&self) -> Context {
        self.changes.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Context> {
        self.changes.clone()
    }

    /// Has the daemon's own thread run `visit`, which holds up every pass and so must be brief.
    pub fn look<T: Send + 'static>(
        &self,
        visit: impl FnOnce(&mut Live<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = mpsc::channel();
        let visit = move |daemon: &mut Daemon| drop(answer.send(visit(&mut Live(daemon))));
        self.events
            .send(Event::Visit(Box::new(visit)))
            .ok()
            .and_then(|()| answered.recv().ok())
            .context("the daemon is stopping")?
    }

    /// Waits until it has been done.
    pub fn ask(&self, request: Request) -> Result<crate::reconcile::Report> {
        self.look(move |live| live.0.answer(request).map_err(|error| anyhow!(error)))
    }

    /// Applies a file that has just been written, without waiting for its event.
    pub fn read_again(&self, scope: Scope, file: RelPath) -> Result<()> {
        self.look(move |Live(daemon)| {
            let work = [(scope, super::queue::Work { paths: [file].into(), head: false })];
            daemon.moves += 1;
            daemon.scopes.reconcile(&daemon.ctx, &daemon.store, work.into()).map(drop)
        })
    }

    pub fn needs(&self) -> Result<Arc<[Need]>> {
        self.look(|live| live.needs())
    }

    /// The extensions as their files are now.
    pub fn list_extensions(
        &self,
        ctx: &Context,
        store: &Store,
    ) -> Result<Vec<crate::extensions::Extension>> {
        crate::extensions::all(ctx, store, &self.scopes()?)
    }

    /// Goes by the files as they are now, so a Stop or an edit counts from this very call.
    pub fn use_extension(&self, asked: crate::extensions::tools::Use) -> Result<serde_json::Value> {
        let ctx = self.ctx().reloaded()?;
        asked.answer(&self.extensions, &self.list_extensions(&ctx, &Store::open(&ctx)?)?)
    }

    /// Has whoever shows the daemon's state look again.
    pub fn note_change(&self) {
        let _ = self.events.send(Event::Moved);
    }

    /// Has the daemon see now what another connection may have written. If none has, nothing follows.
    pub(super) fn note_write(&self) {
        let _ = self.events.send(Event::Changed(Vec::new()));
    }

    pub fn info(&self) -> Info {
        self.info.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_console(&self, change: impl FnOnce(&mut super::control::Addresses)) {
        change(&mut self.info.lock().unwrap_or_else(PoisonError::into_inner).console);
        self.note_change();
    }
}

impl Live<'_> {
    pub fn ctx(&self) -> &Context {
        &self.0.ctx
    }

    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// The home folder, then each project, with its tasks as they were last applied.
    pub fn scopes(&self) -> impl Iterator<Item = (&View, &BTreeMap<TaskId, Task>)> {
        self.0.scopes.all()
    }

    pub fn task(&self, id: TaskId) -> Option<&Task> {
        self.scopes().find_map(|(_, tasks)| tasks.get(&id))
    }

    pub fn coming(&self, count: usize) -> Vec<(Timestamp, TaskId)> {
        self.0.scopes.timetable.coming(count)
    }

    /// Worked out once for each state, since every page counts them.
    fn needs(&mut self) -> Result<Arc<[Need]>> {
        self.0.announce_changes();
        if let Some(needs) = &self.0.needs {
            return Ok(Arc::clone(needs));
        }
        let scopes = self.scopes().map(|(view, tasks)| (view, tasks.iter()));
        let needs = needs::all(self.ctx(), self.store(), &self.0.chats, scopes)?;
        Ok(Arc::clone(self.0.needs.insert(needs.into())))
    }

    /// Starts a tick that is kept to one item's gates, unless one is open already, which then sees to it.
    pub fn tick_for(&mut self, actor: Actor, drain: &Task, item: String) -> Result<()> {
        if crate::schedule::runs::has_open(self.store(), drain)? {
            return Ok(());
        }
        let started = Started::now(self.ctx(), self.store(), actor, drain)?;
        self.0.workers.spawn(self.0.ctx.clone(), started, Some(item))
    }
}
