//! Picks up the items whose agent is gone. A project has one tick at a time, so whatever is at work and not this tick's is an orphan.

use anyhow::Result;

use super::Round;
use crate::flow::decide::dispatch::CLAIMED;
use crate::flow::decide::recovery::{self, Orphan, Remedy};
use crate::flow::desk::safe_name;
use crate::flow::record::Phase;
use crate::flow::{Stage, advance, signals};

pub(super) fn run(round: &mut Round<'_>) -> Result<()> {
    round.each(
        |record| record.phase == Phase::Working,
        |Round { desk, .. }, record| {
            let (id, has_worktree) = (
                record.item.clone(),
                record.worktree.as_ref().is_some_and(|folder| folder.exists()),
            );
            let orphan = Orphan::Abandoned {
                attempts: record.spent.recoveries,
                has_worktree,
                has_session: record.session.is_some(),
            };
            let has_ended =
                advance::ending(&signals::waiting(desk.store, desk.view.scope(), Some(&id))?)
                    .is_some();
            let last = record
                .why
                .as_ref()
                .map(|why| format!(" The last time, {why}."))
                .unwrap_or_default();
            let why = format!(
                "Its {} stage was cut off {} (recovery.maxRetries).{last}",
                record.stage,
                crate::text::count(record.spent.recoveries as usize + 1, "time")
            );
            let how = match recovery::rule(orphan, &desk.config.recovery) {
                _ if has_ended => "from its report",
                Remedy::Resume(attempt) => {
                    record.spent.recoveries = attempt;
                    "in the same conversation"
                }
                Remedy::Restart(_, attempt) => {
                    (record.spent.recoveries, record.session) = (attempt, None);
                    "from the start of its stage"
                }
                Remedy::GiveUp => {
                    record.tell(format!("{why} Flow has given it up; its branch stays."));
                    return desk
                        .release(record, Phase::Shelved)
                        .map(|()| Some(format!("gave {id} up")));
                }
                Remedy::Escalate | Remedy::Skip | Remedy::Rederive => {
                    return desk
                        .park(record, Phase::Blocked, &why)
                        .map(|()| Some(format!("{id} is blocked")));
                }
            };
            (record.phase, record.why) = (Phase::Queued, None);
            desk.save(record).map(|()| Some(format!("recovered {id}, {how}")))
        },
    )?;

    // A claim that we have no record of is another machine's, unless its branch is here.
    let Ok(git) = round.desk.git() else { return Ok(()) };
    let is_ours = |id: &str| {
        !round.board.records.contains_key(id)
            && git.branch_tip(&format!("dork/{}", safe_name(id))).is_some()
    };
    let unrecorded: Vec<_> = round
        .board
        .items
        .iter()
        .filter(|item| item.state.is_open() && item.has(CLAIMED) && is_ours(&item.id))
        .cloned()
        .collect();
    for item in unrecorded.iter().filter(|_| {
        recovery::rule(Orphan::Unrecorded, &round.desk.config.recovery) == Remedy::Rederive
    }) {
        let stage = if item.stage() == Some(Stage::Review) {
            Stage::Review
        } else {
            Stage::to_begin(item.stage())
        };
        let record = round.desk.claim(item, stage, false)?;
        round.take(&record, format!("recovered {}, from the tracker and its branch", item.id));
    }
    Ok(())
}
