//! A conversation with an agent, which outlives the process that holds it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::Found;
use crate::context::Context;
use crate::policy::{Actor, Identity, Operation, audit, trust};
use crate::runtime::{Access, Details, Ending, Engine, Host, Session, Setup, process, prompt};
use crate::spec::agent::RuntimeId;
use crate::spec::config::TrustStop;
use crate::spec::task::EngineChoice;
use crate::store::{self, Millis, Store};
use crate::text::{self, Digest};

/// How long an agent stays running with nothing to do.
const QUIET_LIMIT: Duration = Duration::from_mins(5);
const MOST_WARM: usize = 12;

/// What is remembered of a chat. It keeps what it began with, whatever the defaults become.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub engine: Engine,
    pub stop: TrustStop,
    pub title: String,
    pub last_turn: Option<Details>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub id: i64,
    pub folder: PathBuf,
    pub used_at: Timestamp,
    #[serde(flatten)]
    pub record: Record,
}

/// The newest chats first, of one agent or of all.
pub fn list(store: &Store, folder: Option<&Path>) -> Result<Vec<Listed>> {
    let sql = "SELECT * FROM chats WHERE ?1 IS NULL OR folder = ?1 ORDER BY used_at DESC, id DESC";
    let rows = store.rows(sql, [folder.map(Path::to_string_lossy)], |row| {
        let (id, folder, used_at) = (
            row.get("id")?,
            row.get::<_, String>("folder")?.into(),
            row.get::<_, Millis>("used_at")?.0,
        );
        Ok(store::json::<Option<Record>>(row, "record")?.map(|record| Listed {
            id,
            folder,
            used_at,
            record,
        }))
    })?;
    Ok(rows.into_iter().flatten().filter(|chat| chat.record.last_turn.is_some()).collect())
}

pub struct Chat<'a> {
    ctx: &'a Context,
    store: &'a Store,
    pub id: i64,
    pub record: Record,
    folder: PathBuf,
    token: String,
    /// The running agent, and since when it has had nothing to do.
    warm: Option<(Session, Timestamp)>,
    _lock: std::fs::File,
}

impl<'a> Chat<'a> {
    pub fn begin(
        ctx: &'a Context,
        store: &'a Store,
        actor: Actor,
        agent: &Found,
        choice: &EngineChoice,
        stop: Option<TrustStop>,
    ) -> Result<Self> {
        actor.require(Operation::Chat)?;
        let engine = agent.persona()?.engine(ctx, choice)?;
        crate::runtime::locate(ctx, engine.runtime)?;
        let stop = stop.map(|stop| trust::checked(ctx, stop, engine.runtime)).transpose()?;
        let stop = stop
            .or_else(|| trust::default_stop(ctx, agent.agent(), engine.runtime))
            .unwrap_or(TrustStop::Ask);
        store.change(
            "INSERT INTO chats (folder, used_at) VALUES (?, ?)",
            params![agent.folder.to_string_lossy(), Millis(ctx.now())],
        )?;
        Self::hold(
            ctx,
            store,
            store.last_insert_rowid(),
            agent.folder.clone(),
            Record { engine, stop, title: String::new(), last_turn: None },
        )
    }

    pub fn resume(
        ctx: &'a Context,
        store: &'a Store,
        actor: Actor,
        chat: Listed,
        stop: Option<TrustStop>,
    ) -> Result<Self> {
        actor.require(Operation::Chat)?;
        let stop =
            stop.map(|stop| trust::checked(ctx, stop, chat.record.engine.runtime)).transpose()?;
        let record = Record { stop: stop.unwrap_or(chat.record.stop), ..chat.record };
        Self::hold(ctx, store, chat.id, chat.folder, record)
    }

