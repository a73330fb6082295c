//! The review gate: puts a change before the person, and merges it once they and the checks agree.

use anyhow::{Context as _, Result};

use super::Round;
use crate::flow::carry::Carrier;
use crate::flow::decide::gates::{self, Approved, Checks, Step};
use crate::flow::forge::merging::Git;
use crate::flow::forge::{CheckState, Fate, Forge, Merge, Proposal, Review};
use crate::flow::record::{Checked, Phase, Record};
use crate::flow::signals::{self, Signal};
use crate::flow::{Desk, Stage};
use crate::source::git::short;
use crate::spec::flow::TrackerKind;

const CHECKS_FAILED: &str = "Its checks failed.";

pub(super) fn run(round: &mut Round<'_>) -> Result<()> {
    round.each(|record| record.phase == Phase::Review, |round, record| judge(round.desk, record))
}

fn verdict_of(failure: Option<&String>, record: &Record, desk: &Desk<'_>) -> Checks {
    match failure {
        None => Checks::Green,
        Some(_) if record.spent.check_reruns < desk.config.gates.review.ci_retries => {
            Checks::RedFirst
        }
        Some(_) => Checks::RedAfterRetry,
    }
}

/// Runs our own checks on the branch, and puts it up for review unless they send it back.
pub(in crate::flow) fn present(carrier: &mut Carrier<'_>, record: &mut Record) -> Result<()> {
    let (desk, worktree) = (carrier.desk, carrier.workplace(record)?);
    let git = desk.git()?;
    git.commit_leftovers(&worktree.top, &format!("{}: what was left uncommitted", record.item))?;
    let head = git
        .branch_tip(&record.branch)
        .with_context(|| format!("branch {} is gone", record.branch))?;
    let is_new = record.offered.as_ref() != Some(&head);
    if is_new {
        record.spent.check_reruns = 0;
    }
    let command =
        desk.config.ci.command.as_ref().filter(|_| desk.config.tracker != TrackerKind::Github);
    while let Some(command) = command.filter(|command| {
        record
            .checked
            .as_ref()
            .is_none_or(|checked| (&checked.commit, &checked.command) != (&head, command))
    }) {
        let mut lookout = carrier.lookout(record);
        let ran =
            carrier.hand.shell(&worktree.folder, command, "checks.log", &mut |_| lookout())?;
        drop(lookout);
        let failure = match ran {
            Ok(ran) => (ran.code != Some(0))
                .then(|| format!("`{command}` ended with {}:\n\n{}", ran.ending, ran.output)),
            Err(ended) => {
                carrier.take_in(&ended);
                return carrier.cut_off(record, &ended);
            }
        };
        match gates::after_checks(
            verdict_of(failure.as_ref(), record, desk),
            &desk.config.gates.review,
        ) {
            Some(Step::RetryChecks) => record.spent.check_reruns += 1,
            Some(_) => return desk.rework(record, CHECKS_FAILED, &failure.unwrap_or_default()),
            None => {
                record.checked =
                    Some(Checked { commit: head.clone(), command: command.clone(), failure })
            }
        }
    }

    let checks =
        match (command, record.checked.as_ref().and_then(|checked| checked.failure.as_ref())) {
            _ if desk.config.tracker == TrackerKind::Github => String::new(),
            (None, _) => "\n\nNo checks were run, since `ci.command` is not set.".into(),
            (Some(command), None) => format!("\n\n`{command}` passed."),
            (Some(command), Some(_)) => {
                format!("\n\n`{command}` failed, which gates.review.requireCiGreen lets through.")
            }
        };
    let assumed: String =
        record.assumptions.iter().map(|assumption| format!("\n- {assumption}")).collect();
    let account = format!(
        "{}{}{assumed}{checks}",
        record.notes.last().cloned().unwrap_or_default(),
        if assumed.is_empty() { "" } else { "\n\nAssumptions:" }
    );
    let place = desk.forge()?.offer(record, &head, &record.title.clone(), &account)?;
    (record.offered, record.review_at, record.spent.recoveries) =
        (Some(head.clone()), Some(place.clone()), 0);
    record.head_seen = record
        .head_seen
        .take()
        .filter(|(seen, _)| *seen == head)
        .or(Some((head.clone(), desk.ctx.now())));
    if is_new && record.approved.is_none() {
        desk.park(
            record,
            Phase::Review,
            &format!("Commit {} is ready for review: {place}\n\n{account}", short(&head)),
        )?;
    } else {
        (record.phase, record.is_unmarked) = (Phase::Review, true);
        desk.commit(record)?;
    }
    // What the person said while this ran need not wait for the next tick.
    let has_word = record.approved.is_some()
        || !signals::waiting(desk.store, desk.view.scope(), Some(&record.item))?.is_empty();
    if has_word && desk.config.loops.review.enabled != Some(false) {
        judge(desk, record).map(drop)
    } else {
        Ok(())
    }
}

