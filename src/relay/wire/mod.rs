//! Each service's own way of talking.

mod slack;
mod socket;
mod telegram;
pub mod webhook;

use std::time::Duration;

use anyhow::Result;
use jiff::SignedDuration;
use serde_json::Value;

use super::Link;
use super::outbox::Message;
use crate::context::Context;
use crate::spec::relay::AdapterType;
use crate::store::Store;

/// What a service calls a message that it has taken.
pub struct Receipt {
    pub chat: String,
    pub id: String,
}

/// Its words may hold a token until [`Link::hide`] has seen them.
#[derive(Debug)]
pub enum Trouble {
    Throttled(SignedDuration),
    /// The same request may work later.
    Passing(String),
    Refused(String),
}

impl std::fmt::Display for Trouble {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Throttled(wait) => write!(f, "it is rate limited for {wait:#}"),
            Self::Passing(why) | Self::Refused(why) => f.write_str(why),
        }
    }
}

impl std::error::Error for Trouble {}

impl Trouble {
    fn throttled(seconds: Option<i64>) -> Self {
        Self::Throttled(SignedDuration::from_secs(seconds.unwrap_or(30).clamp(1, 86_400)))
    }
}

/// What a listener needs of whoever runs it.
pub struct Ear<'a> {
    pub ctx: &'a Context,
    pub store: &'a Store,
    pub link: &'a Link,
    pub is_wanted: &'a dyn Fn() -> bool,
    /// Called when the service has answered, after storing whatever it brought.
    pub on_heard: &'a dyn Fn() -> Result<()>,
}

/// Follows no redirect, which would take a token or a signed message elsewhere.
pub fn client() -> ureq::Agent {
    crate::web::client()
        .max_redirects(0)
        .timeout_global(Some(Duration::from_secs(40)))
        .build()
        .into()
}

/// In UTF-16 units.
pub fn longest_text(kind: AdapterType) -> usize {
    match kind {
        AdapterType::Telegram => 4096,
        AdapterType::Slack => 3000,
        _ => usize::MAX,
    }
}

/// The gap that a service wants between two messages to one chat.
pub fn pace(kind: AdapterType, chat: &str) -> SignedDuration {
    SignedDuration::from_secs(match kind {
        // A group takes 20 a minute.
        AdapterType::Telegram if chat.starts_with('-') => 3,
        AdapterType::Telegram | AdapterType::Slack => 1,
        _ => 0,
    })
}

pub fn send(
    ctx: &Context,
    client: &ureq::Agent,
    link: &Link,
    message: &Message,
    replaces: Option<&Receipt>,
) -> Result<Receipt, Trouble> {
    match link.kind {
        AdapterType::Telegram => telegram::Bot::new(ctx, client, link).send(message, replaces),
        AdapterType::Slack => slack::App::new(ctx, client, link).send(message, replaces),
        _ => webhook::send(ctx, client, link, message, replaces),
    }
}

/// Stores what a chat app brings, until it is no longer wanted or the connection ends.
pub fn listen(ear: &Ear<'_>, client: &ureq::Agent) -> Result<()> {
    match ear.link.kind {
        AdapterType::Telegram => telegram::Bot::new(ear.ctx, client, ear.link).listen(ear),
        _ => slack::App::new(ear.ctx, client, ear.link).listen(ear),
    }
}

/// From the process's own environment and no `.env`, since tokens are sent there.
fn api_address(ctx: &Context, variable: &str, usual: &str) -> String {
    ctx.settings.inputs.env.get(variable).unwrap_or(usual).trim_end_matches('/').into()
}

struct Answer {
    status: u16,
    retry_after: Option<i64>,
    /// Null if it is not JSON.
    body: Value,
}

fn post(
    client: &ureq::Agent,
    url: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Result<Answer, Trouble> {
    let request = client.post(url).header("content-type", "application/json; charset=utf-8");
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let unreachable = |error| match error {
        // Its words would repeat the address.
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
            Trouble::Passing("its address or a header is malformed".into())
        }
        error => Trouble::Passing(format!("it cannot be reached: {error}")),
    };
    let mut response = request.send(body).map_err(unreachable)?;
    let retry_after = response.headers().get("retry-after").and_then(|value| {
        let (value, dates) = (value.to_str().ok()?, jiff::fmt::rfc2822::DateTimeParser::new());
        let sent = || dates.parse_timestamp(response.headers().get("date")?.as_bytes()).ok();
        value
            .parse()
            .ok()
            .or_else(|| Some(dates.parse_timestamp(value).ok()?.as_second() - sent()?.as_second()))
    });
    let bytes = response.body_mut().read_to_vec().unwrap_or_default();
    Ok(Answer {
        status: response.status().as_u16(),
        retry_after,
        body: serde_json::from_slice(&bytes).unwrap_or_default(),
    })
}

/// An id or a text, whichever way the service writes it.
fn word(value: &Value) -> Option<String> {
    value.as_str().map(Into::into).or_else(|| value.as_i64().map(|number| number.to_string()))
}