    fn hold(
        ctx: &'a Context,
        store: &'a Store,
        id: i64,
        folder: PathBuf,
        record: Record,
    ) -> Result<Self> {
        let lock = std::fs::File::open(ctx.home.private_folder(format!("chats/{id}"))?)?;
        lock.try_lock().map_err(|_| anyhow!("chat {id} is open in another terminal"))?;
        let left_over: Option<Option<String>> =
            store.row("SELECT token FROM chats WHERE id = ?", [id], |row| row.get(0))?;
        if let Some(token) = left_over.flatten() {
            process::end_marked(&token);
            Identity::retire(store, &token)?;
        }
        let opened = format!(
            "opened in {} on {}, at trust `{}`",
            folder.display(),
            record.engine.runtime,
            record.stop
        );
        audit::append_for(
            ctx,
            store,
            Actor::Person,
            audit::Kind::Run,
            &format!("chat {id}"),
            &opened,
        )?;
        let token = ulid::Ulid::generate().to_string();
        store.change("UPDATE chats SET token = ?, is_warm = 0 WHERE id = ?", params![token, id])?;
        Ok(Self { ctx, store, id, record, folder, token, warm: None, _lock: lock })
    }

    /// Sends one message. The agent's files are read afresh, so an edit reaches this very turn.
    pub fn send<H: Host>(&mut self, message: &str, host: &mut H) -> Result<Ending<H::Stop>> {
        let (ctx, agent) = (self.ctx, Found::at(self.ctx, &self.folder));
        let (persona, engine) = (agent.persona()?, &self.record.engine);
        let system_prompt = prompt::system_prompt(ctx, persona, engine, &self.folder, true);
        let is_current = self
            .record
            .last_turn
            .as_ref()
            .is_some_and(|turn| turn.prompt_digest == Some(Digest::of(&system_prompt)));
        let mut warm = self.warm.take().map(|(session, _)| session).filter(|_| is_current);
        let mut session = match warm.take_if(Session::is_alive) {
            Some(session) => session,
            None => {
                drop(warm);
                persona.identity(format!("chat {}", self.id)).register(self.store, &self.token)?;
                let setup = Setup {
                    engine: engine.clone(),
                    access: Access::for_chat(self.record.stop),
                    folder: self.folder.clone(),
                    system_prompt,
                    servers: persona.servers(ctx)?,
                    attended: true,
                    transcript: ctx.home.root().join(format!("chats/{}", self.id)),
                    committer: None,
                    resume: self.record.last_turn.clone(),
                    token: self.token.clone(),
                    records: ctx.home.root().join(format!("chats/{}", self.id)),
                };
                Session::open(ctx, setup)?
            }
        };
        let (ending, details) = session.turn(message, host)?;
        if self.record.title.is_empty() {
            self.record.title = text::one_line(message, 60);
        }
        if details.session.is_some() {
            self.record.last_turn = Some(details);
        }
        let stays = self.record.engine.runtime != RuntimeId::ClaudeCode
            || ctx.config().runtimes.claude_code.persistent_session;
        self.warm = (stays && matches!(ending, Ending::Answered | Ending::Refused(_)))
            .then(|| (session, ctx.now()));
        let values = params![
            serde_json::to_string(&self.record)?,
            Millis(ctx.now()),
            self.warm.is_some(),
            self.id
        ];
        self.store
            .change("UPDATE chats SET record = ?, used_at = ?, is_warm = ? WHERE id = ?", values)?;
        Ok(ending)
    }

    /// Lets the agent go if it has been quiet too long, or too many chats have been used since.
    /// Call it now and then between messages; the next one simply starts it again.
    pub fn rest(&mut self) -> Result<()> {
        let Some((_, since)) = &self.warm else { return Ok(()) };
        let sql = "SELECT count(*) FROM chats WHERE is_warm AND (used_at, id) > (SELECT used_at, id FROM chats WHERE id = ?)";
        let newer = self
            .store
            .row(sql, [self.id], |row| row.get::<_, u32>(0))?
            .context("the chat is gone")? as usize;
        let most = self.ctx.config().runtimes.claude_code.max_warm_processes.unwrap_or(MOST_WARM);
        if newer >= most || self.ctx.now().duration_since(*since).unsigned_abs() >= QUIET_LIMIT {
            self.warm = None;
            self.store.change("UPDATE chats SET is_warm = 0 WHERE id = ?", [self.id])?;
        }
        Ok(())
    }

    pub fn is_warm(&self) -> bool {
        self.warm.is_some()
    }
}

impl Drop for Chat<'_> {
    fn drop(&mut self) {
        self.warm = None;
        let _ = Identity::retire(self.store, &self.token);
        let _ =
            self.store.change("UPDATE chats SET is_warm = 0, token = NULL WHERE id = ?", [self.id]);
    }
}
