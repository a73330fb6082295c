//! The errands that the daemon has in hand, each on a thread of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::Event;
use crate::agent::errands;
use crate::agent::hosted::Chats;
use crate::context::Context;
use crate::reconcile::errands::{end_orphans, perform};
use crate::store::Store;

const TIDY_EVERY: Duration = Duration::from_hours(6);

#[derive(Default)]
pub(super) struct Errands {
    busy: HashMap<i64, JoinHandle<()>>,
    /// Whether each that is on record as running is known to have a thread behind it.
    is_in_step: bool,
    pub next_due: Option<Timestamp>,
    tidied_at: Option<Instant>,
}

impl Errands {
    pub(super) fn start_due(
        &mut self,
        ctx: &Context,
        store: &Store,
        chats: &Arc<Chats>,
        events: &Sender<Event>,
    ) -> Result<()> {
        self.is_in_step &= self.busy.extract_if(|_, thread| thread.is_finished()).count() == 0;
        if !self.is_in_step {
            end_orphans(ctx, store, |id| self.busy.contains_key(&id))?;
        }
        self.is_in_step = false;
        self.next_due = loop {
            let errand = match errands::take_due(ctx, store)? {
                Ok(errand) => errand,
                Err(next) => break next,
            };
            let (id, ctx, chats, events) =
                (errand.id, ctx.clone(), Arc::clone(chats), events.clone());
            let work = move || {
                if let Err(error) =
                    Store::open(&ctx).and_then(|store| perform(&ctx, &store, &chats, &errand))
                {
                    tracing::error!(
                        "the answer of {} could not be recorded: {error:#}",
                        errand.agent.display()
                    );
                }
                let _ = events.send(Event::Moved);
            };
            self.busy.insert(id, thread::Builder::new().spawn(work)?);
        };
        self.is_in_step = true;
        Ok(())
    }

    /// Forgets old errands, and removes the idle copies of rooms' files.
    pub(super) fn tidy(&mut self, ctx: &Context, store: &Store) -> Result<()> {
        if self.tidied_at.is_some_and(|at| at.elapsed() < TIDY_EVERY) {
            return Ok(());
        }
        self.tidied_at = Some(Instant::now());
        crate::rooms::files::tidy(ctx, store);
        errands::prune(ctx, store)
    }

    /// Waits until each is recorded. Their chats must be closing.
    pub(super) fn stop(self) {
        self.busy.into_values().for_each(|thread| drop(thread.join()));
    }
}
