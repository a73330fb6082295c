//! Fetches each project that is given by URL, on its interval and off the daemon's own thread.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;
use std::time::Instant;

use super::Event;
use crate::context::Context;
use crate::project::remote;
use crate::source::Scope;
use crate::store::Store;

#[derive(Default)]
struct Remote {
    /// When the last fetch ended.
    fetched_at: Option<Instant>,
    is_busy: bool,
    failures: u32,
}

#[derive(Default)]
pub(super) struct Fetcher(BTreeMap<Scope, Remote>);

impl Fetcher {
    pub(super) fn start_due(&mut self, ctx: &Context, events: &Sender<Event>) {
        for entry in ctx.config().projects.iter().filter(|entry| entry.url.is_some()) {
            let scope = ctx.settings.scope_of(entry);
            let state = self.0.entry(scope.clone()).or_default();
            if state.is_busy
                || state
                    .fetched_at
                    .is_some_and(|at| at.elapsed() < remote::pause(entry, state.failures))
            {
                continue;
            }
            state.is_busy = true;
            let (ctx, entry, events) = (ctx.clone(), entry.clone(), events.clone());
            std::thread::spawn(move || {
                events
                    .send(Event::Fetched(
                        scope,
                        Store::open(&ctx).and_then(|store| remote::fetch(&ctx, &store, &entry)),
                    ))
                    .ok()
            });
        }
    }

    /// An outage is logged as it begins and as it ends.
    pub(super) fn note(&mut self, scope: &Scope, fetched: &anyhow::Result<()>) {
        let state = self.0.entry(scope.clone()).or_default();
        match (fetched, state.failures) {
            (Err(error), 0) => tracing::warn!(
                "cannot fetch {}, so what is live stays; trying again less and less often: {error:#}",
                scope.name()
            ),
            (Ok(()), 1..) => tracing::info!("{} can be fetched again", scope.name()),
            _ => {}
        }
        *state = Remote {
            fetched_at: Some(Instant::now()),
            is_busy: false,
            failures: if fetched.is_ok() { 0 } else { state.failures + 1 },
        };
    }
}
