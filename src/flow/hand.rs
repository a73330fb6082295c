//! What the person, or an agent in their own session, does by command.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::decide::dispatch::{CLAIMED, READY};
use super::record::{Phase, Record};
use super::signals::{self, Report, Signal, Subtask};
use super::tracker::{Marks, NewItem, Ticket};
use super::{Desk, Stage, advance, clock, stage};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::{Actor, Operation, audit};
use crate::schedule::{self, Task, runs};
use crate::source::git::short;
use crate::spec::item::WorkState;
use crate::store::Store;

/// Opens a comment that passes on what the person typed.
pub(super) const RELAYED: &str = "The person says, by `dorkos flow reply`:";

/// Captures an item, for triage unless it is `ready`. Returns its id.
pub fn add(
    desk: &Desk<'_>,
    actor: Actor,
    mut item: NewItem,
    is_ready: bool,
    blockers: &[String],
) -> Result<String> {
    actor.require(Operation::ChangeBacklog)?;
    item.title = crate::text::one_line(&item.title, 250);
    if item.title.is_empty() {
        refuse!("an item needs a title");
    }
    let blockers = blockers
        .iter()
        .map(|id| desk.find(id).map(|ticket| ticket.item.id))
        .collect::<Result<Vec<_>>>()?;
    let ready = Marks {
        state: WorkState::Unstarted,
        agent: Some(READY),
        stage: Some(Stage::Execute),
        ..item.marks.clone()
    };
    // It is offered only once its blockers are on it.
    item.marks = if is_ready {
        Marks { agent: None, ..ready.clone() }
    } else {
        Marks { stage: Some(Stage::Capture), ..item.marks }
    };
    let id = desk.tracker.create(&item)?;
    blockers.iter().try_for_each(|blocker| desk.tracker.block(&id, blocker))?;
    if is_ready {
        desk.tracker.mark(&id, &ready)?;
    }
    clock::wake(desk.store, desk.view.scope(), desk.ctx.now()).map(|()| id)
}