/// Takes in what has been said since the change was offered. Returns the changes that were asked for,
/// and an approving review.
fn listen<'p>(
    desk: &Desk<'_>,
    record: &mut Record,
    proposal: &'p Proposal,
) -> Result<(Vec<String>, Option<&'p Review>)> {
    let (identity, mut objections) = (&desk.config.identity, Vec::new());
    for (id, signal) in signals::waiting(desk.store, desk.view.scope(), Some(&record.item))? {
        match signal {
            Signal::Answer(text) => objections.push(text),
            Signal::Approval(commit @ Some(_)) => record.approved = commit,
            _ => {}
        }
        record.consumed.push(id);
    }
    // On the pull request there is no comment of ours to come after.
    let offered_at = record.head_seen.as_ref().map(|(_, at)| at.as_second());
    let on_pull = proposal
        .comments
        .iter()
        .filter(|comment| {
            !comment.said().approves() || comment.at.map(|at| at.as_second()) >= offered_at
        })
        .cloned()
        .collect();
    for comment in [desk.replies(record)?, desk.unheard(&record.item, on_pull)?]
        .concat()
        .into_iter()
        .filter(|comment| comment.said().addresses_agent(identity))
    {
        match (comment.said().approves(), desk.may_approve(&comment.author)) {
            (true, true) => record.approved = record.offered.clone(),
            (true, false) => record.tell(format!(
                "That comment cannot approve it. The reviewer can run `dorkos flow approve {}`.",
                record.item
            )),
            (false, _) => objections.push(comment.body),
        }
        record.heard.push(comment.id);
    }
    let heard = signals::heard(desk.store, desk.view.scope(), &record.item)?;
    let fresh = || proposal.reviews.iter().filter(|review| !heard.contains(&review.id));
    for (review, objection) in
        fresh().filter_map(|review| Some((review, review.objection.clone()?)))
    {
        objections.push(objection);
        record.heard.push(review.id.clone());
    }
    // A review is looked at afresh each time, since it can be dismissed. Someone else's objection holds it back.
    let stands_alone = proposal.reviews.iter().all(|review| review.objection.is_none());
    let approving = fresh()
        .filter(|review| stands_alone && desk.may_approve(&review.author))
        .max_by_key(|review| review.commit == proposal.head);
    Ok((objections, approving))
}

