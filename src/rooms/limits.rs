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

/// The room's own number, else the setting's, with the name to change it by.
fn limit(own: Option<u32>, own_key: &str, usual: u32, usual_key: &str) -> (u32, String) {
    own.map_or((usual, format!("rooms.{usual_key}")), |own| {
        (own, format!("limits.{own_key} in room.json"))
    })
}

pub(super) fn of_chain(
    ctx: &Context,
    store: &Store,
    room: &Room,
    seat: &Seat,
    errand: &Errand,
) -> Result<Option<String>> {
    let (own, usual) = (&room.spec.limits, &ctx.config().rooms);
    let (deepest, key) =
        limit(own.max_agent_depth, "maxAgentDepth", usual.max_agent_depth, "maxAgentDepth");
    const TURNS: &str = "maxTurnsPerAgentPerCascade";
    let (most_turns, turns_key) = limit(
        own.max_turns_per_agent_per_cascade,
        TURNS,
        usual.max_turns_per_agent_per_cascade,
        TURNS,
    );
    // One that is still queued would stand for this one too.
    let sql = "SELECT count(*) FROM errands WHERE cause = 'room' AND chain = ? AND agent = ? AND (status != 'queued' OR place != ?)";
    let turns: Option<u32> = store.row(
        sql,
        params![errand.chain, errand.agent.to_string_lossy(), room.name],
        |row| row.get(0),
    )?;
    Ok(match () {
        () if !usual.turn_limits_enabled => None,
        () if deepest == 0 => Some(format!("No agent answers here, since automatic replies are off ({key}).")),
        () if errand.depth > OUTSIDE_A_TURN => Some("No agent answers that, since an agent wrote it unasked. A post of yours starts a conversation.".into()),
        () if errand.depth > deepest => Some(format!("The agents stop here, after {} in a row ({key}). A post of yours starts them again.", count(deepest as usize, "answer"))),
        () if turns >= Some(most_turns) => Some(format!(
            "@{} stops here, after {} since your last post ({turns_key}).",
            seat.member.handle,
            count(most_turns as usize, "turn")
        )),
        () => None,
    })
}

pub(super) fn of_hour(ctx: &Context, store: &Store, room: &Room) -> Result<Option<String>> {
    let usual = &ctx.config().rooms;
    let own = room.spec.limits.max_auto_turns_per_hour;
    let (most_here, key) = limit(
        own,
        "maxAutoTurnsPerHour",
        usual.max_automatic_turns_per_room_per_hour,
        "maxAutomaticTurnsPerRoomPerHour",
    );
    let sql = "SELECT count(*), count(*) FILTER (WHERE place = ?) FROM errands WHERE cause = 'room' AND created_at > ?";
    let values = params![room.name, Millis(ctx.now() - SignedDuration::from_hours(1))];
    let (all, here): (u32, u32) =
        store.row(sql, values, |row| Ok((row.get(0)?, row.get(1)?)))?.unwrap_or_default();
    let quiet = |most: u32, place: &str, key: &str| {
        Some(format!(
            "The agents are quiet for now, after {} {place} within an hour ({key}).",
            count(most as usize, "turn")
        ))
    };
    Ok(match usual.max_automatic_turns_total_per_hour {
        _ if !usual.turn_limits_enabled => None,
        _ if here >= most_here => quiet(most_here, "here", &key),
        most if all >= most => quiet(most, "in all rooms", "rooms.maxAutomaticTurnsTotalPerHour"),
        _ => None,
    })
}
