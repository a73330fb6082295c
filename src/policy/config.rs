//! Changing settings, with the checks that depend on who asks.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::audit::{self, Who};
use super::{Actor, Operation, trust};
use super::{login, standing};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::settings::edit::{self, Key};
use crate::source::json_edit::JsonFile;
use crate::spec::agent::RuntimeId;
use crate::spec::config::{self, TrustStop};
use crate::store::Store;
use crate::text::Digest;

const ACKNOWLEDGED_AT: &[&str] = &["ui", "autonomyAcknowledgedAt"];
const PRESET: &[&str] = &["permissions", "preset"];
const TELEMETRY_DECIDED: &[&str] = &["telemetry", "userHasDecided"];
const LOGIN: &[&str] = &["auth", "enabled"];
const STANDING: &[&str] = &["approvals", "standingGrants"];
const NEED_LOGIN: [&[&str]; 3] = [&["server", "lanAccess"], &["tunnel", "enabled"], STANDING];
const TRUST_STOPS: &[(&[&str], Option<RuntimeId>)] = &[
    (&["runtimes", "defaultTrustStop"], None),
    (&["runtimes", "claudeCode", "defaultTrustStop"], Some(RuntimeId::ClaudeCode)),
    (&["runtimes", "codex", "defaultTrustStop"], Some(RuntimeId::Codex)),
    (&["runtimes", "opencode", "defaultTrustStop"], Some(RuntimeId::OpenCode)),
];

/// What it is to write this value at a dotted key, known to us or not.
pub fn operation(dotted: &str, value: Option<&Value>) -> Operation {
    let closes_a_door = dotted == "remoteAccess.enabled" && value == Some(&Value::Bool(false));
    if config::is_operator_only(&format!("/{}", dotted.replace('.', "/"))) && !closes_a_door {
        Operation::ChangeProtectedSetting
    } else {
        Operation::ChangeOrdinarySetting
    }
}

/// Changes config.json, and audits that. Returns whether the file changed.
pub fn change(
    ctx: &Context,
    actor: Actor,
    [subject, detail]: [&str; 2],
    change: impl FnOnce(&mut JsonFile) -> Result<()>,
) -> Result<bool> {
    change_if_seen(ctx, actor, [subject, detail], None, |file, _| change(file))
}

/// The same for what dorkos has to change by itself.
pub fn change_unasked(
    ctx: &Context,
    [subject, detail]: [&str; 2],
    change: impl FnOnce(&mut JsonFile) -> Result<()>,
) -> Result<()> {
    let store = Store::open(ctx)?;
    store.atomically(|| match edit::change(&ctx.home, None, change)? {
        true => audit::append_settings(ctx, &store, &audit::Role::Dorkos.into(), subject, detail),
        false => Ok(()),
    })
}

fn change_if_seen(
    ctx: &Context,
    actor: Actor,
    told: [&str; 2],
    seen: Option<&Digest>,
    change: impl FnOnce(&mut JsonFile, &Store) -> Result<()>,
) -> Result<bool> {
    audited(ctx, actor, told, |store| {
        edit::change(&ctx.home, seen, |file| change(file, store)).map(|changed| (changed, changed))
    })
}

/// `work` says whether it changed anything. The database stays locked meanwhile, so that a daemon
/// which sees the file change also sees who changed it.
fn audited<T>(
    ctx: &Context,
    actor: Actor,
    [subject, detail]: [&str; 2],
    work: impl FnOnce(&Store) -> Result<(bool, T)>,
) -> Result<T> {
    let store = Store::open(ctx)?;
    store.atomically(|| {
        standing::end_if_unwatched(ctx, &store)?;
        let (changed, result) = work(&store)?;
        standing::follow_settings(ctx, &store)?;
        if changed {
            audit::append_settings(ctx, &store, &Who::of(ctx, &store, actor)?, subject, detail)?;
        }
        Ok(result)
    })
}

/// The defaults in the file at which nobody is asked.
fn unasked_stops(file: &JsonFile) -> Vec<(&'static [&'static str], TrustStop)> {
    let stop = |(key, runtime): &(&'static [&'static str], _)| {
        let stop = file.get(key)?.as_str()?.parse().ok()?;
        trust::never_asks(stop, *runtime).then_some((*key, stop))
    };
    let is_trusting = file
        .get(PRESET)
        .and_then(|word| word.as_str()?.parse().ok())
        .is_some_and(config::Preset::is_trusting);
    TRUST_STOPS
        .iter()
        .filter_map(stop)
        .chain(is_trusting.then_some((PRESET, TrustStop::Autonomy)))
        .collect()
}

fn is_on(file: &JsonFile, key: &[&str]) -> bool {
    file.get(key) == Some(true.into())
}

