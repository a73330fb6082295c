//! Adds an adapter or a binding to its file, or takes one out.

use anyhow::{Context as _, Result};
use serde_json::{Value, json};

use super::Setup;
use crate::agent::Found;
use crate::context::Context;
use crate::diagnostic::{Diagnostic, refuse};
use crate::policy::{Actor, Operation, audit};
use crate::source::{declared, layout};
use crate::spec::relay::{AdapterType, SessionStrategy};
use crate::spec::{FileKind, words};
use crate::store::Store;

words! {
    Part { Adapter = "adapter", Binding = "binding" }
}

pub struct NewAdapter {
    pub kind: AdapterType,
    /// Its type, unless given.
    pub id: Option<String>,
    pub allowed: Vec<String>,
    /// They are let in too.
    pub approvers: Vec<String>,
    /// Where a webhook delivers.
    pub url: Option<String>,
}

impl NewAdapter {
    /// `secret` is asked for each that it needs, by its key.
    pub fn entry(self, mut secret: impl FnMut(&str) -> Result<String>) -> Result<Value> {
        let (Self { kind, id, mut allowed, approvers, url }, mut config) = (self, json!({}));
        for key in kind.tokens() {
            config[key] = secret(key)?.into();
        }
        if kind == AdapterType::Webhook {
            config["inbound"] = json!({"secret": secret("inbound.secret")?});
        }
        if let Some(url) = url {
            config["outbound"] = json!({"url": url, "secret": secret("outbound.secret")?});
        }
        allowed.retain(|user| !approvers.contains(user));
        allowed.extend(approvers.clone());
        if kind.is_chat_app() || !allowed.is_empty() {
            (config["dmAllowlist"], config["approverAllowlist"]) =
                (allowed.into(), approvers.into());
        }
        Ok(
            json!({"id": id.unwrap_or(kind.to_string()), "type": kind, "enabled": true, "config": config}),
        )
    }
}

pub struct NewBinding {
    pub adapter: String,
    pub id: Option<String>,
    pub chat: Option<String>,
    pub can_initiate: bool,
    pub permissions: String,
    pub sessions: SessionStrategy,
}

impl NewBinding {
    pub fn entry(self, agent: &Found) -> Result<Value> {
        let agent = agent.persona()?.agent.as_ref().context("that agent has no agent.json")?;
        let id = self.id.unwrap_or(crate::text::slug(&format!("{} {}", self.adapter, agent.name)));
        let mut entry = json!({
            "id": id, "adapterId": self.adapter, "agentId": agent.id, "sessionStrategy": self.sessions,
            "permissionMode": self.permissions, "canInitiate": self.can_initiate,
        });
        self.chat.into_iter().for_each(|chat| entry["chatId"] = chat.into());
        Ok(entry)
    }
}

/// Returns the new entry's warnings.
pub fn add(ctx: &Context, actor: Actor, part: Part, entry: &Value) -> Result<Vec<Diagnostic>> {
    if let Some(adapter) = entry["adapterId"].as_str() {
        let setup = Setup::load(ctx);
        if !setup.adapters.iter().any(|(known, _)| known.id == adapter) {
            refuse!(
                "{}",
                setup
                    .fault
                    .unwrap_or(format!("there is no adapter `{adapter}`; see `dorkos relay list`"))
            );
        }
    }
    change(ctx, actor, part, entry["id"].as_str().unwrap_or_default(), Some(entry))
}

pub fn remove(ctx: &Context, actor: Actor, part: Part, id: &str) -> Result<()> {
    let bindings = if part == Part::Adapter { Setup::load(ctx).bindings } else { Vec::new() };
    if let Some(binding) = bindings.iter().find(|binding| binding.adapter_id == id) {
        refuse!("the binding `{0}` uses it; `dorkos relay unbind {0}` takes that away", binding.id);
    }
    change(ctx, actor, part, id, None).map(drop)
}

/// Lists a user of a chat app, and with `is_approver` lets them answer for the person too.
pub fn let_in(
    ctx: &Context,
    actor: Actor,
    adapter: &str,
    user: &str,
    is_approver: bool,
) -> Result<()> {
    actor.require(Operation::ChangeRelay)?;
    declared::edit_json(
        &ctx.home.scope(),
        layout::RELAY_ADAPTERS,
        FileKind::RelayAdapters,
        "{}",
        |file| {
            let adapters = file.get(&["adapters"]).unwrap_or_default();
            let is_it = |known: &Value| {
                known["id"] == adapter && known["type"] != AdapterType::Webhook.as_str()
            };
            let Some(index) = adapters.as_array().into_iter().flatten().position(is_it) else {
                refuse!("there is no chat app `{adapter}`; see `dorkos relay list`");
            };
            let index = index.to_string();
            ["dmAllowlist"]
                .into_iter()
                .chain(is_approver.then_some("approverAllowlist"))
                .try_for_each(|list| {
                    let keys = ["adapters", &index, "config", list];
                    file.remove_items(&keys, |known| known == user);
                    file.push(&keys, &user.into())
                })
        },
    )?;
    let detail = format!("let {user} in{}", if is_approver { ", as an approver" } else { "" });
    audit::append_for(
        ctx,
        &Store::open(ctx)?,
        actor,
        audit::Kind::Setting,
        &format!("relay adapter {adapter}"),
        &detail,
    )
}

fn change(
    ctx: &Context,
    actor: Actor,
    part: Part,
    id: &str,
    entry: Option<&Value>,
) -> Result<Vec<Diagnostic>> {
    actor.require(Operation::ChangeRelay)?;
    let (file, kind, list) = match part {
        Part::Adapter => (layout::RELAY_ADAPTERS, FileKind::RelayAdapters, "adapters"),
        Part::Binding => (layout::RELAY_BINDINGS, FileKind::RelayBindings, "bindings"),
    };
    let store = Store::open(ctx)?;
    ctx.home.private_folder("relay")?;
    let empty = format!(
        "{{\n  \"$schema\": \"../schemas/relay-{list}.schema.json\",\n  \"{list}\": []\n}}\n"
    );
    let warnings = declared::edit_json(&ctx.home.scope(), file, kind, &empty, |file| {
        let is_it = |known: &Value| known["id"] == id;
        let is_there =
            file.get(&[list]).unwrap_or_default().as_array().into_iter().flatten().any(is_it);
        match (entry, is_there) {
            (Some(_), true) => refuse!("the {part} `{id}` is there already"),
            (None, false) => refuse!("there is no {part} `{id}`; see `dorkos relay list`"),
            (Some(entry), false) => file.push(&[list], entry)?,
            (None, true) => file.remove_items(&[list], is_it),
        }
        Ok(())
    })?;
    let done = if entry.is_some() { "added" } else { "removed" };
    audit::append_for(
        ctx,
        &store,
        actor,
        audit::Kind::Setting,
        &format!("relay {part} {id}"),
        done,
    )?;
    Ok(warnings)
}
