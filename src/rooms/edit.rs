//! Changes to a room's own two files.

use anyhow::Result;
use serde_json::json;

use super::{CONVENTIONS, FILE, Room, TEAM, folder_of, name_in};
use crate::context::Context;
use crate::diagnostic::{Stale, refuse};
use crate::mesh::{Member, Roster};
use crate::policy::{Actor, Operation, audit};
use crate::source::files::{self, Mode as FileMode};
use crate::source::json_edit::JsonFile;
use crate::spec::room::{Limits, Mode, RoomKind};
use crate::spec::{self, FileKind};
use crate::store::Store;
use crate::text::Digest;

const NEW_FILE: &str = "{\n  \"$schema\": \"../../schemas/room.schema.json\"\n}\n";

/// Who is editing, and which version of the file they have seen, if they say.
pub struct Editor<'a> {
    pub ctx: &'a Context,
    pub store: &'a Store,
    pub actor: Actor,
    pub seen: Option<&'a Digest>,
}

/// What an edit of room.json as it now stands says that it has seen.
pub fn version(room: &Room) -> Result<Digest> {
    Ok(Digest::of(files::read_text(&room.folder.join(FILE))?.as_deref().unwrap_or(NEW_FILE)))
}

fn entry(Member { handle, id, .. }: &Member, mode: Option<Mode>) -> serde_json::Value {
    mode.map_or(
        json!({"agent": handle, "id": id}),
        |mode| json!({"agent": handle, "id": id, "mode": mode}),
    )
}

impl Editor<'_> {
    pub(super) fn audit(&self, room: &str, detail: &str) -> Result<()> {
        let subject = format!("room {room}");
        audit::append_for(self.ctx, self.store, self.actor, audit::Kind::Setting, &subject, detail)
    }

    /// Saves the result only if it loads.
    fn change(
        &self,
        name: &str,
        detail: &str,
        change: impl FnOnce(&mut JsonFile, bool) -> Result<()>,
    ) -> Result<()> {
        self.actor.require(Operation::ChangeTeam)?;
        crate::settings::edit::set_up_home(&self.ctx.home)?;
        let path = self.ctx.home.private_folder(folder_of(self.ctx, name))?.join(FILE);
        files::update_text(&path, FileMode::Shared, |before| {
            Stale::check(&path, before.unwrap_or(NEW_FILE), self.seen)?;
            let mut file = JsonFile::parse(before.unwrap_or(NEW_FILE))?;
            change(&mut file, before.is_some())?;
            match spec::load(FileKind::Room, &path, &file.text()).into_result() {
                Ok(_) => Ok(file.text()),
                Err(invalid) => refuse!("nothing was changed: {}", invalid.without_places()),
            }
        })?;
        self.audit(name, detail)
    }

    pub fn create(
        &self,
        typed: &str,
        description: &str,
        kind: RoomKind,
        members: &[(String, Option<Mode>)],
    ) -> Result<Room> {
        let (name, roster) = (name_in(typed)?, Roster::load(self.ctx));
        let members = members
            .iter()
            .map(|(agent, mode)| Ok(entry(roster.named(agent)?, *mode)))
            .collect::<Result<Vec<_>>>()?;
        self.change(&name, "created", |file, exists| {
            if exists || name == TEAM {
                refuse!("there is a room `{name}` already");
            }
            if !description.is_empty() {
                file.set(&["description"], &description.into())?;
            }
            if kind == RoomKind::Dm {
                file.set(&["kind"], &json!(kind))?;
            }
            file.set(&["members"], &members.into())
        })?;
        Room::open(self.ctx, &name)
    }

    /// Adds an agent or changes its mode; with `None`, takes it out.
    pub fn set_member(&self, room: &Room, agent: &str, seat: Option<Option<Mode>>) -> Result<()> {
        let roster = Roster::load(self.ctx);
        // One that is no longer registered can still be taken out.
        let is_stranger = seat.is_none() && room.strangers.iter().any(|(name, _)| name == agent);
        let member = (!is_stranger).then(|| roster.named(agent)).transpose()?;
        let is_it = |listed: &serde_json::Value| {
            let name = listed["agent"].as_str().unwrap_or_default();
            let found = roster.listed(name, listed["id"].as_str()).ok();
            found.map(|found| &found.path) == member.map(|member| &member.path)
                && (member.is_some() || name == agent)
        };
        member.filter(|_| seat.is_none()).map(|member| room.seat_of(&member.path)).transpose()?;
        let detail = format!("{} {agent}", if seat.is_some() { "seated" } else { "took out" });
        self.change(&room.name, &detail, |file, _| {
            if file.get(&["members"]).is_none_or(|members| members.is_null()) {
                file.set(
                    &["members"],
                    &room.seats.iter().map(|seat| entry(&seat.member, None)).collect(),
                )?;
            }
            file.remove_items(&["members"], is_it);
            member
                .zip(seat)
                .map_or(Ok(()), |(member, mode)| file.push(&["members"], &entry(member, mode)))
        })
    }

    pub fn set_limits(&self, room: &Room, limits: &Limits) -> Result<()> {
        let limits = json!(limits);
        self.change(&room.name, &format!("limits {limits}"), |file, _| {
            for (key, value) in limits.as_object().into_iter().flatten() {
                if value.is_null() {
                    file.remove(&["limits", key])
                } else {
                    file.set(&["limits", key], value)?
                }
            }
            Ok(())
        })
    }

    pub fn set_conventions(&self, room: &Room, text: &str) -> Result<()> {
        self.actor.require(Operation::ChangeTeam)?;
        if super::files::Files::exist(room) {
            refuse!(
                "this room has files, so commit {CONVENTIONS} in {}",
                room.folder.join("repo").display()
            );
        }
        let most = self.ctx.config().rooms.repo.max_room_md_bytes;
        if text.len() as u64 > most {
            refuse!(
                "it has {} bytes, and no agent is shown more than {most} (rooms.repo.maxRoomMdBytes)",
                text.len()
            );
        }
        let path = self.ctx.home.private_folder(&room.folder)?.join(CONVENTIONS);
        files::update_text(&path, FileMode::Shared, |before| {
            Stale::check(&path, before.unwrap_or_default(), self.seen)?;
            Ok(crate::text::saved_like(before.unwrap_or_default(), text))
        })?;
        self.audit(&room.name, "changed ROOM.md")
    }
}
