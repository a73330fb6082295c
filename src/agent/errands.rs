//! Turns that a message starts, where no person types them: in a room, from another agent, from outside.
//!
//! A feature queues an errand. When it is due, the daemon asks that feature for its [`Brief`], has
//! the agent take the turn in its conversation for that place, and hands the answer back.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;

use super::chat::{self, Surroundings};
use super::hosted::Chats;
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::{RUN_TOKEN, View, startup};
use crate::source::Scope;
use crate::spec::words;
use crate::store::{self, Millis, Store};

/// How many agents a message may pass through.
pub const MOST_HOPS: u32 = 5;
/// Each may take a gigabyte.
const MOST_AT_ONCE: u32 = 8;
const KEPT: SignedDuration = SignedDuration::from_hours(7 * 24);

words! {
    /// `agent` is another agent's message, `relay` and `a2a` one from outside, and `app` a notification.
    Cause { Room = "room", Agent = "agent", Relay = "relay", Welcome = "welcome", App = "app", A2a = "a2a" }

    Status { Queued = "queued", Running = "running", Answered = "answered", Failed = "failed" }
}

#[derive(Debug, Clone)]
pub struct Errand {
    /// 0 until it is queued.
    pub id: i64,
    /// The agent's folder.
    pub agent: PathBuf,
    pub cause: Cause,
    /// Which of the agent's conversations for that cause. Each takes one turn at a time.
    pub place: String,
    /// Whatever its feature needs to know of it.
    pub input: String,
    /// The same for all that follow from one message of a person's.
    pub chain: i64,
    /// 1 for the turn that the person's message starts.
    pub depth: u32,
    pub created_at: Timestamp,
    pub status: Status,
    /// The agent's answer, or why there is none.
    pub result: Option<String>,
    /// The conversation that it takes place in, once it has begun.
    pub chat: Option<i64>,
}

/// What the agent is told, and what it may do.
pub struct Brief {
    pub message: String,
    pub surroundings: Surroundings,
    /// After this long, the turn is stopped.
    pub patience: Duration,
}

impl Errand {
    /// The first of a chain.
    pub fn new(
        ctx: &Context,
        agent: &Path,
        cause: Cause,
        place: impl Into<String>,
        input: impl Into<String>,
    ) -> Self {
        let (agent, place, input) = (agent.into(), place.into(), input.into());
        Self {
            id: 0,
            agent,
            cause,
            place,
            input,
            chain: 0,
            depth: 1,
            created_at: ctx.now(),
            status: Status::Queued,
            result: None,
            chat: None,
        }
    }

    fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            agent: row.get::<_, String>("agent")?.into(),
            cause: store::word(row, "cause")?,
            place: row.get("place")?,
            input: row.get("input")?,
            chain: row.get("chain")?,
            depth: row.get("depth")?,
            created_at: row.get::<_, Millis>("created_at")?.0,
            status: store::word(row, "status")?,
            result: row.get("result")?,
            chat: row.get("chat")?,
        })
    }

    /// Returns its id. The daemon sees it within a second, or at once if it is asked to look.
    pub fn queue(&self, store: &Store, delay: SignedDuration) -> Result<i64> {
        let sql = "INSERT INTO errands (agent, cause, place, input, chain, depth, status, created_at, not_before) VALUES (?, ?, ?, ?, ?, ?, 'queued', ?, ?)";
        let Self { agent, cause, place, input, chain, depth, created_at, .. } = self;
        let times = [*created_at, *created_at + delay].map(Millis);
        store.change(
            sql,
            params![
                agent.to_string_lossy(),
                cause.as_str(),
                place,
                input,
                chain,
                depth,
                times[0],
                times[1]
            ],
        )?;
        Ok(store.last_insert_rowid())
    }

    /// Has one that is still queued for the same conversation stand for this one too. Returns whether there was one.
    pub fn join_queued(&self, store: &Store) -> Result<bool> {
        // It goes on as part of the newer chain, so that a person's post is never counted against an old one.
        let sql = "UPDATE errands INDEXED BY open_errands SET depth = iif(?4 > chain, ?5, iif(?4 = chain, max(depth, ?5), depth)), chain = max(chain, ?4), input = ?6
            WHERE status IN ('queued', 'running') AND +status = 'queued' AND agent = ?1 AND cause = ?2 AND place = ?3";
        Ok(store.change(
            sql,
            params![
                self.agent.to_string_lossy(),
                self.cause.as_str(),
                self.place,
                self.chain,
                self.depth,
                self.input
            ],
        )? > 0)
    }

    /// Refuses a message from an agent or from outside that would pass the hop limit, or one of Relay's hourly ones.
    pub fn check_budget(&self, ctx: &Context, store: &Store) -> Result<()> {
        let relay = &ctx.config().relay;
        let sql = "SELECT count(*), count(*) FILTER (WHERE agent = ?) FROM errands WHERE cause IN ('agent', 'relay', 'a2a') AND created_at > ?";
        let values = params![
            self.agent.to_string_lossy(),
            Millis(ctx.now() - SignedDuration::from_hours(1))
        ];
        let (all, own): (u32, u32) =
            store.row(sql, values, |row| Ok((row.get(0)?, row.get(1)?)))?.unwrap_or_default();
        match (relay.max_agent_turns_per_agent_per_hour, relay.max_agent_turns_total_per_hour) {
            _ if !relay.enabled => refuse!("messages are switched off (relay.enabled)"),
            _ if self.depth > MOST_HOPS => {
                refuse!("this message has passed through {MOST_HOPS} agents, and goes no further")
            }
            (Some(most), _) if own >= most => refuse!(
                "messages have started {most} turns of that agent in this hour (relay.maxAgentTurnsPerAgentPerHour)"
            ),
            (_, Some(most)) if all >= most => refuse!(
                "messages have started {most} turns in this hour (relay.maxAgentTurnsTotalPerHour)"
            ),
            _ => Ok(()),
        }
    }

    /// Blocks until the turn has ended, and returns the agent's last words.
    pub fn perform(
        &self,
        ctx: &Context,
        store: &Store,
        chats: &std::sync::Arc<Chats>,
        brief: Brief,
    ) -> Result<String> {
        let (found, purpose) =
            (super::Found::at(ctx, &self.agent), format!("{} {}", self.cause, self.place));
        let engine = found.persona()?.engine(ctx, &Default::default())?;
        // As for a task: the agent CLI would start a project's own hooks with nobody there to be asked.
        let view = View::of_paths(
            ctx,
            store,
            &Scope::project(&self.agent),
            crate::runtime::persona::wants,
            &[],
        )?;
        if brief.surroundings.folder.is_none()
            && let Some((_, why)) = startup::hold(store, &view, &self.agent, engine.runtime)?
        {
            bail!(why);
        }
        let id = chat::for_purpose(
            ctx,
            store,
            &self.agent,
            &purpose,
            engine.clone(),
            &brief.surroundings,
        )?;
        store.change("UPDATE errands SET chat = ? WHERE id = ?", [id, self.id])?;
        chats.take_turn(ctx, id, engine, brief)
    }

    pub fn finish(&self, store: &Store, result: &Result<String, String>) -> Result<()> {
        let (status, text) = match result {
            Ok(answer) => (Status::Answered, answer),
            Err(why) => (Status::Failed, why),
        };
        store
            .change(
                "UPDATE errands SET status = ?, result = ? WHERE id = ?",
                params![status.as_str(), text, self.id],
            )
            .map(drop)
    }
}

