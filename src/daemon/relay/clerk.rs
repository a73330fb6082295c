//! Acts on what has arrived, and puts in the outbox what is due to go.

use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use crate::agent::hosted;
use crate::connections::notices::Notice;
use crate::connections::{holds, requests};
use crate::context::Context;
use crate::daemon::{Answerer, Handle};
use crate::diagnostic::refuse;
use crate::policy::approval::Verdict;
use crate::policy::audit;
use crate::reconcile::needs::Need;
use crate::reconcile::{self, inbox::decide};
use crate::relay::asks::{self, Answer, Ask};
use crate::relay::inbox::{self, Incoming};
use crate::relay::{Link, Setup, outbox, people, send, turns};
use crate::store::Store;

/// A burst of changes is looked at once.
const PAUSE: Duration = Duration::from_millis(200);

/// Returns when to be called again, if nothing changes before.
pub(super) fn step(
    daemon: &Handle,
    ctx: &Context,
    store: &Store,
    setup: &Setup,
) -> Result<Option<Timestamp>> {
    let (unread, mut agents) = (inbox::unread(store, setup)?, Vec::new());
    if !unread.is_empty() {
        // Not within a transaction, since this may write through another connection.
        agents = crate::agent::all(ctx, &daemon.scopes()?);
    }
    for (id, link, incoming) in unread {
        if let Some((ask, answer)) = asks::answered_by(store, link, &incoming)? {
            if let Some(actor) = people::approver(ctx, store, link, &incoming)? {
                take_answer(
                    &Answerer { daemon, ctx, store, actor },
                    link,
                    &incoming,
                    &ask,
                    &answer,
                )?;
            }
            inbox::mark_read(store, id)?;
        } else {
            store.atomically(|| {
                turns::accept(ctx, store, setup, &agents, link, &incoming)?;
                inbox::mark_read(store, id)
            })?;
        }
    }
    send::results(ctx, store, setup)?;
    let nudges: Vec<_> = daemon.look(|live| {
        let tasks =
            live.scopes().filter_map(|(_, tasks)| tasks.values().find(|task| task.is_flow()));
        Ok(tasks
            .filter_map(|task| {
                Some((task.scope.clone(), task.dials.as_ref()?.involvement.nudge.clone()))
            })
            .collect())
    })?;
    let next = reconcile::relay::escalate(ctx, store, setup, &daemon.needs()?, &nudges)?;
    daemon.note_write();
    std::thread::sleep(PAUSE);
    Ok(next)
}

fn take_answer(
    by: &Answerer<'_>,
    link: &Link,
    from: &Incoming,
    ask: &Ask,
    answer: &Answer,
) -> Result<()> {
    let (Answerer { ctx, store, .. }, needs) = (by, by.daemon.needs()?);
    let need = needs.iter().find(|need| ask.is_open && need.blocked().key == ask.need);
    let given = need
        .context("that no longer waits for an answer")
        .and_then(|need| give(by, need, ask, answer));
    if let Err(error) = given {
        return outbox::say(ctx, store, &from.origin(link), &format!("Not taken: {error:#}."));
    }
    let done = match answer {
        Answer::Yes => "Approved",
        Answer::No => "Denied",
        Answer::Reply(_) => "Answered",
    };
    let who = format!("{} {}", from.shown_name(), from.user);
    asks::close(ctx, store, &ask.need, &format!("{done} by {} on {}.", who.trim_start(), link.id))
}

fn give(by: &Answerer<'_>, need: &Need, ask: &Ask, answer: &Answer) -> Result<()> {
    let (&Answerer { daemon, ctx, store, actor }, version) = (by, &ask.offer.version);
    if !ask.takes(answer) {
        refuse!("that answer cannot be given from here");
    }
    let is_yes = matches!(answer, Answer::Yes);
    match need {
        Need::Question { chat, .. } => {
            let answer = if is_yes { hosted::Answer::Allow } else { hosted::Answer::Deny };
            daemon.chats.answer(ctx, store, actor, (*chat, version), answer)
        }
        Need::Approval(_) | Need::NewTask(..) => {
            let (id, digest) = version.split_once(' ').unwrap_or_default();
            let verdict = if is_yes { Verdict::Approved } else { Verdict::Denied };
            by.decide(id, |subject| {
                // An id is short enough to be made again for other content.
                if subject.request.digest().0 != digest {
                    refuse!("that has changed since it was shown");
                }
                decide(ctx, store, actor, std::slice::from_ref(subject), verdict).map(drop)
            })
            .map(drop)
        }
        Need::Gate(project, item) => {
            let project = project.clone();
            let drain = daemon.look(move |live| {
                let mut tasks = live.scopes().flat_map(|(_, tasks)| tasks.values());
                tasks
                    .find(|task| task.is_flow() && task.scope == project)
                    .cloned()
                    .context("flow is no longer set up there")
            })?;
            let Answer::Reply(text) = answer else {
                return by.approve(&drain, &item.id, Some(version)).map(drop);
            };
            by.reply(&drain, &item.id, text)?;
            audit::append_for(
                ctx,
                store,
                actor,
                audit::Kind::Run,
                &format!("item {}", item.id),
                "answered for the person",
            )
        }
        Need::App(Notice::Action(call)) => {
            holds::cancel(ctx, store, actor, None, call.id).map(drop)
        }
        Need::App(Notice::Request(request)) => {
            requests::answer(ctx, store, actor, request.id, None).map(drop)
        }
        Need::App(_) | Need::Stopped { .. } | Need::Held(..) | Need::Rejected { .. } => {
            refuse!("that takes no answer")
        }
    }
}
