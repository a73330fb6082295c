//! What follows from the end of a stage, whoever did it.

use anyhow::Result;

use super::decide::dispatch::{READY, WorkItem};
use super::record::{Phase, Record};
use super::signals::{self, Report, Signal, Subtask, Verdict};
use super::tracker::{Marks, NewItem};
use super::{Desk, Stage};
use crate::diagnostic::refuse;
use crate::spec::flow::{AutonomyMode, SizeWord, SplitMode, TicketComment};
use crate::spec::item::{ItemType, Size, WorkState};

/// The stage's question or report, if its agent has given one. A question wins.
pub(super) fn ending(signals: &[(i64, Signal)]) -> Option<&Signal> {
    let said = || signals.iter().map(|(_, signal)| signal);
    said()
        .find(|signal| matches!(signal, Signal::Question(_)))
        .or(said().rfind(|signal| matches!(signal, Signal::Report(_))))
}

/// Acts on all that the stage's agent said. `unreported` stands in for a report that it did not make.
pub(super) fn after_stage(desk: &Desk<'_>, record: &mut Record, unreported: Report) -> Result<()> {
    let mut signals = signals::waiting(desk.store, desk.view.scope(), Some(&record.item))?;
    signals.retain(|(_, signal)| !signal.is_persons());
    record.consumed.extend(signals.iter().map(|(id, _)| id));
    let log = &desk.config.involvement.calibration.assumption_log;
    for (_, signal) in &signals {
        match signal {
            Signal::Assumption(assumption) => {
                record.assumptions.extend(log.artifact.then(|| assumption.clone()));
                if log.ticket_comment == TicketComment::Always
                    || (log.ticket_comment == TicketComment::PmDriven && !record.by_hand)
                {
                    record.tell(format!("Assumed: {assumption}"));
                }
            }
            Signal::Subtask(subtask) => {
                record.subtasks.retain(|earlier| earlier.title != subtask.title);
                record.subtasks.push(subtask.clone());
            }
            _ => {}
        }
    }
    match ending(&signals) {
        Some(Signal::Question(question)) => desk.park(record, Phase::Asking, question),
        Some(Signal::Report(report)) => reported(desk, record, report),
        _ => reported(desk, record, &unreported),
    }
}

fn reported(desk: &Desk<'_>, record: &mut Record, report: &Report) -> Result<()> {
    let (stage, summary) = (record.stage, report.summary.trim());
    match (stage, report.outcome) {
        (Stage::Triage, Verdict::Simple | Verdict::Complex | Verdict::Reject) => {
            return triaged(desk, record, report);
        }
        (Stage::Verify, Verdict::Failed) => {
            return desk.rework(record, "It did not pass verify.", summary);
        }
        (Stage::Triage, _) | (_, Verdict::Failed | Verdict::Blocked | Verdict::Reject) => {
            return desk.park(record, Phase::Blocked, &format!("It stopped in {stage}: {summary}"));
        }
        _ => {}
    }
    if stage.changes_files() && !has_work(desk, record)? {
        return without_work(desk, record, summary);
    }
    let steps: String = record
        .subtasks
        .iter()
        .map(|subtask| format!("\n- {} ({}) {}", subtask.title, subtask.size, subtask.description))
        .collect();
    let note = format!(
        "Finished {stage}.\n\n{summary}{}",
        if stage == Stage::Decompose && !steps.is_empty() {
            format!("\n\nSubtasks:{steps}")
        } else {
            String::new()
        }
    );
    record.notes.push(note.clone());
    (record.feedback, record.session, record.spent.recoveries) = (None, None, 0);
    if stage == Stage::Decompose && desk.config.gates.plan_approval {
        return desk.park(record, Phase::PlanGate, &note);
    }
    // The review's own comment tells how verify went.
    if stage != Stage::Verify {
        record.tell(note);
    }
    go_on(desk, record)
}

/// To the next stage: at once, or under `manual` at a later tick.
pub(super) fn go_on(desk: &Desk<'_>, record: &mut Record) -> Result<()> {
    record.stage = record.stage.next();
    if desk.config.autonomy.default == AutonomyMode::Manual
        && record.stage != Stage::Review
        && !record.by_hand
    {
        return desk.release(record, Phase::Ready);
    }
    record.queue(desk.ctx.now());
    desk.commit(record)
}

fn size_of(word: SizeWord) -> Size {
    Size(word as u8)
}