pub fn get(store: &Store, id: i64) -> Result<Option<Errand>> {
    store.row("SELECT * FROM errands WHERE id = ?", [id], Errand::read)
}

/// The newest first, of one place or of all.
pub fn list(store: &Store, cause: Cause, place: Option<&str>, limit: u32) -> Result<Vec<Errand>> {
    let sql = "SELECT * FROM errands WHERE cause = ?1 AND (?2 IS NULL OR place = ?2) ORDER BY created_at DESC, id DESC LIMIT ?3";
    store.rows(sql, params![cause.as_str(), place, limit], Errand::read)
}

/// Those that are queued or under way.
pub fn open(store: &Store) -> Result<Vec<Errand>> {
    store.rows("SELECT * FROM errands WHERE status IN ('queued', 'running')", [], Errand::read)
}

/// The one that this process's agent is on, if it is on one.
pub fn current(ctx: &Context, store: &Store) -> Result<Option<Errand>> {
    let sql = "SELECT errands.* FROM errands JOIN chats ON chats.id = chat WHERE status IN ('queued', 'running') AND token = ?";
    store.row(sql, [ctx.env().get(RUN_TOKEN)], Errand::read)
}

/// Marks as running the oldest one that may start now. Otherwise says when one comes due.
pub fn take_due(ctx: &Context, store: &Store) -> Result<Result<Errand, Option<Timestamp>>> {
    let sql = "WITH running AS (SELECT * FROM errands WHERE status IN ('queued', 'running') AND status = 'running')
        SELECT * FROM errands AS next WHERE status IN ('queued', 'running') AND status = 'queued'
        AND (SELECT count(*) FROM running) < ?1
        AND (SELECT count(*) FROM running WHERE agent = next.agent) < ?2
        AND NOT EXISTS (SELECT 1 FROM running WHERE (agent, cause, place) = (next.agent, next.cause, next.place))
        ORDER BY not_before, id LIMIT 1";
    let limits = [MOST_AT_ONCE, ctx.config().rooms.max_concurrent_turns_per_agent];
    match store.row(sql, limits, |row| {
        Ok((row.get::<_, i64>("id")?, row.get::<_, Millis>("not_before")?.0))
    })? {
        Some((id, due)) if due <= ctx.now() => {
            let sql = "UPDATE errands SET status = 'running' WHERE id = ? RETURNING *";
            Ok(store.row(sql, [id], Errand::read)?.ok_or(None))
        }
        next => Ok(Err(next.map(|(_, due)| due))),
    }
}

pub fn prune(ctx: &Context, store: &Store) -> Result<()> {
    let sql = "DELETE FROM errands WHERE cause = ? AND created_at < ? AND status IN ('answered', 'failed')";
    Cause::ALL.iter().try_for_each(|cause| {
        store.change(sql, params![cause.as_str(), Millis(ctx.now() - KEPT)]).map(drop)
    })
}