/// Comments on an item. Returns what that does besides, if anything.
pub fn reply(desk: &Desk<'_>, actor: Actor, id: &str, text: &str) -> Result<Option<&'static str>> {
    actor.require(Operation::ClearGate)?;
    if text.trim().is_empty() {
        refuse!("the reply is empty");
    }
    let record = desk.record(id)?;
    desk.tracker.comment(id, &format!("{RELAYED}\n\n{text}"))?;
    if !record.phase.is_held() {
        return Ok(None);
    }
    say(desk, id, &Signal::Answer(text.into()))?;
    Ok(Some(match record.phase {
        Phase::Review | Phase::PlanGate => "It goes back to its agent with those changes",
        Phase::Queued | Phase::Working | Phase::InLine => "Its agent reads that",
        _ => "It resumes",
    }))
}

fn say(desk: &Desk<'_>, id: &str, signal: &Signal) -> Result<()> {
    signals::send(desk.store, desk.view.scope(), id, signal)?;
    clock::wake(desk.store, desk.view.scope(), desk.ctx.now())
}

/// Approves the plan, or the commit that was put up for review. Returns that commit. With `seen`,
/// only at the gate that has that [`super::status::Item::gate`].
pub fn approve(
    desk: &Desk<'_>,
    actor: Actor,
    id: &str,
    seen: Option<&str>,
) -> Result<Option<String>> {
    actor.require(Operation::ClearGate)?;
    let mut record = desk.record(id)?;
    if seen.is_some_and(|seen| seen != record.gate()) {
        refuse!("{id} has moved on since you looked at it; look again");
    }
    let commit = match record.phase {
        Phase::PlanGate => None,
        Phase::Review => {
            Some(record.offered.clone().map_or_else(|| desk.forge()?.tip(&record.branch), Ok)?)
        }
        // They have dealt with what blocked the merge, which may have moved the branch.
        Phase::NeedsRebase | Phase::Blocked if record.stage == Stage::Review => {
            let tip = desk.forge()?.tip(&record.branch)?;
            (record.spent, record.approved) = (Default::default(), Some(tip.clone()));
            record.queue(desk.ctx.now());
            desk.commit(&mut record)?;
            Some(tip)
        }
        _ => refuse!("{id} has nothing to approve: {}", record.standing()),
    };
    let detail =
        commit.as_deref().map_or("its plan".into(), |commit| format!("commit {}", short(commit)));
    audit::append_for(
        desk.ctx,
        desk.store,
        actor,
        audit::Kind::Approval,
        &format!("item {id}"),
        &detail,
    )?;
    say(desk, id, &Signal::Approval(commit.clone())).map(|()| commit)
}

/// Gives an item back to the queue. A branch and a worktree with work in them stay for the next agent.
pub fn release(desk: &Desk<'_>, actor: Actor, id: &str) -> Result<()> {
    actor.require(Operation::ChangeBacklog)?;
    let (mut record, item) = (desk.record(id)?, desk.find(id)?.item);
    match (record.phase, record.run) {
        (Phase::Working, Some(run)) if runs::has_owner(desk.ctx, runs::RunId(run)) => {
            refuse!("an agent is at work on {id}, in run {run}")
        }
        (Phase::Done, _) if !item.state.is_open() => {
            refuse!("{id} was merged; to have more done, open it again or add a new item")
        }
        (Phase::Done, _) => record = record.renewed(),
        (phase, _) if phase.is_held() => record.spent = Default::default(),
        _ if item.has(CLAIMED) => refuse!(
            "{id} is not claimed on this machine; to take it from another, change its label to {READY}"
        ),
        _ => refuse!("{id} is not claimed on this machine"),
    }
    record.stage = if record.stage >= Stage::Review { Stage::Execute } else { record.stage };
    desk.release(&mut record, Phase::Ready)?;
    clock::wake(desk.store, desk.view.scope(), desk.ctx.now())
}

/// What a person's own session is to do next.
#[derive(Debug, Serialize)]
pub struct Brief {
    pub id: String,
    pub stage: Stage,
    pub standing: String,
    /// Where to work and what to do there, unless the item is at a gate.
    pub folder: Option<PathBuf>,
    pub prompt: Option<String>,
    /// Whether a tick has to run its checks and put it up for review.
    #[serde(skip)]
    pub needs_tick: bool,
}

fn brief(desk: &Desk<'_>, mut record: Record, ticket: &Ticket) -> Result<Brief> {
    let is_theirs = |record: &Record| record.phase == Phase::Queued && !record.is_runnable();
    if is_theirs(&record) && record.stage == Stage::Execute {
        advance::split(desk, &mut record, &ticket.item)?;
    }
    let (mut folder, mut prompt) = (None, None);
    if is_theirs(&record) {
        let worktree = desk.worktree(&mut record)?;
        if std::mem::take(&mut record.needs_base) {
            desk.git()?.begin_merge(&worktree.top, &desk.forge()?.tip(&record.base)?);
        }
        desk.save(&mut record)?;
        (folder, prompt) = (
            Some(worktree.folder),
            Some(stage::prompt(desk, &record, ticket, &desk.tracker.comments(&record.item)?)?),
        );
    }
    Ok(Brief {
        stage: record.stage,
        standing: record.standing(),
        folder,
        prompt,
        needs_tick: record.is_runnable(),
        id: record.item,
    })
}

/// Whether a person's own session holds the item, which waits at a gate that a tick must open.
pub fn is_parked_by_hand(desk: &Desk<'_>, id: &str) -> Result<bool> {
    let record = desk.record(id)?;
    Ok(record.by_hand && (record.phase.is_parked() || record.phase == Phase::Review))
}

/// Claims an item for a person's own session, or goes on with one that it holds.
pub fn start(
    desk: &Desk<'_>,
    actor: Actor,
    ticket: &Ticket,
    stage: Option<Stage>,
) -> Result<Brief> {
    actor.require(Operation::ChangeBacklog)?;
    let (item, id) = (&ticket.item, &ticket.item.id);
    let record = desk.record(id)?;
    if record.by_hand && record.phase.is_held() {
        return brief(desk, record, ticket);
    }
    let stage = stage.unwrap_or(
        if item.stage().is_some_and(|stage| stage <= Stage::Triage) && !item.has(READY) {
            Stage::Triage
        } else {
            Stage::to_begin(item.stage())
        },
    );
    match stage {
        _ if !item.state.is_open() => refuse!("{id} is {}", item.state),
        _ if item.held.is_some() => {
            refuse!("{id} is held: {}", item.held.as_deref().unwrap_or_default())
        }
        _ if item.has(CLAIMED) && !record.phase.is_held() => {
            refuse!("{id} is claimed on another machine")
        }
        Stage::Capture | Stage::Review | Stage::Done => {
            refuse!("{stage} is no stage to start at; use one from triage to verify")
        }
        _ => brief(desk, desk.claim(item, stage, true)?, ticket),
    }
}

/// Ends a stage that was done by hand.
pub fn report(
    desk: &Desk<'_>,
    actor: Actor,
    ticket: &Ticket,
    report: Report,
    subtasks: Vec<Subtask>,
) -> Result<Brief> {
    actor.require(Operation::ChangeBacklog)?;
    let id = &ticket.item.id;
    let mut record = desk.record(id)?;
    if record.phase != Phase::Queued || record.is_runnable() {
        refuse!("{id} has no stage under way by hand: {}", record.standing());
    }
    if let Some(why) = desk.let_go_if_taken(&mut record, &ticket.item)? {
        refuse!("{id} is no longer claimed: {why}");
    }
    if record.needs_base {
        refuse!(
            "{} has yet to be merged into {id}; `dorkos flow start {id}` begins that",
            record.base
        );
    }
    super::tools::check_outcome(record.stage, report.outcome)?;
    subtasks.into_iter().try_for_each(|subtask| {
        super::tools::add_subtask(desk.store, desk.view.scope(), &record, subtask)
    })?;
    advance::after_stage(desk, &mut record, report)?;
    brief(desk, record, ticket)
}

/// Flips flow-drain's `enabled`. Where a ref is followed that takes a commit, so there it pauses on this machine.
pub fn switch(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    task: &Task,
    is_on: bool,
    seen: Option<&crate::text::Digest>,
) -> Result<()> {
    // Switching on also ends a pause for failures.
    if is_on {
        schedule::resume(ctx, store, actor, task)?;
    }
    if task.tree.snapshot().is_some() {
        return if is_on { Ok(()) } else { schedule::pause(ctx, store, actor, task) };
    }
    schedule::switch(ctx, store, actor, task, is_on, seen)
}
