//! A2A's JSON-RPC binding, and who is let in by it.

mod rpc;
mod stream;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::route::Call;
use super::{Access, Route};
use crate::a2a::{Caller, cards};
use crate::mesh::Roster;
use crate::text::Digest;

const MINUTE: SignedDuration = SignedDuration::from_mins(1);
const CALLS: (&str, usize) = ("calls", 60);
const CARDS: (&str, usize) = ("cards", 300);

pub(super) fn routes() -> Vec<Route> {
    let route = |line, limit, answer: fn(&Call, Caller) -> Result<Response>| {
        Route::new(line, Access::Signed, "", move |call| {
            admit(call, limit)?.map_or_else(Ok, |caller| answer(call, caller))
        })
    };
    let card = |call: &Call, _| {
        let (roster, base) = (Roster::load(&call.ctx), call.knock.base_url(&call.ctx));
        Ok(match call.param("agent") {
            "" => Json(cards::of_all(&base, &roster)).into_response(),
            name => roster.named(name).map_or_else(
                |_| (StatusCode::NOT_FOUND, said("there is no such agent")).into_response(),
                |member| Json(cards::of_agent(&base, member)).into_response(),
            ),
        })
    };
    vec![
        route("GET /.well-known/agent-card.json", CARDS, card),
        route("GET /a2a/agents/{agent}/card", CARDS, card),
        route("GET /a2a/agents/{agent}/.well-known/agent-card.json", CARDS, card),
        route("POST /a2a", CALLS, rpc::answer),
        route("POST /a2a/agents/{agent}", CALLS, rpc::answer),
    ]
}

/// Counts a request, unless it is one too many in the last minute; then it says how long to wait.
fn count(now: Timestamp, who: String, most: usize) -> Option<SignedDuration> {
    static RECENT: Mutex<BTreeMap<String, VecDeque<Timestamp>>> = Mutex::new(BTreeMap::new());
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    recent.retain(|_, times| {
        times.retain(|at| now.duration_since(*at).abs() < MINUTE);
        !times.is_empty()
    });
    let times = recent.entry(who).or_default();
    if times.len() >= most {
        return Some(MINUTE - now.duration_since(times[0]));
    }
    times.push_back(now);
    None
}

fn said(why: &str) -> Json<serde_json::Value> {
    Json(json!({ "error": why }))
}

fn admit(call: &Call, (kind, most): (&str, usize)) -> Result<Result<Caller, Response>> {
    let ctx = &call.ctx;
    if !ctx.config().a2a.enabled {
        return Ok(Err(
            (StatusCode::NOT_FOUND, said("the A2A gateway is switched off")).into_response()
        ));
    }
    let given = call
        .knock
        .header("authorization")
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let caller =
        given.map_or(Ok(None), |(_, key)| Caller::of(ctx, &call.store, Digest::of(key.trim())))?;
    let who = caller.as_ref().map_or(call.knock.source(), |caller| caller.key.0.clone());
    Ok(match (count(ctx.now(), format!("{kind} {who}"), most), caller) {
        (Some(wait), _) => {
            let retry = [(header::RETRY_AFTER, (wait.as_secs() + 1).to_string())];
            Err((
                StatusCode::TOO_MANY_REQUESTS,
                retry,
                said(&format!("more than {most} {kind} in a minute")),
            )
                .into_response())
        }
        (_, None) => Err((
            StatusCode::UNAUTHORIZED,
            [(header::WWW_AUTHENTICATE, "Bearer")],
            said(if given.is_some() { "that key is not valid" } else { "a key is required" }),
        )
            .into_response()),
        _ if !ctx.config().relay.enabled => Err((
            StatusCode::SERVICE_UNAVAILABLE,
            said("the A2A gateway needs Relay, which is switched off"),
        )
            .into_response()),
        (_, Some(caller)) => Ok(caller),
    })
}
