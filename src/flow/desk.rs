//! What every part of flow works with, and the moves that they share. A move is saved first and
//! copied to the tracker afterwards, so one that is cut off is finished by the next tick.

use anyhow::{Context as _, Result};

use super::Stage;
use super::decide::comments::{self, Owner};
use super::decide::dispatch::{PAUSED, WorkItem};
use super::forge::{self, Forge};
use super::record::{Note, Phase, Record};
use super::tracker::{self, Comment, Ticket, Tracker};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::View;
use crate::schedule::Worktree;
use crate::spec::flow::{FlowConfig, TrackerKind};
use crate::store::Store;
use crate::text::{self, Digest};

pub struct Desk<'a> {
    pub ctx: &'a Context,
    pub store: &'a Store,
    pub view: &'a View,
    /// With the agent's account filled in.
    pub config: FlowConfig,
    pub tracker: Box<dyn Tracker + 'a>,
}

/// An item's id as a name that is fit for both a branch and a folder.
pub(super) fn safe_name(id: &str) -> String {
    let is_plain = id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    if is_plain { id.to_owned() } else { text::slug(&format!("{id} {}", Digest::of(id).short())) }
}

impl<'a> Desk<'a> {
    pub fn open(ctx: &'a Context, store: &'a Store, view: &'a View) -> Result<Self> {
        let mut config = view.flow_config()?;
        let given = ctx.env().get("FLOW_TRACKER_ACCOUNT").map(Into::into);
        let given = given.or(config.secrets.tracker_account.clone());
        if let Some(account) = given.filter(|_| config.identity.agent == "auto") {
            config.identity.agent = account;
        }
        let tracker = tracker::open(ctx, store, view, &config)?;
        if config.identity.agent == "auto" {
            config.identity.agent = tracker.me()?;
        }
        Ok(Self { ctx, store, view, config, tracker })
    }

