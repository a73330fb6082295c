//! Takes one item through its stages, until it meets a gate.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};

use super::decide::gates::{self, Limit};
use super::loops::review;
use super::record::{Phase, Record};
use super::signals::{self, Report, Signal, Verdict};
use super::tracker::{Comment, Ticket};
use super::{Desk, Stage, advance, stage};
use crate::runtime::event::Cause;
use crate::runtime::{Details, event::Usage};
use crate::schedule::runs::{self, Status};
use crate::schedule::{Assignment, Hand, Outcome, Worktree};
use crate::spec::flow::{TrackerKind, millis};

/// Why we ended an agent ourselves.
const TAKEN_AWAY: &str = "its item was closed, paused or reassigned";

pub(super) struct Carrier<'a> {
    pub desk: &'a Desk<'a>,
    pub hand: &'a Hand<'a>,
    /// What its agents have used, and the worst that has happened.
    pub outcome: Outcome,
}

impl Carrier<'_> {
    /// Returns where the item stands at the end.
    pub(super) fn carry(&mut self, id: &str) -> Result<String> {
        let desk = self.desk;
        let mut record = desk.record(id)?;
        while record.is_runnable() {
            let ticket = desk
                .tracker
                .ticket(id)?
                .with_context(|| format!("{id} is not in the tracker just now"))?;
            if let Some(why) = desk.let_go_if_taken(&mut record, &ticket.item)? {
                return Ok(format!("{why}, so its work stopped"));
            }
            let is_failing = matches!(self.outcome.status, Status::Failed | Status::Cancelled);
            if is_failing
                || self.hand.interruption(&Usage::default()).is_some()
                || !self.hand.job.is_still_wanted(self.hand.store)
            {
                break;
            }
            (record.phase, record.run, record.token) =
                (Phase::Working, Some(self.hand.job.id().0), Some(self.hand.token.clone()));
            desk.save(&mut record)?;
            let stage = record.stage;
            match stage {
                Stage::Review => {
                    review::present(self, &mut record)?;
                    if record.stage == Stage::Review {
                        break;
                    }
                }
                Stage::Execute if advance::split(desk, &mut record, &ticket.item)? => {
                    return Ok("it waits for its subtasks".into());
                }
                _ => self.do_stage(&mut record, &ticket)?,
            }
        }
        if matches!(record.phase, Phase::Blocked | Phase::NeedsRebase)
            && self.outcome.status == Status::Completed
        {
            self.outcome.status = Status::NeedsAttention;
        }
        Ok(match record.phase {
            Phase::Working => "its agent was cut off, and a later tick goes on with it".into(),
            Phase::Done => "it is done".into(),
            _ => record.standing(),
        })
    }

    /// The item's worktree, with what others have pushed to its pull request, and the base if that is wanted.
    pub(super) fn workplace(&self, record: &mut Record) -> Result<Worktree> {
        let (desk, git) = (self.desk, self.desk.git()?);
        let worktree = desk.worktree(record)?;
        if record.pull.is_some()
            && let Ok(pushed) = desk.forge()?.tip(&record.branch)
            && Some(&pushed) != record.offered.as_ref()
        {
            let has_nothing_new = git.branch_tip(&record.branch) == record.offered;
            if !has_nothing_new
                || crate::source::git::run(
                    desk.ctx.env(),
                    &worktree.top,
                    ["reset", "--keep", &pushed],
                )
                .is_err()
            {
                git.begin_merge(&worktree.top, &pushed);
            }
        }
        if std::mem::take(&mut record.needs_base) {
            git.begin_merge(&worktree.top, &desk.forge()?.tip(&record.base)?);
        }
        Ok(worktree)
    }

    /// Says, now and then, whether the ticket has been taken away.
    pub(super) fn lookout(&self, record: &Record) -> impl FnMut() -> Option<Outcome> + use<'_> {
        let (desk, record, mut looked) = (self.desk, record.clone(), Instant::now());
        let pause = if desk.config.tracker == TrackerKind::Files {
            Duration::from_millis(500)
        } else {
            millis(desk.config.ingestion.poll_interval_ms).unsigned_abs()
        };
        move || {
            (looked.elapsed() >= pause).then_some(())?;
            let ticket = desk.tracker.ticket(&record.item);
            looked = Instant::now();
            desk.taken_away(&record, &ticket.ok()??.item)
                .map(|_| Outcome::new(Status::Skipped, TAKEN_AWAY))
        }
    }

    fn do_stage(&mut self, record: &mut Record, ticket: &Ticket) -> Result<()> {
        let desk = self.desk;
        let said = || signals::waiting(desk.store, desk.view.scope(), Some(&ticket.item.id));
        let unreported =
            |outcome, summary: String| Report { outcome, summary, size: None, priority: None };
        // It was cut off after it had said how it ended.
        if advance::ending(&said()?).is_some() {
            return advance::after_stage(desk, record, unreported(Verdict::Done, String::new()));
        }
        let comments = desk.tracker.comments(&record.item)?;
        // The agent is about to read all of these.
        record.heard.extend(comments.iter().map(|comment| comment.id.clone()));
        record.consumed.extend(
            said()?
                .into_iter()
                .filter(|(_, signal)| matches!(signal, Signal::Answer(_)))
                .map(|(id, _)| id),
        );
        let (is_first_turn, worktree) =
            (record.spent.tokens == 0 && record.feedback.is_none(), self.workplace(record)?);
        let prompt = stage::prompt(desk, record, ticket, &comments)?;
        let assignment = Assignment {
            folder: &worktree.folder,
            prompt: &prompt,
            resume: record.session.take(),
            reads_only: !record.stage.changes_files(),
        };
        desk.save(record)?;

        let (before, began, mut tripped) =
            ((record.spent.clone(), record.total_tokens), Instant::now(), None);
        let mut note = |record: &mut Record, so_far: &Details| {
            let is_news = before.0.tokens + so_far.usage.fresh_tokens() != record.spent.tokens
                || (so_far.session.is_some() && record.session.is_none());
            (record.spent.tokens, record.total_tokens) = (
                before.0.tokens + so_far.usage.fresh_tokens(),
                before.1 + so_far.usage.fresh_tokens(),
            );
            record.spent.worked_ms = before.0.worked_ms + began.elapsed().as_millis() as u64;
            record.session = so_far.session.is_some().then(|| so_far.clone());
            // So that a kill loses neither the conversation nor the count. A failure shows at the next save.
            let _ = is_news.then(|| desk.save(record));
            tripped = gates::breaker(
                gates::estimate_ms(ticket.item.size),
                record.spent.worked_ms,
                record.spent.tokens,
                &desk.config.gates.circuit_breaker,
            );
            tripped.map(|_| Outcome::new(Status::NeedsAttention, "the circuit breaker tripped"))
        };
        let mut lookout = self.lookout(record);
        let ran = self
            .hand
            .run_agent(assignment, &mut |so_far| note(record, so_far).or_else(&mut lookout));
        let ran = ran.unwrap_or_else(|error| Outcome::new(Status::Failed, format!("{error:#}")));
        note(record, &ran.details);
        drop(lookout);
        self.take_in(&ran);

        let (reason, last_words) =
            (ran.reason.clone().unwrap_or_default(), ran.details.last_words.clone());
        match (ran.status, tripped) {
            (_, Some((limit, most))) => {
                let passed = match limit {
                    Limit::Time => format!(
                        "{:#} of work (gates.circuitBreaker.estimateMultiplier)",
                        jiff::SignedDuration::from_secs(most as i64 / 1000)
                    ),
                    Limit::Tokens => format!("{most} tokens (gates.circuitBreaker.tokenBudget)"),
                };
                desk.park(
                    record,
                    Phase::Blocked,
                    &format!(
                        "The circuit breaker tripped in {}: it passed {passed}.",
                        record.stage
                    ),
                )
            }
            (Status::Completed, _) if record.stage != Stage::Triage => {
                advance::after_stage(desk, record, unreported(Verdict::Done, last_words))
            }
            (Status::Completed | Status::NeedsAttention, _) => advance::after_stage(
                desk,
                record,
                unreported(
                    Verdict::Blocked,
                    format!("its agent gave no outcome. {reason}\n\nIts last words: {last_words}"),
                ),
            ),
            // Nothing is wrong with the item, so it must not sit claimed while the backlog stalls.
            (Status::Failed | Status::Cancelled, _)
                if is_first_turn
                    && ran.details.usage.output_tokens == 0
                    && reason != runs::CANCELLED =>
            {
                desk.release(record, Phase::Ready)
            }
            _ => self.cut_off(record, &ran),
        }
    }

    /// After an agent or a check was ended early. Only a failure that may be the item's own is left for recovery to count.
    pub(super) fn cut_off(&mut self, record: &mut Record, ended: &Outcome) -> Result<()> {
        if ended.reason.as_deref() == Some(runs::CANCELLED) {
            return self.desk.park(
                record,
                Phase::Blocked,
                &format!("Its run was cancelled, in {}.", record.stage),
            );
        }
        if ended.status != Status::Failed
            || matches!(ended.cause, Some(Cause::Login | Cause::Quota))
        {
            record.phase = Phase::Queued;
        }
        record.why = ended.reason.clone();
        self.desk.save(record)
    }

    pub(super) fn take_in(&mut self, ran: &Outcome) {
        if ran.status != Status::Skipped {
            self.outcome.absorb(ran.clone());
        }
    }

    /// Has an agent answer a comment. It gets a worktree of its own to read, apart from any work on the item.
    pub(super) fn answer(&mut self, id: &str, comment: &Comment) -> Result<String> {
        let desk = self.desk;
        let prompt =
            stage::answer_prompt(desk, &desk.find(id)?, &desk.tracker.comments(id)?, comment);
        let worktree = Worktree::make(
            desk.ctx,
            desk.view,
            &format!("{}-answer", super::desk::safe_name(id)),
            desk.view.revision(),
        )?;
        let ran = self.hand.run_agent(
            Assignment {
                folder: &worktree.folder,
                prompt: &prompt,
                resume: None,
                reads_only: true,
            },
            &mut |_| None,
        );
        worktree.keep_what_was_made(desk.ctx);
        let ran = ran?;
        self.take_in(&ran);
        if matches!(ran.status, Status::Failed | Status::Cancelled) {
            return Ok("a comment is still to be answered".into());
        }
        // Struck off first, since an answer that is lost does less harm than one that is repeated for ever.
        signals::hear(desk.store, desk.view.scope(), id, &comment.id)?;
        desk.tracker
            .comment(id, &format!("To {}:\n\n{}", comment.author, ran.details.last_words))?;
        Ok("a comment was answered".into())
    }
}
