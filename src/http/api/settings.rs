//! The settings in config.json.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Done;
use crate::daemon::control::Request;
use crate::http::Route;
use crate::http::route::{Call, Nothing};
use crate::policy::Operation::{
    AcknowledgeAutonomy, ChangeOrdinarySetting, ChangeProtectedSetting, Read,
};
use crate::policy::config;
use crate::settings::Entry;
use crate::settings::edit::{self, Key};
use crate::text::Digest;

pub(in crate::http) const ACCOUNTS: &str = "runtimes.claudeCode.accounts";

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::json("GET /api/cloud", Read, "The link to a cloud", |call, Nothing {}| {
            crate::cloud::Status::of(&call.ctx, &call.store)
        }),
        Route::json(
            "GET /api/telemetry",
            Read,
            "What telemetry is on, and exactly what it sends",
            |call, Nothing {}| crate::telemetry::Status::of(&call.ctx, &call.store),
        ),
        Route::json(
            "GET /api/settings",
            Read,
            "Every setting in force, and where it came from",
            |call, Nothing {}| all(call),
        ),
        Route::json(
            "PUT /api/settings/{key}",
            ChangeOrdinarySetting,
            "Change one setting, or with no value reset it",
            set,
        ),
        Route::json(
            "POST /api/accounts",
            ChangeProtectedSetting,
            "Add a Claude account to the list",
            add_account,
        ),
        Route::json(
            "POST /api/autonomy",
            AcknowledgeAutonomy,
            "Confirm what Full autonomy means, for good",
            acknowledge,
        ),
    ]
}

#[derive(Serialize, JsonSchema)]
pub(in crate::http) struct Settings {
    pub settings: Vec<Entry>,
    /// Of config.json.
    pub version: Digest,
    /// Why config.json does not load. The last good settings are then in force.
    pub fault: Option<String>,
}

pub(in crate::http) fn all(call: &Call) -> Result<Settings> {
    // The version first, and then the file again, so that a page never pairs old values with a new version.
    let version = edit::version(&call.ctx.home)?;
    let now = call.ctx.reloaded()?;
    let fault = now.settings.require_valid().err().map(|invalid| invalid.to_string());
    Ok(Settings {
        settings: if fault.is_none() { &now } else { &call.ctx }.settings.entries(),
        version,
        fault,
    })
}

#[derive(Deserialize, JsonSchema)]
struct Change {
    value: Option<Value>,
    /// In place of `value`, text that is read as `config set` reads it.
    typed: Option<String>,
    /// The version that was seen. If given, the change is refused once there is a newer one.
    version: Option<Digest>,
}

fn applied(call: &Call, note: Option<String>) -> Result<Done> {
    let version = Some(edit::version(&call.ctx.home)?);
    call.daemon.ask(Request::Apply).map(|_| Done { note, version })
}

fn set(call: &Call, Change { value, typed, version }: Change) -> Result<Done> {
    let key = Key::parse(call.param("key"))?;
    let value = value.or(typed
        .filter(|typed| !typed.trim().is_empty())
        .map(|typed| key.value_from(typed.trim())));
    if value.as_ref().is_some_and(|value| value.to_string().contains(crate::secret::MASK)) {
        crate::diagnostic::refuse!(
            "that holds the mask of a secret, which would take the secret's place; edit config.json instead"
        );
    }
    config::set(&call.ctx, call.actor, &key, value.as_ref(), version.as_ref())?;
    applied(
        call,
        call.ctx
            .settings
            .overridden_by(&key.pointer)
            .map(|origin| format!("Saved, but {origin} wins over it.")),
    )
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Account {
    label: String,
    path: String,
}

fn add_account(call: &Call, account: Account) -> Result<Done> {
    let key = Key::parse(ACCOUNTS)?;
    config::change(
        &call.ctx,
        call.actor,
        [ACCOUNTS, &format!("added {}", account.path)],
        |file| {
            let mut listed =
                file.get(&key.parts).and_then(|list| list.as_array().cloned()).unwrap_or_default();
            listed.push(serde_json::json!(account));
            file.set(&key.parts, &listed.into())
        },
    )?;
    applied(call, None)
}

fn acknowledge(call: &Call, _: Nothing) -> Result<Done> {
    config::acknowledge_autonomy(&call.ctx, call.actor)?;
    applied(call, None)
}
