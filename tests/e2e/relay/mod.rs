//! Relay, against stand-ins for the services on loopback.

mod answers;
mod delivery;
pub mod stand_in;
mod turns;

use dorkos::spec::agent::RuntimeId::ClaudeCode;
use dorkos::spec::relay::AdapterType::{self, Slack, Telegram, Webhook};
use serde_json::{Value, json};

use self::stand_in::Service;
use crate::model::{own_tool, project_on, shell};
use crate::support::api::Api;
use crate::support::{World, eventually, feed, find, wait_for};

macro_rules! on_both_apps {
    ($( $test:ident ),* $(,)?) => {$(
        mod $test {
            #[test]
            fn telegram() {
                super::$test(super::Telegram);
            }

            #[test]
            fn slack() {
                super::$test(super::Slack);
            }
        }
    )*};
}
use on_both_apps;

#[track_caller]
pub fn turned_away(world: &World, user: &str, reason: &str) {
    eventually(&format!("{user} is turned away: {reason}"), || {
        let listed = find(&world.json(&["relay", "list"])["turnedAway"], "userId", user);
        listed.is_some_and(|it| it["reason"].as_str().unwrap().contains(reason))
    });
}
