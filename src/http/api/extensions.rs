//! Extensions. One is allowed through the inbox, by the id of exactly its files.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Done, Switch};
use crate::daemon::control::Request;
use crate::extensions::tools::Use;
use crate::extensions::{self, Extension};
use crate::http::Route;
use crate::http::route::{Call, Nothing};
use crate::policy::Operation::{ChangeExtensions, OpenApp, Read};
use crate::policy::approval::Verdict;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::json(
            "GET /api/extensions",
            Read,
            "The extensions, with those that need you first",
            |call, Nothing {}| list(call),
        ),
        Route::json(
            "PUT /api/extensions/{id}/enabled",
            ChangeExtensions,
            "Switch one on or off",
            |call, Switch { on, .. }| change(call, |one, _| one.switch(&call.ctx, call.actor, on)),
        ),
        Route::json(
            "PUT /api/extensions/{id}/pinned",
            ChangeExtensions,
            "Pin an app or unpin it",
            |call, Switch { on, .. }| {
                change(call, |one, all| one.pin(&call.ctx, call.actor, all, on))
            },
        ),
        Route::json(
            "POST /api/extensions/{id}/stop",
            ChangeExtensions,
            "End it now, and take the permission back",
            |call, Nothing {}| {
                change(call, |one, _| {
                    one.decide(&call.ctx, &call.store, call.actor, Verdict::Denied)
                })
            },
        ),
        Route::json(
            "POST /api/extensions/{id}/retry",
            ChangeExtensions,
            "Start one that is not working again now",
            |call, Nothing {}| change(call, |one, _| one.retry(&call.store, call.actor)),
        ),
        Route::json(
            "POST /api/extensions/{id}/calls",
            OpenApp,
            "Call one of its tools, for its page",
            |call, ToolCall { tool, input }| -> Result<Value> {
                call.daemon.use_extension(Use::Call {
                    extension: call.param("id").into(),
                    tool,
                    input,
                })
            },
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct ToolCall {
    tool: String,
    #[serde(default)]
    input: Map<String, Value>,
}

pub(in crate::http) fn list(call: &Call) -> Result<Vec<Extension>> {
    call.daemon.list_extensions(&call.ctx, &call.store)
}

fn change(
    call: &Call,
    change: impl FnOnce(&Extension, &[Extension]) -> Result<()>,
) -> Result<Done> {
    let all = list(call)?;
    change(extensions::find(&all, call.param("id"))?, &all)?;
    call.daemon.ask(Request::Apply).map(|_| Done::default())
}
