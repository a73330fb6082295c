//! Dispatch claims the best ready items, and triage keeps it supplied with them.

use anyhow::Result;

use super::Round;
use crate::flow::Stage;
use crate::flow::decide::dispatch::WorkItem;
use crate::spec::flow::Concurrency;

fn claim(round: &mut Round<'_>, item: &WorkItem, stage: Stage) -> Result<()> {
    round.hand.check_agent(round.desk.view.scope().root())?;
    let record = round.desk.claim(item, stage, false)?;
    let news = if stage == Stage::Triage {
        format!("took {} for triage", item.id)
    } else {
        format!("claimed {} on branch {}", item.id, record.branch)
    };
    round.take(&record, news);
    Ok(())
}

pub(super) fn run(round: &mut Round<'_>) -> Result<()> {
    let ranking = round.board.ranking(&round.desk.config);
    let most = match round.desk.config.autonomy.concurrency {
        Concurrency::Parallel => usize::MAX,
        Concurrency::Sequential => usize::from(!round.is_busy),
    };
    let picked: Vec<_> = ranking
        .picked
        .iter()
        .filter(|id| !round.taken.contains(*id))
        .filter_map(|id| round.board.item(id))
        .take(most)
        .cloned()
        .collect();
    if ranking.picked.is_empty() {
        round.remarks.push(format!("nothing to claim: {}", ranking.why_idle()));
    }
    picked.iter().try_for_each(|item| claim(round, item, Stage::to_begin(item.stage())))
}

/// One item at a time. What was captured is always taken up; the rest of a backlog, which may be
/// long, only while dispatch has less ready than it could take.
pub(super) fn triage(round: &mut Round<'_>) -> Result<()> {
    let config = &round.desk.config;
    if round.board.records.values().any(|record| {
        record.stage == Stage::Triage && record.phase.is_in_flight() && !record.by_hand
    }) {
        return Ok(());
    }
    let ranking = round.board.ranking(config);
    let is_short = ranking.ranked.len() + ranking.in_flight < config.autonomy.wip_cap.global;
    let waiting = round.board.items.iter().filter(|item| {
        item.awaits_triage(config)
            && (is_short || item.stage().is_some())
            && !round.taken.contains(&item.id)
    });
    let next = waiting
        .min_by_key(|item| {
            (
                item.stage().is_none(),
                item.priority.filter(|priority| *priority > 0).unwrap_or(5),
                item.created_at,
                &item.id,
            )
        })
        .cloned();
    next.map_or(Ok(()), |item| claim(round, &item, Stage::Triage))
}
