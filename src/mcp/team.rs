//! The tools for other agents and for rooms.

use std::time::{Duration, Instant};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::tools::{Caller, Nothing};
use crate::agent::errands::{self, Status};
use crate::context::Context;
use crate::daemon::control::{self, Request};
use crate::mesh::{Member, Roster, access, messages};
use crate::rooms::files::Files;
use crate::rooms::posts::{self, Author};
use crate::rooms::{self, Room, turn};
use crate::runtime::prompt::block;

/// A Codex that dorkos did not start gives up on a tool after a minute.
const PATIENCE: Duration = Duration::from_secs(45);

/// With the settings as they are now, since a warm agent's tools outlive many a change.
pub(super) fn settings(caller: &Caller<'_>) -> Result<Context> {
    let ctx = caller.ctx.reloaded()?;
    ctx.settings.require_valid()?;
    Ok(ctx)
}

pub(super) fn agent_list(caller: &Caller<'_>, _: Nothing) -> Result<String> {
    let ctx = settings(caller)?;
    let (roster, rules) = (Roster::load(&ctx), access::rules(&ctx)?);
    let own = roster.at(&caller.folder)?;
    let reachable = roster.0.iter().filter(|other| access::allows(&rules, own, other));
    let listed = reachable.map(|other| json!({"name": other.handle, "description": other.description, "capabilities": other.capabilities}));
    Ok(listed.collect::<Value>().to_string())
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Message {
    /// A name from `agent_list`.
    to: String,
    /// All that it needs to know, since it sees nothing of your conversation.
    text: String,
}

fn outcome(status: Status, result: Option<&str>) -> String {
    match (status, result.unwrap_or_default()) {
        (Status::Answered, answer) => {
            block("untrusted_answer", answer).unwrap_or("It answered with nothing.".into())
        }
        (Status::Failed, why) => format!("There is no answer: {why}"),
        _ => "It has not answered yet. `agent_answers` shows the answer once there is one.".into(),
    }
}

pub(super) fn agent_send(caller: &Caller<'_>, Message { to, text }: Message) -> Result<String> {
    let id = messages::send(&settings(caller)?, caller.store, &caller.folder, &to, &text)?;
    if control::ask(&caller.ctx.home, Request::Queued).is_err() {
        return Ok("It is stored, and is delivered if the daemon starts within an hour.".into());
    }
    let since = Instant::now();
    loop {
        match errands::get(caller.store, id)? {
            Some(sent) if sent.result.is_some() || since.elapsed() > PATIENCE => {
                return Ok(outcome(sent.status, sent.result.as_deref()));
            }
            Some(_) => std::thread::sleep(Duration::from_millis(50)),
            None => anyhow::bail!("the message's record is gone"),
        }
    }
}

pub(super) fn agent_answers(caller: &Caller<'_>, _: Nothing) -> Result<String> {
    let sent = messages::list(caller.ctx, caller.store, Some(&caller.folder), 10)?;
    let told = sent.iter().map(|sent| {
        format!(
            "To @{}: {}\n{}",
            sent.to,
            crate::text::one_line(&sent.text, 100),
            outcome(sent.status, sent.result.as_deref())
        )
    });
    Ok(told
        .reduce(|all, more| format!("{all}\n\n{more}"))
        .unwrap_or("You have sent no message.".into()))
}

pub(super) fn room_list(caller: &Caller<'_>, _: Nothing) -> Result<String> {
    let rooms = rooms::list(&settings(caller)?, caller.store, Some(&caller.folder))?;
    let listed = rooms.iter().map(|room| {
        let members: Vec<_> = room.members.iter().map(|seat| &seat.member.handle).collect();
        json!({"name": room.name, "description": room.description, "members": members, "hasFiles": room.has_files})
    });
    Ok(listed.collect::<Value>().to_string())
}

/// Fails unless the caller is a member.
fn in_room<T>(
    caller: &Caller<'_>,
    name: &str,
    act: impl FnOnce(&Context, &Room, &Member) -> Result<T>,
) -> Result<T> {
    let ctx = settings(caller)?;
    let room = Room::open(&ctx, name)?;
    act(&ctx, &room, &room.seat_of(&caller.folder)?.member)
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Reading {
    room: String,
    /// Only posts older than this number, which an earlier call gave.
    before: Option<i64>,
}

pub(super) fn room_read(caller: &Caller<'_>, Reading { room, before }: Reading) -> Result<String> {
    in_room(caller, &room, |_, room, _| {
        let posts = posts::latest(caller.store, &room.name, before, 30)?;
        let start = posts.first().map_or("There are no more posts.".into(), |first| {
            format!("For earlier posts, give `before`: {}.", first.id)
        });
        Ok(posts.iter().fold(start, |all, post| format!("{all}\n\n{}", turn::shown(room, post))))
    })
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Posting {
    room: String,
    text: String,
}

pub(super) fn room_post(caller: &Caller<'_>, Posting { room, text }: Posting) -> Result<String> {
    in_room(caller, &room, |ctx, room, _| {
        let author = Author::of(ctx, caller.store, caller.actor, Some(&caller.folder))?;
        let posted = posts::post(ctx, caller.store, room, &author, &text, &[])?;
        Ok(posted.held.into_iter().fold("Posted.".into(), |all, why| format!("{all} {why}")))
    })
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Work {
    room: String,
    /// What you changed, in a line.
    summary: String,
}

pub(super) fn room_save(caller: &Caller<'_>, Work { room, summary }: Work) -> Result<String> {
    let is_saved = in_room(caller, &room, |ctx, room, agent| {
        Files::require(ctx, room)?.save(agent, &summary)
    })?;
    Ok(if is_saved { "Saved." } else { "There was nothing to save." }.into())
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Named {
    room: String,
}

pub(super) fn room_update(caller: &Caller<'_>, Named { room }: Named) -> Result<String> {
    in_room(caller, &room, |ctx, room, agent| Files::require(ctx, room)?.update(agent))
        .map(|()| "Your copy has all of main.".into())
}

pub(super) fn room_merge(caller: &Caller<'_>, Work { room, summary }: Work) -> Result<String> {
    in_room(caller, &room, |ctx, room, agent| {
        Files::require(ctx, room)?.merge(caller.store, agent, &summary)
    })
    .map(|_| "Merged, and the room is told.".into())
}
