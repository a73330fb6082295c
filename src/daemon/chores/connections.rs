//! What the daemon does for connections. Calls themselves never pass through it.

use std::collections::HashSet;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::{Chore, Context, Handle, Store};
use crate::connections::notifications::Listeners;
use crate::connections::{self, calls, credentials, holds, link, notices, requests, revocations};
use crate::policy::Actor;

/// Tells the person what is new, and an agent what the person has answered.
#[derive(Default)]
pub(super) struct Notices {
    told: HashSet<String>,
}

impl Chore for Notices {
    const TO_DO: &str = "pass on the news of connections";

    fn is_needed(&self, ctx: &Context) -> bool {
        connections::are_in_use(ctx)
    }

    fn step(&mut self, daemon: &Handle, ctx: &Context, store: &Store) -> Result<Option<Timestamp>> {
        let mut is_busy = holds::end_orphans(ctx, store, false)?;
        calls::prune(ctx, store)?;
        let earlier = std::mem::take(&mut self.told);
        for notice in notices::all(ctx, store)? {
            let blocked = notice.blocked();
            if !earlier.contains(&blocked.key) {
                crate::notice::tell(ctx, &blocked.title, &notice.summary());
            }
            self.told.insert(blocked.key);
        }
        for (request, chat) in requests::to_continue(ctx, store)? {
            // A turn that is under way may be waiting for this very answer.
            if !crate::agent::chat::is_hosted(ctx, chat) || daemon.chats.moment(chat).is_busy {
                is_busy |= daemon.chats.moment(chat).is_busy;
            } else if let Some(outcome) = requests::take_outcome(store, request)? {
                daemon.chats.send(ctx, Actor::Person, chat, format!("From dorkos: {outcome}"))?;
            }
        }
        Ok(is_busy.then(|| ctx.now() + SignedDuration::from_secs(1)))
    }
}

/// Asks new servers for their actions, listens for notifications, and ends sign-ins.
pub(super) struct Servers(Listeners);

impl Servers {
    pub(super) fn new(daemon: Handle) -> Self {
        Self(Listeners::new(move || daemon.note_change()))
    }
}

impl Chore for Servers {
    const TO_DO: &str = "look after the servers of connections";

    fn is_needed(&self, ctx: &Context) -> bool {
        connections::are_in_use(ctx) || self.0.is_listening()
    }

    fn step(&mut self, _: &Handle, ctx: &Context, store: &Store) -> Result<Option<Timestamp>> {
        let listening = self.0.follow(ctx, store)?;
        for connection in
            connections::all(ctx).iter().filter(|connection| connection.file.disconnected)
        {
            credentials::retire(ctx, &connection.label)?;
        }
        link::look_at_new(ctx, store)?;
        Ok(revocations::try_due(ctx)?.into_iter().chain(listening).min())
    }
}
