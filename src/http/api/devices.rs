//! The browsers that get pushes.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Done;
use crate::http::Route;
use crate::http::route::{Call, Nothing};
use crate::notice::push::{self, Device, Message, Subscription};
use crate::policy::Operation::{ChangeDevices, Read};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::json(
            "GET /api/devices",
            Read,
            "The devices, and the key to subscribe with",
            |call, Nothing {}| list(call),
        ),
        Route::json(
            "POST /api/devices",
            ChangeDevices,
            "Add a device",
            |call, NewDevice { name, subscription }| {
                push::add(&call.ctx, &call.store, call.actor, &name, &subscription)
                    .map(|()| Done::noting("This device is added."))
            },
        ),
        Route::json(
            "DELETE /api/devices/{device}",
            ChangeDevices,
            "Remove a device",
            |call, Nothing {}| {
                push::remove(&call.ctx, &call.store, call.actor, call.number("device")?)
                    .map(|()| Nothing {})
            },
        ),
        Route::json("POST /api/test-push", ChangeDevices, "Send every device a test", test),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::http) struct Devices {
    pub devices: Vec<Device>,
    pub public_key: String,
}

#[derive(Deserialize, JsonSchema)]
struct NewDevice {
    name: String,
    subscription: Subscription,
}

pub(in crate::http) fn list(call: &Call) -> Result<Devices> {
    Ok(Devices { devices: push::devices(&call.store)?, public_key: push::public_key(&call.store)? })
}

fn test(call: &Call, _: Nothing) -> Result<Done> {
    let message = Message {
        title: "dorkos".into(),
        body: "This is how you will hear that something waits for you.".into(),
        quiet: false,
    };
    Ok(Done::noting(format!(
        "Sent to {}.",
        crate::text::count(push::send(&call.ctx, &call.store, &message)?, "device")
    )))
}
