//! Web push to the browsers that the person has added: RFC 8030, encrypted by 8291, signed by 8292.

use anyhow::{Context as _, Result, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use jiff::{SignedDuration, Timestamp};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use ureq::http::Uri;
use web_push_native::{Auth, WebPushBuilder, p256};

use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::audit::{self, Kind};
use crate::policy::{Actor, Operation, login};
use crate::store::{Millis, Store};
use crate::text::one_line;

/// As a browser's `PushSubscription` gives it.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Subscription {
    endpoint: String,
    keys: Keys,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Keys {
    p256dh: String,
    auth: String,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    pub id: i64,
    pub name: String,
    #[schemars(with = "String")]
    pub added_at: Timestamp,
    /// Why the last push did not reach it.
    pub fault: Option<String>,
    #[serde(skip)]
    subscription: Subscription,
}

/// What the service worker shows.
#[derive(Debug, Serialize)]
pub struct Message {
    pub title: String,
    pub body: String,
    /// Whether it only takes the place of an earlier one, without a sound.
    pub quiet: bool,
}

impl Subscription {
    fn address(&self) -> Option<Uri> {
        let uri: Uri = self.endpoint.parse().ok()?;
        let is_loopback = uri.host() == Some("127.0.0.1");
        (uri.scheme_str()? == "https" || is_loopback).then_some(uri)
    }

    fn builder(&self) -> Option<WebPushBuilder> {
        let decode = |text: &str| BASE64.decode(text.trim_end_matches('=')).ok();
        let key = p256::PublicKey::from_sec1_bytes(&decode(&self.keys.p256dh)?).ok()?;
        let auth: [u8; 16] = decode(&self.keys.auth)?.try_into().ok()?;
        Some(WebPushBuilder::new(self.address()?, key, Auth::from(auth)))
    }
}

/// Made when it is first needed.
fn signing_key(store: &Store) -> Result<EcdsaKeyPair> {
    let random = SystemRandom::new();
    let stored = || store.row("SELECT pkcs8 FROM push_key", [], |row| row.get::<_, Vec<u8>>(0));
    if stored()?.is_none() {
        let new = EcdsaKeyPair::generate_pkcs8(&ES256, &random)
            .map_err(|_| anyhow!("cannot make a key"))?;
        store.change("INSERT OR IGNORE INTO push_key VALUES (1, ?)", [new.as_ref()])?;
    }
    EcdsaKeyPair::from_pkcs8(&ES256, &stored()?.unwrap_or_default(), &random)
        .map_err(|error| anyhow!("the key for pushes is damaged: {error}"))
}

/// What a browser subscribes with.
pub fn public_key(store: &Store) -> Result<String> {
    Ok(BASE64.encode(signing_key(store)?.public_key()))
}

pub fn devices(store: &Store) -> Result<Vec<Device>> {
    store.rows("SELECT * FROM devices ORDER BY id", [], |row| {
        let keys = Keys { p256dh: row.get("public_key")?, auth: row.get("auth")? };
        Ok(Device {
            id: row.get("id")?,
            name: row.get("name")?,
            added_at: row.get::<_, Millis>("added_at")?.0,
            fault: row.get("fault")?,
            subscription: Subscription { endpoint: row.get("endpoint")?, keys },
        })
    })
}

pub fn add(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    name: &str,
    subscription: &Subscription,
) -> Result<()> {
    actor.require(Operation::ChangeDevices)?;
    if subscription.builder().is_none() {
        refuse!(
            "that is no push subscription: it needs an https endpoint and the browser's two keys"
        );
    }
    let (name, Subscription { endpoint, keys }) = (one_line(name, 60), subscription);
    let sql =
        "REPLACE INTO devices (name, endpoint, public_key, auth, added_at) VALUES (?, ?, ?, ?, ?)";
    store.change(sql, params![name, endpoint, keys.p256dh, keys.auth, Millis(ctx.now())])?;
    audit::append_for(ctx, store, actor, Kind::Setting, &format!("device {name}"), "added")
}

pub fn remove(ctx: &Context, store: &Store, actor: Actor, id: i64) -> Result<()> {
    actor.require(Operation::ChangeDevices)?;
    let sql = "DELETE FROM devices WHERE id = ? RETURNING name";
    let Some(name) = store.row(sql, [id], |row| row.get::<_, String>(0))? else {
        refuse!("there is no device {id}");
    };
    audit::append_for(ctx, store, actor, Kind::Setting, &format!("device {name}"), "removed")
}

/// Sends to every device, and returns how many took it. What failed stands on the device.
pub fn send(ctx: &Context, store: &Store, message: &Message) -> Result<usize> {
    let mut reached = 0;
    for device in devices(store)? {
        // Safari shows every push as a new one, so there a quiet one would be a second alert.
        let is_apples = device
            .subscription
            .address()
            .is_some_and(|uri| uri.host().is_some_and(|host| host.ends_with(".push.apple.com")));
        if message.quiet && is_apples {
            continue;
        }
        let fault = send_to(ctx, store, &device.subscription, message)
            .err()
            .map(|error| format!("{error:#}"));
        fault.iter().for_each(|fault| tracing::warn!("no push reached {}: {fault}", device.name));
        reached += usize::from(fault.is_none());
        store.change(
            "UPDATE devices SET fault = ?1 WHERE id = ?2 AND fault IS NOT ?1",
            params![fault, device.id],
        )?;
    }
    Ok(reached)
}

fn send_to(ctx: &Context, store: &Store, to: &Subscription, message: &Message) -> Result<()> {
    let hide = |text: &str, limit| one_line(&ctx.settings.secrets().hide_all(text), limit);
    let body = json!({"title": hide(&message.title, 100), "body": hide(&message.body, 400), "quiet": message.quiet});
    let mut request =
        to.builder().context("its subscription is damaged")?.build(body.to_string())?;
    let headers = [
        ("authorization", authorization(ctx, store, request.uri())?),
        // A push that is still on its way gives place to the next.
        ("topic", "needs-you".into()),
        ("urgency", if message.quiet { "low" } else { "high" }.into()),
    ];
    for (name, value) in headers {
        request.headers_mut().insert(name, value.try_into()?);
    }
    let agent: ureq::Agent = crate::web::client().max_redirects(0).build().into();
    match agent.run(request)?.status().as_u16() {
        200..300 => Ok(()),
        404 | 410 => bail!("its browser has ended the subscription; add it again"),
        status => bail!("its push service answered HTTP {status}"),
    }
}

fn authorization(ctx: &Context, store: &Store, endpoint: &Uri) -> Result<String> {
    let (scheme, authority) =
        endpoint.scheme().zip(endpoint.authority()).context("it has no address")?;
    // Apple refuses a contact that is not at a real domain, and no tunnel opens without an owner.
    let contact = format!("mailto:{}", login::owner(store)?.unwrap_or("nobody@example.org".into()));
    let expires = (ctx.now() + SignedDuration::from_hours(12)).as_second();
    let claims = json!({"aud": format!("{scheme}://{authority}"), "exp": expires, "sub": contact});
    let unsigned = [json!({"typ": "JWT", "alg": "ES256"}), claims]
        .map(|part| BASE64.encode(part.to_string()))
        .join(".");
    let key = signing_key(store)?;
    let signature =
        key.sign(&SystemRandom::new(), unsigned.as_bytes()).map_err(|_| anyhow!("cannot sign"))?;
    Ok(format!(
        "vapid t={unsigned}.{}, k={}",
        BASE64.encode(signature),
        BASE64.encode(key.public_key())
    ))
}
