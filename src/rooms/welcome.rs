//! Welcome back: after an absence, each agent with news leaves one line in #team.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::posts;
use super::turn::{NO_REPLY, is_no_reply};
use super::{Room, TEAM};
use crate::agent::chat::Surroundings;
use crate::agent::errands::{Brief, Cause, Errand};
use crate::context::Context;
use crate::mesh::Roster;
use crate::runtime::persona;
use crate::runtime::prompt::block;
use crate::schedule::runs::{self, Run, Status};
use crate::spec::room::Mode;
use crate::store::{Millis, Store};
use crate::text::one_line;

/// Presence is written down no more often.
const GRAIN: SignedDuration = SignedDuration::from_mins(1);
const TASKS_NAMED: usize = 3;
const OFFER_PATIENCE: Duration = Duration::from_mins(5);

/// Notes that the person is here. Returns how many agents have left a line, if they were away.
pub fn note_presence(ctx: &Context, store: &Store) -> Result<usize> {
    let now = ctx.now();
    let seen =
        || store.row("SELECT seen_at FROM presence", [], |row| row.get(0).map(|Millis(at)| at));
    if seen()?.is_some_and(|at| now.duration_since(at).abs() < GRAIN) {
        return Ok(0);
    }
    // Together, so that two windows which open at once greet once.
    store.atomically(|| {
        let (settings, left) = (&ctx.config().welcome_back, seen()?);
        store.change("REPLACE INTO presence VALUES (1, ?)", [Millis(now)])?;
        let absence = SignedDuration::from_mins(settings.absence_threshold_minutes.into());
        left.filter(|left| settings.enabled && now.duration_since(*left) >= absence)
            .map_or(Ok(0), |left| greet(ctx, store, left))
    })
}

fn is_trouble(run: &Run) -> bool {
    run.status != Status::Completed
}

/// Each task's latest run, with how often it ran. What went wrong comes first.
fn line(runs: &[Run]) -> String {
    let mut tasks: Vec<_> =
        BTreeMap::from_iter(runs.iter().map(|run| (run.task_id, run))).into_values().collect();
    tasks.sort_by_key(|run| !is_trouble(run));
    let told = tasks.iter().take(TASKS_NAMED).map(|latest| {
        let how = match latest.status {
            Status::Completed => "finished",
            Status::Failed => "failed",
            _ => "needs attention",
        };
        let times = runs.iter().filter(|run| run.task_id == latest.task_id).count();
        let times = if times > 1 { format!(", the last of {times} runs") } else { String::new() };
        let words = latest
            .reason
            .as_ref()
            .or(latest.details.summary.as_ref())
            .map(|words| format!(" ({})", one_line(words, 120)));
        format!("{} {how}{times}{}", latest.task, words.unwrap_or_default())
    });
    let more = tasks
        .len()
        .checked_sub(TASKS_NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more"));
    format!("While you were away: {}", told.chain(more).collect::<Vec<_>>().join("; "))
}

fn greet(ctx: &Context, store: &Store, left: Timestamp) -> Result<usize> {
    let (team, settings, mut by_agent) =
        (Room::open(ctx, TEAM)?, &ctx.config().welcome_back, BTreeMap::<_, Vec<_>>::new());
    for run in runs::news_since(store, left)? {
        by_agent.entry(persona::folder(ctx, &run.scope(ctx))).or_default().push(run);
    }
    let speaking = team.seats.iter().filter(|seat| seat.mode != Mode::Silent);
    let mut news: Vec<_> = speaking
        .filter_map(|seat| Some((&seat.member, by_agent.get(&seat.member.path)?)))
        .collect();
    news.sort_by_key(|(_, runs)| {
        std::cmp::Reverse((runs.iter().any(is_trouble), runs.last().map(|run| run.finished_at)))
    });
    news.truncate(settings.max_posts as usize);
    for (agent, runs) in &news {
        let line = line(runs);
        posts::remark(ctx, store, TEAM, agent, &line)?;
        if settings.offers_enabled {
            Errand::new(ctx, &agent.path, Cause::Welcome, TEAM, line)
                .queue(store, SignedDuration::ZERO)?;
        }
    }
    Ok(news.len())
}

/// `None` if offers were switched off meanwhile, or the person's return is long past.
pub fn brief(ctx: &Context, errand: &Errand) -> Option<Brief> {
    let settings = &ctx.config().welcome_back;
    let is_wanted = settings.enabled
        && settings.offers_enabled
        && ctx.now().duration_since(errand.created_at) < SignedDuration::from_hours(1);
    let context = format!(
        "The person has come back after some hours, and you have left them the note below. If there is one next step that you want them to decide on, \
         ask it in one short sentence, which is posted in #team. Otherwise answer just {NO_REPLY}. Change nothing."
    );
    is_wanted.then(|| Brief {
        message: block("untrusted_note", &errand.input).unwrap_or_default(),
        surroundings: Surroundings {
            can_ask: false,
            ..Surroundings::new(
                "welcome back",
                block("dorkos_welcome_back", &context).unwrap_or_default(),
            )
        },
        patience: OFFER_PATIENCE,
    })
}

/// An offer starts no turn, and one that fails is no news.
pub fn conclude(
    ctx: &Context,
    store: &Store,
    errand: &Errand,
    result: &Result<String, String>,
) -> Result<()> {
    match (result, Roster::load(ctx).at(&errand.agent)) {
        (Ok(offer), Ok(agent)) if !is_no_reply(offer) => {
            posts::remark(ctx, store, TEAM, agent, &one_line(offer, 400))
        }
        _ => Ok(()),
    }
}
