//! Rooms: conversations of the person and several agents.
//!
//! A room is declared by its folder. `posts` stores what is said and queues a turn for each agent
//! that `reach` finds it addresses, within the `limits`. `turn` tells that agent where it is, and
//! posts its answer. A room may own `files`, which agents `merge` their work into.

pub mod edit;
pub mod files;
mod limits;
pub mod merge;
pub mod posts;
mod reach;
pub mod turn;
pub mod welcome;

use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::context::Context;
use crate::diagnostic::{Missing, refuse};
use crate::mesh::{Member, Roster};
use crate::report::{Kind, Resource, State};
use crate::source::desired;
use crate::spec::room::{Mode, NAME_RULE, RoomFile, RoomKind, is_name};
use crate::spec::{FileKind, Spec};
use crate::store::Store;

/// The room that is always there.
pub const TEAM: &str = "team";
pub const FILE: &str = "room.json";
pub const CONVENTIONS: &str = "ROOM.md";
pub const NOW_LISTED: &str =
    "#team now lists its members, so a new agent no longer joins by itself";

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Seat {
    #[serde(flatten)]
    pub member: Member,
    pub mode: Mode,
}

pub struct Room {
    pub name: String,
    pub folder: PathBuf,
    pub spec: RoomFile,
    pub seats: Vec<Seat>,
    /// The members that it lists and that are no one agent, each with why.
    pub strangers: Vec<(String, String)>,
}

/// The name in what a person typed, which may be `#Team`.
fn name_in(typed: &str) -> Result<String> {
    let name = typed.trim_start_matches('#').to_lowercase();
    if !is_name(&name) {
        refuse!("`{typed}` cannot be a room's name; use {NAME_RULE}");
    }
    Ok(name)
}

fn has_every_agent(name: &str, spec: &RoomFile) -> bool {
    name == TEAM && spec.members.is_none()
}

fn folder_of(ctx: &Context, name: &str) -> PathBuf {
    ctx.home.root().join("rooms").join(name)
}

/// `team` first. A folder with only a ROOM.md is among them, so that the person hears what it lacks.
pub fn names(ctx: &Context) -> Vec<String> {
    let folders = std::fs::read_dir(ctx.home.root().join("rooms")).into_iter().flatten().flatten();
    let declared = folders
        .filter(|folder| [FILE, CONVENTIONS].iter().any(|file| folder.path().join(file).exists()))
        .filter_map(|folder| folder.file_name().into_string().ok());
    let mut names: Vec<_> = declared.filter(|name| name != TEAM).collect();
    names.sort();
    names.insert(0, TEAM.into());
    names
}

impl Room {
    /// From its file as it is now. One that does not load takes no post, since its limits are unknown.
    pub fn open(ctx: &Context, typed: &str) -> Result<Self> {
        Self::among(ctx, &Roster::load(ctx), typed)
    }

    fn among(ctx: &Context, roster: &Roster, typed: &str) -> Result<Self> {
        let name = name_in(typed)?;
        let folder = folder_of(ctx, &name);
        let spec = match desired::load_file(FileKind::Room, &folder.join(FILE))
            .map(|file| file.loaded.into_result())
            .transpose()?
        {
            Some(Spec::Room(spec)) => *spec,
            _ if name == TEAM => RoomFile::default(),
            _ if folder.join(CONVENTIONS).exists() => {
                refuse!("#{name} has no {FILE}; `dorkos room create {name}` writes one")
            }
            _ => return Err(Missing(format!("room `{name}`; see `dorkos room list`")).into()),
        };
        let seat = |member: &Member, mode: Option<Mode>| {
            let usual = if spec.kind == RoomKind::Dm {
                member.mode.unwrap_or(Mode::Always)
            } else {
                Mode::Engaged
            };
            Seat { member: member.clone(), mode: mode.unwrap_or(usual) }
        };
        let everyone = roster.0.iter().filter(|_| has_every_agent(&name, &spec));
        let (mut seats, mut strangers): (Vec<_>, _) =
            (everyone.map(|member| seat(member, None)).collect(), Vec::new());
        for listed in spec.members.iter().flatten() {
            match roster.listed(&listed.agent, listed.id.as_deref()) {
                Ok(member) if seats.iter().any(|seat| seat.member.path == member.path) => {}
                Ok(member) => seats.push(seat(member, listed.mode)),
                Err(why) => strangers.push((listed.agent.clone(), why.to_string())),
            }
        }
        Ok(Self { name, folder, spec, seats, strangers })
    }

