//! Where agents stop answering each other. Each check gives the room the reason, if it holds a turn back.

use anyhow::Result;
use jiff::SignedDuration;
use rusqlite::params;

use super::{Room, Seat};
use crate::agent::errands::Errand;
use crate::context::Context;
use crate::store::{Millis, Store};
use crate::text::count;

/// The depth of an agent's post outside any turn: past every ceiling, so that it cannot start a chain afresh.
pub(super) const OUTSIDE_A_TURN: u32 = 1000;

struct Limit {
    most: u32,
    /// Where the person changes it.
    key: String,
}

impl Limit {
    /// `None` while the switch is off.
    fn usual(ctx: &Context, most: u32, key: &str) -> Option<Self> {
        ctx.config().rooms.turn_limits_enabled.then(|| Self { most, key: format!("rooms.{key}") })
    }

    /// It holds whatever the switch says, since the person wrote it for this very room.
    fn own(most: Option<u32>, key: &str) -> Option<Self> {
        Some(Self { most: most?, key: format!("limits.{key} in room.json") })
    }

    /// Once `taken` has reached it, what `tell` makes of so many turns.
    fn stops(&self, taken: u32, tell: impl FnOnce(String) -> String) -> Option<String> {
        let why = match self.most {
            0 => "No agent answers, since automatic replies are off".into(),
            most if taken >= most => tell(count(most as usize, "turn")),
            _ => return None,
        };
        Some(format!("{why} ({}).", self.key))
    }
}

pub(super) fn of_depth(ctx: &Context, room: &Room, errand: &Errand) -> Option<String> {
    const KEY: &str = "maxAgentDepth";
    let limit = Limit::own(room.spec.limits.max_agent_depth, KEY)
        .or_else(|| Limit::usual(ctx, ctx.config().rooms.max_agent_depth, KEY))?;
    limit.stops(errand.depth - 1, |turns| {
        if errand.depth > OUTSIDE_A_TURN {
            "No agent answers that, since no post of yours led to it".into()
        } else {
            format!("The agents stop here until you post, after {turns} in a row")
        }
    })
}

pub(super) fn of_agent(
    ctx: &Context,
    store: &Store,
    room: &Room,
    seat: &Seat,
    errand: &Errand,
) -> Result<Option<String>> {
    const KEY: &str = "maxTurnsPerAgentPerCascade";
    let limit = Limit::own(room.spec.limits.max_turns_per_agent_per_cascade, KEY)
        .or_else(|| Limit::usual(ctx, ctx.config().rooms.max_turns_per_agent_per_cascade, KEY));
    // One that is still queued here would stand for this one too.
    let sql = "SELECT count(*) FROM errands WHERE cause = 'room' AND chain = ? AND agent = ? AND (status != 'queued' OR place != ?)";
    let values = params![errand.chain, errand.agent.to_string_lossy(), room.name];
    let taken = store.row(sql, values, |row| row.get(0))?.unwrap_or_default();
    let tell = |turns| format!("@{} stops here until you post, after {turns}", seat.member.handle);
    Ok(limit.and_then(|limit| limit.stops(taken, tell)))
}

pub(super) fn of_hour(ctx: &Context, store: &Store, room: &Room) -> Result<Option<String>> {
    let usual = &ctx.config().rooms;
    let here =
        Limit::own(room.spec.limits.max_auto_turns_per_hour, "maxAutoTurnsPerHour").or_else(|| {
            let most = usual.max_automatic_turns_per_room_per_hour;
            Limit::usual(ctx, most, "maxAutomaticTurnsPerRoomPerHour")
        });
    let in_all = Limit::usual(
        ctx,
        usual.max_automatic_turns_total_per_hour,
        "maxAutomaticTurnsTotalPerHour",
    );
    let sql = "SELECT count(*) FILTER (WHERE place = ?), count(*) FROM errands WHERE cause = 'room' AND created_at > ?";
    let values = params![room.name, Millis(ctx.now() - SignedDuration::from_hours(1))];
    let (taken_here, taken_in_all) =
        store.row(sql, values, |row| Ok((row.get(0)?, row.get(1)?)))?.unwrap_or_default();
    let check = |limit: Option<Limit>, taken, place| {
        limit?.stops(taken, |turns| {
            format!("The agents are quiet for now, after {turns} {place} within an hour")
        })
    };
    Ok(check(here, taken_here, "here").or_else(|| check(in_all, taken_in_all, "in all rooms")))
}
