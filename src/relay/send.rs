//! Messages that answer nothing: the person's, an agent's own, and the results of tasks.

use std::path::Path;

use anyhow::Result;
use jiff::SignedDuration;
use rusqlite::params;

use super::Setup;
use super::outbox::{self, Address, Draft};
use super::setup::is_for;
use crate::agent::{Found, errands};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::{Actor, Operation};
use crate::runtime::event::Event;
use crate::runtime::{persona, transcript};
use crate::schedule::runs::{self, Run, RunId, Status};
use crate::spec::relay::Binding;
use crate::store::{Millis, Store};

/// An agent in a loop is not to fill the person's phone.
const MOST_AN_HOUR: u32 = 60;
const LONGEST_TEXT: usize = 20_000;
/// An older result is no longer news.
const NEWS: SignedDuration = SignedDuration::from_hours(24);

fn put_to_all(
    ctx: &Context,
    store: &Store,
    addresses: &[Address],
    draft: &Draft<'_>,
) -> Result<Vec<i64>> {
    let ids: Result<Vec<_>> = store
        .atomically(|| addresses.iter().map(|to| outbox::put(ctx, store, to, draft)).collect());
    Ok(ids?.concat())
}

fn usable_setup(ctx: &Context, text: &str, binding: Option<&str>) -> Result<Setup> {
    if text.trim().is_empty() || text.chars().count() > LONGEST_TEXT {
        refuse!("a message has from 1 to {LONGEST_TEXT} characters");
    }
    let setup = Setup::load(ctx);
    if let Some(fault) = &setup.fault {
        refuse!("{fault}");
    }
    if let Some(id) = binding {
        let Some(binding) = setup.bindings.iter().find(|binding| binding.id == id) else {
            refuse!("there is no binding `{id}`; see `dorkos relay list`")
        };
        setup.require_link(&binding.adapter_id)?;
    }
    Ok(setup)
}

/// By this binding, or else every one with `canInitiate`. Returns the ids in the outbox.
pub fn from_person(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    binding: Option<&str>,
    text: &str,
) -> Result<Vec<i64>> {
    actor.require(Operation::ChangeRelay)?;
    let setup = usable_setup(ctx, text, binding)?;
    let named = setup.bindings.iter().find(|known| Some(&*known.id) == binding);
    let addresses =
        named.map_or_else(|| setup.open_chats(|_| true), |binding| setup.addresses(binding));
    if addresses.is_empty() {
        refuse!(
            "there is no chat to send to; a binding needs a `chatId` or an adapter with approvers, and `canInitiate` unless you name it"
        );
    }
    put_to_all(ctx, store, &addresses, &Draft { text, ..Draft::default() })
}

/// The agent's name, and the chats in which it may speak first. Fails if there are none.
pub fn chats_of_agent(
    ctx: &Context,
    folder: &Path,
    binding: Option<&str>,
) -> Result<(String, Vec<Address>)> {
    let agent = Found::at(ctx, folder);
    let addresses = Setup::load(ctx)
        .open_chats(|known| is_for(known, &agent) && binding.is_none_or(|id| id == known.id));
    if addresses.is_empty() {
        refuse!(
            "{} has no binding in use with `canInitiate`, which only the person can give",
            agent.name()
        );
    }
    Ok((agent.name(), addresses))
}

/// By those of the agent's own bindings that have `canInitiate`. Returns the ids in the outbox.
pub fn from_agent(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    folder: &Path,
    binding: Option<&str>,
    text: &str,
) -> Result<Vec<i64>> {
    actor.require(Operation::MessagePerson)?;
    usable_setup(ctx, text, binding)?;
    let (name, addresses) = chats_of_agent(ctx, folder, binding)?;
    let hops = errands::current(ctx, store)?.map_or(1, |errand| errand.depth);
    store.atomically(|| {
        let sql = "SELECT count(*) FROM relay_outbox WHERE author = ? AND created_at > ?";
        let values = params![name, Millis(ctx.now() - SignedDuration::from_hours(1))];
        if store.row(sql, values, |row| row.get(0))? >= Some(MOST_AN_HOUR) {
            refuse!("{name} has sent {MOST_AN_HOUR} messages in this hour, which is the most");
        }
        // By its name, so that it cannot pass for dorkos.
        let text = &format!("{name}: {text}");
        put_to_all(
            ctx,
            store,
            &addresses,
            &Draft { text, author: Some(&name), hops, ..Draft::default() },
        )
    })
}

/// Only its transcript has them in full.
fn last_words(ctx: &Context, run: &Run) -> String {
    let (events, _) =
        transcript::read_from(&ctx.home.root().join(run.id.folder()), 0).unwrap_or_default();
    let last = events
        .into_iter()
        .rev()
        .find_map(|event| if let Event::Text { text } = event { Some(text) } else { None });
    last.or(run.details.summary.clone()).unwrap_or_default()
}

fn result_in_words(ctx: &Context, run: &Run) -> String {
    let ending = match run.status {
        Status::Completed => "is done",
        Status::NeedsAttention => "needs attention",
        _ => "failed",
    };
    let reason = run.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let mut words = last_words(ctx, run);
    if let Some((end, _)) = words.char_indices().nth(LONGEST_TEXT) {
        words.replace_range(end.., "…");
    }
    format!("Task {} {ending}{reason}\n\n{words}", run.task).trim_end().into()
}

/// Passes on each run that has ended since, whichever process did it.
pub fn results(ctx: &Context, store: &Store, setup: &Setup) -> Result<()> {
    let mark = |run: i64| {
        store.change(
            "INSERT OR IGNORE INTO relay_results VALUES (?, ?)",
            params![run, Millis(ctx.now())],
        )
    };
    mark(0)?;
    let sql = "SELECT id FROM runs WHERE finished_at > max(?, (SELECT at FROM relay_results WHERE run = 0))
        AND status IN ('completed', 'needs_attention', 'failed') AND id NOT IN (SELECT run FROM relay_results) ORDER BY finished_at";
    for id in store.rows(sql, [Millis(ctx.now() - NEWS)], |row| row.get(0))? {
        // A tick of flow is no result; what it leaves for the person goes out as a gate.
        let run = runs::get(store, RunId(id))?
            .filter(|run| !run.is_flow() || run.status == Status::Failed);
        let news = run.map(|run| {
            let agent = Found::at(ctx, &persona::folder(ctx, &run.scope(ctx)));
            let wants_it =
                |binding: &Binding| binding.notify_on_task_complete && is_for(binding, &agent);
            (setup.open_chats(wants_it), result_in_words(ctx, &run))
        });
        let (addresses, text) = news.unwrap_or_default();
        store.atomically(|| {
            put_to_all(
                ctx,
                store,
                &addresses,
                &Draft { text: &text, hops: 1, ..Draft::default() },
            )?;
            mark(id)
        })?;
    }
    Ok(())
}
