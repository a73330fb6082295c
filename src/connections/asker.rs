//! Which agent is asking, and in what kind of turn.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::agent::chat;
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::mesh::Roster;
use crate::policy::approval::Request;
use crate::policy::audit::Who;
use crate::policy::{Actor, Forbidden, Identity, RUN_TOKEN, petitions};
use crate::runtime::event::Action;
use crate::runtime::outside;
use crate::spec::config::TrustStop;
use crate::store::Store;

const CARD_PATIENCE: jiff::SignedDuration = jiff::SignedDuration::from_hours(1);

/// The way by which a call came in.
pub trait Door {
    /// Has the daemon show what has just been recorded. Returns whether there is one that does.
    fn announce(&self) -> bool;
    /// Lets a moment pass. Returns whether the caller is still waiting.
    fn wait(&self) -> bool;
    /// The answer of a person who is right there.
    fn confirm(&self, _action: &Action, _why: &str) -> Option<bool> {
        None
    }
}

pub struct Asker {
    pub actor: Actor,
    /// The agent's own folder.
    pub folder: PathBuf,
    /// The chat that it is in, and the token that holds it.
    chat: Option<(i64, String)>,
}

/// How things stand in a chat just now.
pub(super) struct Turn {
    pub is_persons: bool,
    pub stop: TrustStop,
    pub has_outside_words: bool,
}

impl Asker {
    /// `project` is where an agent that dorkos did not start is working. Only the person can name another agent.
    pub fn of(
        ctx: &Context,
        store: &Store,
        actor: Actor,
        project: Option<&Path>,
        named: Option<&str>,
    ) -> Result<Self> {
        let named = named
            .map(|name| Roster::load(ctx).named(name).map(|member| member.path.clone()))
            .transpose()?;
        let token = ctx.env().get(RUN_TOKEN);
        let own = match token {
            Some(token) => Identity::of(store, token)?.map(|identity| identity.folder),
            None => named.clone().filter(|_| actor == Actor::Person).or(project.map(Into::into)),
        };
        let Some(folder) = own else {
            refuse!(
                "an app is used with one agent's access, and it is not known whose; the person can name one with --agent"
            );
        };
        if named.is_some_and(|named| named != folder) {
            return Err(Forbidden("an agent has only its own access to apps".into()).into());
        }
        let chat = store.row("SELECT id, token FROM chats WHERE token = ?", [token], |row| {
            Ok((row.get(0)?, row.get(1)?))
        })?;
        Ok(Self { actor, folder, chat })
    }

    pub fn chat(&self) -> Option<i64> {
        self.chat.as_ref().map(|(id, _)| *id)
    }

    /// `None` outside a chat, and once it has been let go.
    pub(super) fn turn(&self, ctx: &Context, store: &Store) -> Result<Option<Turn>> {
        let Some((id, token)) = &self.chat else { return Ok(None) };
        if Identity::of(store, token)?.is_none() {
            return Ok(None);
        }
        let listed = chat::get(store, *id)?;
        let is_persons = listed.purpose.is_none();
        let has_outside_words = !is_persons || outside::were_read(&chat::records(ctx, *id));
        Ok(Some(Turn { is_persons, stop: listed.record.stop, has_outside_words }))
    }

    /// Before the words are handed over.
    pub fn note_outside_words(&self, ctx: &Context) -> Result<()> {
        Ok(self.chat().map_or(Ok(()), |id| outside::note(&chat::records(ctx, id)))?)
    }

    /// Whether it is in the person's own chat at Full autonomy.
    pub fn never_asks(&self, ctx: &Context, store: &Store) -> Result<bool> {
        Ok(self
            .turn(ctx, store)?
            .is_some_and(|turn| turn.is_persons && turn.stop == TrustStop::Autonomy))
    }

    /// Fails without the person's yes: on a card in the agent's chat if it has one, and otherwise to `request` in the inbox.
    pub fn get_yes(
        &self,
        ctx: &Context,
        store: &Store,
        door: &dyn Door,
        card: &Action,
        why: &str,
        request: &Request,
    ) -> Result<()> {
        let since = ctx.now();
        let in_chat = |id| {
            let wait = || door.wait() && ctx.now().duration_since(since) < CARD_PATIENCE;
            crate::runtime::ask_in_chat(&chat::records(ctx, id), card, why, wait)
        };
        match self.chat().map(in_chat).transpose()?.or_else(|| door.confirm(card, why)) {
            Some(true) => Ok(()),
            Some(false) => {
                Err(Forbidden("the action did not run: the person did not allow it".into()).into())
            }
            None => petitions::use_yes(
                ctx,
                store,
                &Who::of(ctx, store, self.actor)?,
                request,
                &card.in_full(),
            )
            .inspect_err(|_| _ = door.announce()),
        }
    }
}
