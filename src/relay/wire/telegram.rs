//! Telegram's Bot API, by long polling.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Ear, Receipt, Trouble, word};
use crate::context::Context;
use crate::relay::inbox::{self, Incoming};
use crate::relay::outbox::Message;
use crate::relay::{Link, links};

const POLL_SECONDS: u32 = 25;

pub(super) struct Bot<'a> {
    client: &'a ureq::Agent,
    /// With the token in it.
    address: String,
}

impl<'a> Bot<'a> {
    pub(super) fn new(ctx: &Context, client: &'a ureq::Agent, link: &Link) -> Self {
        let api = super::api_address(ctx, "DORKOS_TELEGRAM_API_URL", "https://api.telegram.org");
        Self { client, address: format!("{api}/bot{}", link.config.token.0) }
    }

    fn call(&self, method: &str, input: &Value) -> Result<Value, Trouble> {
        let mut answer = super::post(
            self.client,
            &format!("{}/{method}", self.address),
            &[],
            &input.to_string(),
        )?;
        let why = format!(
            "Telegram answered {} to {method}: {}",
            answer.status,
            answer.body["description"].as_str().unwrap_or("no reason")
        );
        match answer.status {
            200 if answer.body["ok"] == true => Ok(answer.body["result"].take()),
            429 => Err(Trouble::throttled(
                answer.body["parameters"]["retry_after"].as_i64().or(answer.retry_after),
            )),
            400 | 403 => Err(Trouble::Refused(why)),
            // A wrong token is among these, since it can be mended.
            _ => Err(Trouble::Passing(why)),
        }
    }

    /// With no `parse_mode`, the text is shown as it is.
    pub(super) fn send(
        &self,
        message: &Message,
        replaces: Option<&Receipt>,
    ) -> Result<Receipt, Trouble> {
        let mut input = json!({"chat_id": message.chat, "text": message.text, "link_preview_options": {"is_disabled": true}});
        if let Some(Receipt { chat, id }) = replaces {
            input["message_id"] = json!(id.parse::<i64>().ok());
            input["reply_markup"] = json!({"inline_keyboard": []});
            return match self.call("editMessageText", &input) {
                Err(trouble) if !trouble.to_string().contains("message is not modified") => {
                    Err(trouble)
                }
                _ => Ok(Receipt { chat: chat.clone(), id: id.clone() }),
            };
        }
        if !message.buttons.is_empty() {
            let row = message
                .buttons
                .iter()
                .map(|button| json!({"text": button.label, "callback_data": button.value}));
            input["reply_markup"] = json!({"inline_keyboard": [row.collect::<Value>()]});
        }
        if let Some(topic) = &message.thread {
            input["message_thread_id"] = json!(topic.parse::<i64>().ok());
        }
        let sent = self.call("sendMessage", &input)?;
        Ok(Receipt {
            chat: word(&sent["chat"]["id"]).unwrap_or_default(),
            id: word(&sent["message_id"]).unwrap_or_default(),
        })
    }

    pub(super) fn listen(
        &self,
        Ear { ctx, store, link, is_wanted, on_heard }: &Ear<'_>,
    ) -> Result<()> {
        let me = self.call("getMe", &json!({}))?;
        // Another bot under the same adapter counts its updates anew.
        let prefix = format!("{}:", me["id"]);
        let mut seconds = 0;
        while is_wanted() {
            let cursor = links::get(store, &link.id)?.cursor;
            let offset = cursor
                .as_ref()
                .and_then(|cursor| cursor.strip_prefix(&prefix)?.parse().ok())
                .unwrap_or(0_i64);
            // The first does not wait, so that a connection is known to work at once.
            let timeout = std::mem::replace(&mut seconds, POLL_SECONDS);
            let input = json!({"offset": offset, "timeout": timeout, "allowed_updates": ["message", "callback_query"]});
            let updates = self.call("getUpdates", &input)?;
            let updates = updates.as_array().map_or(&[][..], Vec::as_slice);
            if !is_wanted() {
                break;
            }
            store.atomically(|| {
                for update in updates {
                    let mark = format!("{prefix}{}", update["update_id"]);
                    inbox::put(ctx, store, &link.id, &mark, read(update, &me).as_ref())?;
                }
                // Once it has been confirmed it is dropped: after a quiet week, ids start at random.
                let next = updates.iter().filter_map(|update| update["update_id"].as_i64()).max();
                links::set_cursor(
                    store,
                    &link.id,
                    next.map(|last| format!("{prefix}{}", last + 1)).as_deref(),
                )
            })?;
            on_heard()?;
            for id in updates.iter().filter_map(|update| update["callback_query"].get("id")) {
                // It only stops the button's spinner.
                let _ = self.call("answerCallbackQuery", &json!({"callback_query_id": id}));
            }
        }
        Ok(())
    }
}

/// `None` for what no person wrote or pressed.
fn read(update: &Value, me: &Value) -> Option<Incoming> {
    let (from, message, pressed) = match update.get("callback_query") {
        Some(press) => (&press["from"], &press["message"], Some(word(&press["data"])?)),
        None => (&update["message"]["from"], &update["message"], None),
    };
    let text = word(&message["text"]).or_else(|| word(&message["caption"])).unwrap_or_default();
    let handle = format!("@{}", me["username"].as_str()?.to_lowercase());
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let is_topic = message["is_topic_message"] == true;
    // Each message in a topic comes as a reply to the one that opened it.
    let answered =
        Some(&message["reply_to_message"]).filter(|old| old.get("forum_topic_created").is_none());
    (from["is_bot"] == false).then_some(())?;
    Some(Incoming {
        chat: word(&message["chat"]["id"])?,
        thread: word(&message["message_thread_id"]).filter(|_| is_topic),
        user: word(&from["id"])?,
        name: word(&from["username"]).or_else(|| word(&from["first_name"])).unwrap_or_default(),
        reply_to: answered.and_then(|old| word(&old["message_id"])),
        is_direct: message["chat"]["type"] == "private",
        mentions_us: text
            .to_lowercase()
            .split(&handle)
            .skip(1)
            .any(|after| !after.starts_with(is_name)),
        text: if pressed.is_some() { String::new() } else { text },
        pressed,
        hops: 0,
    })
}
