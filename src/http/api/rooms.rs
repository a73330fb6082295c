//! Rooms: their posts, members, limits, conventions and files.

use anyhow::Result;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agents::Text;
use super::chats::Message;
use super::{Created, Done};
use crate::agent::errands::{self, Cause};
use crate::agent::hosted::Asked;
use crate::diagnostic::Missing;
use crate::http::route::{Call, Nothing};
use crate::http::{Access, Route};
use crate::mesh::Roster;
use crate::policy::Actor;
use crate::policy::Operation::{ChangeTeam, Post, Read};
use crate::rooms::edit::{self, Editor};
use crate::rooms::files::{Files, Overview};
use crate::rooms::posts::{self, Author, Posted};
use crate::rooms::{self, Listed, Room, turn, welcome};
use crate::spec::room::{Limits, Mode, RoomKind};
use crate::text::{Digest, count};

const MOST_POSTS: u32 = 1000;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::json("GET /api/rooms", Read, "The rooms", |call, Nothing {}| list(call)),
        Route::json("POST /api/rooms", ChangeTeam, "Make a room", create),
        Route::json(
            "GET /api/rooms/{room}",
            Read,
            "One room, with who is at work there",
            |call, Nothing {}| detail(call, &open(call)?),
        ),
        Route::json(
            "GET /api/rooms/{room}/posts",
            Read,
            "The latest posts, oldest first",
            |call, stretch| read(call, &open(call)?, &stretch),
        ),
        Route::json(
            "POST /api/rooms/{room}/posts",
            Post,
            "Post, and start the turns of those that it addresses",
            post,
        ),
        super::upload_route(
            "POST /api/rooms/{room}/attachments",
            "Upload the body as a file for a post",
            |call, about| rooms::attach(&call.ctx, call.actor, &open(call)?, about, &call.body),
        ),
        Route::new(
            "GET /api/rooms/{room}/attachments/{file}",
            Access::To(Read),
            "Download an attachment",
            download,
        ),
        Route::json(
            "POST /api/rooms/{room}/members",
            ChangeTeam,
            "Add an agent, or change its mode",
            seat,
        ),
        Route::json(
            "DELETE /api/rooms/{room}/members/{agent}",
            ChangeTeam,
            "Take an agent out",
            |call, Seen { version }| {
                change(call, version, |editor, room| {
                    editor.set_member(room, call.param("agent"), None)
                })
            },
        ),
        Route::json(
            "PUT /api/rooms/{room}/limits",
            ChangeTeam,
            "Replace its own limits",
            |call, NewLimits { limits, version }| {
                change(call, version, |editor, room| editor.set_limits(room, &limits))
            },
        ),
        Route::json("GET /api/rooms/{room}/conventions", Read, "ROOM.md", |call, Nothing {}| {
            conventions(call, &open(call)?)
        }),
        Route::json(
            "PUT /api/rooms/{room}/conventions",
            ChangeTeam,
            "Replace ROOM.md, in a room without files",
            set_conventions,
        ),
        Route::json(
            "GET /api/rooms/{room}/files",
            Read,
            "Its files, and each agent's copy",
            |call, Nothing {}| Files::require(&call.ctx, &open(call)?)?.overview(),
        ),
        Route::json(
            "POST /api/rooms/{room}/files",
            ChangeTeam,
            "Give it files",
            |call, Nothing {}| {
                Files::set_up(&call.ctx, &call.store, call.actor, &open(call)?)?.overview()
            },
        ),
        Route::json(
            "POST /api/rooms/{room}/files/merge",
            ChangeTeam,
            "Merge what an agent has saved",
            merge,
        ),
        Route::json(
            "POST /api/presence",
            Read,
            "Say that the person is here; from anyone else it does nothing",
            presence,
        ),
    ]
}

fn author(call: &Call) -> Result<Author> {
    Author::of(&call.ctx, &call.store, call.actor, None)
}

/// An agent gets only a room that it is in.
pub(in crate::http) fn open(call: &Call) -> Result<Room> {
    let room = Room::open(&call.ctx, call.param("room"))?;
    author(call)?.seat_in(&room)?;
    Ok(room)
}

fn editor<'a>(call: &'a Call, seen: Option<&'a Digest>) -> Editor<'a> {
    Editor { ctx: &call.ctx, store: &call.store, actor: call.actor, seen }
}

pub(in crate::http) fn list(call: &Call) -> Result<Vec<Listed>> {
    rooms::list(&call.ctx, &call.store, author(call)?.folder())
}

#[derive(Deserialize, JsonSchema)]
struct NewRoom {
    name: String,
    #[serde(default)]
    description: String,
    kind: Option<RoomKind>,
    /// Agents' handles.
    #[serde(default)]
    members: Vec<String>,
}

fn create(call: &Call, NewRoom { name, description, kind, members }: NewRoom) -> Result<Created> {
    let members: Vec<_> = members.into_iter().map(|agent| (agent, None)).collect();
    let kind = kind.unwrap_or(RoomKind::Channel);
    Ok(Created { id: editor(call, None).create(name.trim(), &description, kind, &members)?.name })
}