/// Returns what was done, if anything.
fn judge(desk: &Desk<'_>, record: &mut Record) -> Result<Option<String>> {
    let (forge, id) = (desk.forge()?, record.item.clone());
    if record.base.is_empty() {
        record.base = forge.base()?;
    }
    let proposal = forge.look(record)?;
    let did = |what: &str| Some(format!("{id} {what}"));
    match proposal.fate {
        Fate::Merged => {
            return finish(desk, record, &proposal.head)
                .map(|kept| did(&format!("was merged{kept}")));
        }
        Fate::Closed => {
            return desk
                .park(
                    record,
                    Phase::Blocked,
                    "Its pull request was closed, or its branch deleted, without a merge.",
                )
                .map(|()| did("is blocked"));
        }
        Fate::Open => {}
    }
    let (objections, review) = listen(desk, record, &proposal)?;
    if !objections.is_empty() {
        record.approved = None;
        record.heard.extend(proposal.reviews.iter().map(|review| review.id.clone()));
        // So that it is put to the person again even if the agent sees nothing to change.
        record.offered = record.offered.take().filter(|_| record.pull.is_some());
        return desk
            .rework(record, "The reviewer asked for changes.", &objections.join("\n\n"))
            .map(|()| did("has changes requested"));
    }
    if proposal.checks == CheckState::Unrun || record.offered.as_ref() != Some(&proposal.head) {
        record.phase = Phase::Queued;
        return desk.commit(record).map(|()| did("has moved, and is checked again"));
    }
    let dials = &desk.config.gates.review;
    let failure = if let CheckState::Failed(said) = &proposal.checks { Some(said) } else { None };
    let (checks, approved) = (
        verdict_of(failure, record, desk),
        record.approved.clone().or(review.map(|review| review.commit.clone())),
    );
    let step = match &approved {
        _ if proposal.checks == CheckState::Pending && dials.require_ci_green => {
            return wait(desk, record, Some("its checks have not finished".into()));
        }
        None => gates::after_checks(checks, dials),
        Some(approved) => {
            let (git, base) = (desk.git()?, forge.tip(&record.base)?);
            let trial = git.trial(&base, &proposal.head)?;
            // A rebase, or a merge of the base, gives the same tree as what was approved.
            let has_changed = *approved != proposal.head
                && git
                    .trial(&base, approved)
                    .ok()
                    .is_none_or(|then| then.is_err() || then != trial);
            Some(gates::after_approval(
                Approved {
                    mergeable: Git::classify(&trial),
                    checks,
                    has_changed,
                    attempt: record.spent.merge_attempts + 1,
                },
                dials,
            ))
        }
    };
    let base = record.base.clone();
    let park = |record: &mut Record, why: String, news: &str| {
        let phase = step.and_then(Step::parks_in).context("this step parks nothing")?;
        desk.park(record, phase, &why).map(|()| did(news))
    };
    match step {
        None => wait(desk, record, None),
        Some(Step::LeaveToPerson) => wait(
            desk,
            record,
            Some("it is yours to merge, since gates.review.mergeOnApproval is false".into()),
        ),
        Some(Step::Merge) => merge(desk, &*forge, record, &proposal.head),
        Some(Step::RetryChecks) if forge.rerun_checks(record, &proposal.head)? => {
            record.spent.check_reruns += 1;
            desk.commit(record).map(|()| did("has its failed checks run again"))
        }
        Some(Step::RetryChecks | Step::Rework) => desk
            .rework(record, CHECKS_FAILED, failure.map_or("", String::as_str))
            .map(|()| did("failed its checks")),
        Some(Step::Resolve) => {
            (record.needs_base, record.spent.merge_attempts) =
                (true, record.spent.merge_attempts + 1);
            desk.rework(
                record,
                &format!("It conflicts with {base}, in lock files or the changelog only."),
                "The merge is under way in your worktree. Settle it, and commit.",
            )
            .map(|()| did("has a conflict to settle"))
        }
        Some(Step::Bounce) => {
            let why = format!(
                "It conflicts with {base}. Rebase the branch and approve it again, or answer to have its agent merge {base} in."
            );
            park(record, why, "needs a rebase")
        }
        Some(Step::Escalate) => {
            let last =
                record.why.as_ref().map(|why| format!(" The last time: {why}")).unwrap_or_default();
            let most = dials.max_merge_attempts;
            let why = format!(
                "It could not be merged in {most} tries (gates.review.maxMergeAttempts).{last}"
            );
            park(record, why, "is blocked")
        }
        Some(Step::AskAgain) => {
            record.approved = None;
            record.heard.extend(review.map(|review| review.id.clone()));
            let (then, now) =
                (short(approved.as_deref().unwrap_or_default()), short(&proposal.head));
            let why = format!(
                "It has changed since {then} was approved, and is now at {now}. It needs a fresh approval."
            );
            park(record, why, "needs a fresh approval")
        }
    }
}

fn wait(desk: &Desk<'_>, record: &mut Record, why: Option<String>) -> Result<Option<String>> {
    if std::mem::replace(&mut record.why, why) != record.why
        || !record.heard.is_empty()
        || !record.consumed.is_empty()
    {
        desk.commit(record)?;
    }
    Ok(None)
}

fn merge(
    desk: &Desk<'_>,
    forge: &dyn Forge,
    record: &mut Record,
    head: &str,
) -> Result<Option<String>> {
    // So that the approval outlasts a kill.
    desk.save(record)?;
    match forge.merge(
        record,
        head,
        &format!("Merge {}: {}", record.item, crate::text::one_line(&record.title, 72)),
    )? {
        Merge::Done => finish(desk, record, head)
            .map(|kept| Some(format!("merged {} into {}{kept}", record.item, record.base))),
        Merge::Later(why) => {
            let why = format!("the merge waits, and is tried again: {why}");
            if record.why.as_ref() != Some(&why) {
                crate::notice::tell(
                    desk.ctx,
                    &format!("{} cannot be merged yet", record.item),
                    &why,
                );
            }
            wait(desk, record, Some(why))
        }
        Merge::Refused(why) => {
            (record.spent.merge_attempts, record.why) =
                (record.spent.merge_attempts + 1, Some(why.clone()));
            desk.commit(record)
                .map(|()| Some(format!("the merge of {} was refused: {why}", record.item)))
        }
    }
}

/// Returns what there is to say of a worktree that stays.
fn finish(desk: &Desk<'_>, record: &mut Record, head: &str) -> Result<String> {
    let kept = if desk.config.gates.review.teardown_worktree {
        desk.tidy(record, Some(head))?
    } else {
        None
    };
    let kept = kept
        .map(|kept| format!(", and its worktree stays, since it holds more: {kept}"))
        .unwrap_or_default();
    record.tell(format!("Merged {} into {}{kept}.", short(head), record.base));
    (record.stage, record.offered, record.notes, record.session, record.checked) =
        (Stage::Done, Some(head.into()), Vec::new(), None, None);
    record.enter(Phase::Done, None, desk.ctx.now());
    desk.commit(record).map(|()| kept)
}
