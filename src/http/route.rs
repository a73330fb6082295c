//! One row of the table of routes, and the way that every request takes through it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use axum::body::Bytes;
use axum::extract::{ConnectInfo, Path, Query, Request};
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodFilter, on};
use axum::{Json, Router};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::gate::Knock;
use super::peer::Peer;
use crate::context::Context;
use crate::daemon::Handle;
use crate::diagnostic::{Invalid, Missing, Refusal, Stale};
use crate::policy::login::Denied;
use crate::policy::trust::Unconfirmed;
use crate::policy::{self, Actor, Asked, Forbidden, Operation};
use crate::store::Store;

const LARGEST_BODY: u64 = 1 << 20;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         manifest-src 'self'; worker-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    /// Whoever may do this. The operation itself may ask for more.
    To(Operation),
    /// Also those who have not signed in.
    SignedOut,
    /// Anyone from anywhere, since the request carries its own proof.
    Signed,
}

type Handler = dyn Fn(&Call) -> Result<Response> + Send + Sync;
pub(super) type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub access: Access,
    pub(super) summary: &'static str,
    pub(super) query: Option<Describe>,
    pub(super) body: Option<Describe>,
    pub(super) output: Option<Describe>,
    pub(super) largest_body: fn(&Context) -> u64,
    handler: Box<Handler>,
}

/// A request that has passed the gate.
pub(super) struct Call {
    pub daemon: Handle,
    pub ctx: Context,
    pub store: Store,
    /// An outsider until they sign in.
    pub actor: Actor,
    pub knock: Knock,
    pub uri: Uri,
    pub body: Bytes,
    params: HashMap<String, String>,
}

/// No input, or nothing to say but that it was done.
#[derive(Default, serde::Deserialize, Serialize, JsonSchema)]
pub(super) struct Nothing {}

/// An error whose status is its point.
#[derive(Debug)]
pub(super) struct Rejection(pub StatusCode, pub String);

#[derive(Debug)]
pub(super) struct NeedsBasicAuth;

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl fmt::Display for NeedsBasicAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the tunnel needs the name and password of tunnel.auth")
    }
}

impl std::error::Error for Rejection {}
impl std::error::Error for NeedsBasicAuth {}

impl Call {
    pub(super) fn answerer(&self) -> crate::daemon::Answerer<'_> {
        let Self { daemon, ctx, store, actor, .. } = self;
        crate::daemon::Answerer { daemon, ctx, store, actor: *actor }
    }

    pub(super) fn param(&self, name: &str) -> &str {
        self.params.get(name).map_or("", String::as_str)
    }

    pub(super) fn number(&self, name: &str) -> Result<i64> {
        Ok(self.param(name).parse().map_err(|_| Missing(format!("{name} {}", self.param(name))))?)
    }

    pub(super) fn query<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(Query::try_from_uri(&self.uri)
            .map_err(|error| Rejection(StatusCode::BAD_REQUEST, error.body_text()))?
            .0)
    }

    /// The query of a GET, and the JSON body of anything else.
    pub(super) fn input<T: DeserializeOwned + JsonSchema>(&self) -> Result<T> {
        if self.knock.method.is_safe() {
            return self.query();
        }
        let bad = |why: String| Rejection(StatusCode::BAD_REQUEST, why);
        let body = if self.body.is_empty() { b"{}" } else { &*self.body };
        let fields: Map<String, Value> = serde_json::from_slice(body)
            .map_err(|error| bad(format!("the body is no JSON object: {error}")))?;
        // A misspelt field would be taken for one left out, which can mean "reset" or "overwrite".
        let schema = T::json_schema(&mut SchemaGenerator::default());
        let is_known = |name: &str| {
            schema.get("additionalProperties").is_some_and(Value::is_object)
                || schema.get("properties").is_some_and(|known| known.get(name).is_some())
        };
        if let Some(unknown) = fields.keys().find(|name| !is_known(name)) {
            return Err(bad(format!("there is no field `{unknown}`")).into());
        }
        Ok(Json::from_bytes(body).map_err(|error| bad(error.body_text()))?.0)
    }
}

impl Route {
    /// `line` is a method and a path.
    pub(super) fn new(
        line: &'static str,
        access: Access,
        summary: &'static str,
        handler: impl Fn(&Call) -> Result<Response> + Send + Sync + 'static,
    ) -> Self {
        let (method, path) = line.split_once(' ').expect("a route has a method and a path");
        let method = method.parse().expect("a route has a method");
        Self {
            method,
            path,
            access,
            summary,
            query: None,
            body: None,
            output: None,
            largest_body: |_| LARGEST_BODY,
            handler: Box::new(handler),
        }
    }

    pub(super) fn json<
        In: DeserializeOwned + JsonSchema + 'static,
        Out: Serialize + JsonSchema + 'static,
    >(
        line: &'static str,
        operation: Operation,
        summary: &'static str,
        handler: fn(&Call, In) -> Result<Out>,
    ) -> Self {
        let respond = move |call: &Call| Ok(Json(handler(call, call.input()?)?).into_response());
        Self::new(line, Access::To(operation), summary, respond).described::<In, Out>()
    }

    pub(super) fn described<In: JsonSchema, Out: JsonSchema>(self) -> Self {
        let route = Self { output: Some(SchemaGenerator::subschema_for::<Out>), ..self };
        if route.method.is_safe() {
            route.with_query::<In>()
        } else {
            Self { body: Some(In::json_schema), ..route }
        }
    }

