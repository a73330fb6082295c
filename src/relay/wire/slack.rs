//! Slack's Web API, and its events by Socket Mode.

use anyhow::{Context as _, Result, bail};
use serde_json::{Value, json};

use super::socket::{Heard, Socket};
use super::{Ear, Receipt, Trouble, word};
use crate::context::Context;
use crate::relay::Link;
use crate::relay::inbox::{self, Incoming};
use crate::relay::outbox::Message;
use crate::text::one_line;

const API: &str = "https://slack.com/api";
/// Errors that time, or another token, may mend.
const PASSING: &[&str] = &[
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
    "invalid_auth",
    "not_authed",
    "token_expired",
    "token_revoked",
];
const ENTITIES: [(&str, &str); 3] = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")];

pub(super) struct App<'a> {
    client: &'a ureq::Agent,
    link: &'a Link,
    api: String,
}

impl<'a> App<'a> {
    pub(super) fn new(ctx: &Context, client: &'a ureq::Agent, link: &'a Link) -> Self {
        Self { client, link, api: super::api_address(ctx, "DORKOS_SLACK_API_URL", API) }
    }

    fn call(&self, method: &str, input: &Value) -> Result<Value, Trouble> {
        let config = &self.link.config;
        let token = if method.starts_with("apps.") { &config.app_token } else { &config.bot_token };
        let headers = [("authorization", &*format!("Bearer {}", token.0))];
        let answer = super::post(
            self.client,
            &format!("{}/{method}", self.api),
            &headers,
            &input.to_string(),
        )?;
        let error = answer.body["error"].as_str();
        let why = format!(
            "Slack answered {} to {method}",
            error.map_or(answer.status.to_string(), Into::into)
        );
        match (answer.status, error) {
            (200, _) if answer.body["ok"] == true => Ok(answer.body),
            (429, _) | (_, Some("ratelimited" | "rate_limited")) => {
                Err(Trouble::throttled(answer.retry_after))
            }
            (200, Some(error)) if !PASSING.contains(&error) => Err(Trouble::Refused(why)),
            _ => Err(Trouble::Passing(why)),
        }
    }

    /// A rich text's `text` element is shown as it is. The top-level text is only for notifications.
    pub(super) fn send(
        &self,
        message: &Message,
        replaces: Option<&Receipt>,
    ) -> Result<Receipt, Trouble> {
        let section = json!({"type": "rich_text_section", "elements": [{"type": "text", "text": message.text}]});
        let mut blocks = vec![json!({"type": "rich_text", "elements": [section]})];
        if !message.buttons.is_empty() {
            let buttons = message.buttons.iter().map(|button| {
                json!({"type": "button", "text": {"type": "plain_text", "text": button.label}, "action_id": button.value, "value": button.value})
            });
            blocks.push(json!({"type": "actions", "elements": buttons.collect::<Value>()}));
        }
        let preview = ENTITIES
            .iter()
            .fold(one_line(&message.text, 150), |text, (sign, entity)| text.replace(sign, entity));
        let mut input = json!({"channel": message.chat, "text": preview, "blocks": blocks, "parse": "none", "link_names": false});
        let sent = if let Some(Receipt { chat, id }) = replaces {
            (input["channel"], input["ts"]) = (json!(chat), json!(id));
            self.call("chat.update", &input)?
        } else {
            ["mrkdwn", "unfurl_links", "unfurl_media"]
                .into_iter()
                .for_each(|key| input[key] = false.into());
            message.thread.iter().for_each(|thread| input["thread_ts"] = json!(thread));
            self.call("chat.postMessage", &input)?
        };
        Ok(Receipt {
            chat: word(&sent["channel"]).unwrap_or_default(),
            id: word(&sent["ts"]).unwrap_or_default(),
        })
    }

    pub(super) fn listen(
        &self,
        Ear { ctx, store, link, is_wanted, on_heard }: &Ear<'_>,
    ) -> Result<()> {
        let me = word(&self.call("auth.test", &json!({}))?["user_id"])
            .context("Slack did not say who the bot is")?;
        let url = word(&self.call("apps.connections.open", &json!({}))?["url"]).unwrap_or_default();
        let mut socket = Socket::open(&url, self.api.starts_with("http://"))?;
        loop {
            let envelope: Value = match socket.read()? {
                // Slack brings again what is not acknowledged.
                _ if !is_wanted() => return Ok(()),
                Heard::Nothing => continue,
                Heard::Text(text) => serde_json::from_str(&text).unwrap_or_default(),
            };
            match (envelope["type"].as_str(), envelope["reason"].as_str()) {
                (Some("disconnect"), Some("link_disabled")) => {
                    bail!("Socket Mode has been switched off for this app")
                }
                (Some("disconnect"), _) => return Ok(()),
                _ => {}
            }
            if let Some((mark, incoming)) = read(&envelope["payload"], &me) {
                inbox::put(ctx, store, &link.id, &mark, Some(&incoming))?;
            }
            on_heard()?;
            if let Some(id) = envelope.get("envelope_id") {
                socket.send(&json!({"envelope_id": id}).to_string())?;
            }
        }
    }
}

/// With what marks it. `None` for what no person wrote or pressed.
fn read(payload: &Value, me: &str) -> Option<(String, Incoming)> {
    if payload["type"] == "block_actions" {
        let (action, user) = (&payload["actions"][0], &payload["user"]);
        let press = Incoming {
            chat: word(&payload["channel"]["id"])?,
            thread: word(&payload["message"]["thread_ts"]),
            user: word(&user["id"])?,
            name: word(&user["username"]).unwrap_or_default(),
            pressed: Some(word(&action["value"])?),
            ..Incoming::default()
        };
        return Some((format!("press {} {}", press.user, action["action_ts"]), press));
    }
    let event = &payload["event"];
    let is_written = matches!(event["type"].as_str()?, "message" | "app_mention")
        && matches!(event["subtype"].as_str(), None | Some("file_share" | "thread_broadcast"))
        && event["bot_id"].is_null()
        && event["user"] != me;
    is_written.then_some(())?;
    let (chat, ts, text) = (word(&event["channel"])?, word(&event["ts"])?, word(&event["text"])?);
    let (is_direct, parent) = (event["channel_type"] == "im", word(&event["thread_ts"]));
    // By the message and not the event, since a mention comes as two events.
    let mark = format!("{chat} {ts}");
    let incoming = Incoming {
        chat,
        thread: parent.clone().or((!is_direct).then_some(ts)),
        user: word(&event["user"])?,
        mentions_us: text.contains(&format!("<@{me}>")),
        text: ENTITIES.iter().rev().fold(text, |text, (sign, entity)| text.replace(entity, sign)),
        reply_to: parent,
        is_direct,
        ..Incoming::default()
    };
    Some((mark, incoming))
}
