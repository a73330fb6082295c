//! A conversation with an agent, which outlives the process that holds it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::Found;
use crate::context::Context;
use crate::diagnostic::{Missing, refuse};
use crate::policy::{Actor, Identity, Operation, audit, trust};
use crate::runtime::event::Event;
use crate::runtime::transcript;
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
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub engine: Engine,
    pub stop: TrustStop,
    pub title: String,
    pub last_turn: Option<Details>,
}

/// Where a chat takes place that the person did not open. It is given afresh for every turn.
#[derive(Debug, Clone, PartialEq)]
pub struct Surroundings {
    /// Such as "#team", for the audit log and the agent's notes.
    pub place: String,
    pub stop: TrustStop,
    /// Whether the person is asked for what goes beyond that level. If not, it is refused.
    pub can_ask: bool,
    /// Where it works, if not in its own folder.
    pub folder: Option<PathBuf>,
    /// Further folders that it may read.
    pub readable: Vec<PathBuf>,
    /// Blocks for the end of its system prompt, which say with whom it is talking.
    pub context: String,
    /// Who it is from outside on whose word it acts.
    pub outsider: Option<String>,
}

impl Surroundings {
    /// In its own folder, asking before it changes anything.
    pub fn new(place: impl Into<String>, context: String) -> Self {
        Self {
            place: place.into(),
            stop: TrustStop::Ask,
            can_ask: true,
            folder: None,
            readable: Vec::new(),
            context,
            outsider: None,
        }
    }
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub id: i64,
    pub folder: PathBuf,
    /// What it is for, if the person did not open it.
    pub purpose: Option<String>,
    #[schemars(with = "String")]
    pub used_at: Timestamp,
    #[serde(flatten)]
    pub record: Record,
}

impl Listed {
    pub fn require_persons(&self) -> Result<()> {
        if self.purpose.is_some() {
            refuse!(
                "this is the agent's conversation for {}, which only messages there go on with",
                self.record.title
            );
        }
        Ok(())
    }

    /// `None` for a chat that never had a record.
    fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Option<Self>> {
        let (id, folder, used_at) = (
            row.get("id")?,
            row.get::<_, String>("folder")?.into(),
            row.get::<_, Millis>("used_at")?.0,
        );
        let purpose = row.get("purpose")?;
        Ok(store::json::<Option<Record>>(row, "record")?.map(|record| Self {
            purpose,
            id,
            folder,
            used_at,
            record,
        }))
    }
}

/// The person's own, newest first, with one agent or with all. One in which nothing was said is left out.
pub fn list(store: &Store, folder: Option<&Path>, limit: u32) -> Result<Vec<Listed>> {
    let sql = "SELECT * FROM chats WHERE (?1 IS NULL OR folder = ?1) AND purpose IS NULL AND record ->> 'title' != '' ORDER BY used_at DESC, id DESC LIMIT ?2";
    Ok(store
        .rows(sql, params![folder.map(Path::to_string_lossy), limit], Listed::read)?
        .into_iter()
        .flatten()
        .collect())
}

pub fn get(store: &Store, id: i64) -> Result<Listed> {
    let found = store.row("SELECT * FROM chats WHERE id = ?", [id], Listed::read)?.flatten();
    Ok(found.ok_or_else(|| Missing(format!("chat {id}")))?)
}

/// Where its transcript is kept.
pub fn records(ctx: &Context, id: i64) -> PathBuf {
    ctx.home.root().join(format!("chats/{id}"))
}

const HOSTED: &str = "hosted";

/// Whether the daemon holds it, or did last, and not a terminal.
pub fn is_hosted(ctx: &Context, id: i64) -> bool {
    records(ctx, id).join(HOSTED).exists()
}

/// Records a new chat, which nobody holds yet.
pub fn create(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    agent: &Found,
    choice: &EngineChoice,
    stop: Option<trust::Pick>,
) -> Result<Listed> {
    actor.require(Operation::Chat)?;
    let engine = agent.persona()?.engine(ctx, choice)?;
    crate::runtime::locate(ctx, engine.runtime)?;
    let stop = stop.map(|stop| stop.checked(ctx, actor, engine.runtime)).transpose()?;
    let stop = stop
        .or_else(|| trust::default_stop(ctx, agent.agent(), engine.runtime))
        .unwrap_or(TrustStop::Ask);
    let record =
        serde_json::to_string(&Record { engine, stop, title: String::new(), last_turn: None })?;
    let values = params![agent.folder.to_string_lossy(), Millis(ctx.now()), record];
    store.change("INSERT INTO chats (folder, used_at, record) VALUES (?, ?, ?)", values)?;
    get(store, store.last_insert_rowid())
}

