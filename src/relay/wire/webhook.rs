//! Webhooks, signed the same way in both directions: an HMAC-SHA256 of `TIMESTAMP.BODY`.

use anyhow::Result;
use ring::hmac;
use serde_json::{Value, json};

use super::{Receipt, Trouble, word};
use crate::context::Context;
use crate::flow::webhook::{Delivery, Reception};
use crate::relay::Link;
use crate::relay::inbox::{self, Incoming};
use crate::relay::outbox::Message;
use crate::spec::relay::{AdapterType, Secret};
use crate::store::Store;
use crate::text::{Digest, one_line, printable};

const FRESH_SECONDS: u64 = 300;

fn key(secret: &Secret) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, secret.0.as_bytes())
}

pub(super) fn send(
    ctx: &Context,
    client: &ureq::Agent,
    link: &Link,
    message: &Message,
    replaces: Option<&Receipt>,
) -> Result<Receipt, Trouble> {
    let outbound =
        link.config.outbound.as_ref().ok_or(Trouble::Refused("it has no `outbound`".into()))?;
    let (id, chat) = (message.id.to_string(), Some(&message.chat).filter(|chat| !chat.is_empty()));
    let body = json!({"id": id, "chatId": chat, "text": message.text, "hops": message.hops, "replaces": replaces.map(|old| &old.id)}).to_string();
    let (timestamp, nonce) =
        (ctx.now().as_second().to_string(), ulid::Ulid::generate().to_string());
    let signature =
        hex::encode(hmac::sign(&key(&outbound.secret), format!("{timestamp}.{body}").as_bytes()));
    let mut headers =
        vec![("x-signature", &*signature), ("x-timestamp", &*timestamp), ("x-nonce", &*nonce)];
    headers.extend(outbound.headers.iter().map(|(name, value)| (&**name, &*value.0)));
    let answer = super::post(client, &outbound.url.0, &headers, &body)?;
    let why = format!("the webhook answered {}", answer.status);
    match answer.status {
        200..300 => Ok(Receipt { chat: message.chat.clone(), id }),
        429 => Err(Trouble::throttled(answer.retry_after)),
        408 | 500.. => Err(Trouble::Passing(why)),
        _ => Err(Trouble::Refused(why)),
    }
}

/// What marks a delivery, if it is fresh and signed with one of the adapter's secrets.
fn marks_if_genuine(
    ctx: &Context,
    link: &Link,
    Delivery { header, body }: &Delivery<'_>,
) -> Option<[String; 2]> {
    let inbound = link.config.inbound.as_ref().filter(|_| link.kind == AdapterType::Webhook)?;
    let (timestamp, nonce) =
        (header("x-timestamp")?, header("x-nonce").filter(|nonce| !nonce.is_empty())?);
    let (signed, signature) =
        ([timestamp.as_bytes(), b".", body].concat(), hex::decode(header("x-signature")?).ok()?);
    let mut secrets = [&inbound.secret]
        .into_iter()
        .chain(&inbound.previous_secret)
        .filter(|secret| !secret.0.is_empty());
    let is_genuine = secrets.any(|secret| hmac::verify(&key(secret), &signed, &signature).is_ok());
    let is_fresh = ctx.now().as_second().abs_diff(timestamp.parse().ok()?) <= FRESH_SECONDS;
    // The nonce is not signed, so a replay could bring a new one.
    (is_genuine && is_fresh)
        .then(|| [Digest::of(signed).0, format!("nonce {}", Digest::of(nonce).0)])
}

pub fn receive(
    ctx: &Context,
    store: &Store,
    setup: &crate::relay::Setup,
    link: &Link,
    delivery: &Delivery<'_>,
) -> Result<Reception> {
    let Some([content, nonce]) = marks_if_genuine(ctx, link, delivery) else {
        return Ok(Reception::Refused);
    };
    let fields: Value = serde_json::from_slice(delivery.body).unwrap_or_default();
    let incoming = Incoming {
        chat: one_line(&printable(&word(&fields["chatId"]).unwrap_or_default()), 200),
        user: "webhook".into(),
        name: link
            .config
            .inbound
            .as_ref()
            .and_then(|inbound| inbound.subject.clone())
            .unwrap_or_default(),
        text: word(&fields["text"])
            .unwrap_or_else(|| String::from_utf8_lossy(delivery.body).into()),
        is_direct: true,
        hops: fields["hops"].as_u64().map_or(0, |hops| hops.try_into().unwrap_or(u32::MAX)),
        ..Incoming::default()
    };
    // Unlike a chat app, the sender can be told, and try again.
    if let Err(why) = crate::relay::turns::admit(setup, link, &incoming) {
        crate::diagnostic::refuse!("that reaches no agent: {why}");
    }
    store.atomically(|| {
        if inbox::has(store, &link.id, &nonce)?
            || !inbox::put(ctx, store, &link.id, &content, Some(&incoming))?
        {
            return Ok(Reception::Duplicate);
        }
        inbox::put(ctx, store, &link.id, &nonce, None).map(|_| Reception::Taken)
    })
}
