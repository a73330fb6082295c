//! The person's choices about an extension, which are lists in config.json.

use anyhow::Result;

use super::{Extension, supervisor};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::approval::{self, Verdict};
use crate::policy::{self, Actor, Operation};
use crate::source::json_edit::JsonFile;
use crate::store::Store;

pub const MOST_PINNED: usize = 5;

fn put(file: &mut JsonFile, list: &str, id: &str, is_listed: bool) -> Result<()> {
    let key = ["extensions", list];
    let is_there = file
        .get(&key)
        .is_some_and(|ids| ids.as_array().is_some_and(|ids| ids.contains(&id.into())));
    match (is_there, is_listed) {
        (false, true) => file.push(&key, &id.into())?,
        (true, false) => file.remove_items(&key, |listed| listed == id),
        _ => {}
    }
    Ok(())
}

fn change(
    ctx: &Context,
    actor: Actor,
    id: &str,
    done: &str,
    change: impl FnOnce(&mut JsonFile) -> Result<()>,
) -> Result<()> {
    actor.require(Operation::ChangeExtensions)?;
    policy::config::change(ctx, actor, [&format!("extension {id}"), done], change).map(drop)
}

/// Follows an answer that is on record. A yes also switches it on.
pub fn follow_verdict(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    id: &str,
    verdict: Verdict,
) -> Result<()> {
    let is_allowed = verdict == Verdict::Approved;
    // The list is by id, and an answer is about one folder.
    let all = super::all(ctx, store, &crate::project::scopes(ctx, None))?;
    let stays_listed =
        all.iter().any(|one| one.id == id && one.request.is_some() && one.is_allowed());
    change(ctx, actor, id, if is_allowed { "allowed to run" } else { "stopped" }, |file| {
        put(file, "approvedToRun", id, is_allowed || stays_listed)?;
        if is_allowed {
            put(file, "enabled", id, true).and_then(|()| put(file, "disabled", id, false))
        } else {
            Ok(())
        }
    })
}

impl Extension {
    /// Allows exactly the files that it was loaded with, or stops it.
    pub fn decide(
        &self,
        ctx: &Context,
        store: &Store,
        actor: Actor,
        verdict: Verdict,
    ) -> Result<()> {
        actor.require(Operation::ChangeExtensions)?;
        match (&self.request, &self.path) {
            (Some(request), _) => approval::decide(ctx, store, actor, request, verdict)?,
            (None, None) => refuse!("{} is built in, so it is only switched on or off", self.id),
            (None, Some(_)) if verdict == Verdict::Denied => {}
            (None, Some(_)) => {
                refuse!("{} cannot run: {}", self.id, self.reason.as_deref().unwrap_or_default())
            }
        }
        follow_verdict(ctx, store, actor, &self.id, verdict)
    }

    /// Only a departure from its default is written down.
    pub fn switch(&self, ctx: &Context, actor: Actor, is_on: bool) -> Result<()> {
        let ships_on = self.path.is_none() && self.manifest.default_enabled;
        if is_on && self.path.is_some() && self.request.is_none() {
            refuse!("{} cannot run: {}", self.id, self.reason.as_deref().unwrap_or_default());
        }
        change(ctx, actor, &self.id, if is_on { "switched on" } else { "switched off" }, |file| {
            put(file, "enabled", &self.id, is_on && !ships_on)?;
            put(file, "disabled", &self.id, !is_on && ships_on)
        })
    }

    /// The pins of apps that are not among `all` make room.
    pub fn pin(&self, ctx: &Context, actor: Actor, all: &[Self], is_pinned: bool) -> Result<()> {
        if is_pinned && !self.has_page {
            refuse!("{} has no page, so it is no app", self.id);
        }
        if is_pinned
            && !self.is_pinned
            && all.iter().filter(|one| one.is_pinned).count() >= MOST_PINNED
        {
            refuse!("{MOST_PINNED} apps are pinned, which is the most; unpin one first");
        }
        change(ctx, actor, &self.id, if is_pinned { "pinned" } else { "unpinned" }, |file| {
            if ctx.config().extensions.pinned.len() >= MOST_PINNED {
                file.remove_items(&["extensions", "pinned"], |id| {
                    !all.iter().any(|one| *id == one.id)
                });
            }
            put(file, "pinned", &self.id, is_pinned)
        })
    }

    /// Has the daemon start one that is not working now, and not after its pause.
    pub fn retry(&self, store: &Store, actor: Actor) -> Result<()> {
        actor.require(Operation::ChangeExtensions)?;
        let folder = self.require_on()?.path.as_ref();
        folder.map_or(Ok(()), |folder| store.forget_attempt(&supervisor::attempt(folder)))
    }
}
