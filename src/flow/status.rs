//! Where flow's work stands, from our own records. It asks no tracker.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::record::{Phase, Record};
use super::{Stage, clock};
use crate::context::Context;
use crate::schedule::runs::{self, RunId};
use crate::source::Scope;
use crate::spec::flow::{FlowConfig, LoopId, Seat, TrackerKind};
use crate::store::Store;

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub id: String,
    pub title: String,
    pub stage: Stage,
    pub phase: Phase,
    pub standing: String,
    /// Differs for each time that it is left for the person.
    pub gate: String,
    /// The question in full, or what else it waits for.
    pub why: Option<String>,
    #[schemars(with = "String")]
    pub since: Timestamp,
    pub tokens: u64,
    pub branch: String,
    pub worktree: Option<PathBuf>,
    /// The commit that is up for review, and where to see it.
    pub commit: Option<String>,
    pub review: Option<String>,
}

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoopRun {
    pub name: LoopId,
    #[schemars(with = "Option<String>")]
    pub last_run: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub tracker: TrackerKind,
    pub seat: Seat,
    pub in_flight: Vec<Item>,
    pub parked: Vec<Item>,
    pub waiting_for_review: Vec<Item>,
    pub merged: usize,
    /// By every item so far, without what was read from the cache.
    pub tokens_spent: u64,
    /// Those that are on, in their order.
    pub loops: Vec<LoopRun>,
}

impl Item {
    fn of(ctx: &Context, record: &Record) -> Self {
        let is_orphan = record.phase == Phase::Working
            && !record.run.is_some_and(|run| runs::has_owner(ctx, RunId(run)));
        let Record { item: id, title, stage, phase, why, since, branch, worktree, .. } =
            record.clone();
        let standing = if is_orphan {
            format!("its {stage} stage was cut off; the next tick recovers it")
        } else {
            record.standing()
        };
        let (commit, review) = if stage == Stage::Review {
            (record.offered.clone(), record.review_at.clone())
        } else {
            (None, None)
        };
        let (gate, tokens) = (record.gate(), record.total_tokens);
        Self {
            id,
            title,
            stage,
            phase,
            standing,
            gate,
            why,
            since,
            tokens,
            branch,
            worktree,
            commit,
            review,
        }
    }
}

/// `None` if flow has never taken it up.
pub fn item(ctx: &Context, store: &Store, project: &Scope, id: &str) -> Result<Option<Item>> {
    Ok(Some(Record::get(store, project, id)?)
        .filter(|record| !record.branch.is_empty())
        .map(|record| Item::of(ctx, &record)))
}

pub fn of(ctx: &Context, store: &Store, project: &Scope, config: &FlowConfig) -> Result<Status> {
    let records = Record::all(store, project)?;
    let item = |record| Item::of(ctx, record);
    let items = |wanted: fn(Phase) -> bool| {
        records.values().filter(|record| wanted(record.phase)).map(item).collect()
    };
    let last_run = |(name, _): (LoopId, _)| {
        Ok(LoopRun { name, last_run: clock::get(store, project, name.as_str())?.map(|(at, _)| at) })
    };
    Ok(Status {
        tracker: config.tracker,
        seat: config.autonomy.seat,
        in_flight: items(|phase| matches!(phase, Phase::Queued | Phase::Working)),
        parked: items(|phase| phase.is_parked() || phase == Phase::InLine),
        waiting_for_review: items(|phase| phase == Phase::Review),
        merged: records.values().filter(|record| record.phase == Phase::Done).count(),
        tokens_spent: records.values().map(|record| record.total_tokens).sum(),
        loops: config.loops.in_order().into_iter().map(last_run).collect::<Result<_>>()?,
    })
}

/// The items that wait for the person, and that they have not yet answered.
pub fn waiting(ctx: &Context, store: &Store, project: &Scope) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for record in Record::at_gates(store, project)?
        .iter()
        .filter(|record| record.phase != Phase::Review || record.approved.is_none())
    {
        let said = super::signals::waiting(store, project, Some(&record.item))?;
        items.extend(
            (!said.iter().any(|(_, signal)| signal.is_persons())).then(|| Item::of(ctx, record)),
        );
    }
    Ok(items)
}
