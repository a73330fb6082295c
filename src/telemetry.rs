//! Anonymous counts and crash reports. Every payload is made in this file, and none is sent until the
//! person has turned its channel on and given an address.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::context::Context;
use crate::policy::{self, Actor, Operation};
use crate::source::files::{self, Mode};
use crate::spec::agent::RuntimeId;
use crate::spec::words;
use crate::store::Store;

pub const NOTICE: &str = "dorkos sends nothing about your use of it. If you choose, it can send a daily heartbeat and install \
    counts, and crash reports apart from those; `dorkos telemetry status` shows exactly what";
const FOLDER: &str = "telemetry";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const DAY: SignedDuration = SignedDuration::from_hours(24);
const RETRY: SignedDuration = SignedDuration::from_hours(1);
const MOST_QUEUED: usize = 100;

words! {
    Channel { Heartbeat = "heartbeat", Install = "install", Crash = "crash" }
}

impl Channel {
    fn key(self) -> &'static str {
        if self == Self::Crash { "errorReporting" } else { self.as_str() }
    }

    fn is_chosen(self, ctx: &Context) -> bool {
        let chosen = &ctx.config().telemetry;
        chosen.user_has_decided
            && [chosen.heartbeat, chosen.install, chosen.error_reporting][self as usize]
    }

    pub fn is_sent(self, ctx: &Context) -> bool {
        self.is_chosen(ctx) && why_silent(ctx).is_none()
    }
}

/// What keeps everything from being sent, whatever is chosen.
fn why_silent(ctx: &Context) -> Option<String> {
    let is_set = |name: &&str| {
        ctx.env()
            .get(name)
            .is_some_and(|value| crate::spec::schema::switch(value.trim()) != Some(false))
    };
    let forbidden = ["DO_NOT_TRACK", "DORKOS_TELEMETRY_DISABLED"]
        .into_iter()
        .find(is_set)
        .map(|name| format!("{name} is set here; in the home folder's .env it holds for every command and the daemon"));
    forbidden.or(ctx
        .config()
        .telemetry
        .url
        .is_none()
        .then(|| "no address is given in telemetry.url".into()))
}

/// As Node names it, which is what collectors expect.
pub fn platform() -> &'static str {
    if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS }
}

fn os() -> String {
    format!(
        "{}-{}",
        platform(),
        std::env::consts::ARCH.replace("x86_64", "x64").replace("aarch64", "arm64")
    )
}

/// Random, and made when it is first needed.
fn instance_id(ctx: &Context) -> Result<String> {
    let path = ctx.home.private_folder(FOLDER)?.join("id");
    files::create(&path, Mode::Private, &crate::secret::generate()?)?;
    Ok(files::read_text(&path)?.unwrap_or_default())
}

fn heartbeat(ctx: &Context, store: &Store) -> Result<Value> {
    let runtimes: Vec<_> = RuntimeId::ALL
        .iter()
        .filter(|runtime| crate::runtime::locate(ctx, **runtime).is_ok())
        .collect();
    let tasks: Option<u32> =
        store.row("SELECT count(*) FROM tasks WHERE gone_at IS NULL", [], |row| row.get(0))?;
    Ok(json!({
        "instanceId": instance_id(ctx)?, "dorkosVersion": VERSION, "os": os(), "runtimesConfigured": runtimes,
        "tunnelEnabled": ctx.config().tunnel.enabled, "cloudLinked": ctx.config().cloud.instance_token.is_some(),
        "counts": {"agents": crate::mesh::Roster::load(ctx).0.len(), "tasks": tasks, "relayAdapters": crate::relay::Setup::load(ctx).adapters.len()},
    }))
}

fn install(name: Option<&str>, has_worked: bool, took: Duration) -> Result<Value> {
    let outcome = if has_worked { "success" } else { "failure" };
    Ok(
        json!({"packageName": name, "type": "plugin", "outcome": outcome, "durationMs": took.as_millis(), "installId": crate::secret::generate()?, "dorkosVersion": VERSION}),
    )
}

/// A panic's message could quote anything, and a library's whole path names whoever built it.
fn crash(file: &str, line: u32) -> Value {
    let names: Vec<_> = file.split('/').collect();
    let from =
        names.iter().rposition(|name| *name == "src").unwrap_or(names.len()).saturating_sub(1);
    json!({"dorkosVersion": VERSION, "os": os(), "location": format!("{}:{line}", names[from..].join("/"))})
}

fn queued(ctx: &Context) -> Vec<(PathBuf, Channel)> {
    let paths = std::fs::read_dir(ctx.home.root().join(FOLDER))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let channel = |path: &Path| path.extension()?.to_str()?.parse().ok();
    paths.filter_map(|path| channel(&path).map(|channel| (path, channel))).collect()
}

/// The daemon sends it, so that no command waits for that or fails on it.
fn queue(ctx: &Context, channel: Channel, payload: impl FnOnce() -> Result<Value>) {
    let write = || {
        files::write(
            &ctx.home.private_folder(FOLDER)?.join(format!("{}.{channel}", ulid::Ulid::generate())),
            Mode::Private,
            &payload()?.to_string(),
        )
    };
    if channel.is_sent(ctx) && queued(ctx).len() < MOST_QUEUED {
        let _ = write();
    }
}

