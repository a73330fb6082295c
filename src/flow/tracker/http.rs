//! Requests to a tracker: with ETags, retries, and patience for its rate limits.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;
use serde_json::Value;
use ureq::http::{HeaderMap, Method, Request};

use crate::context::Context;
use crate::flow::clock;
use crate::source::Scope;
use crate::store::{Millis, Store};
use crate::text::{Digest, one_line};

/// How many entries to ask for in a page of a REST list.
pub const PAGE_SIZE: usize = 100;
const TRIES: u32 = 3;
/// A longer wait for a rate limit is left to a later tick.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_secs(10);
const LARGEST_BODY: u64 = 64 << 20;
/// Gives another address for the API, such as GitHub Enterprise's. No file can, since the token goes there.
const URL_VARIABLE: &str = "FLOW_TRACKER_URL";

/// The tracker cannot be used just now, and may be later.
#[derive(Debug)]
pub struct Outage(pub String);

impl std::fmt::Display for Outage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Outage {}

pub struct Reply {
    pub status: u16,
    pub body: Value,
    /// The address of the next page.
    pub next: Option<String>,
}

/// What is particular to one service.
pub struct Service {
    pub name: &'static str,
    pub url: &'static str,
    pub headers: &'static [(&'static str, &'static str)],
    /// If this answer says to slow down, until when.
    pub limited_until: fn(u16, &HeaderMap, &Value, Timestamp) -> Option<Timestamp>,
}

pub struct Client<'a> {
    ctx: &'a Context,
    store: &'a Store,
    project: &'a Scope,
    service: &'static Service,
    agent: ureq::Agent,
    pub url: String,
    authorization: String,
}

pub fn header_number(headers: &HeaderMap, name: &str) -> Option<i64> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}

impl<'a> Client<'a> {
    pub fn new(
        ctx: &'a Context,
        store: &'a Store,
        project: &'a Scope,
        service: &'static Service,
        authorization: String,
    ) -> Self {
        // A renamed repository answers with a redirect.
        let config =
            crate::web::client().redirect_auth_headers(ureq::config::RedirectAuthHeaders::SameHost);
        let url = ctx.env().get(URL_VARIABLE).unwrap_or(service.url).trim_end_matches('/').into();
        Self { ctx, store, project, service, agent: config.build().into(), url, authorization }
    }

    /// A request that `is_repeatable` is tried again after a fault; any other might be done twice.
    pub fn send(
        &self,
        method: Method,
        url: &str,
        body: Option<&Value>,
        is_repeatable: bool,
    ) -> Result<Reply> {
        let name = self.service.name;
        let key = Digest::of(format!("{}\n{url}", self.authorization)).0;
        let sql = "SELECT etag, body, next FROM http_cache WHERE key = ?";
        let cached: Option<(String, String, Option<String>)> =
            self.store.row(sql, [&key], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
        let (cached, mut fault) = (cached.filter(|_| method == Method::GET), String::new());
        for attempt in 0..TRIES {
            self.wait_for_limit()?;
            let (status, headers, text) = match self.exchange(
                &method,
                url,
                body,
                cached.as_ref().map(|(etag, ..)| etag.as_str()),
            ) {
                Ok(answer) => answer,
                Err(error) => (0, HeaderMap::new(), format!("{error:#}")),
            };
            let body = serde_json::from_str(&text).unwrap_or_default();
            if let Some(until) =
                (self.service.limited_until)(status, &headers, &body, self.ctx.now())
            {
                fault = "its rate limit is spent".into();
                clock::set(self.store, self.project, clock::RATE_LIMIT, until, None)?;
                continue;
            }
            match (status, &cached) {
                (304, Some((_, text, next))) => {
                    return Ok(Reply {
                        status: 200,
                        body: serde_json::from_str(text)?,
                        next: next.clone(),
                    });
                }
                (0 | 500.., _) => fault = if status == 0 { text } else { format!("HTTP {status}") },
                // A proxy's or a portal's page must not pass for an empty answer.
                (200, _) if body.is_null() => fault = "its answer is not JSON".into(),
                _ => {
                    let next = next_page(&headers);
                    ensure!(
                        next.as_ref()
                            .is_none_or(|next| next.starts_with(&format!("{}/", self.url))),
                        "{name} gave a next page outside {}, where the token must not go",
                        self.url
                    );
                    // An ETag does not cover the links, so a full last page would hide any that came to follow it.
                    let may_gain_next = next.is_none()
                        && body.as_array().is_some_and(|page| page.len() >= PAGE_SIZE);
                    if let Some(etag) = headers
                        .get("etag")
                        .and_then(|etag| etag.to_str().ok())
                        .filter(|_| method == Method::GET && status == 200 && !may_gain_next)
                    {
                        let sql = "REPLACE INTO http_cache (key, etag, body, next, at) VALUES (?, ?, ?, ?, ?)";
                        self.store
                            .change(sql, params![key, etag, text, next, Millis(self.ctx.now())])?;
                    }
                    return Ok(Reply { status, body, next });
                }
            }
            if !is_repeatable || attempt + 1 == TRIES {
                break;
            }
            std::thread::sleep(Duration::from_millis(500 << attempt));
        }
        Err(Outage(format!("{name} cannot be reached: {}", one_line(&fault, 200))).into())
    }

    /// Asking again before the time is up can get an account blocked, so the time outlasts this process.
    fn wait_for_limit(&self) -> Result<()> {
        let Some((until, _)) = clock::get(self.store, self.project, clock::RATE_LIMIT)? else {
            return Ok(());
        };
        match until.duration_since(self.ctx.now()) {
            wait if wait > LONGEST_WAIT => {
                Err(Outage(format!("{}'s rate limit is spent until {until:.0}", self.service.name))
                    .into())
            }
            wait => {
                std::thread::sleep(wait.try_into().unwrap_or_default());
                Ok(())
            }
        }
    }

    fn exchange(
        &self,
        method: &Method,
        url: &str,
        body: Option<&Value>,
        etag: Option<&str>,
    ) -> Result<(u16, HeaderMap, String)> {
        let headers = [
            ("authorization", Some(self.authorization.as_str())),
            ("if-none-match", etag),
            ("content-type", body.map(|_| "application/json")),
        ];
        let headers = headers
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .chain(self.service.headers.iter().copied());
        let request = headers
            .fold(Request::builder().method(method).uri(url), |request, (name, value)| {
                request.header(name, value)
            });
        let response = match body {
            Some(body) => self.agent.run(request.body(body.to_string())?),
            None => self.agent.run(request.body(())?),
        };
        let (head, body) = response?.into_parts();
        Ok((
            head.status.as_u16(),
            head.headers,
            body.into_with_config().limit(LARGEST_BODY).read_to_string()?,
        ))
    }
}

fn next_page(headers: &HeaderMap) -> Option<String> {
    let link = headers
        .get("link")?
        .to_str()
        .ok()?
        .split('<')
        .find(|link| link.contains("rel=\"next\""))?;
    Some(link.split_once('>')?.0.into())
}

/// An answer that is still in use is simply fetched once more.
pub fn prune_cache(store: &Store, now: Timestamp) -> Result<()> {
    store
        .change(
            "DELETE FROM http_cache WHERE at < ?",
            [Millis(now - SignedDuration::from_hours(7 * 24))],
        )
        .map(drop)
}