fn triaged(desk: &Desk<'_>, record: &mut Record, report: &Report) -> Result<()> {
    let note = format!("Triage: {}.\n\n{}", report.outcome, report.summary.trim());
    (record.guessed_priority, record.guessed_size) = (
        report.priority.filter(|priority| (1..=4).contains(priority)),
        report.size.map(|word| size_of(word).0),
    );
    (record.feedback, record.session, record.spent.recoveries) = (None, None, 0);
    record.notes.push(note.clone());
    // Closing someone's ticket is not for an unattended agent to decide.
    if report.outcome == Verdict::Reject && !record.by_hand {
        return desk.park(record, Phase::Blocked, &format!("{note}\n\nClose it if you agree."));
    }
    record.tell(note);
    record.stage = match report.outcome {
        Verdict::Simple => Stage::Execute,
        Verdict::Complex => Stage::Ideate,
        _ => return desk.release(record, Phase::Rejected),
    };
    desk.release(record, Phase::Ready)
}

/// Commits what was left lying, and says whether the branch then has anything of its own.
fn has_work(desk: &Desk<'_>, record: &mut Record) -> Result<bool> {
    let (git, worktree) = (desk.git()?, desk.worktree(record)?);
    git.commit_leftovers(
        &worktree.top,
        &format!("{}: {}", record.item, crate::text::one_line(&record.title, 60)),
    )?;
    Ok(git.branch_tip(&record.branch).is_some_and(|tip| Some(&tip) != record.start.as_ref()))
}

fn without_work(desk: &Desk<'_>, record: &mut Record, summary: &str) -> Result<()> {
    if !record.has_children && record.by_hand {
        refuse!(
            "branch {} has no change yet; make one in its worktree, or report `blocked`",
            record.branch
        );
    }
    if !record.has_children {
        return desk.park(
            record,
            Phase::Blocked,
            &format!("Its agent finished without changing anything.\n\n{summary}"),
        );
    }
    // Each of its parts has had its own review.
    record.tell(format!("Its subtasks left nothing to change.\n\n{summary}"));
    record.stage = Stage::Done;
    record.enter(Phase::Done, None, desk.ctx.now());
    desk.tidy(record, record.start.clone().as_deref())?;
    desk.commit(record)
}

/// Makes items of the large subtasks. If there are any, the item waits for them, and this says so.
pub(super) fn split(desk: &Desk<'_>, record: &mut Record, item: &WorkItem) -> Result<bool> {
    let dials = &desk.config.decomposition;
    let is_large = |subtask: &Subtask| {
        dials.mode == SplitMode::Always
            || (dials.mode == SplitMode::Hybrid && subtask.size >= dials.sub_issue_threshold)
    };
    let large: Vec<_> = std::mem::take(&mut record.subtasks).into_iter().filter(is_large).collect();
    if large.is_empty() {
        return Ok(false);
    }
    // Some may be there already, from a try that was cut off.
    let mut made: Vec<_> = desk
        .tracker
        .items()?
        .into_iter()
        .filter(|other| other.parent.as_ref() == Some(&item.id))
        .map(|other| (other.title, other.id))
        .collect();
    for Subtask { title, description, size, after } in large {
        let find = |made: &[(String, String)], title: &str| {
            made.iter().find(|(known, _)| known == title.trim()).map(|(_, id)| id.clone())
        };
        let marks = Marks {
            state: WorkState::Unstarted,
            agent: Some(READY),
            stage: Some(Stage::Execute),
            priority: item.priority,
            size: Some(size_of(size)),
        };
        let project = item.project.as_ref().map(|project| project.id.clone());
        let description = format!("{description}\n\nThis is a part of {}: {}", item.id, item.title);
        let new = NewItem {
            title: title.trim().into(),
            description,
            item_type: Some(ItemType::Task),
            project,
            parent: Some(item.id.clone()),
            marks,
        };
        let id = find(&made, &title).map_or_else(|| desk.tracker.create(&new), Ok)?;
        after
            .iter()
            .filter_map(|earlier| find(&made, earlier))
            .filter(|earlier| *earlier != id)
            .try_for_each(|earlier| desk.tracker.block(&id, &earlier))?;
        desk.tracker.block(&item.id, &id)?;
        record.notes.push(format!(
            "The subtask \"{title}\" is item {id}, and is merged before this goes on."
        ));
        made.push((new.title, id));
    }
    record.has_children = true;
    desk.release(record, Phase::Ready).map(|()| true)
}
