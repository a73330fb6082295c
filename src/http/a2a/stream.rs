//! Follows a task to its end, holding no thread while it waits.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context as _, Result};
use axum::body::Body;
use axum::http::header;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use super::rpc;
use crate::a2a::{Caller, Task};
use crate::daemon::Handle;
use crate::http::route::Call;
use crate::store::Store;

const TICK: Duration = Duration::from_millis(50);

pub(super) struct Follower {
    daemon: Handle,
    store: Store,
    caller: Caller,
    /// As the caller has last been told of it.
    task: Task,
    words: String,
    request: Value,
    with_history: bool,
}

impl Follower {
    pub(super) fn new(
        call: &Call,
        caller: Caller,
        task: Task,
        request: Value,
        with_history: bool,
    ) -> Result<Self> {
        Ok(Self {
            daemon: call.daemon.clone(),
            store: Store::open(&call.ctx)?,
            caller,
            task,
            words: String::new(),
            request,
            with_history,
        })
    }

    /// The updates since the last look. Fails once the caller would no longer be let in.
    fn look(&mut self) -> Result<Vec<Value>> {
        let ctx = self.daemon.ctx();
        anyhow::ensure!(self.caller.is_welcome(&ctx, &self.store)?, "the key no longer counts");
        let now = self.task.again(&self.store)?.context("the task is gone")?;
        let (words, has_ended, mut updates) =
            (now.words(&ctx, &self.daemon.chats), now.has_ended(), Vec::new());
        if !words.is_empty() && (words != self.words || has_ended) {
            // A new text of the agent's takes the place of the last, so the artifact ends as its last words.
            let more = words.strip_prefix(&self.words).filter(|_| !self.words.is_empty());
            let artifact = Task::artifact(more.unwrap_or(&words));
            updates.push(json!({"artifactUpdate": {"taskId": now.id(), "contextId": now.context(), "artifact": artifact, "append": more.is_some(), "lastChunk": has_ended}}));
            self.words = words;
        }
        if now.status() != self.task.status() {
            let update = json!({"statusUpdate": {"taskId": now.id(), "contextId": now.context(), "status": now.status()}});
            updates.insert(if has_ended { updates.len() } else { 0 }, update);
        }
        self.task = now;
        Ok(updates)
    }

    /// What `tell` makes of each look, until the task has ended.
    fn looks(self, tell: fn(&Self, Vec<Value>) -> Vec<Value>) -> impl Stream<Item = String> {
        let next = async move |mut follower: Self| {
            if follower.task.has_ended() {
                return None;
            }
            tokio::time::sleep(TICK).await;
            let look = move || follower.look().map(|updates| (tell(&follower, updates), follower));
            let (told, follower) = tokio::task::spawn_blocking(look).await.ok()?.ok()?;
            let lines: Vec<_> = told
                .iter()
                .map(|result| rpc::result(&follower.request, result).to_string())
                .collect();
            Some((stream::iter(lines), follower))
        };
        stream::unfold(self, move |follower| async move { next(follower).await }).flatten()
    }

    fn whole(&self) -> Value {
        json!({"task": self.task.to_json(self.with_history)})
    }

    pub(super) fn into_events(self) -> Response {
        let first = rpc::result(&self.request, &self.whole()).to_string();
        let lines = stream::iter([first]).chain(self.looks(|_, updates| updates));
        Sse::new(lines.map(|line| Ok::<_, Infallible>(Event::default().data(line))))
            .keep_alive(KeepAlive::default())
            .into_response()
    }

    pub(super) fn until_done(self) -> Response {
        let last = self.looks(|follower, _| {
            follower.task.has_ended().then(|| follower.whole()).into_iter().collect()
        });
        (
            [(header::CONTENT_TYPE, "application/json")],
            Body::from_stream(last.map(Ok::<_, Infallible>)),
        )
            .into_response()
    }
}
