//! What is said in a room. A post is stored, with the turns that it starts, before anyone is told that it was.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Room, Seat, limits, reach};
use crate::agent::errands::{self, Cause, Errand};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::mesh::Member;
use crate::policy::{Actor, Credential, Identity, Operation};
use crate::spec::words;
use crate::store::{self, Millis, Store};

pub const LONGEST_BYTES: usize = 64 << 10;

words! {
    /// A notice is from dorkos itself.
    PostKind { Person = "person", Agent = "agent", Notice = "notice" }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Post {
    pub id: i64,
    pub author: String,
    pub kind: PostKind,
    pub text: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Names in the room's `attachments` folder.
    pub attachments: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum Author {
    Person,
    /// With its chain and depth, if it is taking a turn in a room.
    Agent {
        folder: PathBuf,
        turn: Option<(i64, u32)>,
    },
}

impl Author {
    /// `project` is where an agent that dorkos did not start is working.
    pub fn of(ctx: &Context, store: &Store, actor: Actor, project: Option<&Path>) -> Result<Self> {
        actor.require(Operation::Post)?;
        if matches!(actor, Actor::Person | Actor::Caller(Credential::ApiKey(_))) {
            return Ok(Self::Person);
        }
        let Some(folder) = Identity::behind(ctx, store, actor)?
            .map(|identity| identity.folder)
            .or(project.map(Into::into))
        else {
            refuse!(
                "rooms are for the person and for registered agents, and it is not known which is asking"
            );
        };
        let turn = errands::current(ctx, store)?.filter(|errand| errand.cause == Cause::Room);
        Ok(Self::Agent { folder, turn: turn.map(|errand| (errand.chain, errand.depth)) })
    }

    /// Fails for an agent that is no member.
    pub fn seat_in<'a>(&self, room: &'a Room) -> Result<Option<&'a Seat>> {
        self.folder().map(|folder| room.seat_of(folder)).transpose()
    }

    pub fn folder(&self) -> Option<&Path> {
        if let Self::Agent { folder, .. } = self { Some(folder) } else { None }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Posted {
    pub id: i64,
    /// The agents that will answer it.
    pub reached: Vec<String>,
    /// Why others that it addresses will not.
    pub held: Vec<String>,
    /// The names that it mentions and that no member has.
    pub unknown: Vec<String>,
}

impl Posted {
    /// For someone who may be waiting for an answer that will not come.
    pub fn advice(&self, room: &Room) -> Option<String> {
        if !self.unknown.is_empty() {
            return Some(format!(
                "No member of #{} is called @{}.",
                room.name,
                self.unknown.join(" or @")
            ));
        }
        let seat =
            room.seats.first().filter(|_| self.reached.is_empty() && self.held.is_empty())?;
        Some(format!("It addresses no agent; mention one, as in @{}.", seat.member.handle))
    }
}

fn insert(
    ctx: &Context,
    store: &Store,
    room: &str,
    (kind, author): (PostKind, &str),
    text: &str,
    attachments: &[String],
) -> Result<i64> {
    let attachments =
        (!attachments.is_empty()).then(|| serde_json::to_string(attachments)).transpose()?;
    let sql = "INSERT INTO room_posts (room, kind, author, text, at, attachments) VALUES (?, ?, ?, ?, ?, ?)";
    store
        .change(sql, params![room, kind.as_str(), author, text, Millis(ctx.now()), attachments])?;
    Ok(store.last_insert_rowid())
}

/// It starts no turn.
pub(super) fn notice(ctx: &Context, store: &Store, room: &str, text: &str) -> Result<()> {
    insert(ctx, store, room, (PostKind::Notice, "dorkos"), text, &[]).map(drop)
}

/// An agent's post that starts no turn. The person can answer it with no mention, as any other.
pub(super) fn remark(
    ctx: &Context,
    store: &Store,
    room: &str,
    agent: &Member,
    text: &str,
) -> Result<()> {
    let text = ctx.settings.secrets().hide_values(text);
    let id = insert(ctx, store, room, (PostKind::Agent, &agent.handle), &text, &[])?;
    reach::engage(store, room, agent, id)
}

pub fn post(
    ctx: &Context,
    store: &Store,
    room: &Room,
    author: &Author,
    text: &str,
    attachments: &[String],
) -> Result<Posted> {
    let (seat, text) = (author.seat_in(room)?, text.trim().replace("\r\n", "\n"));
    if text.len() > LONGEST_BYTES || (text.is_empty() && attachments.is_empty()) {
        refuse!("a post has from 1 to {LONGEST_BYTES} bytes; attach anything longer");
    }
    crate::agent::uploads::check_attached(ctx, &room.attachments(), attachments)?;
    let by = match seat {
        Some(seat) => (PostKind::Agent, seat.member.handle.as_str()),
        None => (PostKind::Person, ctx.config().profile.display_name.as_deref().unwrap_or("you")),
    };
    let text = if seat.is_some() { ctx.settings.secrets().hide_values(&text) } else { text };
    store.atomically(|| {
        let id = insert(ctx, store, &room.name, by, &text, attachments)?;
        let (chain, depth) = match author {
            Author::Person => (id, 0),
            Author::Agent { turn, .. } => turn.unwrap_or((id, limits::OUTSIDE_A_TURN)),
        };
        let mut posted = Posted {
            id,
            reached: Vec::new(),
            held: Vec::new(),
            unknown: reach::strangers(room, &text),
        };
        for addressed in reach::addressed(ctx, store, room, seat, id, &text)? {
            let errand =
                Errand::new(ctx, &addressed.member.path, Cause::Room, &room.name, id.to_string());
            let errand = Errand { chain, depth: depth + 1, ..errand };
            match start_turn(ctx, store, room, addressed, &errand)? {
                None => posted.reached.push(addressed.member.handle.clone()),
                Some(why) => posted.held.extend((!posted.held.contains(&why)).then_some(why)),
            }
        }
        for why in &posted.held {
            if store.change(
                "INSERT OR IGNORE INTO room_silences VALUES (?, ?)",
                params![chain, format!("{} {why}", room.name)],
            )? == 1
            {
                notice(ctx, store, &room.name, why)?;
            }
        }
        Ok(posted)
    })
}

/// Says why not, if a limit stands in the way. Posts that come close together share one turn.
fn start_turn(
    ctx: &Context,
    store: &Store,
    room: &Room,
    seat: &Seat,
    errand: &Errand,
) -> Result<Option<String>> {
    if let Some(why) = limits::of_depth(ctx, room, errand) {
        return Ok(Some(why));
    }
    if let Some(why) = limits::of_agent(ctx, store, room, seat, errand)? {
        return Ok(Some(why));
    }
    if errand.join_queued(store)? {
        return Ok(None);
    }
    let why = limits::of_hour(ctx, store, room)?;
    if why.is_none() {
        errand.queue(
            store,
            SignedDuration::from_millis(ctx.config().rooms.collect_debounce_ms.into()),
        )?;
    }
    Ok(why)
}

fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Post> {
    Ok(Post {
        id: row.get("id")?,
        author: row.get("author")?,
        kind: store::word(row, "kind")?,
        text: row.get("text")?,
        at: row.get::<_, Millis>("at")?.0,
        attachments: store::json(row, "attachments")?,
    })
}

/// The last `limit` posts, or those before the one with that id, oldest first.
pub fn latest(store: &Store, room: &str, before: Option<i64>, limit: u32) -> Result<Vec<Post>> {
    let sql = "SELECT * FROM room_posts WHERE room = ? AND id < ? ORDER BY id DESC LIMIT ?";
    let mut posts = store.rows(sql, params![room, before.unwrap_or(i64::MAX), limit], read)?;
    posts.reverse();
    Ok(posts)
}

pub fn after(store: &Store, room: &str, id: i64) -> Result<Vec<Post>> {
    store.rows(
        "SELECT * FROM room_posts WHERE room = ? AND id > ? ORDER BY id",
        params![room, id],
        read,
    )
}

/// The agents whose turn here is queued or under way.
pub fn at_work<'a>(store: &Store, room: &'a Room) -> Result<Vec<&'a Seat>> {
    let open = errands::open(store)?;
    let has_turn = |seat: &&Seat| {
        open.iter().any(|errand| {
            (errand.cause, &errand.place, &errand.agent)
                == (Cause::Room, &room.name, &seat.member.path)
        })
    };
    Ok(room.seats.iter().filter(has_turn).collect())
}
