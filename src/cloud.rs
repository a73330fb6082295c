//! The link between this machine and an account in a cloud, made by device code (RFC 8628).

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::{self, Actor, Operation};
use crate::source::json_edit::JsonFile;
use crate::store::Store;
use crate::text::one_line;
use crate::web;

pub const CHECK_IN_EVERY: SignedDuration = SignedDuration::from_mins(15);
const CLIENT: &str = "dorkos-instance";
const ATTEMPT: &str = "cloud check-in";
const TOKEN: &[&str] = &["cloud", "instanceToken"];
const ACCOUNT: &[&str] = &["cloud", "linkedAccountLabel"];
const URL: &[&str] = &["cloud", "url"];

fn url(ctx: &Context) -> &str {
    let cloud = &ctx.config().cloud;
    let linked = cloud.url.as_deref().filter(|_| cloud.instance_token.is_some());
    linked
        .or(ctx.env().get("DORKOS_CLOUD_URL"))
        .or(cloud.url.as_deref())
        .unwrap_or("https://dorkos.ai")
        .trim_end_matches('/')
}

/// All that the cloud is told.
fn instance(ctx: &Context) -> Value {
    let name = ctx.config().cloud.instance_name.clone().or(sysinfo::System::host_name().ok());
    json!({"name": name, "platform": crate::telemetry::platform(), "dorkosVersion": env!("CARGO_PKG_VERSION")})
}

fn post(ctx: &Context, path: &str, token: Option<&str>, body: &Value) -> Result<(u16, Value)> {
    web::post_json(&format!("{}{path}", url(ctx)), token, body)
        .with_context(|| format!("cannot reach {}", url(ctx)))
}

/// What the person is to approve in a browser, on any device.
#[derive(Deserialize)]
pub struct Code {
    device_code: String,
    pub user_code: String,
    pub verification_uri: String,
    pub verification_uri_complete: Option<String>,
    expires_in: u32,
    interval: Option<u64>,
}

impl Code {
    pub fn ask(ctx: &Context, actor: Actor) -> Result<Self> {
        actor.require(Operation::ChangeSharing)?;
        if ctx.config().cloud.instance_token.is_some() {
            refuse!("this machine is linked already; `dorkos cloud logout` ends that");
        }
        let (status, answer) = post(
            ctx,
            "/api/auth/device/code",
            None,
            &json!({"client_id": CLIENT, "scope": instance(ctx).to_string()}),
        )?;
        Self::deserialize(answer)
            .ok()
            .with_context(|| format!("{} gave no code (HTTP {status})", url(ctx)))
    }

    /// Returns once the link is saved. `sleep` lets that much time pass.
    pub fn wait(&self, ctx: &Context, actor: Actor, mut sleep: impl FnMut(Duration)) -> Result<()> {
        let (ends, mut seconds) = (
            ctx.now() + SignedDuration::from_secs(self.expires_in.into()),
            self.interval.unwrap_or(5).clamp(1, 600),
        );
        let request = json!({"grant_type": "urn:ietf:params:oauth:grant-type:device_code", "device_code": self.device_code, "client_id": CLIENT});
        let token = loop {
            sleep(Duration::from_secs(seconds));
            let (status, answer) =
                post(ctx, "/api/auth/device/token", None, &request).unwrap_or((503, Value::Null));
            match (answer["access_token"].as_str(), answer["error"].as_str()) {
                (Some(token), _) if status == 200 => break token.to_owned(),
                (_, Some("access_denied")) => {
                    refuse!("the link was denied, and nothing has changed")
                }
                (_, error) if error == Some("expired_token") || ctx.now() >= ends => {
                    refuse!("the code has expired; run `dorkos cloud login` again")
                }
                (_, Some("authorization_pending")) => {}
                (_, Some("slow_down")) => seconds += 5,
                (_, None) if status == 429 || status >= 500 => {
                    seconds = (seconds * 2).min(seconds.max(60))
                }
                (_, error) => bail!(
                    "the cloud answered HTTP {status}: {}",
                    one_line(error.unwrap_or("no token"), 200)
                ),
            }
        };
        // One that the person made by hand may be readable by all.
        let _ = std::fs::set_permissions(
            ctx.home.config_file(),
            std::os::unix::fs::PermissionsExt::from_mode(0o600),
        );
        let link = |file: &mut JsonFile| {
            file.set(URL, &url(ctx).into()).and_then(|()| file.set(TOKEN, &token.into()))
        };
        policy::config::change(ctx, actor, ["cloud", &format!("linked to {}", url(ctx))], link)
            .map(drop)
    }
}

