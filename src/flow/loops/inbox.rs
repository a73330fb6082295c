//! Resumes the items that have been answered, and finds the comments that call for an answer.

use anyhow::Result;
use jiff::SignedDuration;

use super::{Round, Work};
use crate::flow::decide::comments::{self, Action, Owner};
use crate::flow::record::{Phase, Record};
use crate::flow::signals::{self, Signal};
use crate::flow::{Desk, Stage, advance, clock};

/// The tracker's clock is not ours.
const SKEW: SignedDuration = SignedDuration::from_mins(5);

pub(super) fn run(round: &mut Round<'_>) -> Result<()> {
    round.each(|record| record.phase.is_parked(), |round, record| resume(round.desk, record))?;

    let (desk, project, now) = (round.desk, round.desk.view.scope(), round.desk.ctx.now());
    let first = clock::get(desk.store, project, clock::FIRST_INBOX)?.map(|(at, _)| at);
    let first = first.map_or_else(
        || clock::set(desk.store, project, clock::FIRST_INBOX, now, None).map(|()| now),
        Ok,
    )?;
    let last = clock::get(desk.store, project, clock::LAST_INBOX)?.map_or(now, |(at, _)| at);
    let mut is_behind = false;
    for item in round.board.items.iter().filter(|item| {
        item.state.is_open() && item.commented_by.is_some_and(|at| at >= last - SKEW)
    }) {
        // On an item that is being carried, the next stage or gate reads what is said.
        let phase =
            round.board.records.get(&item.id).map(|record| record.phase).unwrap_or_default();
        if phase.is_held() && phase != Phase::Review {
            continue;
        }
        let (identity, mut comments) =
            (&desk.config.identity, desk.unheard(&item.id, desk.tracker.comments(&item.id)?)?);
        comments.retain(|comment| {
            comment.at.is_none_or(|at| at >= first - SKEW)
                && !(phase == Phase::Review && comment.said().addresses_agent(identity))
        });
        let owner = Owner::of(item.assignee.as_deref(), identity);
        let Some(comment) = comments.into_iter().find(|comment| {
            comments::rule(comment.said(), false, owner, identity, &desk.config.comments).0
                == Action::Respond
        }) else {
            continue;
        };
        is_behind = true;
        if round.taken.insert(item.id.clone()) {
            round.work.push(Work::Answer(item.id.clone(), comment));
        }
    }
    clock::set(desk.store, project, clock::LAST_INBOX, if is_behind { last } else { now }, None)
}

fn resume(desk: &Desk<'_>, record: &mut Record) -> Result<Option<String>> {
    let (identity, mut answers, mut is_approved) = (&desk.config.identity, Vec::new(), false);
    for (id, signal) in signals::waiting(desk.store, desk.view.scope(), Some(&record.item))? {
        match signal {
            Signal::Answer(answer) => (is_approved, _) = (false, answers.push(answer)),
            Signal::Approval(None) => is_approved = true,
            _ => continue,
        }
        record.consumed.push(id);
    }
    for comment in desk.replies(record)? {
        match comments::rule(comment.said(), true, Owner::Agent, identity, &desk.config.comments) {
            _ if comment.said().approves() => is_approved |= desk.may_approve(&comment.author),
            (Action::Resume, _) => (is_approved, _) = (false, answers.push(comment.body)),
            _ => {}
        }
        record.heard.push(comment.id);
    }
    if is_approved && record.phase == Phase::PlanGate {
        record.notes.extend((!answers.is_empty()).then(|| {
            format!("The plan was approved, with this said of it:\n\n{}", answers.join("\n\n"))
        }));
        return advance::go_on(desk, record)
            .map(|()| Some(format!("the plan of {} is approved", record.item)));
    }
    if answers.is_empty() {
        return Ok(None);
    }
    let exchange = format!(
        "{}\n\nThe person answered:\n\n{}",
        record.why.as_deref().unwrap_or("The plan was put to the person."),
        answers.join("\n\n")
    );
    record.feedback = Some(
        record
            .feedback
            .take()
            .map_or(exchange.clone(), |earlier| format!("{earlier}\n\n{exchange}")),
    );
    record.notes.push(exchange);
    match record.phase {
        Phase::PlanGate => record.subtasks.clear(),
        Phase::Asking => {}
        // They have seen what it cost, and want it to go on.
        _ => {
            (record.spent, record.needs_base, record.stage) = (
                Default::default(),
                record.phase == Phase::NeedsRebase,
                if record.stage == Stage::Review { Stage::Execute } else { record.stage },
            )
        }
    }
    record.queue(desk.ctx.now());
    desk.commit(record).map(|()| Some(format!("resumed {} with its answer", record.item)))
}
