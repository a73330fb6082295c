//! Relay's adapters, bindings and outbox, and the way in for its webhooks.

use anyhow::Result;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Done;
use crate::daemon::control::Request;
use crate::flow::webhook::{Delivery, Reception};
use crate::http::route::{Call, Nothing, Rejection};
use crate::http::{Access, Route};
use crate::policy::Operation::{ChangeRelay, Read};
use crate::relay::edit::{self, NewAdapter, NewBinding, Part};
use crate::relay::listing::{self, Listing};
use crate::relay::outbox::{self, Remedy};
use crate::relay::wire::webhook;
use crate::relay::{Setup, send};
use crate::spec::relay::{AdapterType, SessionStrategy};
use crate::text::count;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::json(
            "GET /api/relay",
            Read,
            "Adapters, bindings, and who was turned away",
            |call, Nothing {}| list(call),
        ),
        Route::json("POST /api/relay/adapters", ChangeRelay, "Add an adapter", add),
        Route::json("POST /api/relay/adapters/{id}/people", ChangeRelay, "Let someone in", let_in),
        Route::json(
            "POST /api/relay/bindings",
            ChangeRelay,
            "Put an agent behind an adapter",
            bind,
        ),
        Route::json(
            "DELETE /api/relay/adapters/{id}",
            ChangeRelay,
            "Remove an adapter",
            |call, Nothing {}| remove(call, Part::Adapter),
        ),
        Route::json(
            "DELETE /api/relay/bindings/{id}",
            ChangeRelay,
            "Remove a binding",
            |call, Nothing {}| remove(call, Part::Binding),
        ),
        Route::json(
            "GET /api/relay/outbox",
            Read,
            "What has not been delivered",
            |call, Nothing {}| outbox::undelivered(&call.store),
        ),
        Route::json("POST /api/relay/outbox", ChangeRelay, "Send a message", send),
        Route::json(
            "POST /api/relay/outbox/{id}",
            ChangeRelay,
            "Retry a message, or discard it",
            remedy,
        ),
        Route::new(
            "POST /api/relay/webhooks/{id}",
            Access::Signed,
            "A signed message for an agent",
            receive,
        ),
    ]
}

pub(in crate::http) fn list(call: &Call) -> Result<Listing> {
    listing::of(&call.ctx, &call.store, &Setup::load(&call.ctx), call.daemon.scopes()?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Adding {
    #[serde(rename = "type")]
    kind: AdapterType,
    /// Its type, unless given.
    id: Option<String>,
    /// Telegram's token, Slack's bot token or a webhook's inbound secret. Each secret may be `env:VARIABLE`.
    secret: String,
    /// Slack's app token, or a webhook's outbound secret.
    #[serde(default)]
    second_secret: String,
    /// The user id of someone who may reach an agent, and answer for the person.
    approver: Option<String>,
    /// Where a webhook delivers.
    url: Option<String>,
}

/// A form sends a field that was left empty too.
fn filled(field: Option<String>) -> Option<String> {
    field.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn add(
    call: &Call,
    Adding { kind, id, secret, second_secret, approver, url }: Adding,
) -> Result<Nothing> {
    let new = NewAdapter {
        kind,
        id: filled(id),
        allowed: Vec::new(),
        approvers: Vec::from_iter(filled(approver)),
        url: filled(url),
    };
    let mut secrets = [secret, second_secret].into_iter();
    edit::add(
        &call.ctx,
        call.actor,
        Part::Adapter,
        &new.entry(|_| Ok(filled(secrets.next()).unwrap_or_default()))?,
    )?;
    call.daemon.ask(Request::Apply).map(|_| Nothing {})
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Binding {
    adapter: String,
    /// An agent's id or name.
    agent: String,
    /// The one chat that it is for.
    chat: Option<String>,
    #[serde(default)]
    can_initiate: bool,
    /// `dontAsk`, `default` or `acceptEdits`.
    permission_mode: Option<String>,
}

fn bind(
    call: &Call,
    Binding { adapter, agent, chat, can_initiate, permission_mode }: Binding,
) -> Result<Nothing> {
    let agent = crate::agent::Found::at(&call.ctx, &super::agents::folder_of(call, &agent)?);
    let (chat, permissions) = (filled(chat), permission_mode.unwrap_or("default".into()));
    let id =
        chat.as_ref().map(|chat| crate::text::slug(&format!("{adapter} {} {chat}", agent.name())));
    let new = NewBinding {
        adapter,
        id,
        chat,
        can_initiate,
        permissions,
        sessions: SessionStrategy::PerChat,
    };
    edit::add(&call.ctx, call.actor, Part::Binding, &new.entry(&agent)?)?;
    call.daemon.ask(Request::Apply).map(|_| Nothing {})
}

#[derive(Deserialize, JsonSchema)]
struct Welcome {
    user: String,
    /// Whether they may also answer for the person.
    #[serde(default)]
    approver: bool,
}

fn let_in(call: &Call, Welcome { user, approver }: Welcome) -> Result<Done> {
    edit::let_in(&call.ctx, call.actor, call.param("id"), &user, approver)?;
    call.daemon.ask(Request::Apply).map(|_| Done::noting("Their next message gets in."))
}

fn remove(call: &Call, part: Part) -> Result<Nothing> {
    edit::remove(&call.ctx, call.actor, part, call.param("id"))?;
    call.daemon.ask(Request::Apply).map(|_| Nothing {})
}

#[derive(Deserialize, JsonSchema)]
struct Sending {
    text: String,
    /// Without one, it goes by each that has `canInitiate`.
    binding: Option<String>,
}

fn send(call: &Call, Sending { text, binding }: Sending) -> Result<Done> {
    let ids = send::from_person(&call.ctx, &call.store, call.actor, binding.as_deref(), &text)?;
    Ok(Done::noting(format!("Queued {}.", count(ids.len(), "message"))))
}

#[derive(Deserialize, JsonSchema)]
struct Remedying {
    remedy: Remedy,
}

fn remedy(call: &Call, Remedying { remedy }: Remedying) -> Result<Nothing> {
    outbox::remedy(&call.ctx, &call.store, call.actor, remedy, Some(call.number("id")?))
        .map(|_| Nothing {})
}

fn receive(call: &Call) -> Result<Response> {
    let (setup, delivery) = (
        Setup::load(&call.ctx),
        Delivery { header: &|name| call.knock.header(name), body: &call.body },
    );
    if setup.fault.is_some() {
        return Err(Rejection(
            StatusCode::SERVICE_UNAVAILABLE,
            "Relay is held; try again later".into(),
        )
        .into());
    }
    let received = setup
        .link(call.param("id"))
        .map(|link| webhook::receive(&call.ctx, &call.store, &setup, link, &delivery));
    match received.transpose()? {
        None | Some(Reception::Refused) => {
            let why = "no adapter takes that; it needs X-Signature, X-Nonce and an X-Timestamp within five minutes";
            Err(Rejection(StatusCode::UNAUTHORIZED, why.into()).into())
        }
        Some(reception) => Ok(axum::Json(
            serde_json::json!({"ok": true, "duplicate": reception == Reception::Duplicate}),
        )
        .into_response()),
    }
}
