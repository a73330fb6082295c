//! Signing in and out, API keys, and standing permissions.

use anyhow::Result;
use axum::Json;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::daemon::control::Request;
use crate::diagnostic::refuse;
use crate::http::route::{Call, Nothing};
use crate::http::{Access, Route};
use crate::policy::Operation::{ChangeLogin, Decide, Read};
use crate::policy::{Actor, keys, login, standing};

pub(super) fn routes() -> Vec<Route> {
    let signed_out = |line, summary, handler: fn(&Call) -> _| {
        Route::new(line, Access::SignedOut, summary, handler)
    };
    vec![
        Route::json(
            "GET /api/auth",
            Read,
            "Whether login is on, the owner, and the API keys' names",
            |call, Nothing {}| login::status(&call.ctx, &call.store),
        ),
        signed_out(
            "POST /api/auth/sign-up",
            "Make the owner, at this machine, and turn login on",
            sign_up,
        )
        .described::<Credentials, Nothing>(),
        signed_out("POST /api/auth/sign-in", "Sign this browser in", sign_in)
            .described::<Credentials, Nothing>(),
        signed_out("POST /api/auth/sign-out", "Sign this browser out", sign_out)
            .described::<Nothing, Nothing>(),
        Route::json(
            "POST /api/auth/sign-out-everywhere",
            ChangeLogin,
            "Sign every browser out",
            |call, Nothing {}| {
                login::sign_out_everywhere(&call.ctx, &call.store, call.actor).map(|()| Nothing {})
            },
        ),
        Route::json(
            "POST /api/keys",
            ChangeLogin,
            "Make an API key, which is shown this once",
            |call, Named { name, a2a }| {
                Ok(NewKey { key: keys::create(&call.ctx, &call.store, call.actor, &name, a2a)? })
            },
        ),
        Route::json(
            "DELETE /api/keys/{name}",
            ChangeLogin,
            "Revoke an API key",
            |call, Nothing {}| {
                keys::revoke(&call.ctx, &call.store, call.actor, call.param("name"))
                    .map(|()| Nothing {})
            },
        ),
        Route::json(
            "GET /api/permissions",
            Read,
            "The standing permissions",
            |call, Nothing {}| standing::list(&call.ctx, &call.store),
        ),
        Route::json(
            "DELETE /api/permissions/{permission}",
            Decide,
            "End a standing permission",
            |call, Nothing {}| {
                standing::revoke(&call.ctx, &call.store, call.actor, call.number("permission")?)
                    .map(|()| Nothing {})
            },
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Credentials {
    email: String,
    password: String,
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    /// For an outside agent: it opens the A2A gateway and nothing else.
    #[serde(default)]
    a2a: bool,
    name: String,
}

#[derive(Serialize, JsonSchema)]
struct NewKey {
    key: String,
}

fn with_cookie(call: &Call, token: Option<String>) -> Response {
    ([(SET_COOKIE, call.knock.cookie(&call.ctx, token))], Json(Nothing {})).into_response()
}

fn sign_up(call: &Call) -> Result<Response> {
    let Credentials { email, password } = call.input()?;
    // Where login was turned on in the file, nobody can be signed in yet.
    let actor =
        if call.actor == Actor::Outsider { call.knock.at_this_machine()? } else { call.actor };
    login::sign_up(&call.ctx, &call.store, actor, &email, &password)?;
    call.daemon.ask(Request::Apply)?;
    Ok(with_cookie(
        call,
        Some(login::sign_in(&call.ctx, &call.store, &call.knock.source(), &email, &password)?),
    ))
}

fn sign_in(call: &Call) -> Result<Response> {
    let Credentials { email, password } = call.input()?;
    if !call.ctx.config().auth.enabled {
        refuse!("login is off");
    }
    Ok(with_cookie(
        call,
        Some(login::sign_in(&call.ctx, &call.store, &call.knock.source(), &email, &password)?),
    ))
}

fn sign_out(call: &Call) -> Result<Response> {
    call.knock.session(&call.ctx).map_or(Ok(()), |token| login::sign_out(&call.store, &token))?;
    Ok(with_cookie(call, None))
}
