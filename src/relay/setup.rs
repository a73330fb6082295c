//! The adapters and bindings that the two files declare, with their secrets looked up.

use anyhow::Result;

use super::outbox::Address;
use crate::agent::Found;
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::report::State;
use crate::secret::Known;
use crate::source::{Desired, RelPath, Tree, Want, layout};
use crate::spec::Spec;
use crate::spec::relay::{self, Adapter, AdapterConfig, AdapterType, Binding, Id};

/// An adapter that can be used, whose config holds its secrets themselves.
#[derive(Debug, Clone, PartialEq)]
pub struct Link {
    pub id: String,
    pub kind: AdapterType,
    pub config: AdapterConfig,
}

/// Where an adapter stands that is not in use, and why.
pub type Idle = (State, String);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Setup {
    /// Each one, with why it is not in use if it is not.
    pub adapters: Vec<(Adapter, Result<Link, Idle>)>,
    pub bindings: Vec<Binding>,
    /// What is wrong with a file, which holds every adapter.
    pub fault: Option<String>,
}

fn is_among(ids: &[Id], user: &str) -> bool {
    ids.iter().any(|id| id.to_string() == user)
}

impl Link {
    fn of(ctx: &Context, adapter: &Adapter) -> Result<Self, Idle> {
        let off = |why: &str| Err((State::Disabled, why.to_owned()));
        match adapter.kind {
            AdapterType::ClaudeCode | AdapterType::Plugin => {
                return off("this version has no adapters of that type");
            }
            _ if !adapter.enabled => return off("it has `enabled: false`"),
            _ if !ctx.config().relay.enabled => {
                return off("Relay is switched off (relay.enabled)");
            }
            _ => {}
        }
        let mut config = adapter.config.clone();
        for (pointer, secret) in config.secrets_mut() {
            if let Some(start) = secret.foreign_reference() {
                return off(&format!(
                    "a `{start}` reference is not followed; write `env:VARIABLE`"
                ));
            }
            let Some(name) = secret.variable() else { continue };
            let value = ctx
                .env()
                .get(name)
                .ok_or(format!("{name} is not set; put it in the home folder's .env"));
            let value =
                value.and_then(|value| relay::fault_of(&pointer, value).map_or(Ok(value), Err));
            secret.0 = value.map_err(|why| (State::Invalid, why))?.into();
        }
        Ok(Self { id: adapter.id.clone(), kind: adapter.kind, config })
    }

    pub fn lists(&self, user: &str) -> bool {
        is_among(&self.config.dm_allowlist, user)
    }

    /// A webhook's signature says nothing of who is behind it, so none has an approver.
    pub fn has_approver(&self, user: &str) -> bool {
        self.kind.is_chat_app() && is_among(&self.config.approver_allowlist, user)
    }

    /// Whether the other is the same connection, whoever may use it.
    pub fn connects_as(&self, other: &Self) -> bool {
        let key = |Self { id, kind, config }: &Self| {
            (
                id.clone(),
                *kind,
                [&config.token, &config.bot_token, &config.app_token].map(Clone::clone),
            )
        };
        key(self) == key(other)
    }

    pub fn can_send(&self) -> bool {
        self.kind.is_chat_app() || self.config.outbound.is_some()
    }

    pub fn address(&self, chat: &str, thread: Option<&str>) -> Address {
        Address {
            adapter: self.id.clone(),
            kind: self.kind,
            chat: chat.into(),
            thread: thread.map(Into::into),
        }
    }

    /// The text without this adapter's secrets.
    pub fn hide(&self, text: &str) -> String {
        let mut known = Known::default();
        known.extend(
            self.config.clone().secrets_mut().into_iter().map(|(_, secret)| secret.0.clone()),
        );
        known.hide_values(text)
    }
}

impl Setup {
    pub fn load(ctx: &Context) -> Self {
        let files = [layout::RELAY_ADAPTERS, layout::RELAY_BINDINGS].map(RelPath::new);
        Self::of(ctx, &Desired::load_from(Tree::Disk, &ctx.home.scope(), Want::everything, &files))
    }

