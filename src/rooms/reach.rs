//! Whom a post addresses.

use std::collections::HashSet;

use anyhow::Result;
use jiff::SignedDuration;
use rusqlite::params;

use super::{Room, Seat};
use crate::context::Context;
use crate::mesh::Member;
use crate::spec::room::{Mode, RoomKind};
use crate::store::{Millis, Store};

/// Between agents, the window is no longer than this many minutes and posts.
const BETWEEN_AGENTS: (u32, u32) = (10, 5);
/// From the person, it mentions every member.
const EVERYONE: &str = "all";

/// In lower case. An email address or a path holds no mention.
fn mentions(text: &str) -> HashSet<String> {
    let is_of_name = |c: char| c.is_alphanumeric() || c == '-';
    let starts = text
        .match_indices('@')
        .filter(|(at, _)| !text[..*at].ends_with(|c: char| is_of_name(c) || "/.".contains(c)));
    let names = starts.filter_map(|(at, _)| {
        let rest = &text[at + 1..];
        let (name, after) = rest.split_at(rest.find(|c| !is_of_name(c)).unwrap_or(rest.len()));
        (!after.starts_with('/')).then(|| name.trim_end_matches('-').to_lowercase())
    });
    names.collect()
}

/// The first few that the text mentions and that are not here.
pub(super) fn strangers(room: &Room, text: &str) -> Vec<String> {
    let is_here = |name: &str| {
        ["", EVERYONE].contains(&name) || room.seats.iter().any(|seat| seat.member.handle == name)
    };
    let names: std::collections::BTreeSet<_> =
        mentions(text).into_iter().filter(|name| !is_here(name)).collect();
    names.into_iter().take(5).collect()
}

pub(super) fn engage(store: &Store, room: &str, agent: &Member, post: i64) -> Result<()> {
    let sql = "INSERT INTO room_seats (room, agent, engaged_by) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET engaged_by = ?3";
    store.change(sql, params![room, agent.path.to_string_lossy(), post]).map(drop)
}

/// Whether the newest post is within so many minutes and posts of the one that engaged the agent.
fn is_engaged(
    ctx: &Context,
    store: &Store,
    room: &Room,
    seat: &Seat,
    (minutes, posts): (u32, u32),
) -> Result<bool> {
    let sql = "SELECT 1 FROM room_seats JOIN room_posts AS engaging ON engaging.id = engaged_by
        WHERE room_seats.room = ?1 AND agent = ?2 AND engaging.at > ?3
        AND (SELECT count(*) FROM (SELECT 1 FROM room_posts WHERE room = ?1 AND id > engaged_by AND kind != 'notice' LIMIT ?4 + 1)) <= ?4";
    let since = Millis(ctx.now() - SignedDuration::from_mins(minutes.into()));
    Ok(store
        .row(sql, params![room.name, seat.member.path.to_string_lossy(), since, posts], |_| Ok(()))?
        .is_some())
}

/// For a post that has just been stored, by an agent or else by the person. It also opens the windows that the post opens.
pub(super) fn addressed<'a>(
    ctx: &Context,
    store: &Store,
    room: &'a Room,
    author: Option<&Seat>,
    post: i64,
    text: &str,
) -> Result<Vec<&'a Seat>> {
    let (named, settings, is_dm) =
        (mentions(text), &ctx.config().rooms, room.spec.kind == RoomKind::Dm);
    let (minutes, posts) = (settings.engaged_window_minutes, settings.engaged_window_posts);
    let window = if author.is_some() {
        (minutes.min(BETWEEN_AGENTS.0), posts.min(BETWEEN_AGENTS.1))
    } else {
        (minutes, posts)
    };
    // Each answer renews its author's window, so without this two agents would never stop.
    let sql = "SELECT 1 FROM (SELECT kind FROM room_posts WHERE room = ? AND kind != 'notice' ORDER BY id DESC LIMIT ?) WHERE kind = 'person'";
    let is_lively =
        author.is_none() || store.row(sql, params![room.name, window.1 + 1], |_| Ok(()))?.is_some();
    let mut addressed = Vec::new();
    for seat in &room.seats {
        let is_own = author.is_some_and(|author| author.member.path == seat.member.path);
        let is_mentioned =
            named.contains(&seat.member.handle) || (author.is_none() && named.contains(EVERYONE));
        let answers = match seat.mode {
            _ if is_own => false,
            Mode::Silent => false,
            _ if is_mentioned => true,
            Mode::MentionOnly => false,
            _ if is_dm => author.is_none(),
            Mode::Always => true,
            Mode::Engaged => is_lively && is_engaged(ctx, store, room, seat, window)?,
            Mode::DirectOnly => false,
        };
        addressed.extend(answers.then_some(seat));
        if is_own || (is_mentioned && author.is_none()) {
            engage(store, &room.name, &seat.member, post)?;
        }
    }
    Ok(addressed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_is_a_whole_name_after_an_at_sign() {
        let text =
            "@Scout, (@api-bot) and **@ann**'s. Not me@host.example, a/@b or @types/node. @last-";
        assert_eq!(mentions(text), ["scout", "api-bot", "ann", "last"].map(String::from).into());
    }
}
