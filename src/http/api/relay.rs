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
use crate::relay::edit::{self, Part};
use crate::relay::listing::{self, Listing};
use crate::relay::outbox::{self, Remedy};
use crate::relay::wire::webhook;
use crate::relay::{Setup, send};
use crate::text::count;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::json(
            "GET /api/relay",
            Read,
            "Adapters, bindings, and who was turned away",
            |call, Nothing {}| list(call),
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
        .map(|link| webhook::receive(&call.ctx, &call.store, link, &delivery));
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
