//! A project's items by stage, and what one of them has come to. It asks no outside tracker.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::decide::dispatch::READY;
use super::record::Record;
use super::status::Item;
use super::{Phase, Stage, forge};
use crate::context::Context;
use crate::policy::View;
use crate::source::layout;
use crate::spec::Spec;
use crate::spec::flow::{FlowConfig, TrackerKind};
use crate::store::Store;

const SHOWN_IN_A_COLUMN: usize = 25;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Column {
    pub stage: Stage,
    pub count: usize,
    /// The first of them: those that flow holds, then by priority.
    pub cards: Vec<Card>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Card {
    pub id: String,
    pub title: String,
    /// Absent if it is not offered to agents.
    pub phase: Option<Phase>,
}

/// The columns, and the tokens spent so far. Of GitHub and Linear, only the items that flow has taken up.
pub fn board(store: &Store, view: &View, config: &FlowConfig) -> Result<(Vec<Column>, u64)> {
    let mut records = Record::all(store, view.scope())?;
    let tokens = records.values().map(|record| record.total_tokens).sum();
    let is_local = config.tracker == TrackerKind::Files;
    records.retain(|_, record| {
        record.phase.is_held()
            || record.phase == Phase::Done
            || (record.phase == Phase::Ready && !is_local)
    });
    let mut stages: BTreeMap<_, Vec<_>> =
        Stage::ALL.iter().map(|stage| (*stage, Vec::new())).collect();
    for record in records.values() {
        let newest_first = -record.since.as_second();
        stages.entry(record.stage).or_default().push((
            newest_first,
            record.item.as_str(),
            &record.title,
            Some(record.phase),
        ));
    }
    for (path, file) in view.desired.under(layout::FLOW_ITEMS).filter(|_| is_local) {
        let Some(Spec::FlowItem(item)) = file.spec() else { continue };
        if item.state.is_open() && !records.contains_key(path.stem()) {
            let (labelled, is_ready) =
                (Stage::among(&item.labels), item.labels.iter().any(|label| label == READY));
            let stage = if is_ready {
                Stage::to_begin(labelled)
            } else {
                labelled.unwrap_or(Stage::Capture)
            };
            let rank = item.priority.filter(|priority| *priority > 0).map_or(5, i64::from);
            stages.entry(stage).or_default().push((
                rank,
                path.stem(),
                &item.title,
                is_ready.then_some(Phase::Ready),
            ));
        }
    }
    let column = |(stage, mut cards): (Stage, Vec<(i64, &str, &String, _)>)| {
        cards.sort_by_key(|(rank, ..)| *rank);
        let shown = cards.iter().take(SHOWN_IN_A_COLUMN).map(|(_, id, title, phase)| Card {
            id: (*id).into(),
            title: (*title).clone(),
            phase: *phase,
        });
        Column { stage, count: cards.len(), cards: shown.collect() }
    };
    Ok((stages.into_iter().map(column).collect(), tokens))
}

/// An item's title, and its description with its comments.
pub fn written(desk: &super::Desk<'_>, id: &str) -> Result<Option<(String, String)>> {
    let Some(ticket) = desk.tracker.ticket(id)? else { return Ok(None) };
    let told = |comment: super::tracker::Comment| match &desk.config.identity {
        // Its author is the marker, which it also opens with.
        identity if comment.said().is_agents(identity) => {
            format!("\n\n### Flow\n\n{}", comment.body.replace(&identity.marker, ""))
        }
        _ => format!("\n\n### {}\n\n{}", comment.author, comment.body),
    };
    let comments = desk.tracker.comments(id)?.into_iter().map(told);
    Ok(Some((ticket.item.title, std::iter::once(ticket.description).chain(comments).collect())))
}

/// What the person needs to judge an item.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Account {
    /// What its stages came to, and what was asked and answered.
    pub notes: Vec<String>,
    pub assumptions: Vec<String>,
    /// Its commit against where it left the base, once it is up for review.
    pub diff: Option<String>,
}

pub fn account(ctx: &Context, store: &Store, view: &View, item: Option<&Item>) -> Result<Account> {
    let Some(item) = item else { return Ok(Account::default()) };
    let record = Record::get(store, view.scope(), &item.id)?;
    let diff = |commit: &String| {
        let git = forge::git(ctx, view)?;
        let remote = git
            .checkout
            .resolve(&format!("refs/remotes/origin/{}", record.base))
            .filter(|_| record.pull.is_some());
        let base =
            remote.or(git.branch_tip(&record.base)).or(record.start.clone()).unwrap_or_default();
        // An agent may have written the attributes that would choose a program.
        git.run(&[
            "diff",
            "--no-ext-diff",
            "--no-textconv",
            "--no-color",
            &format!("{base}...{commit}"),
            "--",
        ])
    };
    let diff = item.commit.as_ref().map(diff).transpose()?;
    Ok(Account { diff, notes: record.notes, assumptions: record.assumptions })
}
