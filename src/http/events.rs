//! The one stream of server-sent events that keeps a page live.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::gate::Knock;
use super::route::Call;
use crate::agent::chat;
use crate::daemon::Handle;
use crate::runtime::transcript;
use crate::schedule::runs::RunId;
use crate::store::Store;

/// How often a transcript is looked at, and the least time between two pulses.
const TICK: Duration = Duration::from_millis(80);
const NEEDS_NAMED: usize = 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Following {
    /// Also send what this run adds to its transcript.
    run: Option<i64>,
    /// The same for a chat, with the text that its agent is writing.
    chat: Option<i64>,
    /// The byte of the transcript to begin at.
    #[serde(default)]
    from: u64,
}

struct Follower {
    daemon: Handle,
    knock: Knock,
    store: Store,
    transcript: Option<PathBuf>,
    following: Following,
    partial: String,
}

impl Follower {
    /// Fails once the visitor would no longer be let in, which ends the stream.
    fn pulse(&self) -> Result<Event> {
        let ctx = self.daemon.ctx();
        let actor = self.knock.admit(&ctx, &self.store, &self.daemon)?.context("signed out")?;
        let needs = self.daemon.needs()?;
        let pressing = || needs.iter().filter(|need| need.is_pressing() && need.is_shown_to(actor));
        let named = pressing()
            .take(NEEDS_NAMED)
            .map(|need| need.blocked())
            .map(|need| json!({"key": need.key, "title": need.title}));
        let pulse = json!({
            "count": pressing().count(),
            "needs": named.collect::<Vec<_>>(),
            "turnsEnded": self.daemon.chats.turns_ended(),
            "notifications": ctx.config().notifications,
        });
        Ok(Event::default().event("pulse").data(pulse.to_string()))
    }

    fn news(&mut self) -> Result<Option<Event>> {
        let Some(folder) = &self.transcript else { return Ok(None) };
        let (events, next) = transcript::read_from(folder, self.following.from)?;
        let partial =
            self.following.chat.map(|id| self.daemon.chats.moment(id).partial).unwrap_or_default();
        if next == self.following.from && partial == self.partial {
            return Ok(None);
        }
        let html = super::pages::transcript::events(&events).into_string();
        let news = json!({"events": events, "html": html, "partial": partial, "next": next});
        (self.following.from, self.partial) = (next, partial);
        Ok(Some(Event::default().event("transcript").data(news.to_string())))
    }
}

pub(super) fn stream(call: &Call) -> Result<Response> {
    let following: Following = call.query()?;
    let of_run = following.run.map(|id| call.ctx.home.root().join(RunId(id).folder()));
    let transcript = of_run.or(following.chat.map(|id| chat::records(&call.ctx, id)));
    let (daemon, knock) = (call.daemon.clone(), call.knock.clone());
    let mut changes = daemon.changes();
    changes.mark_changed();
    let follower = Follower {
        daemon,
        knock,
        store: Store::open(&call.ctx)?,
        transcript,
        following,
        partial: String::new(),
    };
    let batches = stream::unfold(
        (follower, changes, Duration::ZERO),
        async |(mut follower, mut changes, pause)| {
            tokio::time::sleep(pause).await;
            let has_changed = if follower.transcript.is_some() && !changes.has_changed().ok()? {
                false
            } else {
                changes.changed().await.is_ok()
            };
            if !has_changed && follower.transcript.is_none() {
                return None;
            }
            let look = move || {
                anyhow::Ok((
                    [has_changed.then(|| follower.pulse()).transpose()?, follower.news()?],
                    follower,
                ))
            };
            let (events, follower) = tokio::task::spawn_blocking(look).await.ok()?.ok()?;
            Some((stream::iter(events.into_iter().flatten()), (follower, changes, TICK)))
        },
    );
    Ok(Sse::new(batches.flatten().map(Ok::<_, std::convert::Infallible>))
        .keep_alive(KeepAlive::default())
        .into_response())
}