/// `name` is given only for a plugin from a URL, since a folder's name is the person's own.
pub fn count_install(ctx: &Context, name: Option<&str>, has_worked: bool, took: Duration) {
    queue(ctx, Channel::Install, || install(name, has_worked, took));
}

pub fn report_crash(ctx: &Context, file: &str, line: u32) {
    queue(ctx, Channel::Crash, || Ok(crash(file, line)));
}

/// Returns when to be called again.
pub fn send_due(ctx: &Context, store: &Store) -> Result<Option<Timestamp>> {
    let attempt = |channel: Channel, payload: &dyn Fn() -> Result<Value>, pause: SignedDuration| {
        let name = format!("telemetry {channel}");
        let due = store
            .last_attempt(&name)?
            .map(|last| last.at + if last.fault.is_some() { RETRY } else { pause });
        if due.is_some_and(|due| due > ctx.now()) {
            return anyhow::Ok(false);
        }
        let url = format!(
            "{}/{channel}",
            ctx.config().telemetry.url.as_deref().unwrap_or_default().trim_end_matches('/')
        );
        let sent = crate::web::post_json(&url, None, &payload()?).and_then(|(status, _)| {
            ensure!((200..300).contains(&status), "it answered HTTP {status}");
            Ok(())
        });
        store.note_attempt(
            &name,
            ctx.now(),
            sent.as_ref().err().map(|error| format!("{error:#}")).as_deref(),
        )?;
        Ok(sent.is_ok())
    };
    if Channel::Heartbeat.is_sent(ctx) {
        attempt(Channel::Heartbeat, &|| heartbeat(ctx, store), DAY)?;
    }
    for (path, channel) in queued(ctx) {
        let payload =
            files::read_json::<Value>(&path).ok().flatten().filter(|_| channel.is_sent(ctx));
        if payload.map_or(Ok(true), |payload| {
            attempt(channel, &|| Ok(payload.clone()), SignedDuration::ZERO)
        })? {
            files::remove_tree(&path)?;
        }
    }
    Ok(Some(ctx.now() + RETRY))
}

/// Whether [`NOTICE`] is to be shown now, which it is once.
pub fn is_first_run(ctx: &Context, store: &Store) -> Result<bool> {
    let is_first = !ctx.config().telemetry.user_has_decided
        && store.last_attempt("telemetry notice")?.is_none();
    is_first
        .then(|| store.note_attempt("telemetry notice", ctx.now(), None))
        .transpose()
        .map(|_| is_first)
}

/// What is switched off also loses whatever it had not sent yet.
pub fn choose(ctx: &Context, actor: Actor, channels: &[Channel], is_on: bool) -> Result<()> {
    actor.require(Operation::ChangeSharing)?;
    let names: Vec<_> = channels.iter().map(|channel| channel.as_str()).collect();
    policy::config::change(
        ctx,
        actor,
        [
            "telemetry",
            &format!("switched {}: {}", if is_on { "on" } else { "off" }, names.join(", ")),
        ],
        |file| {
            policy::config::begin_telemetry_choice(file)?;
            channels
                .iter()
                .try_for_each(|channel| file.set(&["telemetry", channel.key()], &is_on.into()))
        },
    )?;
    let mut dropped =
        queued(ctx).into_iter().filter(|(_, channel)| !is_on && channels.contains(channel));
    Ok(dropped.try_for_each(|(path, _)| files::remove_tree(&path))?)
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Telemetry")]
pub struct Status {
    /// Why nothing is sent, whatever is chosen.
    pub silenced: Option<String>,
    pub channels: Vec<ChannelStatus>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChannelStatus {
    pub channel: Channel,
    pub is_on: bool,
    /// The heartbeat as it would go now. For the others, an example.
    pub payload: Value,
    /// What waits to be sent.
    pub queued: Vec<Value>,
    pub fault: Option<String>,
}

impl Status {
    pub fn of(ctx: &Context, store: &Store) -> Result<Self> {
        let payloads = [
            heartbeat(ctx, store)?,
            install(Some("example"), true, Duration::from_secs(1))?,
            crash(file!(), line!()),
        ];
        let status = |(channel, payload): (&Channel, _)| {
            let waiting = queued(ctx)
                .into_iter()
                .filter(|(_, own)| own == channel)
                .filter_map(|(path, _)| files::read_json(&path).ok()?);
            let fault =
                store.last_attempt(&format!("telemetry {channel}"))?.and_then(|last| last.fault);
            Ok(ChannelStatus {
                channel: *channel,
                is_on: channel.is_chosen(ctx),
                payload,
                queued: waiting.collect(),
                fault,
            })
        };
        Ok(Self {
            silenced: why_silent(ctx),
            channels: Channel::ALL.iter().zip(payloads).map(status).collect::<Result<_>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_names_no_folder_of_the_person_who_built_it() {
        let location = |file| crash(file, 7)["location"].take();
        assert_eq!(
            location("/home/ann/.cargo/registry/src/index/jiff-1.1.1/src/tz/mod.rs"),
            "jiff-1.1.1/src/tz/mod.rs:7"
        );
        assert_eq!(location("src/flow/tick.rs"), "src/flow/tick.rs:7");
        assert_eq!(location("/home/ann/out/made.rs"), "made.rs:7");
    }
}
