//! Hands each errand to the feature that queued it.

use std::sync::Arc;

use anyhow::Result;

use crate::agent::errands::{self, Brief, Cause, Errand, Status};
use crate::agent::hosted::Chats;
use crate::connections::notifications;
use crate::context::Context;
use crate::rooms;
use crate::store::Store;

/// `None` if there is nothing left for the agent to do.
fn brief(ctx: &Context, store: &Store, errand: &Errand) -> Result<Option<Brief>> {
    match errand.cause {
        Cause::Room => rooms::turn::brief(ctx, store, errand).map(Some),
        Cause::Agent => crate::mesh::messages::brief(ctx, errand).map(Some),
        Cause::Welcome => Ok(rooms::welcome::brief(ctx, errand)),
        Cause::Relay => crate::relay::turns::brief(ctx, errand),
        Cause::A2a => crate::a2a::brief(ctx, store, errand).map(Some),
        Cause::App => notifications::brief(ctx, errand).map(Some),
    }
}

/// In one transaction with the errand's end, so that a kill neither loses an answer nor repeats it.
fn conclude(
    ctx: &Context,
    store: &Store,
    errand: &Errand,
    result: &Result<String, String>,
) -> Result<()> {
    store.atomically(|| {
        errand.finish(store, result)?;
        match errand.cause {
            Cause::Room => rooms::turn::conclude(ctx, store, errand, result),
            Cause::Welcome => rooms::welcome::conclude(ctx, store, errand, result),
            // Its sender reads the answer from the errand.
            Cause::Agent => Ok(()),
            Cause::Relay => crate::relay::turns::conclude(ctx, store, errand, result),
            Cause::A2a => {
                result.as_ref().err().map_or(Ok(()), |why| crate::a2a::log_failure(errand, why))
            }
            Cause::App => notifications::conclude(ctx, store, errand, result),
        }
    })
}

pub fn perform(ctx: &Context, store: &Store, chats: &Arc<Chats>, errand: &Errand) -> Result<()> {
    let answered = brief(ctx, store, errand).and_then(|brief| {
        brief.map_or(Ok(String::new()), |brief| errand.perform(ctx, store, chats, brief))
    });
    conclude(
        ctx,
        store,
        errand,
        &answered.map_err(|error| ctx.settings.secrets().hide_values(&format!("{error:#}"))),
    )
}

/// Ends those that no thread has in hand. One is not tried again, since its agent may have done half of it.
pub fn end_orphans(ctx: &Context, store: &Store, is_in_hand: impl Fn(i64) -> bool) -> Result<()> {
    let mut orphans = errands::open(store)?
        .into_iter()
        .filter(|errand| errand.status == Status::Running && !is_in_hand(errand.id));
    orphans.try_for_each(|errand| {
        conclude(ctx, store, &errand, &Err(crate::schedule::runs::STOPPED.into()))
    })
}