    pub(super) fn with_query<In: JsonSchema>(self) -> Self {
        Self { query: Some(In::json_schema), ..self }
    }

    pub(super) fn with_largest_body(self, largest_body: fn(&Context) -> u64) -> Self {
        Self { largest_body, ..self }
    }

    fn admit(&self, daemon: &Handle, ctx: &Context, knock: &Knock) -> Result<(Store, Actor)> {
        let store = Store::open(ctx)?;
        let actor =
            if self.access == Access::Signed { None } else { knock.admit(ctx, &store, daemon)? };
        if actor.is_none() && matches!(self.access, Access::To(_)) {
            return Err(Rejection(StatusCode::UNAUTHORIZED, "sign in first".into()).into());
        }
        Ok((store, actor.unwrap_or(Actor::Outsider)))
    }

    fn operate(&self, call: &Call) -> Result<Response> {
        let Access::To(operation) = self.access else { return (self.handler)(call) };
        let words = format!("{} {}", self.method, call.uri.path());
        let asked =
            Asked { actor: call.actor, operation, words: &words, folder: call.ctx.home.root() };
        policy::operate(|| Ok(&call.ctx), &asked, || (self.handler)(call))
    }

    /// Nothing of a body is read until its sender has been admitted.
    async fn answer(
        &'static self,
        daemon: Handle,
        ctx: Context,
        knock: Knock,
        params: HashMap<String, String>,
        request: Request,
    ) -> Result<Response> {
        let (uri, largest) = (request.uri().clone(), (self.largest_body)(&ctx));
        let admit = move || {
            let (store, actor) = self.admit(&daemon, &ctx, &knock)?;
            anyhow::Ok(Call { daemon, ctx, store, actor, knock, uri, body: Bytes::new(), params })
        };
        let call = tokio::task::spawn_blocking(admit).await??;
        let body = axum::body::to_bytes(request.into_body(), usize::try_from(largest)?).await;
        let body = body.map_err(|_| {
            Rejection(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("it is larger than {largest} bytes, which is the most that is taken"),
            )
        })?;
        tokio::task::spawn_blocking(move || {
            let call = Call { body, ..call };
            let answered = self.operate(&call);
            // The daemon would see most changes by itself, but only within a second.
            if !self.method.is_safe() && answered.is_ok() {
                call.daemon.note_change();
            }
            answered
        })
        .await?
    }
}

fn status_of(error: &anyhow::Error) -> StatusCode {
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(Rejection(status, _)), _) => *status,
        (_, Some(Denied::TooSoon(_))) => StatusCode::TOO_MANY_REQUESTS,
        (_, Some(Denied::Wrong)) => StatusCode::UNAUTHORIZED,
        _ if error.is::<NeedsBasicAuth>() => StatusCode::UNAUTHORIZED,
        _ if error.is::<Forbidden>() => StatusCode::FORBIDDEN,
        _ if error.is::<Missing>() => StatusCode::NOT_FOUND,
        _ if error.is::<Stale>() => StatusCode::CONFLICT,
        _ if error.is::<Unconfirmed>() => StatusCode::PRECONDITION_REQUIRED,
        _ if error.is::<Refusal>() || error.is::<Invalid>() => StatusCode::UNPROCESSABLE_ENTITY,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

fn failure(ctx: &Context, uri: &Uri, error: &anyhow::Error) -> Response {
    let (status, message) =
        (status_of(error), ctx.settings.secrets().hide_values(&format!("{error:#}")));
    let response = match status {
        _ if error.is::<NeedsBasicAuth>() => {
            ([(header::WWW_AUTHENTICATE, "Basic realm=\"dorkos\"")], message).into_response()
        }
        _ if uri.path().starts_with("/api/") => Json(json!({ "error": message })).into_response(),
        StatusCode::UNAUTHORIZED => {
            return Redirect::to(&format!("/login?then={}", crate::text::uri_path(uri.path())))
                .into_response();
        }
        _ => super::pages::failure(status, &message).into_response(),
    };
    (status, response).into_response()
}

fn with_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    HEADERS.into_iter().for_each(|(name, value)| {
        _ = headers.entry(name).or_insert(HeaderValue::from_static(value))
    });
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

pub(super) fn router(daemon: Handle, is_tunnelled: bool) -> Router {
    let (daemon, mut router) = (Arc::new(daemon), Router::new());
    for route in super::ROUTES.iter() {
        let daemon = Arc::clone(&daemon);
        let handle =
            async move |ConnectInfo(peer): ConnectInfo<Peer>, Path(params), request: Request| {
                let (ctx, uri) = (daemon.ctx(), request.uri().clone());
                let knock = Knock {
                    method: request.method().clone(),
                    headers: request.headers().clone(),
                    peer,
                    is_tunnelled,
                };
                let answered =
                    route.answer(Handle::clone(&daemon), ctx.clone(), knock, params, request).await;
                answered.unwrap_or_else(|error| failure(&ctx, &uri, &error))
            };
        let method =
            MethodFilter::try_from(route.method.clone()).expect("routes have the usual methods");
        router = router.route(route.path, on(method, handle));
    }
    let missing =
        async move |uri: Uri| failure(&daemon.ctx(), &uri, &Missing("such page".into()).into());
    router
        .fallback(missing)
        .layer(axum::middleware::map_response(async |response| with_headers(response)))
}