    pub fn has_every_agent(&self) -> bool {
        has_every_agent(&self.name, &self.spec)
    }

    pub fn seat_of(&self, agent: &Path) -> Result<&Seat> {
        match self.seats.iter().find(|seat| seat.member.path == agent) {
            Some(seat) => Ok(seat),
            None => refuse!("the agent in {} is no member of #{}", agent.display(), self.name),
        }
    }

    pub fn attachments(&self) -> PathBuf {
        self.folder.join("attachments")
    }

    /// What keeps it from being as it is declared.
    pub fn problem(&self, ctx: &Context) -> Option<String> {
        let strangers = self.strangers.iter().map(|(_, why)| why.clone());
        let unshown = turn::shown_conventions(ctx, self)
            .err()
            .map(|error| format!("{CONVENTIONS} reaches no agent: {error:#}"));
        let unread = (files::Files::exist(self) && self.folder.join(CONVENTIONS).exists())
            .then(|| format!("the {CONVENTIONS} beside {FILE} is not read; commit it in repo/"));
        strangers.chain(unshown).chain(unread).reduce(|first, second| format!("{first}; {second}"))
    }
}

/// For `status`, which lists by itself those whose room.json does not load. `team` is left out until it has a file.
pub fn resources(ctx: &Context) -> Vec<Resource> {
    let roster = std::cell::LazyCell::new(|| Roster::load(ctx));
    let resource = |name: String| {
        let mut files = [FILE, CONVENTIONS, files::RECORD]
            .map(|file| folder_of(ctx, &name).join(file))
            .into_iter();
        let path = files.find(|file| file.exists())?;
        let (state, reason) = match Room::among(ctx, &roster, &name) {
            Ok(room) => (State::Active, room.problem(ctx)),
            Err(_) if path.ends_with(FILE) => return None,
            Err(error) => (State::Invalid, Some(format!("{error:#}"))),
        };
        Some(Resource::new(Kind::Room, name, path, state, reason))
    };
    names(ctx).into_iter().filter_map(resource).collect()
}

/// Keeps a file with the room, for a post to name. It is the person's to do, or an agent could pass on what it may not read.
pub fn attach(
    ctx: &Context,
    actor: crate::policy::Actor,
    room: &Room,
    about: (&str, &str),
    content: &[u8],
) -> Result<String> {
    actor.require(crate::policy::Operation::Attach)?;
    crate::agent::uploads::keep(ctx, &ctx.home.private_folder(room.attachments())?, about, content)
}

/// A room as it is listed.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Room")]
pub struct Listed {
    pub name: String,
    pub description: String,
    pub members: Vec<Seat>,
    pub has_files: bool,
    pub last_post: Option<posts::Post>,
    /// What keeps it from being as it is declared.
    pub problem: Option<String>,
}

impl Listed {
    pub fn of(ctx: &Context, store: &Store, room: &Room) -> Result<Self> {
        Ok(Self {
            name: room.name.clone(),
            description: room.spec.description.clone(),
            members: room.seats.clone(),
            has_files: files::Files::exist(room),
            last_post: posts::latest(store, &room.name, None, 1)?.pop(),
            problem: room.problem(ctx),
        })
    }
}

/// With `member`, only the rooms that the agent in that folder is in.
pub fn list(ctx: &Context, store: &Store, member: Option<&Path>) -> Result<Vec<Listed>> {
    let (roster, mut rooms) = (Roster::load(ctx), Vec::new());
    for name in names(ctx) {
        match Room::among(ctx, &roster, &name) {
            Ok(room) if member.is_none_or(|agent| room.seat_of(agent).is_ok()) => {
                rooms.push(Listed::of(ctx, store, &room)?)
            }
            Err(error) if member.is_none() => {
                let problem = Some(format!("{error:#}"));
                rooms.push(Listed {
                    name,
                    description: String::new(),
                    members: Vec::new(),
                    has_files: false,
                    last_post: None,
                    problem,
                });
            }
            _ => {}
        }
    }
    Ok(rooms)
}
