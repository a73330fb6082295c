//! The person's answers, as each door inside the daemon's process gives them.

use anyhow::{Context as _, Result};

use super::Handle;
use super::control::Request;
use crate::context::Context;
use crate::diagnostic::Refusal;
use crate::flow::{self, Desk, hand};
use crate::policy::Actor;
use crate::reconcile::Workspace;
use crate::reconcile::inbox::{self, Subject};
use crate::schedule::Task;
use crate::source::Scope;
use crate::store::Store;

/// Whoever answers, and through which daemon.
pub struct Answerer<'a> {
    pub daemon: &'a Handle,
    pub ctx: &'a Context,
    pub store: &'a Store,
    pub actor: Actor,
}

impl Handle {
    pub fn scopes(&self) -> Result<Vec<Scope>> {
        self.look(|live| Ok(live.scopes().map(|(view, _)| view.scope().clone()).collect()))
    }
}

impl Answerer<'_> {
    /// Has `decide` answer the version with this id, and the daemon act on that. Returns its name.
    pub fn decide(&self, id: &str, decide: impl FnOnce(&Subject) -> Result<()>) -> Result<String> {
        let gone = || {
            Refusal("that has changed or gone since you loaded it, so nothing was decided".into())
        };
        // From the files, since they may be newer than the last pass.
        let workspace = Workspace::open(self.ctx, None, self.daemon.scopes()?)?;
        let subjects = inbox::select(&workspace, &[id.into()]).map_err(|_| gone())?;
        let subject =
            subjects.iter().find(|subject| subject.request.id() == id).ok_or_else(gone)?;
        decide(subject)?;
        self.daemon.ask(Request::Decided).map(|_| subject.request.name.clone())
    }

    /// The tracker may be slow, so it is asked from this thread and not the daemon's.
    pub fn at_desk<T>(&self, drain: &Task, work: impl FnOnce(&Desk<'_>) -> Result<T>) -> Result<T> {
        work(&Desk::open(self.ctx, self.store, &flow::view(self.ctx, self.store, &drain.scope)?)?)
    }

    fn tick_for(&self, drain: &Task, item: String) -> Result<()> {
        let (actor, drain) = (self.actor, drain.clone());
        self.daemon
            .look(move |live| live.tick_for(actor, &drain, item))
            .context("that is on record, but nothing acts on it yet")
    }

    /// Returns what follows from it, in words.
    pub fn reply(&self, drain: &Task, item: &str, text: &str) -> Result<String> {
        self.at_desk(drain, |desk| {
            let id = desk.find(item)?.item.id;
            let effect = hand::reply(desk, self.actor, &id, text)?;
            if hand::is_parked_by_hand(desk, &id)? {
                return self.tick_for(drain, id).map(|()| "Sent.".into());
            }
            Ok(effect
                .map_or("Commented.".into(), |effect| format!("Sent. {effect} at the next tick.")))
        })
    }

    /// With `gate`, nothing later is approved. Returns what follows from it, in words.
    pub fn approve(&self, drain: &Task, item: &str, gate: Option<&str>) -> Result<String> {
        self.at_desk(drain, |desk| {
            let id = desk.find(item)?.item.id;
            if hand::approve(desk, self.actor, &id, gate)?.is_none()
                && !hand::is_parked_by_hand(desk, &id)?
            {
                return Ok("Approved. It goes on at the next tick.".into());
            }
            self.tick_for(drain, id).map(|()| "Approved.".into())
        })
    }
}