fn unlink(file: &mut JsonFile) -> Result<()> {
    [TOKEN, ACCOUNT, URL].into_iter().for_each(|key| file.remove(key));
    Ok(())
}

/// A link that the account has revoked is cleared. Any other failure is noted, and leaves it.
pub fn check_in(ctx: &Context, store: &Store) -> Result<()> {
    let Some(token) = &ctx.config().cloud.instance_token else { return Ok(()) };
    // The person may have linked anew meanwhile.
    let if_still_ours = |detail, change: &dyn Fn(&mut JsonFile) -> Result<()>| {
        policy::config::change_unasked(ctx, ["cloud", detail], |file| {
            if file.get(TOKEN) == Some(json!(token)) { change(file) } else { Ok(()) }
        })
    };
    let fault = match post(ctx, "/api/instances/heartbeat", Some(token), &instance(ctx)) {
        Ok((200..300, answer)) => {
            let account = answer["accountLabel"].as_str().map(|label| json!(one_line(label, 200)));
            account
                .map(|account| {
                    if_still_ours("named the linked account", &|file| file.set(ACCOUNT, &account))
                })
                .transpose()?;
            None
        }
        Ok((401, _)) => {
            if_still_ours("unlinked, since the account has revoked this machine", &unlink)?;
            Some("the account has revoked this machine".into())
        }
        Ok((status, _)) => Some(format!("the cloud answered HTTP {status}")),
        Err(error) => Some(format!("{error:#}")),
    };
    store.note_attempt(ATTEMPT, ctx.now(), fault.as_deref())
}

/// The link ends here in any case. Returns why the cloud could not be told.
pub fn logout(ctx: &Context, store: &Store, actor: Actor) -> Result<Option<String>> {
    actor.require(Operation::ChangeSharing)?;
    let Some(token) = &ctx.config().cloud.instance_token else {
        refuse!("this machine is not linked")
    };
    policy::config::change(ctx, actor, ["cloud", "unlinked"], unlink)?;
    store.forget_attempt(ATTEMPT)?;
    Ok(match post(ctx, "/api/instances/revoke", Some(token), &json!({})) {
        Ok((200..300 | 401, _)) => None,
        Ok((status, _)) => Some(format!("it answered HTTP {status}")),
        Err(error) => Some(format!("{error:#}")),
    })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "CloudLink")]
pub struct Status {
    pub linked: bool,
    pub url: String,
    pub account: Option<String>,
    #[schemars(with = "Option<String>")]
    pub checked_in_at: Option<Timestamp>,
    /// Why the last check-in failed.
    pub fault: Option<String>,
}

impl Status {
    pub fn of(ctx: &Context, store: &Store) -> Result<Self> {
        let (cloud, (checked_in_at, fault)) = (
            &ctx.config().cloud,
            store.last_attempt(ATTEMPT)?.map(|last| (last.at, last.fault)).unzip(),
        );
        Ok(Self {
            linked: cloud.instance_token.is_some(),
            url: url(ctx).into(),
            account: cloud.linked_account_label.clone(),
            checked_in_at,
            fault: fault.flatten(),
        })
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.linked, &self.fault) {
            (true, fault) => {
                write!(
                    f,
                    "This machine is linked to {} at {}.",
                    self.account.as_deref().unwrap_or("an account"),
                    self.url
                )?;
                fault.iter().try_for_each(|fault| write!(f, " The last check-in failed: {fault}."))
            }
            (false, Some(why)) => {
                write!(f, "This machine is not linked: {why}. `dorkos cloud login` links it again.")
            }
            (false, None) => {
                f.write_str("This machine is not linked. `dorkos cloud login` links it.")
            }
        }
    }
}