/// A turn that is queued or under way.
#[derive(Serialize, JsonSchema)]
pub(in crate::http) struct Turn {
    pub agent: String,
    /// The agent's conversation for this room, once the turn has begun.
    pub chat: Option<i64>,
    pub question: Option<Asked>,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::http) struct RoomDetail {
    #[serde(flatten)]
    pub listed: Listed,
    pub limits: Limits,
    /// Of room.json.
    pub version: Digest,
    pub turns: Vec<Turn>,
}

pub(in crate::http) fn detail(call: &Call, room: &Room) -> Result<RoomDetail> {
    let here = errands::open(&call.store)?
        .into_iter()
        .filter(|errand| errand.cause == Cause::Room && errand.place == room.name);
    let mut turns: Vec<Turn> = Vec::new();
    for errand in here {
        let Ok(seat) = room.seat_of(&errand.agent) else { continue };
        if !turns.iter().any(|turn| turn.agent == seat.member.handle) {
            let question = errand.chat.and_then(|chat| call.daemon.chats.moment(chat).question);
            turns.push(Turn { agent: seat.member.handle.clone(), chat: errand.chat, question });
        }
    }
    Ok(RoomDetail {
        listed: Listed::of(&call.ctx, &call.store, room)?,
        limits: room.spec.limits.clone(),
        version: edit::version(room)?,
        turns,
    })
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::http) struct Stretch {
    /// Only those older than the post with this id.
    pub before: Option<i64>,
    /// 50 unless given, and 1,000 at most.
    limit: Option<u32>,
}

impl Stretch {
    pub(in crate::http) fn limit(&self) -> u32 {
        self.limit.unwrap_or(50).clamp(1, MOST_POSTS)
    }
}

pub(in crate::http) fn read(
    call: &Call,
    room: &Room,
    stretch: &Stretch,
) -> Result<Vec<posts::Post>> {
    posts::latest(&call.store, &room.name, stretch.before, stretch.limit())
}

#[derive(Serialize, JsonSchema)]
struct Reached {
    #[serde(flatten)]
    posted: Posted,
    #[serde(flatten)]
    done: Done,
}

fn post(call: &Call, Message { text, files }: Message) -> Result<Reached> {
    let room = open(call)?;
    let posted = posts::post(&call.ctx, &call.store, &room, &author(call)?, &text, &files)?;
    Ok(Reached { done: posted.advice(&room).map(Done::noting).unwrap_or_default(), posted })
}

/// Never as a page, or a file's scripts would run as the console's.
fn download(call: &Call) -> Result<Response> {
    let name = call.param("file");
    let path = Some(open(call)?.attachments().join(name))
        .filter(|path| !name.contains('/') && path.is_file());
    let content = std::fs::read(path.ok_or_else(|| Missing(format!("attachment {name}")))?)?;
    let saved_as = crate::text::uri_path(crate::agent::uploads::name_of(name));
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{saved_as}")),
    ];
    Ok((headers, content).into_response())
}

#[derive(Deserialize, JsonSchema)]
struct Seen {
    /// The version of room.json that was seen. If given, the change is refused once there is a newer one.
    version: Option<Digest>,
}

fn change(
    call: &Call,
    seen: Option<Digest>,
    edit: impl FnOnce(&Editor<'_>, &Room) -> Result<()>,
) -> Result<Done> {
    let room = open(call)?;
    edit(&editor(call, seen.as_ref()), &room)?;
    let is_now_listed = room.has_every_agent() && !open(call)?.has_every_agent();
    Ok(Done {
        note: is_now_listed.then(|| format!("{}.", rooms::NOW_LISTED)),
        version: Some(edit::version(&room)?),
    })
}

#[derive(Deserialize, JsonSchema)]
struct NewSeat {
    agent: String,
    mode: Option<Mode>,
    version: Option<Digest>,
}

fn seat(call: &Call, NewSeat { agent, mode, version }: NewSeat) -> Result<Done> {
    change(call, version, |editor, room| editor.set_member(room, &agent, Some(mode)))
}

#[derive(Deserialize, JsonSchema)]
struct NewLimits {
    #[serde(flatten)]
    limits: Limits,
    version: Option<Digest>,
}

pub(in crate::http) fn conventions(call: &Call, room: &Room) -> Result<Text> {
    turn::conventions(&call.ctx, room).map(|(text, _)| Text::of(text))
}

fn set_conventions(call: &Call, Text { text, version }: Text) -> Result<Done> {
    let room = open(call)?;
    editor(call, version.as_ref()).set_conventions(&room, &text)?;
    Ok(Done { note: None, version: conventions(call, &room)?.version })
}

#[derive(Deserialize, JsonSchema)]
struct Merging {
    agent: String,
}

fn merge(call: &Call, Merging { agent }: Merging) -> Result<Overview> {
    let room = open(call)?;
    let files = Files::require(&call.ctx, &room)?;
    files.merge(&call.store, Roster::load(&call.ctx).named(&agent)?, "")?;
    files.overview()
}

fn presence(call: &Call, _: Nothing) -> Result<Done> {
    let notes = if call.actor == Actor::Person {
        welcome::note_presence(&call.ctx, &call.store)?
    } else {
        0
    };
    let note = format!("Welcome back. {} left you a note in #team.", count(notes, "agent"));
    Ok(Done { note: (notes > 0).then_some(note), version: None })
}