/// The id of the agent's one chat for this purpose. Unlike the person's, it follows the agent's engine.
pub(super) fn for_purpose(
    ctx: &Context,
    store: &Store,
    folder: &Path,
    purpose: &str,
    engine: Engine,
    surroundings: &Surroundings,
) -> Result<i64> {
    let record = Record {
        engine,
        stop: surroundings.stop,
        title: surroundings.place.clone(),
        last_turn: None,
    };
    let sql = "INSERT INTO chats (folder, purpose, used_at, record) VALUES (?1, ?2, ?3, ?4) ON CONFLICT (folder, purpose) WHERE purpose IS NOT NULL
        DO UPDATE SET record = json_set(?4, '$.lastTurn', record -> 'lastTurn') RETURNING id";
    let values = params![
        folder.to_string_lossy(),
        purpose,
        Millis(ctx.now()),
        serde_json::to_string(&record)?
    ];
    store.row(sql, values, |row| row.get(0))?.context("the chat was not saved")
}

/// Whoever holds a chat holds this.
pub(super) fn lock(ctx: &Context, id: i64) -> Result<std::fs::File> {
    let lock = std::fs::File::open(ctx.home.private_folder(records(ctx, id))?)?;
    if lock.try_lock().is_err() {
        refuse!(
            "chat {id} is open in a terminal, or at work in the console; end or stop it there first"
        );
    }
    Ok(lock)
}

/// With the chat's lock. Only a holder that was killed leaves its token behind.
fn clear_up_after_kill(ctx: &Context, store: &Store, id: i64) -> Result<()> {
    let left_over: Option<Option<String>> =
        store.row("SELECT token FROM chats WHERE id = ?", [id], |row| row.get(0))?;
    let Some(token) = left_over.flatten() else { return Ok(()) };
    process::end_marked(&token);
    Identity::retire(store, &token)?;
    transcript::close_turn(
        &records(ctx, id),
        "dorkos was killed during this turn, so the agent may have done more than is shown",
    )?;
    store.change("UPDATE chats SET is_warm = 0, token = NULL WHERE id = ?", [id]).map(drop)
}

/// Ends what the chats whose holder died left running, and says so in their transcripts.
pub fn end_orphaned(ctx: &Context, store: &Store) -> Result<()> {
    for id in store.rows("SELECT id FROM chats WHERE token IS NOT NULL", [], |row| row.get(0))? {
        if let Ok(lock) = lock(ctx, id) {
            clear_up_after_kill(ctx, store, id)?;
            lock.unlock()?;
        }
    }
    Ok(())
}

pub struct Chat<'a> {
    ctx: &'a Context,
    store: &'a Store,
    pub id: i64,
    pub record: Record,
    folder: PathBuf,
    token: String,
    surroundings: Option<Surroundings>,
    /// The running agent, and since when it has had nothing to do.
    warm: Option<(Session, Timestamp)>,
    lock: std::fs::File,
}

impl<'a> Chat<'a> {
    pub fn begin(
        ctx: &'a Context,
        store: &'a Store,
        actor: Actor,
        agent: &Found,
        choice: &EngineChoice,
        stop: Option<trust::Pick>,
    ) -> Result<Self> {
        Self::resume(ctx, store, actor, create(ctx, store, actor, agent, choice, stop)?, None)
    }

    pub fn resume(
        ctx: &'a Context,
        store: &'a Store,
        actor: Actor,
        chat: Listed,
        stop: Option<trust::Pick>,
    ) -> Result<Self> {
        actor.require(Operation::Chat)?;
        chat.require_persons()?;
        let stop =
            stop.map(|stop| stop.checked(ctx, actor, chat.record.engine.runtime)).transpose()?;
        let record = Record { stop: stop.unwrap_or(chat.record.stop), ..chat.record };
        Self::hold(ctx, store, &audit::Who::of(ctx, store, actor)?, Listed { record, ..chat }, None)
    }