    pub fn of(ctx: &Context, home: &Desired) -> Self {
        let (mut setup, mut adapters) = (Self::default(), &[][..]);
        for name in [layout::RELAY_BINDINGS, layout::RELAY_ADAPTERS] {
            match home.get(name).map(|file| (file, file.spec())) {
                Some((_, Some(Spec::RelayAdapters(file)))) => adapters = &file.adapters,
                Some((_, Some(Spec::RelayBindings(file)))) => {
                    setup.bindings.clone_from(&file.bindings)
                }
                Some((file, _)) => {
                    setup.fault = Some(format!(
                        "{name} does not load: {}",
                        file.loaded.fault().unwrap_or_default()
                    ))
                }
                None => {}
            }
        }
        let link = |adapter| match &setup.fault {
            Some(fault) => Err((State::Paused, fault.clone())),
            None => Link::of(ctx, adapter),
        };
        setup.adapters = adapters.iter().map(|adapter| (adapter.clone(), link(adapter))).collect();
        setup
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.adapters.iter().filter_map(|(_, link)| link.as_ref().ok())
    }

    pub fn link(&self, id: &str) -> Option<&Link> {
        self.links().find(|link| link.id == id)
    }

    pub fn require_link(&self, id: &str) -> Result<&Link> {
        match self.adapters.iter().find(|(adapter, _)| adapter.id == id) {
            Some((_, Ok(link))) => Ok(link),
            Some((_, Err((_, why)))) => refuse!("the adapter `{id}` is not in use: {why}"),
            None => refuse!("there is no adapter `{id}`"),
        }
    }

    /// A chat's own binding stands even while it is off, or its messages would go to another agent.
    pub fn binding_for(&self, adapter: &str, chat: &str) -> Option<&Binding> {
        let fits = |binding: &&Binding| {
            binding.adapter_id == adapter
                && binding.chat_id.as_ref().is_none_or(|id| id.to_string() == chat)
        };
        self.bindings
            .iter()
            .filter(fits)
            .min_by_key(|binding| (binding.chat_id.is_none(), !binding.enabled))
    }

    /// Where a binding's unasked messages go: to its chat, or else directly to each approver.
    pub fn addresses(&self, binding: &Binding) -> Vec<Address> {
        let Some(link) =
            self.link(&binding.adapter_id).filter(|link| binding.enabled && link.can_send())
        else {
            return Vec::new();
        };
        match &binding.chat_id {
            Some(chat) => vec![link.address(&chat.to_string(), None)],
            None if link.kind.is_chat_app() => link
                .config
                .approver_allowlist
                .iter()
                .map(|user| link.address(&user.to_string(), None))
                .collect(),
            None => vec![link.address("", None)],
        }
    }

    /// Each chat, once, in which one of these bindings may start a conversation.
    pub fn open_chats(&self, is_wanted: impl Fn(&Binding) -> bool) -> Vec<Address> {
        let bindings =
            self.bindings.iter().filter(|binding| binding.can_initiate && is_wanted(binding));
        let all: std::collections::BTreeSet<_> =
            bindings.flat_map(|binding| self.addresses(binding)).collect();
        all.into_iter().collect()
    }
}

/// The one agent that a binding names, or why there is none.
pub(super) fn agent_of<'a>(binding: &Binding, agents: &'a [Found]) -> Result<&'a Found, String> {
    match agents.iter().filter(|found| is_for(binding, found)).collect::<Vec<_>>()[..] {
        [found] => Ok(found),
        [] => Err(format!("there is no agent `{}` that loads", binding.agent_id)),
        _ => Err(format!("several agents answer to `{}`", binding.agent_id)),
    }
}

pub(super) fn is_for(binding: &Binding, found: &Found) -> bool {
    found.agent().is_some_and(|agent| {
        agent.id == binding.agent_id || agent.name.eq_ignore_ascii_case(&binding.agent_id)
    })
}