    pub(super) fn forge(&self) -> Result<Box<dyn Forge + '_>> {
        forge::open(self.ctx, self.store, self.view, &self.config)
    }

    pub(super) fn git(&self) -> Result<forge::merging::Git<'_>> {
        forge::git(self.ctx, self.view)
    }

    pub(super) fn record(&self, id: &str) -> Result<Record> {
        Record::get(self.store, self.view.scope(), id)
    }

    pub(super) fn save(&self, record: &mut Record) -> Result<()> {
        record.save(self.store, self.view.scope())
    }

    /// The item that a person means by `id`, which they may type in any case or after a `#`.
    pub fn find(&self, id: &str) -> Result<Ticket> {
        let id = id.trim_start_matches('#');
        let found = self
            .tracker
            .ticket(id)?
            .map_or_else(|| self.tracker.ticket(&id.to_uppercase()), |found| Ok(Some(found)))?;
        found.with_context(|| format!("there is no item `{id}`; see `dorkos flow next --explain`"))
    }

    /// Saves the record, then brings the tracker into line with it.
    pub(super) fn commit(&self, record: &mut Record) -> Result<()> {
        self.save(record)?;
        self.publish(record)
    }

    pub(super) fn publish(&self, record: &mut Record) -> Result<()> {
        while let Some(Note { text, opens_gate, was_tried }) = record.outbox.first().cloned() {
            let text = self.ctx.settings.secrets().hide_values(&text);
            let is_it = |comment: &Comment| {
                comment.said().is_agents(&self.config.identity)
                    && tracker::unsigned(&comment.body)
                        == tracker::unsigned(&tracker::signed(&text, ""))
            };
            let posted = if was_tried {
                self.tracker.comments(&record.item)?.into_iter().rfind(is_it)
            } else {
                None
            };
            record.outbox[0].was_tried = true;
            self.save(record)?;
            let id = posted.map_or_else(
                || self.tracker.comment(&record.item, &text),
                |comment| Ok(comment.id),
            )?;
            record.gate_comment = opens_gate.then_some(id).or(record.gate_comment.take());
            record.outbox.remove(0);
            self.save(record)?;
        }
        if record.is_unmarked {
            record.marks().map_or(Ok(()), |marks| self.tracker.mark(&record.item, &marks))?;
            // With an account of their own, the reviewer is handed whatever waits for them.
            let is_theirs =
                record.phase.is_parked() && !comments::shares_account(&self.config.identity);
            if is_theirs != record.is_with_reviewer && record.phase != Phase::Closed {
                self.tracker.assign(
                    &record.item,
                    if is_theirs { &self.config.identity.reviewer } else { &record.assignee }
                        .as_deref(),
                )?;
            }
            (record.is_with_reviewer, record.is_unmarked) = (is_theirs, false);
            self.save(record)?;
        }
        Ok(())
    }

    /// Takes an item, at a stage. Whatever can fail comes first, so that a failure leaves it as it was.
    pub(super) fn claim(&self, item: &WorkItem, stage: Stage, by_hand: bool) -> Result<Record> {
        let earlier = self.record(&item.id)?;
        if earlier.phase.is_held() {
            refuse!("{} is taken: {}", item.id, earlier.standing());
        }
        let (mut record, forge) = (earlier.renewed(), self.forge()?);
        (record.branch, record.base) = (format!("dork/{}", safe_name(&item.id)), forge.base()?);
        let base = forge.tip(&record.base)?;
        record.start = record
            .start
            .filter(|_| self.git().is_ok_and(|git| git.branch_tip(&record.branch).is_some()))
            .or(Some(base));
        (record.title, record.assignee, record.stage, record.by_hand) =
            (item.title.clone(), item.assignee.clone(), stage, by_hand);
        self.worktree(&mut record)?;
        record.enter(Phase::Queued, None, self.ctx.now());
        self.commit(&mut record).map(|()| record)
    }

    /// The item's worktree, made again from its branch if it has gone.
    pub(super) fn worktree(&self, record: &mut Record) -> Result<Worktree> {
        if record.base.is_empty() {
            record.base = self.forge()?.base()?;
        }
        let worktree = Worktree::make(
            self.ctx,
            self.view,
            &safe_name(&record.item),
            record.start.as_deref().or(self.view.revision()),
        )?;
        record.worktree = Some(worktree.top.clone());
        Ok(worktree)
    }

    /// Removes the item's worktree and branch if they hold nothing that `merged` lacks. Says why not, otherwise.
    pub(super) fn tidy(&self, record: &mut Record, merged: Option<&str>) -> Result<Option<String>> {
        let (git, worktree) =
            (self.git()?, Worktree::named(self.ctx, self.view, &safe_name(&record.item), merged)?);
        let is_merged = git
            .branch_tip(&record.branch)
            .zip(merged)
            .is_some_and(|(tip, merged)| git.checkout.is_ancestor(&tip, merged));
        let kept = match worktree.top.exists() {
            true if is_merged => worktree.keep_what_was_made(self.ctx),
            true => Some(format!("its work is in {}", worktree.top.display())),
            false => None,
        };
        record.worktree.take_if(|_| !worktree.top.exists());
        Ok(kept)
    }

    /// Lets go of an item. A worktree with work in it stays for whoever goes on.
    pub(super) fn release(&self, record: &mut Record, phase: Phase) -> Result<()> {
        record.enter(phase, None, self.ctx.now());
        record.consumed.extend(
            super::signals::waiting(self.store, self.view.scope(), Some(&record.item))?
                .into_iter()
                .map(|(id, _)| id),
        );
        record.stage = record.stage.min(Stage::Verify);
        if !record.by_hand {
            self.tidy(record, record.start.clone().as_deref())?;
        }
        self.commit(record)
    }

    /// Leaves an item for the person, and tells them.
    pub(super) fn park(&self, record: &mut Record, phase: Phase, why: &str) -> Result<()> {
        let (id, is_local) = (record.item.clone(), self.config.tracker == TrackerKind::Files);
        let (approve, reply) =
            (format!("`dorkos flow approve {id}`"), format!("`dorkos flow reply {id} TEXT`"));
        let (title, next) = match phase {
            Phase::Asking => ("has a question", format!("Answer below, or with {reply}.")),
            Phase::PlanGate | Phase::Review => {
                let title = if phase == Phase::Review {
                    "is ready for review"
                } else {
                    "has a plan to approve"
                };
                let by_comment =
                    if is_local { "" } else { " or a comment of just `/flow approve`" };
                (
                    title,
                    format!(
                        "Approve with {approve}{by_comment}. Ask for changes with {reply}, or in a comment that starts with `@flow`."
                    ),
                )
            }
            _ => (
                "is blocked",
                format!(
                    "To have it go on, answer below or with {reply}. `dorkos flow release {id}` gives it back."
                ),
            ),
        };
        record.enter(
            phase,
            (!matches!(phase, Phase::Review | Phase::PlanGate)).then(|| why.into()),
            self.ctx.now(),
        );
        record.outbox.push(Note {
            text: format!("{why}\n\n{next}"),
            opens_gate: true,
            was_tried: false,
        });
        record.gate_comment = None;
        self.save(record)?;
        crate::notice::tell(
            self.ctx,
            &format!("{id} {title}"),
            &self.ctx.settings.secrets().hide_values(why),
        );
        self.publish(record)
    }

    /// Sends an item back to its agent, unless that has been done too often.
    pub(super) fn rework(&self, record: &mut Record, why: &str, feedback: &str) -> Result<()> {
        let most = self.config.gates.review.max_rework_rounds;
        (record.stage, record.feedback, record.session) =
            (Stage::Execute, Some(format!("{why}\n\n{feedback}")), None);
        if record.spent.rework_rounds >= most {
            return self.park(record, Phase::Blocked, &format!("{why} It has been back to its agent {} already (gates.review.maxReworkRounds).", text::count(most as usize, "time")));
        }
        record.spent.rework_rounds += 1;
        record.tell(format!("{why} It goes back to its agent."));
        record.enter(Phase::Queued, None, self.ctx.now());
        self.commit(record)
    }

    /// The phase in which to let go of an item that has been closed, paused or given to someone else.
    pub(super) fn taken_away(&self, record: &Record, item: &WorkItem) -> Option<Phase> {
        let owner = Owner::of(item.assignee.as_deref(), &self.config.identity);
        let is_handed_over = owner == Owner::Reviewer
            && (record.is_with_reviewer || record.is_unmarked || record.phase == Phase::Review);
        let is_reassigned = item.assignee != record.assignee
            && matches!(owner, Owner::Reviewer | Owner::Other)
            && !is_handed_over;
        (!item.state.is_open())
            .then_some(Phase::Closed)
            .or((is_reassigned || item.has(PAUSED)).then_some(Phase::Dropped))
    }

    /// Lets go of an item that is no longer ours to work on, and says why.
    pub(super) fn let_go_if_taken(
        &self,
        record: &mut Record,
        item: &WorkItem,
    ) -> Result<Option<&'static str>> {
        let (phase, why) = match self.taken_away(record, item) {
            Some(Phase::Closed) => (Phase::Closed, "it was closed"),
            Some(phase) if item.has(PAUSED) => (phase, "it was paused"),
            Some(phase) => (phase, "it was reassigned"),
            None => return Ok(None),
        };
        (record.is_with_reviewer, record.outbox) = Default::default();
        self.release(record, phase).map(|()| Some(why))
    }

    /// The comments since the gate opened that nobody has dealt with, from people with a say.
    pub(super) fn replies(&self, record: &Record) -> Result<Vec<Comment>> {
        let mut comments = self.tracker.comments(&record.item)?;
        match comments.iter().rposition(|comment| Some(&comment.id) == record.gate_comment.as_ref())
        {
            Some(gate) => drop(comments.drain(..=gate)),
            None => comments.retain(|comment| comment.at.is_none_or(|at| at >= record.since)),
        }
        self.unheard(&record.item, comments)
    }

    pub(super) fn unheard(&self, id: &str, mut comments: Vec<Comment>) -> Result<Vec<Comment>> {
        let heard = super::signals::heard(self.store, self.view.scope(), id)?;
        comments.retain(|comment| {
            self.has_say(comment)
                && !heard.contains(&comment.id)
                && !comment.said().is_agents(&self.config.identity)
        });
        Ok(comments)
    }

    pub(super) fn has_say(&self, comment: &Comment) -> bool {
        comment.is_trusted
            || Owner::of(Some(&comment.author), &self.config.identity) == Owner::Reviewer
    }

    /// The reviewer if one is named, and otherwise anyone with a say. Any program can edit a file, so no comment there approves.
    pub(super) fn may_approve(&self, author: &str) -> bool {
        let reviewer = self.config.identity.reviewer.as_ref();
        self.config.tracker != TrackerKind::Files
            && reviewer.is_none_or(|reviewer| reviewer.eq_ignore_ascii_case(author))
    }
}
