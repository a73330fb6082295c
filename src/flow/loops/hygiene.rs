//! Housekeeping: points out what is stuck or finished, and clears away what is merged.

use anyhow::Result;
use jiff::SignedDuration;

use super::Round;
use crate::flow::decide::gates::{self, Completion, Progress};
use crate::flow::record::Phase;
use crate::flow::{Stage, tracker};

const STUCK_AFTER: SignedDuration = SignedDuration::from_hours(3 * 24);

pub(super) fn run(round: &mut Round<'_>) -> Result<()> {
    let (desk, now) = (round.desk, round.desk.ctx.now());
    round.each(
        |record| {
            record.phase.is_held()
                && !record.was_called_stuck
                && now.duration_since(record.since) > STUCK_AFTER
        },
        |_, record| {
            record.was_called_stuck = true;
            crate::notice::tell(
                desk.ctx,
                &format!("{} has not moved for three days", record.item),
                &record.standing(),
            );
            desk.save(record)
                .map(|()| Some(format!("{} is stuck: {}", record.item, record.standing())))
        },
    )?;

    // As when the person merged a branch and closed its item themselves.
    let may_be_merged = |record: &crate::flow::record::Record| {
        matches!(record.phase, Phase::Closed | Phase::Done) && record.worktree.is_some()
    };
    round.each(
        |record| may_be_merged(record) && desk.config.gates.review.teardown_worktree,
        |_, record| {
            let merged = if record.phase == Phase::Done {
                record.offered.clone()
            } else {
                desk.forge()?.tip(&record.base).ok()
            };
            desk.tidy(record, merged.as_deref())?;
            record
                .worktree
                .is_none()
                .then(|| {
                    desk.save(record).map(|()| format!("removed the worktree of {}", record.item))
                })
                .transpose()
        },
    )?;

    for progress in desk.tracker.projects()? {
        let is_shaped = |id: &String| {
            round
                .board
                .records
                .get(id)
                .is_some_and(|record| record.phase.is_held() && record.stage < Stage::Execute)
        };
        let has_active_spec = round.board.items.iter().any(|item| {
            item.project.as_ref().is_some_and(|project| project.id == progress.project)
                && is_shaped(&item.id)
        });
        let name = progress.project.clone();
        match gates::completion(
            &Progress { has_active_spec, ..progress },
            desk.config.gates.project_completion,
        )
        .0
        {
            Completion::Skip => {}
            Completion::Advise => round
                .remarks
                .push(format!("project {name} has nothing left open, and can be closed")),
            Completion::Complete => {
                desk.tracker.complete_project(&name)?;
                round.news.push(format!("closed project {name}"));
            }
        }
    }
    let ranking = round.board.ranking(&desk.config);
    round
        .remarks
        .extend(ranking.starved.then(|| format!("nothing to claim: {}", ranking.why_idle())));
    tracker::http::prune_cache(desk.store, now)
}
