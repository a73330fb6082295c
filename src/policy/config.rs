//! Changing settings, with the checks that depend on who asks.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::Actor;
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::settings::edit::{self, Key};
use crate::source::json_edit::JsonFile;
use crate::spec::config;

const ACKNOWLEDGED_AT: &[&str] = &["ui", "autonomyAcknowledgedAt"];

const TRUST_STOPS: &[&[&str]] = &[
    &["runtimes", "defaultTrustStop"],
    &["runtimes", "claudeCode", "defaultTrustStop"],
    &["runtimes", "codex", "defaultTrustStop"],
    &["runtimes", "opencode", "defaultTrustStop"],
];

/// Sets a key, or with `None` puts it back to its default. Returns whether the file changed.
pub fn set(ctx: &Context, actor: Actor, key: &Key<'_>, value: Option<&Value>) -> Result<bool> {
    if config::is_operator_only(&key.pointer) {
        actor.require_person(&format!("change `{}`", key.parts.join(".")))?;
    }
    edit::change(&ctx.home, |file| {
        let full_stops = |file: &JsonFile| {
            TRUST_STOPS
                .iter()
                .filter(|stop| file.get(stop).is_some_and(|stop| stop == "autonomy"))
                .collect::<Vec<_>>()
        };
        let is_acknowledged =
            |file: &JsonFile| file.get(ACKNOWLEDGED_AT).is_some_and(|at| !at.is_null());
        let (full_before, was_acknowledged) = (full_stops(file), is_acknowledged(file));
        match value {
            Some(value) => file.set(&key.parts, value)?,
            None => file.remove(&key.parts),
        }
        if !is_acknowledged(file) {
            if full_stops(file).iter().any(|stop| !full_before.contains(stop)) {
                refuse!(
                    "Full autonomy needs your confirmation first; run `dorkos config acknowledge-autonomy`"
                );
            }
            // The acknowledgement is what allowed those defaults, so they go with it.
            if was_acknowledged {
                full_stops(file).into_iter().for_each(|stop| file.remove(stop));
            }
        }
        Ok(())
    })
}

pub fn acknowledge_autonomy(ctx: &Context, actor: Actor) -> Result<()> {
    actor.require_person("acknowledge Full autonomy")?;
    edit::change(&ctx.home, |file| file.set(ACKNOWLEDGED_AT, &format!("{:.0}", ctx.now()).into()))
        .map(drop)
}

/// Saves the answer to the profile question, so that it is not asked again.
pub fn record_roles(ctx: &Context, answer: &str) -> Result<()> {
    let roles: Vec<_> = answer
        .split(',')
        .map(|role| crate::text::one_line(role, 60))
        .filter(|role| !role.is_empty())
        .take(10)
        .collect();
    edit::change(&ctx.home, |file| {
        file.set(&["profile", "roles"], &roles.into())?;
        file.set(&["profile", "rolePromptDismissedAt"], &format!("{:.0}", ctx.now()).into())
    })
    .map(drop)
}

pub fn reset_all(ctx: &Context, actor: Actor) -> Result<(PathBuf, bool)> {
    actor.require_person("reset all settings")?;
    edit::reset_all(ctx)
}
