//! The six loops. Each looks at the board, moves what it can without a model, and queues the rest.

mod dispatch;
mod hygiene;
mod inbox;
mod recovery;
pub(super) mod review;

use std::collections::HashSet;

use anyhow::Result;

use super::decide::dispatch::{BLOCKED, READY};
use super::record::{Phase, Record};
use super::tracker::Comment;
use super::tracker::http::Outage;
use super::{Board, Desk};
use crate::schedule::Hand;
use crate::spec::flow::{LoopId, TrackerKind};

/// What needs an agent, or a command that takes its time.
pub(super) enum Work {
    Carry(String),
    Answer(String, Comment),
}

impl Work {
    pub(super) fn item(&self) -> &str {
        match self {
            Self::Carry(id) | Self::Answer(id, _) => id,
        }
    }
}

/// One round of the loops.
pub(super) struct Round<'a> {
    pub desk: &'a Desk<'a>,
    pub hand: &'a Hand<'a>,
    pub board: Board,
    /// The items that are being worked on, and those that a loop has dealt with. The first loop to take an item has it.
    pub taken: HashSet<String>,
    /// Whether an agent from an earlier round is at work or waiting to be.
    pub is_busy: bool,
    pub work: Vec<Work>,
    /// What was done, and what is only worth knowing.
    pub news: Vec<String>,
    pub remarks: Vec<String>,
    pub faults: Vec<anyhow::Error>,
}

impl Round<'_> {
    /// Only an outage ends the round. Any other fault is kept to its loop, or to its item.
    pub(super) fn run(&mut self, id: LoopId) -> Result<()> {
        let ran = match id {
            LoopId::Recovery => recovery::run(self),
            LoopId::Inbox => inbox::run(self),
            LoopId::Review => review::run(self),
            LoopId::Dispatch => dispatch::run(self),
            LoopId::Triage => dispatch::triage(self),
            LoopId::Hygiene => hygiene::run(self),
        };
        self.keep_going(ran)?;
        self.take_stock()
    }

    /// Takes in what has been saved, and gives each place that is free to whoever has waited longest for one.
    fn take_stock(&mut self) -> Result<()> {
        self.board.refresh(self.desk)?;
        let mut waiting = self.board.records_where(|record| record.phase == Phase::InLine);
        waiting.sort_by_key(|record| record.since);
        let items = waiting.iter().filter_map(|record| self.board.item(&record.item));
        let admitted =
            super::decide::dispatch::admitted(items, &self.board.items, &self.desk.config);
        for mut record in waiting.into_iter().filter(|record| admitted.contains(&record.item)) {
            record.phase = Phase::Queued;
            self.desk.save(&mut record)?;
            if self.taken.insert(record.item.clone()) {
                self.news.push(format!("{} has a place under the WIP caps again", record.item));
            }
            self.work.push(Work::Carry(record.item));
        }
        if admitted.is_empty() { Ok(()) } else { self.board.refresh(self.desk) }
    }

    fn keep_going(&mut self, result: Result<()>) -> Result<()> {
        match result {
            Err(error) if !error.is::<Outage>() => self.faults.push(error),
            other => other?,
        }
        Ok(())
    }

    /// Does `act` for each wanted record that nobody has taken. If it gives news, the item is taken.
    fn each(
        &mut self,
        wanted: impl Fn(&Record) -> bool,
        act: impl Fn(&Self, &mut Record) -> Result<Option<String>>,
    ) -> Result<()> {
        for mut record in
            self.board.records_where(|record| wanted(record) && !self.taken.contains(&record.item))
        {
            let acted = act(self, &mut record).map_err(|error| error.context(record.item.clone()));
            let acted =
                acted.map(|news| news.into_iter().for_each(|news| self.take(&record, news)));
            self.keep_going(acted)?;
        }
        Ok(())
    }

    fn take(&mut self, record: &Record, news: String) {
        self.taken.insert(record.item.clone());
        self.work.extend(record.is_runnable().then(|| Work::Carry(record.item.clone())));
        self.news.push(news);
    }

    /// Comes before any loop, whichever are on: lets go of what is no longer ours, and finishes what was left half done.
    pub(super) fn catch_up(&mut self, has_been_started: &HashSet<String>) -> Result<()> {
        self.each(
            |record| record.phase.is_held() || record.is_unmarked || !record.outbox.is_empty(),
            |Self { desk, board, .. }, record| {
                let id = record.item.clone();
                // A file that is missing may only be on another branch, so its claim stays.
                let Some(item) = board.item(&id).cloned().map_or_else(
                    || desk.tracker.ticket(&id).map(|ticket| ticket.map(|ticket| ticket.item)),
                    |item| Ok(Some(item)),
                )?
                else {
                    return Ok(None);
                };
                if record.phase.is_held()
                    && let Some(why) = desk.let_go_if_taken(record, &item)?
                {
                    return Ok(Some(format!("let go of {id}: {why}")));
                }
                let is_relabelled = record.phase == Phase::Blocked
                    && !record.is_unmarked
                    && item.has(READY)
                    && !item.has(BLOCKED);
                if is_relabelled && desk.config.tracker != TrackerKind::Files {
                    record.spent = Default::default();
                    return desk
                        .release(record, Phase::Ready)
                        .map(|()| Some(format!("{id} was offered again")));
                }
                desk.publish(record)?;
                Ok((record.is_runnable() && !has_been_started.contains(&id))
                    .then(|| format!("went on with {id}")))
            },
        )?;
        self.take_stock()
    }
}