/// Notes that the person is choosing. What another version wrote there as its defaults was never chosen, and goes.
pub fn begin_telemetry_choice(file: &mut JsonFile) -> Result<()> {
    if !is_on(file, TELEMETRY_DECIDED) {
        ["heartbeat", "install", "errorReporting"]
            .iter()
            .for_each(|channel| file.remove(&["telemetry", channel]));
    }
    file.set(TELEMETRY_DECIDED, &true.into())
}

/// Refuses to switch on what needs a login where there is none, and notes when standing permissions end.
fn follow_login(
    ctx: &Context,
    store: &Store,
    before: &JsonFile,
    file: &mut JsonFile,
) -> Result<()> {
    let has_login = is_on(file, LOGIN) && login::owner(store)?.is_some();
    if let Some(key) =
        NEED_LOGIN.iter().find(|key| !has_login && is_on(file, key) && !is_on(before, key))
    {
        refuse!("{} needs login to be on, with an owner; run `dorkos auth enable`", key.join("."));
    }
    let are_standing = |file: &JsonFile| is_on(file, LOGIN) && is_on(file, STANDING);
    if are_standing(before) && !are_standing(file) {
        file.set(&["approvals", "standingGrantsVoidBefore"], &format!("{:.3}", ctx.now()).into())?;
    }
    Ok(())
}

/// Sets a key, or with `None` puts it back to its default. With `seen`, only in the file that has
/// that digest. Returns whether the file changed.
pub fn set(
    ctx: &Context,
    actor: Actor,
    key: &Key<'_>,
    value: Option<&Value>,
    seen: Option<&Digest>,
) -> Result<bool> {
    let dotted = key.parts.join(".");
    actor.require(operation(&dotted, value))?;
    let detail = match value {
        Some(_) if config::holds_secret(&key.pointer) => format!("set to {}", crate::secret::MASK),
        Some(value) => format!("set to {}", crate::secret::masked(value)),
        None if key.parts == ACKNOWLEDGED_AT => {
            "reset, with the defaults and grants that it allowed".into()
        }
        None => "reset".into(),
    };
    change_if_seen(ctx, actor, [&dotted, &detail], seen, |file, store| {
        let unchanged = JsonFile::parse(&file.text())?;
        let is_acknowledged =
            |file: &JsonFile| file.get(ACKNOWLEDGED_AT).is_some_and(|at| !at.is_null());
        let (before, was_acknowledged) = (unasked_stops(&unchanged), is_acknowledged(&unchanged));
        if key.parts[0] == "telemetry"
            && value.is_some_and(Value::is_boolean)
            && key.parts != TELEMETRY_DECIDED
        {
            begin_telemetry_choice(file)?;
        }
        match value {
            Some(value) => file.set(&key.parts, value)?,
            None => file.remove(&key.parts),
        }
        if !is_acknowledged(file) {
            if let Some((_, stop)) =
                unasked_stops(file).into_iter().find(|stop| !before.contains(stop))
            {
                return trust::refuse_unacknowledged(stop);
            }
            // The acknowledgement is what allowed those defaults, so they go with it.
            if was_acknowledged {
                unasked_stops(file).into_iter().for_each(|(key, _)| file.remove(key));
            }
        }
        follow_login(ctx, store, &unchanged, file)
    })
}

pub fn acknowledge_autonomy(ctx: &Context, actor: Actor) -> Result<()> {
    actor.require(Operation::AcknowledgeAutonomy)?;
    let now = format!("{:.0}", ctx.now()).into();
    change(ctx, actor, ["ui.autonomyAcknowledgedAt", "acknowledged Full autonomy"], |file| {
        file.set(ACKNOWLEDGED_AT, &now)
    })
    .map(drop)
}

/// Saves the answer to the profile question, so that it is not asked again.
pub fn record_roles(ctx: &Context, actor: Actor, answer: &str) -> Result<()> {
    let roles: Vec<_> = answer
        .split(',')
        .map(|role| crate::text::one_line(role, 60))
        .filter(|role| !role.is_empty())
        .take(10)
        .collect();
    change(ctx, actor, ["profile.roles", "answered"], |file| {
        file.set(&["profile", "roles"], &roles.into())?;
        file.set(&["profile", "rolePromptDismissedAt"], &format!("{:.0}", ctx.now()).into())
    })
    .map(drop)
}

pub fn reset_all(ctx: &Context, actor: Actor) -> Result<(PathBuf, bool)> {
    actor.require(Operation::ChangeProtectedSetting)?;
    audited(ctx, actor, ["all settings", "reset"], |_| {
        edit::reset_all(ctx).map(|reset| (true, reset))
    })
}
