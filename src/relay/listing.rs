//! Where each adapter and binding stands.

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::outbox::{self, Status};
use super::people::{self, TurnedAway};
use super::{Setup, links};
use crate::agent::Found;
use crate::context::Context;
use crate::report::{Kind, Resource, State};
use crate::source::{Scope, layout};
use crate::spec::relay::{AdapterType, Binding};
use crate::store::Store;
use crate::text::count;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    /// What is wrong with a file, which holds every adapter.
    pub fault: Option<String>,
    pub adapters: Vec<AdapterRow>,
    pub bindings: Vec<BindingRow>,
    pub turned_away: Vec<TurnedAway>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdapterRow {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: AdapterType,
    pub label: Option<String>,
    pub state: State,
    pub reason: Option<String>,
    pub queued: usize,
    pub failed: usize,
    pub last_fault: Option<String>,
    #[schemars(with = "Option<String>")]
    pub last_fault_at: Option<Timestamp>,
}

#[derive(Serialize, JsonSchema)]
pub struct BindingRow {
    #[serde(flatten)]
    pub binding: Binding,
    /// The agent's name, if it was found.
    pub agent: Option<String>,
    pub state: State,
    pub reason: Option<String>,
}

fn adapters(store: &Store, setup: &Setup) -> Result<Vec<AdapterRow>> {
    let (undelivered, mut rows) = (outbox::undelivered(store)?, Vec::new());
    for (adapter, link) in &setup.adapters {
        let record = links::get(store, &adapter.id)?;
        let with = |status| {
            undelivered
                .iter()
                .filter(|message| message.adapter == adapter.id && message.status == status)
                .count()
        };
        let (queued, failed) = (with(Status::Queued), with(Status::Failed));
        let (state, reason) = match link {
            Err((state, why)) => (*state, Some(why.clone())),
            Ok(_) if record.is_down => (State::Unreachable, record.fault.clone()),
            Ok(_) if failed > 0 => (
                State::Active,
                Some(format!(
                    "it could not deliver {}; see `dorkos relay outbox`",
                    count(failed, "message")
                )),
            ),
            Ok(_) if !setup.bindings.iter().any(|binding| binding.adapter_id == adapter.id) => {
                (State::Active, Some("no agent is bound to it; see `dorkos relay bind`".into()))
            }
            Ok(_) => (State::Active, None),
        };
        let (id, label) = (adapter.id.clone(), adapter.label.clone());
        rows.push(AdapterRow {
            id,
            kind: adapter.kind,
            label,
            state,
            reason,
            queued,
            failed,
            last_fault: record.fault,
            last_fault_at: record.fault_at,
        });
    }
    Ok(rows)
}

fn binding_row(setup: &Setup, agents: &[Found], binding: &Binding) -> BindingRow {
    let adapter = &binding.adapter_id;
    let agent = super::setup::agent_of(binding, agents).map(Found::name);
    let is_same_chat = |other: &&Binding| {
        other.enabled
            && other.can_receive
            && (&other.adapter_id, &other.chat_id) == (adapter, &binding.chat_id)
    };
    let first = setup
        .bindings
        .iter()
        .find(is_same_chat)
        .filter(|first| binding.can_receive && first.id != binding.id);
    let (state, reason) = match setup.adapters.iter().find(|(known, _)| known.id == *adapter) {
        _ if !binding.enabled => (State::Disabled, Some("it has `enabled: false`".into())),
        _ if setup.fault.is_some() => (State::Paused, setup.fault.clone()),
        None => (State::Invalid, Some(format!("there is no adapter `{adapter}`"))),
        _ if agent.is_err() => (State::Invalid, agent.clone().err()),
        Some((_, Err(_))) => (State::Disabled, Some(format!("the adapter `{adapter}` is not in use"))),
        _ if binding.can_initiate && setup.addresses(binding).is_empty() => {
            (State::Active, Some("it has no chat to start a conversation in; give it a `chatId`, or its adapter an approver".into()))
        }
        _ => (State::Active, first.map(|first| format!("messages from its chat go to the binding `{}`", first.id))),
    };
    BindingRow { binding: binding.clone(), agent: agent.ok(), state, reason }
}

/// Agents are looked for in the home folder, the registered projects and these.
pub fn of(
    ctx: &Context,
    store: &Store,
    setup: &Setup,
    projects: impl IntoIterator<Item = Scope>,
) -> Result<Listing> {
    let agents = if setup.bindings.is_empty() {
        Vec::new()
    } else {
        crate::agent::all(ctx, &crate::project::scopes(ctx, projects))
    };
    Ok(Listing {
        fault: setup.fault.clone(),
        adapters: adapters(store, setup)?,
        bindings: setup
            .bindings
            .iter()
            .map(|binding| binding_row(setup, &agents, binding))
            .collect(),
        turned_away: people::turned_away(store)?,
    })
}

impl Listing {
    /// Its rows in `status`.
    pub fn resources(self, ctx: &Context) -> Vec<Resource> {
        let row = |name, file, state, reason| {
            Resource::new(Kind::Relay, name, ctx.home.root().join(file), state, reason)
        };
        let adapters = self
            .adapters
            .into_iter()
            .map(|it| row(it.id, layout::RELAY_ADAPTERS, it.state, it.reason));
        adapters
            .chain(
                self.bindings
                    .into_iter()
                    .map(|it| row(it.binding.id, layout::RELAY_BINDINGS, it.state, it.reason)),
            )
            .collect()
    }
}
