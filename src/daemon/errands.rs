//! The errands that the daemon has in hand, each on a thread of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle};

use anyhow::Result;
use jiff::Timestamp;

use super::Event;
use crate::agent::errands;
use crate::agent::hosted::Chats;
use crate::context::Context;
use crate::reconcile::errands::{end_orphans, perform};
use crate::store::Store;

#[derive(Default)]
pub(super) struct Errands {
    busy: HashMap<i64, JoinHandle<()>>,
    /// Whether one may be on record as running with no thread behind it.
    is_tidy: bool,
    pub next_due: Option<Timestamp>,
}

impl Errands {
    pub(super) fn start_due(
        &mut self,
        ctx: &Context,
        store: &Store,
        chats: &Arc<Chats>,
        events: &Sender<Event>,
    ) -> Result<()> {
        self.is_tidy &= self.busy.extract_if(|_, thread| thread.is_finished()).count() == 0;
        if !self.is_tidy {
            end_orphans(ctx, store, |id| self.busy.contains_key(&id))?;
        }
        self.is_tidy = false;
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
        self.is_tidy = true;
        Ok(())
    }

    /// Waits until each is recorded. Their chats must be closing.
    pub(super) fn stop(self) {
        self.busy.into_values().for_each(|thread| drop(thread.join()));
    }
}