    pub(super) fn resume_in(
        ctx: &'a Context,
        store: &'a Store,
        chat: Listed,
        surroundings: Surroundings,
    ) -> Result<Self> {
        Self::hold(ctx, store, &audit::Role::Dorkos.into(), chat, Some(surroundings))
    }

    fn hold(
        ctx: &'a Context,
        store: &'a Store,
        who: &audit::Who,
        chat: Listed,
        surroundings: Option<Surroundings>,
    ) -> Result<Self> {
        let Listed { id, folder, record, .. } = chat;
        let lock = lock(ctx, id)?;
        clear_up_after_kill(ctx, store, id)?;
        let mark = records(ctx, id).join(HOSTED);
        if ctx.is_daemon {
            std::fs::write(mark, "")?
        } else {
            crate::source::files::remove_tree(&mark)?
        }
        let opened = format!(
            "opened in {} on {}, at trust `{}`",
            folder.display(),
            record.engine.runtime,
            record.stop
        );
        let subject = surroundings
            .as_ref()
            .map_or(format!("chat {id}"), |at| format!("chat {id}, for {}", at.place));
        audit::append(ctx, store, who, audit::Kind::Run, &subject, &opened)?;
        let token = ulid::Ulid::generate().to_string();
        let values = params![token, serde_json::to_string(&record)?, id];
        store.change("UPDATE chats SET token = ?, record = ?, is_warm = 0 WHERE id = ?", values)?;
        Ok(Self { ctx, store, id, record, folder, token, surroundings, warm: None, lock })
    }

    /// Sends one message. The agent's files are read afresh, so an edit reaches this very turn.
    pub fn send<H: Host>(&mut self, message: &str, host: &mut H) -> Result<Ending<H::Stop>> {
        let (ctx, agent) = (self.ctx, Found::at(self.ctx, &self.folder));
        let said = ctx.settings.secrets().hide_values(message);
        if self.record.title.is_empty() {
            self.record.title = text::one_line(&said, 60);
        }
        transcript::Writer::open(&records(ctx, self.id))?.add(&Event::Said { text: said })?;
        self.save()?;
        let (persona, engine) = (agent.persona()?, &self.record.engine);
        let at = self
            .surroundings
            .clone()
            .unwrap_or_else(|| Surroundings::new(format!("chat {}", self.id), String::new()));
        let folder = at.folder.unwrap_or(self.folder.clone());
        let system_prompt = match self.surroundings {
            None => prompt::system_prompt(ctx, persona, engine, &folder, true),
            Some(_) => format!(
                "{}\n\n{}",
                prompt::system_prompt_in(
                    ctx,
                    persona,
                    engine,
                    &folder,
                    "A message has started this turn, through dorkos."
                ),
                at.context
            ),
        };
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
                persona.identity(at.place).register(self.store, &self.token)?;
                let setup = Setup {
                    engine: engine.clone(),
                    access: Access::for_chat(self.record.stop).reading(&at.readable),
                    folder,
                    outsider: at.outsider,
                    system_prompt,
                    servers: persona.servers(ctx)?,
                    attended: at.can_ask,
                    transcript: records(ctx, self.id),
                    committer: None,
                    resume: self.record.last_turn.clone(),
                    token: self.token.clone(),
                    records: records(ctx, self.id),
                };
                Session::open(ctx, setup)?
            }
        };
        let (ending, details) = session.turn(message, host)?;

        // Nobody could start another in place of one of ours that cannot be resumed.
        if details.session.is_some() || self.surroundings.is_some() {
            self.record.last_turn = Some(details).filter(|details| details.session.is_some());
        }
        let stays = self.record.engine.runtime != RuntimeId::ClaudeCode
            || ctx.config().runtimes.claude_code.persistent_session;
        self.warm = (stays && matches!(ending, Ending::Answered | Ending::Refused(_)))
            .then(|| (session, ctx.now()));
        self.save().map(|()| ending)
    }

    fn save(&self) -> Result<()> {
        let values = params![
            serde_json::to_string(&self.record)?,
            Millis(self.ctx.now()),
            self.warm.is_some(),
            self.id
        ];
        self.store
            .change("UPDATE chats SET record = ?, used_at = ?, is_warm = ? WHERE id = ?", values)
            .map(drop)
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
        // Closing would not do while another thread's child, which is just starting, shares it.
        let _ = self.lock.unlock();
    }
}
